"""Drawing how a measure grows over the turns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from statelab.views.style import GREY, SENT, STATE, STORED, SUMMARY, label_ends, turn_axes
from statelab.words import short


class Measure(NamedTuple):
    column: str
    title: str
    unit: str
    colour: str


MEASURES = {
    "sent": Measure("sent_tokens", "Sent: what the model received in each turn", "tokens", SENT),
    "peak": Measure("sent_peak", "Sent: the largest request of each turn", "tokens", SENT),
    "total": Measure("total_tokens", "Sent: the running total over all model calls", "tokens", SENT),
    "wire": Measure("wire_tokens", "On the wire: what the client itself sent in each turn", "tokens", GREY),
    "state": Measure("state_tokens", "State: the thread's messages after each turn", "tokens", STATE),
    "stored": Measure("stored_bytes", "Stored: all that has been saved for the thread", "bytes", STORED),
    "duration": Measure("duration_ms", "Duration of each turn", "milliseconds", GREY),
}
# Each measure has one colour, so runs differ by their dashes, and by a lighter or darker shade.
_DASHES: list[Any] = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (6, 1.5, 1, 1.5)), "-", (0, (2, 2))]
_SHADES = [0, -0.45, 0, -0.2, 0.45, -0.7]
_MAX_LABELS = 8


def _shade(colour: str, amount: float) -> tuple[float, ...]:
    """Lighter if `amount` is positive, and darker if it is negative."""
    return tuple(c + (1 - c) * amount if amount > 0 else c * (1 + amount) for c in to_rgb(colour))


def draw_growth(table: pd.DataFrame, measure: Measure, ax: Axes) -> None:
    """A line for each thread of each run, with a triangle where a summary was written."""
    ends = []
    table = table.fillna({"thread_id": ""})
    room_for_labels = table.groupby(["run", "thread_id"]).ngroups <= _MAX_LABELS
    for number, (run, rows) in enumerate(table.groupby("run", sort=False)):
        colour = _shade(measure.colour, _SHADES[number % len(_SHADES)])
        threads = [
            (id_, line) for id_, line in rows.groupby("thread_id", sort=False) if line[measure.column].count()
        ]
        crowded = len(threads) > 1 and not room_for_labels  # then the run has thin lines and one label
        run_ends = []
        for thread, line in threads:
            line = line[line[measure.column].notna() | (line["gaps"] > 0)]  # the line breaks at a gap
            x, y = line["turn"].to_numpy(), line[measure.column].to_numpy(dtype=float, na_value=np.nan)
            end = np.flatnonzero(~np.isnan(y))[-1]
            style: Any = {"linewidth": 0.8, "alpha": 0.5} if crowded else {"linewidth": 1.7}
            dots = "o" if len(x) <= 15 and not crowded else ""
            ax.plot(
                x, y, color=colour, linestyle=_DASHES[number % len(_DASHES)], marker=dots, ms=3.5, **style
            )
            if (events := line["summaries"].fillna(0).to_numpy() > 0).any():
                size = 5.5 if events.mean() < 0.5 or len(x) <= 15 else 2.5  # many would hide the line
                ax.plot(x[events], y[events], "v", color=SUMMARY, ms=size, zorder=3, label="summary written")
            label = f"{short(run, 18)}, {short(thread, 14)}" if len(threads) > 1 else short(run)
            run_ends.append(
                (x[end], y[end], f"{short(run)} ({len(threads)} threads)" if crowded else label, colour)
            )
        ends += [max(run_ends, key=lambda end: end[1])] if crowded else run_ends
    if not ends:
        ax.text(0.5, 0.5, "unknown", transform=ax.transAxes, ha="center", backgroundcolor="white")
    turn_axes(ax, measure.title, measure.unit)
    label_ends(ax, ends, gap=0.2 / ax.figure.bbox.height * ax.figure.dpi * len(ax.figure.axes) * 1.15)
