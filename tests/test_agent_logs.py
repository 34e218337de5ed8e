"""The logs of Claude Code, Codex and SWE-agent. All the lines here are model-written."""

import pytest

import statelab
from statelab.conversation import Usage
from statelab.readers.load import load_run
from statelab.strategies.messages import text_of

pytestmark = pytest.mark.filterwarnings("ignore::statelab.readers.load.SkippedWarning")


def texts(source):
    return {each.id: [text_of(message) for message in each.messages] for each in statelab.load(source)}


def requests(source, purpose="agent"):
    run = load_run(source)
    calls = [call for each in run.invocations() for call in each.calls]
    return [
        [text_of(m) for m in run.messages(call)]
        for call in calls
        if call.was_sent and call.purpose == purpose
    ]


def line(uuid, parent, role, content, message=None, **fields):
    about = {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s"}
    return about | {"message": {"role": role, "content": content, **(message or {})}} | fields


def use(call_id):
    return [{"type": "tool_use", "id": call_id, "name": call_id, "input": {}}]


def result(call_id):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": f"from {call_id}"}]


OPENING = [line("1", None, "user", "Q1"), line("2", "1", "assistant", "A1")]


def test_parallel_calls_are_one_reply_though_their_lines_fork():
    reply = {"id": "m1", "usage": {"input_tokens": 50, "output_tokens": 7}}
    log = [
        line("1", None, "user", "Q"),
        line("2", "1", "assistant", use("a"), reply),
        line("3", "2", "user", result("a")),
        line("4", "2", "assistant", use("b"), reply),
        line("5", "4", "user", result("b")),
        line("6", "5", "assistant", "Done", {"id": "m2"}),
    ]
    assert texts(log) == {"s": ["Q", "a{}b{}", "from a", "from b", "Done"]}
    assert statelab.load(log)[0].usage == {1: Usage(50, None, 7)}
    assert not +load_run(log).skipped
    assert statelab.diagnose(log).empty


def test_a_rewind_leaves_out_the_other_branch():
    log = [*OPENING, line("3", "2", "user", "Wrong"), line("4", "3", "assistant", "Oh")]
    log += [line("5", "2", "user", "Right"), line("6", "5", "assistant", "Yes")]
    assert texts(log) == {"s": ["Q1", "A1", "Right", "Yes"]}
    assert +load_run(log).skipped == {"message on another branch": 2}


def test_lines_that_are_repeated_or_out_of_order():
    log = [*OPENING, line("3", "2", "user", "Q2"), line("4", "3", "assistant", "A2")]
    assert texts(log[::-1] + log) == {"s": ["Q1", "A1", "Q2", "A2"]}


def test_a_missing_parent_does_not_lose_the_start():
    assert texts([*OPENING, line("4", "3", "user", "Q2")]) == {"s": ["Q1", "A1", "Q2"]}


def test_sub_agents_and_sessions_are_threads_of_their_own():
    side = {"isSidechain": True, "agentId": "a7"}
    log = [line("8", None, "user", "Look", **side), *OPENING, line("9", "8", "assistant", "Found", **side)]
    log.append(line("10", None, "user", "Hi", sessionId="other"))
    assert texts(log) == {"s": ["Q1", "A1"], "other": ["Hi"], "s/a7": ["Look", "Found"]}


@pytest.mark.parametrize("keeps", [False, True])
def test_a_compaction_shortens_the_requests_and_not_the_transcript(keeps):
    about = {"preservedSegment": {"headUuid": "3", "tailUuid": "4", "anchorUuid": "6"}} if keeps else {}
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "5", "compactMetadata": about}
    log = [
        *OPENING,
        line("2b", "2", "user", "Q2"),
        line("3", "2b", "assistant", use("a")),
        line("4", "3", "user", result("a")),
        boundary | {"sessionId": "s", "parentUuid": None, "logicalParentUuid": "4"},
        line("6", "5", "user", "So far", isCompactSummary=True),
        line("7", "6", "assistant", "Done"),
    ]
    assert texts(log) == {"s": ["Q1", "A1", "Q2", "a{}", "from a", "Done"]}
    assert requests(log)[-1] == (["So far", "a{}", "from a"] if keeps else ["So far"])
    assert requests(log, "summary") == [["Q1", "A1", "Q2", "a{}", "from a"]]
    assert statelab.growth(log)["calls"].tolist() == [1, 2]
    assert statelab.diagnose(log).empty


def test_a_log_that_opens_on_a_summary_keeps_it():
    log = [line("1", None, "user", "So far", isCompactSummary=True), line("2", "1", "assistant", "A")]
    assert texts(log) == {"s": ["So far", "A"]}


def test_a_meta_line_is_sent_but_starts_no_turn():
    log = [*OPENING, line("3", "2", "user", "A skill", isMeta=True), line("4", "3", "assistant", "A2")]
    assert requests(log)[-1] == ["Q1", "A1", "A skill"]
    assert {each.turn for each in load_run(log).invocations()} == {1}


def test_an_api_error_is_a_refused_call_and_not_a_reply():
    failure = line(
        "4", "3", "assistant", "Prompt is too long", {"model": "<synthetic>"}, isApiErrorMessage=True
    )
    log = [*OPENING, line("3", "2", "user", "Q2"), failure]
    assert texts(log) == {"s": ["Q1", "A1", "Q2"]}
    last = list(load_run(log).invocations())[-1]
    assert (last.turn, last.status, last.calls[0].error) == (2, "error", "Prompt is too long")


def test_a_file_and_an_unknown_block_are_counted_and_not_read_as_text():
    pdf = {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"},
    }
    log = [
        line("1", None, "user", [{"type": "hologram"}, {"type": "text", "text": "Q"}]),
        line("2", "1", "assistant", use("a")),
        line("3", "2", "user", [{"type": "tool_result", "tool_use_id": "a", "content": [pdf]}]),
    ]
    assert texts(log) == {"s": ["Q", "a{}", ""]}
    assert load_run(log).skipped.total() == 2


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def rollout(*payloads):
    """A Codex rollout. A pair is a line's type and its payload, and anything else is a response item."""
    pairs = [
        ("session_meta", {"id": "s"}),
        *(p if isinstance(p, tuple) else ("response_item", p) for p in payloads),
    ]
    return [{"type": kind, "payload": payload} for kind, payload in pairs]


def count(tokens):
    usage = {"input_tokens": tokens, "output_tokens": 1}
    return "event_msg", {
        "type": "token_count",
        "info": {"last_token_usage": usage, "total_token_usage": usage},
    }


CALL = {"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "a.txt"}
Q1, A1, Q2, A2 = said("user", "Q1"), said("assistant", "A1"), said("user", "Q2"), said("assistant", "A2")


def test_codex_before_its_lines_had_payloads():
    header, items = (
        {"id": "s", "timestamp": "2025-06-01T10:00:00Z", "instructions": None},
        [Q1, CALL, OUTPUT, A1],
    )
    for log in (
        [header, {"record_type": "state"}, *items],
        [header, *items],
        {"session": header, "items": items},
    ):
        assert texts(log) == {"s": ["Q1", "ls{}", "a.txt", "A1"]}


@pytest.mark.parametrize(
    "order",
    [
        [Q1, count(10), CALL, OUTPUT, count(20), A1],
        [Q1, CALL, count(10), OUTPUT, count(10), A1, count(20)],
        [
            Q1,
            CALL,
            OUTPUT,
            count(10),
            A1,
            ("token_usage_record", {"usage": {"input_tokens": 20, "output_tokens": 1}}),
            count(20),
        ],
    ],
)
def test_codex_usage_finds_its_reply_wherever_it_was_written(order):
    [found] = statelab.load(rollout(*order, Q2, A2))
    assert {at: usage.input for at, usage in found.usage.items()} == {1: 10, 3: 20}


@pytest.mark.parametrize(
    ("lines", "summary"),
    [
        ([("compacted", {"message": "So far"})], "So far"),
        (
            [
                said("assistant", "So far"),
                (
                    "compacted",
                    {"message": "Note: So far", "replacement_history": [Q1, said("user", "Note: So far")]},
                ),
            ],
            "Note: So far",
        ),
        (
            [
                (
                    "compacted",
                    {
                        "message": "",
                        "replacement_history": [Q1, {"type": "compaction", "encrypted_content": "eA=="}],
                    },
                )
            ],
            "[A summary that the provider encrypted]",
        ),
    ],
)
def test_codex_compaction(lines, summary):
    log = rollout(Q1, A1, count(10), *lines, Q2, A2)
    assert texts(log) == {"s": ["Q1", "A1", "Q2", "A2"]}
    assert requests(log) == [["Q1"], ["Q1", summary, "Q2"]]
    assert statelab.diagnose(log).empty


def test_codex_rollback_abort_and_error():
    log = rollout(Q1, A1, Q2, A2, ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}))
    assert texts(log) == {"s": ["Q1", "A1"]}
    log = rollout(Q1, CALL, ("event_msg", {"type": "turn_aborted"}), Q2, A2)
    assert texts(log) == {"s": ["Q1", "ls{}", "aborted", "Q2", "A2"]}
    assert texts(rollout(Q1, CALL, Q2, A2)) == texts(log)  # a crash leaves no event
    assert statelab.diagnose(rollout(Q1, CALL, Q2)).empty
    [failed] = load_run(rollout(Q1, ("event_msg", {"type": "error", "message": "Too long"}))).invocations()
    assert (failed.status, failed.calls[0].error) == ("error", "Too long")


def test_swe_agent_with_commands_in_text_and_shortened_requests():
    def step(command, output):
        reply = {
            "role": "assistant",
            "content": f"Look.\n```\n{command}\n```",
            "thought": "Look.",
            "action": command,
        }
        return [reply, {"role": "user", "content": output}]

    history = [
        {"role": "user", "content": "Fix it"},
        *step("ls", "a.py"),
        *step("pwd", "/app"),
        *step("submit", "diff"),
    ]
    shortened = [*history[:1], *step("ls", "(omitted)"), *history[3:5]]
    log = {
        "history": history,
        "trajectory": [{"query": each} for each in (history[:1], history[:3], shortened)],
    }
    [found] = statelab.load(log)
    assert [message["content"] for message in found.messages[::2]] == ["Fix it", "a.py", "/app", "diff"]
    assert requests(log)[-1][1:3] == ['Look.bash{"command": "ls"}', "(omitted)"]
    assert statelab.growth(log)["calls"].tolist() == [3]
    assert statelab.load(log | {"trajectory": []})[0].messages == found.messages
