"""Counting tokens, with no download."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import toktok

from .attachments import part_tokens
from .errors import StatelabError
from .messages import Message, text_of

Tokenizer = Callable[[str], int]


@lru_cache(maxsize=16384)
def o200k(text: str) -> int:
    """The exact count in OpenAI's o200k_base vocabulary."""
    encodable = text.encode("utf-8", "replace").decode()  # a lone surrogate becomes "?"
    return int(toktok.batch_count([encodable], "o200k_base", threads=1)[0])


def chars4(text: str) -> int:
    """The usual estimate. It runs far too low on JSON full of ids."""
    return (len(text) + 3) // 4


def tokenizer_named(name: str) -> Tokenizer:
    if name not in ("o200k", "chars4"):
        raise StatelabError(f"There is no tokenizer {name!r}.", "Use 'o200k' or 'chars4'.")
    return o200k if name == "o200k" else chars4


def shorten(text: str, budget: int, count: Tokenizer) -> str:
    """The text, or as much of its beginning as fits, ending in "…"."""
    length = min(len(text), 100 * max(budget, 0) + 100)  # no token is nearly that long
    short = text if length == len(text) else text[:length] + "…"
    while short and (size := count(short)) > budget:
        length = min(length - 1, length * budget // size)
        if length <= 0:
            return ""
        short = text[:length] + "…"
    return short


def message_tokens(message: Message, count: Tokenizer = o200k) -> int:
    """Tokens in a message: text, calls, images, files and thinking. A provider adds a few for its own framing."""
    if len(message) == 2 and type(text := message.get("content")) is str:  # most are just a role and a text
        return count(text)
    tokens = count(text_of(message))
    for key in ("content", "provider_items"):
        if isinstance(parts := message.get(key), list):
            tokens += sum(part_tokens(part, count) for part in parts)
    thinking = message.get("reasoning_content")
    return tokens + count(thinking) if isinstance(thinking, str) else tokens


def size_of(messages: Iterable[Message], count: Tokenizer) -> int:
    return sum(message_tokens(message, count) for message in messages)


def count(messages: Iterable[Message]) -> int:
    return size_of(messages, o200k)


def count_schemas(tools: Any, count: Tokenizer = o200k) -> int:
    """Tokens in a request's tool definitions, written as compact JSON."""
    return count(json.dumps(tools, ensure_ascii=False, separators=(",", ":"), default=str)) if tools else 0
