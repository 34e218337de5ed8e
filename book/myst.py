"""Writing the blocks of MyST, the Markdown that Sphinx reads."""

import re
from html import escape


def fenced(kind: str, text: str) -> str:
    """A block of code, or a directive. Its fence is longer than any inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{kind}\n{text.rstrip()}\n{fence}"


def html(markup: str) -> str:
    return fenced("{raw} html", f"\n{markup}")


def folded(summary: str, kind: str, body: str) -> str:
    opening = f'<details class="{kind}"><summary>{escape(summary)}</summary>'
    return "\n\n".join([html(opening), body, html("</details>")])


def navigation(names: list[str], *options: str) -> str:
    return fenced("{toctree}", "\n".join([*options, "", *(f"/{name}" for name in names)]))
