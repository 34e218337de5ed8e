import pytest
from answers import broken, judged

LOOP = "while count < min(len(previous), len(request)) and previous[count] == request[count]:"
CLEARING = '{**m, "content": "[cleared]"} if at in old else m for at, m in enumerate(history)'


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("sum(a == b for a, b in zip(previous, request))", "fifth message cleared"),
        ("sum(message in previous for message in request)", "fifth message cleared"),
        ("len(previous) if request[: len(previous)] == previous else 0", "fifth message cleared"),
        ("next((at for at, (a, b) in enumerate(zip(previous, request)) if a != b), 0)", "adds 2 messages"),
        (
            "next((at for at, (a, b) in enumerate(zip(previous, request)) if a != b), len(previous))",
            "first 3",
        ),
    ],
)
def test_shared_start_wrong(body, told):
    verdict = judged("shared-start", "f", f"def f(previous, request):\n    return {body}")
    assert verdict.status == "wrong"
    assert told in verdict.text


def test_shared_start_compares_values_and_not_objects():
    assert "adds 2 messages" in broken("shared-start", "shared_start", "==", "is").text


@pytest.mark.parametrize("key", ["tool_calls", "tool_call_id"])
def test_shared_start_compares_the_whole_message(key):
    same = f"{{**previous[count], {key!r}: 0}} == {{**request[count], {key!r}: 0}}"
    verdict = broken("shared-start", "shared_start", "previous[count] == request[count]", same)
    assert verdict.status == "wrong"


def test_shared_start_of_another_shape():
    code = "def f(a, b):\n    return max(n for n in range(min(len(a), len(b)) + 1) if a[:n] == b[:n])"
    assert judged("shared-start", "f", code).passed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(calls - 1) * after", "calls * after"),
        (" + (calls - 1) * after * read", ""),
        ("return calls", "return calls - 1"),
        ("after * write", "before * write"),
        ("after * write", "after * 2.5"),
        ("return calls", "return 4"),
    ],
)
def test_cut_pays_back_wrong(old, new):
    verdict = broken("cut-pays-back", "calls_to_repay", old, new)
    assert verdict.status == "wrong"
    assert "counting the call that cuts" in verdict.text


def test_cut_pays_back_refuses_a_tie():
    assert "equal is not less" in broken("cut-pays-back", "calls_to_repay", ">=", ">").text


def test_cut_pays_back_as_a_formula():
    code = "import math\ndef f(b, a, r, w):\n    return 2 + math.floor((a * w - b * r) / ((b - a) * r))"
    assert judged("cut-pays-back", "f", code).passed


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (f"[{CLEARING}]", "history", "16 whole results"),
        (f"[{CLEARING}]", "history[:1]", "Send every message"),
        (CLEARING, 'm for m in history if m["role"] != "tool"', "Send every message"),
        (CLEARING, "m for at, m in enumerate(history) if at not in old", "a call without its result"),
        ("if at in old", "if at in results", "newest 3 results"),
        (" // 10 * 10", "", "changed an earlier message"),
        (" // 10 * 10", " // 5 * 5", "changed an earlier message"),
        (" // 10 * 10", " // 20 * 20", "16 whole results"),
        ("len(results) - 3", "len(results)", "newest 3 results"),
        ("max(0, len(results) - 3)", "(len(history) // 2 - 3)", "whole results"),
        ('"[cleared]"', 'f"[cleared, {len(results)} so far]"', "keep each cleared text the same"),
        ('"[cleared]"', 'm["content"][:120]', "neither whole nor"),
        ('"[cleared]"', "None", "neither whole nor"),
        ("{**m, ", '{"role": "user", ', "'role' of message 3"),
        ("if at in old", "if old and 0 < at <= old[-1]", "'content' of message 2"),
    ],
)
def test_clear_in_batches_wrong(old, new, told):
    verdict = broken("clear-in-batches", "in_batches", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


IN_PLACE = """
def f(history):
    whole = []
    for message in history:
        if message["role"] == "tool":
            whole.append(message)
        if len(whole) > 15:
            for old in whole[:-3]:
                old["content"] = old["content"][:40] + " [cut]"
            whole = whole[-3:]
    return history
"""
WITH_A_MEMO = """
def f(history, memo, tools):
    messages, upto = history[:], memo.get("upto", 0)
    results = [m for m in messages if m["role"] == "tool"]
    if len(results) - upto >= 11:
        upto = len(results) - 3
    for message in results[:upto]:
        message["content"] = ""
    return messages, {"upto": upto}, 0
"""


@pytest.mark.parametrize("code", [IN_PLACE, WITH_A_MEMO], ids=["in place", "with a memo"])
def test_clear_in_batches_of_other_shapes(code):
    verdict = judged("clear-in-batches", "f", code)
    assert verdict.passed, verdict
