"""Pairing each tool call with its result."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .messages import Message, calls_of


class Exchange(NamedTuple):
    """A message that is not a tool result, and the tool results that directly follow it."""

    start: int
    stop: int
    results: dict[int, dict[str, Any]]  # for the position of each result, the call that it answers
    orphans: list[int]  # the positions of the results that answer none of the calls
    unanswered: list[dict[str, Any]]  # the calls that have no result


def exchange_at(messages: Sequence[Message], position: int) -> Exchange:
    """The exchange that holds this position.

    A result is paired only with the calls just before it, because real transcripts reuse call ids.
    """
    start = position
    while start and messages[start]["role"] == "tool":
        start -= 1
    waiting, results, orphans = list(calls_of(messages[start])), {}, []
    stop = start + (messages[start]["role"] != "tool")
    while stop < len(messages) and messages[stop]["role"] == "tool":
        if call := next((c for c in waiting if c["id"] == messages[stop].get("tool_call_id")), None):
            waiting.remove(call)
            results[stop] = call
        else:
            orphans.append(stop)
        stop += 1
    return Exchange(start, stop, results, orphans, waiting)


def call_answered_at(messages: Sequence[Message], position: int) -> dict[str, str]:
    """The `name` and `arguments` of the call that this tool result answers. Both are "" if it answers none."""
    call = exchange_at(messages, position).results.get(position)
    return call["function"] if call else {"name": "", "arguments": ""}


def exchanges(messages: Sequence[Message]) -> Iterator[Exchange]:
    """The exchanges that have a tool call or a tool result, in order."""
    stop = 0
    for position, message in enumerate(messages):
        if position >= stop and (message["role"] == "tool" or message.get("tool_calls")):
            exchange = exchange_at(messages, position)
            stop = exchange.stop
            yield exchange


def pairing_problem(messages: Sequence[Message]) -> tuple[int, str] | None:
    """Where and why a provider would refuse these tool calls and results, or None."""
    for exchange in exchanges(messages):
        if exchange.orphans:
            return exchange.orphans[0], (
                "a message with role 'tool' must answer a preceding message with 'tool_calls', "
                f"and none is waiting for {messages[exchange.orphans[0]].get('tool_call_id')}"
            )
        if exchange.unanswered:
            return exchange.start, (
                "an assistant message with 'tool_calls' must be followed by a tool message for each "
                f"'tool_call_id', and there is none for {', '.join(c['id'] for c in exchange.unanswered)}"
            )
    return None
