"""The table of findings. A notebook shows it as whole sentences, which pandas would cut short."""

from typing import Any

import pandas as pd

from statelab.markup import template

_NEEDED = {"code", "severity", "where", "why", "fix", "lesson"}
_CARDS = template("""
{% set colours = {"error": "#D55E00", "warning": "#E69F00"} %}
<div class="tex2jax_ignore mathjax_ignore">
{% for rows in groups %}
{% set first = rows[0] %}
<div style="border-left:4px solid {{ colours.get(first.severity, '#8A8A8A') }};padding:.2em .8em;margin:.6em 0;
overflow-wrap:anywhere"><b>{{ first.code }}</b> ({{ first.severity }})
<ul style="margin:.3em 0">
{% for row in rows[:10] %}
<li><i>{{ row.where }}.</i> {{ row.why }}</li>
{% endfor %}
{% if rows[10:] %}<li>And {{ rows[10:] | length | counted("more row") }}.</li>{% endif %}
</ul>
<b>Fix:</b> {% for part in first.fix.split("`") %}
{% if loop.index is even %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %} <a
href="{{ first.lesson }}.ipynb">Lesson {{ first.lesson[:2] }}</a>
{% if first.fix_code %}
<details{{ " open" if groups | length <= 3 }}><summary style="cursor:pointer">The code for this fix</summary>
<pre style="margin:.5em 0;padding:.5em .7em;background:rgba(128,128,128,.12);white-space:pre;overflow-x:auto">
{{- first.fix_code }}</pre></details>
{% endif %}
</div>
{% else %}
No findings.
{% endfor %}
<div style="opacity:.75">{{ examined }}</div></div>
""")


class Findings(pd.DataFrame):  # type: ignore[misc]
    @property
    def _constructor(self) -> type:
        return Findings

    def __repr__(self) -> str:
        if not set(self.columns) >= _NEEDED:
            return str(super().__repr__())
        paragraphs = []
        for rows in self._groups():
            first = rows[0]
            cases = [f"{row.severity}: {row.code} at {row.where}\n  {row.why}" for row in rows]
            source = (
                [f"```python\n{first.fix_code}\n```"] if first.fix_code else []
            )  # not indented, to be copied
            paragraphs.append(
                "\n".join([*cases, f"  Fix: {first.fix}", *source, f"  Lesson: {first.lesson}"])
            )
        return "\n\n".join([*(paragraphs or ["No findings."]), self.attrs.get("examined", "")]).strip()

    def _repr_html_(self) -> str:
        if not set(self.columns) >= _NEEDED:
            return str(super()._repr_html_())
        return str(_CARDS(groups=self._groups(), examined=self.attrs.get("examined", "")))

    def _groups(self) -> list[list[Any]]:
        """The rows of each card: those of one severity and code that have the same advice.

        Cards with the same severity and code are next to each other.
        """
        table = self if "fix_code" in self.columns else self.assign(fix_code="")
        groups = table.groupby(["severity", "code", "fix", "fix_code"], sort=False)
        cards = [list(rows.itertuples()) for _, rows in groups]
        kinds = [(rows[0].severity, rows[0].code) for rows in cards]
        return sorted(cards, key=lambda rows: kinds.index((rows[0].severity, rows[0].code)))
