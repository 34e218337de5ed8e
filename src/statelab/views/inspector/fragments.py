"""Small pieces of HTML that the inspector and the lab share.

A plain `str` is text, which a template escapes. `Markup` is HTML that a template has made.
The CSS keeps line breaks in messages, so these templates must not add any.
"""

import re
from collections.abc import Iterable

from markupsafe import Markup

from statelab.language import translate, translate_count
from statelab.markup import template
from statelab.run.model import Call, Item, State
from statelab.strategies.messages import Message, calls_of, content_of

MAX_CHARACTERS = 20_000  # of one text, when it is expanded
LIST_ALL = translate("List everything")

_HIGHLIGHTED = template(
    "{% for part in parts %}{% if loop.index is even %}<mark>{{ part }}</mark>"
    "{% else %}{{ part }}{% endif %}{% endfor %}"
)
_COLLAPSED = template(
    '<details{{ " open" if is_open }}><summary>{{ summary }}</summary><div>{{ content | join }}</div></details>'
)
_LABEL = template('<span class="sl-label sl-{{ style }}">{{ words }}</span>')
_NOTE = template('<p class="sl-quiet">{{ words }}</p>')
_MORE = template(
    '<p class="sl-quiet sl-more">'
    '{{ translate("And {words}: press “{button}”, below.", words=words, button=button) }}</p>'
)
_LIST = template("<ul>{% for row in rows %}<li>{{ row }}</li>{% endfor %}</ul>")
_ENTRY = template("{% if label %}{{ label }} {% endif %}<b>{{ name }}</b> {{ value }}")


def highlighted(text: str, search: str) -> str:
    """The text, with each match of `search` marked."""
    parts = re.split(f"({re.escape(search)})", text, flags=re.IGNORECASE) if search else [text]
    return _HIGHLIGHTED(parts=parts) if len(parts) > 1 else text


def expandable(text: str, search: str = "", preview_length: int = 160, most: int = MAX_CHARACTERS) -> str:
    """A long text as a preview that expands on a click. The preview includes the first match of `search`."""
    if len(text) <= preview_length:
        return highlighted(text, search)
    match = text.lower().find(search.lower())
    start = match - preview_length // 3 if match + len(search) > preview_length else 0
    preview = ("…" if start else "") + text[start : start + preview_length] + "…"
    rest = (
        " " + translate("… and {count:,} more characters.", count=len(text) - most)
        if len(text) > most
        else ""
    )
    return collapsed(highlighted(preview, search), highlighted(text[:most], search), rest)


def collapsed(summary: str, *content: str, is_open: bool = False) -> Markup:
    return _COLLAPSED(summary=summary, content=content, is_open=is_open)


def label(words: str, style: str) -> Markup:
    """A coloured badge. `style` names its colour in widgets.css."""
    return _LABEL(words=words, style=style)


def note(words: str) -> Markup:
    return _NOTE(words=words)


def more(words: str) -> Markup:
    """A note at the end of a list that was cut short. While there is one, the inspector offers `LIST_ALL`."""
    return _MORE(words=words, button=LIST_ALL)


def is_cut_short(html: str) -> bool:
    return 'class="sl-quiet sl-more"' in html  # a user's text cannot match, because its quotes are escaped


def plain_list(rows: Iterable[str]) -> Markup:
    return _LIST(rows=rows)


def entry(name: str | None, value: str, label: str = "") -> Markup:
    """A name in bold and its value, after an optional label."""
    return _ENTRY(name=name, value=value, label=label)


def message_text(item: Item) -> str:
    return text_and_calls(item.body)


def text_and_calls(message: Message) -> str:
    """A message's text, then the type of each part that is not text, then its tool calls."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    others = [f"[{part.get('type')}]" for part in parts if isinstance(part, dict) and "text" not in part]
    calls = [f"→ {call['function']['name']}({call['function']['arguments']})" for call in calls_of(message)]
    return "\n".join(filter(None, [content_of(message), *others, *calls]))


def count_of_messages(count: int) -> str:
    return translate_count(count, "{count} message", "{count:,} messages")


def count_of_tokens(count: int) -> str:
    return translate_count(count, "{count} token", "{count:,} tokens")


def size_of(messages: Call | State) -> str:
    return f"{count_of_messages(messages.message_count)}, {count_of_tokens(messages.tokens)}"
