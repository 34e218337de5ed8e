"""The figure of each request's cached and uncached tokens."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import statelab
from aids.long_runs import cache_use
from statelab.course.kit import INK, SENT, Picture, picture, translate, turn_axes

_CACHED = "#C6DFEF"  # a pale tint of the colour of what is sent
_EVENTS = {
    "changed": ("v", translate("an earlier message changed")),
    "expired": ("x", translate("the cache had expired")),
}


def _draw_calls(ax: Axes, calls: pd.DataFrame, top: float) -> None:
    size, edges = calls["cached"] + calls["uncached"], [0.5, *(calls.index + 0.5)]
    ax.stairs(calls["cached"], edges, fill=True, color=_CACHED, linewidth=0)
    ax.stairs(size, edges, baseline=calls["cached"], fill=True, color=SENT, linewidth=0)
    for level, (event, (marker, _)) in enumerate(_EVENTS.items(), 1):
        marked = size[calls[event]]
        ax.plot(marked.index, marked + 0.06 * level * top, marker, color=INK, markersize=4)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.2 * top))


def plot_cache(run: Any, *strategies: Any) -> Picture:
    """A panel for each strategy, all on one scale, with a bar for each request."""
    rows = list(statelab.compare(run, list(strategies), name="cache figure").itertuples())
    uses = [cache_use(run, strategy) for strategy in strategies]
    titles = [
        translate(
            "{strategy}: ${bill:.2f}, with {uncached:,} tokens not cached "
            "and {changed} of {requests} requests changed",
            strategy=row.strategy,
            bill=row.bill,
            uncached=calls["uncached"].sum(),
            changed=calls["changed"].sum(),
            requests=len(calls),
        )
        for row, calls in zip(rows, uses, strict=True)
    ]
    alt = translate("The cached and uncached tokens of each request. {titles}.", titles=". ".join(titles))
    with picture(alt, 1.2 + 1.7 * len(uses)) as figure:
        axes = figure.subplots(len(uses), sharex=True, squeeze=False)[:, 0]
        for ax, calls, title in zip(axes, uses, titles, strict=True):
            _draw_calls(ax, calls, max(row.tokens_peak for row in rows))
            turn_axes(ax, title, translate("tokens sent"))
        axes[-1].set_xlabel(translate("model call"))
        key = [
            Patch(color=_CACHED, label=translate("cached")),
            Patch(color=SENT, label=translate("not cached")),
        ]
        key += [
            Line2D([], [], marker=marker, linestyle="", color=INK, markersize=5, label=label)
            for event, (marker, label) in _EVENTS.items()
            if any(calls[event].any() for calls in uses)
        ]
        figure.legend(handles=key, loc="outside upper right", ncols=len(key), fontsize=9)
    return figure
