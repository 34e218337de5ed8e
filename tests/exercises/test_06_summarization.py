import pytest
from answers import broken, judged
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import SystemMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (', start_on="human"', "", "ends inside the first turn"),
        ("fitting or messages[asked:]", "fitting", "got:      []"),
        ("messages[asked:]", "messages", "over the budget"),
        ("messages[asked:]", "messages[-2:]", "over the budget"),
        ("messages[asked:]", "[messages[asked]]", "got:      ['user 3']"),
        ("fitting or ", "", "everything fits"),
        ("return ", "", "not NoneType"),
    ],
)
def test_trim_whole_turns(old, new, told):
    verdict = broken("trim-whole-turns", "whole_turns", old, new, trim_messages=trim_messages)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('.get("notes", {})', '["notes"]', "KeyError"),
        ('request.system_prompt or "", ', "", "before the first note"),
        ("{name}: {value}", "{value}", "after a summary"),
        ('"\\n".join', '" ".join', "on a line of its own"),
        ('request.system_prompt or ""', "str(request.system_prompt)", "the word None"),
        (
            '[request.system_prompt or "", *notes]',
            '[*notes, request.system_prompt or ""]',
            "after the agent's",
        ),
        ('request.state.get("notes", {})', '(kept.update(request.state.get("notes", {})) or kept)', "B-52"),
        (
            "return handler(request.override(system_message=SystemMessage(text)))",
            "return handler(request)",
            "lock",
        ),
        ("return handler(", "handler(request); return handler(", "number of model calls"),
    ],
)
def test_notes_outlive_summary(old, new, told):
    verdict = broken("notes-outlive-summary", "with_notes", old, new, SystemMessage=SystemMessage, kept={})
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('trigger=("tokens", 7000), ', "", "Summaries so far: 0"),
        ("7000", "12000", "the limit is 8,000"),
        ('keep=("tokens", 1500), ', "", "the limit is 8,000"),
        (", trim_tokens_to_summarize=None", "", "unread"),
        ("1500", "6500", "frees too little"),
        ("7000", "2500", "frees too little"),
    ],
)
def test_desk_summarizer(old, new, told):
    names = {"SummarizationMiddleware": SummarizationMiddleware}
    verdict = broken("desk-summarizer", "desk_summarizer", old, new, **names)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize("notes", ['"", "Notes:", *notes', "*sorted(notes)", '*(f"- {n}" for n in notes)'])
def test_notes_may_have_a_heading_bullets_or_another_order(notes):
    verdict = broken("notes-outlive-summary", "with_notes", "*notes", notes, SystemMessage=SystemMessage)
    assert verdict.passed, verdict


TURN_BY_TURN = """
def whole_turns(messages, budget):
    starts = [at for at, message in enumerate(messages) if message.type == "human"]
    *older, kept = [messages[start:stop] for start, stop in zip(starts, [*starts[1:], None])]
    for turn in reversed(older):
        if size(turn + kept) > budget:
            break
        kept = turn + kept
    return kept
"""


def test_a_trim_must_stop_at_the_first_turn_that_does_not_fit():
    stops, skips = (
        judged("trim-whole-turns", "whole_turns", code, size=count_tokens_approximately)
        for code in (TURN_BY_TURN, TURN_BY_TURN.replace("break", "continue"))
    )
    assert stops.passed, stops
    assert skips.status == "wrong"
    assert "leaves a gap" in skips.text
