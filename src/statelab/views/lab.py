"""The strategy lab: a widget to pick a transcript, drag a budget, and see what each strategy sends."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd
from markupsafe import Markup

from statelab.compare.peers import BUDGETED, resolve
from statelab.compare.sweep import Sweep, Trace
from statelab.compare.table import as_conversations, named
from statelab.conversation import Conversation
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.errors import StatelabError
from statelab.markup import template
from statelab.readers.load import samples
from statelab.strategies.messages import Message, text_of
from statelab.strategies.specs import Spec
from statelab.views.style import INK, KEPT, SUMMARY, picture
from statelab.views.tables import tradeoffs
from statelab.views.tradeoff import draw_tradeoff
from statelab.words import short

BUDGETS = (250, 500, 1000, 2000, 4000, 8000)
_MAX_ROWS = 60
_CONTROL_SIZE = {"style": {"description_width": "7em"}, "layout": {"width": "32em"}}
_SCORE_COLUMNS = ["strategy", "kept", "visible", "probes", "tokens_sent", "bill", "no_request", "invalid"]

_WORKING = template("<i>Working…</i>")
_STATUS = template('{{ problems | join(" ") }}')
# pandas escapes the table's cells.
_SCORES = template('<div class="jp-RenderedHTMLCommon">{{ table | safe }}</div>Measured: {{ measured }}.')
_REQUEST = template("""
{% if missed %}<b>Needed at this turn, and gone:</b> {{ missed | join(", ") }}{% endif %}
<div style="display:flex;gap:1.5em">{{ sent }}{{ gone }}</div>
""")
_COLUMN = template("""
<div style="flex:1;min-width:0"><b>{{ heading }}</b>
<div tabindex="0" style="max-height:22em;overflow:auto;overflow-wrap:anywhere;line-height:1.3">
{% if earlier %}… {{ earlier | commas }} earlier{% endif %}
{% for role, text, colour in rows %}
  <div style="border-left:3px solid {{ colour }};padding-left:.5em;margin:.3em 0">
    <i>{{ role }}:</i> <span style="white-space:pre-wrap">{{ text }}</span>
  </div>
{% endfor %}
</div></div>
""")


class StrategyLab(w.VBox):  # type: ignore[misc]
    def __init__(self, conversations: list[Conversation], strategies: Sequence[Spec]) -> None:
        # The strategies that do not follow the budget slider.
        self._fixed = {
            each.name: each
            for each in named([s for s in strategies if s not in BUDGETED] or ["full"], _refuse_real_model)
        }
        offered = [*self._fixed, *BUDGETED]
        selected = tuple(name for name in offered if name in self._fixed or name in strategies)
        self.transcript = w.Dropdown(
            description="transcript", options=_options(conversations), **_CONTROL_SIZE
        )
        self.upload = w.FileUpload(description="Upload", tooltip="Any file that statelab.load reads")
        self.strategies = w.SelectMultiple(
            description="strategies", options=offered, value=selected, rows=5, **_CONTROL_SIZE
        )
        self.cached = w.Checkbox(description="with prefix caching", indent=False)
        self.budget = w.SelectionSlider(
            description="budget", options=BUDGETS, value=1000, continuous_update=False, **_CONTROL_SIZE
        )
        self.shown = w.Dropdown(description="look inside", **_CONTROL_SIZE)
        self.turn = w.IntSlider(description="turn", min=1, **_CONTROL_SIZE)
        self.figure = w.Image(format="png", layout={"max_width": "100%", "width": "840px"})
        self.status, self.scores, self.request = w.HTML(), w.HTML(), w.HTML()
        rows = [w.HBox([self.transcript, self.upload]), w.HBox([self.strategies, self.cached]), self.budget]
        super().__init__([*rows, self.status, self.figure, self.scores, self.shown, self.turn, self.request])
        self._with_status(self._open_transcript)()
        self.upload.observe(self._with_status(self._add_upload), "value")
        self.transcript.observe(self._with_status(self._open_transcript), "value")
        for control in (self.strategies, self.cached, self.budget):
            control.observe(self._with_status(self._draw), "value")
        for control in (self.shown, self.turn):
            control.observe(lambda _: self._show_request(), "value")

    def _with_status(self, action: Callable[[], None]) -> Callable[..., None]:
        """A notebook shows nothing of a callback's errors and warnings, so they go in the status line."""

        def callback(_: Any = None) -> None:
            self.status.value = _WORKING()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                try:
                    action()
                    problems = [
                        str(warning.message)
                        for warning in caught
                        if issubclass(warning.category, UserWarning)
                    ]
                except (StatelabError, NotImplementedError) as error:
                    problems = [str(error) or "A strategy is not written yet."]
            self.status.value = _STATUS(problems=problems)

        return callback

    def _add_upload(self) -> None:
        for file in self.upload.value:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, Path(file["name"]).name or "upload")
                path.write_bytes(file["content"])
                try:
                    loaded = as_conversations(path)
                except StatelabError as error:
                    raise StatelabError(str(error).replace(str(path), path.name)) from None
            self.transcript.options = [*_options(loaded), *self.transcript.options]
            self.transcript.index = 0

    def _open_transcript(self) -> None:
        if self.transcript.value is not None:
            self._sweep = Sweep(self.transcript.value)
            self._traces: dict[str, Trace] = {}
            self.turn.max = self._sweep.turns
            self.turn.value = self._sweep.turns
            self._draw()

    def _draw(self) -> None:
        chosen = self.strategies.value
        if not chosen:
            raise StatelabError("Choose a strategy. Hold Ctrl or ⌘ to choose several.")
        specs = {
            name: [self._fixed[name]] if name in self._fixed else [resolve(f"{name}:{b}") for b in BUDGETS]
            for name in chosen
        }
        swept = {name: [self._sweep.trace(each) for each in family] for name, family in specs.items()}
        at = BUDGETS.index(self.budget.value)
        self._traces = {name: traces[0 if name in self._fixed else at] for name, traces in swept.items()}
        table = tradeoffs(
            pd.DataFrame([t.row for traces in swept.values() for t in traces]), self.cached.value
        )
        at_budget = table[table["strategy"].isin([trace.row["strategy"] for trace in self._traces.values()])]
        with picture("", 3.8) as figure:
            draw_tradeoff(
                table,
                ax := figure.subplots(),
                f"Facts kept against cost; squares mark a budget of {self.budget.value:,}",
                self.cached.value,
                self.strategies.options,
            )
            ax.plot(at_budget["cost"], at_budget["share"], "s", ms=17, mfc="none", color=INK, mew=1.6)
        self.figure.value = figure.png()
        rows = pd.DataFrame([trace.row for trace in self._traces.values()])
        scores = rows[_SCORE_COLUMNS].to_html(index=False, border=0, escape=True)
        self.scores.value = _SCORES(table=scores, measured=rows["measured"][0])
        if self.shown.options != chosen:
            before = self.shown.value
            self.shown.options = chosen
            self.shown.value = before if before in chosen else chosen[-1]
        self._show_request()

    def _show_request(self) -> None:
        if trace := self._traces.get(self.shown.value):
            self.request.value = _request_html(self._sweep, trace, self.turn.value)


def _refuse_real_model(model: str | None) -> None:
    if model != OFFLINE_MODEL:
        raise StatelabError(
            "The lab makes no paid call. Use compare() for a middleware that calls a real model."
        )


def _options(conversations: list[Conversation]) -> list[tuple[str, Conversation]]:
    return [(f"{short(each.id, 40)} ({len(each.messages)} messages)", each) for each in conversations]


def _request_html(sweep: Sweep, trace: Trace, turn: int) -> Markup:
    sent, gone, written = sweep.request(trace, turn)

    def column(heading: str, messages: list[Message], colour: str) -> Markup:
        """The newest messages, and any that the strategy wrote, such as a summary. Those are shown at length."""
        older, newest = messages[:-_MAX_ROWS], messages[-_MAX_ROWS:]
        rows = []
        for message in [each for each in older if id(each) in written] + newest:
            if id(message) in written:
                rows.append((message["role"], text_of(message)[:4000], SUMMARY))
            else:
                rows.append((message["role"], short(text_of(message)[:400], 150), colour))
        return _COLUMN(heading=heading, earlier=len(older), rows=rows)

    return _REQUEST(
        missed=[loss["fact"] for loss in trace.losses if loss.get("turn") == turn],
        sent=column(f"Sent: {len(sent)} messages", sent, KEPT),
        gone=column(f"Gone or shortened: {len(gone)}", gone, "#BBBBBB"),
    )


def strategy_lab(
    conversations: Any = None, strategies: Sequence[Spec] = ("full", "trim", "summary", "compact")
) -> StrategyLab:
    """A widget that compares strategies over a sweep of budgets, on the samples or on your conversations.

    A strategy named without a number, such as "trim", follows the budget slider. It makes no paid call.
    """
    given = list(samples()) if conversations is None else conversations
    return StrategyLab(as_conversations(given), [strategies] if isinstance(strategies, str) else strategies)
