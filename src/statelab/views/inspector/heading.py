"""The heading of a step: where in the thread it is, and any gap, fork, pause or error."""

import json
from bisect import bisect_left
from collections.abc import Iterator

from markupsafe import Markup

from statelab.markup import template
from statelab.run.model import MISSING
from statelab.views.inspector.fragments import expandable, label
from statelab.views.inspector.thread import IndexedThread

_KINDS = {"resume": ", resumed", "update": ", updated by hand"}
_ENDINGS = {
    "unfinished": "It never ended: its process was killed, or is still running.",
    "abandoned": "It was abandoned.",
}
_HEADING = template("""
<b>Turn {{ turn | commas }}{{ kind }}</b> · step {{ step | commas }} of {{ steps | commas }}: {{ what }}
{% if user_id is not none %}
· user {{ user_id }}
{% endif %}
{% if stored is not none %}
· {{ stored | commas }} bytes stored by the end of this invocation
{% endif %}
{% for notice in notices %}
<div>{{ notice | join(" ") }}</div>
{% endfor %}
""")


def heading(thread: IndexedThread, index: int, search: str = "") -> Markup:
    step = thread.steps[index]
    invocation = step.invocation
    return _HEADING(
        turn=step.turn,
        kind=_KINDS.get(invocation.kind, "") if step.state else "",
        step=index + 1,
        steps=len(thread.steps),
        what=_step_name(thread, index),
        user_id=invocation.user_id,
        stored=thread.stored_after.get(invocation)
        if invocation.checkpointed and thread.run.has.stored_bytes
        else None,
        notices=_notices(thread, index, search),
    )


def _step_name(thread: IndexedThread, index: int) -> str:
    step = thread.steps[index]
    if step.call and not step.call.was_sent:
        return "the end of the conversation"
    if step.call:
        calls = thread.agents_calls[step.turn] if step.agents_call else []
        number = f"model call {bisect_left(calls, index) + 1:,} of {len(calls):,} in this turn"
        name = number if len(calls) > 1 else "a model call"
        return name if step.call.node in (None, "model") else f"{name}, by {step.call.node}"
    if step.state and step.state.next_node:
        return f"before the node {step.state.next_node}"
    return "the invocation's end" if thread.ends_invocation(index) else "the invocation's start"


def _notices(thread: IndexedThread, index: int, search: str) -> Iterator[tuple[str, ...]]:
    """Each notice is a label, followed by the parts of its text."""
    invocation = thread.steps[index].invocation
    for gap in invocation.gaps:
        yield label("gap", "removed"), f"The recording lacks {MISSING[gap.missing]}. {gap.why}"
    for fork in thread.forks:
        how = "ran at the same time as" if fork.is_race else "continued from the same checkpoint as"
        if invocation is fork.lost:
            yield label("fork"), f"It {how} turn {fork.other.turn:,}, and is not in the current state."
        elif invocation is fork.other:
            yield label("fork"), f"It {how} turn {fork.lost.turn:,}, which is not in the current state."
    if not thread.ends_invocation(index):
        return
    if invocation.status == "interrupted":
        waiting = json.dumps(invocation.waiting or "a resume", ensure_ascii=False)
        yield label("paused", "pause"), "Waiting for", expandable(waiting, search, 120)
    elif invocation.status != "done":
        why = _ENDINGS.get(invocation.status) or expandable(invocation.error or "", search)
        yield label("error", "removed"), why
