"""The table of findings, which a notebook shows as whole sentences where pandas would cut them short."""

from html import escape

import pandas as pd

_COLOURS = {"error": "#D55E00", "warning": "#E69F00"}
_MOST_SHOWN = 10
_NEEDED = {"code", "severity", "where", "why", "fix", "lesson"}


class Findings(pd.DataFrame):  # type: ignore[misc]
    @property
    def _constructor(self) -> type:
        return Findings

    def __repr__(self) -> str:
        if not set(self.columns) >= _NEEDED:
            return str(super().__repr__())
        told = (
            f"{row.severity}: {row.code} at {row.where}\n  {row.why}\n  Fix: {row.fix}\n  Lesson: {row.lesson}"
            for row in self.itertuples()
        )
        return "\n\n".join([*(list(told) or ["No findings."]), self.attrs.get("examined", "")]).strip()

    def _repr_html_(self) -> str:
        if not set(self.columns) >= _NEEDED:
            return str(super()._repr_html_())
        cards = [_card(rows.astype(str)) for _, rows in self.groupby(["severity", "code"], sort=False)]
        examined = f'<div style="opacity:.75">{escape(self.attrs.get("examined", ""))}</div>'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{"".join(cards) or "No findings."}{examined}</div>'
        )


def _card(rows: pd.DataFrame) -> str:
    first = rows.iloc[0].map(escape)
    places = [f"<i>{escape(row.where)}.</i> {escape(row.why)}" for row in rows[:_MOST_SHOWN].itertuples()]
    places += [f"And {len(rows) - _MOST_SHOWN:,} more rows."] if len(rows) > _MOST_SHOWN else []
    return (
        f'<div style="border-left:4px solid {_COLOURS.get(first.severity, "#8A8A8A")};padding:.2em .8em;'
        f'margin:.6em 0;overflow-wrap:anywhere"><b>{first.code}</b> ({first.severity})'
        f'<ul style="margin:.3em 0">{"".join(f"<li>{place}</li>" for place in places)}</ul>'
        f'<b>Fix:</b> {first.fix} <a href="{first.lesson}.ipynb">Lesson {first.lesson[:2]}</a></div>'
    )
