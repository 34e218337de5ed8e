"""The decision guide: from what one part of a product needs, to its state, its framework and the rules to add."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import ipywidgets
import pandas as pd

from aids.prose_table import Cell, Table, heading
from aids.scoreboard import FRAMEWORKS
from aids.widgets import explore
from statelab import StatelabError
from statelab.course.kit import template, translate

CHOICES = STATELESS, THREADS, DURABLE = (
    translate("stateless first"),
    translate("stateful threads"),
    translate("durable workflows"),
)


class Need(NamedTuple):
    choice: str  # the least state that meets it
    when: str
    reason: str
    lessons: str
    drill: str | None = None  # the drill whose rule it calls for


NEEDS = {
    "self-contained": Need(
        STATELESS,
        translate("each request brings all that the model needs"),
        translate("The model knows only what it is sent, so there is nothing to keep."),
        translate("00 Start here"),
    ),
    "retry": Need(
        STATELESS,
        translate("after a failure, starting again is cheap"),
        translate("Saving progress would cost storage and save little work."),
        translate("08 Pauses, crashes and replay"),
    ),
    "scale out": Need(
        STATELESS,
        translate("adding workers must be simple"),
        translate(
            "This needs no saved state. Any worker can take any request, if no worker keeps state in its own memory."
        ),
        translate("09 Stateless workers"),
    ),
    "restarts": Need(
        STATELESS,
        translate("workers are restarted in the middle of a task"),
        translate("A short task can start again. Only a costly one needs its progress saved."),
        translate("08 Pauses, crashes and replay, 09 Stateless workers"),
    ),
    "side effects": Need(
        STATELESS,
        translate("side effects matter: it pays, sends or changes something"),
        translate(
            "It needs an idempotency key, not more state. In the crash drill, checkpoints alone paid twice."
        ),
        translate("08 Pauses, crashes and replay"),
        "crash",
    ),
    "replay": Need(
        STATELESS,
        translate("running an action again must be safe"),
        translate("The step that failed runs again in every design. An idempotency key makes that safe."),
        translate("08 Pauses, crashes and replay"),
        "crash",
    ),
    "web app": Need(
        STATELESS,
        translate("it is part of a TypeScript web app"),
        translate("This affects the framework, and adds no state."),
        translate("13 The AI SDK"),
    ),
    "many agents": Need(
        STATELESS,
        translate("it is one of many agents that share a login and a server"),
        translate("This affects the framework, and adds no state."),
        "12 AgentOS",
    ),
    "many turns": Need(
        THREADS,
        translate("a conversation goes on for many turns"),
        translate("Something must keep the history, and decide how much of it to send."),
        translate("04 Threads, 06 Summarization"),
        "growth",
    ),
    "tool results": Need(
        THREADS,
        translate("later turns use earlier tool results"),
        translate("The results must be saved with the turn, and they can be most of its size."),
        translate("03 ToolRuntime, 05 State growth"),
        "growth",
    ),
    "approvals": Need(
        THREADS,
        translate("a task pauses for approval"),
        translate(
            "The pause must be saved, so that another worker can resume it. A thread was enough in the approval drill."
        ),
        translate("08 Pauses, crashes and replay"),
        "approval",
    ),
    "audit": Need(
        THREADS,
        translate("you must audit what the agent knew"),
        translate("Checkpoints or stored runs say what it knew at the time."),
        "04 Threads, 11 Agno, 12 AgentOS",
    ),
    "long tasks": Need(
        DURABLE,
        translate("a task is too long or too costly to start again"),
        translate(
            "With a save only at the end, a failure loses all the work so far. Save after each costly step."
        ),
        translate("08 Pauses, crashes and replay"),
    ),
}
RULES = {
    "recall": translate("Keep threads in a shared database."),
    "isolation": translate("Put the owner in the thread's id."),
    "race": translate("Lock the thread during a turn."),
    "crash": translate("Give each side effect an idempotency key."),
    "approval": translate("Save the pause, and act only after the approval."),
    "growth": translate("Limit each request, and test which facts it keeps."),
}
_DRILLS_OF_EVERY_THREAD = ("recall", "isolation", "race")
# Every framework passes the drills once it is hardened, so these needs choose one. The first has priority.
_BEST_FIT = {
    "long tasks": (
        "langgraph",
        translate("It saves after every step by default. You add something that resumes dead jobs."),
    ),
    "many agents": (
        "agno",
        translate("AgentOS serves sessions, roles and traces for all the agents. Turn user_isolation on."),
    ),
    "web app": (
        "ai-sdk",
        translate(
            "It fits the app's routes, login and database. If there is a chat, your code loads and saves it."
        ),
    ),
}
# One part rarely has both needs of a pair.
_SEPARATE = [
    ("self-contained", "many turns"),
    ("self-contained", "tool results"),
    ("retry", "long tasks"),
    ("many turns", "long tasks"),
]
_ADVICE = template("""
<p><b>{{ translate("Choose: {choice}.", choice=choice) }}</b></p>
<p><b>{{ translate("Framework: {framework}.", framework=framework) }}</b> {{ why }}</p>
{% for name, reason in others %}
<p><b>{{ translate("Also consider {name}.", name=name) }}</b> {{ reason }}</p>{% endfor %}
{% if split %}<p><b>{{ translate("Consider a hybrid.") }}</b> {{ split }}</p>{% endif %}
{% for table in tables %}{{ table }}{% endfor %}
""")


def _checked(needs: Iterable[str]) -> list[str]:
    """The needs as a list. A single name is a list of one."""
    needs = [needs] if isinstance(needs, str) else list(needs)
    if unknown := [need for need in needs if need not in NEEDS]:
        raise StatelabError(
            f"The guide has no need named {unknown[0]!r}.", f"The needs are: {', '.join(NEEDS)}."
        )
    return needs


def choose(needs: Iterable[str]) -> str:
    """The simplest choice that meets every need."""
    return max((NEEDS[need].choice for need in _checked(needs)), key=CHOICES.index, default=STATELESS)


def drills_for(needs: list[str]) -> list[str]:
    """The drills that a part with these needs must pass."""
    wanted = {NEEDS[need].drill for need in needs}
    if choose(needs) != STATELESS:
        wanted.update(_DRILLS_OF_EVERY_THREAD)
    return [drill for drill in RULES if drill in wanted]


def _best_fits(needs: list[str]) -> list[tuple[str, str]]:
    return [fit for need, fit in _BEST_FIT.items() if need in needs]


def _frameworks(needs: list[str], product_needs: list[str]) -> tuple[list[str], str]:
    """The frameworks that suit a part, and why. A part with no preference follows the rest of its product."""
    stateless = choose(needs) == STATELESS
    for worker, why in _best_fits(needs) or ([] if stateless else _best_fits(product_needs)):
        return [worker], why
    if stateless:
        return [], translate("Call the model directly, with any client.")
    return ["langgraph", "agno"], translate(
        "Both load and save a thread for you. In TypeScript, use the AI SDK."
    )


def _names(workers: list[str]) -> str:
    return f" {translate('or')} ".join(FRAMEWORKS[worker] for worker in workers) or translate("none needed")


def _passed(results: pd.DataFrame | None, drill: str) -> list[str]:
    """The plain workers that were seen to pass a drill."""
    if results is None:
        return []
    passed = set(results.loc[(results["drill"] == drill) & results["passed"], "worker"])
    return [worker for worker in FRAMEWORKS if worker in passed]


def _rules_to_add(needs: list[str], workers: list[str], results: pd.DataFrame | None) -> Cell:
    """The rule of each drill that matters here, unless the plain workers passed without it."""
    lines = []
    for drill in drills_for(needs):
        passed = _passed(results, drill)
        lacking = [worker for worker in workers if worker not in passed]
        if lacking or not workers:
            source = (
                translate("{drill} drill", drill=drill)
                if lacking == workers
                else translate("{drill} drill, in {frameworks}", drill=drill, frameworks=_names(lacking))
            )
            lines.append(("span", f"{RULES[drill]} ({source})"))
        elif drill == "race" and "agno" in workers:  # the drill does not write to session_state
            lines.append(("span", translate("Lock the thread only if tools write to session_state.")))
    return lines


def _split(needs: list[str]) -> str:
    for first, second in _SEPARATE:
        if first in needs and second in needs:
            return translate(
                '"{first}" and "{second}" usually describe two parts. Ask about each part separately.',
                first=NEEDS[first].when.capitalize(),
                second=NEEDS[second].when,
            )
    return ""


def _reasons(needs: Iterable[str]) -> Table:
    rows = [
        [[("code", name)], *heading(need.when), [("b", need.choice)], *heading(need.reason, need.lessons)]
        for name, need in ((name, NEEDS[name]) for name in needs)
    ]
    return Table(
        [
            heading(
                translate("Need"),
                translate("When"),
                translate("Least state"),
                translate("Because"),
                translate("Lesson"),
            ),
            *rows,
        ]
    )


def whole_guide() -> Table:
    return _reasons(NEEDS)


def advice(needs: list[str], results: pd.DataFrame | None = None) -> str:
    """HTML: the choice, the framework, the rules that `results` leaves to you, and the reason for each need."""
    workers, why = _frameworks(needs, needs)
    rules = _rules_to_add(needs, workers, results)
    tables = [Table([heading(translate("You add")), [rules]])] if rules else []
    if needs:
        tables.append(_reasons(needs))
    return _ADVICE(
        choice=choose(needs),
        framework=_names(workers),
        why=why,
        others=[(FRAMEWORKS[worker], reason) for worker, reason in _best_fits(needs)[1:]],
        split=_split(needs),
        tables=[table._repr_html_() for table in tables],
    )


def decision_guide(results: pd.DataFrame | None = None) -> ipywidgets.VBox:
    """A box to tick for each need. `results` is the table of `statelab.drill()`."""
    boxes = {
        name: ipywidgets.Checkbox(description=need.when, indent=False, layout={"width": "auto"})
        for name, need in NEEDS.items()
    }
    return explore(lambda **ticked: advice([name for name in NEEDS if ticked[name]], results), **boxes)


def plan(parts: Mapping[str, list[str]], results: pd.DataFrame | None = None) -> Table:
    """For each part of a product: the state that it needs and why, a framework, and the rules to add."""
    parts = {part: _checked(needs) for part, needs in parts.items()}
    product_needs = [need for needs in parts.values() for need in needs]
    rows = [heading(translate("Part"), translate("Choose"), translate("Framework"), translate("You add"))]
    for part, needs in parts.items():
        choice, (workers, _) = choose(needs), _frameworks(needs, product_needs)
        why = [NEEDS[need].when for need in needs if NEEDS[need].choice == choice != STATELESS]
        state = [
            ("b", choice),
            *(("span", when) for when in why or [translate("nothing here needs saved state")]),
        ]
        if split := _split(needs):
            state.append(("i", split))
        rules = _rules_to_add(needs, workers, results) or [("i", translate("nothing"))]
        rows.append([[("span", part)], state, [("b", _names(workers))], rules])
    return Table(rows)
