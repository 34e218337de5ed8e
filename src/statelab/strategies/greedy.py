"""Greedy selection, for items that are worth less as others are chosen."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def best_first(items: Sequence[T], gain: Callable[[T], float]) -> Iterator[T]:
    """The items that have a gain, highest first. Among equals, the later item comes first.

    Gains may fall as the caller takes items. To save time, an item's gain is computed again only when it is next.
    """
    queue = [(-gain(item), -number) for number, item in enumerate(items)]
    heapq.heapify(queue)
    while queue:
        negated_gain, negated_number = heapq.heappop(queue)
        item = items[-negated_number]
        if 0 < (now := gain(item)) < -negated_gain:
            heapq.heappush(queue, (-now, negated_number))
        elif now:
            yield item
