"""The heading of a step: where in the thread it is, and any gap, fork, pause or error."""

import json
from bisect import bisect_left
from collections.abc import Iterator

from markupsafe import Markup

from statelab.language import translatable, translate
from statelab.markup import template
from statelab.run.model import MISSING
from statelab.views.inspector.fragments import expandable, label
from statelab.views.inspector.thread import IndexedThread

_KINDS = {"resume": translate(", resumed"), "update": translate(", updated by hand")}
_ENDINGS = {
    "unfinished": translate("It never ended: its process was killed, or is still running."),
    "abandoned": translate("It was abandoned."),
}
_FORK = label(translate("fork"), "fork")
# The two sides of a fork, by whether it is a race.
_LOST = {
    True: translatable("It ran at the same time as turn {turn:,}, and is not in the current state."),
    False: translatable(
        "It continued from the same checkpoint as turn {turn:,}, and is not in the current state."
    ),
}
_KEPT = {
    True: translatable("It ran at the same time as turn {turn:,}, which is not in the current state."),
    False: translatable(
        "It continued from the same checkpoint as turn {turn:,}, which is not in the current state."
    ),
}
_HEADING = template("""
<b>{{ translate("Turn {turn:,}", turn=turn) }}{{ kind }}</b>
· {{ translate("step {step:,} of {steps:,}", step=step, steps=steps) }}: {{ what }}
{% if user_id is not none %}
· {{ translate("user {name}", name=user_id) }}
{% endif %}
{% if stored is not none %}
· {{ translate("{count:,} bytes stored by the end of this invocation", count=stored) }}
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
        return translate("the end of the conversation")
    if step.call:
        calls = thread.agents_calls[step.turn] if step.agents_call else []
        number = translate(
            "model call {number:,} of {calls:,} in this turn",
            number=bisect_left(calls, index) + 1,
            calls=len(calls),
        )
        name = number if len(calls) > 1 else translate("a model call")
        return (
            name
            if step.call.node in (None, "model")
            else translate("{call}, by {node}", call=name, node=step.call.node)
        )
    if step.state and step.state.next_node:
        return translate("before the node {node}", node=step.state.next_node)
    return (
        translate("the invocation's end")
        if thread.ends_invocation(index)
        else translate("the invocation's start")
    )


def _notices(thread: IndexedThread, index: int, search: str) -> Iterator[tuple[str, ...]]:
    """Each notice is a label, followed by the parts of its text."""
    invocation = thread.steps[index].invocation
    for gap in invocation.gaps:
        lacks = translate("The recording lacks {what}.", what=translate(MISSING[gap.missing]))
        yield label(translate("gap"), "removed"), f"{lacks} {gap.why}"
    for fork in thread.forks:
        if invocation is fork.lost:
            yield _FORK, translate(_LOST[fork.is_race], turn=fork.other.turn)
        elif invocation is fork.other:
            yield _FORK, translate(_KEPT[fork.is_race], turn=fork.lost.turn)
    if not thread.ends_invocation(index):
        return
    if invocation.status == "interrupted":
        waiting = json.dumps(invocation.waiting or translate("a resume"), ensure_ascii=False)
        yield label(translate("paused"), "pause"), translate("Waiting for"), expandable(waiting, search, 120)
    elif invocation.status != "done":
        why = _ENDINGS.get(invocation.status) or expandable(invocation.error or "", search)
        yield label(translate("error"), "removed"), why
