"""A table whose cells hold sentences, which pandas would cut short and align to the right."""

from dataclasses import dataclass

from statelab.course.kit import template

Cell = list[tuple[str, str]]  # an HTML tag and a text for each line

_TABLE = template("""
<table class="tex2jax_ignore mathjax_ignore">
{% for row in rows %}{% set kind = "th" if loop.first else "td" %}
<tr>{% for cell in row %}<{{ kind }} style="text-align:left;vertical-align:top;line-height:1.4">
{%- for tag, text in cell %}<{{ tag }}>{{ text }}</{{ tag }}>{% if not loop.last %}<br>{% endif %}{% endfor -%}
</{{ kind }}>{% endfor %}</tr>
{% endfor %}
</table>
""")


@dataclass(frozen=True, repr=False)
class Table:
    """The first row is the heading."""

    rows: list[list[Cell]]

    def __repr__(self) -> str:
        return "\n".join(" | ".join(" ".join(text for _, text in cell) for cell in row) for row in self.rows)

    def _repr_html_(self) -> str:
        return _TABLE(rows=self.rows)


def heading(*titles: str) -> list[Cell]:
    return [[("span", title)] for title in titles]
