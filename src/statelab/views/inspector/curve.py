"""The curve of tokens at each step. It is SVG, so that it follows the page's theme."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from markupsafe import Markup

from statelab.language import translatable, translate, translate_count
from statelab.markup import template
from statelab.views.inspector.thread import IndexedThread, longest

_WIDTH, _HEIGHT, _MAX_POINTS = 1000, 100, 500
# Each event's mark is drawn, because a font may lack the symbol.
_MARK = template(
    '<svg class="sl-mark" width="12" height="12" aria-hidden="true"><path d="{{ path }}"/></svg>'
)
_SYMBOLS = {
    translatable("summary"): _MARK(path="M2 3H10L6 10Z"),
    translatable("pause"): _MARK(path="M4 2V10M8 2V10"),
    translatable("fork"): _MARK(path="M6 11V7L2 1M6 7L10 1"),
    translatable("error"): _MARK(path="M2 2L10 10M10 2L2 10"),
    translatable("gap"): _MARK(path="M4 2H1V10H4M8 2H11V10H8"),
}

_LEGEND = template("""
{% for line in lines %}
<span><svg width="22" height="8"><path class="{{ line.css_class }}" d="M0 4H22"/></svg> {{ line.name }}</span>
{% endfor %}
{% for event, symbol in symbols.items() if event in events %}
<span><span class="sl-{{ event }}">{{ symbol }}</span> {{ translate(event) }}</span>
{% endfor %}
""")
_EVENTS = template("""
{% for left, event in events %}
<span class="sl-event sl-{{ event }}" style="left:{{ left }}%"
  title="{{ translate(event) }}">{{ symbols[event] }}</span>
{% endfor %}
""")
_CURVE = template("""
<div class="sl-key">
  <span class="sl-quiet">{{ title }}</span>
  {{ data.legend }}
  {% if bands %}
  <span><span class="sl-band"></span> {{ data.band_name }}</span>
  {% endif %}
</div>
<div class="sl-curve">
  {{ data.events }}
  <svg viewBox="0 0 {{ width }} {{ height }}" preserveAspectRatio="none" role="img" aria-label="{{ title }}">
    {% for x, band_width in bands %}
    <rect x="{{ x }}" width="{{ band_width }}" height="{{ height }}"/>
    {% endfor %}
    {% for css_class, path in data.paths %}
    <path class="{{ css_class }}" d="{{ path }}"/>
    {% endfor %}
    {% if cursor is not none %}
    <path class="sl-cursor" d="M{{ cursor }} 0V{{ height }}"/>
    {% endif %}
  </svg>
</div>
""")


class _Line(NamedTuple):
    name: str
    css_class: str
    points: list[tuple[int, int]]  # step, tokens


class CurveData(NamedTuple):
    """The parts of a curve that are the same at every step, so that a move of the slider need not repeat them."""

    last_step: int
    max_tokens: int
    paths: list[tuple[str, str]]  # a CSS class, and an SVG path
    events: Markup
    legend: Markup
    band_name: str


def curve_data(threads: list[IndexedThread]) -> CurveData:
    main = longest(threads)
    has = main.run.has
    last_step = max(1, len(main.steps) - 1)
    lines = [line for line in _lines(threads, main) if line.points]
    max_tokens = max((tokens for line in lines for _, tokens in line.points), default=0) or 1
    # Equal events within one percent of the width are drawn once.
    events = dict.fromkeys((round(100 * step / last_step), event) for step, event in main.events())
    return CurveData(
        last_step,
        max_tokens,
        [(line.css_class, _path(line.points, last_step, max_tokens)) for line in lines],
        _EVENTS(events=events, symbols=_SYMBOLS),
        _LEGEND(lines=lines, events={event for _, event in events}, symbols=_SYMBOLS),
        translate("the model saw it")
        if has.requests
        else translate("in the state")
        if has.states
        else translate("in the conversation"),
    )


def curve(data: CurveData, step: int | None = None, visible: Sequence[tuple[int, int]] = ()) -> Markup:
    """With a cursor at `step`, and a band over each range of steps in which a value was `visible` to the model."""
    last = data.last_step
    bands = [(_x(start, last), max(3, _x(end - start, last))) for start, end in visible[:_MAX_POINTS]]
    cursor = None if step is None else _x(step, last)
    title = translate_count(
        data.max_tokens, "Size at each step, up to {count} token", "Size at each step, up to {count:,} tokens"
    )
    return _CURVE(title=title, data=data, bands=bands, cursor=cursor, width=_WIDTH, height=_HEIGHT)


def _lines(threads: list[IndexedThread], main: IndexedThread) -> Iterator[_Line]:
    for thread in threads:
        matches = [(index, thread.matching_step(main, index)) for index in range(len(main.steps))]
        steps = [(index, thread.steps[at]) for index, at in matches if at is not None]
        state = [(index, step.state.tokens) for index, step in steps if step.state]
        sent = [(index, call.tokens) for index, step in steps if (call := step.agents_call) and call.was_sent]
        run_name = f", {thread.run.name}" if len(threads) > 1 else ""
        dashed = "" if thread is threads[0] else " sl-second"
        yield _Line(translate("state") + run_name, f"sl-state{dashed}", state)
        name = translate("sent") if thread.run.has.requests else translate("sent (assumed)")
        yield _Line(name + run_name, f"sl-sent{dashed}", sent)


def _x(step: int, last_step: int) -> float:
    return round(_WIDTH * step / last_step, 1)


def _path(points: list[tuple[int, int]], last_step: int, max_tokens: int) -> str:
    """A long line is thinned to the highest point of each group of points, so that no peak is lost."""
    size = ceil(len(points) / _MAX_POINTS)
    peaks = [max(points[at : at + size], key=lambda point: point[1]) for at in range(0, len(points), size)]
    xys = [
        f"{_x(step, last_step)} {_HEIGHT * (1 - 0.95 * tokens / max_tokens):.1f}" for step, tokens in peaks
    ]
    return f"M{xys[0]}L" + "L".join(xys)  # the first point is repeated, so that a line of one point is a dot
