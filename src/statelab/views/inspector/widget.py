"""The inspector's controls, and what they redraw."""

from bisect import bisect_left, bisect_right
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from statelab.database.queries import run_exists
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.language import translate, translate_count
from statelab.markup import template
from statelab.run.model import Run, Thread
from statelab.views.errors import nothing_recorded
from statelab.views.inspector.curve import curve, curve_data
from statelab.views.inspector.fragments import LIST_ALL, is_cut_short, note
from statelab.views.inspector.heading import heading
from statelab.views.inspector.panels import panels
from statelab.views.inspector.request import page_count, page_of_loss, request_rows, request_table
from statelab.views.inspector.search import Matches, Search
from statelab.views.inspector.thread import IndexedThread, longest
from statelab.views.redaction import redacted
from statelab.views.sources import as_run, sources
from statelab.views.widgets import STYLE, WidgetWithStill, set_html, show
from statelab.words import short

_MAX_THREADS_NAMED = 8
_FULL_LABEL = {"style": {"description_width": "initial"}}  # by default, ipywidgets cuts a long label short

_RUN_NAME = template("<b>{{ name }}</b>:")
_STATUS = template("""
{% for name, content in lines %}
<div class="{{ css_class }}" role="status">{{ name }} {{ content }}</div>
{% endfor %}
""")
_BODY = template("""
<div class="sl-body">
{% for name, content in panels %}{{ name }} {{ content }}{% endfor %}
<div class="sl-requests">{% for name, content in requests %}<div>{{ name }} {{ content }}</div>{% endfor %}</div>
</div>
""")
_OTHER_THREADS = template("""
{% set names = ids[:most] | join(", ") %}
{% if ids | length > most %}
  {% set names = translate("{names}, and {count:,} more", names=names, count=ids | length - most) %}
{% endif %}
{% if is_here %}
  {{ translate_count(ids | length, "It is also in {count} other thread:", "It is also in {count:,} other threads:") }}
{% else %}
  {{ translate_count(ids | length, "It is in {count} other thread:", "It is in {count:,} other threads:") }}
{% endif %}
{{ names }}.
""")
_SECRET = translate("That looks like a secret. Secrets are hidden here, so they cannot be found.")
_STILL = template('{{ style }}<div class="sl-widget sl-inspector">{{ parts | join }}</div>')
_THREAD_NAME = template('<b>{{ translate("Thread") }}</b> {{ name }}')


class Inspector(WidgetWithStill):
    def __init__(
        self, runs: list[Run], thread: Thread | None, turn: int | None, search: str, redactor: Redactor
    ) -> None:
        """With no `thread`, it opens the one that has the value `search`, or else the first."""
        self._runs, self._redactor = runs, redactor
        self._by_id = [{each.id: each for each in reversed(run.threads)} for run in runs]
        self._updating = True  # while our own code moves a control, its observer must not redraw
        self._find(search)
        options = [(redactor.text(_thread_label(each)), each) for each in runs[0].threads]
        self.thread = w.Dropdown(
            options=options,
            value=thread or self._best_thread(turn),
            description=translate("Thread"),
            layout={"width": "22em", "max_width": "98%"},
            **_FULL_LABEL,
        )
        show(self.thread, len(options) > 1)
        self.search = w.Text(
            search,
            description=translate("Find"),
            placeholder=translate("a value, then Enter"),
            continuous_update=False,
            **_FULL_LABEL,
        )
        self.step = w.IntSlider(
            min=1, max=1, readout=False, description=translate("Step"), layout={"width": "auto"}
        )
        self.step.add_class("sl-slider")
        self.page = w.BoundedIntText(
            1, min=1, max=1, description=translate("Page, from the newest"), **_FULL_LABEL
        )
        previous_call, next_call, self._next_loss, self.next_thread, self.list_all = (
            w.Button(description=words, layout={"width": "auto"})
            for words in (
                translate("Previous call"),
                translate("Next call"),
                translate("Next loss"),
                translate("Next thread with it"),
                LIST_ALL,
            )
        )
        self._result, self._curve, self._heading, self._body = (w.HTML() for _ in range(4))
        controls = w.HBox(
            [self.thread, self.search, previous_call, next_call, self._next_loss, self.next_thread],
            layout={"flex_flow": "row wrap"},
        )
        footer = w.HBox([self.page, self.list_all], layout={"flex_flow": "row wrap"})
        parts = [controls, self._result, self._curve, self.step, self._heading, self._body, footer]
        super().__init__([w.HTML(str(STYLE), layout={"display": "none"}), *parts])
        self.add_class("sl-widget").add_class("sl-inspector")
        self._open_thread(turn)
        self.thread.observe(lambda _: self._open_thread(), "value")
        self.search.observe(lambda _: self._search_again(), "value")
        self.step.observe(lambda _: None if self._updating else self._show_step(), "value")
        self.page.observe(lambda _: None if self._updating else self._show_step(self.page.value), "value")
        previous_call.on_click(lambda _: self._go_to_previous_call())
        next_call.on_click(lambda _: self._go_to_next_call())
        self._next_loss.on_click(lambda _: self._go_to_next_loss())
        self.next_thread.on_click(lambda _: self._go_to_next_thread())
        self.list_all.on_click(lambda _: self._show_step(self.page.value, whole=True))

    def _side_by_side(self, position: int) -> list[Thread]:
        """A thread of the first run, and the other run's thread with the same id, or else in the same position."""
        thread, others = self._runs[0].threads[position], zip(self._runs[1:], self._by_id[1:], strict=True)
        return [
            thread,
            *(
                by_id.get(thread.id) or run.threads[min(position, len(run.threads) - 1)]
                for run, by_id in others
            ),
        ]

    def _indexed(self, position: int) -> list[IndexedThread]:
        return list(map(IndexedThread, self._runs, self._side_by_side(position)))

    def _find(self, search: str) -> None:
        """Find the value in each run, and the position of each thread that has it."""
        self._is_secret = self._redactor.text(search) != search
        self._value = "" if self._is_secret else search.strip()
        self._matches = [Matches(run, self._value) for run in self._runs]
        self._holders = [
            position
            for position in range(len(self._runs[0].threads))
            if any(map(Matches.places, self._matches, self._side_by_side(position)))
        ]

    def _best_thread(self, turn: int | None) -> Thread:
        """The first thread that has the turn, and lost the value. Failing that, one that sent it, or only has it."""
        best, threads = (False, False, False, 0), self._runs[0].threads
        for position in self._holders:
            indexed = self._indexed(position)
            searches = list(map(Search, indexed, self._matches))
            if turn is None or turn in longest(indexed).turns:
                lost, seen = (
                    any(each.loss_steps for each in searches),
                    any(each.was_seen for each in searches),
                )
                best = max(best, (lost, seen, True, -position))
                if lost:
                    break
        return threads[-best[-1]]

    def _open_thread(self, turn: int | None = None) -> None:
        self._threads = self._indexed(self.thread.index)
        self._main = main = longest(self._threads)
        if turn is not None and turn not in main.turns:
            raise StatelabError(
                f"There is no turn {turn!r}. This thread has turns {min(main.turns):,} to {max(main.turns):,}."
            )
        self._curve_data = curve_data(self._threads)
        if turn is None:
            calls = [at for at in main.calls if main.steps[at].agents_call]
            self._show_search(calls[-1] if calls else len(main.steps) - 1)
        else:
            self._show_search((main.agents_calls[turn] or main.turns[turn])[0], go_to_value=False)

    def _search_again(self) -> None:
        self._find(self.search.value)
        self._show_search(self.step.value - 1)

    def _show_search(self, index: int, go_to_value: bool = True) -> None:
        """Show the step at which the value was first lost, or else the step at `index`.

        A source without the real requests may show no loss. Then this goes to where the value first appears.
        """
        searches = dict(zip(self._threads, map(Search, self._threads, self._matches), strict=True))
        lines: list[tuple[str, str]] = [
            (self._run_name(thread), search.result()) for thread, search in searches.items() if self._value
        ]
        if others := [self._runs[0].threads[at] for at in self._holders if at != self.thread.index]:
            ids = [self._redactor.text(_thread_name(each)) for each in others]
            is_here = len(others) < len(self._holders)
            lines.append(("", _OTHER_THREADS(ids=ids, is_here=is_here, most=_MAX_THREADS_NAMED)))
        set_html(
            self._result, _STATUS(lines=[("", _SECRET)] if self._is_secret else lines, css_class="sl-verdict")
        )
        show(self.next_thread, others)
        losses = (
            self._main.matching_step(thread, at)
            for thread, search in searches.items()
            for at in search.loss_steps
        )
        self._losses = sorted(at for at in losses if at is not None)
        self._visible = searches[self._main].visible_ranges()
        show(self._next_loss, self._losses)
        if go_to_value and self._losses:
            index = self._losses[0]
        elif go_to_value and not self._main.run.has.requests:
            index = index if (first := searches[self._main].first_step) is None else first
        self._updating = True
        self.step.max = len(self._main.steps)
        self.step.value = index + 1
        self._show_step()

    def _go_to_previous_call(self) -> None:
        if position := bisect_left(self._main.calls, self.step.value - 1):
            self.step.value = self._main.calls[position - 1] + 1

    def _go_to_next_call(self) -> None:
        if (position := bisect_right(self._main.calls, self.step.value - 1)) < len(self._main.calls):
            self.step.value = self._main.calls[position] + 1

    def _go_to_next_thread(self) -> None:
        position = bisect_right(self._holders, self.thread.index)
        self.thread.index = self._holders[position % len(self._holders)]

    def _go_to_next_loss(self) -> None:
        position = bisect_right(self._losses, self.step.value - 1)
        self.step.value = self._losses[position % len(self._losses)] + 1  # after the last comes the first

    def _run_name(self, thread: IndexedThread) -> str:
        return _RUN_NAME(name=thread.run.name) if len(self._threads) > 1 else ""

    def _show_step(self, page: int | None = None, whole: bool = False) -> None:
        index, value = self.step.value - 1, self._value
        headings: list[tuple[str, str]] = []
        all_panels, requests, pages = [], [], 1
        for thread in self._threads:
            name, history = self._run_name(thread), thread.history
            if (at := thread.matching_step(self._main, index)) is None:
                headings.append((name, translate("It has no such turn.")))
                requests.append(("", note(translate("No such turn."))))
                continue
            rows = request_rows(history, at)
            page = page or page_of_loss(history, rows, value)
            pages = max(pages, page_count(rows))
            headings.append((name, heading(thread, at, value)))
            all_panels.append((name if thread.steps[at].state else "", panels(history, at, value, whole)))
            requests.append((name, request_table(history, at, rows, page, value, whole)))
        self._updating = True
        self.page.max = pages
        self.page.value = page or 1
        show(self.page, pages > 1)
        self._updating = False
        set_html(self._curve, curve(self._curve_data, index, self._visible))
        set_html(self._heading, _STATUS(lines=headings, css_class="sl-heading"))
        # Two runs with no state have the same note in place of panels. It is shown once.
        set_html(self._body, _BODY(panels=dict.fromkeys(all_panels), requests=requests))
        show(self.list_all, is_cut_short(self._body.value))

    def still(self) -> Markup:
        parts = [Markup(part.value) for part in (self._result, self._curve, self._heading, self._body)]
        thread = [_THREAD_NAME(name=self.thread.label)] if len(self.thread.options) > 1 else []
        return _STILL(style=STYLE, parts=thread + parts)

    def __repr__(self) -> str:
        return f"<Inspector of {' and '.join(repr(each.name) for each in self._runs)}>"


def _thread_name(thread: Thread) -> str:
    return translate("no thread id") if thread.id is None else short(thread.id, 60)


def _thread_label(thread: Thread) -> str:
    users = {each.user_id for each in thread.invocations} - {None}
    details = [translate_count(thread.steps[-1].turn, "{count} turn", "{count:,} turns")]
    if len(users) > 1:
        details.append(translate("{count:,} users", count=len(users)))
    if thread.invocations[-1].status == "interrupted":
        details.append(translate("paused"))
    return f"{_thread_name(thread)} ({', '.join(details)})"


def inspect(
    run: Any,
    other: Any = None,
    *,
    thread_id: str | None = None,
    turn: int | None = None,
    search: str = "",
) -> w.VBox:
    """A widget that steps through a run, or two side by side. A run is a name, or anything that load() takes.

    It opens `thread_id`, or else the thread that has the value `search`. There it shows `turn`, or where the
    value was lost, or else the last model call.
    """
    # A recorded run is read whole, so that its other threads can be chosen. Of a file, only the wanted thread is.
    given = [run] if other is None else [run, other]
    found, redactor = map(as_run, sources(given, None if run_exists(run) else thread_id)), Redactor()
    runs = [
        each if run_exists(name) else redacted(each, redactor)
        for name, each in zip(given, found, strict=True)
    ]
    for each in runs:
        if not each.threads:
            raise nothing_recorded([each.name])
    thread = None if thread_id is None else runs[0].only(thread_id).threads[0]
    return Inspector(runs, thread, turn, str(search), redactor)
