"""Checkers and hints for lesson 03."""

import warnings
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langchain.agents import create_agent
from langchain.tools import BaseTool, ToolRuntime, tool

import statelab
from statelab.course.kit import Wrong, expect, translatable, translate

HINTS = {
    "own-orders-only": [
        translate(
            "The model says which order. Who is asking must come from somewhere that the model cannot write to."
        ),
        translate(
            "Add `runtime: ToolRuntime[Context]`, and compare the order's owner with runtime.context.user_id."
        ),
        translate(
            "runtime.context.orders.get(order_id) is None for an unknown order. Give both refusals the same words."
        ),
    ],
    "refunds-by-order": [
        translate(
            "Two calls in one reply read the same state, so the tool should not read the totals at all."
        ),
        translate(
            'The tool returns only its own change, {"refunded": {order_id: amount}}, and a ToolMessage in "messages".'
        ),
        translate(
            "`old | new` replaces an order's total. "
            "For each order in either, add old.get(order, 0) and new.get(order, 0)."
        ),
    ],
    "test-a-store-tool": [
        translate(
            'One call looks like set_contact.invoke({"method": "sms", "runtime": runtime_for("C-1001", store=store)}).'
        ),
        translate(
            "One customer and one call cannot test promises 2 and 3. "
            "Use two customers, one store and different methods."
        ),
        translate(
            "Let Alice choose twice, then Bob once. Only then assert on store.get(namespace, key).value for both."
        ),
    ],
}

ORDERS = {
    "ORD-7001": {"owner": "C-2001", "status": "packed"},
    "ORD-7002": {"owner": "C-2002", "status": "returned"},
    "ORD-7003": {"owner": "C-2001", "status": "on its way"},
}


@dataclass(frozen=True)
class Context:
    user_id: str
    orders: dict[str, dict[str, str]]


def _takes(answer: Any, *names: str) -> None:
    if not isinstance(answer, BaseTool):
        raise Wrong(translate("That is not a tool. Keep the @tool line above the function."))
    expect(sorted(answer.args), sorted(names), translate("The arguments that the model can fill in:"))


def _run(answer: BaseTool, replies: list[list[dict[str, Any]]], user_id: str, **options: Any) -> Any:
    """The final state of an agent whose model calls the tool with these arguments, reply by reply."""
    script = [[{"name": answer.name, "args": args} for args in reply] for reply in replies]
    model = statelab.chat_model(script=[*script, "Done."])
    agent = create_agent(model, [answer], context_schema=Context, **options)
    with warnings.catch_warnings():
        # The tool is annotated with the lesson's Context, and ours is only a twin of that class.
        warnings.filterwarnings("ignore", "Pydantic serializer warnings")
        return agent.invoke({"messages": "Hello."}, context=Context(user_id, deepcopy(ORDERS)))


def own_orders_only(answer: Any) -> str:
    _takes(answer, "order_id")
    held = translate("runtime.context.orders holds {orders}.", orders=", ".join(ORDERS))
    own = translatable("{user} is signed in and asks for {order}, their own order.")
    second = translatable("{user} is signed in and asks for {order}, their second order.")
    others = translatable("{user} is signed in and asks for {order}, another customer's order.")
    unknown = translatable("{user} is signed in and asks for {order}, an order that does not exist.")
    for user_id, order_id, asks, wanted in [
        ("C-2001", "ORD-7001", own, "packed"),
        ("C-2002", "ORD-7002", own, "returned"),
        ("C-2001", "ORD-7003", second, "on its way"),
        ("C-2002", "ORD-7001", others, "No such order."),
        ("C-2002", "ORD-7999", unknown, "No such order."),
    ]:
        what = f"{held} {translate(asks, user=user_id, order=order_id)}"
        try:
            state = _run(answer, [[{"order_id": order_id}]], user_id)
        except KeyError as error:
            raise Wrong(
                translate("{what} The tool raised KeyError: {error}", what=what, error=error)
            ) from error
        expect(state["messages"][-2].text, wanted, translate("{what} The tool's result:", what=what))
    return translate("Each customer saw only their own orders, and could not learn which other orders exist.")


def _with_watched_reducer(schema: Any) -> Any:
    """The schema, with a check around its reducer. The tool may send the reducer updates of any shape."""
    field = get_type_hints(schema, include_extras=True).get("refunded")
    if get_origin(field) in (NotRequired, Required):
        [field] = get_args(field)
    reducers = [extra for extra in getattr(field, "__metadata__", ()) if callable(extra)]
    if not reducers:
        raise Wrong(
            translate("The state needs a key with a reducer: refunded: Annotated[dict, merge_refunds].")
        )

    def watched(old: Any, new: Any) -> Any:
        given = deepcopy((old, new))
        try:
            merged = reducers[-1](old, new)
        except KeyError as error:
            raise Wrong(
                translate(
                    "The reducer raised KeyError: {error}, given old={old!r} and new={new!r}. "
                    "An order may be in only one of old and new.",
                    error=error,
                    old=given[0],
                    new=given[1],
                )
            ) from error
        for name, now, before in zip(("old", "new"), (old, new), given, strict=True):
            if isinstance(now, dict | list):  # an update of another class may not define ==
                expect(
                    now,
                    before,
                    translate(
                        "The reducer should leave its arguments as they are. Afterwards, {name}:", name=name
                    ),
                )
        return merged

    class Watched(schema):
        refunded: Annotated[field.__origin__, watched]

    return Watched


def refunds_by_order(answer: Any) -> str:
    schema, refund = answer
    # A reducer that works in place would otherwise show only as a total that is hard to explain.
    watched = _with_watched_reducer(schema)
    _takes(refund, "order_id", "amount")
    first, again, other = (
        {"order_id": order_id, "amount": amount}
        for order_id, amount in [("ORD-7001", 7), ("ORD-7001", 4), ("ORD-7003", 30)]
    )
    both = {"ORD-7001": 11, "ORD-7003": 30}
    for replies, wanted, what in [
        ([[first]], {"ORD-7001": 7}, translate('state["refunded"] after £7 on one order:')),
        (
            [[first], [again]],
            {"ORD-7001": 11},
            translate('state["refunded"] after £7, then £4 on the same order in the next reply:'),
        ),
        (
            [[first, other]],
            {"ORD-7001": 7, "ORD-7003": 30},
            translate('state["refunded"] after £7 and £30 on two orders in one reply:'),
        ),
        (
            [[first, again]],
            {"ORD-7001": 11},
            translate('state["refunded"] after £7 and £4 on the same order in one reply:'),
        ),
        (
            [[first], [other, again]],
            both,
            translate(
                'state["refunded"] after £7, then £30 on another order and £4 on the first in one reply:'
            ),
        ),
    ]:
        state = _run(refund, replies, "C-2001", state_schema=watched)
        expect(state.get("refunded"), wanted, what)
    return translate(
        "The totals were right with the calls in separate replies and in one reply, even on the same order."
    )


_FAULTS = {
    "nothing": translate("says 'Saved.' and saves nothing"),
    "first method": translate("saves the first method that it was ever given, whatever it is given later"),
    "first user": translate("saves every choice under the first customer who used it"),
    "no change": translate("ignores a customer who changes their mind"),
    "everyone": translate("also overwrites the choice of every other customer"),
    "deletes": translate("deletes the choice of every other customer"),
}


def _set_contact(fault: str | None) -> BaseTool:
    calls = []

    @tool
    def set_contact(method: str, runtime: ToolRuntime[Any]) -> str:
        """Remember how the user prefers to be contacted."""
        store = runtime.store
        if store is None:
            raise Wrong(
                translate("The tool was given no store. Pass one: runtime_for(user_id, store=store).")
            )
        calls.append((runtime.context.user_id, method))
        namespace = ("customers", calls[0 if fault == "first user" else -1][0])
        value = {"method": calls[0 if fault == "first method" else -1][1]}
        if fault == "nothing" or (fault == "no change" and store.get(namespace, "contact")):
            return "Saved."
        for item in store.search(("customers",)):
            if fault == "everyone":
                store.put(item.namespace, item.key, value)
            elif fault == "deletes":
                store.delete(item.namespace, item.key)
        store.put(namespace, "contact", value)
        return "Saved."

    return set_contact


def test_a_store_tool(answer: Any) -> str:
    try:
        answer(_set_contact(None))
    except AssertionError as error:
        problem = translate("Your test fails on a tool that keeps all three promises.")
        raise Wrong(f"{problem} {error}".strip()) from error

    def passes(fault: str) -> bool:
        try:
            answer(_set_contact(fault))
        except Exception:  # as under pytest, any error fails a test
            return False
        return True

    if missed := [f"  - {does}" for fault, does in _FAULTS.items() if passes(fault)]:
        raise Wrong("\n".join([translate("Your test still passes on a tool that:"), *missed]))
    return translate(
        "Your test passed the correct tool and caught all {count} faulty ones.", count=len(_FAULTS)
    )
