"""The order of each conversation's rows: by their numbers, by their times, or else by what they say."""

import re
import warnings
from typing import Any

from statelab.errors import StatelabError
from statelab.readers.chat import role_of
from statelab.readers.dates import readings
from statelab.readers.encoded import with_blocks
from statelab.readers.order import Order, by_time, direction, oddness
from statelab.readers.rows import Rows


class RowOrder:
    def __init__(self, rows: Rows, may_sort: bool) -> None:
        """Without `may_sort`, rows are at most reversed: a JSON list's order is what the model was sent."""
        self._rows, self._may_sort = rows, may_sort
        cells = _time_cells(rows)
        self._time_cells, self._trusts_times = cells or _cells(rows, "other time"), may_sort and bool(cells)
        self._times = readings(self._time_cells) if self._time_cells else []

    def oldest_first(self, groups: list[Order]) -> list[Order]:
        orders = list(map(self._by_columns, groups))
        some_reversed = any(order and order[0] > order[-1] for order in orders)
        file_falls = any(direction(times) == -1 for times in self._times)
        found, doubts = [], 0
        for group, order in zip(groups, orders, strict=True):
            if order is None and len(group) > 1 and (some_reversed or not self._starts_well(group)):
                forward, backward = self._oddness(group), self._oddness(group[::-1])
                if (
                    (some_reversed and backward <= forward)
                    or (file_falls and backward < forward)
                    or (backward == 0 and forward > 1)  # such as results that come before their calls
                ):
                    order = group[::-1]
                else:
                    doubts += backward < forward
            found.append(order or group)
        if self._trusts_times and not self._times and found == groups and None in orders:
            cell = next((each for each in self._time_cells if each and not readings([each])), None)
            _warn(
                f"The time {cell!r:.40} cannot be read" if cell else "The dates are not all written one way"
            )
        elif self._rows.origin.unit and doubts == len(groups):
            _warn("The rows start with a reply and end with the user, and no time tells them apart")
        return found

    def _oddness(self, order: Order) -> int:
        return oddness(with_blocks(self._rows.messages(order), self._rows.origin.is_table))

    def _starts_well(self, group: Order) -> bool:
        return any(
            role_of(item) in ("user", "system", "developer") for item in self._rows.messages(group[:1])
        )

    def _numbers(self, column: str, group: Order) -> list[float]:
        headings = self._rows.columns.get(column)
        cells = [str(self._rows.cell(at, headings[0])) for at in group] if headings else []
        return list(map(float, cells)) if all(map(str.isdecimal, cells)) else []

    def _by_columns(self, group: Order) -> Order | None:
        """The order that the rows' numbers or times give, or None if they give none."""
        positions = self._numbers("position", group)
        # Numbers that rise may only count the rows, so then the times decide.
        if positions and direction(positions) in ((-1, None) if self._may_sort else (-1,)):
            return by_time(group, positions, self._oddness)
        if ways := [times for each in self._times if direction(times := [each[at] for at in group]) != 0]:
            return self._by_times(group, ways)
        if positions and direction(positions) == 1:
            return group
        has_falling_ids = not self._starts_well(group) and direction(self._numbers("id", group)) == -1
        return group[::-1] if has_falling_ids and self._may_sort else None

    def _by_times(self, group: Order, ways: list[list[float]]) -> Order:
        """If dates can be read in two ways, one that puts the rows in a steady order is taken as right."""
        steady = [times for times in ways if direction(times) is not None]
        if not (steady or self._trusts_times):
            return group
        order, *others = [by_time(group, times, self._oddness) for times in steady or ways]
        if others and others[0] != order:
            first, second = next(pair for pair in zip(order, others[0], strict=True) if pair[0] != pair[1])
            raise StatelabError(
                f"{self._rows.origin.place(first, 'message')}: {self._time_cells[first]!r} is before "
                f"{self._time_cells[second]!r} if the day comes first, and after it if the month does, so the "
                "order of the rows is unclear.",
                "Write the dates as 2026-01-31.",
            )
        if not self._trusts_times and order != group and self._oddness(group) < self._oddness(order):
            return group
        return order


def _warn(cause: str) -> None:
    warnings.warn(
        f"{cause}. The rows were read from the top, which is wrong if the newest is first. "
        "Give each a timestamp such as 2026-01-31 14:05:09.",
        stacklevel=2,
    )


def _cells(rows: Rows, column: str) -> list[Any]:
    cells = rows.cells(rows.columns[column][0]) if column in rows.columns else []
    # A small number under a heading such as "time" is how long a reply took.
    is_duration = column != "time" and any(re.fullmatch(r"\d{1,4}([.,]\d+)?", str(cell)) for cell in cells)
    return cells if any(cells) and not is_duration else []


def _time_cells(rows: Rows) -> list[Any]:
    """From a timestamp column, or from a date column and a time column together."""
    if stamps := _cells(rows, "time"):
        return stamps
    dates, clocks = _cells(rows, "date"), _cells(rows, "clock")
    if dates and clocks and all(re.match(r"\D*\d\d?:", str(cell)) for cell in clocks if cell):
        return [f"{date or ''} {clock or ''}".strip() for date, clock in zip(dates, clocks, strict=True)]
    return clocks if clocks and readings(clocks) else dates or clocks
