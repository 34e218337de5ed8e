"""Checkers and hints for lesson 07."""

import json
import re
from functools import wraps
from numbers import Real
from typing import Any

from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.memory import InMemorySaver

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "cache-break-even": [
        translate(
            "Write tokens_sent + tokens_overhead - d * tokens_cached for each row, set the two equal, and solve for d."
        ),
        translate(
            "d is the difference in all tokens, divided by the difference in cached tokens. The second may be 0, "
            "and d may be outside 0 to 1."
        ),
    ],
    "trim-in-steps": [
        translate(
            "Start as customer_first does, with the position of each user message. Their number is the current turn."
        ),
        translate(
            "At most len(turns) - 4 turns may go. Round that down to a multiple of 4, and note that it can be negative."
        ),
    ],
    "rolling-memo": [
        translate(
            "The memo needs two things: the summary, and the position in the history up to which it reaches."
        ),
        translate(
            "Find where the current turn starts. Only if that is past the memo's position, summarize the old summary "
            "and the messages between the two. Return the memo on every call, whether or not it changed."
        ),
    ],
}


class Requests(BaseCallbackHandler):
    """What the agent's model was sent."""

    def __init__(self) -> None:
        self.sent: list[list[BaseMessage]] = []

    def on_chat_model_start(self, serialized: Any, messages: Any, **_: Any) -> None:
        self.sent.append(messages[0])


def lookup_order(label: str) -> str:
    """Look up an order."""
    return f"[{label} result]"


def _turn(middleware: Any, saver: InMemorySaver, thread: str, label: str, lookup: bool) -> tuple[Any, Any]:
    """One turn, on an agent built for it: its requests, and the thread's state afterwards."""
    calls = [{"name": "lookup_order", "args": {"label": label}}] if lookup else []
    model, seen = statelab.chat_model(script=[*calls, f"[{label} reply]"]), Requests()
    agent = create_agent(model, [lookup_order], middleware=[middleware], checkpointer=saver)
    config = {"configurable": {"thread_id": thread}, "callbacks": [seen]}
    agent.invoke({"messages": [("user", f"[{label} question]")]}, config)
    return seen.sent, agent.get_state(config).values


def _labels(text: str) -> list[str]:
    return re.findall(r"\[(\w+ \d+ \w+)\]", text)


def cache_break_even(answer: Any) -> str:
    def time_first(history: Any) -> list[Any]:
        """Sends more than full and caches less, so it costs more at every discount."""
        return [{"role": "system", "content": f"Minute {len(history)}."}, *history]

    strategies = ["full", "ledger:400", "summary:800", "trim:300", "mask:1", time_first]
    table = statelab.compare("ticket-es", strategies, name="cache-break-even").set_index("strategy")
    specs = list(table.index)

    def gap(a: str, b: str, discount: float) -> float:
        bills = table["tokens_sent"] + table["tokens_overhead"] - discount * table["tokens_cached"]
        return float(bills[a] - bills[b])

    for a, b in [(a, b) for a in specs for b in specs if a != b] + [("full", "full")]:
        got, pair = answer(table.loc[a], table.loc[b]), {"a": a, "b": b}
        if a != b and 0 in (gap(a, b, 0), gap(a, b, 1)):
            continue  # a tie at either end can be read both ways
        if gap(a, b, 0) * gap(a, b, 1) >= 0:
            got = float(got) if isinstance(got, Real) else got  # NumPy's numbers print their type
            what = translate(
                "No single discount between 0 and 1 changes the ranking of {a} and {b} on another ticket:",
                **pair,
            )
            expect(got, None, what)
        elif not isinstance(got, Real):
            raise Wrong(
                translate(
                    "The ranking of {a} and {b} on another ticket does change, but you returned {got!r}.",
                    got=got,
                    **pair,
                )
            )
        elif not abs(gap(a, b, float(got))) <= 1:
            raise Wrong(
                translate(
                    "At your discount of {got:.3f}, the tokens_billed of {a} and {b} on another ticket "
                    "still differ by {gap:,.0f}.",
                    got=got,
                    gap=abs(gap(a, b, float(got))),
                    **pair,
                )
            )
    found = answer(table.loc["full"], table.loc["ledger:400"])
    return translate(
        "On another ticket, full is cheaper than ledger:400 once the discount passes {found:.0%}.",
        found=found,
    )


def trim_in_steps(answer: Any) -> str:
    middleware, saver, moves, previous = statelab.middleware(answer), InMemorySaver(), 0, []
    for turn, first in enumerate([1] * 7 + [5] * 4 + [9] * 4 + [13], start=1):
        requests, state = _turn(middleware, saver, "carol", f"turn {turn}", lookup=turn % 3 == 0)
        history = [message.text or "(a tool call)" for message in state["messages"]]
        start = history.index(f"[turn {first} question]")
        ends = [-3, -1] if turn % 3 == 0 else [-1]
        for request, end in zip(requests, ends, strict=True):
            sent = [message.text or "(a tool call)" for message in request]
            expect(sent[:1], [history[start]], translate("The first message sent at turn {turn}:", turn=turn))
            expect(sent, history[start:end], translate("The messages sent at turn {turn}:", turn=turn))
            moves, previous = moves + (sent[: len(previous)] != previous), sent
    return translate(
        "In {turns} turns the start of the request changed only {moves} times.", turns=turn, moves=moves
    )


def rolling_memo(answer: Any) -> str:
    read: list[str] = []

    def summarizer(text: str) -> str:
        read.append(text)
        return f"[summary {len(read)} text]"

    @wraps(answer)
    def watched(*arguments: Any) -> Any:
        before, result = len(read), answer(*arguments)
        if len(read) > before and isinstance(result, tuple) and len(result) == 3:
            costs.append(result[2])
        return result

    saver, summaries, costs = InMemorySaver(), {}, []
    for turn in (1, 2, 3):
        for name in ("Carol", "Dev"):
            before, label, when = len(read), f"{name} {turn}", {"name": name, "turn": turn}
            middleware = statelab.middleware(watched, summarizer=summarizer)
            requests, state = _turn(middleware, saver, name, label, lookup=True)
            what = translate("The number of summaries in {name}'s turn {turn}:", **when)
            expect(len(read) - before, int(turn > 1), what)
            if turn > 1:
                new = [f"{name} {turn - 1} {part}" for part in ("question", "result", "reply")]
                what = translate("What the summarizer read in {name}'s turn {turn}:", **when)
                expect(_labels(read[-1]), summaries.get(name, []) + new, what)
                summaries[name] = [f"summary {len(read)} text"]
            for request, parts in zip(requests, [["question"], ["question", "result"]], strict=True):
                wanted = summaries.get(name, []) + [f"{label} {part}" for part in parts]
                what = translate("What the model was sent in {name}'s turn {turn}:", **when)
                expect(_labels(" ".join(m.text for m in request)), wanted, what)
            if turn > 1 and summaries[name][0] not in json.dumps(state.get("statelab_memo")):
                raise Wrong(
                    translate(
                        "The summary is not in the memo in {name}'s turn {turn}, "
                        "so another worker would not have it.",
                        **when,
                    )
                )
    if not all(costs):
        raise Wrong(
            translate(
                "You summarized but returned a cost of 0, so compare() would count the summary as free."
            )
        )
    return translate("Each message was read once, and each customer's summary stayed in their own thread.")
