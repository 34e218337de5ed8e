"""The colours, axes and labels that all figures share."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from statelab.database.deltas import spans
from statelab.language import translatable, translate
from statelab.markup import template

# From the Okabe-Ito palette, which readers with any common colour blindness can tell apart.
SENT, STATE, STORED, KEPT = "#0072B2", "#009E73", "#D55E00", "#56B4E9"
FAULT = "#B2182B"
SUMMARY, TOOL, LOST, INK, GREY = "#CC79A7", "#E69F00", "#F3E9DC", "#222222", "#8A8A8A"
# For several runs, fields or agents in one plot. They are from Paul Tol's palettes, and none is a measure's colour.
SERIES = ("#332288", "#DDAA33", "#AA3377", "#33BBEE", "#555555", "#999933")

_RC: Any = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "text.parse_math": False,  # names come from users, so "$" must not start a formula
    "text.usetex": False,
}
_IMAGE = template('<img alt="{{ alt }}" src="data:image/png;base64,{{ png }}">')


class Picture(Figure):
    """A Figure that shows itself in a notebook, with alt text, and needs no pyplot."""

    alt = ""

    def __repr__(self) -> str:
        return f"<Figure: {self.alt}>"

    def png(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100, facecolor="white")
        return buffer.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png = b64encode(self.png()).decode()
        # JupyterLab gives an image its alt text only if it comes as HTML.
        tag = str(_IMAGE(alt=self.alt, png=png))
        return {"image/png": png, "text/html": tag}, {"image/png": {"alt": self.alt}}


@contextmanager
def picture(alt: str, height: float, width: float = 8.4) -> Iterator[Picture]:
    """A new figure. Draw inside the block, where the shared style applies."""
    with mpl.rc_context(_RC):
        figure = Picture(figsize=(width, height), layout="constrained")
        figure.alt = alt
        yield figure


def turn_ticks(ax: Axes) -> None:
    """Put the x axis's ticks at whole numbers."""
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def si_formatter() -> EngFormatter:
    """Writes 2000 as "2 k"."""
    return EngFormatter(sep=" ", usetex=False, useMathText=False)


def legend_above(ax: Axes, **options: Any) -> None:
    """Put the legend above the plot, to the right of its title."""
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.97), fontsize=9, borderpad=0, **options)


def turn_axes(ax: Axes, title: str, unit: str) -> None:
    """Set the title, grid and ticks of a plot that has turns on its x axis."""
    ax.set(title=title, ylabel=unit, ylim=(0, None))
    ax.grid(axis="y")
    turn_ticks(ax)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(si_formatter())


def mark_gaps(figure: Picture, turns: Sequence[int], axes: Sequence[Axes] = (), step: str = "turn") -> None:
    """Hatch the turns at which the recording has a gap, so that a missing value is not read as zero."""
    ranges = [(start - 0.5, stop - 0.5) for start, stop in spans(turns)]
    for ax in axes or figure.axes:
        for start, stop in ranges:
            ax.axvspan(start, stop, facecolor="none", edgecolor=GREY, hatch="//", linewidth=0, alpha=0.6)
        if turns:
            low, high = ax.get_xlim()
            ax.set_xlim(min(low, ranges[0][0]), max(high, ranges[-1][1]))
    if turns and not figure.get_suptitle():
        if step == "turn":
            wording = translatable("Hatched: gaps in the recording, at {count:,} of the turns.")
        else:
            wording = translatable("Hatched: gaps in the recording, at {count:,} of the model calls.")
        note = translate(wording, count=len(turns)) + " " + translate("diagnose() gives the cause.")
        figure.suptitle(note, x=0.01, ha="left", fontsize=9, color=FAULT)
        figure.alt += f" {note}"


def stack(ax: Axes, parts: pd.DataFrame, colours: Sequence[str]) -> None:
    """Stack the columns, each labelled with its name. The index is the turn, and a missing turn is left empty."""
    parts = parts.reindex(range(parts.index.min(), parts.index.max() + 1)).fillna(0)
    turns = parts.index.to_numpy()
    edges, below, ends = [*(turns - 0.5), turns[-1] + 0.5], 0.0 * turns, []
    for (label, column), colour in zip(parts.items(), colours, strict=False):
        if (part := column.to_numpy(dtype=float)).any():
            ax.stairs(below + part, edges, baseline=below, fill=True, color=colour, linewidth=0)
            last = part.nonzero()[0][-1]
            ends.append((turns[last] + 0.5, below[last] + part[last] / 2, label))
            below = below + part
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.05 * below.max() or 1))
    label_ends(ax, ends, gap=0.085)


def label_ends(ax: Axes, ends: Sequence[tuple[float, float, str]], gap: float = 0.105) -> None:
    """Label lines in the right margin, and join each label to the end of its line.

    Each of `ends` is (x, y, label). `gap` is the least distance between labels, as a share of the height.
    """
    low, high = ax.get_ylim()
    ordered = sorted(ends, key=lambda end: end[1])
    heights: list[float] = []
    for _, y, _ in ordered:
        heights.append(max((y - low) / (high - low), heights[-1] + gap if heights else 0.04))
    for rank, ((x, y, label), height) in enumerate(zip(ordered, heights, strict=True)):
        ax.annotate(
            label,
            (x, y),
            xytext=(1.01, min(height, 0.98 - gap * (len(ordered) - 1 - rank))),
            textcoords="axes fraction",
            va="center",
            fontsize=9,
            color=INK,
            annotation_clip=False,
            # Grey and finely dotted, so that it is not read as more of the data.
            arrowprops={
                "arrowstyle": "-",
                "color": GREY,
                "linewidth": 0.6,
                "linestyle": ":",
                "relpos": (0, 0.5),
            },
        )
