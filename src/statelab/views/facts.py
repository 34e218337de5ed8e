"""Drawing which fact is visible at which turn."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from statelab.language import translate
from statelab.views.style import FAULT, INK, KEPT, LOST, turn_ticks
from statelab.words import short

_NEEDED_MARKERS: dict[bool, dict[str, Any]] = {
    True: {"marker": "o", "color": INK, "ms": 5, "label": translate("needed, and there")},
    False: {"marker": "X", "color": FAULT, "ms": 7, "label": translate("needed, and gone")},
}


def draw_kept(table: pd.DataFrame, ax: Axes) -> None:
    """One thread of one run: a row for each fact, from the turn at which it was given."""
    facts, turns = list(table["fact"].unique()), range(1, table["turn"].max() + 1)
    grid = table.pivot(index="fact", columns="turn", values="kept").reindex(index=facts, columns=turns)
    extent = (0.5, len(turns) + 0.5, len(facts) - 0.5, -0.5)
    colours = ListedColormap([LOST, KEPT])
    ax.imshow(
        grid.astype(float), cmap=colours, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="none"
    )
    ax.hlines([row + 0.5 for row in range(len(facts))], *extent[:2], color="white", linewidth=2)
    needed = table[table["needed"]]
    for kept, rows in needed.groupby("kept"):
        positions = [facts.index(fact) for fact in rows["fact"]]
        ax.plot(rows["turn"], positions, linestyle="", clip_on=False, **_NEEDED_MARKERS[bool(kept)])
    ax.set_yticks(range(len(facts)), [short(fact, 26) for fact in facts], fontsize=8.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    turn_ticks(ax)
    run = short(table["run"].iloc[0])
    score = translate(
        "{kept} of {needed} facts kept when needed", kept=needed["kept"].sum(), needed=len(needed)
    )
    ax.set_title(f"{run}: {score}")


def add_key(figure: Figure) -> None:
    """Add the legend for `draw_kept`."""
    fills = [
        Patch(color=KEPT, label=translate("kept in the request")),
        Patch(color=LOST, label=translate("not kept")),
    ]
    marks = [Line2D([], [], linestyle="", **style) for style in _NEEDED_MARKERS.values()]
    figure.legend(handles=[*fills, *marks], loc="outside lower center", ncols=4, fontsize=9)
