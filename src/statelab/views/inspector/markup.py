"""Pieces of HTML. Whatever came from a run passes through `text`, and so is never markup."""

import html
import re
from collections.abc import Iterable

from statelab.run.model import Item
from statelab.strategies.messages import calls_of, content_of

_AT_FIRST, _AT_MOST = 160, 20_000  # characters of one text


def text(value: object, search: str = "") -> str:
    whole = str(value).encode("utf-8", "replace").decode()
    parts = re.split(f"({re.escape(search)})", whole, flags=re.I) if search else [whole]
    return "".join(
        f"<mark>{html.escape(p)}</mark>" if at % 2 else html.escape(p) for at, p in enumerate(parts)
    )


def long_text(whole: str, search: str = "", at_first: int = _AT_FIRST) -> str:
    """Its beginning, or the part with the value searched for, which opens to show it all."""
    if len(whole) <= at_first:
        return text(whole, search)
    found = whole.lower().find(search.lower()) if search else 0
    start = found - at_first // 3 if found + len(search) > at_first else 0
    glimpse = ("…" if start else "") + whole[start : start + at_first] + "…"
    rest = f" … and {len(whole) - _AT_MOST:,} more characters." if len(whole) > _AT_MOST else ""
    return folded(text(glimpse, search), text(whole[:_AT_MOST], search) + rest)


def folded(summary: str, inside: str) -> str:
    return f"<details><summary>{summary}</summary><div>{inside}</div></details>"


def wording(item: Item) -> str:
    content = item.body.get("content")
    parts = content if isinstance(content, list) else []
    others = [f"[{part.get('type')}]" for part in parts if isinstance(part, dict) and "text" not in part]
    calls = [f"→ {call['function']['name']}({call['function']['arguments']})" for call in calls_of(item.body)]
    return "\n".join(filter(None, [content_of(item.body), *others, *calls]))


def label(word: str, kind: str | None = None) -> str:
    return f'<span class="sl-label sl-{kind or word}">{word}</span> '


def quiet(words: str) -> str:
    return f'<p class="sl-quiet">{words}</p>'


def listed(rows: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{row}</li>" for row in rows) + "</ul>"
