"""The search for a value: which threads have it, and when and why the model, or the state, lost it."""

from bisect import bisect_right
from dataclasses import replace
from functools import cached_property

from markupsafe import Markup

from statelab.language import translatable, translate
from statelab.markup import template
from statelab.run.alignment import as_far_as_known
from statelab.run.history import Loss, ValueHistory
from statelab.run.model import Run, Thread
from statelab.views.inspector.thread import IndexedThread
from statelab.words import serialized

_OPTIONS = translate("a request's settings or tool definitions")

_FOUND = template("""
{% if has.requests and losses %}
  {{ translate("The model first saw <mark>{value}</mark> at {first}, and <b>stopped seeing it at {lost}</b>: {cause}.",
    value=value, first=first, lost=step_name(losses[0]), cause=cause) }}
{% elif has.requests %}
  {{ translate("The model first saw <mark>{value}</mark> at {first}, and in every call since.",
    value=value, first=first) }}
{% elif has.states and losses %}
  {{ translate("<mark>{value}</mark> entered {where} at {first}, and <b>left at {lost}</b>: {cause}.",
    value=value, where=where, first=first, lost=step_name(losses[0]), cause=cause) }}
{% elif has.states %}
  {{ translate("<mark>{value}</mark> entered {where} at {first}, and is still there.",
    value=value, where=where, first=first) }}
{% else %}
  {{ translate("<mark>{value}</mark> first appears at {first}.", value=value, first=first) }}
  {% if losses %}
    {{ translate("It <b>left the conversation at {lost}</b>: {cause}.", lost=step_name(losses[0]), cause=cause) }}
  {% endif %}
{% endif %}
{% if losses | length > 1 %}
  {{ translate_count(losses | length - 1, "It came back, and was lost {count} more time, last at {lost}.",
    "It came back, and was lost {count:,} more times, last at {lost}.", lost=step_name(losses[-1])) }}
{% endif %}
{% if is_back %}
  {{ translate("It is back in the last call.") if has.requests else translate("It is back at the end.") }}
{% elif losses and fields %}
  {{ translate("The last state still has it, in {fields}.", fields=fields) }}
{% endif %}
{% if not has.requests %}
  {{ translate("This source lacks the real requests, so it cannot show whether the model saw the value.") }}
{% endif %}
""")
_NOT_FOUND = template("""
{% if not places %}
  {{ translate("<mark>{value}</mark> is not in this thread.", value=value) }}
{% elif never_seen %}
  {{ translate("The model never saw <mark>{value}</mark>. It is in {places}.", value=value, places=places) }}
{% else %}
  {{ translate("<mark>{value}</mark> is only in {places}.", value=value, places=places) }}
{% endif %}
""")
_AND = " " + translate("and") + " "


class Matches:
    """Where a run has a value. Case is ignored, and an empty value matches nothing."""

    def __init__(self, run: Run, value: str) -> None:
        self.run, self.value, self._wanted = run, value, value.lower()
        items = run.items.items() if value else ()
        self.ids = {id_ for id_, item in items if self._wanted in item.text.lower()}

    def places(self, thread: Thread) -> list[str]:
        """The parts of the thread that have the value."""
        if not self.value:
            return []
        calls = [step.call for step in thread.steps if step.call] if self.ids else []
        states = [step.state for step in thread.steps if step.state] if self.ids else []
        requests = [call for call in calls if call.was_sent and self.run.has.requests]
        store_ops = (op for each in thread.invocations for op in each.store_ops)
        found = {
            translate("the state"): self._in_any([state.id for state in states]),
            translate("a request"): self._in_any([call.id for call in requests if call.is_agents]),
            translate("a summarizer's request"): self._in_any(
                [call.id for call in requests if not call.is_agents]
            ),
            translate("a message"): not (self.run.has.requests or states)
            and self._in_any([call.id for call in calls]),
            translate("a reply"): any(call.reply_id in self.ids for call in calls),
            _OPTIONS: any(call.options_id in self.ids for call in calls),
            translate("the config"): any(self._has(each.config) for each in thread.invocations),
            translate("the context"): any(self._has(each.context) for each in thread.invocations),
            translate("the store"): any(self._has((op.namespace, op.key, op.value)) for op in store_ops),
        }
        return [name for name, is_there in found.items() if is_there]

    def _in_any(self, list_ids: list[str]) -> bool:
        """Whether any of these requests or states has the value. Only their changes are read."""
        pairs = zip([None, *list_ids], list_ids, strict=False)
        changes = (self.run.lists.change(before, after) for before, after in pairs if before != after)
        return any(not self.ids.isdisjoint(change.inserted + change.appended) for change in changes)

    def _has(self, data: object) -> bool:
        return self._wanted in serialized(data or "").lower()


class Search:
    """A value in one thread. It is followed through the real requests or, if there are none, through the state."""

    def __init__(self, thread: IndexedThread, matches: Matches) -> None:
        self._thread, self._matches, has = thread, matches, thread.run.has
        self._where = translate("the state's messages")
        if not matches.ids:
            self._found = ValueHistory(None, [], [])
        elif has.requests or not has.states:
            found = thread.history.follow(matches.ids)
            losses = [(index, as_far_as_known(thread.history, loss)) for index, loss in found.losses]
            self._found = replace(found, losses=losses)
        else:
            fields = {id_ for id_ in matches.ids if thread.run.items[id_].kind == "field"}
            self._found = self._follow_state(matches.ids - fields)
            if not self._found.seen:
                self._found, self._where = self._follow_state(fields), translate("the state's fields")
        self.was_seen = bool(self._found.seen)
        self.loss_steps = [index for index, _ in self._found.losses]

    def _follow_state(self, holders: set[str]) -> ValueHistory:
        history, present = self._thread.history, 0
        seen: list[int] = []
        losses: list[tuple[int, Loss]] = []
        for index, _, change in history.state_changes:
            removed = [id_ for id_ in change.removed if id_ in holders]
            present += sum(id_ in holders for id_ in change.inserted + change.appended) - len(removed)
            if present:
                seen.append(index)
            elif removed:
                unexplained = Loss(
                    "dropped", translatable("{who} changed the state"), history.changing_node(index)
                )
                losses.append((index, dict(history.left_state.get(removed[-1], ())).get(index, unexplained)))
        return ValueHistory(seen[0] if seen else None, seen, losses)

    @cached_property
    def first_step(self) -> int | None:
        """The first step that shows the value. In a transcript, that may be as the step's reply."""
        steps = self._thread.steps[: self._found.seen[0]] if self._found.seen else []
        if not (self._thread.run.has.requests or self._thread.run.has.states):
            for index, step in enumerate(steps):
                if step.call and step.call.reply_id in self._matches.ids:
                    return index
        return self._found.seen[0] if self._found.seen else None

    def visible_ranges(self) -> list[tuple[int, int]]:
        """The first and last step of each period in which the latest request, or the state, had the value."""
        seen, losses = self._found.seen, self.loss_steps
        starts = [seen[place] for at in (-1, *losses) if (place := bisect_right(seen, at)) < len(seen)]
        ends = [*(at - 1 for at in losses), len(self._thread.steps) - 1]
        return list(zip(starts, ends, strict=False))

    def result(self) -> Markup:
        thread, value, has, found = self._thread, self._matches.value, self._thread.run.has, self._found
        if self.first_step is None:
            places = self._matches.places(thread.history.thread)
            result = _NOT_FOUND(
                value=value, places=_AND.join(places), never_seen=has.requests and _OPTIONS not in places
            )
        else:
            result = _FOUND(
                value=value,
                has=has,
                where=self._where,
                first=self._step_name(self.first_step),
                losses=self.loss_steps,
                cause=found.losses[0][1].cause_in(translate) if found.losses else "",
                is_back=found.losses and found.seen[-1] > found.losses[-1][0],
                fields=_AND.join(self._fields_at_end()),
                step_name=self._step_name,
            )
        has_gaps = any(each.gaps for each in thread.invocations)
        return result + (" " + translate("The recording has gaps, which may hide more.") if has_gaps else "")

    def _step_name(self, index: int) -> str:
        return translate("turn {turn:,} (step {step:,})", turn=self._thread.steps[index].turn, step=index + 1)

    def _fields_at_end(self) -> list[str]:
        run, changes = self._thread.run, self._thread.history.state_changes
        held = (
            (run.items[id_] for id_ in run.lists[changes[-1][1].id] if id_ in self._matches.ids)
            if changes
            else ()
        )
        names = dict.fromkeys(item.body["field"] for item in held if item.kind == "field")
        return [translate("the field {name}", name=name) for name in names]
