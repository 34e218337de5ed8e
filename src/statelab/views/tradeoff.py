"""Drawing what strategies cost against what they keep."""

import re
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from statelab.language import translate
from statelab.views.style import FAULT, GREY, INK, si_formatter
from statelab.words import short

# Tol's muted palette, which is safe for colour blindness and differs from the colours of the measures.
_COLOURS = ["#332288", "#CC6677", "#117733", "#AA4499", "#999933", "#44AA99", "#882255", "#6699CC", GREY]
_MARKERS = "osD^vP*Xh"


def family(strategy: str) -> str:
    """A strategy's name without its budget: "trim" for "trim:2000"."""
    return re.sub(r":\d+$", "", strategy)


def _name_points(rows: pd.DataFrame, ax: Axes, offset: tuple[int, int], align: str) -> None:
    for row in rows.itertuples():
        name, point = short(row.strategy, 24), (row.cost, row.share)
        ax.annotate(name, point, offset, textcoords="offset points", ha=align, fontsize=8.5)


def draw_tradeoff(
    table: pd.DataFrame, ax: Axes, title: str, cached: bool, offered: Sequence[str] = (), unit: str = ""
) -> None:
    """Draw the table of tradeoffs(), with a line through the budgets of each strategy.

    Each of the `offered` strategies keeps its colour and marker, whichever of them are in the table.
    `unit` replaces the usual name of the cost on the x axis.
    """
    unit = unit or (
        translate("estimated bill, in dollars")
        if cached
        else translate("tokens sent to the model and the summarizer")
    )
    if table["share"].isna().all():
        ax.barh([short(name, 24) for name in table["strategy"]], table["cost"], color=GREY)
        ax.set(title=translate("Cost alone: these conversations need no earlier fact"), xlabel=unit)
        ax.invert_yaxis()
        return
    families = list(dict.fromkeys(map(family, [*offered, *table["strategy"]])))
    for name, rows in table.groupby(table["strategy"].map(family), sort=False):
        number = families.index(name)
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        label = short(name if len(rows) > 1 else rows["strategy"].iloc[0], 24)
        ax.plot(rows["cost"], rows["share"], marker=marker, ms=5, color=colour, linewidth=1.2, label=label)
        ax.vlines(rows["cost"], rows["low"], rows["high"], color=colour, linewidth=1, alpha=0.6)
    if table["low"].notna().any():
        ax.plot([], [], "|", ms=11, color=GREY, label=translate("95% interval"))
    if len(unusable := table[~table["usable"]]):
        ax.plot(
            unusable["cost"],
            unusable["share"],
            "x",
            ms=11,
            color=FAULT,
            label=translate("a provider would refuse it,\nor the user's message is lost"),
        )
    best = table[table["best"]].drop_duplicates(["cost", "share"]).sort_values("cost")
    ax.plot(
        best["cost"],
        best["share"],
        "o",
        ms=12,
        mfc="none",
        color=INK,
        mew=1,
        label=translate("best trade-offs"),
    )
    _name_points(best, ax, (-10, 7), "right")
    on_no_line = ~table["strategy"].map(family).duplicated(keep=False)
    _name_points(table[on_no_line & ~table["best"]], ax, (0, -18), "center")
    ax.set(
        title=title,
        xscale="log",
        xlabel=translate("{unit} (log scale)", unit=unit),
        ylabel=translate("facts kept"),
        ylim=(-0.04, 1.12),
    )
    ax.set_xlim(table["cost"].min() / 1.9, table["cost"].max() * 1.15)
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    narrow = table["cost"].max() < 3 * table["cost"].min()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7) if narrow else (1, 2, 5)))
    ax.xaxis.set_major_formatter("${x:,g}" if cached else si_formatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid()
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
