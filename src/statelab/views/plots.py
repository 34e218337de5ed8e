"""The public plots: each reads the table of some runs, and draws it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statelab.compare.recorded import kept
from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.language import translatable, translate
from statelab.run.by_call import one_turn_per_call
from statelab.views.errors import nothing_recorded
from statelab.views.facts import add_key, draw_kept
from statelab.views.growth import BY_TURN_ONLY, MEASURES, draw_growth
from statelab.views.requests import draw_composition, draw_summaries
from statelab.views.sources import Source, as_run, name_of, sources
from statelab.views.state import draw_agents, draw_fields, largest_parts
from statelab.views.style import Picture, mark_gaps, picture
from statelab.views.tables import (
    agent_bytes,
    composition,
    gap_turns,
    state_fields,
    summaries,
    tradeoffs,
    trends,
)
from statelab.views.tradeoff import draw_tradeoff

_FEWEST_CALLS, _CALLS_PER_TURN = 10, 4  # from these on, the x axis counts model calls


def _require_rows(table: pd.DataFrame, runs: Sequence[Source]) -> pd.DataFrame:
    if table.empty and gap_turns(runs):
        raise StatelabError(
            f"No request of {name_of(runs[0])!r} was recorded in full.", "diagnose() gives the cause."
        )
    if table.empty:
        raise nothing_recorded([name_of(run) for run in runs])
    return table


def _x_axis(runs: Sequence[Source], by: str | None) -> tuple[str, Sequence[Source]]:
    """What the x axis counts, and the runs divided that way. By default it is calls if turns would hide the growth."""
    if by not in (None, "turn", "call"):
        raise StatelabError(f'by={by!r} must be "turn" or "call".')
    if by is None:
        calls = trends(runs)["calls"]
        by = "call" if calls.sum() >= max(_FEWEST_CALLS, _CALLS_PER_TURN * len(calls)) else "turn"
    if by == "turn":
        return translatable("turn"), runs
    return translatable("model call"), [one_turn_per_call(as_run(run)) for run in runs]


def plot_growth(
    *runs: Any,
    show: str | Sequence[str] = ("sent", "state", "stored"),
    thread_id: str | None = None,
    by: str | None = None,
) -> Figure:
    """A panel for each measure in `show` that the runs have, and a line for each run.

    The measures are "sent", "state" and "stored"; "peak", the largest request of a turn; "total", all
    the tokens sent so far; "wire", what the client sent before the provider added what it holds; and "duration".
    `by` is "turn" or "call". By default it is "call" for an agent that makes many model calls in a turn.
    """
    names = [show] if isinstance(show, str) else list(show)
    if not names or not set(names) <= MEASURES.keys():
        raise StatelabError(f"show={show!r} must name some of: {', '.join(MEASURES)}.")
    found = sources(runs, thread_id)
    step, divided = _x_axis(found, by)
    views = {"turn": found, step: divided}
    tables = {each: _require_rows(trends(views[each]), found) for each in views}
    gaps = {each: gap_turns(views[each]) for each in views}
    panels = [(MEASURES[name], "turn" if name in BY_TURN_ONLY else step) for name in names]
    panels = [(m, each) for m, each in panels if gaps[each] or tables[each][m.column].notna().any()]
    if not all(isinstance(run, str) or run.has.requests for run in found):
        panels = [(m._replace(assumed=True), each) for m, each in panels]
    if not panels:
        raise StatelabError(
            f"These runs have no {show!r}.",
            'To measure "state", use record(). "stored" also needs a database, and "wire" needs an endpoint.',
        )
    last = {each: tables[each].groupby("run", sort=False).last(skipna=not gaps[each]) for each in views}
    alt = " ".join(
        translate(
            "{title}; at the last {step}, in {unit}: {values}.",
            title=m.title(each),
            step=translate(each),
            unit=m.unit,
            values=", ".join(f"{run} {value:,.0f}" for run, value in last[each][m.column].dropna().items()),
        )
        for m, each in panels
    )
    kind = translate("Line charts by {step}.", step=translate(step))
    with picture(f"{kind} {alt}", 1.3 + 1.9 * len(panels)) as figure:
        _draw_panels(
            figure, [(each, partial(draw_growth, tables[each], m, step=each)) for m, each in panels], gaps
        )
        handles, labels = figure.axes[0].get_legend_handles_labels()
        if marks := dict(zip(labels[::-1], handles[::-1], strict=True)):
            figure.legend(marks.values(), marks, loc="outside upper right", ncols=2, fontsize=9, borderpad=0)
    return figure


def plot_state(run: Any, *, thread_id: str | None = None, by: str | None = None) -> Figure:
    """The state by field, and the bytes stored by agent. Without `thread_id`, the threads are added up."""
    [run] = sources([run], thread_id)
    step, [divided] = _x_axis([run], by)
    fields, agents = largest_parts(state_fields(divided), "messages"), largest_parts(agent_bytes(run), "main")
    if fields.empty and agents.empty:
        raise StatelabError(
            f"{name_of(run)!r} has no state and no stored bytes.",
            "Give a run that record() made, or a checkpoint database. plot_requests() shows what was sent.",
        )
    alt = " ".join(
        f"{what} " + ", ".join(f"{name} {size:,}" for name, size in table.iloc[-1].items()) + "."
        for what, table in (
            (translate("Tokens in the state at the end:"), fields),
            (translate("Bytes stored at the end:"), agents),
        )
        if not table.empty
    )
    panels = [] if fields.empty else [(step, partial(draw_fields, fields, step=step))]
    panels += [] if agents.empty else [("turn", partial(draw_agents, agents))]
    kind = translate("Stacked charts of {run}.", run=name_of(run))
    with picture(f"{kind} {alt}", 0.6 + 2.5 * len(panels)) as figure:
        _draw_panels(figure, panels, {"turn": gap_turns([run]), step: gap_turns([divided])})
    return figure


def _draw_panels(
    figure: Picture, panels: Sequence[tuple[str, Callable[[Axes], None]]], gaps: Mapping[str, Sequence[int]]
) -> None:
    """Each panel is what its x axis counts, and a function that draws it. Panels that count the same share the axis."""
    steps = [step for step, _ in panels]
    axes = figure.subplots(len(panels), sharex=len(set(steps)) == 1, squeeze=False)[:, 0]
    for (step, draw), ax, step_below in zip(panels, axes, [*steps[1:], None], strict=True):
        draw(ax)
        ax.set_xlabel("" if step == step_below else translate(step))
    for step in dict.fromkeys(steps):
        mark_gaps(
            figure, gaps[step], [ax for ax, each in zip(axes, steps, strict=True) if each == step], step
        )
    figure.align_ylabels()


def plot_requests(run: Any, *, thread_id: str | None = None, by: str | None = None) -> Figure:
    """Each turn's largest request, split into system prompt, tools, summary, dialogue and tool results."""
    step, [run] = _x_axis(sources([run], thread_id), by)
    table = _require_rows(composition(run), [run])
    last = table.iloc[-1]
    alt = translate(
        "Stacked chart of what the requests of {run} are made of, by {step}. The last has {dialogue:,} tokens of "
        "dialogue, {results:,} of tool results, {definitions:,} of tool definitions and {summary:,} of summary.",
        run=name_of(run),
        step=translate(step),
        dialogue=last["dialogue_tokens"],
        results=last["tool_tokens"],
        definitions=last["schema_tokens"],
        summary=last["summary_tokens"],
    )
    with picture(alt, 3.4) as figure:
        draw_composition(table, figure.subplots(), step)
        mark_gaps(figure, gap_turns([run]), step=step)
    return figure


def plot_summaries(run: Any, *, thread_id: str | None = None, by: str | None = None) -> Figure:
    """When summaries were written, what they did to the requests, and what they cost."""
    step, [run] = _x_axis(sources([run], thread_id), by)
    table = _require_rows(summaries(run), [run])
    read = translate("an unknown number of") if table["read"].isna().any() else f"{table['read'].sum():,}"
    alt = translate(
        "The size of the requests of {run} by {step}, above a bar for each of its {count} summaries, "
        "which read {read} tokens and wrote {written:,}.",
        run=name_of(run),
        step=translate(step),
        count=table["summaries"].sum(),
        read=read,
        written=table["written"].sum(),
    )
    with picture(alt, 4.6) as figure:
        above, below = figure.subplots(2, sharex=True, height_ratios=[3, 2])
        draw_summaries(table, above, below, step)
        mark_gaps(figure, gap_turns([run]), step=step)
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
        with picture(translate("No facts to map."), 0.8) as figure:
            figure.text(
                0.02,
                0.5,
                translate("No fact to follow: these turns use no name, number or id from an earlier one."),
            )
        return figure
    scores = table[table["needed"]].groupby("run", sort=False)["kept"].agg(["sum", "size"])
    shares = ", ".join(
        translate("{run} {there} of {needed}", run=run, there=there, needed=needed)
        for run, there, needed in scores.itertuples()
    )
    alt = translate(
        "Maps of which fact is in the request at which turn. Kept when needed: {shares}.", shares=shares
    )
    with picture(alt, 0.8 + len(maps) * (0.45 + 0.17 * max(table["fact"].nunique(), 4))) as figure:
        axes = figure.subplots(len(maps), sharex=True, squeeze=False)[:, 0]
        for rows, ax in zip(maps, axes, strict=True):
            draw_kept(rows, ax)
        axes[-1].set(xlabel=translate("turn"), xlim=(0.5, table["turn"].max() + 0.5))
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
    if cached:
        title = translate("Facts kept against the bill, with prefix caching")
        keeps = translatable("{strategy} keeps {share:.0%} for ${cost:,.2f}")
    else:
        title = translate("Facts kept against tokens sent")
        keeps = translatable("{strategy} keeps {share:.0%} for {cost:,} tokens")
    best = ", ".join(
        translate(keeps, strategy=row.strategy, share=row.share, cost=row.cost)
        for row in table[table["best"]].sort_values("cost").itertuples()
    )
    if best:
        alt = translate("{title}. The best trade-offs: {best}.", title=title, best=best)
    else:
        alt = translate("{title}. The best trade-offs: none.", title=title)
    if not comparison["probes"].any():
        alt = translate("Bars of cost alone: these conversations need no earlier fact.")
    with picture(alt, 4.2) as figure:
        draw_tradeoff(table, figure.subplots(), title, cached)
    return figure
