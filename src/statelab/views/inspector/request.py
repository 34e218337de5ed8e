"""The table of one request, with the messages that it lacks marked in the places that they would have."""

import json
from collections import Counter
from itertools import groupby
from math import ceil
from typing import NamedTuple

from markupsafe import Markup

from statelab.markup import template
from statelab.run.alignment import aligned_request
from statelab.run.history import Loss, MessageHistory
from statelab.run.model import Item
from statelab.views.inspector.fragments import (
    MAX_CHARACTERS,
    collapsed,
    entry,
    expandable,
    label,
    message_text,
    more,
    note,
    plain_list,
    size_of,
)
from statelab.words import counted, serialized

ROWS_PER_PAGE = 40
_MAX_MISSING_SHOWN = 12

_TABLE = template("""
<b class="sl-title">
  {% if not call.was_sent %}
  Never sent. The next request would start with: {{ size }}
  {% else %}
  The {{ "summarizer" if call.purpose == "summary" else "model" }}'s request
  {{- "" if has.requests else ", assumed" }}: {{ size }}
  {% endif %}
  {% if call.wire_tokens not in (none, call.tokens) %}
  ({{ call.wire_tokens | counted("token") }} on the wire, from the client)
  {% endif %}
  {{ losses | join(" ") }}
</b>
{% if call.was_sent and not has.requests %}
<p class="sl-quiet">
  This source lacks the real request. These are the saved messages that led to the reply.
  The agent may have left some out, or added a system prompt.
</p>
{% endif %}
{% if call.usage %}
<p class="sl-quiet">
  The provider counted {{ call.usage.input | counted("input token") }}
  {%- if call.usage.cached is not none %}, of which {{ call.usage.cached | commas }} came from its cache{% endif %}.
</p>
{% endif %}
{{ options }}
<div class="sl-request{{ " sl-from-end" if scroll_to_end }}" tabindex="0" role="region" aria-label="Request"><table>
<thead><tr><th>From</th><th>Message</th><th>Tokens</th></tr></thead>
{% for row in rows %}
  <tr class="{{ row.css_class }}">
    <td>{% if row.role %}<b>{{ row.role }}</b> {% endif %}{{ row.labels | join(" ") }}</td>
    <td class="sl-words">{{ row.content }}</td>
    <td class="sl-quiet">{{ row.tokens | commas if row.tokens is not none }}</td>
  </tr>
{% endfor %}
</table></div>
""")
_NO_CALL = template("""
<b class="sl-title">No model call at this step</b>
{% if tools %}<p class="sl-quiet">Tools run:</p>{{ tools }}{% endif %}
""")
_MISSING = template(
    'This request lacks {{ count | counted("message") }}. '
    "{% if matches %}{{ subject }} <mark>{{ search }}</mark>. {% endif %}"
    '{{ "It" if count == 1 else "Each" }} is missing because {{ cause }}.'
)


class Row(NamedTuple):
    """One message that was sent, or consecutive messages that are missing for the same reason."""

    ids: list[str]
    loss: Loss | None = None
    held: bool = False  # whether the provider added the message, from the history that it holds


class _TableRow(NamedTuple):
    content: str
    role: str | None = None
    labels: tuple[Markup, ...] = ()
    tokens: int | None = None
    css_class: str = ""


def request_rows(history: MessageHistory, index: int) -> list[Row]:
    if not (call := history.steps[index].call):
        return []
    held = {at for start, stop in call.held or () for at in range(start, stop)}
    rows: list[Row] = []
    sent = 0
    for loss, group in groupby(aligned_request(history, index), key=lambda pair: pair[1]):
        ids = [id_ for id_, _ in group]
        if loss:
            rows.append(Row(ids, loss))
        else:
            rows += [Row([id_], None, at in held) for at, id_ in enumerate(ids, sent)]
            sent += len(ids)
    return rows


def page_count(rows: list[Row]) -> int:
    return ceil(len(rows) / ROWS_PER_PAGE)


def page_of_loss(history: MessageHistory, rows: list[Row], search: str) -> int:
    """The page with the newest row that has the value. A row that was sent comes before one that is missing."""
    matches = [at for at, row in enumerate(rows) if _matching(history.items, row.ids, search)]
    sent = [at for at in matches if not rows[at].loss]
    return page_count(rows[(sent or matches)[-1] :]) if matches else 1


def request_table(
    history: MessageHistory, index: int, rows: list[Row], page: int = 1, search: str = "", whole: bool = False
) -> Markup:
    """One page of the step's `request_rows`. Page 1 has the newest messages. `whole` cuts no list short."""
    items, step = history.items, history.steps[index]
    if not (call := step.call):
        tools = [entry(tool.name, expandable(serialized(tool.arguments), search)) for tool in step.tools]
        return _NO_CALL(tools=plain_list(tools) if tools else None)
    stop = max(len(rows) - (page - 1) * ROWS_PER_PAGE, min(len(rows), ROWS_PER_PAGE))
    start = max(0, stop - ROWS_PER_PAGE)
    shown = [_table_row(items, row, search, whole) for row in rows[start:stop]]
    if start:
        shown.insert(0, _TableRow(note(f"{counted(start, 'earlier row')}: go to page {page + 1:,}, below.")))
    if stop < len(rows):
        shown.append(
            _TableRow(note(f"{counted(len(rows) - stop, 'later row')}, on the pages before this one."))
        )
    if call.reply_id:
        shown.append(_message(items[call.reply_id], search, (label("reply"),), "sl-reply"))
    if call.error:
        shown.append(_TableRow(expandable(call.error, search), labels=(label("error", "removed"),)))
    options = json.dumps(history.run.options(call), indent=1, ensure_ascii=False)
    return _TABLE(
        call=call,
        has=history.run.has,
        size=size_of(call),
        losses=_loss_labels(rows),
        options=collapsed("Settings and tool definitions", expandable(options, search, MAX_CHARACTERS))
        if call.options_id
        else "",
        scroll_to_end=not any(row.loss for row in rows[start:stop]),
        rows=shown,
    )


def _matching(items: dict[str, Item], ids: list[str], search: str) -> list[str]:
    return [id_ for id_ in ids if search.lower() in items[id_].text.lower()] if search else []


def _loss_labels(rows: list[Row]) -> list[Markup]:
    """Such as "4 dropped" and "2 cleared"."""
    counts: Counter[str] = Counter()
    for row in rows:
        if row.loss:
            counts[row.loss.how] += len(row.ids)
    return [label(f"{count:,} {how}", how) for how, count in counts.items()]


def _table_row(items: dict[str, Item], row: Row, search: str, whole: bool) -> _TableRow:
    if row.loss:
        return _missing_messages(items, row.ids, row.loss, search, whole)
    return _message(items[row.ids[0]], search, (label("held by provider", "read"),) if row.held else ())


def _message(item: Item, search: str, labels: tuple[Markup, ...], css_class: str = "") -> _TableRow:
    if item.kind == "summary":
        labels += (label("summary", "summarized"),)
    return _TableRow(expandable(message_text(item), search), item.role, labels, item.tokens, css_class)


def _missing_messages(
    items: dict[str, Item], ids: list[str], loss: Loss, search: str, whole: bool
) -> _TableRow:
    matches = _matching(items, ids, search)
    if len(matches) == 1:
        subject = "It has" if len(ids) == 1 else "One of them has"
    else:
        subject = f"{len(matches):,} of them have"
    explanation = _MISSING(count=len(ids), matches=matches, subject=subject, search=search, cause=loss.cause)
    examples = [items[id_] for id_ in (ids if whole else (matches or ids)[-_MAX_MISSING_SHOWN:])]
    rest = more(len(ids) - len(examples), "message") if len(examples) < len(ids) else ""
    messages = plain_list(
        entry(item.role, expandable(message_text(item), search, most=2000)) for item in examples
    )
    return _TableRow(
        collapsed(explanation, messages, rest, is_open=whole),
        labels=(label(loss.how),),
        tokens=sum(items[id_].tokens for id_ in ids),
        css_class="sl-gone",
    )
