"""Checkers and hints for lesson 02."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, wrap_model_call
from langchain.messages import RemoveMessage
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "count-visits-hook": [
        translate("Two hooks run once in a turn. Only one of them has already run when the model fails."),
        translate(
            "The name is runtime.context.user_name. Use runtime.store, because the checker's agent has its own store."
        ),
        translate(
            'Under @before_agent, get(("visits",), name) gives None or an item with a .value. Add one and put it back.'
        ),
    ],
    "meter-per-turn": [
        translate(
            'Keep the count in the state. A hook changes it by returning {"calls": ...}, not by assigning to it.'
        ),
        translate("The checkpointer keeps the count for the next turn, so something must set it back to 0."),
        translate(
            "Three hooks: before_agent returns 0, after_model returns one more, and after_agent calls self.bill."
        ),
    ],
    "refund-across-a-pause": [
        translate(
            "take_request runs only in the customer's call. settle runs again, from the start, on the resume."
        ),
        translate(
            'take_request returns {"requested_by": ...}. In settle, the customer is in the state and the decider '
            "is in the context."
        ),
        translate("Pay only if interrupt(...) returned True and the two names differ."),
    ],
}

LOOK_UP = {"name": "look_up_order", "args": {"order_id": "ORD-7002"}}
QUESTION = {"messages": [{"role": "user", "content": "Where is my order?"}]}


@dataclass(frozen=True)
class Context:
    user_name: str


class Refund(TypedDict, total=False):
    order_id: str
    requested_by: str
    decided_by: str
    paid_to: str | None


class ModelDown(Exception):
    pass


@tool
def look_up_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"{order_id} has shipped."


def _thread(name: str) -> Any:
    return {"configurable": {"thread_id": name}}


def _agent(script: list[Any], middleware: list[Any], order_tool: Any = look_up_order, **given: Any) -> Any:
    model = statelab.chat_model(script=script)
    return create_agent(
        model,
        [order_tool],
        middleware=middleware,
        context_schema=Context,
        checkpointer=InMemorySaver(),
        **given,
    )


def count_visits_hook(answer: Any) -> str:
    if not isinstance(answer, AgentMiddleware):
        answer(QUESTION, Runtime(context=Context("Mei"), store=InMemoryStore()))  # the stub raises here
        raise Wrong(
            translate("count_visit is still a plain function. A hook's decorator turns it into middleware.")
        )
    store = InMemoryStore()

    def visits() -> dict[str, Any]:
        return {item.key: item.value for item in store.search(("visits",))}

    @wrap_model_call
    def outage(request: Any, handler: Any) -> Any:
        raise ModelDown

    agent = _agent([LOOK_UP, "Shipped.", *["Hello."] * 4], [answer], store=store)
    agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    expect(
        visits(),
        {"Mei": {"count": 1}},
        translate("The store after one message from Mei, which took two model calls:"),
    )
    agent.invoke(QUESTION, _thread("2"), context=Context("Omar"))
    agent.invoke(QUESTION, _thread("3"), context=Context("Mei"))
    wanted = {"Mei": {"count": 2}, "Omar": {"count": 1}}
    expect(visits(), wanted, translate("The store after Omar wrote, and Mei wrote again on a new thread:"))
    agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    wanted["Mei"] = {"count": 3}
    what = translate("Every message is a visit. The store after Mei sent a third, on her first thread:")
    expect(visits(), wanted, what)
    store.put(("visits",), "Ida", {"count": 5})
    agent.invoke(QUESTION, _thread("5"), context=Context("Ida"))
    wanted["Ida"] = {"count": 6}
    expect(
        visits(),
        wanted,
        translate("The store after Ida wrote, when another worker had already counted 5 for her:"),
    )
    with suppress(ModelDown):
        _agent(["Unsent."], [answer, outage], store=store).invoke(
            QUESTION, _thread("4"), context=Context("Omar")
        )
    expect(
        visits(),
        wanted | {"Omar": {"count": 2}},
        translate("The store after Omar wrote again and the model failed:"),
    )
    return translate(
        "Each message was counted once, on a new thread or an old one, including the one on which the model failed."
    )


@tool("look_up_order")
def failing_look_up(order_id: str) -> str:
    """Look up an order."""
    raise ConnectionError


def meter_per_turn(answer: Any) -> str:
    bills: list[tuple[str, int]] = []

    def bill(user_name: str, calls: int) -> None:
        bills.append((user_name, calls))

    agent = _agent([LOOK_UP, "Shipped.", "Hello."], [answer(bill)])
    agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    expect(bills, [("Mei", 2)], translate("The bills after one turn of two model calls:"))
    agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    expect(
        bills[1:],
        [("Mei", 1)],
        translate("The bill for a second turn on the same thread, of one model call:"),
    )

    agent = _agent([LOOK_UP, "Hello."], [answer(bill)], failing_look_up)
    with suppress(ConnectionError):
        agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    agent.update_state(_thread("1"), {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES)]})
    agent.invoke(QUESTION, _thread("1"), context=Context("Mei"))
    expect(
        bills[-1],
        ("Mei", 1),
        translate("The bill for a turn of one model call, after a turn that failed in the middle:"),
    )

    def overlap(other: str) -> None:
        @tool("look_up_order")
        def slow_look_up(order_id: str) -> str:
            """Look up an order, for so long that another call starts and ends meanwhile."""
            with ThreadPoolExecutor(1) as pool:
                pool.submit(shared.invoke, QUESTION, _thread("2"), context=Context(other)).result()
            return f"{order_id} has shipped."

        bills.clear()
        shared = _agent([LOOK_UP, "Hello.", LOOK_UP, "Hello.", "Shipped."], [answer(bill)], slow_look_up)
        shared.invoke(QUESTION, _thread("1"), context=Context("Mei"))
        what = translate(
            "The bills when {other} took two short turns on another thread, during a long turn of Mei's:",
            other=other,
        )
        expect(bills, [(other, 1), (other, 1), ("Mei", 3)], what)

    overlap("Omar")
    overlap("Mei")
    return translate("Each turn was billed for its own calls, even when two of them overlapped.")


def refund_across_a_pause(answer: Any) -> str:
    first, second = answer
    builder = StateGraph(Refund, context_schema=Context)
    # Without input_schema, a node annotated with the lesson's Case would be shown only Case's fields.
    builder.add_node("take_request", first, input_schema=Refund).add_node(
        "settle", second, input_schema=Refund
    )
    builder.add_edge(START, "take_request").add_edge("take_request", "settle")
    graph = builder.compile(checkpointer=InMemorySaver())
    cases = [("Mei", "Sam", True, "Mei"), ("Omar", "Ida", False, None), ("Ida", "Ida", True, None)]
    for customer, *_ in cases:  # all wait at once, so a name kept outside the state is overwritten
        paused = graph.invoke({"order_id": "ORD-7002"}, _thread(customer), context=Context(customer))
        if "__interrupt__" not in paused:
            raise Wrong(
                translate(
                    "{customer}'s refund did not pause. "
                    "settle must reach interrupt(...) in the customer's own call. "
                    "You know who decides only after it returns.",
                    customer=customer,
                )
            )
    for customer, decider, approved, paid in cases:
        state = graph.invoke(Command(resume=approved), _thread(customer), context=Context(decider))
        expect(
            {field: state.get(field) for field in ("decided_by", "paid_to")},
            {"decided_by": decider, "paid_to": paid},
            translate(
                "Three refunds were waiting. "
                "{customer} asked for this one, and {decider} resumed it with {approved}:",
                customer=customer,
                decider=decider,
                approved=approved,
            ),
        )
    return translate(
        "Mei was paid on Sam's approval, Omar was declined, and Ida could not approve her own refund."
    )
