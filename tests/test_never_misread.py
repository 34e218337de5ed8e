"""Files that could be read wrongly with no error. Each is read right, or refused with its cause.

The files in samples/ are model-written, in the shape of the real ones.
"""

import base64
import csv
import gzip
import io
import json
import random
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

import statelab
from statelab import StatelabError
from statelab.conversation import Usage
from statelab.strategies.messages import calls_of, shape_problem
from statelab.strategies.pairing import pairing_problem

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

SAMPLES = Path(__file__).parent / "samples"
ASKED, FOUND, TOLD = "Where is parcel PK-2041?", "In the north depot.", "It is in the north depot."
CALL = ("track", '{"parcel": "PK-2041"}')
PAIR = [("user", ASKED), ("assistant", TOLD)]
TALK = [("user", ASKED), ("assistant", None, CALL), ("tool", FOUND), ("assistant", TOLD)]
FOUR = [*PAIR, ("user", "Send it to the shop."), ("assistant", "Done.")]
SHOP = [("user", "Is the shop open?"), ("assistant", "Until six.")]
BRIEF = ("system", "Be brief.")
PDF = base64.b64encode(b"%PDF-1.4\n" + bytes(range(256)) * 4).decode()
EXPECTED = {
    "agents-call-twice.json": [[TALK[0], ("assistant", None, CALL, CALL), *TALK[2:]]],
    "ai-sdk-stopped.json": [[*TALK[:2], ("user", "Hello?")]],
    "bedrock-converse.json": [[BRIEF, *TALK]],
    "chatgpt-one-entry-empty.json": [PAIR],
    "chats.parquet": [PAIR],
    "claude-out-of-order.json": [FOUR],
    "gemini-contents.json": [TALK],
    "gemini-request.json": [[BRIEF, *TALK]],
    "items-page.json": [TALK],
    "librechat-flat.json": [PAIR],
    "librechat-tree.json": [PAIR],
    "llamafactory-v1.jsonl": [PAIR],
    "pydantic-ai.json": [TALK],
    "table-conv-id.csv": [PAIR, SHOP],
    "table-newest-first.csv": [FOUR],
    "table-wide-es.csv": [[("user", "¿Dónde está mi paquete?"), ("assistant", "En el almacén.")]],
    "table-zh.csv": [[("user", "我的包裹在哪里？"), ("assistant", "在北区仓库。")]],
    "two-sessions.jsonl": [PAIR, SHOP],
}


def said(conversations):
    """Each conversation as its messages' roles, texts and calls."""
    return [
        [
            (m["role"], m["content"], *(tuple(c["function"].values()) for c in calls_of(m)))
            for m in each.messages
        ]
        for each in conversations
    ]


def messages(pairs, **fields):
    return [{"role": role, "content": text, **fields} for role, text in pairs]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def sample(name):
    return json.loads((SAMPLES / name).read_bytes())


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "file").write_bytes(text.encode() if isinstance(text, str) else text)
        return statelab.load(tmp_path / "file", **options)

    return load


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample(name):
    assert said(statelab.load(SAMPLES / name)) == EXPECTED[name]


def test_a_call_that_was_stopped_is_a_finding():
    findings = statelab.diagnose(SAMPLES / "ai-sdk-stopped.json")
    assert findings[["code", "message"]].to_numpy().tolist() == [["unanswered-tool-call", 2]]


# Gemini, Bedrock and the other spellings of a block


@pytest.mark.parametrize("snake_case", [False, True])
def test_gemini_with_thoughts_usage_and_parallel_calls_answered_out_of_order(load, snake_case):
    calls = [
        {"functionCall": {"name": name, "args": {}}, "thoughtSignature": "c2ln"}
        for name in ("track", "hours")
    ]
    results = [
        {"functionResponse": {"name": "hours", "response": {"closes": 18}}},
        {"functionResponse": {"name": "track", "response": {"output": FOUND}}},
    ]
    text = json.dumps(
        {
            "config": {"systemInstruction": "Be brief.", "tools": [{"functionDeclarations": []}]},
            "contents": [
                {
                    "parts": [
                        {"text": ASKED, "thought": None},
                        {"inlineData": {"mimeType": "image/png", "data": PDF}},
                    ]
                },
                {"role": "model", "parts": [{"text": "Two tools.", "thought": True}, *calls]},
                {"role": "user", "parts": results},
            ],
            "candidates": [{"content": {"role": "model", "parts": [{"text": TOLD}]}}],
            "modelVersion": "gemini-3-pro",
            "usageMetadata": {
                "promptTokenCount": 900,
                "cachedContentTokenCount": 600,
                "candidatesTokenCount": 8,
                "thoughtsTokenCount": 30,
            },
        }
    )
    if snake_case:
        text = re.sub(r'"[a-z]+[A-Z]\w+":', lambda key: re.sub("([A-Z])", r"_\1", key[0]).lower(), text)
    [found] = load(text)
    assert said([found]) == [
        [
            BRIEF,
            TALK[0],
            ("assistant", None, ("track", "{}"), ("hours", "{}")),
            ("tool", '{"closes": 18}'),
            *TALK[2:],
        ]
    ]
    track, hours = (call["id"] for call in found.messages[2]["tool_calls"])
    assert [message["tool_call_id"] for message in found.messages[3:5]] == [hours, track]
    assert (found.model, found.usage) == ("gemini-3-pro", {5: Usage(900, 600, 38)})
    assert (found.skipped, len(found.tools)) == ({"image": 1, "reasoning": 1}, 1)


def test_geminis_own_objects_a_batch_line_and_a_stream(load):
    from google.genai.types import Content

    contents = [Content.model_validate(each) for each in sample("gemini-contents.json")]
    assert said(statelab.load(contents)) == said(load([c.model_dump() for c in contents])) == [TALK]
    chunks = [{"candidates": [{"content": {"parts": [{"text": text}]}}]} for text in (TOLD[:7], TOLD[7:])]
    assert said(load(lines(chunks))) == [PAIR[1:]]
    response = {"candidates": [{"content": {"parts": [{"text": TOLD}]}}]}
    batch = {"key": "1", "request": {"contents": [{"parts": [{"text": ASKED}]}]}, "response": response}
    assert said(load(lines([batch, batch]))) == [PAIR, PAIR]


def test_bedrock_keeps_its_usage_and_tools_and_reads_an_invocation_log(load):
    document = sample("bedrock-converse.json")
    response = {key: document.pop(key) for key in ("output", "usage")}
    logged = {"input": {"inputBodyJson": document}, "output": {"outputBodyJson": response}}
    for [found] in (
        load(document | response),
        load(logged),
        load({"request": document, "response": response}),
    ):
        assert said([found]) == [[BRIEF, *TALK]]
        assert (found.model, found.usage) == (document["modelId"], {4: Usage(1220, 1000, 9)})
        assert (found.skipped, len(found.tools)) == ({"file": 1, "reasoning": 1}, 1)


def answered(result):
    """A conversation in which this message or item answers a call."""
    call = {"type": "function_call", "call_id": "c1", "name": CALL[0], "arguments": CALL[1]}
    return [*messages(PAIR[:1]), call, result]


def anthropic_result(*blocks):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": blocks}]}


def bedrock_result(*blocks):
    return {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": blocks}}]}


def tool_message(content):
    return {"role": "tool", "tool_call_id": "c1", "content": content}


DOCUMENT = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}}
SDK_FILE = {"type": "content", "value": [{"type": "file-data", "mediaType": "application/pdf", "data": PDF}]}


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (anthropic_result(DOCUMENT), ""),
        (anthropic_result({"type": "text", "text": FOUND}, DOCUMENT), FOUND),
        (bedrock_result({"json": {"n": 1}}, {"document": {"source": {"bytes": PDF}}}), '{"n": 1}'),
        (bedrock_result({"json": {"name": "a.pdf", "body": PDF}}), '{"name": "a.pdf", "body": ""}'),
        (
            {
                "type": "function_call_output",
                "call_id": "c1",
                "output": [{"type": "input_file", "file_data": PDF}],
            },
            "",
        ),
        (tool_message([{"type": "resource", "resource": {"blob": PDF}}]), ""),
        (tool_message([{"type": "file", "base64": PDF, "mime_type": "application/pdf"}]), ""),
        (tool_message(json.dumps([DOCUMENT])), ""),
        (tool_message(PDF), ""),
        (tool_message({"url": f"data:application/pdf;base64,{PDF}"}), '{"url": ""}'),
        ({"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "output": SDK_FILE}]}, ""),
        (
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "track", "parts": [{"inlineData": {}}]}}],
            },
            "",
        ),
    ],
    ids=range(12),
)
def test_a_file_in_a_tool_result_is_not_text(load, result, text):
    [found] = load(answered(result))
    assert (said([found]), found.skipped) == ([[*TALK[:2], ("tool", text)]], {"file": 1})
    assert pairing_problem(found.messages) is None


@pytest.mark.parametrize(
    "data",
    [[{"type": "file", "name": "a.txt"}], [{"type": "text", "name": "email"}], [{"text": "a"}], {"a": []}],
)
def test_a_result_that_only_looks_like_blocks_stays_whole(load, data):
    for content in (data, json.dumps(data)):
        [found] = load(answered(tool_message(content)))
        assert (json.loads(found.messages[-1]["content"]), found.skipped) == (data, {})


@pytest.mark.parametrize(
    "block",
    [
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": ASKED}},
        {"document": {"name": "note", "source": {"text": ASKED}}},
        {"guardContent": {"text": {"text": ASKED}}},
        {"citationsContent": {"content": [{"text": ASKED}]}},
        {"type": "text", "text": {"value": ASKED, "annotations": []}},
        {"type": "text-plain", "text": ASKED},
    ],
)
def test_text_in_other_blocks(load, block):
    assert said(load([{"role": "user", "content": [block]}])) == [PAIR[:1]]


@pytest.mark.parametrize(("block", "kind"), [({"type": "poll", "ask": "?"}, "poll"), ({"poll": {}}, "poll")])
def test_an_unknown_block_is_named(load, block, kind):
    with pytest.raises(
        StatelabError, match=f"message 1: it has no text, only a block of the unknown kind '{kind}'"
    ):
        load([{"role": "user", "content": [block]}])
    assert load([{"role": "user", "content": [ASKED, block]}])[0].skipped == {f"unknown '{kind}' block": 1}


def test_llamafactory_tool_calls(load):
    call = json.dumps({"name": "track", "arguments": {"parcel": "PK-2041"}})
    turns = [("user", "text", ASKED), ("assistant", "tool_call", call), ("tool", "text", FOUND)]
    found = load({"messages": [{"role": r, "content": [{"type": k, "value": v}]} for r, k, v in turns]})
    assert (said(found), pairing_problem(found[0].messages)) == ([TALK[:3]], None)


def test_pydantic_ai_with_instructions_a_retry_and_usage(load):
    history = sample("pydantic-ai.json")
    history[0]["parts"][0]["content"] = [ASKED, {"kind": "binary", "media_type": "image/png", "data": PDF}]
    history[2]["parts"][0]["part_kind"] = "retry-prompt"
    history[0]["instructions"] = history[2]["instructions"] = "Be brief."
    history[3] |= {
        "usage": {"input_tokens": 70, "cache_read_tokens": 0, "output_tokens": 8},
        "model_name": "m",
    }
    [found] = load(history)
    assert (said([found]), found.usage, found.skipped) == (
        [[BRIEF, *TALK]],
        {4: Usage(70, 0, 8)},
        {"image": 1},
    )


# Branches


def claude(uuid, parent, sender, text, minute):
    time = f"2026-01-05T10:0{minute}:00Z"
    return {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "text": text, "created_at": time}


ROOT = "00000000-0000-4000-8000-000000000000"
EDITED = [
    claude("q2", ROOT, "human", ASKED, 3),
    claude("q1", ROOT, "human", "Were is it?", 1),
    claude("a1", "q1", "assistant", "What?", 2),
    claude("a3", "q2", "assistant", TOLD, 5),
    claude("a2", "q2", "assistant", "No idea.", 4),
]


@pytest.mark.parametrize(("leaf", "reply"), [(None, TOLD), ("a2", "No idea.")])
def test_one_branch_of_a_claude_export(load, leaf, reply):
    [found] = load([{"chat_messages": EDITED, "current_leaf_message_uuid": leaf}])
    assert (said([found]), found.skipped) == (
        [[PAIR[0], ("assistant", reply)]],
        {"message on another branch": 3},
    )


def test_a_claude_export_with_a_retry_and_no_parents(load):
    [found] = load([{"chat_messages": [EDITED[at] | {"parent_message_uuid": None} for at in (0, 3, 4)]}])
    assert (said([found]), found.skipped) == ([PAIR], {"message on another branch": 1})


def test_one_branch_of_librechat_flat_or_in_a_table(load):
    rows = [
        ("User", ASKED, True, "1", ROOT),
        ("GPT", "No idea.", False, "2", "1"),
        ("GPT", TOLD, False, "3", "1"),
    ]
    header = ("sender", "text", "isCreatedByUser", "messageId", "parentMessageId")
    for content in (
        {"messages": [dict(zip(header, row, strict=True)) for row in rows]},
        table(header, *rows),
    ):
        [found] = load(content)
        assert (said([found]), found.skipped) == ([PAIR], {"message on another branch": 1})


def test_a_long_librechat_tree_with_a_tool_call(load):
    call = {"id": "c1", "name": "track", "args": CALL[1], "output": FOUND}
    content = [{"type": "tool_call", "tool_call": call}, {"type": "text", "text": TOLD}]
    tree = []
    for _ in range(60):
        reply = {"isCreatedByUser": False, "text": "", "content": content, "children": tree}
        tree = [{"isCreatedByUser": True, "text": ASKED, "children": [reply]}]
    assert said(load({"conversationId": "k", "messagesTree": tree})) == [TALK * 60]


# Sessions

MIXED = [("a", *PAIR[0]), ("b", *SHOP[0]), ("a", *PAIR[1]), ("b", *SHOP[1])]


@pytest.mark.parametrize(
    "heading",
    [
        "Conv ID",
        "chatSessionId",
        "id de sesión",
        "会话ID",
        "interaction_id",
        "user_id",
        "call_id",
        "run_id",
        "id",
    ],
)
def test_any_id_splits_the_rows(load, heading):
    rows = [dict(zip((heading, "role", "content"), row, strict=True)) for row in MIXED]
    for content in (table((heading, "role", "text"), *MIXED), lines(rows), rows):
        found = load(content)
        assert ([each.id for each in found], said(found)) == (["a", "b"], [PAIR, SHOP])


def test_sessions_in_metadata_around_the_message_or_under_one_list(load):
    inner = [(id_, {"role": role, "content": text}) for id_, role, text in MIXED]
    for content in (
        lines(message | {"metadata": {"thread_id": id_}} for id_, message in inner),
        lines({"session_id": id_, "message": message} for id_, message in inner),
        table(("session_id", "message"), *((id_, json.dumps(message)) for id_, message in inner)),
        {"messages": [message | {"session_id": id_} for id_, message in inner]},
        lines({"chat_id": id_, "speaker": role, "utterance": text} for id_, role, text in MIXED),
    ):
        assert said(load(content)) == [PAIR, SHOP]


@pytest.mark.parametrize(
    ("heading", "ids"), [("message_id", "1234"), ("id", "1234"), ("turn_id", "1122"), ("user_id", "1212")]
)
def test_an_id_of_a_message_a_turn_or_a_speaker_does_not_split(load, heading, ids):
    rows = [(id_, *message) for id_, message in zip(ids, FOUR, strict=True)]
    assert said(load(table((heading, "role", "text"), *rows))) == [FOUR]


@pytest.mark.parametrize(
    ("heading", "ids", "says"),
    [
        ("run_id", "1122", "'run_id' could name whole conversations"),
        ("group_id", ["a", "", "b", ""], "'group_id' could name whole conversations"),
        ("turn", "1212", "the numbers in 'turn' start again"),
    ],
)
def test_ids_that_could_mean_either(load, heading, ids, says):
    with pytest.raises(StatelabError, match=says):
        load(table((heading, "role", "text"), *((id_, *m) for id_, m in zip(ids, FOUR, strict=True))))


def test_sessions_that_are_numbered_for_each_user(load):
    found = load(table(("user_id", "role", "text", "session"), *((*row, 1) for row in MIXED)))
    assert ([each.id for each in found], said(found)) == (["a/1", "b/1"], [PAIR, SHOP])


def test_a_reply_beside_the_messages(load):
    for entry in (
        {"messages": messages(PAIR[:1]), "response": TOLD},
        {"messages": messages(PAIR), "response": TOLD},
        {"prompt": messages(PAIR[:1]), "completion": messages(PAIR[1:])},
    ):
        assert said(load([entry])) == [PAIR]


def test_a_question_and_an_answer_in_each_row(load):
    first, second = (ASKED, TOLD), (FOUR[2][1], FOUR[3][1])
    assert said(load(table(("问题", "回答"), first, second))) == [PAIR, FOUR[2:]]
    log = table(("fecha", "pregunta", "respuesta"), ("14/1/26", *second), ("13/1/26", *first))
    assert said(load(log)) == [FOUR]
    header = ("session", "system", "prompt", "response")
    assert said(load(table(header, ("s", BRIEF[1], *first), ("s", BRIEF[1], *second)))) == [[BRIEF, *FOUR]]
    alpaca = {"instruction": "Send it", "input": "to the shop.", "output": "Done.", "history": [first]}
    assert said(load([alpaca])) == [[*PAIR, ("user", "Send it\nto the shop."), FOUR[3]]]


# Order


@pytest.mark.parametrize(
    "times",
    [
        "2026-01-31T23:58:00Z|2026-02-01T00:59:00+01:00|2026-02-01 00:01|2026-02-01T13:00:00.5",
        "31/01/2026 9:58|31/01/2026 10:01|01/02/2026 8:00|01/02/2026 8:01",
        "1/31/26 11:58 AM|1/31/26 12:01 PM|2/1/26 12:05 AM|2/1/26 1:00 p. m.",
        "05.01.2026 10:01|05.01.2026 10:01|05.01.2026 10:05|05.01.2026 10:05",
        "Dec 31, 2025 9:00|Wed, 31 Dec 2025 09:01:00 GMT|1-Jan-26|2 de enero de 2026",
        "2026年1月9日 上午11:00|2026年1月9日 下午1:00|2026/1/10|2026/1/10",
        "46027.41|46027,42|46028|46028.5",
        "999999999|1767607260|1767607261|1767607262",
        "23:58|23:59|0:01|00:02",
        "2026-01-05||2026-01-06|",
    ],
)
def test_rows_are_put_oldest_first(load, times):
    rows = [(time, *message) for time, message in zip(times.split("|"), FOUR, strict=True)]
    header = ("Timestamp (UTC)", "role", "text")
    assert said(load(table(header, *rows))) == [FOUR]
    if "||" not in times:
        assert said(load(table(header, *rows[::-1]))) == [FOUR]
        assert said(load(table(header, *rows[2:], *rows[:2]))) == [FOUR]


def test_equal_times_turn_numbers_and_ids(load):
    newest_first = [(2, *FOUR[2]), (2, *FOUR[3]), (1, *FOUR[0]), (1, *FOUR[1])]
    for heading in ("created_at", "turn"):
        assert said(load(table((heading, "role", "text"), *newest_first))) == [FOUR]
    numbered = [{"id": at, "role": role, "content": text} for at, (role, text) in enumerate(FOUR)]
    assert said(load(lines(numbered[::-1]))) == [FOUR]
    timed = [message | {"created_at": 1767607260 + message["id"]} for message in numbered]
    assert said(load(timed[::-1])) == said(load({"messages": timed[::-1]})) == [FOUR]


def test_a_list_keeps_its_order_whatever_its_times_and_a_duration_is_no_time(load):
    rows = [(time, *message) for time, message in zip((9, 3, 4, 1), FOUR, strict=True)]
    assert said(load([{"created_at": time, "role": r, "content": text} for time, r, text in rows])) == [FOUR]
    assert said(load(table(("time", "role", "text"), *rows))) == [FOUR]


def test_an_unclear_order_is_named(load):
    with pytest.raises(
        StatelabError, match="line 2: '02/01/2026' is before '01/02/2026' if the day comes first"
    ):
        load(table(("date", "role", "text"), ("02/01/2026", *PAIR[0]), ("01/02/2026", *PAIR[1])))
    with pytest.warns(UserWarning, match="wrong if the newest is first"):
        assert said(load(table(("role", "text"), *PAIR[::-1]))) == [PAIR[::-1]]
    with pytest.warns(UserWarning, match="The time 'an hour ago' cannot be read"):
        assert said(load(table(("time", "role", "text"), *(("an hour ago", *m) for m in PAIR)))) == [PAIR]


def test_a_time_that_may_be_of_something_else_can_reverse_rows_but_not_shuffle_them(load):
    for days, rows in (("4321", FOUR[::-1]), ("2413", FOUR)):
        dated = [(f"2026-01-0{day}", *row) for day, row in zip(days, rows, strict=True)]
        assert said(load(table(("delivery_date", "role", "text"), *dated))) == [FOUR]


def test_pages_of_items(load):
    page = sample("items-page.json")
    items = page["data"]
    halves = [page | {"data": items[:2], "has_more": True}, page | {"data": items[2:]}]
    for content in (page | {"data": items[::-1]}, lines(halves), items):
        assert said(load(content)) == [TALK]
    assert load(page | {"has_more": True})[0].skipped == {"further page of items": 1}
    with pytest.raises(StatelabError, match=r'newest or the oldest is first.*order="asc"'):
        load(page | {"data": [items[3], items[0], items[3]]})


# JSON in strings


def test_messages_in_a_string(load):
    cell = json.dumps(messages(PAIR))
    for content in (
        {"id": "k", "messages": cell},
        {"id": "k", "conversation": cell},
        {"id": "k", "messages": [json.dumps(message) for message in messages(PAIR)]},
        table(("id", "messages"), ("k", cell)),
        table(("id", "prompt", "response", "messages"), ("k", "a", "b", cell)),
        table(("id", "Conversation"), ("k", repr(messages(PAIR)))),
    ):
        found = load(content)
        assert (found[0].id, said(found)) == ("k", [PAIR])
    assert said(load(json.dumps(cell))) == [PAIR]


def test_blocks_in_a_string(load):
    for document in (sample("gemini-contents.json"), sample("bedrock-converse.json")["messages"]):
        key = "parts" if "parts" in document[0] else "content"
        rows = [(message["role"], json.dumps(message[key])) for message in document]
        for content in (table(("role", key), *rows), [{"role": role, key: text} for role, text in rows]):
            assert said(load(content)) == [TALK[: len(document)]]
    typed = [(role, json.dumps([{"type": "text", "text": text}])) for role, text in PAIR]
    assert said(load(messages(typed))) == said(load(table(("role", "text"), typed[0], PAIR[1]))) == [PAIR]


@pytest.mark.parametrize(
    "typed",
    ['{"a": 1}', "[1, 2]", '[{"type": "bug"}]', '[{"text": "milk"}]', '[{"type": "text", "text": "a"}]'],
)
def test_json_that_a_user_typed_stays(load, typed):
    assert said(load(messages(pairs := [("user", typed), PAIR[1]]))) == [pairs]


# Bad entries, encodings and other kinds of file


def test_a_bad_line_is_skipped_and_named(load):
    good = json.dumps({"messages": messages(PAIR)})
    text = "\n".join([good, "", good[:30], good, '{"title": "Lost"}', good, '{"messages": "é'])
    with pytest.warns(
        UserWarning, match="line 3: it is cut off.*line 7: it is cut off.*line 5: expected a list"
    ):
        assert said(load(text)) == [PAIR] * 3
    with pytest.raises(StatelabError, match=r"line 7 is not UTF-8.*unexpected end of data"):
        load(text.encode()[:-1])
    with pytest.warns(UserWarning, match="line 5: the role is 'robot'"):
        load((SAMPLES / "two-sessions.jsonl").read_text() + '{"role": "robot", "content": ""}', thread_id="b")


def test_mostly_bad_entries_are_an_error(load):
    with pytest.raises(StatelabError, match=r"conversation 2: expected .* Of 3 entries, 2 cannot be read"):
        load([{"messages": messages(PAIR)}, {"a": 1}, {"b": 2}])
    with pytest.raises(StatelabError, match="line 2, column 1 is not valid JSON"):
        load(lines([{"messages": messages(PAIR)}]) + "oops\noops\n")


def test_an_encoding(load):
    text = (SAMPLES / "table-wide-es.csv").read_text(encoding="utf-8")
    for saved, named in (("cp1252", "cp1252"), ("utf-8-sig", "utf-8"), ("utf-16", "UTF16")):
        assert said(load(text.encode(saved), encoding=named)) == EXPECTED["table-wide-es.csv"]
    for saved, named, says in (
        ("cp1252", None, 'line 2 is not UTF-8.*"CSV UTF-8".*encoding="cp1252".*--encoding'),
        ("cp1252", "ascii", "line 2 is not ascii text"),
        ("cp1252", "klingon", "no text encoding named 'klingon'"),
        ("cp1252", "base64", "no text encoding named 'base64'"),
    ):
        with pytest.raises(StatelabError, match=says):
            load(text.encode(saved), encoding=named)


def test_other_kinds_of_file_are_named(load):
    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    for data, says in (
        (workbook.getvalue(), r"Excel workbook \(.xlsx\).*CSV UTF-8"),
        (gzip.compress(b"[]"), "gzip"),
        (b"%PDF-1.4", "a PDF"),
        (b"PAR1 and no more", "this Parquet file cannot be read"),
    ):
        with pytest.raises(StatelabError, match=says):
            load(data)


def test_parquet_nested_and_flat(tmp_path):
    talk = statelab.load(SAMPLES / "gemini-contents.json")[0].messages
    flat = [
        {"chat_id": id_, "role": role, "text": text, "sent_at": f"2026-01-05 10:0{at}:00+01"}
        for at, (id_, role, text) in enumerate(MIXED)
    ]
    for rows, expected in (
        ([{"prompt": ASKED, "messages": talk}] * 2, [TALK] * 2),
        ([{"contents": sample("gemini-contents.json")}], [TALK]),
        ([{"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": TOLD}]}], [PAIR]),
        (flat[::-1], [SHOP, PAIR]),
        ([{"question": ASKED, "answer": TOLD}] * 2, [PAIR] * 2),
    ):
        (tmp_path / "rows.jsonl").write_text(lines(rows))
        duckdb.read_json(str(tmp_path / "rows.jsonl")).write_parquet(str(tmp_path / "chats1"))
        (tmp_path / "chats1").replace(tmp_path / "chats[1]")
        (tmp_path / "chats1").write_text("The name above, taken as a pattern, would match this file.")
        assert said(statelab.load(tmp_path / "chats[1]")) == expected


def damaged(data, draw):
    """Cut short, or with bytes or lines changed, dropped or repeated, or with a JSON value replaced."""
    at, rows = draw.randrange(len(data)), data.splitlines(keepends=True)
    row, values = draw.randrange(len(rows)), list(re.finditer(rb'"[^"\n]*"|\{[^{}]*\}|\[[^][]*\]', data))
    kind = draw.randrange(10 if values else 5)
    if kind >= 5:
        value = draw.choice(values)
        other = draw.choice(
            [b"null", b"7", b"-1e999", b'""', b"[]", b"{}", b"[7]", b"true", draw.choice(values)[0]]
        )
        return data[: value.start()] + other + data[value.end() :]
    return [
        data[:at],
        data[:at] + draw.randbytes(1) + data[at + 1 :],
        data[:at] + data[at + draw.randrange(40) :],
        b"".join(rows[:row] + rows[row + 1 :]),
        b"".join(rows[: row + 1] + rows[row:]),
    ][kind]


@pytest.mark.parametrize("name", EXPECTED)
def test_damage_gives_a_conversation_or_a_clear_error(load, name):
    draw, data = random.Random(name), (SAMPLES / name).read_bytes()
    for _ in range(25 if name.endswith("parquet") else 200):
        with warnings.catch_warnings(action="ignore"), suppress(StatelabError):
            found = load(damaged(data, draw))
            assert found
            assert not any(shape_problem(message) for each in found for message in each.messages)
