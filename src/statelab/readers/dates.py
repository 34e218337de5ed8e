"""Dates and times as programs, people and spreadsheets spell them. They are read only to put rows in order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any, cast

from statelab.readers.usage import iso_time
from statelab.strategies.text import fold

_DAY = 86400
_MONTH_NAMES = (
    "jan ene",
    "feb",
    "mar",
    "apr abr",
    "may",
    "jun",
    "jul",
    "aug ago",
    "sep",
    "oct",
    "nov",
    "dec dic",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_CLOCK = re.compile(
    r"(?P<chinese>[上下]午)?\s?(?<![\d:])(?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>[ap](?=\.?\s?m))?(?:\.?\s?m\.?)?\s?(?:utc|gmt)?(?:(?P<zone>[+-]\d\d?):?(?P<zone_minutes>\d\d)?)?"
)
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d/.:-])\d\d?[/. -]\d\d?[/. -]\d\d")


def readings(cells: Sequence[Any]) -> list[list[float]]:
    """Each way to read the cells as numbers that sort by time: none, one, or day first and month first.

    A blank cell gets the time of the one before it.
    """
    if cells and None not in (usual := [iso_time(cell) for cell in cells]):
        return [cast(list[float], usual)]
    is_ambiguous = any(isinstance(cell, str) and _DAY_OR_MONTH_FIRST.search(cell) for cell in cells)
    found = []
    for day_first in (True, False) if is_ambiguous else (True,):
        with suppress(ValueError, OverflowError, StopIteration):
            times = [None if cell in (None, "") else _time(cell, day_first) for cell in cells]
            last = next(time for time in times if time is not None)
            filled = [last := last if time is None else time for time in times]
            only_clocks = all(_CLOCK.fullmatch(fold(str(cell))) for cell in cells if cell)
            found.append(list(accumulate(filled, _nearest)) if only_clocks else filled)
    return found


def _nearest(last: float, time: float) -> float:
    """A time with no date is on the day that puts it nearest to the last: 00:01 comes after 23:59."""
    return time + round((last - time) / _DAY) * _DAY


def _time(cell: Any, day_first: bool) -> float:
    if isinstance(cell, dict):  # as MongoDB exports a date
        cell = cell.get("$date")
    text = str(cell).strip().removeprefix("'")
    if re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", text):
        return float(text.replace(",", "."))
    if re.fullmatch(r"\d{1,3}([,. ])\d{3}(\1\d{3})+", text):
        return float(re.sub(r"\D", "", text))
    return iso_time(text) or _spelled_time(fold(text[:100]), day_first)


def _spelled_time(text: str, day_first: bool) -> float:
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hours = int(clock["hours"])
        if half := clock["half"] or clock["chinese"]:
            hours = hours % 12 + 12 * (half in ("p", "下午"))
        zone = f"{clock['zone'] or '+0'}"
        minutes = int(clock["minutes"]) - int(zone[0] + (clock["zone_minutes"] or "0"))
        seconds = (
            (hours - int(zone)) * 3600 + minutes * 60 + float((clock["seconds"] or "0").replace(",", "."))
        )
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
        if hours < 24 and not text.strip():
            return seconds
    # The last name is the month, because "mar" is also the Spanish Tuesday.
    months = [_MONTHS[word[:3]] for word in re.findall("[a-z]+", text) if word[:3] in _MONTHS][-1:]
    numbers = re.findall(r"\d+", text)
    if months:
        month, (day, year) = months[0], map(int, sorted(numbers, key=lambda number: len(number) == 4))
    elif numbers and len(numbers[0]) == 4:
        year, month, day = map(int, numbers)
    else:
        first, second, year = map(int, numbers)
        day, month = (first, second) if day_first else (second, first)
    return datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC).timestamp() + seconds
