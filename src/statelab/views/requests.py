"""Drawing what requests are made of, and what summaries cost."""

import pandas as pd
from matplotlib.axes import Axes

from statelab.views.style import GREY, INK, SENT, SUMMARY, TOOL, legend_above, stack, turn_axes
from statelab.words import short

_PARTS = {
    "system_tokens": ("system prompt", GREY),
    "schema_tokens": ("tool definitions", "#C8C8C8"),
    "summary_tokens": ("summary", SUMMARY),
    "dialogue_tokens": ("dialogue", SENT),
    "tool_tokens": ("tool results", TOOL),
}


def draw_composition(table: pd.DataFrame, ax: Axes, step: str) -> None:
    what = "each turn's largest request" if step == "turn" else "each request"
    turn_axes(ax, f"What {what} is made of: {short(table['run'].iloc[0])}", "tokens")
    labels, colours = zip(*_PARTS.values(), strict=True)
    stack(ax, table.set_index("turn")[list(_PARTS)].set_axis(labels, axis="columns"), colours)
    ax.set_xlabel(step)


def draw_summaries(table: pd.DataFrame, above: Axes, below: Axes, step: str) -> None:
    events = table[table["summaries"] > 0]
    peaks = table.set_index("turn")["sent_peak"].reindex(range(table["turn"].min(), table["turn"].max() + 1))
    above.plot(peaks.index, peaks, color=SENT, linewidth=1.7)
    for turn in events["turn"]:
        above.axvline(turn, color=SUMMARY, linewidth=0.9, linestyle=":")
    run = short(table["run"].iloc[0])
    what = "The largest request of each turn" if step == "turn" else "Each request"
    turn_axes(above, f"{what}, with a dotted line at each summary: {run}", "tokens")
    width = max(0.6, len(table) / 110)
    read, unknown = events["read"].to_numpy(dtype=float, na_value=0), events["read"].isna().any()
    below.bar(events["turn"], read, width, color=SUMMARY, label="read: unknown" if unknown else "read")
    below.bar(events["turn"], events["written"], width, bottom=read, color=INK, label="written")
    turn_axes(below, "What the summarizer's own calls cost", "tokens")
    below.set_xlabel(step)
    if len(events):
        legend_above(below, ncols=2)
    else:
        below.set_ylim(0, 1)
        below.text(0.5, 0.5, "The summarizer was never called.", transform=below.transAxes, ha="center")
