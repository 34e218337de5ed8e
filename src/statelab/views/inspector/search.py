"""The search for a value in a thread: when the model saw it, and when and why it stopped seeing it."""

from bisect import bisect_right

from markupsafe import Markup

from statelab.markup import template
from statelab.run.history import ValueHistory
from statelab.views.inspector.thread import IndexedThread
from statelab.words import serialized

_RESULT = template("""
{% if not seen %}
  The model never saw <mark>{{ value }}</mark>
  {%- if places %}. It is in {{ places | join(" and ") }}.{% else %}, and it is not in this thread.{% endif %}
{% elif not losses %}
  The model first saw <mark>{{ value }}</mark> at {{ step_name(seen[0]) }}, and in every call since.
{% else %}
  The model first saw <mark>{{ value }}</mark> at {{ step_name(seen[0]) }},
  and <b>stopped seeing it at {{ step_name(losses[0][0]) }}</b>: {{ losses[0][1].cause }}.
  {% if losses | length > 1 %}
    It came back, and was lost {{ (losses | length - 1) | counted("more time") }},
    last at {{ step_name(losses[-1][0]) }}.
  {% endif %}
  {% if seen[-1] > losses[-1][0] %}
    It is back in the last call.
  {% endif %}
{% endif %}
{% if has_gaps %}
  The recording has gaps, which may hide more.
{% endif %}
""")


class Search:
    """Case is ignored. An empty value matches nothing."""

    def __init__(self, thread: IndexedThread, value: str) -> None:
        self._thread, self._value = thread, value
        wanted = value.lower()
        items = thread.run.items.items() if value else ()
        self._matches = {id_ for id_, item in items if item.kind != "options" and wanted in item.text.lower()}
        self._found = thread.history.follow(self._matches) if value else ValueHistory(None, [], [])
        self.loss_steps = [index for index, _ in self._found.losses]

    def visible_ranges(self) -> list[tuple[int, int]]:
        """The first and last step of each period in which the model's latest request had the value."""
        seen, losses = self._found.seen, self.loss_steps
        starts = [seen[place] for at in (-1, *losses) if (place := bisect_right(seen, at)) < len(seen)]
        ends = [*(at - 1 for at in losses), len(self._thread.steps) - 1]
        return list(zip(starts, ends, strict=False))

    def result(self) -> Markup:
        return _RESULT(
            value=self._value,
            seen=self._found.seen,
            losses=self._found.losses,
            places=[] if self._found.seen else self._other_places(),
            step_name=lambda index: f"turn {self._thread.steps[index].turn:,} (step {index + 1:,})",
            has_gaps=any(each.gaps for each in self._thread.invocations),
        )

    def _other_places(self) -> list[str]:
        """Where the value is, outside the requests."""
        thread, wanted = self._thread, self._value.lower()
        added = (change.inserted + change.appended for _, _, change in thread.history.state_changes)
        store_ops = (op for each in thread.invocations for op in each.store_ops)

        def has_value(data: object) -> bool:
            return wanted in serialized(data or "").lower()

        places = {
            "the state": any(self._matches.intersection(ids) for ids in added),
            "a reply": self._found.first is not None and not thread.steps[0].state,
            "the config": any(has_value(each.config) for each in thread.invocations),
            "the context": any(has_value(each.context) for each in thread.invocations),
            "the store": any(has_value((op.namespace, op.key, op.value)) for op in store_ops),
        }
        return [name for name, is_there in places.items() if is_there]
