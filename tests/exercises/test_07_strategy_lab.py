import pytest
from answers import broken


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (' + a["tokens_overhead"]', "", "summary:800"),
        (" and 0 <= extra / cached <= 1", "", "No single discount"),
        ("return extra / cached", "return 1 - extra / cached", "still differ"),
        (' - b["tokens_cached"]', "", "another ticket"),
        ("return ", "", "you returned None"),
    ],
)
def test_cache_break_even(old, new, told):
    verdict = broken("cache-break-even", "break_even", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (" // 4 * 4", "", "first message sent at turn 5"),
        ("(len(turns) - 4)", "(len(turns) - 1)", "first message sent at turn 5"),
        ("(len(turns) - 4)", "(len(turns) - 5)", "first message sent at turn 8"),
        ("turns[dropped]", "2 * dropped", "first message sent at turn 8"),
        (" if dropped > 0 else history", "", "IndexError"),
    ],
)
def test_trim_in_steps(old, new, told):
    verdict = broken("trim-in-steps", "in_steps", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("note + history[upto:start]", "history[:start]", "summarizer read in Carol's turn 3"),
        ("note + history[upto:start]", "history[upto:start]", "summarizer read in Carol's turn 3"),
        ('{"upto": start, "note": note}', "memo", "number of summaries in Carol's turn 2"),
        ("note}, cost", "note}, 0", "a cost of 0"),
        ("note + history[start:]", "history[start:]", "model was sent in Carol's turn 2"),
        ("note + history[start:]", "note + history[:]", "model was sent in Carol's turn 2"),
    ],
)
def test_rolling_memo(old, new, told):
    verdict = broken("rolling-memo", "rolling", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


def test_rolling_memo_kept_outside_the_thread():
    header = "def rolling(history, memo, tools):"
    wrapper = f"""saved = {{}}
{header}
    messages, saved[history.id(0)], cost = inner(history, saved.get(history.id(0), {{}}), tools)
    return messages, memo, cost
def inner(history, memo, tools):"""
    verdict = broken("rolling-memo", "rolling", header, wrapper)
    assert verdict.status == "wrong"
    assert "not in the memo" in verdict.text
