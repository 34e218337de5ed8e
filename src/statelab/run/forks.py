"""Where a thread's checkpoints branch, and which branch is its current state."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

from statelab.run.model import Invocation, Thread


@dataclass(frozen=True)
class Fork:
    """Two invocations that continued from one checkpoint. The work of `lost` is not in the current state."""

    lost: Invocation
    other: Invocation

    @property
    def is_race(self) -> bool:
        return self.lost.overlaps(self.other) and not (self.lost.is_time_travel or self.other.is_time_travel)


def forks(thread: Thread) -> list[Fork]:
    parents: dict[str, str | None] = {}
    children: dict[str | None, list[tuple[str, Invocation]]] = defaultdict(list)
    for invocation in thread.invocations:
        for checkpoint in invocation.checkpoints:
            parents[checkpoint.id] = checkpoint.parent_id
            children[checkpoint.parent_id].append((checkpoint.id, invocation))
    # The newest descendant of each checkpoint. Ids sort by time, and the greatest is the current state.
    newest: dict[str | None, str] = {}
    for id_ in sorted(parents, reverse=True):
        tip = newest.setdefault(id_, id_)
        newest[parents[id_]] = max(newest.get(parents[id_], tip), tip)
    found = {}
    for parent, branches in children.items():
        ranked = sorted(branches, key=lambda branch: newest[branch[0]])
        for (_, lost), (_, other) in combinations(ranked, 2):
            # Two first checkpoints, one after the other, mean that the thread was deleted or lost.
            branched = lost is not other and (parent or lost.overlaps(other))
            if branched and ((fork := Fork(lost, other)).is_race or lost not in found):
                found[lost] = fork
    return list(found.values())
