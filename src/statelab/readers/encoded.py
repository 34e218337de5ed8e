"""Lists and objects that were saved as strings, as databases and spreadsheets save them."""

import ast
import re
from contextlib import suppress
from typing import Any

from statelab.readers.blocks import FILE_IN_BASE64
from statelab.readers.chat import role_of
from statelab.readers.pieces import is_block
from statelab.strategies.text import parsed

_COULD_BE_ENCODED = re.compile(rf"\[|{FILE_IN_BASE64}\s*\Z", re.ASCII)


def decoded(value: Any) -> Any:
    """The list or object that a string spells, in JSON or as pandas writes it. Any other value is unchanged."""
    if not isinstance(value, str):
        return value
    if value.startswith(("[{'", "{'")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    found = parsed(value)
    return value if found is None else found


def with_blocks(items: list[Any], are_cells: bool = False) -> list[Any]:
    """The messages, with real lists where their content is a string that spells blocks or a whole file.

    A user can type such a list. So a list that holds only text is decoded only where more of the conversation
    is saved this way, or where it is in a table's cell, which cannot hold a real list.
    """
    lists = {
        at: blocks
        for at, item in enumerate(items)
        if type(item) is dict
        and type(text := item.get("content") or item.get("parts")) is str
        and _COULD_BE_ENCODED.match(text)
        and _could_be_blocks(blocks := [{"type": "file", "data": text}] if text[0] != "[" else decoded(text))
    }
    if not lists:
        return items
    users = {at for at, item in enumerate(items) if role_of(item) == "user"}
    sure = {at for at, blocks in lists.items() if any(is_block(b) and not _is_text(b) for b in blocks)}
    typed = {at for at, blocks in lists.items() if any(map(is_block, blocks))}
    replies = {at for at in lists if role_of(items[at]) == "assistant"}
    all_users = users <= lists.keys() and (len(users) > 1 or bool(replies) or (are_cells and users <= typed))
    chosen = sure | (typed - users) | (users | replies if all_users else set())
    return [
        item | {"content" if item.get("content") else "parts": lists[at]} if at in chosen else item
        for at, item in enumerate(items)
    ]


def _is_text(block: dict[str, Any]) -> bool:
    return "text" in str(block.get("type"))


def _could_be_blocks(value: Any) -> bool:
    """Gemini's and Bedrock's text blocks have no type."""
    if not (isinstance(value, list) and value and all(isinstance(each, dict) for each in value)):
        return False
    return all(each.keys() == {"text"} for each in value) or (
        any(map(is_block, value))
        and all(is_block(each) or "type" in each or len(each) == 1 for each in value)
    )
