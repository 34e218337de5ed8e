"""The four panels of a step: State, Config, Context and Store, each with what changed."""

from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from statelab.language import translatable, translate, translate_count
from statelab.markup import template
from statelab.run.history import MessageHistory
from statelab.run.model import Item, Step
from statelab.views.inspector.fragments import (
    collapsed,
    entry,
    expandable,
    highlighted,
    label,
    message_text,
    more,
    note,
    plain_list,
    size_of,
)
from statelab.views.inspector.memo import MEMO_FIELD, described
from statelab.words import serialized

_MAX_CHANGES, _MAX_MESSAGES, _MAX_VALUES = 4, 30, 40
_TITLES = ("State", "Config", "Context", "Store")
_TITLES_BY_FRAMEWORK: dict[str | None, tuple[str, ...]] = {
    "agno": (
        translate("State: the session"),
        "Config",
        translate("Context: dependencies"),
        translate("Store: user memories"),
    ),
}
_NO_STATE = {  # by whether the run has the real requests
    True: translate("a trace, or a run recorded at the model's endpoint, has only the model calls"),
    False: translate("a transcript or a log has only the messages"),
}
_WRITE_LABELS = {
    "put": label(translate("written"), "added"),
    "delete": label(translate("deleted"), "removed"),
}
_LABELS = {
    word: label(translate(word), word)
    for word in (
        translatable("added"),
        translatable("changed"),
        translatable("removed"),
        translatable("read"),
    )
}
_MORE_MESSAGES = {
    "removed": (
        translatable("{count} more removed message"),
        translatable("{count:,} more removed messages"),
    ),
    "added": (translatable("{count} more added message"), translatable("{count:,} more added messages")),
    "earlier": (
        translatable("{count} more earlier message"),
        translatable("{count:,} more earlier messages"),
    ),
}

_PANELS = template("""
<div class="sl-panels">
{% for title, content in panels %}
  <section class="sl-panel" tabindex="0" aria-label="{{ title }}">
    <b class="sl-title">{{ title }}</b>{{ content }}
  </section>
{% endfor %}
</div>
""")
_CHANGED = template('{{ new }} <span class="sl-quiet">{{ translate("was") }}</span> {{ old }}')
# A long path may wrap after each separator.
_PATH = template(
    "{% for part in parts %}{{ part }}{% if not loop.last %}{{ separator }}<wbr>{% endif %}{% endfor %}"
)


def panels(history: MessageHistory, index: int, search: str = "", whole: bool = False) -> Markup:
    """With `whole`, no list is cut short."""
    has = history.run.has
    if not has.states:
        return note(
            translate("State, config, context and store cannot be shown: {why}.", why=_NO_STATE[has.requests])
        )
    step = history.steps[index]
    before = history.steps[index - 1] if index else None
    now, previous = step.invocation, (before or step).invocation
    contents = [
        _state(history, index, search, whole),
        _arguments(now.config, previous.config, search),
        _arguments(now.context, previous.context, search),
        _store(history, step, before, search, whole),
    ]
    if not has.context:
        unknown = note(translate("Unknown: this source does not have it."))
        saved = _value_rows(now.config, previous.config, search)
        config = (
            note(translate("Only what was saved with the state:")) + plain_list(saved) if saved else unknown
        )
        contents[1:] = config, unknown, unknown
    titles = _TITLES_BY_FRAMEWORK.get(history.run.framework, _TITLES)
    return _PANELS(panels=zip(titles, contents, strict=True))


def _state(history: MessageHistory, index: int, search: str, whole: bool) -> Markup:
    run, steps = history.run, history.steps
    if not (state := steps[index].state):
        return note(translate("No state was recorded at this step."))
    before = next((step.state for step in reversed(steps[:index]) if step.state), None)
    rows = []
    if before is not state:
        change = run.lists.change(before.id if before else None, state.id)
        for word, ids in (("removed", change.removed), ("added", change.inserted + change.appended)):
            changed = [run.items[id_] for id_ in ids if run.items[id_].kind != "field"]
            # The message with the value comes first, so that a long list is not cut before it.
            changed.sort(key=lambda item: search.lower() not in item.text.lower())
            shown = changed if whole else changed[:_MAX_CHANGES]
            rows += [_message(item, search, _LABELS[word]) for item in shown]
            if len(shown) < len(changed):
                rows.append(more(translate_count(len(changed) - len(shown), *_MORE_MESSAGES[word])))
    fields, earlier = run.fields(state), run.fields(before) if before else {}
    memo_rows = []
    if isinstance(fields.get(MEMO_FIELD), dict):
        memo, old = fields.pop(MEMO_FIELD), earlier.pop(MEMO_FIELD, None)
        mark = "" if memo == old else _LABELS["changed" if old else "added"]
        memo_rows.append(entry(MEMO_FIELD, described(memo, search), mark))
    rows += _value_rows(fields, earlier, search) + memo_rows
    ids = run.message_ids(state)
    newest = [_message(run.items[id_], search) for id_ in (ids if whole else ids[-_MAX_MESSAGES:])]
    left = len(ids) - len(newest)
    rest = more(translate_count(left, *_MORE_MESSAGES["earlier"])) if left else ""
    return collapsed(size_of(state), plain_list(newest), rest, is_open=whole) + plain_list(rows)


def _message(item: Item, search: str, change: str = "") -> Markup:
    role = translate("summary") if item.kind == "summary" else item.role
    return entry(role, expandable(message_text(item), search, 60), change)


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested dicts, with its dotted path. A dict with very many keys is one value."""
    is_small_dict = isinstance(value, dict) and len(value) <= _MAX_VALUES
    # An empty dict is shown as a value, except at the top level and as LangGraph's `configurable`.
    if is_small_dict and (value or path in ("", "configurable")):
        for key, inner in value.items():
            yield from _flattened(inner, f"{path}.{key}" if path else key)
    elif value is not None or path:
        yield path or translate("value"), value


def _value_rows(now: Any, before: Any, search: str) -> list[Markup]:
    """A row for each value, labelled if it was added, changed or removed."""
    new, old = dict(_flattened(now)), dict(_flattened(before))
    rows = []
    for name in new | old:
        if name.startswith(("metadata.ls_", "configurable.ls_")):  # LangChain adds these for its own tracing
            continue
        value, change = expandable(serialized(new.get(name, old.get(name))), search, 80), ""
        if name not in new:
            change = _LABELS["removed"]
        elif name not in old:
            change = _LABELS["added"]
        elif new[name] != old[name]:
            change = _LABELS["changed"]
            value = _CHANGED(new=value, old=expandable(serialized(old[name]), search, 40))
        rows.append(entry(_PATH(parts=name.split("."), separator="."), value, change))
    return rows


def _arguments(now: Any, before: Any, search: str) -> Markup:
    """An invocation's config or context, compared with the previous step's."""
    rows = _value_rows(now, before, search)
    return plain_list(rows) if rows else note(translate("None was given."))


def _store(history: MessageHistory, step: Step, before: Step | None, search: str, whole: bool) -> Markup:
    """The items that the run has read or written so far, in the namespaces that this thread uses."""
    namespaces = {op.namespace for each in history.thread.invocations for op in each.store_ops}
    first_new = before.store_ops_done if before and before.invocation is step.invocation else 0
    items: dict[
        tuple[str, ...], tuple[str, Any]
    ] = {}  # each path's label and value, the last used at the end
    for number, (invocation, op) in enumerate(history.run.store_ops[: step.store_ops_done]):
        if op.namespace not in namespaces:
            continue
        path = (*op.namespace, op.key)
        earlier_label, _ = items.pop(path, ("", None))
        if number >= first_new and invocation is step.invocation:
            # An item that this step wrote and then read is labelled as written.
            items[path] = _WRITE_LABELS.get(op.op) or earlier_label or _LABELS["read"], op.value
        elif op.op != "delete":
            items[path] = "", op.value
    if not items:
        return note(translate("Nothing read or written yet."))
    rows = []
    for path, (change, value) in reversed(list(items.items())[0 if whole else -_MAX_VALUES :]):
        name = _PATH(parts=[highlighted(part, search) for part in path], separator="/")
        rows.append(entry(name, "" if value is None else expandable(serialized(value), search, 80), change))
    left = len(items) - len(rows)
    rest = more(translate_count(left, "{count} more item", "{count:,} more items")) if left else ""
    return plain_list(rows) + rest
