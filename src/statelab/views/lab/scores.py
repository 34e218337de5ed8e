"""The lab's figure and table: what each strategy kept, and what it cost."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from statelab.language import translate
from statelab.markup import template
from statelab.views.lab.sweep import Trace
from statelab.views.style import INK, Picture, picture
from statelab.views.tables import tradeoffs
from statelab.views.tradeoff import draw_tradeoff

_CACHING = {True: translate("with prefix caching"), False: translate("without caching")}
_TABLE = template("""
{% macro share(part, whole) %}{{ translate("{part:,} of {whole:,}", part=part, whole=whole) }}{% endmacro %}
<div class="sl-scores" tabindex="0" role="region" aria-label="{{ translate("Scores") }}"><table>
<tr>
  <th>{{ translate("Strategy") }}</th><th>{{ translate("Facts kept") }}</th><th>{{ translate("Facts visible") }}</th>
  <th>{{ translate("Tokens sent") }}</th><th>{{ translate("Bill, {caching}", caching=caching) }}</th>
  <th>{{ translate("Invalid calls") }}</th><th>{{ translate("Calls without the user's message") }}</th>
</tr>
{% for row in rows %}
<tr>
  <td>{{ row.strategy }}</td>
  {% for number in (row.kept, row.visible) %}
  <td>{{ share(number, row.probes) if row.probes else translate("none needed") }}</td>
  {% endfor %}
  <td>{{ row.tokens_sent | commas }}</td>
  <td>${{ "{:,.4f}".format(row.bill) if row.bill >= 0.001 else "{:.6f}".format(row.bill) }}</td>
  {% for number in (row.invalid, row.no_request) %}
  <td>{{ share(number, row.calls) }}</td>
  {% endfor %}
</tr>
{% endfor %}
</table></div>
<p class="sl-quiet">
  {{ translate("A <b>fact</b>, or <b>probe</b>, is something said earlier that a later model call needs, "
    "such as an order id. It is <b>visible</b> if that call's request has it, and <b>kept</b> if the request "
    "also says what it is. An <b>invalid</b> call is one that a provider would refuse, such as a tool result "
    "without its tool call.") }}
</p>
<details>
  <summary>{{ translate("What was measured, and how the bill is estimated") }}</summary>
  <p class="sl-quiet">Measured: {{ about.measured }}. {{ about.assumed }}</p>
</details>
""")


def scores_table(traces: Sequence[Trace], cached: bool) -> Markup:
    rows = [trace.rows[cached] for trace in traces]
    return _TABLE(rows=rows, caching=_CACHING[cached], about=traces[0].rows[True])


def scores_figure(
    swept: Sequence[Trace], marked: Sequence[Trace], budget: int, cached: bool, offered: Sequence[str]
) -> Picture:
    """Facts kept against the bill. The axis is the same with and without caching, so that the points move."""

    def bills(traces: Sequence[Trace], with_cache: bool) -> Any:
        return tradeoffs(pd.DataFrame([trace.rows[with_cache] for trace in traces]), cached=True)

    title = translate(
        "Facts kept against the bill; squares mark a budget of {budget:,} tokens", budget=budget
    )
    unit = translate("estimated bill {caching}, in dollars", caching=_CACHING[cached])
    table, squares = bills(swept, cached), bills(marked, cached)
    with picture(translate("{title}. The table below has the numbers.", title=title), 3.8) as figure:
        draw_tradeoff(table, ax := figure.subplots(), title, True, offered, unit)
        if table["share"].notna().any():
            ax.plot(squares["cost"], squares["share"], "s", ms=17, mfc="none", color=INK, mew=1.6)
            costs = [*table["cost"], *bills(swept, not cached)["cost"]]
            ax.set_xlim(min(costs) / 1.9, max(costs) * 1.15)
    return figure
