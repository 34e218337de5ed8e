"""One thread of a run, with the lookups that the inspector needs at every step."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, takewhile

from statelab.run.forks import forks
from statelab.run.history import MessageHistory
from statelab.run.model import Run, Thread


class IndexedThread:
    def __init__(self, run: Run, thread: Thread) -> None:
        self.run, self.steps, self.invocations = run, thread.steps, thread.invocations
        self.history = MessageHistory(run, thread)
        self.forks = forks(thread)
        # The running total of bytes stored. It is unknown from the first gap in the measurements.
        measured = list(takewhile(lambda each: not each.lacks("stored"), thread.invocations))
        totals = accumulate(each.stored_bytes for each in measured)
        self.stored_after = dict(zip(measured, totals, strict=True))
        self.turns: dict[int, list[int]] = defaultdict(list)  # the indexes of each turn's steps
        for index, step in enumerate(self.steps):
            self.turns[step.turn].append(index)
        self.calls = [index for index, step in enumerate(self.steps) if step.call and step.call.was_sent]
        self.agents_calls: dict[int, list[int]] = defaultdict(list)  # by turn. No summarizer's call is one
        for index in self.calls:
            if self.steps[index].agents_call:
                self.agents_calls[self.steps[index].turn].append(index)

    def ends_invocation(self, index: int) -> bool:
        is_last = index + 1 == len(self.steps)
        return is_last or self.steps[index + 1].invocation is not self.steps[index].invocation

    def events(self) -> Iterator[tuple[int, str]]:
        """The step and the name of each event that the curve marks."""
        forking = {fork.other for fork in self.forks}
        for index, step in enumerate(self.steps):
            if step.call and step.call.purpose == "summary":
                yield index, "summary"
            if self.ends_invocation(index):
                if step.invocation.gaps:
                    yield index, "gap"
                if step.invocation in forking:
                    yield index, "fork"
                if (status := step.invocation.status) != "done":
                    yield index, "pause" if status == "interrupted" else "error"

    def matching_step(self, other: "IndexedThread", index: int) -> int | None:
        """The step to show beside the other thread's: in the same turn, and at the same model call if it is one."""
        if other is self:
            return index
        step = other.steps[index]
        mine, theirs = self.turns.get(step.turn), other.turns[step.turn]
        if not mine:
            return None
        if step.agents_call and step.agents_call.was_sent:
            theirs, mine = other.agents_calls[step.turn], self.agents_calls[step.turn] or mine
        return mine[-1] if index == theirs[-1] else mine[min(bisect_left(theirs, index), len(mine) - 1)]


def longest(threads: list[IndexedThread]) -> IndexedThread:
    """The thread with the most turns. The slider and the curve count its steps, so that they cover every turn."""
    return max(threads, key=lambda thread: len(thread.turns))
