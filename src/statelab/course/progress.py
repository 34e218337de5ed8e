"""Which exercises a learner has passed, and which comes next."""

import pandas as pd

from statelab.course.exercises import solutions
from statelab.database.queries import sql
from statelab.language import translatable, translate
from statelab.markup import template

_SIGNS = {translatable("passed"): "✓", translatable("wrong"): "✗", translatable("not attempted"): "○"}
_PROGRESS = template("""
{% macro link(lesson) %}<a href="{{ lesson }}.ipynb">{{ lesson }}</a>{% endmacro %}
{% set left = rows | rejectattr("status", "eq", "passed") | list %}
<p><b>{{ translate("{passed} of {total} exercises passed.",
  passed=rows | length - left | length, total=rows | length) }}</b>
{%- if left %} {{ translate("Next: {exercise}, in {lesson}.",
  exercise=left[0].exercise, lesson=link(left[0].lesson)) }}{% endif %}</p>
<details><summary>{{ translate("By lesson ({key})", key=key) }}</summary><table>
{% for lesson, exercises in rows | groupby("lesson") %}
<tr><td style="text-align:left">{{ link(lesson) }}</td>
{% for row in exercises %}<td style="text-align:left">{{ signs[row.status] }} {{ row.exercise }}</td>{% endfor %}</tr>
{% endfor %}
</table></details>
""")


class Progress(pd.DataFrame):  # type: ignore[misc]
    """A row for each exercise, which a notebook shows as a line for each lesson."""

    def _repr_html_(self) -> str:
        key = ", ".join(f"{sign} {translate(status)}" for status, sign in _SIGNS.items())
        return str(_PROGRESS(rows=self.to_dict("records"), signs=_SIGNS, key=key))


def progress() -> pd.DataFrame:
    """A row for each exercise of the course, in order. Its `status` stays "passed" once a check has passed."""
    # "passed" sorts before "wrong", so min() gives the best result.
    checked = sql("SELECT exercise, min(status) AS status FROM checks GROUP BY exercise")
    best = dict(checked.itertuples(index=False))
    rows = [
        (lesson, name, best.get(name, "not attempted"))
        for lesson, each in solutions().items()
        for name in each
    ]
    return Progress(rows, columns=["lesson", "exercise", "status"])
