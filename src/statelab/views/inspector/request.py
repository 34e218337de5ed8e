"""One model call: the exact request, with the messages that it lacks marked where they stood."""

import json
from collections import Counter
from itertools import groupby

from statelab.run.alignment import aligned_request
from statelab.run.history import Loss, MessageHistory
from statelab.run.model import Call, Item
from statelab.views.inspector.markup import folded, label, listed, long_text, quiet, text, wording
from statelab.words import counted, serialized

PAGE = 40
_MOST_FOLDED = 12

Line = tuple[list[str], Loss | None, bool]  # messages; why they are missing; whether the provider added them


def lines(history: MessageHistory, index: int) -> list[Line]:
    """A line for each message sent, and one for each stretch of messages that went the same way."""
    if not (call := history.thread.steps[index].call):
        return []
    held = {at for start, stop in call.held or () for at in range(start, stop)}
    found: list[Line] = []
    sent = 0
    for loss, stretch in groupby(aligned_request(history, index), key=lambda pair: pair[1]):
        ids = [id_ for id_, _ in stretch]
        if loss:
            found.append((ids, loss, False))
        else:
            found += [([id_], None, at in held) for at, id_ in enumerate(ids, sent)]
            sent += len(ids)
    return found


def page_of_loss(history: MessageHistory, found: list[Line], search: str) -> int:
    """The page on which the value is marked as gone, if the request lacks it. Otherwise the first."""
    items, wanted = history.run.items, search.lower()
    holding = [
        (at, loss)
        for at, (ids, loss, _) in enumerate(found)
        if search and any(wanted in items[i].text.lower() for i in ids)
    ]
    return (
        (len(found) - 1 - holding[-1][0]) // PAGE + 1 if holding and all(loss for _, loss in holding) else 1
    )


def request(history: MessageHistory, index: int, found: list[Line], page: int, search: str) -> str:
    """`page` counts from the newest messages, and from 1."""
    items, step = history.run.items, history.thread.steps[index]
    if not (call := step.call):
        return _without_call(history, index, search)
    stop = max(len(found) - (page - 1) * PAGE, min(len(found), PAGE))
    start = max(0, stop - PAGE)
    rows = [_line(items, line, search) for line in found[start:stop]]
    if start:
        rows.insert(0, _row("", quiet(f"{counted(start, 'earlier line')}: turn the page to see them.")))
    if stop < len(found):
        rows.append(_row("", quiet(f"{counted(len(found) - stop, 'later line')}.")))
    if call.reply_id:
        rows.append(_message(items[call.reply_id], search, label("reply"), "sl-reply"))
    if call.error:
        rows.append(_row(label("error", "removed"), long_text(call.error, search)))
    opening = "" if any(loss for _, loss, _ in found[start:stop]) else " sl-from-end"
    options = long_text(json.dumps(history.run.options(call), indent=1, ensure_ascii=False), search, 20_000)
    return (
        f'<b class="sl-title">{_title(call, found)}</b>{folded("Settings and tool definitions", options)}'
        f'<div class="sl-request{opening}" tabindex="0" role="region" aria-label="Request">'
        f"<table>{''.join(rows)}</table></div>"
    )


def _title(call: Call, found: list[Line]) -> str:
    whose = "summarizer's" if call.purpose == "summary" else "model's"
    size = f"{counted(call.message_count, 'message')}, {counted(call.tokens, 'token')}"
    wire = f" ({call.wire_tokens:,} on the wire)" if call.wire_tokens not in (None, call.tokens) else ""
    missing: Counter[str] = Counter()
    for ids, loss, _ in found:
        if loss:
            missing[loss.how] += len(ids)
    lacks = "".join(label(f"{number:,} {fate}", fate) for fate, number in missing.items())
    return f"The {whose} request: {size}{wire} {lacks}"


def _without_call(history: MessageHistory, index: int, search: str) -> str:
    tools = history.steps[index].tools
    ran = [f"<b>{text(tool.name)}</b> {long_text(serialized(tool.arguments), search)}" for tool in tools]
    return '<b class="sl-title">No model call at this step</b>' + (
        quiet("Tools run:") + listed(ran) if ran else ""
    )


def _row(first: str, second: str, tokens: int | None = None, kind: str = "") -> str:
    size = "" if tokens is None else f"{tokens:,}"
    return f'<tr class="{kind}"><td>{first}</td><td class="sl-words">{second}</td><td class="sl-quiet">{size}</td></tr>'


def _message(item: Item, search: str, mark: str = "", kind: str = "") -> str:
    mark += label("summary", "summarized") if item.kind == "summary" else ""
    return _row(f"<b>{text(item.role)}</b> {mark}", long_text(wording(item), search), item.tokens, kind)


def _line(items: dict[str, Item], line: Line, search: str) -> str:
    ids, loss, held = line
    if not loss:
        return _message(items[ids[0]], search, label("held by provider", "read") if held else "")
    hits = [id_ for id_ in ids if search.lower() in items[id_].text.lower()] if search else []
    chosen = (hits or ids)[-_MOST_FOLDED:]
    inside = listed(
        f"<b>{text(items[i].role)}</b> {long_text(wording(items[i])[:2000], search, 160)}" for i in chosen
    )
    cut = quiet(f"{len(chosen)} of them:") if len(chosen) < len(ids) else ""
    each = ". For each," if len(ids) > 1 else ":"
    holding = f" {len(hits):,} with {text(search, search)}." if hits else ""
    words = folded(f"{counted(len(ids), 'message')}{each} {text(loss.cause)}.{holding}", cut + inside)
    return _row(label(loss.how), words, sum(items[id_].tokens for id_ in ids), "sl-gone")
