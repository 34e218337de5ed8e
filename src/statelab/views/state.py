"""Drawing what the state is made of, and which agent stored the bytes."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from statelab.language import translate
from statelab.views.style import GREY, SERIES, STATE, STORED, stack, turn_axes
from statelab.words import short

_MOST_PARTS = 5


def largest_parts(table: pd.DataFrame, first: str) -> pd.DataFrame:
    """A table with a column for each part: `first`, the largest few, and then the sum of the others."""
    table = table.loc[:, table.any()]
    names = sorted(table.columns, key=lambda name: (name != first, -table[name].max()))
    if len(names) <= _MOST_PARTS + 1:
        return table[names]
    others = (
        table[names[_MOST_PARTS:]]
        .sum(axis="columns")
        .rename(translate("{count} others", count=len(names) - _MOST_PARTS))
    )
    return pd.concat([table[names[:_MOST_PARTS]], others], axis="columns")


def _draw(table: pd.DataFrame, ax: Axes, colours: Sequence[str]) -> None:
    last = table.iloc[-1]
    labels = [f"{short(name, 22)}, {last[name] / (last.sum() or 1):.0%}" for name in table.columns]
    stack(ax, table.set_axis(labels, axis="columns"), [*colours[:_MOST_PARTS], GREY])


def draw_fields(table: pd.DataFrame, ax: Axes, step: str) -> None:
    title = translate(
        "State: its fields after each {step}, and their shares at the end", step=translate(step)
    )
    turn_axes(ax, title, translate("tokens"))
    _draw(table, ax, [STATE, *SERIES[1:]])


def draw_agents(table: pd.DataFrame, ax: Axes) -> None:
    turn_axes(
        ax,
        translate("Stored: all that each agent has saved, and their shares at the end"),
        translate("bytes"),
    )
    _draw(table, ax, [STORED, *reversed(SERIES[:4])])
