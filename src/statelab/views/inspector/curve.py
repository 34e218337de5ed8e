"""The growth curve that the inspector's slider runs along, as SVG that takes the page's colours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from statelab.views.inspector.markup import text

_WIDTH, _HEIGHT, _MOST_POINTS = 1000, 100, 500
EVENTS = {"summary": "▼", "pause": "‖", "fork": "⑂", "error": "✕", "gap": "?"}


@dataclass(frozen=True)
class Series:
    name: str
    kind: str  # its CSS class
    points: list[tuple[int, int]]  # step, tokens


class Curve:
    def __init__(self, steps: int, series: Sequence[Series], events: Iterable[tuple[int, str]]) -> None:
        self._last = max(1, steps - 1)
        drawn = [each for each in series if each.points]
        self._top = max((tokens for each in drawn for _, tokens in each.points), default=0) or 1
        self._lines = "".join(f'<path class="{each.kind}" d="{self._path(each.points)}"/>' for each in drawn)
        marks = dict.fromkeys((round(100 * step / self._last), kind) for step, kind in events)
        self._marks = "".join(
            f'<span class="sl-event sl-{kind}" style="left:{left}%" title="{kind}">{EVENTS[kind]}</span>'
            for left, kind in marks
        )
        key = [
            f'<svg width="22" height="8"><path class="{each.kind}" d="M0 4H22"/></svg> {text(each.name)}'
            for each in drawn
        ]
        kinds = {kind for _, kind in marks}
        key += [
            f'<span class="sl-{kind}">{sign}</span> {kind}' for kind, sign in EVENTS.items() if kind in kinds
        ]
        self._key = "".join(f"<span>{entry}</span>" for entry in key)

    def _x(self, step: float) -> float:
        return round(_WIDTH * step / self._last, 1)

    def _path(self, points: list[tuple[int, int]]) -> str:
        size = -(-len(points) // _MOST_POINTS)
        peaks = [
            max(points[at : at + size], key=lambda point: point[1]) for at in range(0, len(points), size)
        ]
        spelt = [f"{self._x(step)} {_HEIGHT * (1 - 0.95 * tokens / self._top):.1f}" for step, tokens in peaks]
        return f"M{spelt[0]}L" + "L".join(spelt)

    def html(self, step: int, seen: Sequence[tuple[int, int]]) -> str:
        """`seen` are the stretches of steps in which the model saw the value searched for."""
        bands = "".join(
            f'<rect x="{self._x(start)}" width="{max(3, self._x(stop - start))}" height="{_HEIGHT}"/>'
            for start, stop in seen[:_MOST_POINTS]
        )
        key = self._key + ('<span><span class="sl-band"></span> the model saw it</span>' if seen else "")
        return (
            f'<div class="sl-key"><span class="sl-quiet">Tokens at each step, up to {self._top:,}</span>{key}</div>'
            f'<div class="sl-curve">{self._marks}<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" '
            f'role="img" aria-label="Tokens at each step, up to {self._top:,}">{bands}{self._lines}'
            f'<path class="sl-cursor" d="M{self._x(step)} 0V{_HEIGHT}"/></svg></div>'
        )
