"""A plan with open steps that left the request when the history was shortened."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from statelab.diagnose.advice import TAKES_MIDDLEWARE, code, rebuilt, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Item
from statelab.strategies.messages import calls_of
from statelab.strategies.text import parsed, spaced, words
from statelab.words import counted

LOST_PLAN = Fault("lost-plan", "warning", "06_summarization")

_FIELD = re.compile(r"(?:\w+_)?(?:todos?|todo_list|plan|tasks|checklist)")
_TOOL = re.compile(r"(?=.*(?:todo|plan\b))(?=.*(?:write|update|set|create|make|save))")
_STEP_KEYS = ("content", "step", "task", "title", "description", "text")
_CLOSED = ("completed", "complete", "done", "cancelled", "canceled", "skipped")


class Plan(NamedTuple):
    open_steps: list[str]
    field: str | None = None  # of the state, if it is kept there
    tool: str | None = None  # that wrote it, if it is not

    def is_in(self, items: list[Item]) -> bool:
        """Whether half of the steps are there. A summary may reword a step, so most of its words are enough."""
        steps = [set(words(step)) for step in self.open_steps]
        wanted, found = set().union(*steps), set()
        for item in items:
            if there := wanted.intersection(words(item.text)):
                found |= {at for at, step in enumerate(steps) if 3 * len(step & there) >= 2 * len(step)}
                if 2 * len(found) >= len(steps):
                    return True
        return False


def _open_steps(value: Any) -> list[str]:
    if isinstance(value, str):  # a short text, such as "premium", is another kind of plan
        lines = [line.strip() for line in value.splitlines() if len(line.split()) > 2]
        return [line for line in lines if "[x]" not in line.lower()]
    if isinstance(value, list):
        return [step for each in value for step in _open_steps(each)]
    if (
        not isinstance(value, dict)
        or str(value.get("status")).lower() in _CLOSED
        or value.get("done") is True
    ):
        return []
    if lists := [each for each in value.values() if isinstance(each, list)]:
        return _open_steps(lists)
    text = next((value[key] for key in (*_STEP_KEYS, "plan") if isinstance(value.get(key), str)), "")
    return _open_steps(text) if "\n" in text else [text] * bool(words(text))


def _plans(history: MessageHistory) -> dict[int, Plan]:
    """The plan at each step at which it changed: a field of the state, or else the last call that wrote one."""
    items, plans = history.items, {}
    for index, state, change in history.state_changes:
        places: dict[str, str | None] = {}
        changed = (items[id_] for id_ in change.removed + change.inserted + change.appended)
        for piece in (item.body for item in changed if item.kind == "field"):
            name, key = piece["field"], piece["entry"][0] if "entry" in piece else None
            if _FIELD.fullmatch(str(name)):
                places[name] = None
            elif _FIELD.fullmatch(str(key)):  # such as a key of Agno's session_state
                places[name] = key
        for name, key in places.items():
            value = history.run.fields(state).get(name) or {}
            plans[index] = Plan(
                _open_steps(value.get(key) if key and isinstance(value, dict) else value), field=name
            )
    if any(plan.open_steps for plan in plans.values()):
        return plans
    return {
        index: Plan(_open_steps(parsed(call["function"]["arguments"])), tool=call["function"]["name"])
        for index, id_ in zip(history.said_at, history.said, strict=True)
        for call in calls_of(items[id_].body)
        if _TOOL.match(spaced(call["function"]["name"]).lower())
    }


def lost_plans(history: MessageHistory) -> Iterator[Finding]:
    run, items = history.run, history.items
    later, plan, before = sorted(_plans(history).items(), reverse=True), Plan([]), None
    for index, call, change in history.call_changes if later else ():
        while later and later[-1][0] <= index:
            plan = later.pop()[1]
        previous, before = before, call
        if not (previous and plan.open_steps and plan.is_in([items[id_] for id_ in change.removed])):
            continue
        if history.continues(index, previous) and not plan.is_in(
            [items[id_] for id_ in run.message_ids(call)]
        ):
            holder = next((id_ for id_ in change.removed if plan.is_in([items[id_]])), change.removed[0])
            kept = f"in the state's {quoted(plan.field)}" if plan.field else f"that {quoted(plan.tool)} wrote"
            why = (
                f"The plan {kept} had {counted(len(plan.open_steps), 'open step')}, starting with "
                f"{quoted(plan.open_steps[0])}, when the model stopped seeing it: "
                f"{history.why_gone(holder, index).cause}."
            )
            if not run.has.requests:
                why += " Nothing is wrong if the agent adds the plan to its requests, which this source does not show."
            severity = None if run.has.requests else "note"
            yield Finding(LOST_PLAN, history.steps[index].turn, why, severity, advice=_advice(history, plan))
            return


def _advice(history: MessageHistory, plan: Plan) -> Advice:
    setup = setup_of(history)
    text = "Add the current plan to every request. Put it last, so that the cache still serves the history."
    if not plan.field:
        return _from_the_history(history, plan, text)
    if setup == "agno":
        return Advice(
            "Have Agno put the session's state in every request.", "agent.add_session_state_to_context = True"
        )
    if setup not in TAKES_MIDDLEWARE:
        last = f'{{"role": "system", "content": "The plan: " + str(state.get({plan.field!r}))}}'
        return Advice(
            f"{text} In the node that calls the model, send `request`.", f"request = [*messages, {last}]"
        )
    before = f"""
        @wrap_model_call
        def show_plan(request, handler):
            plan = request.state.get({plan.field!r})
            reminder = [SystemMessage(f"The plan: {{plan}}")] if plan else []
            return handler(request.override(messages=[*request.messages, *reminder]))
    """
    imports = [
        "from langchain.agents.middleware import wrap_model_call",
        "from langchain_core.messages import SystemMessage",
    ]
    arguments = "middleware=[*middleware, show_plan]"
    return Advice(
        f"{text} `middleware` is the list that you have now.",
        rebuilt(setup, arguments, imports=imports, before=before),
    )


def _from_the_history(history: MessageHistory, plan: Plan, text: str) -> Advice:
    if setup_of(history) != "client":
        return Advice(
            f"Have the tool {quoted(plan.tool)} save the plan in the state, which a summary leaves alone. {text}"
        )
    source = f"""
        calls = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
        plans = [call["arguments"] for call in calls if call["name"] == {plan.tool!r}]
        request = [*request, *({{"role": "system", "content": "The plan: " + plan}} for plan in plans[-1:])]
    """
    where = "`messages` is the whole conversation, and `request` is what is left of it after shortening."
    return Advice(f"{text} {where}", code(source))
