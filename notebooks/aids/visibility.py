"""Lesson 01's views: a trace as a table, when tool calls ran, and who sees a value in each place."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from aids.figures import grid_axes
from statelab.course.kit import (
    GREY,
    INK,
    SENT,
    STATE,
    STORED,
    TOOL,
    Picture,
    picture,
    translatable,
    translate,
)

_OBSERVERS = {
    translatable("the model"): SENT,
    translatable("a tool"): TOOL,
    translatable("the checkpoint"): STORED,
    translatable("the next turn"): STATE,
}
_KINDS = {"llm": "model call", "chat_model": "model call", "tool": "tool call"}


def trace_table(root: Any, config: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each run of a trace, with those of the config's labels that it carries."""

    def rows(run: Any, depth: int) -> Iterator[dict[str, str]]:
        metadata = {key: run.metadata[key] for key in config.get("metadata", {}) if key in run.metadata}
        yield {
            "run": _KINDS.get(run.run_type, "step") if depth else "whole call",
            "name": run.name,
            "has our run_id": "yes" if run.id == config.get("run_id") else "no",
            "tags": ", ".join(tag for tag in run.tags if tag in config.get("tags", ())),
            "metadata": ", ".join(f"{key}={value}" for key, value in metadata.items()),
        }
        for child in sorted(run.child_runs, key=lambda child: child.start_time):
            yield from rows(child, depth + 1)

    return pd.DataFrame(rows(root, 0)).set_index("run").rename_axis(None)


def plot_overlap(timings: Mapping[int, Sequence[tuple[float, float]]]) -> Picture:
    """A bar for each tool call's (start, end), grouped by the max_concurrency that it ran under."""
    totals = {limit: max(end for _, end in spans) - min(spans)[0] for limit, spans in timings.items()}
    took = "; ".join(
        translate("{total:.1f} seconds with max_concurrency {limit}", total=total, limit=limit)
        for limit, total in totals.items()
    )
    with picture(translate("A timeline of tool calls. They took {took}.", took=took), 3.0) as figure:
        ax = figure.subplots()
        for row, (limit, spans) in enumerate(timings.items()):
            height = 0.76 / len(spans)
            for number, (start, end) in enumerate(sorted(spans)):
                y = row - 0.38 + height * (number + 0.5)
                ax.barh(y, end - start, height * 0.8, left=start - min(spans)[0], color=TOOL)
            ax.annotate(
                f"{totals[limit]:.1f} s", (totals[limit], y), (6, 0), textcoords="offset points", va="center"
            )
            if row:
                ax.axhline(row - 0.5, color=GREY, linewidth=0.5)
        ax.set_yticks(range(len(timings)), [f"max_concurrency = {limit}" for limit in timings])
        ax.tick_params(axis="y", length=0)
        ax.set(
            title=translate("When each tool call ran (one bar for each call)"),
            xlabel=translate("seconds since the first call began"),
            xlim=(0, max(totals.values()) * 1.1),
            ylim=(len(timings) - 0.5, -0.5),
        )
    return figure


def plot_visibility(seen: pd.DataFrame) -> Picture:
    """A grid of booleans: the place where a value was put (rows) by who found it (columns)."""
    shown = seen.rename(index=translate, columns=translate)
    nobody = translate("nobody")
    lines = [f"{place}: {', '.join(shown.columns[row]) or nobody}" for place, row in shown.iterrows()]
    alt = translate("A grid of who sees a value in each place. {places}.", places="; ".join(lines))
    with picture(alt, 3.6) as figure:
        ax = figure.subplots()
        groups = [str(place).split(":")[0] for place in seen.index]
        for y, (_, row) in enumerate(seen.iterrows()):
            for x, (who, found) in enumerate(row.items()):
                colour = _OBSERVERS.get(str(who), GREY)
                ax.barh(y, 0.94, 0.78, left=x - 0.47, color=colour if found else "#F2F2F2")
                ink = "#6B6B6B" if not found else INK if colour == TOOL else "white"
                style = {"color": ink, "weight": "bold" if found else "normal"}
                label = translate("found") if found else translate("not found")
                ax.text(x, y, label, ha="center", va="center", **style)
            if y and groups[y] != groups[y - 1]:
                ax.axhline(y - 0.5, xmin=-0.23, color=GREY, linewidth=0.7, clip_on=False, in_layout=False)
        grid_axes(ax, shown.columns, shown.index, fontsize=11)
        ax.set_title(translate("Who sees a value depends on where you put it"), pad=12)
    return figure
