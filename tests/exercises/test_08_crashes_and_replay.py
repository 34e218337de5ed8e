from typing import TypedDict

import pytest
from answers import broken, judged
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class Case(TypedDict):
    order_id: str


NAMES = {"Case": Case, "START": START, "StateGraph": StateGraph, "interrupt": interrupt, "Command": Command}


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("\n    def settle(state):", "        interrupt('Refund?')\n    def settle(state):", "sent in all"),
        ('if interrupt("Refund?"):', 'if interrupt("Refund?") is not None:', "after a no"),
        ('if interrupt("Refund?"):', "if True:", "paused"),
        ('email(state["order_id"])', "pass", "by the time of the pause"),
        (
            'email(state["order_id"])',
            'email(state["order_id"]); pay(state["order_id"])',
            "before the manager",
        ),
        ('START, "notify")', 'START, "notify").compile()', "without compiling"),
    ],
)
def test_email_manager_once(old, new, told):
    verdict = broken("email-manager-once", "approval_graph", old, new, **NAMES)
    assert verdict.status == "wrong"
    assert told in verdict.text


WITH_A_FLAG = """
emailed = set()

def approval_graph(email, pay):
    def settle(state):
        if state["order_id"] not in emailed:
            email(state["order_id"])
            emailed.add(state["order_id"])
        if interrupt("Refund?"):
            pay(state["order_id"])
        {afterwards}

    return StateGraph(Case).add_sequence([settle]).add_edge(START, "settle")
"""


@pytest.mark.parametrize(
    ("afterwards", "told"), [("pass", "a new request"), ("emailed.clear()", "not variables")]
)
def test_a_flag_in_a_variable_is_refused(afterwards, told):
    verdict = judged(
        "email-manager-once", "approval_graph", WITH_A_FLAG.format(afterwards=afterwards), **NAMES
    )
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("invoke(None,", "invoke(request,", "stopped in refund"),
        ("elif not snapshot.interrupts:", "else:", "waiting for a manager"),
        ("snapshot.created_at is None", "not snapshot.next", "had finished"),
        ("graph.invoke(request, config)", "pass", "nothing saved"),
        ("invoke(request,", "invoke(None,", "EmptyInputError"),
    ],
)
def test_take_over_thread(old, new, told):
    verdict = broken("take-over-thread", "take_over", old, new, **NAMES)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("refund:", "{call['tool_call_id']}:", "new tool call id"),
        ("refund:", "{call['thread_id']}:", "second chat"),
        ("refund:", "{call['reason']}:", "other words"),
        ("refund:", "{__import__('uuid').uuid4()}:", "replayed"),
        ("'item_id'", "'amount'", "shipping"),
        (":{call['item_id']}", "", "another item"),
        ("{call['order_id']}:", "", "another order"),
        ("}:{", "}{", "when joined"),
        ("{call['item_id']}", "{hash(call['item_id'])}", "Two processes disagree on the key"),
        ("return ", "", "must be a string"),
    ],
)
def test_refund_idempotency_key(old, new, told):
    verdict = broken("refund-idempotency-key", "refund_key", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text
