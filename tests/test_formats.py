"""One conversation, as each framework, export and spreadsheet saves it."""

import hashlib
import json
import sqlite3
import zipfile
from dataclasses import replace
from functools import reduce
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages
from openai import OpenAI

import statelab
from statelab import StatelabError
from statelab.cli import main
from statelab.readers import files
from statelab.readers.documents import conversations_in
from statelab.readers.public import DATA_SETS
from statelab.strategies.messages import shape_problem, tool_call
from statelab.strategies.pairing import pairing_problem

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

A, B = {"id": "P-1"}, {"id": "P-2"}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "¿Dónde están?"},
    {
        "role": "assistant",
        "content": "Looking.",
        "tool_calls": [tool_call("a", "track", json.dumps(A)), tool_call("b", "track", json.dumps(B))],
    },
    {"role": "tool", "tool_call_id": "a", "content": "depot"},
    {"role": "tool", "tool_call_id": "b", "content": "van"},
    {"role": "assistant", "content": "Near."},
]


def text(words, kind="text"):
    return {"type": kind, "text": words}


USES = [{"type": "tool_use", "id": i, "name": "track", "input": given} for i, given in (("a", A), ("b", B))]
RESULTS = [
    {"type": "tool_result", "tool_use_id": i, "content": c} for i, c in (("a", "depot"), ("b", [text("van")]))
]
LANGCHAIN = convert_to_messages(CHAT)
FORMATS = {
    "anthropic": {
        "system": [text("Be brief.")],
        "messages": [
            {"role": "user", "content": [text("¿Dónde están?")]},
            {"role": "assistant", "content": [text("Looking."), *USES]},
            {"role": "user", "content": RESULTS},
            {"role": "assistant", "content": "Near."},
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [text("¿Dónde están?", "input_text")]},
            {"type": "message", "role": "assistant", "content": [text("Looking.", "output_text")]},
            *(
                {"type": "function_call", "call_id": i, "name": "track", "arguments": json.dumps(g)}
                for i, g in (("a", A), ("b", B))
            ),
            *(
                {"type": "function_call_output", "call_id": i, "output": o}
                for i, o in (("a", "depot"), ("b", "van"))
            ),
        ],
        "output": [{"type": "message", "role": "assistant", "content": [text("Near.", "output_text")]}],
    },
    "ai-sdk": [
        {"id": "0", "role": "system", "parts": [text("Be brief.")]},
        {"id": "1", "role": "user", "parts": [text("¿Dónde están?")]},
        {
            "id": "2",
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                text("Looking."),
                {
                    "type": "tool-track",
                    "toolCallId": "a",
                    "state": "output-available",
                    "input": A,
                    "output": "depot",
                },
                {
                    "type": "dynamic-tool",
                    "toolName": "track",
                    "toolCallId": "b",
                    "state": "output-error",
                    "input": B,
                    "errorText": "van",
                },
                {"type": "step-start"},
                text("Near."),
            ],
        },
    ],
    "claude": [
        {
            "uuid": "u",
            "system": "Be brief.",
            "chat_messages": [
                {"sender": "human", "text": "¿Dónde están?", "content": []},
                {
                    "sender": "assistant",
                    "text": "all of it",
                    "content": [text("Looking."), *USES, *RESULTS, text("Near.")],
                },
            ],
        }
    ],
    "dumpd": dumpd(LANGCHAIN),
    "messages_to_dict": messages_to_dict(LANGCHAIN),
    "model_dump": {"values": {"messages": [message.model_dump() for message in LANGCHAIN]}},
}


@pytest.fixture
def load(tmp_path):
    def load(content, encoding="utf-8", **options):
        (tmp_path / "file").write_bytes(
            (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
        )
        return statelab.load(tmp_path / "file", **options)

    return load


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_messages(load, name):
    [conversation] = load(FORMATS[name])
    assert (conversation.messages, conversation.skipped) == (CHAT, {})


def test_objects_in_memory():
    assert statelab.load(LANGCHAIN)[0].messages == statelab.load(CHAT)[0].messages == CHAT


def test_sharegpt_pairs_calls_that_have_no_ids(load):
    calls = json.dumps([{"name": "track", "arguments": A}, {"name": "track", "arguments": B}])
    turns = [
        ("human", "Where?"),
        ("function_call", calls),
        ("observation", '["depot", "van"]'),
        ("gpt", "Near."),
    ]
    [conversation] = load([{"conversations": [{"from": who, "value": value} for who, value in turns]}])
    assert [m["content"] for m in conversation.messages] == ["Where?", None, "depot", "van", "Near."]
    assert pairing_problem(conversation.messages) is None


def node(parent, role, words, time=1):
    content = {"content_type": "multimodal_text", "parts": words}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, "create_time": time}}


TREE = {
    "root": {"parent": None, "message": None},
    "q": node("root", "user", [{"content_type": "image_asset_pointer"}, "What is this?"]),
    "old": node("q", "assistant", ["A cat."], 2),
    "new": node("q", "assistant", ["A lynx."], 3),
}


@pytest.mark.parametrize(("current", "reply"), [("old", "A cat."), (None, "A lynx."), ("lost", "A lynx.")])
def test_a_chatgpt_tree_in_its_archive(tmp_path, current, reply):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("conversations.json", json.dumps([{"mapping": TREE, "current_node": current}]))
    with pytest.warns(UserWarning, match=r"left out: message on another branch \(1\), image \(1\)"):
        [conversation] = statelab.load(tmp_path / "export.zip")
    assert [message["content"] for message in conversation.messages] == ["What is this?", reply]


def test_a_tree_with_a_loop(load):
    with pytest.raises(StatelabError, match="its own ancestor"):
        load({"mapping": TREE | {"root": {"parent": "new"}}, "current_node": "new"})


@pytest.mark.parametrize(
    ("file", "conversations", "messages", "skipped"),
    [
        ("anthropic/parallel_tool_calls.request.json", 1, 7, {}),
        ("openai_responses/thinking_with_tool_calls.request.json", 1, 4, {"reasoning": 1}),
        ("claude/example.json", 1, 2, {"file": 1}),
        ("chatgpt/chatgpt-export.json", 2, 14, {}),
        ("chatgpt/chatgpt-tree.json", 1, 6, {"message on another branch": 5}),
        ("sharegpt/fastchat_dummy_conversation.json", 500, 4, {}),
    ],
)
def test_real_files(public, file, conversations, messages, skipped):
    found = statelab.load(public(f"formats/{file}"))
    assert (len(found), len(found[0].messages), found[0].skipped) == (conversations, messages, skipped)
    assert not any(pairing_problem(each.messages) for each in found)


TABLE = 'role,text\nuser,"Hola, ¿qué tal?\nDime ""sí"""\nassistant,Bien; gracias\n'
SAID = [
    {"role": "user", "content": 'Hola, ¿qué tal?\nDime "sí"'},
    {"role": "assistant", "content": "Bien; gracias"},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.replace("\n", "\r\n"),
        "Support chats, March\n\n" + TABLE.replace("\nassistant", "\n\n,\nassistant") + "\n\n",
        "[Export]\n"
        + TABLE.replace("role,text", " Role , TEXT ").replace("user", "USER").replace("assistant", "Agent"),
        'sep=;\nRol;Texto\nUsuario;"Hola, ¿qué tal?\nDime ""sí"""\nAsistente;"Bien; gracias"',
        'n\tmessage\tspeaker\t\n1\t"Hola, ¿qué tal?\nDime ""sí"""\thuman\t\n2\tBien; gracias\tbot\t\n',
    ],
)
def test_tables_as_people_save_them(load, table, encoding):
    assert [conversation.messages for conversation in load(table, encoding)] == [SAID]


def test_a_table_of_several_conversations(load):
    found = load("Ticket ID,role,text\n1,user,a\n2,user,b\n,assistant,c\n1,assistant,d\n1,user,\n")
    assert {each.id: [m["content"] for m in each.messages] for each in found} == {
        "1": ["a", "d"],
        "2": ["b", "c"],
    }
    assert found[0].skipped == {"row with no text": 1}


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("title\nrole,text\nuser,a\nAlice,b", "line 4: the role is 'Alice'"),
        ("role,text\nuser,one, two", "line 2: it has 3 cells"),
        ('role,text\nuser,"open\nassistant,b', "line 2: its quotes do not match"),
        ("role,text,content\nuser,a,b", "line 1: both 'text' and 'content'"),
        ("who,what\nuser,a", "line 1 does not start JSON"),
        ("role,text\n", "there are no messages"),
    ],
)
def test_a_broken_or_ambiguous_table(load, table, says):
    with pytest.raises(StatelabError, match=f"file: {says}"):
        load(table)


def test_limits(load, monkeypatch, tmp_path):
    with pytest.raises(StatelabError, match="limit is 100 levels"):
        load('[{"role": "user", "content": "a", "x": ' + "[" * 120 + "]" * 120 + "}]")
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "small.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", " " * 1001)
    for attempt in (lambda: load(" " * 1001), lambda: statelab.load(tmp_path / "small.zip")):
        with pytest.raises(StatelabError, match="1,001 bytes, and the limit is 1,000"):
            attempt()


def spoilt(draw, value):
    """The value with one part, at any depth, replaced or removed."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 5)) == 0:
        return draw(st.sampled_from([None, 7, "x", [], {}, [7], True]))
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = spoilt(draw, value[key])
    if draw(st.integers(0, 9)) == 0:
        del copy[key]
    return copy


@pytest.mark.parametrize(
    "document", [CHAT, {"mapping": TREE}, *FORMATS.values()], ids=["openai", "chatgpt", *FORMATS]
)
@given(st.data())
def test_damage_gives_good_messages_or_a_clear_error(document, data):
    try:
        found = conversations_in(spoilt(data.draw, document), "x")
    except StatelabError:
        return
    assert [shape_problem(m) for each in found for m in each.messages if shape_problem(m)] == []


class Deltas(AgentState):
    messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]


def play_on(conversation, threads=("t",), name="x", **options):
    play = statelab.playback(conversation)
    agent = statelab.record(
        create_agent(play.model, play.tools, system_prompt=play.system_prompt, **options), name
    )
    for thread in threads:
        for turn in play.turns():
            agent.invoke(turn, {"configurable": {"thread_id": thread}})
    return agent


@pytest.mark.parametrize("schema", [AgentState, Deltas])
def test_a_checkpointers_threads(tmp_path, schema):
    saver = SqliteSaver(sqlite3.connect(tmp_path / "my desk #1.db", check_same_thread=False))
    agent = play_on(statelab.load(CHAT)[0], "ab", checkpointer=saver, state_schema=schema)
    for source in (agent, saver, tmp_path / "my desk #1.db"):
        assert {each.id: each.messages for each in statelab.load(source)} == {"a": CHAT[1:], "b": CHAT[1:]}
        assert [each.id for each in statelab.load(source, thread_id="b")] == ["b"]
    with pytest.raises(StatelabError, match="no such thread"):
        statelab.load(saver, thread_id="c")


def test_a_recorded_run_has_what_its_summaries_removed():
    [conversation] = statelab.load("short-ticket")
    summarizing = SummarizationMiddleware(
        statelab.chat_model(), trigger=("messages", 6), keep=("messages", 2)
    )
    play_on(conversation, checkpointer=InMemorySaver(), middleware=[summarizing])
    assert statelab.load("x")[0].messages == conversation.messages


def test_a_run_recorded_at_the_endpoint():
    endpoint, history = statelab.endpoint(record="wire"), [CHAT[0]]
    client = OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key)
    for words in ("One.", "One.", "Two."):
        history.append({"role": "user", "content": words})
        client.chat.completions.create(model="m", messages=[history[0], *history[1:][-3:]])
        history.append({"role": "assistant", "content": "Noted."})
    assert statelab.load("wire")[0].messages == history


def test_agno_sessions(tmp_path, load):
    from agno.agent import Agent
    from agno.db.sqlite import SqliteDb
    from agno.models.openai import OpenAIChat

    def get_stock(sku: str) -> str:
        """Get the stock of a product."""
        return "4 left"

    endpoint = statelab.endpoint()
    model = OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
    db = SqliteDb(db_file=str(tmp_path / "agno.db"))
    agent = Agent(model=model, db=db, tools=[get_stock], add_history_to_context=True, telemetry=False)
    for words in ("I am Ines.", "Get the stock of A-1"):
        agent.run(words, session_id="s1")
    session = agent.get_session("s1")
    for [found] in (statelab.load(session), load(session.to_dict()), statelab.load(tmp_path / "agno.db")):
        assert found.id == "s1"
        assert [m["content"] for m in found.messages][:5] == [
            "I am Ines.",
            "Noted.",
            "Get the stock of A-1",
            None,
            "4 left",
        ]
        assert (len(found.messages), pairing_problem(found.messages)) == (6, None)


def test_convert_prints_what_was_read_and_reports_the_rest(tmp_path, capsys):
    (tmp_path / "in").write_text(json.dumps([{"id": "t", "mapping": TREE}, {"mapping": {}}]))
    assert main(["convert", str(tmp_path / "in")]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "id": "t",
        "messages": [
            {"role": "user", "content": "What is this?"},
            {"role": "assistant", "content": "A lynx."},
        ],
    }
    with pytest.warns(UserWarning, match=r"empty conversation \(1\)"):
        statelab.load(tmp_path / "in")


def test_public_data_comes_from_the_folder_the_cache_or_a_checked_download(
    mock_server, monkeypatch, tmp_path, capsys
):
    served = [(404, b""), (200, b"[]"), (200, body := json.dumps(CHAT).encode())]
    url, hits = mock_server(lambda request: served.pop(0))
    local = replace(
        DATA_SETS["locomo"], files={"locomo/chat.json": url}, sha256=hashlib.sha256(body).hexdigest()
    )
    monkeypatch.setitem(DATA_SETS, "locomo", local)
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STATELAB_DATA", str(tmp_path / "data"))
    for says in ("Cannot download locomo.*404.*STATELAB_DATA", "its hash differs"):
        with pytest.raises(StatelabError, match=says):
            statelab.load("locomo")
    assert not (tmp_path / "cache").exists()
    assert statelab.load("locomo")[0].messages == statelab.load("locomo")[0].messages == CHAT
    assert len(hits) == 3
    assert "non-commercial" in capsys.readouterr().err
    (tmp_path / "data" / "locomo").mkdir(parents=True)
    (tmp_path / "data" / "locomo/chat.json").write_text(json.dumps(SAID))
    assert statelab.load("locomo")[0].messages == SAID


@pytest.mark.parametrize("name", DATA_SETS)
def test_the_pinned_hashes_are_those_of_the_real_files(public, name):
    data_set = DATA_SETS[name]
    assert data_set.matches(public(file).read_bytes() for file in data_set.files)
