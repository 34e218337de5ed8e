from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from answers import broken, run_cells
from langchain.agents import AgentState
from langchain.messages import ToolMessage
from langchain.tools import ToolRuntime, tool
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import statelab


@dataclass(frozen=True)
class Context:
    user_id: str
    orders: dict


def runtime_for(user_id, store=None):
    return ToolRuntime(
        state={}, context=Context(user_id, {}), config={}, stream_writer=print, tool_call_id="1", store=store
    )


LESSON = {
    "AgentState": AgentState,
    "Annotated": Annotated,
    "Command": Command,
    "Context": Context,
    "InMemoryStore": InMemoryStore,
    "NotRequired": NotRequired,
    "ToolMessage": ToolMessage,
    "ToolRuntime": ToolRuntime,
    "runtime_for": runtime_for,
    "tool": tool,
}


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (' or order["owner"] != runtime.context.user_id', "", "another customer's order"),
        ("order_id: str,", "order_id: str, user_id: str,", "the model can fill in"),
        ("runtime.context.user_id", '"C-2001"', "C-2002 is signed in"),
        (".get(order_id)", "[order_id]", "does not exist. The tool raised KeyError"),
        (".get(order_id)", "[order_id]", "line 4: order = runtime.context.orders[order_id]"),
        ('"No such order."', '"Not yours." if order else "No such order."', "Not yours."),
        ('return order["status"]', "return str(order)", "expected: 'packed'"),
        ("@tool\n", "", "not a tool"),
    ],
)
def test_own_orders_only(old, new, told):
    verdict = broken("own-orders-only", "lookup_order", old, new, **LESSON)
    assert verdict.status == "wrong"
    assert told in verdict.text


SUM = "{order: old.get(order, 0) + new.get(order, 0) for order in old | new}"
LAST_WINS = (SUM, "old | new")
NEW_TOTAL = ("{order_id: amount}", '{order_id: runtime.state["refunded"].get(order_id, 0) + amount}')


def refunds_verdict(*changes):
    """The answer is a pair, and some mistakes take two changes."""
    exercise = statelab.exercise("refunds-by-order")
    code = exercise.solution().text
    for old, new in changes:
        assert old in code
        code = code.replace(old, new)
    scope = run_cells(code, **LESSON)
    return exercise.check((scope["ByOrder"], scope["refund_order"]))


AS_TUPLE = ("{order_id: amount}", "(order_id, amount)")


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [AS_TUPLE, (SUM, "old | {new[0]: old.get(new[0], 0) + new[1]}")],
        [
            ("{order_id: amount}", '{"order_id": order_id, "amount": amount}'),
            (SUM, 'old | {new["order_id"]: old.get(new["order_id"], 0) + new["amount"]}'),
        ],
        [("Annotated[dict, merge_refunds]", "NotRequired[Annotated[dict[str, int], merge_refunds]]")],
    ],
    ids=["the solution", "a tuple", "a record", "an optional key"],
)
def test_a_tool_and_a_reducer_may_agree_on_any_update(changes):
    verdict = refunds_verdict(*changes)
    assert verdict.passed, verdict


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ([LAST_WINS], "got:      {'ORD-7001': 4}"),
        ([NEW_TOTAL], "got:      {'ORD-7001': 18}"),
        ([LAST_WINS, NEW_TOTAL], "on the same order in one reply"),
        ([("in old | new", "in new")], "on two orders in one reply"),
        ([(', "messages": [receipt]', "")], "matching ToolMessage"),
        ([("Annotated[dict, merge_refunds]", "dict")], "a key with a reducer"),
        ([("old.get(order, 0)", "old[order]")], "only one of old and new"),
        ([(SUM, f"old.update({SUM}) or old")], "leave its arguments"),
        ([AS_TUPLE, (SUM, "old.update([new]) or old")], "leave its arguments"),
    ],
)
def test_refunds_by_order(changes, told):
    verdict = refunds_verdict(*changes)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("assert ", "assert True or ", "saves nothing"),
        ('("C-1001", "email"), ', "", "changes their mind"),
        ('"post"', '"sms"', "overwrites the choice"),
        ('assert store.get(("customers", "C-1001")', "# ", "deletes the choice"),
        ('== {"method": "sms"}', '== "sms"', "keeps all three promises"),
        (", store=store", "", "given no store"),
    ],
)
def test_test_a_store_tool(old, new, told):
    verdict = broken("test-a-store-tool", "test_set_contact", old, new, **LESSON)
    assert verdict.status == "wrong"
    assert told in verdict.text
