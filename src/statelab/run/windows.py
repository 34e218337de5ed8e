"""Which of its stored messages a reply was sent, as far as the provider's count of tokens shows.

A database holds no requests. But a count is a steady overhead, for a prompt and tools that were not saved, plus
the messages that were sent. If the counts stop growing with the history, we look for one window of the newest
messages that explains them all.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product, takewhile
from math import inf
from typing import NamedTuple

from statelab.run.model import Call, Gap, Run, Thread

UNEXPLAINED = Gap("sent", "The provider counted less than the stored history, and no window fits its counts.")

_RATES = [n / 20 for n in range(16, 33)]  # the provider's tokens for each of ours
_SAMPLE = 10  # the rate is chosen on this many first calls, and as many later ones
_LEAST_CUT, _LEAST_TOKENS = 0.15, 10  # the share of the history, and the tokens, that a count must lack
_TINY = 100  # tokens. In a shorter request, a low count may only be another way to count a tool call


class _Size(NamedTuple):
    """Of a request's newest messages. An agent's window is a limit on one of these."""

    turns: int
    messages: int
    tokens: int


def fills_a_context(count: int) -> bool:
    """Context windows are powers of two. Ollama counts a whole window or half of it, and up to two tokens more."""
    return any(size >= 1024 and size.bit_count() == 1 for size in range(count - 2, count + 1))


def windows(run: Run, thread: Thread) -> dict[Call, list[str]]:
    """The ids of the messages that were sent, for each call that was not sent all of its history.

    Where the counts show a cut that no window explains, the invocation gets the gap UNEXPLAINED.
    """
    groups = defaultdict(list)  # each node and model has an overhead of its own
    for step in thread.steps:
        if step.call and step.call.usage:
            groups[step.call.node, step.call.model].append(step.call)
    found, unexplained = dict[Call, int](), set[Call]()
    for calls in groups.values():
        if short := _short(calls):
            found |= (fitted := _fitted(run, calls))
            unexplained.update(() if fitted else (call for call in short if call.tokens > _TINY))
    for invocation in thread.invocations:
        if not unexplained.isdisjoint(invocation.calls):
            invocation.gaps.append(UNEXPLAINED)
    return {call: _prompt(run, call) + run.message_ids(call)[-kept:] for call, kept in found.items()}


def _count(call: Call) -> int:
    assert call.usage
    cached = call.usage.cached or 0
    return call.usage.input + cached * (cached > call.usage.input)  # some clients leave the cached part out


def _short(calls: list[Call]) -> list[Call]:
    """The calls whose count lacks part of the history. Another tokenizer's is lower too, but it keeps growing."""
    first, short, has_stalled = calls[0], [], False
    for before, call in pairwise(calls):
        added = call.tokens - before.tokens
        has_stalled |= added > 0 and _count(call) - _count(before) < added / 2
        lacks = call.tokens + max(0, _count(first) - first.tokens) - _count(call)
        if has_stalled and lacks > max(_LEAST_CUT * call.tokens, _LEAST_TOKENS):
            short.append(call)
    return short


def _fitted(run: Run, calls: list[Call]) -> dict[Call, int]:
    """How many of the newest messages each call that was cut was sent. Empty if no window fits."""
    counts = list(map(_count, calls))
    if len(set(counts)) == 1 or sum(map(fills_a_context, counts)) > 1:
        return {}  # a fake model's counts, or a cut that the provider made
    sample = calls[:_SAMPLE] + calls[_SAMPLE :: len(calls) // _SAMPLE + 1]
    choices = product(_RATES, range(len(_Size._fields)))
    rate, unit = min(choices, key=lambda choice: _window(run, sample, *choice)[0])
    if _Size._fields[unit] == "tokens" and max(counts) > max(1024, 0.9 * 2 ** max(counts).bit_length()):
        return {}  # a server may have dropped whole messages until the rest fitted its context
    return _window(run, calls, rate, unit)[1]


def _window(run: Run, calls: list[Call], rate: float, unit: int) -> tuple[float, dict[Call, int]]:
    """The widest window, in this unit of _Size, that no count is too low for, and how far the counts are from it."""
    overhead = max(0, _count(calls[0]) - rate * calls[0].tokens)

    def excess(call: Call, size: _Size) -> float:
        """How far the count is above what this size would give. From -1 to 1 is as near as we can count."""
        tokens = rate * size.tokens
        return (_count(call) - overhead - tokens) / (6 + 0.08 * tokens + 0.01 * overhead)

    limit = min(next((s[unit] for s in _sizes(run, call) if excess(call, s) < -1), inf) for call in calls)
    error, fitted = 0.0, {}
    for call in calls:
        sizes = _sizes(run, call)
        size = own_turn = next(sizes)
        while (wider := next(sizes, None)) and wider[unit] < limit:
            size = wider
        # Later calls of a turn may also be sent the model's reasoning, which we cannot count.
        off = excess(call, size) if own_turn.messages == 1 else min(0, excess(call, size))
        if abs(off) > 1:
            return inf, {}
        error += abs(off)
        if size.tokens < call.tokens:
            fitted[call] = size.messages
    return error, fitted


def _sizes(run: Run, call: Call) -> Iterator[_Size]:
    """Each window that the call could have had, from its own turn to the whole history. All have the prompt."""
    ids, prompt = run.message_ids(call), _prompt(run, call)
    turns, tokens = 1, sum(run.items[id_].tokens for id_ in prompt)
    most = len(ids) - len(prompt)
    if not most:
        yield _Size(turns, 0, tokens)
    for messages in range(1, most + 1):
        item = run.items[ids[-messages]]
        tokens += item.tokens
        if messages == most or item.role == "user" or (turns > 1 and item.kind != "tool"):
            yield _Size(turns, messages, tokens)
        turns += item.role == "user"


def _prompt(run: Run, call: Call) -> list[str]:
    """The system messages with which a request begins."""
    return list(takewhile(lambda id_: run.items[id_].kind == "system", run.message_ids(call)))
