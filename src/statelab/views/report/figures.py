"""The report's figures, each drawn for a wide page and for a phone."""

import io
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from statelab.errors import StatelabError
from statelab.run.model import Run
from statelab.views.plots import plot_growth, plot_requests, plot_state

_DPI, _NARROW_INCHES, _NARROW_TITLE = 150, 4.4, 34


class Image(NamedTuple):
    alt: str
    wide: str  # a PNG, in base64
    narrow: str


def figures(run: Run) -> list[Image]:
    """The growth of all the run's threads, and what the first one's requests and state are made of."""
    first = replace(
        run, name=f"thread {run.threads[0].id}" if run.threads[1:] else run.name, threads=run.threads[:1]
    )
    run = replace(
        run, name="thread" if run.threads[1:] else "this run"
    )  # it labels the lines, so keep it short
    # For a single transcript, the stacked requests show "sent" already.
    show = ("sent", "state", "stored") if run.has.states or run.threads[1:] else ("total",)
    plots: list[Callable[[], Any]] = [lambda: plot_requests(first), lambda: plot_growth(run, show=show)]
    has_fields = any(item.kind == "field" for item in run.items.values())
    if has_fields or any(name for each in first.invocations() for name in each.bytes_by_namespace):
        plots.append(lambda: plot_state(first))
    images = []
    for plot in plots:
        with (
            suppress(StatelabError),
            warnings.catch_warnings(),
        ):  # a plot raises if the run has nothing for it
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's text has the names too
            images.append(_image(plot()))
    return images


def _image(figure: Any) -> Image:
    wide = _png(figure)
    figure.set_size_inches(_NARROW_INCHES, 0.9 * figure.get_figheight())
    for ax in figure.axes:
        ax.set_title(textwrap.fill(ax.get_title(loc="left"), _NARROW_TITLE), loc="left", fontsize=10)
    for text in figure.texts:
        text.set_wrap(True)
    return Image(figure.alt, wide, _png(figure))


def _png(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=_DPI, facecolor="white")
    return b64encode(buffer.getvalue()).decode()
