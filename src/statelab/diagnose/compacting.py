"""Advice to shorten the history in rare, large steps, with a budget that suits the thread."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from statistics import median
from typing import NamedTuple

from statelab.diagnose.advice import (
    LANGGRAPH,
    joined,
    once_per_thread,
    round_up,
    setup_of,
    with_strategy,
)
from statelab.diagnose.findings import Advice
from statelab.diagnose.storage import LEAST_TURNS, saving_deltas
from statelab.run.history import MessageHistory
from statelab.strategies.history import History, Log, Memo, Tools
from statelab.strategies.messages import Message
from statelab.strategies.specs import strategy
from statelab.strategies.summarizers import summarizer_for
from statelab.strategies.tokens import o200k

LARGE_RESULT = 500  # tokens
OFFLOAD = "offload:450"  # no result that it leaves whole is large

_LEAST_BUDGET = 1000  # with less, the note has room for only a few sentences
_TURNS_IN_BUDGET = 6  # a cut leaves about half of the budget free, so this cuts once in three turns
_CHECKS_WITHOUT_MEMO = 20  # each of them reads the whole conversation


class Check(NamedTuple):
    """Something that a request must hold, once this many messages have been said."""

    said: int
    passes: Callable[[list[Message]], bool]


def compacting(history: MessageHistory, text: str, checks: Sequence[Check] = ()) -> Advice:
    """Advice to use `compact` in place of what shortens the history now. `checks` has the most important first."""
    setup = setup_of(history)
    spec = compact_spec(history, checks)
    if checks:
        text += _what_was_tried(history, int(spec.rpartition(":")[2]))
    advice = with_strategy(history, spec, text)
    shrinks = any(loss.how != "cleared" for losses in history.left_state.values() for _, loss in losses)
    if setup in LANGGRAPH and setup != "deepagents" and shrinks and is_long(history):
        return joined(advice, saving_deltas(history, "The state then keeps every message."))
    return advice


def _what_was_tried(history: MessageHistory, budget: int) -> str:
    if budget < _total(history):
        return f" In a simulation of this conversation, a budget of {budget:,} tokens keeps the values listed here."
    if budget == _budget(history):
        return f" A budget of {budget:,} tokens holds all of this conversation, so it cuts only a longer one."
    return (
        f" In a simulation, each smaller budget lost some value, so this one, {budget:,} tokens, holds the whole "
        "conversation. If that is too much, put the values that must last in a field that the prompt shows."
    )


def _total(history: MessageHistory) -> int:
    return sum(history.items[id_].tokens for id_ in history.said)


def is_long(history: MessageHistory) -> bool:
    """Whether it has enough turns for its storage to matter, if the state keeps every message."""
    return len({step.turn for step in history.steps}) >= LEAST_TURNS


def compact_spec(history: MessageHistory, checks: Sequence[Check] = ()) -> str:
    """The spec with the smallest budget, doubling from the thread's own, that passes the checks on this thread."""
    first, total = _budget(history), _total(history)
    # An agent counts a little more than we do, so the last budget has room to spare.
    for budget in (min(first * 2**times, max(first, round_up(1.1 * total))) for times in count()):
        spec = f"compact:{budget}"
        if _result_would_fill_requests(history) and _passes(history, f"{OFFLOAD}+{spec}", checks):
            return f"{OFFLOAD}+{spec}"
        if budget >= total or _passes(history, spec, checks):
            break
    return spec


@once_per_thread
def _budget(history: MessageHistory) -> int:
    """No less than the thread's largest request, and enough that cuts are rare."""
    by_turn: Counter[int] = Counter()
    for id_, at in zip(history.said, history.said_at, strict=True):
        by_turn[history.steps[min(at, len(history.steps) - 1)].turn] += history.items[id_].tokens
    largest = max((call.tokens for _, call, _ in history.call_changes), default=0)
    usual_turn = median(by_turn.values()) if len(by_turn) > 3 else 0
    return round_up(max(_LEAST_BUDGET, largest, _TURNS_IN_BUDGET * usual_turn))


@once_per_thread
def _result_would_fill_requests(history: MessageHistory) -> bool:
    """Whether a tool result would still be over half of the request two turns later, if nothing were cut."""
    total, waiting = 0, []  # each large result's size, and the number of user messages before it
    users = 0
    for item in map(history.items.__getitem__, history.said):
        total += item.tokens
        if item.kind == "tool" and item.tokens >= LARGE_RESULT:
            waiting.append((item.tokens, users))
        elif item.role == "user":
            users += 1
            waiting = [(size, before) for size, before in waiting if 2 * size > total]
            if any(users - before >= 2 for _, before in waiting):
                return True
    return False


def _passes(history: MessageHistory, spec: str, checks: Sequence[Check]) -> bool:
    """Run the strategy on the conversation, in the way that the advice's code would."""
    if not checks:
        return True
    messages = [history.items[id_].body for id_ in history.said]
    whole = History(Log(messages, o200k), len(messages), {})
    choose, tools = strategy(spec).choose, Tools(o200k, summarizer_for(None, o200k))
    if setup_of(history) in ("graph", "client"):  # their code keeps no memo
        first = checks[:_CHECKS_WITHOUT_MEMO]
        return all(check.passes(choose(whole.first(check.said), {}, tools)[0]) for check in first)
    waiting = sorted(checks, key=lambda check: -check.said)
    memo: Memo = {}
    for said in range(1, waiting[0].said + 1):
        if said == waiting[-1].said or messages[said]["role"] == "assistant":
            request, memo, _ = choose(whole.first(said), memo, tools)
            while waiting and waiting[-1].said == said:
                if not waiting.pop().passes(request):
                    return False
    return True
