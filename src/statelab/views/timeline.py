"""Drawing a drill as a timeline, with a lane for each worker."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statelab.drills.run import events
from statelab.views.style import FAULT, GREY, INK, SENT, STORED, picture
from statelab.words import short

_MARKS = {
    "request": (">", INK),
    "model": ("o", SENT),
    "reply": ("<", INK),
    "payment": ("D", STORED),
    "duplicate": ("d", GREY),
    "wait": ("s", GREY),
    "kill": ("X", FAULT),
}
_OVER_LANES = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def draw_timeline(table: pd.DataFrame, ax: Axes) -> None:
    lanes = sorted(table["lane"].unique())
    # A row has one event, so its label may cross the lanes to its right. The last lane gets half the figure.
    width = 2 * max(1, len(lanes) - 1)
    for place, lane in enumerate(lanes):
        own = table[table["lane"] == lane]
        end = own.index[-1] if own["kind"].iloc[-1] == "kill" else len(table) - 0.5
        ax.plot([place, place], [-0.7, end], color="#CCCCCC", linewidth=2, zorder=1)
    for row in table.itertuples():
        (marker, colour), place = _MARKS[row.kind], lanes.index(row.lane)
        ax.plot(place, row.Index, marker, color=colour, ms=9 if row.kind == "kill" else 7)
        style = {"color": colour if row.kind in ("kill", "payment") else INK, "fontsize": 8.5, "va": "center"}
        ax.text(place + width / 43, row.Index, short(row.text, 52), style, bbox=_OVER_LANES)
    elapsed = (table["happened_at"] - table["happened_at"].iloc[0]).dt.total_seconds()
    ax.set_yticks(table.index, [f"{seconds:.2f}" for seconds in elapsed], fontsize=8, color=GREY)
    ax.set_xticks(range(len(lanes)), [f"worker {lane}" for lane in lanes], ha="left")
    ax.set(xlim=(-0.03 * width, width), ylim=(len(table) - 0.5, -0.7), ylabel="seconds")
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)


def plot_drill(run: str) -> Figure:
    """The events of one drill from top to bottom. `run` comes from the table that drill() returns."""
    table = events(run)
    first = table.iloc[0]
    title = f"{short(first['worker'], 50)}, {first['drill']}: {first['outcome']}"
    with picture(
        f"A timeline with a lane for each worker. {title}. {first['evidence']}", 1.2 + 0.25 * len(table)
    ) as figure:
        draw_timeline(table, ax := figure.subplots())
        ax.set_title(f"{title}\n{textwrap.fill(first['evidence'], 95)}", fontsize=10, pad=8)
    return figure
