"""Drawing what requests are made of, and what summaries cost."""

import pandas as pd
from matplotlib.axes import Axes

from statelab.views.style import GREY, INK, SENT, SUMMARY, TOOL, label_ends, legend_above, turn_axes
from statelab.words import short

_PARTS = {
    "system_tokens": ("system prompt", GREY),
    "schema_tokens": ("tool definitions", "#C8C8C8"),
    "summary_tokens": ("summary", SUMMARY),
    "dialogue_tokens": ("dialogue", SENT),
    "tool_tokens": ("tool results", TOOL),
}


def draw_composition(table: pd.DataFrame, ax: Axes) -> None:
    run = short(table["run"].iloc[0])
    table = table.set_index("turn").reindex(range(table["turn"].min(), table["turn"].max() + 1))
    table = table[list(_PARTS)].fillna(0).reset_index()  # a turn with no request is drawn as zero
    turns, below, ends = table["turn"].to_numpy(), 0 * table["turn"].to_numpy(), []
    edges = [*(turns - 0.5), turns[-1] + 0.5]
    for column, (label, colour) in _PARTS.items():
        if (part := table[column].to_numpy()).any():
            ax.stairs(below + part, edges, baseline=below, fill=True, color=colour, linewidth=0)
            last = part.nonzero()[0][-1]
            ends.append((turns[last], below[last] + part[last] / 2, label, INK))
            below = below + part
    ax.set(xlabel="turn", xlim=(edges[0], edges[-1]))
    turn_axes(ax, f"What each turn's largest request is made of: {run}", "tokens")
    label_ends(ax, ends, gap=0.075)


def draw_summaries(table: pd.DataFrame, above: Axes, below: Axes) -> None:
    events = table[table["summaries"] > 0]
    peaks = table.set_index("turn")["sent_peak"].reindex(range(table["turn"].min(), table["turn"].max() + 1))
    above.plot(peaks.index, peaks, color=SENT, linewidth=1.7)
    for turn in events["turn"]:
        above.axvline(turn, color=SUMMARY, linewidth=0.9, linestyle=":")
    run = short(table["run"].iloc[0])
    turn_axes(above, f"The largest request of each turn, with a dotted line at each summary: {run}", "tokens")
    width = max(0.6, len(table) / 110)
    below.bar(events["turn"], events["read"], width, color=SUMMARY, label="read")
    below.bar(events["turn"], events["written"], width, bottom=events["read"], color=INK, label="written")
    turn_axes(below, "What the summarizer's own calls cost", "tokens")
    below.set_xlabel("turn")
    if len(events):
        legend_above(below, ncols=2)
    else:
        below.set_ylim(0, 1)
        below.text(0.5, 0.5, "The summarizer was never called.", transform=below.transAxes, ha="center")
