"""Checkers and hints for lesson 01."""

import time
from dataclasses import dataclass
from typing import Annotated, Any

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "recent-orders-reducer": [
        translate(
            "Start from a copy of `old`, and take the ids in `update` one at a time. An update may repeat an id."
        ),
        translate(
            "If an id is already in the copy, remove it. Append it either way. Return the last three: [-3:]."
        ),
    ],
    "night-shift-config": [
        translate(
            "You need four keys. One of them holds thread_id, and the label must be one that inner runs inherit."
        ),
        translate("Count the steps for one round: model, tools, model. Each further round adds two."),
        translate("Reaching the limit is an error, so it must be one more than the 2 * rounds + 1 steps."),
    ],
    "place-the-request": [
        translate(
            "Find each value's row in the grid. Which must the next turn find? Which must the checkpoint not hold?"
        ),
        translate(
            "The text and order id are state, the ticket is the thread_id, and the name and key make a Caller."
        ),
        translate(
            "A key with no reducer takes any update, even None. To keep its value, leave it out of the update."
        ),
    ],
}


@dataclass(frozen=True)
class _Caller:
    name: str
    api_key: str = ""


class _Ticket(AgentState):
    order_id: str


class _Labels(BaseCallbackHandler):
    """Notes whether each model call and tool call is labelled "nightly", by a tag or in its metadata."""

    def __init__(self) -> None:
        self.found: list[bool] = []

    def on_tool_start(self, *_: Any, tags: Any = None, metadata: Any = None, **__: Any) -> None:
        self.found.append("nightly" in [*(tags or ()), *(metadata or {}), *(metadata or {}).values()])

    on_chat_model_start = on_tool_start


def _says(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def recent_orders_reducer(answer: Any) -> str:
    old = ["ORD-1", "ORD-2"]
    if answer(old, ["ORD-3"]) is None:
        raise Wrong(translate("Your reducer returned None. What it returns becomes the key's new value."))
    expect(old, ["ORD-1", "ORD-2"], translate("The list passed as `old`, after your reducer ran:"))

    class State(AgentState):
        orders: Annotated[list[str], answer]

    turns = [
        (["ORD-1"], ["ORD-1"]),
        (["ORD-7"], ["ORD-1", "ORD-7"]),
        (["ORD-1"], ["ORD-7", "ORD-1"]),
        (["ORD-5", "ORD-3"], ["ORD-1", "ORD-5", "ORD-3"]),
        (["ORD-8", "ORD-3", "ORD-8"], ["ORD-5", "ORD-3", "ORD-8"]),
        ([], ["ORD-5", "ORD-3", "ORD-8"]),
    ]
    model = statelab.chat_model(script=["Noted."] * len(turns))
    agent = create_agent(model, state_schema=State, checkpointer=InMemorySaver())
    held: list[str] = []
    for update, wanted in turns:
        state = agent.invoke(_says("Hello.") | {"orders": update}, {"configurable": {"thread_id": "t"}})
        expect(
            state["orders"],
            wanted,
            translate(
                "The state held {held} and the update was {update}. Afterwards:", held=held, update=update
            ),
        )
        held = wanted
    return translate(
        "After {turns} turns on a real agent, the key holds {held}.", turns=len(turns), held=held
    )


def night_shift_config(answer: Any) -> str:
    running, overlaps = [], []

    @tool
    def work() -> str:
        """Do some slow work."""
        running.append(None)
        time.sleep(0.03)
        overlaps.append(len(running))
        running.pop()
        return "Done."

    def finishes(config: Any, rounds: int) -> bool:
        if isinstance(config, dict) and isinstance(config.get("tags"), str):
            raise Wrong(
                translate("`tags` must be a list, such as [{tags!r}], and not a string.", tags=config["tags"])
            )
        model = statelab.chat_model(script=[*[[{"name": "work"}] * 2] * rounds, "Done."])
        agent = create_agent(model, [work], checkpointer=InMemorySaver()).with_config(callbacks=[labels])
        try:
            agent.invoke(_says("Any news?"), config)
        except GraphRecursionError:
            return False
        return True

    labels, threads = _Labels(), []
    for ticket, rounds in [("T-1", 1), ("T-2", 3)]:
        config = answer(ticket, rounds)
        if not isinstance(config, dict):
            raise Wrong(
                translate("A config is a dictionary, but night_config returned {config!r}.", config=config)
            )
        if "thread_id" not in config.get("configurable", {}):
            raise Wrong(
                translate(
                    'The checkpointer looks for "thread_id" inside "configurable", and it is not there.'
                )
            )
        threads.append(config["configurable"]["thread_id"])
        limit = config.get("recursion_limit")
        if limit is None:
            raise Wrong(
                translate(
                    'Nothing limits the steps: "recursion_limit" is not among the top-level keys, {keys}.',
                    keys=list(config),
                )
            )
        if not finishes(config, rounds):
            raise Wrong(
                translate(
                    "With rounds={rounds}, your limit of {limit} stopped an agent that should have finished. "
                    "Count every step, and remember that reaching the limit is already an error.",
                    rounds=rounds,
                    limit=limit,
                )
            )
        if not all(labels.found):
            raise Wrong(
                translate(
                    '{count} model and tool calls had no "nightly" label in the trace. '
                    "Only some of the config's labels are passed down to inner runs.",
                    count=labels.found.count(False),
                )
            )
        expect(max(overlaps), 1, translate("The most tools that ran at once:"))
        if finishes(config | {"recursion_limit": limit - 1}, rounds):
            raise Wrong(
                translate(
                    "With rounds={rounds}, your limit is {limit}, but the agent also finishes with less.",
                    rounds=rounds,
                    limit=limit,
                )
            )
    if threads[0] == threads[1]:
        raise Wrong(
            translate(
                "Tickets T-1 and T-2 share one conversation: both have the thread_id {thread!r}.",
                thread=threads[0],
            )
        )
    return translate(
        "Three rounds and an answer fit in a limit of {limit}, and not in {less}.",
        limit=limit,
        less=limit - 1,
    )


def place_the_request(answer: Any) -> str:
    handed = []

    @tool
    def refund(runtime: ToolRuntime[Any]) -> str:
        """Refund the order under discussion."""
        handed.append((runtime.state, runtime.context))
        return "Done."

    # The text, ticket, name, key and order id of a request, then the order that its tools should find.
    cases = [
        ("It arrived broken.", "T-1", "Mei Tanaka", "sk-first", "ORD-41", "ORD-41"),
        ("Refund it, please.", "T-1", "Mei Tanaka", "sk-second", None, "ORD-41"),
        ("A different matter.", "T-2", "Mei Tanaka", "sk-second", None, None),
        ("I meant this one.", "T-1", "Omar Haddad", "sk-third", "ORD-42", "ORD-42"),
    ]
    model, saver = statelab.chat_model(script=[{"name": "refund"}, "Done."] * len(cases)), InMemorySaver()
    agent = create_agent(model, [refund], state_schema=_Ticket, context_schema=_Caller, checkpointer=saver)
    said: dict[str, list[str]] = {}
    for number, (text, ticket, name, key, picked, order) in enumerate(cases, 1):
        answer(agent, {"text": text, "ticket": ticket, "name": name, "api_key": key, "order_id": picked})
        expect(
            len(handed), number, translate("The calls to the agent after request {number}:", number=number)
        )
        state, context = handed[-1]
        at = translate(
            "Request {number} (ticket {ticket}, order_id {picked}).",
            number=number,
            ticket=ticket,
            picked=picked,
        )
        saved = repr(list(saver.list(None)))
        if key in saved:
            raise Wrong(translate("{at} The API key, {key!r}, was saved in a checkpoint.", at=at, key=key))
        if name in saved:
            raise Wrong(translate("{at} The name, {name!r}, was saved in a checkpoint.", at=at, name=name))
        said.setdefault(ticket, []).append(text)
        read = [message.text for message in state["messages"] if message.type in ("human", "system")]
        expect(read, said[ticket], translate("{at} What the model read from the customer:", at=at))
        caller = [getattr(context, field, None) for field in ("name", "api_key")]
        expect(caller, [name, key], translate("{at} The name and key in the tool's context:", at=at))
        expect(state.get("order_id"), order, translate("{at} The order_id in the tool's state:", at=at))
    return translate(
        "The order was still there on the next turn, the tickets stayed separate, and no name or key was saved."
    )
