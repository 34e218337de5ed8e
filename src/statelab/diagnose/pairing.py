"""Tool calls and tool results that a request has separated."""

from collections.abc import Iterator, Sequence
from typing import Any

from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Run
from statelab.strategies.messages import Message
from statelab.strategies.pairing import exchange_at

ORPHAN_RESULT = Fault(
    "orphan-tool-result",
    "error",
    "06_summarization",
    "Cut the history only between whole exchanges: give trim_messages start_on='human', or use "
    "statelab.middleware('trim:T'), which never separates a call from its results.",
)
UNANSWERED_CALL = Fault(
    "unanswered-tool-call",
    "error",
    "08_crashes_and_replay",
    "Before taking a new message, finish the current turn: resume it, reject the waiting call, or send "
    "a tool result that says it was cancelled, ahead of the message in the same input.",
)


class _Messages(Sequence[Message]):
    """A request's messages, looked up only where they are read."""

    def __init__(self, run: Run, ids: list[str]) -> None:
        self._items, self._ids = run.items, ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, position: Any) -> Any:
        return self._items[self._ids[position]].body


def unpaired_calls(history: MessageHistory) -> Iterator[Finding]:
    """A request can have a new fault only where it differs from the last, so only those places are read."""
    run, reported = history.run, set()
    for index, call, change in history.call_changes:
        if call.api == "responses" and not call.error:
            continue  # it was accepted, and the provider may hold a part that the record lacks
        ids = run.message_ids(call)
        for position in sorted(
            {at for seam in change.seams for at in (seam - 1, seam) if 0 <= at < len(ids)}
        ):
            for fault, at, why in _faults(run, ids, position):
                if (fault, ids[at]) not in reported:
                    reported.add((fault, ids[at]))
                    yield Finding(fault, history.steps[index].turn, why, message=at)


def _faults(run: Run, ids: list[str], position: int) -> Iterator[tuple[Fault, int, str]]:
    exchange = exchange_at(_Messages(run, ids), position)
    for at in exchange.orphans:
        result = quoted(run.items[ids[at]].text)
        yield (
            ORPHAN_RESULT,
            at,
            f"The tool result {result} has no call before it, so a provider refuses the request.",
        )
    following = run.items[ids[exchange.stop]] if exchange.stop < len(ids) else None
    if exchange.unanswered and (following or run.has.requests):  # a transcript may simply stop
        names = ", ".join(quoted(call["function"]["name"]) for call in exchange.unanswered)
        then = f"{following.role}'s message {quoted(following.text)}" if following else "request"
        why = f"The call to {names} had no result when the {then} came, so a provider refuses the request."
        yield UNANSWERED_CALL, exchange.start, why
