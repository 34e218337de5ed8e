"""Drawing what requests are made of, and what summaries cost."""

import pandas as pd
from matplotlib.axes import Axes

from statelab.language import translate
from statelab.views.style import GREY, INK, SENT, SUMMARY, TOOL, legend_above, stack, turn_axes
from statelab.words import short

_PARTS = {
    "system_tokens": (translate("system prompt"), GREY),
    "schema_tokens": (translate("tool definitions"), "#C8C8C8"),
    "summary_tokens": (translate("summary"), SUMMARY),
    "dialogue_tokens": (translate("dialogue"), SENT),
    "tool_tokens": (translate("tool results"), TOOL),
}


def draw_composition(table: pd.DataFrame, ax: Axes, step: str) -> None:
    if step == "turn":
        title = translate("What each turn's largest request is made of")
    else:
        title = translate("What each request is made of")
    turn_axes(ax, f"{title}: {short(table['run'].iloc[0])}", translate("tokens"))
    labels, colours = zip(*_PARTS.values(), strict=True)
    stack(ax, table.set_index("turn")[list(_PARTS)].set_axis(labels, axis="columns"), colours)
    ax.set_xlabel(translate(step))


def draw_summaries(table: pd.DataFrame, above: Axes, below: Axes, step: str) -> None:
    events = table[table["summaries"] > 0]
    peaks = table.set_index("turn")["sent_peak"].reindex(range(table["turn"].min(), table["turn"].max() + 1))
    above.plot(peaks.index, peaks, color=SENT, linewidth=1.7)
    for turn in events["turn"]:
        above.axvline(turn, color=SUMMARY, linewidth=0.9, linestyle=":")
    if step == "turn":
        title = translate("The largest request of each turn, with a dotted line at each summary")
    else:
        title = translate("Each request, with a dotted line at each summary")
    turn_axes(above, f"{title}: {short(table['run'].iloc[0])}", translate("tokens"))
    width = max(0.6, len(table) / 110)
    read, unknown = events["read"].to_numpy(dtype=float, na_value=0), events["read"].isna().any()
    below.bar(
        events["turn"],
        read,
        width,
        color=SUMMARY,
        label=translate("read: unknown") if unknown else translate("read"),
    )
    below.bar(events["turn"], events["written"], width, bottom=read, color=INK, label=translate("written"))
    turn_axes(below, translate("What the summarizer's own calls cost"), translate("tokens"))
    below.set_xlabel(translate(step))
    if len(events):
        legend_above(below, ncols=2)
    else:
        below.set_ylim(0, 1)
        below.text(
            0.5, 0.5, translate("The summarizer was never called."), transform=below.transAxes, ha="center"
        )
