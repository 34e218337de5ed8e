"""The decision guide: from what one part of a product needs, to where its state should live."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import ipywidgets

from aids.prose_table import Cell, Table, heading
from aids.widgets import explore
from statelab import StatelabError
from statelab.course.kit import template

CHOICES = STATELESS, THREADS, DURABLE = "stateless first", "stateful threads", "durable workflows"


class Need(NamedTuple):
    choice: str
    when: str
    reason: str
    lessons: str


NEEDS = {
    "self-contained": Need(
        STATELESS,
        "a request can be answered from its input and a little retrieved context",
        "The model knows only what it is sent, and here the request brings all of it.",
        "00 Start here",
    ),
    "retry": Need(
        STATELESS,
        "retries need no resuming",
        "If starting again is cheap and harmless, a safe point protects nothing.",
        "08 Pauses, crashes and replay",
    ),
    "web app": Need(
        STATELESS,
        "the product is a web app",
        "It has routes, a login and a database already. A chat can be one more row.",
        "13 The AI SDK",
    ),
    "scale out": Need(
        STATELESS,
        "scaling out must be simple",
        "A worker that keeps nothing can take any request, and be replaced at any time.",
        "09 Stateless workers",
    ),
    "many turns": Need(
        THREADS,
        "a conversation evolves over many turns",
        "Something must keep the history, and decide how much of it to send.",
        "04 Threads, 06 Summarization",
    ),
    "tool results": Need(
        THREADS,
        "tool results shape later decisions",
        "They must be saved with the turn, and they can be most of its size.",
        "03 ToolRuntime, 05 State growth",
    ),
    "approvals": Need(
        THREADS,
        "approvals pause a task",
        "A pause must be saved state, so that another worker can resume it.",
        "08 Pauses, crashes and replay",
    ),
    "audit": Need(
        THREADS,
        "you must audit what the agent knew",
        "Checkpoints or stored runs say what it knew at the time.",
        "04 Threads, 11 Agno, 12 AgentOS",
    ),
    "long tasks": Need(
        DURABLE,
        "tasks run for minutes or hours",
        "With a save only at the end, a failure costs all the work so far.",
        "08 Pauses, crashes and replay",
    ),
    "restarts": Need(
        DURABLE,
        "restarts are normal in the middle of a task",
        "Another worker must be able to carry on from the last safe point.",
        "08 Pauses, crashes and replay, 09 Stateless workers",
    ),
    "side effects": Need(
        DURABLE,
        "side effects matter",
        "The intent must be saved before the act, and the act needs an idempotency key.",
        "08 Pauses, crashes and replay",
    ),
    "replay": Need(
        DURABLE,
        "replay must be safe",
        "Saved steps are not run again, so you know which ones must bear repeating.",
        "08 Pauses, crashes and replay",
    ),
}
_NEXT = {
    STATELESS: "Keep nothing until a need says otherwise.",
    THREADS: "Put the owner in the thread's id, order its turns, and bound what is sent.",
    DURABLE: "Save after each costly step, key each side effect, and have something resume dead jobs.",
}
_ADVICE = template("""
<p><b>Choose: {{ choice }}.</b> {{ next_step }}</p>
{% if simpler %}
<p><b>Consider a hybrid.</b> Some of these point to {{ simpler | join(" and ") }}.
Keep the workers stateless, and use {{ choice }} only for the part that needs them.</p>
{% endif %}
{{ reasons }}
""")


def choose(needs: Iterable[str]) -> str:
    """The simplest choice that meets every need."""
    needs = list(needs)
    if unknown := [need for need in needs if need not in NEEDS]:
        raise StatelabError(
            f"The guide has no need named {unknown[0]!r}.", f"The needs are: {', '.join(NEEDS)}."
        )
    return max((NEEDS[need].choice for need in needs), key=CHOICES.index, default=STATELESS)


def _reasons(needs: Iterable[str]) -> list[list[Cell]]:
    rows = [
        [[("b", need.choice)], [("code", name)], *heading(need.when, need.reason, need.lessons)]
        for name, need in ((name, NEEDS[name]) for name in needs)
    ]
    return [heading("Choose", "Need", "When", "Because", "Lesson"), *rows]


def whole_guide() -> Table:
    return Table(_reasons(NEEDS))


def advice(needs: list[str]) -> str:
    """HTML: the choice, what to do next, and the reason and lesson behind each need."""
    choice = choose(needs)
    simpler = [each for each in CHOICES if each != choice and each in {NEEDS[n].choice for n in needs}]
    reasons = Table(_reasons(needs))._repr_html_() if needs else ""
    return _ADVICE(choice=choice, next_step=_NEXT[choice], simpler=simpler, reasons=reasons)


def decision_guide() -> ipywidgets.VBox:
    boxes = {
        name: ipywidgets.Checkbox(description=need.when, indent=False, layout={"width": "auto"})
        for name, need in NEEDS.items()
    }
    return explore(lambda **ticked: advice([name for name in NEEDS if ticked[name]]), **boxes)


def plan(parts: Mapping[str, list[str]]) -> Table:
    """The guide's choice for each part of a product, with the needs that decided it."""
    rows = [heading("Part", "Choose", "Because")]
    for part, needs in parts.items():
        choice = choose(needs)
        why = [("span", NEEDS[need].when) for need in needs if NEEDS[need].choice == choice]
        rows.append([[("span", part)], [("b", choice)], why or [("span", "nothing asks for more")]])
    return Table(rows)
