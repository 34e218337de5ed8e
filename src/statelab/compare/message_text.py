"""How the scorer reads a message: its text, where a value occurs in it, and the JSON objects in it."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from statelab.strategies.messages import Message, calls_of, content_of
from statelab.strategies.text import parsed

_ESCAPE = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


class Record(NamedTuple):
    """The scalar fields of one JSON object, as (key, value). {"ids": [1, 2]} gives ("ids", "1") and ("ids", "2")."""

    fields: list[tuple[str, str]]

    @property
    def text(self) -> str:
        return "\n".join(value for _, value in self.fields)


def content_and_arguments(message: Message) -> list[str]:
    return [content_of(message), *(call["function"]["arguments"] for call in calls_of(message))]


def _unescaped(piece: str) -> str:
    is_json = "\\" in piece and piece.lstrip()[:1] in ("{", "[")
    return _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), piece) if is_json else piece


def plain_text(message: Message) -> str:
    """The message's content and tool-call arguments, with JSON's escapes undone."""
    if "tool_calls" not in message:
        return _unescaped(content_of(message))
    return "\n".join(map(_unescaped, content_and_arguments(message)))


def occurrences(value: str, text: str, start: int = 0, stop: int | None = None) -> Iterator[int]:
    """The offsets at which the whole value occurs, with no letter or digit touching either end."""
    at = text.find(value, start, stop)
    while at >= 0:
        end = at + len(value)
        if not (text[at - 1 : at].isalnum() or text[end : end + 1].isalnum()):
            yield at
        at = text.find(value, at + 1, stop)


def is_visible(value: str, text: str) -> bool:
    return value in text and next(occurrences(value, text), None) is not None


def records_of(message: Message) -> list[Record]:
    return [record for piece in content_and_arguments(message) for record in records_in(piece)]


def records_in(piece: str) -> list[Record]:
    """A Record for each JSON object, nested ones included. Nulls and booleans are skipped."""
    found: list[Record] = []
    stack: list[tuple[str, Any, Record]] = [("", parsed(piece), Record([]))]
    while stack:
        key, value, record = stack.pop()
        if type(value) is dict:
            found.append(record := Record([]))
            for name, item in value.items():
                if type(item) is str:
                    record.fields.append((name, item))
                else:
                    stack.append((name, item, record))
        elif type(value) is list:
            stack += [(key, item, record) for item in value]
        elif value is not None and type(value) is not bool:
            record.fields.append((key, str(value)))
    return found
