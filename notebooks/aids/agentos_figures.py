"""The figures of lesson 12: a trace, and who may do what."""

import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pandas as pd
from matplotlib.patches import Rectangle

from aids.figures import grid_axes
from statelab.course.kit import GREY, INK, SENT, TOOL, Picture, picture, short, translate

Json = dict[str, Any]
_KINDS = {"LLM": (translate("model call"), SENT), "TOOL": (translate("tool call"), TOOL)}


def _spans(nodes: list[Json], depth: int = 0) -> Iterator[tuple[int, Json]]:
    for node in sorted(nodes, key=lambda node: datetime.fromisoformat(node["start_time"])):
        yield depth, node
        yield from _spans(node.get("spans") or [], depth + 1)


def plot_trace(trace: Json) -> Picture:
    """Draw what GET /traces/{id} returns, with a bar for each span."""
    spans = list(_spans(trace["tree"]))
    began = datetime.fromisoformat(spans[0][1]["start_time"])
    alt = translate(
        "A timeline of one run's {count} spans: {names}.",
        count=len(spans),
        names=", ".join((span["name"] for _, span in spans)),
    )
    with picture(alt, 1.2 + 0.36 * len(spans)) as figure:
        ax = figure.subplots()
        for row, (_, span) in enumerate(spans):
            start, end = (
                (datetime.fromisoformat(span[key]) - began).total_seconds() * 1000
                for key in ("start_time", "end_time")
            )
            kind, colour = _KINDS.get(span["type"], (translate("whole run"), GREY))
            bar = ax.barh(row, end - start, left=start, height=0.6, color=colour)
            ax.bar_label(bar, [f"{kind}, {end - start:.0f} ms"], padding=4, fontsize=9)
        ax.set_yticks(range(len(spans)), [short(span["name"], 34) for _, span in spans])
        ax.set(
            title=translate("One run, as its trace recorded it"),
            xlabel=translate("milliseconds since the run began"),
        )
        ax.set_xlim(0, ax.get_xlim()[1] * 1.22)
        ax.invert_yaxis()
        ax.tick_params(axis="y", length=0)
        ax.grid(axis="x")
    return figure


def plot_access(tables: dict[str, pd.DataFrame]) -> Picture:
    """A panel for each table of status codes, which has a row for each request and a column for each caller."""
    words = {401: translate("no login"), 403: translate("forbidden"), 404: translate("not found")}
    nobody = translate("nobody")
    alt = (
        translate("Grids of HTTP statuses by request and caller.")
        + " "
        + " ".join(
            f"{title}: "
            + "; ".join(
                translate(
                    "{request} is open to {callers}",
                    request=request,
                    callers=", ".join(row.index[row < 300]) or nobody,
                )
                for request, row in table.iterrows()
            )
            + "."
            for title, table in tables.items()
        )
    )
    rows = max(map(len, tables.values()))
    with picture(alt, 1.2 + 0.5 * rows) as figure:
        figure.suptitle(translate("What the server answers to each caller"), x=0.01, ha="left")
        axes = figure.subplots(1, len(tables), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.08})[0]
        for ax, (title, table) in zip(axes, tables.items(), strict=True):
            for y, (_, row) in enumerate(table.iterrows()):
                for x, status in enumerate(row):
                    fill, ink = ("#44546A", "white") if status < 300 else ("#EEEEEE", INK)
                    ax.add_patch(Rectangle((x - 0.47, y - 0.45), 0.94, 0.9, color=fill, lw=0))
                    word = translate("allowed") if status < 300 else words.get(status, translate("error"))
                    label = f"{status}\n{textwrap.fill(word, 10)}"
                    ax.text(x, y, label, ha="center", va="center", fontsize=9, color=ink)
            grid_axes(ax, table.columns, table.index)
            ax.set_title(title, fontweight="bold", fontsize=10)
    return figure
