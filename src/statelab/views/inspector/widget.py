"""The inspector's controls, and what they redraw."""

from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from statelab.database.queries import run_exists
from statelab.errors import StatelabError
from statelab.markup import template
from statelab.run.model import Run, Thread
from statelab.views.errors import nothing_recorded
from statelab.views.inspector.curve import curve, curve_data
from statelab.views.inspector.fragments import note
from statelab.views.inspector.heading import heading
from statelab.views.inspector.panels import panels
from statelab.views.inspector.request import page_count, page_of_loss, request_rows, request_table
from statelab.views.inspector.search import Search
from statelab.views.inspector.thread import IndexedThread, longest
from statelab.views.sources import as_run, sources
from statelab.words import counted

STYLE = template("<style>{{ css | safe }}</style>")(
    css=Path(__file__).with_name("inspector.css").read_text(encoding="utf-8")
)
_FULL_LABEL = {"style": {"description_width": "initial"}}  # by default, ipywidgets cuts a long label short

_RUN_NAME = template("<b>{{ name }}</b>:")
_STATUS = template("""
{% for name, content in lines %}
<div class="{{ css_class }}" role="status">{{ name }} {{ content }}</div>
{% endfor %}
""")
_BODY = template("""
{% for name, content in panels %}{{ name }} {{ content }}{% endfor %}
<div class="sl-requests">{% for name, content in requests %}<div>{{ name }} {{ content }}</div>{% endfor %}</div>
""")
_SNAPSHOT = template(
    '{{ style }}<div class="sl-inspector tex2jax_ignore mathjax_ignore">{{ parts | join }}</div>'
)


class Inspector(w.VBox):  # type: ignore[misc]
    def __init__(self, runs: list[Run], thread: Thread, turn: int | None, search: str) -> None:
        self._runs = runs
        self._updating = True  # while our own code moves a control, its observer must not redraw
        options = [(_thread_label(each), each) for each in runs[0].threads]
        self.thread = w.Dropdown(
            options=options, value=thread, description="Thread", layout={"width": "22em"}, **_FULL_LABEL
        )
        self.thread.layout.display = None if len(options) > 1 else "none"
        self.search = w.Text(
            search,
            description="Find",
            placeholder="a value, then Enter",
            continuous_update=False,
            **_FULL_LABEL,
        )
        self.step = w.IntSlider(min=1, max=1, readout=False, description="Step", layout={"width": "auto"})
        self.step.add_class("sl-slider")
        self.page = w.BoundedIntText(1, min=1, max=1, description="Page, from the newest", **_FULL_LABEL)
        previous_call, next_call, self._next_loss = (
            w.Button(description=words, layout={"width": "auto"})
            for words in ("Previous call", "Next call", "Next loss")
        )
        self._result, self._curve, self._heading, self._body = (w.HTML() for _ in range(4))
        controls = w.HBox(
            [self.thread, self.search, previous_call, next_call, self._next_loss],
            layout={"flex_flow": "row wrap"},
        )
        parts = [controls, self._result, self._curve, self.step, self._heading, self._body, self.page]
        super().__init__([w.HTML(str(STYLE), layout={"display": "none"}), *parts])
        self.add_class("sl-inspector")
        self._open_thread(turn)
        self.thread.observe(lambda _: self._open_thread(), "value")
        self.search.observe(lambda _: self._run_search(self.step.value - 1), "value")
        self.step.observe(lambda _: None if self._updating else self._show_step(), "value")
        self.page.observe(lambda _: None if self._updating else self._show_step(self.page.value), "value")
        previous_call.on_click(lambda _: self._go_to_previous_call())
        next_call.on_click(lambda _: self._go_to_next_call())
        self._next_loss.on_click(lambda _: self._go_to_next_loss())

    def _open_thread(self, turn: int | None = None) -> None:
        first, *others = self._runs
        chosen = self.thread.value
        self._threads = [IndexedThread(first, chosen)]
        for other in others:  # the other run shows its thread with the same id, or else in the same position
            same_id = next((each for each in other.threads if each.id == chosen.id), None)
            position = min(self.thread.index, len(other.threads) - 1)
            self._threads.append(IndexedThread(other, same_id or other.threads[position]))
        self._main = main = longest(self._threads)
        if turn is not None and turn not in main.turns:
            raise StatelabError(f"There is no turn {turn!r}. This thread has turns 1 to {len(main.turns)}.")
        self._curve_data = curve_data(self._threads)
        # Open at the turn's first model call or, with no turn, at the thread's last.
        candidates = range(len(main.steps))[::-1] if turn is None else main.turns[turn]
        index = next((at for at in candidates if main.steps[at].agents_call), candidates[0])
        self._run_search(index, go_to_loss=turn is None)

    def _run_search(self, index: int, go_to_loss: bool = True) -> None:
        """Search for the value, and show the step at which it was first lost, or else the step at `index`."""
        self._value = self.search.value.strip()
        searches = {thread: Search(thread, self._value) for thread in self._threads}
        results = [
            (self._run_name(thread), search.result()) for thread, search in searches.items() if self._value
        ]
        _set_html(self._result, _STATUS(lines=results, css_class="sl-verdict"))
        losses = (
            self._main.matching_step(thread, at)
            for thread, search in searches.items()
            for at in search.loss_steps
        )
        self._losses = sorted(at for at in losses if at is not None)
        self._visible = searches[self._main].visible_ranges()
        self._next_loss.layout.display = None if self._losses else "none"
        if self._losses and go_to_loss:
            index = self._losses[0]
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

    def _go_to_next_loss(self) -> None:
        position = bisect_right(self._losses, self.step.value - 1)
        self.step.value = self._losses[position % len(self._losses)] + 1  # after the last comes the first

    def _run_name(self, thread: IndexedThread) -> str:
        return _RUN_NAME(name=thread.run.name) if len(self._threads) > 1 else ""

    def _show_step(self, page: int | None = None) -> None:
        index, value = self.step.value - 1, self._value
        headings: list[tuple[str, str]] = []
        all_panels, requests, pages = [], [], 1
        for thread in self._threads:
            name, history = self._run_name(thread), thread.history
            if (at := thread.matching_step(self._main, index)) is None:
                headings.append((name, "It has no such turn."))
                requests.append(("", note("No such turn.")))
                continue
            rows = request_rows(history, at)
            page = page or page_of_loss(history, rows, value)
            pages = max(pages, page_count(rows))
            headings.append((name, heading(thread, at, value)))
            all_panels.append((name if thread.steps[at].state else "", panels(history, at, value)))
            requests.append((name, request_table(history, at, rows, page, value)))
        self._updating = True
        self.page.max = pages
        self.page.value = page or 1
        self.page.layout.display = None if pages > 1 else "none"
        self._updating = False
        _set_html(self._curve, curve(self._curve_data, index, self._visible))
        _set_html(self._heading, _STATUS(lines=headings, css_class="sl-heading"))
        # Two runs with no state have the same note in place of panels. It is shown once.
        _set_html(self._body, _BODY(panels=dict.fromkeys(all_panels), requests=requests))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Add static HTML, so that a saved notebook shows the opening step even with no kernel."""
        parts = [Markup(part.value) for part in (self._result, self._curve, self._heading, self._body)]
        return {**super()._repr_mimebundle_(**options), "text/html": str(_SNAPSHOT(style=STYLE, parts=parts))}

    def __repr__(self) -> str:
        return f"<Inspector of {' and '.join(repr(each.name) for each in self._runs)}>"


def _set_html(widget: w.HTML, html: Markup) -> None:
    """Recorded text can have lone surrogates, which cannot be sent to the browser. Each becomes "?"."""
    widget.value = html.encode("utf-8", "replace").decode()


def _thread_label(thread: Thread) -> str:
    users = {each.user_id for each in thread.invocations} - {None}
    details = [counted(thread.steps[-1].turn, "turn")]
    if len(users) > 1:
        details.append(counted(len(users), "user"))
    if thread.invocations[-1].status == "interrupted":
        details.append("paused")
    return f"{'no thread id' if thread.id is None else thread.id[:60]} ({', '.join(details)})"


def inspect(
    run: Any,
    other: Any = None,
    *,
    thread_id: str | None = None,
    turn: int | None = None,
    search: str = "",
) -> w.VBox:
    """A widget that steps through a run, or two side by side. A run is a name, or anything that load() takes.

    It opens at `turn`, or where the model stopped seeing the value `search`, or else at the last model call.
    """
    # A recorded run is read whole, so that its other threads can be chosen. Of a file, only the wanted thread is.
    given = [run] if other is None else [run, other]
    runs = list(map(as_run, sources(given, None if run_exists(run) else thread_id)))
    for each in runs:
        if not each.threads:
            raise nothing_recorded([each.name])
    return Inspector(runs, runs[0].only(thread_id).threads[0], turn, str(search))
