"""What holds for every format of trace and log."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

import statelab
from statelab import StatelabError
from statelab.conversation import Usage
from statelab.readers.load import load_run
from statelab.strategies.messages import tool_call

pytestmark = pytest.mark.filterwarnings("ignore::statelab.readers.load.SkippedWarning")

FOLDER = Path(__file__).parent / "samples" / "logs"
SHORTEST = sorted(path.name for path in FOLDER.glob("shortest-*"))
TRACES = ["otlp.jsonl", "otlp-events.jsonl", "openinference.jsonl", "langfuse.jsonl", "langsmith.json"]
WITH_USAGE = [*TRACES, "claude-code.jsonl", "codex.jsonl", "atif.json"]
SAMPLES = [*WITH_USAGE, "swe-agent.traj", "openhands.json", "genai-messages.json"]
TALK = [
    {"role": "system", "content": "You work at a parcel desk."},
    {"role": "user", "content": "Where is parcel PK-2041?"},
    {"role": "assistant", "content": None, "tool_calls": [tool_call("c1", "track", '{"parcel": "PK-2041"}')]},
    {"role": "tool", "tool_call_id": "c1", "content": "In the north depot."},
    {"role": "assistant", "content": "It is in the north depot."},
    {"role": "user", "content": "Send it to Málaga."},
    {"role": "assistant", "content": "It leaves tonight."},
]


def document(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)


@pytest.mark.parametrize("name", SHORTEST)
def test_the_shortest_file_of_a_format(name):
    [found] = statelab.load(FOLDER / name)
    assert found.messages == TALK[1:5]
    assert statelab.diagnose(FOLDER / name).empty


@pytest.mark.parametrize("name", SAMPLES)
def test_a_healthy_sample_has_its_messages_its_turns_and_no_findings(name):
    [found] = statelab.load(FOLDER / name)
    assert found.messages == TALK[name == "claude-code.jsonl" :]  # its log has no system prompt
    run = load_run(FOLDER / name)
    assert run.has.requests == (name in (*TRACES, "swe-agent.traj"))
    assert statelab.growth(run)["calls"].tolist() == [2, 1]
    assert statelab.diagnose(run).empty
    assert "Málaga" in json.dumps(statelab.inspect(run)._repr_mimebundle_(), ensure_ascii=False, default=str)


@pytest.mark.parametrize("name", WITH_USAGE)
def test_usage_times_and_model_reach_the_conversation(name):
    [found] = statelab.load(FOLDER / name)
    replies = [at for at, message in enumerate(found.messages) if message["role"] == "assistant"]
    assert [found.usage[at] for at in replies] == [Usage(120, 0, 18), Usage(150, 100, 9), Usage(170, 140, 6)]
    assert [found.times[at] - 1767607200 for at in replies] == [0, 10, 60]
    assert (found.id, found.model) == ("desk-7", "claude-sonnet-4-5" if "claude" in name else "gpt-5-mini")


@pytest.mark.parametrize("name", [*TRACES, "atif.json", "openhands.json"])
def test_tool_definitions_reach_the_conversation(name):
    [found] = statelab.load(FOLDER / name)
    assert [tool["function"]["name"] for tool in found.tools] == ["track"]


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_names_its_user(name):
    assert {each.user_id for each in load_run(FOLDER / name).invocations()} == {"ana"}


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".jsonl")])
def test_a_stray_line_is_skipped_with_a_warning(name):
    with pytest.warns(UserWarning, match=r"damaged entry \(1\)"):
        assert statelab.load([*document(name), 7])[0].messages[-1] == TALK[-1]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([{"data": [{"traceID": "t1", "spans": []}]}], "Jaeger.*OTLP JSON"),
        ([{"type": "system", "subtype": "init", "session_id": "s"}], "Claude Code.*projects"),
        ([{"type": "thread.started", "thread_id": "s"}], "Codex.*rollout"),
        ([{"kind": "MessageEvent", "source": "user"}], "OpenHands.*OpenAI messages"),
    ],
)
def test_a_related_format_is_refused_by_name(lines, words):
    with pytest.raises(StatelabError, match=f"(?s){words}"):
        statelab.load(lines)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [
    None,
    True,
    -1,
    1e300,
    10**30,
    float("nan"),
    "",
    "x",
    "[",
    '["x"]',
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"a": {}},
]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_conversation_or_a_clear_error(name, tmp_path):
    chance, path, read = random.Random(name), tmp_path / name, 0
    for _ in range(150):
        damaged = document(name)
        for _ in range(chance.randint(1, 3)):
            holder, key = chance.choice(found := list(places(damaged)) or [([0], 0)])
            other, other_key = chance.choice(found)
            if chance.random() < 0.3:
                del holder[key]
            else:
                holder[key] = json.loads(json.dumps(chance.choice([*JUNK, *[other[other_key]] * 5])))
        text = "\n".join(map(json.dumps, damaged)) if name.endswith(".jsonl") else json.dumps(damaged)
        path.write_text(text[: chance.randrange(len(text) + 1)] if chance.random() < 0.1 else text)
        with suppress(StatelabError):
            assert all(each.messages for each in statelab.load(path))
            read += 1
            if read % 5 == 0:
                statelab.diagnose(path)
    assert read > 30
