"""Putting messages in the order in which they were said, and picking one branch of those that form a tree."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.strategies.messages import SYSTEM_ROLES
from statelab.strategies.pairing import exchanges

Key = TypeVar("Key")
Order = list[int]


def oddness(items: list[Any]) -> int:
    """How many things would be unusual in a conversation that ran in this order."""
    with suppress(StatelabError):  # it is reported later, with its place
        read_messages(out := Builder(), items)
        roles = ["system" if each["role"] in SYSTEM_ROLES else each["role"] for each in out.messages]
        odd = sum(
            last != role if role == "system" else last == role != "tool" for last, role in pairwise(roles)
        )
        odd += next((role for role in roles if role != "system"), "user") != "user"
        return odd + sum(
            len(each.orphans) + len(each.unanswered) * (each.stop < len(roles))
            for each in exchanges(out.messages)
        )
    return 0


def direction(times: Sequence[float]) -> int | None:
    """1 if they rise, -1 if they fall, 0 if all are equal, and None if they do both."""
    rises = any(last < time for last, time in pairwise(times))
    falls = any(last > time for last, time in pairwise(times))
    return None if rises and falls else rises - falls


def by_time(rows: Order, times: Sequence[float], odd: Callable[[Order], int]) -> Order:
    """The rows, oldest first. Equal times stay in the file's order, unless the reverse makes more sense."""
    if list(times) == sorted(times):
        return rows
    time = dict(zip(rows, times, strict=True))
    orders = [sorted(rows, key=time.__getitem__), sorted(rows, key=lambda at: (time[at], -at))]
    if orders[0] == orders[1]:
        return orders[0]
    return min(reversed(orders) if direction(times) == -1 else orders, key=odd)


def branch_to(leaf: Key | None, parents: Mapping[Key, Key | None]) -> list[Key]:
    """The nodes from the root to this leaf."""
    branch: dict[Key, None] = {}
    while leaf is not None:
        if leaf in branch or leaf not in parents:
            problem = "is its own ancestor" if leaf in branch else "is named as a parent, but is missing"
            raise StatelabError(f"the node {leaf!r:.50} {problem}.")
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def last_branch(ids: list[Any], parent_ids: list[Any], current: Any = None) -> Order | None:
    """The places of the messages that lead to `current`, or else to the last leaf. None if none has a parent.

    A root's parent is empty, or a UUID of zeros. If a parent is missing, the message before stands in for it.
    """
    place = {str(id_): at for at, id_ in enumerate(ids) if id_ not in (None, "")}
    if not any(str(parent) in place for parent in parent_ids):
        return None
    parents = {
        at: place.get(
            str(parent), at - 1 if at and parent and not str(parent).startswith("00000000-") else None
        )
        for at, parent in enumerate(parent_ids)
    }
    leaves = parents.keys() - parents.values()
    return branch_to(place.get(str(current), max(leaves, default=0)), parents)
