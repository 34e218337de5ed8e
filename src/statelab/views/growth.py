"""Drawing how a measure grows over the turns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from statelab.language import translatable, translate
from statelab.views.style import GREY, SENT, SERIES, STATE, STORED, SUMMARY, label_ends, turn_axes
from statelab.words import short


class Measure(NamedTuple):
    column: str
    wording: str
    unit: str
    colour: str
    tools_column: str | None = None  # the tool definitions that were sent on top of this
    assumed: bool = (
        False  # with no real requests, each reply counts as having been sent the history before it
    )

    def title(self, step: str) -> str:
        sent = translate("Sent (assumed from the history)") if self.assumed else translate("Sent")
        return translate(self.wording, sent=sent, step=translate(step))


_TOKENS = translate("tokens")
MEASURES = {
    "sent": Measure(
        "sent_tokens",
        translatable("{sent}: what the model received in each {step}"),
        _TOKENS,
        SENT,
        "schema_tokens",
    ),
    "peak": Measure(
        "sent_peak", translatable("{sent}: the largest request of each {step}"), _TOKENS, SENT, "schema_peak"
    ),
    "total": Measure(
        "total_tokens",
        translatable("{sent}: the running total over all model calls"),
        _TOKENS,
        SENT,
        "schema_total",
    ),
    "wire": Measure(
        "wire_tokens", translatable("On the wire: what the client itself sent in each {step}"), _TOKENS, GREY
    ),
    "state": Measure(
        "state_tokens", translatable("State: the thread's messages after each {step}"), _TOKENS, STATE
    ),
    "stored": Measure(
        "stored_bytes",
        translatable("Stored: all that has been saved for the thread"),
        translate("bytes"),
        STORED,
    ),
    "duration": Measure(
        "duration_ms", translatable("Duration of each turn"), translate("milliseconds"), GREY
    ),
}
# These are known for a whole turn only, and not for each model call.
BY_TURN_ONLY = ("stored", "duration")
# One run is drawn in the measure's colour. Several runs differ by colour, and by dashes for a print in grey.
_DASHES: list[Any] = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (6, 1.5, 1, 1.5)), "-"]
_MAX_LABELS = 8
_VISIBLE_SHARE = 0.02  # smaller tool definitions would be thinner than the line


def draw_growth(table: pd.DataFrame, measure: Measure, ax: Axes, step: str) -> None:
    """A line for each thread of each run, with a triangle at each summary and a band for tool definitions."""
    ends = []
    table = table.fillna({"thread_id": ""})
    room_for_labels = table.groupby(["run", "thread_id"]).ngroups <= _MAX_LABELS
    for number, (run, rows) in enumerate(table.groupby("run", sort=False)):
        colour = measure.colour if table["run"].nunique() == 1 else SERIES[number % len(SERIES)]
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
            tools = (
                line[measure.tools_column].to_numpy(dtype=float, na_value=0)
                if measure.tools_column
                else 0 * y
            )
            if not crowded and np.nansum(tools) > _VISIBLE_SHARE * np.nansum(y):
                band: Any = {"color": colour, "alpha": 0.18, "label": translate("plus tool definitions")}
                if len(x) > 1:
                    ax.fill_between(x, y, y + tools, linewidth=0, **band)
                else:
                    ax.bar(x, tools, 0.1, bottom=y, **band)
            if (events := line["summaries"].fillna(0).to_numpy() > 0).any():
                size = 5.5 if events.mean() < 0.5 or len(x) <= 15 else 2.5  # many would hide the line
                ax.plot(
                    x[events],
                    y[events],
                    "v",
                    color=SUMMARY,
                    ms=size,
                    zorder=3,
                    label=translate("summary written"),
                )
            label = f"{short(run, 18)}, {short(thread, 14)}" if len(threads) > 1 else short(run)
            if crowded:
                label = translate("{run} ({count} threads)", run=short(run), count=len(threads))
            run_ends.append((x[end], y[end], label))
        ends += [max(run_ends, key=lambda end: end[1])] if crowded else run_ends
    if not ends:
        ax.text(0.5, 0.5, translate("unknown"), transform=ax.transAxes, ha="center", backgroundcolor="white")
    turn_axes(ax, measure.title(step), measure.unit)
    ax.spines["left"].set(color=measure.colour, linewidth=2.5)
    label_ends(ax, ends, gap=0.2 / ax.figure.bbox.height * ax.figure.dpi * len(ax.figure.axes) * 1.15)
