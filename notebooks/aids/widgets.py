"""Controls that redraw a figure."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

import ipywidgets

from statelab import StatelabError
from statelab.course.kit import WidgetWithStill, template, translate

_WORKING = template('<i>{{ translate("Working…") }}</i>')
_ERROR = template("{{ error }}")
_STILL = template("""
<p>{% for control in controls if control.value is not none %}
{% if control.value is boolean %}{{ "☑" if control.value else "☐" }} {{ control.description }}<br>
{% else %}{{ control.description }}: <b>{{ control.label | default(control.value) }}</b>.
{% endif %}
{% endfor %}</p>
{% if png %}<img alt="{{ alt }}" src="data:image/png;base64,{{ png }}" style="max-width:100%">{% endif %}
{{ text | safe }}
""")
_CAPTION = template('<p style="line-height:1.3;font-size:85%">{{ alt }}</p>')
# The track keeps its length, and the value beside it takes the room that it needs.
_SLIDER_STYLE = """<style>
.widget-hslider.sl-choice .slider-container { flex: 0 0 14em; }
.widget-hslider.sl-choice .widget-readout { flex: none; max-width: none; white-space: nowrap; text-align: left; }
</style>"""


def slider(label: str, options: Any, value: Any = None) -> ipywidgets.SelectionSlider:
    """A slider over the options, which changes its value only when it is released."""
    options = [(translate(each[0]), each[1]) if isinstance(each, tuple) else each for each in options]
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
    text, alt = ipywidgets.HTML(), ""

    def redraw(_: Any = None) -> None:
        nonlocal alt
        text.value = _WORKING()
        try:
            drawn = draw(**{name: control.value for name, control in controls.items()})
        except StatelabError as error:  # a notebook does not show an error that a callback raises
            drawn = _ERROR(error=error)
        image.layout.display = "none" if isinstance(drawn, str) else None
        if isinstance(drawn, str):
            text.value = drawn
        else:
            image.value, alt, text.value = drawn.png(), drawn.alt, _CAPTION(alt=drawn.alt)

    for control in controls.values():
        control.description = translate(control.description)
        control.observe(redraw, "value")
    redraw()
    parts = [*controls.values(), image, text]
    if any(isinstance(control, ipywidgets.SelectionSlider) for control in controls.values()):
        parts.append(ipywidgets.HTML(_SLIDER_STYLE, layout={"display": "none"}))

    class Explorer(WidgetWithStill):
        def still(self) -> Any:
            png = "" if image.layout.display == "none" else b64encode(image.value).decode()
            return _STILL(controls=controls.values(), png=png, alt=alt, text=text.value)

    return Explorer(parts)
