"""The `offload` strategy: large tool results as a preview and a handle, and the tool that reads them back."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .formats import format_of
from .history import Chosen, History, Memo, Tools
from .messages import Edited, Message, content_of, original_of
from .pairing import call_answered_at
from .shortening import with_text
from .tokens import Tokenizer, o200k, shorten

READ_TOOL: dict[str, Any] = {
    "type": "function",
    "function": {
        "name": "read_result",
        "description": "Read part of a tool result of which you were shown only a preview.",
        "parameters": {
            "type": "object",
            "properties": {
                "handle": {"type": "string", "description": "The handle in the preview."},
                "start": {"type": "integer", "description": "The character to start at. Default: 0."},
                "find": {"type": "string", "description": "Go to the next place that has this text."},
            },
            "required": ["handle"],
        },
    },
}
_LEAD = 80  # characters shown ahead of what was found


class Offloaded(Edited):
    """A tool result replaced by its preview."""


@lru_cache(maxsize=1024)
def _handle(text: str) -> str:
    """A hash of the text, because call ids repeat. So an edited result gets a new handle."""
    return "r" + hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=5).hexdigest()


@lru_cache(maxsize=1024)
def _preview(text: str, handle: str, limit: int, count: Tokenizer) -> str:
    mark = f"\n[Preview of {len(text):,} characters. For more, call read_result with the handle {handle}.]"
    return shorten(text, min(limit // 2, limit - count(mark) - 1), count) + mark


def offload(limit: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    sent: list[Message] = history.cache.setdefault("offloaded", [])
    for at, message in enumerate(history[len(sent) :], len(sent)):
        if (
            message["role"] == "tool"
            and tools.count(text := content_of(message)) > limit
            and call_answered_at(history, at)["name"] != "read_result"
        ):
            preview = _preview(text, _handle(content_of(original_of(message))), limit, tools.count)
            if len(preview) < len(text):
                message = Offloaded(with_text(message, preview))
        sent.append(message)
    return sent[:], {}, 0


def read_result(
    messages: Sequence[Any], handle: str, start: int | None = 0, find: str | None = "", *, tokens: int = 1000
) -> str:
    """What the read_result tool returns: up to `tokens` of the result with that handle, among these messages."""
    format = format_of(messages)
    results = (m for m, role in zip(messages, format.roles(messages), strict=True) if role == "tool")
    text = next((text for m in results if _handle(text := content_of(format.read(m))) == handle), None)
    if text is None:
        return "No result in this conversation has that handle."
    start = max(0, start or 0)
    if find:
        if (found := text.find(find, start)) < 0:
            return f"The result does not have that text from character {start} on."
        start = max(start, found - min(_LEAD, tokens // 2))
    part = shorten(text[start:], max(tokens - 20, 20), o200k)
    if part == text[start:]:
        return f"{part}\n[The end.]"
    return f"{part}\n[To go on, use start={start + max(1, len(part) - 1)}.]"
