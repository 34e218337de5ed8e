"""The public plots: each reads the table of some runs, and draws it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from statelab.compare.recorded import kept
from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.views.errors import nothing_recorded
from statelab.views.facts import add_key, draw_kept
from statelab.views.growth import MEASURES, draw_growth
from statelab.views.requests import draw_composition, draw_summaries
from statelab.views.sources import Source, name_of, sources
from statelab.views.style import legend_above, mark_gaps, picture
from statelab.views.tables import composition, gap_turns, summaries, tradeoffs, trends
from statelab.views.tradeoff import draw_tradeoff


def _require_rows(table: pd.DataFrame, runs: Sequence[Source]) -> pd.DataFrame:
    if table.empty and gap_turns(runs):
        raise StatelabError(
            f"No request of {name_of(runs[0])!r} was recorded in full.", "diagnose() gives the cause."
        )
    if table.empty:
        raise nothing_recorded([name_of(run) for run in runs])
    return table


def plot_growth(
    *runs: Any, show: str | Sequence[str] = ("sent", "state", "stored"), thread_id: str | None = None
) -> Figure:
    """A panel for each measure in `show` that the runs have, and a line for each run.

    The measures are "sent", "state" and "stored"; "peak", the largest request of a turn; "total", all
    the tokens sent so far; "wire", what the client sent before the provider added what it holds; and "duration".
    """
    names = [show] if isinstance(show, str) else list(show)
    if not names or not set(names) <= MEASURES.keys():
        raise StatelabError(f"show={show!r} must name some of: {', '.join(MEASURES)}.")
    found = sources(runs, thread_id)
    table, gaps = _require_rows(trends(found), found), gap_turns(found)
    measures = [MEASURES[name] for name in names if gaps or table[MEASURES[name].column].notna().any()]
    if not measures:
        raise StatelabError(
            f"These runs have no {show!r}.",
            'To measure "state", use record(). "stored" also needs a database, and "wire" needs an endpoint.',
        )
    last = table.groupby("run", sort=False).last(skipna=not gaps)
    alt = " ".join(
        f"{m.title}; at the last turn, in {m.unit}: "
        + ", ".join(f"{run} {value:,.0f}" for run, value in last[m.column].dropna().items())
        + "."
        for m in measures
    )
    with picture(f"Line charts by turn. {alt}", 1.3 + 1.9 * len(measures)) as figure:
        axes = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
        for measure, ax in zip(measures, axes, strict=True):
            draw_growth(table, measure, ax)
        axes[-1].set_xlabel("turn")
        if marks := axes[0].get_legend_handles_labels()[0]:
            legend_above(axes[0], handles=marks[:1])
        mark_gaps(figure, gaps)
        figure.align_ylabels()
    return figure


def plot_requests(run: Any, *, thread_id: str | None = None) -> Figure:
    """Each turn's largest request, split into system prompt, tools, summary, dialogue and tool results."""
    [run] = sources([run], thread_id)
    table = _require_rows(composition(run), [run])
    last = table.iloc[-1]
    alt = (
        f"Stacked chart of what the requests of {name_of(run)} are made of, by turn. The last has "
        f"{last['dialogue_tokens']:,} tokens of dialogue, {last['tool_tokens']:,} of tool results "
        f"and {last['summary_tokens']:,} of summary."
    )
    with picture(alt, 3.4) as figure:
        draw_composition(table, figure.subplots())
        mark_gaps(figure, gap_turns([run]))
    return figure


def plot_summaries(run: Any, *, thread_id: str | None = None) -> Figure:
    """When summaries were written, what they did to the requests, and what they cost."""
    [run] = sources([run], thread_id)
    table = _require_rows(summaries(run), [run])
    alt = (
        f"The size of the requests of {name_of(run)} by turn, above a bar for each of its {table['summaries'].sum()} "
        f"summaries, which read {table['read'].sum():,} tokens and wrote {table['written'].sum():,}."
    )
    with picture(alt, 4.6) as figure:
        draw_summaries(table, *figure.subplots(2, sharex=True, height_ratios=[3, 2]))
        mark_gaps(figure, gap_turns([run]))
        figure.align_ylabels()
    return figure


def plot_kept(conversation: Conversation, *runs: str) -> Figure:
    """A map for each run of which of the conversation's facts were in the request at which turn."""
    table = kept(conversation, *runs).fillna({"thread_id": ""})
    maps = [rows for _, rows in table.groupby(["run", "thread_id"], sort=False)]
    if len(maps) > len(runs):
        raise StatelabError("plot_kept() needs runs that played this conversation alone, on one thread.")
    if not maps:
        _require_rows(composition(runs[0]), runs)
        with picture("No facts to map.", 0.8) as figure:
            figure.text(
                0.02, 0.5, "No fact to follow: these turns use no name, number or id from an earlier one."
            )
        return figure
    scores = table[table["needed"]].groupby("run", sort=False)["kept"].agg(["sum", "size"])
    alt = "Maps of which fact is in the request at which turn. Kept when needed: " + ", ".join(
        f"{run} {there} of {needed}" for run, there, needed in scores.itertuples()
    )
    with picture(alt + ".", 0.8 + len(maps) * (0.45 + 0.17 * max(table["fact"].nunique(), 4))) as figure:
        axes = figure.subplots(len(maps), sharex=True, squeeze=False)[:, 0]
        for rows, ax in zip(maps, axes, strict=True):
            draw_kept(rows, ax)
        axes[-1].set(xlabel="turn", xlim=(0.5, table["turn"].max() + 0.5))
        add_key(figure)
        mark_gaps(figure, gap_turns(runs))
    return figure


def plot_tradeoff(comparison: pd.DataFrame, cached: bool = False) -> Figure:
    """Cost against facts kept for the rows of compare(), with the best trade-offs circled.

    Budgets of one strategy are joined by a line. With `cached`, the cost is the bill, with prefix caching.
    """
    if not isinstance(comparison, pd.DataFrame) or "bill" not in comparison or comparison.empty:
        raise StatelabError("plot_tradeoff() takes the table that compare() returns.")
    table = tradeoffs(comparison.reset_index(drop="strategy" in comparison), cached)
    title = "Facts kept against " + ("the bill, with prefix caching" if cached else "tokens sent")
    best = ", ".join(
        f"{row.strategy} keeps {row.share:.0%} for "
        + (f"${row.cost:,.2f}" if cached else f"{row.cost:,} tokens")
        for row in table[table["best"]].sort_values("cost").itertuples()
    )
    alt = f"{title}. The best trade-offs: {best or 'none'}."
    if not comparison["probes"].any():
        alt = "Bars of cost alone: these conversations need no earlier fact."
    with picture(alt, 4.2) as figure:
        draw_tradeoff(table, figure.subplots(), title, cached)
    return figure
