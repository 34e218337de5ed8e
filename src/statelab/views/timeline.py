"""Drawing a drill as a timeline, with a column for each worker."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statelab.drills.run import events
from statelab.language import translate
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
_LABEL_BACKGROUND = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def draw_timeline(table: pd.DataFrame, ax: Axes) -> None:
    workers = sorted(table["lane"].unique())
    # A row has one event, so its label may cross the columns to its right. The last column gets half the width.
    width = 2 * max(1, len(workers) - 1)
    for x, worker in enumerate(workers):
        its_events = table[table["lane"] == worker]
        end = its_events.index[-1] if its_events["kind"].iloc[-1] == "kill" else len(table) - 0.5
        ax.plot([x, x], [-0.7, end], color="#CCCCCC", linewidth=2, zorder=1)
    for row in table.itertuples():
        (marker, colour), x = _MARKS[row.kind], workers.index(row.lane)
        ax.plot(x, row.Index, marker, color=colour, ms=9 if row.kind == "kill" else 7)
        style = {"color": colour if row.kind in ("kill", "payment") else INK, "fontsize": 8.5, "va": "center"}
        ax.text(x + width / 43, row.Index, short(row.text, 52), style, bbox=_LABEL_BACKGROUND)
    elapsed = (table["happened_at"] - table["happened_at"].iloc[0]).dt.total_seconds()
    ax.set_yticks(table.index, [f"{seconds:.2f}" for seconds in elapsed], fontsize=8, color=GREY)
    ax.set_xticks(range(len(workers)), [translate("worker {name}", name=name) for name in workers], ha="left")
    ax.set(
        xlim=(-0.03 * width, width),
        ylim=(len(table) - 0.5, -0.7),
        ylabel=translate("seconds from the first event"),
    )
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)


def plot_drill(run: str) -> Figure:
    """The events of one drill from top to bottom. `run` comes from the table that drill() returns."""
    table = events(run)
    first = table.iloc[0]
    title = f"{short(first['worker'], 50)}, {first['drill']}: {translate(first['outcome'])}"
    kind = translate("A timeline with a column for each worker.")
    with picture(f"{kind} {title}. {first['evidence']}", 1.2 + 0.25 * len(table)) as figure:
        draw_timeline(table, ax := figure.subplots())
        ax.set_title(f"{title}\n{textwrap.fill(first['evidence'], 95)}", fontsize=10, pad=8)
    return figure
