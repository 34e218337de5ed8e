"""Transcript files, the table and the command."""

import html
import json
import re
import sys
from importlib import import_module

import pytest
from diagnosed import FILLER, found, user

import statelab
from statelab import paths
from statelab.cli import main
from statelab.diagnose.findings import Fault
from statelab.strategies.messages import tool_call

CALL = {"role": "assistant", "content": None, "tool_calls": [tool_call("a", "lookup_order", "{}")]}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "Shipped."}
REPLY = {"role": "assistant", "content": "Noted."}
ONE, TWO, THREE = map(user, FILLER[:3])


@pytest.fixture
def saved(tmp_path):
    def save(messages):
        (path := tmp_path / "a chat é.json").write_text(json.dumps(messages), encoding="utf-8")
        return str(path)

    return save


@pytest.mark.parametrize(
    ("messages", "code", "place"),
    [
        ([ONE, RESULT, REPLY], "orphan-tool-result", "turn 1, message 2"),
        ([ONE, CALL, RESULT, REPLY, TWO, RESULT], "orphan-tool-result", "turn 2, message 6"),
        ([ONE, CALL, RESULT, RESULT, REPLY], "orphan-tool-result", "turn 1, message 4"),
        ([ONE, CALL, TWO, REPLY], "unanswered-tool-call", "turn 2, message 2"),
        ([ONE, CALL, REPLY], "unanswered-tool-call", "turn 1, message 2"),
        ([ONE, REPLY, ONE, REPLY, TWO, REPLY], "duplicated-history", "turn 2, message 3"),
    ],
)
def test_a_fault_in_a_file(saved, messages, code, place):
    [(*what, where)] = found(saved(messages))
    assert what == [code, "error"] and where.endswith(place)
    assert [row[0] for row in found(messages)] == [row[0] for row in found(statelab.load(messages))] == [code]


@pytest.mark.parametrize(
    "messages",
    [
        [ONE],
        [REPLY],
        [ONE, CALL],
        [ONE, CALL, RESULT, CALL, RESULT],
        [ONE, REPLY, TWO, REPLY, TWO, REPLY, THREE],
    ],
)
def test_a_healthy_file(saved, messages):
    assert found(saved(messages)) == []


def test_only_five_alike_are_listed():
    table = statelab.diagnose(
        [m for n in range(8) for m in (user(FILLER[n]), RESULT | {"content": str(n)}, REPLY)]
    )
    assert len(table) == 5 and "3 more" in table["why"].iloc[-1]


def test_the_command(saved, capsys):
    path = saved([ONE, RESULT | {"content": "<b>\x1b[2J"}, REPLY])
    assert main(["diagnose", path]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("error: orphan-tool-result at ") and "\x1b" not in printed
    assert main(["diagnose", path, "--json"]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert (row["code"], row["turn"], row["lesson"]) == ("orphan-tool-result", 1, "06_summarization")
    assert re.findall("“(.*?)”", statelab.diagnose(path)._repr_html_()) == ["&lt;b&gt;\x1b[2J"]
    assert main(["diagnose", saved([ONE, REPLY]), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == []
    assert main(["diagnose", "no such run"]) == 1
    assert "does not exist" in capsys.readouterr().err


def test_each_advice_has_a_card_with_its_code():
    table = statelab.diagnose([ONE, RESULT, REPLY, TWO, RESULT | {"content": "Late."}, REPLY])
    source = table["fix_code"][0]
    assert repr(table).count("Fix:") == 1 and f"```python\n{source}\n```" in repr(table)
    assert [html.unescape(each) for each in re.findall("<pre.*?>(.*?)</pre>", table._repr_html_(), re.S)] == [
        source
    ]
    table.loc[1, "fix_code"] = "print('<b>')"
    assert repr(table).count("Fix:") == table._repr_html_().count("<pre") == 2
    assert "&lt;b&gt;" in table._repr_html_() and "Fix:" in repr(table.drop(columns="fix_code"))


TAUGHT = {
    "recording-gap": "a **gap**",
    "not-examined": "`statelab.record` returns the same agent",
    "orphan-tool-result": "start_on",
    "unanswered-tool-call": "`unanswered-tool-call`",
    "duplicated-history": "Send only the new message",
    "unread-history": "trim_tokens_to_summarize=None",
    "lost-fact": "ledger:",
    "replayed-tool": "idempoten",
    "missing-context": "Pass a context on every resume",
    "shared-thread": "build the id yourself",
    "forked-thread": "advisory lock",
    "secret-in-checkpoint": "api_key",
    "quadratic-storage": "DeltaChannel",
    "large-state-field": "what is large, or outlives the thread",
    "subagent-storage": "durability",
    "oversized-tool-result": "ContextEditingMiddleware",
    "unstable-prefix": "prefix cache",
    # For these, the lesson teaches the mechanism, and not the fault by name.
    "context-overflow": "context_limit=1000",
    "truncated-request": "provider drops items",
    "refused-call": "gets a 400",
    "parted-reasoning": "encrypted reasoning",
    "failed-call": "paused or crashed turn",
    "unfinished-tool-call": "left with no result",
    "duplicated-tool-call": "tool_call_id",
    "paused-run-left-out": "continue_run",
    "resent-image": "store_media=False",
    "cross-user-leak": "namespace",
    "repeated-system-prompt": "Send only the new message",
    "lost-system-prompt": "never kept in state",
    "no-user-message": "If no user message fits",
    "empty-summary": "summarizer=",
    "constant-summaries": "keep=",
    "lost-plan": "with_notes",
}


import_module("statelab.diagnose.diagnose")
MODULES = [module for name, module in sys.modules.items() if name.startswith("statelab.diagnose.")]
FAULTS = {
    fault.code: fault for module in MODULES for fault in vars(module).values() if isinstance(fault, Fault)
}


@pytest.mark.parametrize("code", FAULTS | TAUGHT)
def test_the_lesson_that_is_named_teaches_it(code):
    lesson = paths.bundled("notebooks") / "source" / f"{FAULTS[code].lesson}.py"
    assert TAUGHT[code] in lesson.read_text(encoding="utf-8")
