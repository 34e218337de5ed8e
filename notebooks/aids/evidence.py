"""Showing a run's findings beside the customers who complained, and a table of drills."""

import pandas as pd
from matplotlib.lines import Line2D

import statelab
from aids.figures import grid_axes
from aids.prose_table import Table, heading
from statelab.course.kit import GREY, INK, LOST, TOOL, Picture, picture, translatable, translate

_MARKS = {
    translatable("error"): ("X", "#8C2D19", 12),
    translatable("warning"): ("^", TOOL, 11),
    translatable("note"): ("o", GREY, 7),
}


def plot_evidence(run: str, findings: pd.DataFrame) -> Picture:
    """A column for each thread, named for its users, and a row for each code."""
    query = """
        select thread_id, list(distinct user_id order by user_id) as users
        from invocations where run = ? and user_id is not null group by thread_id order by min(started_at)
    """
    users = statelab.sql(query, [run])
    names = {row.thread_id: ", ".join(row.users).title() for row in users.itertuples()}
    found = findings.drop_duplicates(["thread_id", "code"])  # keeps the most severe, which comes first
    threads, codes = list(names), list(found["code"].unique())
    none = translate("none")
    lines = (f"{names[t]}: {', '.join(found.loc[found['thread_id'] == t, 'code']) or none}" for t in threads)
    with picture(
        translate("A grid of findings by thread. {lines}.", lines="; ".join(lines)), 1.4 + 0.32 * len(codes)
    ) as figure:
        ax = figure.subplots()
        for y in range(0, len(codes), 2):
            ax.axhspan(y - 0.5, y + 0.5, color=LOST, alpha=0.6, lw=0)
        for row in found[found["thread_id"].isin(threads)].itertuples():
            marker, colour, size = _MARKS[row.severity]
            ax.plot(threads.index(row.thread_id), codes.index(row.code), marker, color=colour, ms=size)
        grid_axes(ax, [f"{names[thread]}\n{thread}" for thread in threads], codes, color=INK)
        ax.grid(False)
        keys = [
            Line2D([], [], ls="", marker=m, color=c, ms=s - 2, label=translate(k))
            for k, (m, c, s) in _MARKS.items()
        ]
        figure.legend(handles=keys, loc="outside lower right", ncols=3, handletextpad=0)
        figure.suptitle(
            translate("What the diagnosis found in each thread of “{run}”", run=run), x=0.01, ha="left"
        )
    return figure


def drill_table(results: pd.DataFrame) -> Table:
    """Each drill's outcome, with its evidence in full."""
    rows = [
        [[("b", row.drill)], [("span", translate(row.outcome))], [("span", row.evidence)]]
        for row in results.itertuples()
    ]
    return Table([heading(translate("Drill"), translate("Outcome"), translate("Evidence")), *rows])
