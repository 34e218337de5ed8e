"""The table of one request, with the messages that it lacks marked in the places that they would have."""

import json
from collections import Counter
from itertools import groupby
from math import ceil
from typing import NamedTuple

from markupsafe import Markup

from statelab.language import translatable, translate, translate_count
from statelab.markup import template, translated_html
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
from statelab.words import serialized

ROWS_PER_PAGE = 40
_MAX_MISSING_SHOWN = 12

_TABLE = template("""
<b class="sl-title">
  {% if not call.was_sent %}
  {{ translate("Never sent. The next request would start with: {size}", size=size) }}
  {% else %}
  {{ translate("The summarizer's request") if call.purpose == "summary" else translate("The model's request") }}
  {{- "" if has.requests else translate(", assumed") }}: {{ size }}
  {% endif %}
  {% if call.wire_tokens not in (none, call.tokens) %}
  {{ translate_count(call.wire_tokens, "({count} token on the wire, from the client)",
    "({count:,} tokens on the wire, from the client)") }}
  {% endif %}
  {{ losses | join(" ") }}
</b>
{% if call.was_sent and not has.requests %}
<p class="sl-quiet">
  {{ translate("This source lacks the real request. These are the saved messages that led to the reply. "
    "The agent may have left some out, or added a system prompt.") }}
</p>
{% endif %}
{% if call.usage %}
<p class="sl-quiet">
  {% if call.usage.cached is none %}
  {{ translate_count(call.usage.input, "The provider counted {count} input token.",
    "The provider counted {count:,} input tokens.") }}
  {% else %}
  {{ translate_count(call.usage.input,
    "The provider counted {count} input token, of which {cached:,} came from its cache.",
    "The provider counted {count:,} input tokens, of which {cached:,} came from its cache.",
    cached=call.usage.cached) }}
  {% endif %}
</p>
{% endif %}
{{ options }}
<div class="sl-request{{ " sl-from-end" if scroll_to_end }}" tabindex="0" role="region"
  aria-label="{{ translate("Request") }}"><table>
<thead><tr>
  <th>{{ translate("From") }}</th><th>{{ translate("Message") }}</th><th>{{ translate("Tokens") }}</th>
</tr></thead>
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
<b class="sl-title">{{ translate("No model call at this step") }}</b>
{% if tools %}<p class="sl-quiet">{{ translate("Tools run:") }}</p>{{ tools }}{% endif %}
""")
_LOSSES = {  # the word for each way of losing a message, alone and after a number
    translatable("dropped"): (translatable("{count} dropped"), translatable("{count:,} dropped")),
    translatable("cleared"): (translatable("{count} cleared"), translatable("{count:,} cleared")),
    translatable("summarized"): (translatable("{count} summarized"), translatable("{count:,} summarized")),
}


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
        earlier = translate_count(
            start,
            "{count} earlier row: go to page {page:,}, below.",
            "{count:,} earlier rows: go to page {page:,}, below.",
            page=page + 1,
        )
        shown.insert(0, _TableRow(note(earlier)))
    if stop < len(rows):
        later = translate_count(
            len(rows) - stop,
            "{count} later row, on the pages before this one.",
            "{count:,} later rows, on the pages before this one.",
        )
        shown.append(_TableRow(note(later)))
    if call.reply_id:
        shown.append(
            _message(items[call.reply_id], search, (label(translate("reply"), "reply"),), "sl-reply")
        )
    if call.error:
        shown.append(
            _TableRow(expandable(call.error, search), labels=(label(translate("error"), "removed"),))
        )
    options = json.dumps(history.run.options(call), indent=1, ensure_ascii=False)
    return _TABLE(
        call=call,
        has=history.run.has,
        size=size_of(call),
        losses=_loss_labels(rows),
        options=collapsed(
            translate("Settings and tool definitions"), expandable(options, search, MAX_CHARACTERS)
        )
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
    return [label(translate_count(count, *_LOSSES[how]), how) for how, count in counts.items()]


def _table_row(items: dict[str, Item], row: Row, search: str, whole: bool) -> _TableRow:
    if row.loss:
        return _missing_messages(items, row.ids, row.loss, search, whole)
    return _message(
        items[row.ids[0]], search, (label(translate("held by provider"), "read"),) if row.held else ()
    )


def _message(item: Item, search: str, labels: tuple[Markup, ...], css_class: str = "") -> _TableRow:
    if item.kind == "summary":
        labels += (label(translate("summary"), "summarized"),)
    return _TableRow(expandable(message_text(item), search), item.role, labels, item.tokens, css_class)


def _explanation(count: int, matches: int, search: str, loss: Loss) -> Markup:
    """Of `count` missing messages, `matches` have the value that was searched for."""
    lacks = translate_count(
        count, "This request lacks {count} message.", "This request lacks {count:,} messages."
    )
    why = translate_count(
        count,
        "It is missing because {cause}.",
        "Each is missing because {cause}.",
        cause=loss.cause_in(translate),
    )
    if count == 1:
        has = translatable("It has <mark>{value}</mark>.")
    elif matches == 1:
        has = translatable("One of them has <mark>{value}</mark>.")
    else:
        has = translatable("{count:,} of them have <mark>{value}</mark>.")
    return Markup(" ").join(
        [lacks, translated_html(has, count=matches, value=search), why] if matches else [lacks, why]
    )


def _missing_messages(
    items: dict[str, Item], ids: list[str], loss: Loss, search: str, whole: bool
) -> _TableRow:
    matches = _matching(items, ids, search)
    explanation = _explanation(len(ids), len(matches), search, loss)
    examples = [items[id_] for id_ in (ids if whole else (matches or ids)[-_MAX_MISSING_SHOWN:])]
    left = len(ids) - len(examples)
    rest = more(translate_count(left, "{count} more message", "{count:,} more messages")) if left else ""
    messages = plain_list(
        entry(item.role, expandable(message_text(item), search, most=2000)) for item in examples
    )
    return _TableRow(
        collapsed(explanation, messages, rest, is_open=whole),
        labels=(label(translate(loss.how), loss.how),),
        tokens=sum(items[id_].tokens for id_ in ids),
        css_class="sl-gone",
    )
