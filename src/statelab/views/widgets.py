"""What the widgets share: above all the still, a copy in plain HTML that a saved notebook shows.

A notebook saves only a widget's id. Once the kernel is gone, JupyterLab shows "model not found" for it, even
if the same output also has HTML. So the still is an output of its own, and CSS shows one of the two.
"""

from pathlib import Path
from typing import Any

import ipywidgets as w
from IPython.display import display
from markupsafe import Markup

from statelab.markup import template

STYLE = template("<style>{{ css | safe }}</style>")(
    css=Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
)
# The first rule hides the still while its widget is on the page. The second hides JupyterLab's error.
_STILL = template("""
<style>
body:has(.sl-live-{{ id }}) .sl-still-{{ id }} { display: none; }
.jp-OutputArea-child:has(> .jp-OutputArea-output.jupyter-widgets):has(+ * .sl-still-{{ id }}) { display: none; }
</style>
<div class="sl-still sl-still-{{ id }} tex2jax_ignore mathjax_ignore">
<p><i>{{ translate("This is a saved view. Run the cell to use its controls.") }}</i></p>
{{ content }}
</div>
""")


class WidgetWithStill(w.VBox):  # type: ignore[misc]
    def still(self) -> Markup:
        """What the widget shows now, as HTML that needs no kernel."""
        return Markup()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still = _STILL(id=self.model_id, content=self.still())
        return {**super()._repr_mimebundle_(**options), "text/html": str(still)}

    def _ipython_display_(self) -> None:
        self.add_class(f"sl-live-{self.model_id}")
        bundle = self._repr_mimebundle_()
        still = {"text/html": bundle.pop("text/html")}
        display(bundle, still, raw=True)


def set_html(widget: w.HTML, html: Markup) -> None:
    """A user's text can have lone surrogates, which cannot be sent to the browser. Each becomes "?"."""
    widget.value = html.encode("utf-8", "replace").decode()


def show(widget: w.DOMWidget, is_shown: object) -> None:
    widget.layout.display = None if is_shown else "none"
