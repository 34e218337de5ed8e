"""A list of ids as copy and insert operations on an earlier list."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from statelab.errors import StatelabError

# An id to insert, or [start, stop] to copy from the parent.
Ops = list[str | list[int]]


def diff(parent: list[str], child: list[str]) -> Ops:
    if parent and child[: len(parent)] == parent:
        return [[0, len(parent)], *child[len(parent) :]]
    places: dict[str, list[int]] = {}
    for index, item in enumerate(parent):
        places.setdefault(item, []).append(index)
    ops: Ops = []
    at = after = 0
    while at < len(child):
        # A message may repeat ("Thanks"), so try where the last copy ended, then a few other places.
        starts = [after, after + 1, *places.get(child[at], ())[:64]]
        length, start = max(((_common(parent, s, child, at), s) for s in starts), key=lambda pair: pair[0])
        ops.append([start, start + length] if length else child[at])
        at, after = at + max(length, 1), start + length if length else after
    return ops


def _common(parent: list[str], start: int, child: list[str], at: int) -> int:
    length, most = 0, min(len(parent) - start, len(child) - at)
    while length < most and parent[start + length] == child[at + length]:
        length += 1
    return length


def patch(parent: Sequence[str], ops: Ops) -> list[str]:
    child: list[str] = []
    for op in ops:
        child += [op] if isinstance(op, str) else parent[op[0] : op[1]]
    return child


def spans(places: Sequence[int]) -> list[list[int]]:
    """Increasing indexes as [start, stop) ranges: [1, 2, 5] gives [[1, 3], [5, 6]]."""
    found: list[list[int]] = []
    for place in places:
        if found and found[-1][1] == place:
            found[-1][1] += 1
        else:
            found.append([place, place + 1])
    return found


def walk(ops: Ops, length: int) -> Iterator[tuple[str, Any]]:
    """Ops on a parent of this length, as ("kept", span), ("gone", span), ("new", id) and ("again", span).

    A copy that starts before the previous copy ended counts as a repeated message ("Thanks"), not a move.
    """
    at = 0
    for op in ops:
        if isinstance(op, str):
            yield "new", op
        elif op[0] < at:
            yield "again", slice(*op)
        else:
            if op[0] > at:
                yield "gone", slice(at, op[0])
            yield "kept", slice(*op)
            at = op[1]
    if at < length:
        yield "gone", slice(at, length)


class Change(NamedTuple):
    removed: list[str]
    inserted: list[str]  # new ids that come before an id that was kept
    appended: list[str]
    prefix: int  # how many ids at the start are unchanged
    seams: list[int]  # the indexes in the new list where one op ends and the next starts


class Lists:
    """Rebuilds any of a run's lists from its deltas. It caches every 32nd list, and the 8 most recent."""

    def __init__(self, run: str, rows: Iterable[dict[str, Any]]) -> None:
        self._made: dict[str, tuple[str | None, Ops]] = {
            r["id"]: (r["parent_id"], json.loads(r["ops"]) if isinstance(r["ops"], str) else r["ops"])
            for r in rows
        }
        if any(parent and parent not in self._made for parent, _ in self._made.values()):
            raise StatelabError(
                f"Run {run!r} lost a step to a damaged journal, so its messages are incomplete."
            )
        self._depths: dict[str | None, int] = {None: 0}
        self._landmarks: dict[str | None, list[str]] = {None: []}
        self._recent: dict[str | None, list[str]] = {}

    def inserted(self) -> set[str]:
        return {op for _, ops in self._made.values() for op in ops if isinstance(op, str)}

    def length(self, id_: str | None) -> int:
        return sum(map(_length, self._made[id_][1])) if id_ else 0

    def __getitem__(self, wanted: str | None) -> list[str]:
        """The list with this id. It is cached, so the caller must not change it."""
        at, path = wanted, []
        while (ids := self._recent.get(at, self._landmarks.get(at))) is None:
            assert at
            path.append(at)
            at = self._made[at][0]
        for depth, id_ in enumerate(reversed(path), self._depths[at] + 1):
            ids, self._depths[id_] = patch(ids, self._made[id_][1]), depth
            if depth % 32 == 0:
                self._landmarks[id_] = ids
        self._recent[wanted] = ids
        if len(self._recent) > 8:
            del self._recent[next(iter(self._recent))]
        return ids

    def change(self, before: str | None, after: str) -> Change:
        parent, ops = self._made[after]
        if parent != before:  # another process, or a summarizer, wrote in between
            ops = diff(self[before], self[after])
        removed: list[str] = []
        inserted: list[str] = []
        appended: list[str] = []
        for how, what in walk(ops, self.length(before)):
            if how == "kept":
                inserted, appended = inserted + appended, []
            elif how == "gone":
                removed += self[before][what]
            else:
                appended += [what] if how == "new" else self[before][what]
        first = ops[0] if ops else ""
        prefix = first[1] if isinstance(first, list) and not first[0] else 0
        seams = accumulate(map(_length, ops), initial=0)
        return Change(removed, inserted, appended, prefix, list(seams))


def _length(op: str | list[int]) -> int:
    return 1 if isinstance(op, str) else op[1] - op[0]
