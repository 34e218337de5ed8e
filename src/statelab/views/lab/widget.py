"""The lab's controls, and what they redraw."""

import tempfile
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as w
from markupsafe import Markup

from statelab.compare.peers import BUDGETED, resolve
from statelab.compare.table import as_conversations, named
from statelab.conversation import Conversation
from statelab.database.secrets import Redactor
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.errors import StatelabError
from statelab.language import translate
from statelab.markup import template
from statelab.readers.load import samples
from statelab.strategies.specs import Spec
from statelab.views.inspector.fragments import count_of_messages, count_of_tokens
from statelab.views.lab.request import RequestView
from statelab.views.lab.scores import scores_figure, scores_table
from statelab.views.lab.sweep import Sweep, Trace
from statelab.views.lab.upload import MAX_BYTES, Upload
from statelab.views.widgets import STYLE, WidgetWithStill, set_html, show
from statelab.words import byte_size, short

BUDGETS = (100, 250, 500, 1000, 2000, 4000, 8000)
_SIZE = {"style": {"description_width": "7em"}, "layout": {"width": "32em", "max_width": "98%"}}
_WRAPPING = {"flex_flow": "row wrap"}

_WORKING = template('<i>{{ translate("Working…") }}</i>')
_STATUS = template('{% for line in lines %}<div class="sl-problem" role="alert">{{ line }}</div>{% endfor %}')
_STILL = template("""
{{ style }}<div class="sl-widget sl-lab">
{{ status }}
{% if scores %}
<b class="sl-title">{{ transcript }}</b>
<img alt="{{ alt }}" src="data:image/png;base64,{{ png }}">
{{ scores }}
{% endif %}
</div>
""")


class StrategyLab(WidgetWithStill):
    def __init__(self, conversations: list[Conversation], strategies: Sequence[Spec]) -> None:
        # The strategies that do not follow the budget slider.
        self._fixed = {
            each.name: each
            for each in named([s for s in strategies if s not in BUDGETED] or ["full"], _refuse_real_model)
        }
        offered = [*self._fixed, *BUDGETED]
        selected = tuple(name for name in offered if name in self._fixed or name in strategies)
        self._updating = False  # while our own code moves a control, its observer must not redraw
        self._sweep: Sweep | None = None
        self._alt = ""
        self.transcript = w.Dropdown(
            description=translate("transcript"), options=_options(conversations), **_SIZE
        )
        self.path = w.Text(
            description=translate("or a path"),
            placeholder=translate("a file's path, then Enter"),
            continuous_update=False,
            **_SIZE,
        )
        self._uploader = Upload(self._with_status(self._add_upload), self._with_status(self._refuse_upload))
        self.strategies = w.SelectMultiple(
            description=translate("strategies"),
            options=offered,
            value=selected,
            rows=min(len(offered), 12),
            **_SIZE,
        )
        self.cached = w.Checkbox(description=translate("with prefix caching"), indent=False)
        budgets = [(count_of_tokens(budget), budget) for budget in BUDGETS]
        self.budget = w.SelectionSlider(
            description=translate("budget"), options=budgets, value=1000, continuous_update=False, **_SIZE
        )
        self.shown = w.Dropdown(description=translate("look inside"), **_SIZE)
        self.turn, self.call = (
            w.IntSlider(description=name, min=1, readout_format=",d", **_SIZE)
            for name in (translate("turn"), translate("call"))
        )
        self.figure = w.Image(format="png", layout={"max_width": "100%", "width": "840px"})
        self.status, self.scores, self.request = w.HTML(), w.HTML(), w.HTML()
        self._results = w.VBox([self.figure, self.scores, self.shown, self.turn, self.call, self.request])
        controls = [
            w.HBox([self.transcript, self._uploader], layout=_WRAPPING),
            self.path,
            w.HBox([self.strategies, self.cached], layout=_WRAPPING),
            self.budget,
        ]
        super().__init__(
            [w.HTML(str(STYLE), layout={"display": "none"}), *controls, self.status, self._results]
        )
        self.add_class("sl-widget").add_class("sl-lab")
        self._with_status(self._open_transcript)()
        self._on_change(self._with_status(self._open_transcript), self.transcript)
        self._on_change(self._with_status(self._add_path), self.path)
        self._on_change(self._with_status(self._draw), self.strategies, self.cached, self.budget)
        self._on_change(self._show_turn, self.turn)
        self._on_change(self._show_call, self.shown, self.call)

    @property
    def upload(self) -> w.FileUpload:
        return self._uploader.button

    def _on_change(self, action: Callable[[], None], *controls: w.ValueWidget) -> None:
        for control in controls:
            control.observe(lambda _: None if self._updating else action(), "value")

    def _with_status(self, action: Callable[..., None]) -> Callable[..., None]:
        """A notebook shows nothing of a callback's errors and warnings, so they go in the status line."""

        def callback(*arguments: Any) -> None:
            self.status.value, self._updating = _WORKING(), True
            self._problems: list[str] = []
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                try:
                    action(*arguments)
                except Exception as error:
                    self._clear()
                    kind = "" if isinstance(error, StatelabError) else f"{type(error).__name__}: "
                    self._problems.append(f"{kind}{error}")
                finally:
                    self._updating = False
            warned = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
            set_html(self.status, _STATUS(lines=dict.fromkeys(Redactor().plain(warned + self._problems))))

        return callback

    def _clear(self) -> None:
        show(self._results, False)
        self._traces: dict[str, Trace] = {}
        self.scores.value = self.request.value = ""

    def _close_transcript(self) -> None:
        """Do this before a file is read, so that nobody takes the last results for that file's."""
        self._sweep = self.transcript.index = None
        self._clear()

    def _refuse_upload(self, name: str, size: int) -> None:
        self._close_transcript()
        raise StatelabError(
            translate(
                "{name} has {size}, and Jupyter lets a widget upload only {most}.",
                name=name,
                size=byte_size(size),
                most=byte_size(MAX_BYTES),
            ),
            translate(
                'Type its path in "or a path", and press Enter. If Jupyter runs on another computer, first drag '
                "the file into the file browser, beside this notebook, and then type its name."
            ),
        )

    def _add_upload(self, name: str, content: bytes) -> None:
        self._close_transcript()
        self.path.value = ""
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
            (path := Path(folder, Path(name).name or "upload")).write_bytes(content)
            try:
                loaded = as_conversations(path)
            except StatelabError as error:
                raise StatelabError(str(error).replace(str(path), path.name)) from None
        self._problems += [str(each.message).replace(str(path), path.name) for each in caught]
        self._add(loaded)

    def _add_path(self) -> None:
        if path := self.path.value.strip().strip("\"'"):  # Windows's "Copy as path" adds quotes
            self._close_transcript()
            self._add(as_conversations(path))
            self.path.value = ""  # so that the same path can be given again, once the file has changed

    def _add(self, conversations: list[Conversation]) -> None:
        new = _options(conversations)
        self.transcript.options = [*new, *(old for old in self.transcript.options if old not in new)]
        self.transcript.index = 0
        self._open_transcript()

    def _open_transcript(self) -> None:
        self._clear()
        self._sweep = sweep = Sweep(self.transcript.value)
        self._requests = RequestView(sweep)
        self.turn.max = self.turn.value = max(sweep.calls_by_turn, default=1)
        self._draw(opens_turn=True)

    def _draw(self, opens_turn: bool = False) -> None:
        if not self._sweep:
            raise StatelabError(translate("Choose a transcript, or give a file."))
        if not self._sweep.calls_by_turn:
            raise StatelabError(
                translate("This transcript has no reply from the assistant, so no model call to compare.")
            )
        if not self.strategies.value:
            raise StatelabError(
                translate("Choose a strategy. Hold Ctrl, or Command on a Mac, to choose several.")
            )
        swept: list[Trace] = []
        opens_turn, self._traces = opens_turn or not self._traces, {}
        for name in self.strategies.value:
            by_budget = {
                budget: self._sweep.trace(self._fixed.get(name) or resolve(f"{name}:{budget}"))
                for budget in ([self.budget.value] if name in self._fixed else BUDGETS)
            }
            swept += [each for each in by_budget.values() if isinstance(each, Trace)]
            self._problems += [each for each in by_budget.values() if isinstance(each, str)][:1]
            if isinstance(trace := by_budget[self.budget.value], Trace):
                self._traces[name] = trace
        if not self._traces:
            self._clear()
            return
        traces, cached, names = list(self._traces.values()), self.cached.value, tuple(self._traces)
        figure = scores_figure(swept, traces, self.budget.value, cached, self.strategies.options)
        self.figure.value, self._alt = figure.png(), figure.alt
        set_html(self.scores, scores_table(traces, cached))
        if self.shown.options != names:
            before = self.shown.value
            self.shown.options = names
            self.shown.value = before if before in names else names[-1]
        self._show_turn() if opens_turn else self._show_call()
        show(self._results, True)

    def _show_turn(self) -> None:
        """Open the turn at its first call that lacks something, or else at its first."""
        if self._sweep and (trace := self._traces.get(self.shown.value)):
            numbers = self._sweep.calls_by_turn.get(self.turn.value, [])
            was_updating, self._updating = self._updating, True
            self.call.max = max(1, len(numbers))
            self.call.value = next((at for at, number in enumerate(numbers, 1) if number in trace.misses), 1)
            self.call.disabled = len(numbers) < 2
            self._updating = was_updating
            self._show_call()

    def _show_call(self) -> None:
        if trace := self._traces.get(self.shown.value):
            set_html(self.request, self._requests.html(trace, self.turn.value, self.call.value))

    def still(self) -> Markup:
        """The figure and the table. The messages stay out of the saved notebook."""
        return _STILL(
            style=STYLE,
            status=Markup(self.status.value),
            transcript=self.transcript.label,
            alt=self._alt,
            png=b64encode(self.figure.value).decode(),
            scores=Markup(self.scores.value),
        )

    def __repr__(self) -> str:
        return f"<Strategy lab: {', '.join(self.strategies.value)}>"


def _refuse_real_model(model: str | None) -> None:
    if model != OFFLINE_MODEL:
        raise StatelabError(
            "The lab makes no paid call. Use compare() for a middleware that calls a real model."
        )


def _options(conversations: list[Conversation]) -> list[tuple[str, Conversation]]:
    return [
        (f"{short(each.id, 40)} ({count_of_messages(len(each.messages))})", each) for each in conversations
    ]


def strategy_lab(
    conversations: Any = None, strategies: Sequence[Spec] = ("full", "trim", "summary", "compact")
) -> StrategyLab:
    """A widget that compares strategies over a sweep of budgets, on the samples or on your conversations.

    A strategy named without a number, such as "trim", follows the budget slider. It makes no paid call.
    """
    given = list(samples()) if conversations is None else conversations
    return StrategyLab(as_conversations(given), [strategies] if isinstance(strategies, str) else strategies)
