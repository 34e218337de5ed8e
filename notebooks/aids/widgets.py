"""Controls that redraw a figure."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from statelab import StatelabError
from statelab.course.kit import WidgetWithStill, template

_WORKING = template("<i>Working…</i>")
_ERROR = template("{{ error }}")
_CAPTION = template('<p style="line-height:1.3;font-size:85%">{{ alt }}</p>')
# The track keeps its length, and the value beside it takes the room that it needs.
_SLIDER_STYLE = """<style>
.widget-hslider.sl-choice .slider-container { flex: 0 0 14em; }
.widget-hslider.sl-choice .widget-readout { flex: none; max-width: none; white-space: nowrap; text-align: left; }
</style>"""


def slider(label: str, options: Any, value: Any = None) -> ipywidgets.SelectionSlider:
    """A slider over the options, which changes its value only when it is released."""
    options = list(options)
    control = ipywidgets.SelectionSlider(
        options=options,
        value=options[0] if value is None else value,
        description=label,
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "auto"},
    )
    control.add_class("sl-choice")
    return control


def explore(draw: Callable[..., Any], **controls: Any) -> ipywidgets.VBox:
    """Show what `draw` returns for the controls' values: a statelab figure, or HTML that it has escaped."""
    image = ipywidgets.Image(format="png", layout={"max_width": "100%", "width": "840px"})
    text = ipywidgets.HTML()

    def redraw(_: Any = None) -> None:
        text.value = _WORKING()
        try:
            drawn = draw(**{name: control.value for name, control in controls.items()})
        except StatelabError as error:  # a notebook does not show an error that a callback raises
            drawn = _ERROR(error=error)
        image.layout.display = "none" if isinstance(drawn, str) else None
        if isinstance(drawn, str):
            text.value = drawn
        else:
            image.value, text.value = drawn.png(), _CAPTION(alt=drawn.alt)

    for control in controls.values():
        control.observe(redraw, "value")
    redraw()
    parts = [*controls.values(), image, text]
    if any(isinstance(control, ipywidgets.SelectionSlider) for control in controls.values()):
        parts.append(ipywidgets.HTML(_SLIDER_STYLE, layout={"display": "none"}))
    return WidgetWithStill(parts)
