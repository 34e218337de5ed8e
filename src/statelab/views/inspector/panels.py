"""State, Config, Context and Store at one step, with what changed."""

from collections.abc import Iterator
from typing import Any

from statelab.run.history import MessageHistory
from statelab.run.model import Item, Step
from statelab.views.inspector.markup import (
    folded,
    label,
    listed,
    long_text,
    quiet,
    text,
    wording,
)
from statelab.words import counted, serialized

_MOST_CHANGES, _MOST_MESSAGES, _MOST_VALUES = 4, 30, 40


def panels(history: MessageHistory, index: int, search: str) -> str:
    step, agno = history.thread.steps[index], history.run.framework == "agno"
    if not history.run.has.states:
        return quiet(
            "State, config, context and store are not visible: this run was recorded at the model's endpoint."
        )
    before = history.thread.steps[index - 1] if index else None
    parts = {
        "State: the session" if agno else "State": _state(history, index, search),
        "Config": _given("config", step, before, search),
        "Context: dependencies" if agno else "Context": _given("context", step, before, search),
        "Store: user memories" if agno else "Store": _store(history, step, before, search),
    }
    boxes = (
        f'<section class="sl-panel" tabindex="0" aria-label="{name}"><b class="sl-title">{name}</b>{inside}</section>'
        for name, inside in parts.items()
    )
    return f'<div class="sl-panels">{"".join(boxes)}</div>'


def _state(history: MessageHistory, index: int, search: str) -> str:
    run, steps = history.run, history.thread.steps
    if not (state := steps[index].state):
        return quiet("No state was reached.")
    before = next((step.state for step in reversed(steps[:index]) if step.state), None)
    rows = []
    if before is not state:
        change = run.lists.change(before.id if before else None, state.id)
        for word, ids in (("removed", change.removed), ("added", change.inserted + change.appended)):
            changed = [run.items[id_] for id_ in ids if run.items[id_].kind != "field"]
            rows += [label(word) + _brief(item, search) for item in changed[:_MOST_CHANGES]]
            if (more := len(changed) - _MOST_CHANGES) > 0:
                rows.append(label(word) + f"and {counted(more, 'more message')}")
    size = f"{counted(state.message_count, 'message')}, {counted(state.tokens, 'token')}"
    newest = [_brief(run.items[id_], search) for id_ in run.message_ids(state)[-_MOST_MESSAGES:]]
    cut = quiet(f"The newest {_MOST_MESSAGES}:") if state.message_count > _MOST_MESSAGES else ""
    fields = _values(run.fields(state), run.fields(before) if before else {}, search)
    return folded(size, cut + listed(newest)) + listed([*rows, *fields])


def _brief(item: Item, search: str) -> str:
    return f"<b>{'summary' if item.kind == 'summary' else text(item.role)}</b> {long_text(wording(item), search, 60)}"


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if (
        isinstance(value, dict)
        and len(value) <= _MOST_VALUES
        and (value or not path or path == "configurable")
    ):
        for key, inner in value.items():
            yield from _flat(inner, f"{path}.{key}" if path else key)
    elif value is not None or path:
        yield path or "value", value


def _values(now: Any, before: Any, search: str) -> list[str]:
    new, old = dict(_flat(now)), dict(_flat(before))
    rows = []
    for name in (name for name in new | old if not name.startswith("metadata.ls_")):  # LangChain's own labels
        value = long_text(serialized(new.get(name, old.get(name))), search, 80)
        mark = label("removed") if name not in new else label("added") if name not in old else ""
        if not mark and new[name] != old[name]:
            mark, value = label("changed"), f'{value} <span class="sl-quiet">was</span> '
            value += long_text(serialized(old[name]), search, 40)
        rows.append(f"{mark}<b>{text(name).replace('.', '.<wbr>')}</b> {value}")
    return rows


def _given(column: str, step: Step, before: Step | None, search: str) -> str:
    """An invocation's config or context, against the last one's."""
    now = getattr(step.invocation, column)
    rows = _values(now, getattr(before.invocation, column) if before else now, search)
    return listed(rows) if rows else quiet("None was given.")


def _store(history: MessageHistory, step: Step, before: Step | None, search: str) -> str:
    """The items that the run has read or written so far, in the namespaces that this thread uses."""
    own = {op.namespace for each in history.thread.invocations for op in each.store_ops}
    since = before.store_ops_done if before and before.invocation is step.invocation else 0
    known: dict[tuple[str, ...], tuple[str, Any]] = {}
    for number, (invocation, op) in enumerate(history.run.store_ops[: step.store_ops_done]):
        if op.namespace in own:
            was, _ = known.pop(place := (*op.namespace, op.key), ("", None))
            here = number >= since and invocation is step.invocation
            done = {"put": label("written", "added"), "delete": label("deleted", "removed")}
            if here or op.op != "delete":
                known[place] = (done.get(op.op) or was or label("read") if here else ""), op.value
    rows = [
        f"{mark}<b>{'/<wbr>'.join(text(part, search) for part in place)}</b> "
        + ("" if value is None else long_text(serialized(value), search, 80))
        for place, (mark, value) in list(known.items())[: -_MOST_VALUES - 1 : -1]
    ]
    more = quiet(f"And {len(known) - len(rows):,} more.") if len(known) > len(rows) else ""
    return listed(rows) + more if rows else quiet("Nothing read or written yet.")
