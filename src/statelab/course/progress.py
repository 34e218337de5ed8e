"""Which exercises a learner has passed, and which comes next."""

from html import escape

import pandas as pd

from statelab.course.exercises import solutions
from statelab.database.queries import sql

_SIGNS = {"passed": "✓", "wrong": "✗", "not attempted": "○"}


class Progress(pd.DataFrame):  # type: ignore[misc]
    """A row for each exercise, which a notebook shows as a line for each lesson."""

    def _repr_html_(self) -> str:
        left = self[self["status"] != "passed"]
        summary = f"<b>{len(self) - len(left)} of {len(self)} exercises passed.</b> "
        for row in left[:1].itertuples():
            summary += f"Next: {escape(row.exercise)}, in {_link(row.lesson)}."
        lines = []
        for lesson, rows in self.groupby("lesson", sort=False):
            marks = [f"{_SIGNS[row.status]} {escape(row.exercise)}" for row in rows.itertuples()]
            cells = "".join(f'<td style="text-align:left">{cell}</td>' for cell in (_link(lesson), *marks))
            lines.append(f"<tr>{cells}</tr>")
        key = ", ".join(f"{sign} {status}" for status, sign in _SIGNS.items())
        return f"<p>{summary}</p><details><summary>By lesson ({key})</summary><table>{''.join(lines)}</table></details>"


def _link(lesson: str) -> str:
    return f'<a href="{escape(lesson)}.ipynb">{escape(lesson)}</a>'


def progress() -> pd.DataFrame:
    """A row for each exercise of the course, in order. Its `status` stays "passed" once a check has passed."""
    checked = sql(
        "SELECT exercise, min(status) AS status FROM checks GROUP BY exercise"
    )  # passed before wrong
    best = dict(checked.itertuples(index=False))
    rows = [
        (lesson, name, best.get(name, "not attempted"))
        for lesson, each in solutions().items()
        for name in each
    ]
    return Progress(rows, columns=["lesson", "exercise", "status"])
