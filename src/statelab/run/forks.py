"""Where a thread's checkpoints branch, and which branch is its current state."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

from statelab.run.model import Invocation, Thread


@dataclass(frozen=True)
class Fork:
    """Two invocations that went on from one checkpoint."""

    lost: Invocation
    other: Invocation

    @property
    def is_race(self) -> bool:
        return self.lost.overlaps(self.other) and not (self.lost.travels or self.other.travels)


def forks(thread: Thread) -> list[Fork]:
    parents: dict[str, str | None] = {}
    children: dict[str | None, list[tuple[str, Invocation]]] = defaultdict(list)
    for invocation in thread.invocations:
        for row in invocation.parts["checkpoints"]:
            parents[row["checkpoint_id"]] = row["parent_id"]
            children[row["parent_id"]].append((row["checkpoint_id"], invocation))
    newest: dict[str | None, str] = {}  # the last checkpoint of the branch that starts at each
    for checkpoint in sorted(
        parents, reverse=True
    ):  # ids sort by time, and the greatest is the current state
        newest.setdefault(parents[checkpoint], tip := newest.setdefault(checkpoint, checkpoint))
        newest[parents[checkpoint]] = max(newest[parents[checkpoint]], tip)
    found = {}
    for parent, branches in children.items():
        ranked = sorted(branches, key=lambda branch: newest[branch[0]])
        for (_, lost), (_, other) in combinations(ranked, 2):
            # Two beginnings, one after the other, are a thread that was deleted or lost, and no fork.
            branched = lost is not other and (parent or lost.overlaps(other))
            if branched and ((fork := Fork(lost, other)).is_race or lost not in found):
                found[lost] = fork
    return list(found.values())
