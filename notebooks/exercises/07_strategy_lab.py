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
from statelab.course.kit import Wrong, expect

HINTS = {
    "cache-break-even": [
        "Write tokens_sent + tokens_overhead - d * tokens_cached for each row, set the two equal, and solve for d.",
        "d is the difference in all tokens, divided by the difference in cached tokens. The second may be 0, "
        "and d may be outside 0 to 1.",
    ],
    "trim-in-steps": [
        "Start as customer_first does, with the position of each user message. Their number is the current turn.",
        "At most len(turns) - 4 turns may go. Round that down to a multiple of 4, and note that it can be negative.",
    ],
    "rolling-memo": [
        "The memo needs two things: the summary, and the position in the history up to which it reaches.",
        "Find where the current turn starts. Only if that is past the memo's position, summarize the old summary "
        "and the messages between the two. Return the memo on every call, whether or not it changed.",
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
        got, pair = answer(table.loc[a], table.loc[b]), f"{a} and {b} on another ticket"
        if a != b and 0 in (gap(a, b, 0), gap(a, b, 1)):
            continue  # a tie at either end can be read both ways
        if gap(a, b, 0) * gap(a, b, 1) >= 0:
            got = float(got) if isinstance(got, Real) else got  # NumPy's numbers print their type
            expect(got, None, f"No single discount between 0 and 1 changes the ranking of {pair}:")
        elif not isinstance(got, Real):
            raise Wrong(f"The ranking of {pair} does change, but you returned {got!r}.")
        elif not abs(gap(a, b, float(got))) <= 1:
            raise Wrong(
                f"At your discount of {got:.3f}, the tokens_billed of {pair} still differ by "
                f"{abs(gap(a, b, float(got))):,.0f}."
            )
    found = answer(table.loc["full"], table.loc["ledger:400"])
    return f"On another ticket, full is cheaper than ledger:400 once the discount passes {found:.0%}."


def trim_in_steps(answer: Any) -> str:
    middleware, saver, moves, previous = statelab.middleware(answer), InMemorySaver(), 0, []
    for turn, first in enumerate([1] * 7 + [5] * 4 + [9] * 4 + [13], start=1):
        requests, state = _turn(middleware, saver, "carol", f"turn {turn}", lookup=turn % 3 == 0)
        history = [message.text or "(a tool call)" for message in state["messages"]]
        start = history.index(f"[turn {first} question]")
        ends = [-3, -1] if turn % 3 == 0 else [-1]
        for request, end in zip(requests, ends, strict=True):
            sent = [message.text or "(a tool call)" for message in request]
            expect(sent[:1], [history[start]], f"The first message sent at turn {turn}:")
            expect(sent, history[start:end], f"The messages sent at turn {turn}:")
            moves, previous = moves + (sent[: len(previous)] != previous), sent
    return f"In {turn} turns the start of the request changed only {moves} times."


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
            before, label, when = len(read), f"{name} {turn}", f"in {name}'s turn {turn}"
            middleware = statelab.middleware(watched, summarizer=summarizer)
            requests, state = _turn(middleware, saver, name, label, lookup=True)
            expect(len(read) - before, int(turn > 1), f"The number of summaries {when}:")
            if turn > 1:
                new = [f"{name} {turn - 1} {part}" for part in ("question", "result", "reply")]
                expect(_labels(read[-1]), summaries.get(name, []) + new, f"What the summarizer read {when}:")
                summaries[name] = [f"summary {len(read)} text"]
            for request, parts in zip(requests, [["question"], ["question", "result"]], strict=True):
                wanted = summaries.get(name, []) + [f"{label} {part}" for part in parts]
                expect(_labels(" ".join(m.text for m in request)), wanted, f"What the model was sent {when}:")
            if turn > 1 and summaries[name][0] not in json.dumps(state.get("statelab_memo")):
                raise Wrong(f"The summary is not in the memo {when}, so another worker would not have it.")
    if not all(costs):
        raise Wrong("You summarized but returned a cost of 0, so compare() would count the summary as free.")
    return "Each message was read once, and each customer's summary stayed in their own thread."
