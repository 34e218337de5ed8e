"""The inspector's controls, and what they redraw."""

from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any

import ipywidgets as w

from statelab.errors import StatelabError
from statelab.readers.recorded import read_run
from statelab.run.model import Run, Thread
from statelab.views.inspector import request
from statelab.views.inspector.curve import Curve, Series
from statelab.views.inspector.lane import Lane
from statelab.views.inspector.markup import quiet, text
from statelab.views.inspector.panels import panels
from statelab.words import counted

_STYLE = f"<style>{Path(__file__).with_name('inspector.css').read_text(encoding='utf-8')}</style>"
_SNUG = {"style": {"description_width": "initial"}}


class Inspector(w.VBox):  # type: ignore[misc]
    def __init__(self, runs: list[Run], thread: Thread, turn: int | None, search: str) -> None:
        self._runs, self._busy = runs, True
        named = [(_described(each), each) for each in runs[0].threads]
        self.thread = w.Dropdown(
            options=named, value=thread, description="Thread", layout={"width": "22em"}, **_SNUG
        )
        self.search = w.Text(
            search, description="Find", placeholder="a value, then Enter", continuous_update=False, **_SNUG
        )
        self.step = w.IntSlider(min=1, max=1, readout=False, description="Step", layout={"width": "auto"})
        self.step.add_class("sl-slider")
        self.page = w.BoundedIntText(1, min=1, max=1, description="Page, from the newest", **_SNUG)
        self._buttons = {
            action: w.Button(description=words, layout={"width": "auto"})
            for action, words in {-1: "Previous call", 1: "Next call", 0: "Next loss"}.items()
        }
        self._verdict, self._curve, self._heading, self._body = (w.HTML() for _ in range(4))
        controls = w.HBox(
            [self.thread, self.search, *self._buttons.values()], layout={"flex_flow": "row wrap"}
        )
        parts = [controls, self._verdict, self._curve, self.step, self._heading, self._body, self.page]
        super().__init__([w.HTML(_STYLE, layout={"display": "none"}), *parts])
        self.add_class("sl-inspector")
        self.thread.layout.display = None if len(named) > 1 else "none"
        self._open(turn)
        self.thread.observe(lambda _: self._open(), "value")
        self.search.observe(lambda _: self._find(), "value")
        self.step.observe(lambda _: None if self._busy else self._show(), "value")
        self.page.observe(lambda _: None if self._busy else self._show(self.page.value), "value")
        for action, button in self._buttons.items():
            button.on_click(lambda _, action=action: self._jump(action))

    def _open(self, turn: int | None = None) -> None:
        first, *others = self._runs
        place, chosen = first.threads.index(self.thread.value), self.thread.value
        self._lanes = [Lane(first, chosen)]
        for other in others:
            namesake = next((each for each in other.threads if each.id == chosen.id), None)
            self._lanes.append(Lane(other, namesake or other.threads[min(place, len(other.threads) - 1)]))
        self._lead = lead = max(self._lanes, key=lambda lane: len(lane.turns))  # the slider covers every turn
        if turn is not None and turn not in lead.turns:
            raise StatelabError(f"There is no turn {turn!r}. This thread has turns 1 to {len(lead.turns)}.")
        self._drawn = Curve(
            len(lead.steps), [s for lane in self._lanes for s in self._series(lane)], lead.events()
        )
        among = range(len(lead.steps)) if turn is None else lead.turns[turn][::-1]
        self._find(
            next((at for at in reversed(among) if lead.steps[at].agents_call), among[-1]), turn is None
        )

    def _at(self, lane: Lane, index: int) -> int | None:
        return index if lane is self._lead else lane.matching(self._lead, index)

    def _series(self, lane: Lane) -> list[Series]:
        places = [(index, self._at(lane, index)) for index in range(len(self._lead.steps))]
        steps = [(index, lane.steps[at]) for index, at in places if at is not None]
        sent = [(index, call.tokens) for index, step in steps if (call := step.agents_call)]
        state = [(index, step.state.tokens) for index, step in steps if step.state]
        name, dashed = (
            f", {lane.run.name}" * (len(self._lanes) > 1),
            " sl-second" * (lane is not self._lanes[0]),
        )
        return [
            Series(f"state{name}", f"sl-state{dashed}", state),
            Series(f"sent{name}", f"sl-sent{dashed}", sent),
        ]

    def _find(self, index: int | None = None, go_to_loss: bool = True) -> None:
        search = self.search.value.strip()
        for lane in self._lanes:
            lane.follow(search)
        verdicts = (self._named(lane) + lane.verdict() for lane in self._lanes if search)
        self._verdict.value = "".join(
            f'<div class="sl-verdict" role="status">{each}</div>' for each in verdicts
        )
        losses = ((lane, at) for lane in self._lanes for at, _ in lane.trail.losses)
        places = (at if lane is self._lead else self._lead.matching(lane, at) for lane, at in losses)
        self._losses = sorted(at for at in places if at is not None)
        self._seen = self._lead.seen()
        self._buttons[0].layout.display = None if self._losses else "none"
        index = (
            self._losses[0]
            if self._losses and go_to_loss
            else self.step.value - 1
            if index is None
            else index
        )
        self._busy = True
        self.step.max = len(self._lead.steps)
        self.step.value = index + 1
        self._show()

    def _jump(self, action: int) -> None:
        now, calls = self.step.value - 1, self._lead.calls
        if action == 0:
            self.step.value = self._losses[bisect_right(self._losses, now) % len(self._losses)] + 1
        elif (
            0
            <= (place := bisect_right(calls, now) if action > 0 else bisect_left(calls, now) - 1)
            < len(calls)
        ):
            self.step.value = calls[place] + 1

    def _named(self, lane: Lane) -> str:
        return f"<b>{text(lane.run.name)}</b>: " if len(self._lanes) > 1 else ""

    def _show(self, page: int | None = None) -> None:
        index, search = self.step.value - 1, self._lead.search
        headings, boxes, requests, pages = [], [], [], 1
        for lane in self._lanes:
            if (at := self._at(lane, index)) is None:
                headings.append(self._named(lane) + "It has no such turn.")
                requests.append(quiet("No such turn."))
                continue
            lines = request.lines(lane.history, at)
            page = page or request.page_of_loss(lane.history, lines, search)
            pages = max(pages, -(-len(lines) // request.PAGE))
            headings.append(self._named(lane) + lane.heading(at))
            boxes.append(self._named(lane) * bool(lane.steps[at].state) + panels(lane.history, at, search))
            requests.append(self._named(lane) + request.request(lane.history, at, lines, page, search))
        self._busy = True
        self.page.max = pages
        self.page.value, self.page.layout.display = page or 1, None if pages > 1 else "none"
        self._busy = False
        self._curve.value = self._drawn.html(index, self._seen)
        self._heading.value = "".join(
            f'<div class="sl-heading" role="status">{each}</div>' for each in headings
        )
        columns = "".join(f"<div>{each}</div>" for each in requests)
        self._body.value = f'{"".join(dict.fromkeys(boxes))}<div class="sl-requests">{columns}</div>'

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """With no kernel behind it, a saved notebook still shows the step at which it opened."""
        shown = "".join(part.value for part in (self._verdict, self._curve, self._heading, self._body))
        still = f'{_STYLE}<div class="sl-inspector tex2jax_ignore mathjax_ignore">{shown}</div>'
        return {**super()._repr_mimebundle_(**options), "text/html": still}

    def __repr__(self) -> str:
        return f"<Inspector of {' and '.join(repr(each.name) for each in self._runs)}>"


def _described(thread: Thread) -> str:
    users = {each.user_id for each in thread.invocations} - {None}
    notes = [counted(thread.steps[-1].turn, "turn")]
    notes += [counted(len(users), "user")] * (len(users) > 1)
    notes += ["paused"] * (thread.invocations[-1].status == "interrupted")
    return f"{'no thread id' if thread.id is None else thread.id[:60]} ({', '.join(notes)})"


def inspect(
    run: str,
    other: str | None = None,
    *,
    thread_id: str | None = None,
    turn: int | None = None,
    search: str = "",
) -> w.VBox:
    """A widget that steps through a recorded run, or two side by side.

    It opens at `turn`, or where the model stopped seeing the value `search`, or else at the last model call.
    """
    runs = [read_run(run)] if other is None else [read_run(run), read_run(other)]
    for each in runs:
        if not each.threads:
            raise StatelabError(
                f"Nothing has been recorded in {each.name!r} yet. A name means its newest run: "
                "invoke the agent that record() returned, then inspect."
            )
    threads = runs[0].threads
    chosen = [each for each in threads if thread_id is None or each.id == str(thread_id)]
    if not chosen:
        known = ", ".join(repr(each.id) for each in threads[:12])
        raise StatelabError(f"Run {run!r} has no thread {thread_id!r}. Its threads: {known}.")
    return Inspector(runs, chosen[0], turn, str(search))
