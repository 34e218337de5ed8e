import json
import re

import pytest

import statelab
from statelab import StatelabError, paths
from statelab.compare.probes import shows_on_one_line
from statelab.strategies.messages import text_of, tool_call
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.turns import turn_numbers

CHAT = [
    {"role": "user", "content": "¿Dónde está P-1?\u2028Gracias"},
    {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "track", '{"id": "P-1"}')]},
    {"role": "tool", "tool_call_id": "c", "content": "at depot"},
    {"role": "assistant", "content": "En el depósito."},
]


def spelt(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "chat.json").write_bytes(text.encode(encoding))
        return statelab.load(tmp_path / "chat.json")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("text", "count"),
    [
        (spelt(CHAT, indent=2), 1),
        (spelt({"model": "m", "messages": CHAT}), 1),
        (spelt([CHAT, CHAT]), 2),
        (spelt([{"messages": CHAT}] * 3), 3),
        ("\r\n\r\n".join([spelt({"messages": CHAT})] * 2) + "\r\n", 2),
        ("\n".join(map(spelt, CHAT)), 1),
        (spelt([{"task_id": 1, "trial": 0, "traj": CHAT}]), 1),
        (spelt(CHAT).replace('"user"', '"USER "'), 1),
    ],
)
def test_every_layout_gives_the_same_messages(load, text, count, encoding):
    assert [conversation.messages for conversation in load(text, encoding)] == [CHAT] * count


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "it is empty"),
        ("[]", "no messages"),
        ('{"a": 1}', "expected a list of messages"),
        ('{\n"messages": [', "line 2, column 14"),
        (
            spelt([[CHAT[0], {"role": "robot", "content": ""}]] * 2),
            "conversation 1: message 2: the role is 'robot'",
        ),
        (spelt([CHAT[0], {"role": "assistant", "text": "hi"}]), "message 2: it has no 'content'"),
        (spelt([CHAT[0], {"role": "assistant", "tool_calls": [{}]}]), "message 2: a tool call needs"),
        (
            spelt({"messages": CHAT, "probes": [{"question": "?", "turn": 9, "words": ["x"]}]}),
            "probe 1 needs",
        ),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_file_is_named_with_the_place_and_the_cause(load, text, says):
    with pytest.raises(StatelabError, match=rf"chat\.json: .*{re.escape(says)}"):
        load(text)


def test_a_legacy_encoding_is_not_guessed(load):
    with pytest.raises(StatelabError, match="Save the file as UTF-8"):
        load(spelt([CHAT[3]]), "cp1252")


def test_a_missing_file_lists_the_samples():
    with pytest.raises(StatelabError, match=r"does not exist.*long-ticket"):
        statelab.load("nowhere.json")


@pytest.mark.parametrize("path", sorted(paths.bundled("data").glob("*.json")), ids=lambda path: path.stem)
def test_each_sample_is_valid_and_its_probes_can_be_answered(path):
    [conversation] = statelab.load(path.stem)
    assert json.loads(path.read_bytes())["provenance"] == "model-written"
    assert pairing_problem(conversation.messages) is None
    turns = turn_numbers(conversation.messages)
    assert bool(conversation.probes) == (turns[-1] > 1)  # a probe is needed at a later turn
    for probe in conversation.probes:
        seen = [
            t
            for t, m in zip(turns, conversation.messages, strict=True)
            if shows_on_one_line(probe, text_of(m))
        ]
        assert seen[0] < probe.turn


def test_tau_bench(public):
    runs = statelab.load(public("tau-bench/gpt-4o-airline.json"))
    messages = [message for run in runs for message in run.messages]
    assert (len({run.id for run in runs}), len(messages)) == (200, 5308)
    assert sum(len(message.get("tool_calls", ())) for message in messages) == 1164
