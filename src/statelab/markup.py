"""HTML templates. Every value is escaped, unless it is Markup that another template made."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from statelab.words import counted

_environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
_environment.filters.update(counted=counted, commas="{:,}".format)


def template(source: str) -> Callable[..., Markup]:
    """A function that fills this Jinja template with its keyword arguments."""
    compiled = _environment.from_string(source.strip())

    def render(**values: Any) -> Markup:
        return Markup(compiled.render(values))

    return render
