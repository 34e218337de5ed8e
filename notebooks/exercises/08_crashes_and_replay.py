"""Checkers and hints for lesson 08. They need no Postgres."""

from contextlib import suppress
from copy import deepcopy
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from statelab.course.kit import Wrong, expect, expect_same_in_two_processes, translate

HINTS = {
    "email-manager-once": [
        translate(
            "A resume runs the paused node from its top. A node that had already finished does not run again."
        ),
        translate(
            "Put the email in a node of its own, first in the sequence. interrupt() returns the manager's answer."
        ),
    ],
    "take-over-thread": [
        translate("Start with snapshot = graph.get_state(config), and follow the table above the exercise."),
        translate(
            "invoke(None) fails on a thread with no checkpoint. On a paused thread, it runs the asking node again."
        ),
    ],
    "refund-idempotency-key": [
        translate(
            "Which fields could differ if the model were asked again, or asked in another chat? Leave those out."
        ),
        translate(
            "Two orders can hold the same item, and one order two items at one price. Join two ids, with a separator."
        ),
    ],
}

THREAD: Any = {"configurable": {"thread_id": "ticket"}}


class _Case(TypedDict):
    order_id: str


class _Stopped(Exception):
    pass


def email_manager_once(answer: Any) -> str:
    emails: list[str] = []
    payments: list[str] = []

    def run(saver: InMemorySaver, given: Any) -> Any:
        builder = answer(emails.append, payments.append)
        if not isinstance(builder, StateGraph):
            raise Wrong(
                translate("Return the StateGraph without compiling it: the checker adds a checkpointer.")
            )
        return builder.compile(checkpointer=saver).invoke(given, THREAD) or {}

    for approved, emailed, paid in [
        (True, translate("Emails sent in all, after a yes:"), translate("Payments made after a yes:")),
        (False, translate("Emails sent in all, after a no:"), translate("Payments made after a no:")),
    ]:
        emails.clear()
        payments.clear()
        paused = "__interrupt__" in run(saver := InMemorySaver(), {"order_id": "ORD-7312"})
        expect(paused, True, translate("Whether the graph paused for the manager:"))
        expect(emails, ["ORD-7312"], translate("Emails sent for a new request, by the time of the pause:"))
        expect(payments, [], translate("Payments made before the manager answered:"))
        at_the_pause = deepcopy(saver)
        run(saver, Command(resume=approved))
        expect(emails, ["ORD-7312"], emailed)
        expect(payments, ["ORD-7312"] if approved else [], paid)
        # A flag that is never cleared fails on the second request. One that is cleared fails here.
        run(at_the_pause, Command(resume=approved))
        what = translate(
            "Workers share checkpoints, not variables. Emails sent, once a second worker has resumed the pause:"
        )
        expect(emails, ["ORD-7312"], what)
    return translate("One email each time, and a payment only after the yes.")


def _desk(ran: list[str], troubles: list[str]) -> Any:
    def model(state: _Case) -> None:
        ran.append("model")

    def refund(state: _Case) -> None:
        ran.append("refund")
        if "pause" in troubles:
            interrupt("Refund?")
        if "stop" in troubles:
            troubles.clear()
            raise _Stopped

    graph = StateGraph(_Case).add_sequence([model, refund]).add_edge(START, "model")
    return graph.compile(checkpointer=InMemorySaver())


def take_over_thread(answer: Any) -> str:
    request = {"order_id": "ORD-7312"}
    for found, troubles, wanted in [
        (translate("a thread that stopped in refund"), ["stop"], ["refund"]),
        (translate("a thread with nothing saved"), None, ["model", "refund"]),
        (translate("a thread that is waiting for a manager"), ["pause"], []),
        (translate("a thread that had finished"), [], []),
    ]:
        ran: list[str] = []
        graph = _desk(ran, troubles or [])
        if troubles is not None:
            with suppress(_Stopped):
                graph.invoke(request, THREAD)
        ran.clear()
        answer(graph, THREAD, request)
        expect(ran, wanted, translate("The nodes that ran when you took over {thread}:", thread=found))
        what = translate("The state afterwards, of {thread}:", thread=found)
        expect(graph.get_state(THREAD).values, request, what)
    return translate(
        "You restarted the lost thread, continued the broken one, and left the other two as they were."
    )


def refund_idempotency_key(answer: Any) -> str:
    first = {
        "tool_call_id": "call_a1",
        "thread_id": "chat-1",
        "order_id": "ORD-731",
        "item_id": "25-watt-bulb",
        "amount": 12,
        "reason": "It arrived broken.",
    }
    key = answer(dict(first))
    if key is ...:
        raise NotImplementedError
    if not isinstance(key, str):
        raise Wrong(translate("A key must be a string, and yours is {key!r}.", key=key))
    for second, changes, payments in [
        (translate("the very same call, replayed"), {}, 1),
        (translate("the same refund under a new tool call id"), {"tool_call_id": "call_b2"}, 1),
        (translate("the same refund in other words"), {"reason": "Damaged during delivery."}, 1),
        (translate("the same refund from a second chat"), {"thread_id": "chat-2"}, 1),
        (translate("the same item, with shipping added to the amount"), {"amount": 15}, 1),
        (translate("another item of that order, at the same price"), {"item_id": "mug"}, 2),
        (translate("the same item in another order"), {"order_id": "ORD-8440"}, 2),
        (
            translate("5-watt-bulb in ORD-7312, whose two ids give the same text when joined"),
            {"order_id": "ORD-7312", "item_id": "5-watt-bulb"},
            2,
        ),
    ]:
        other = answer(first | changes)
        what = translate(
            "Payments for one refund and then {second} (your keys: {key!r} and {other!r}):",
            second=second,
            key=key,
            other=other,
        )
        expect(len({key, other}), payments, what)
    calls = [(first | {"order_id": f"ORD-{number}"},) for number in range(6100, 6120)]
    expect_same_in_two_processes(answer, calls, translate("the key"))
    return translate(
        "Every repeat had the same key, even in another process, and every refund that was owed had its own."
    )
