"""HTML templates. Every value is escaped, unless it is Markup that another template made."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from statelab.language import translate
from statelab.words import counted

_environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
_environment.filters.update(counted=counted, commas="{:,}".format)


def translated_html(text: str, /, **values: Any) -> Markup:
    """`translate` for templates. The text is our own, and may have tags. The values are escaped."""
    found = Markup(translate(text))
    return found.format(**values) if values else found


def _translated_count(count: int, one: str, many: str, /, **values: Any) -> Markup:
    return translated_html(one if count == 1 else many, count=count, **values)


_environment.globals.update(translate=translated_html, translate_count=_translated_count)


def template(source: str) -> Callable[..., Markup]:
    """A function that fills this Jinja template with its keyword arguments."""
    compiled = _environment.from_string(source.strip())

    def render(**values: Any) -> Markup:
        return Markup(compiled.render(values))

    return render
