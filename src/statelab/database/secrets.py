"""Turning arbitrary values into plain JSON, with a placeholder for each secret."""

import ast
import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import quote
from uuid import UUID

from statelab.database.secret_forms import (
    BRACKETED,
    PLACEHOLDER,
    is_secret,
    is_secret_name,
    may_hold_secret,
    secret_spans,
)

REDACTED = "[redacted]"
_MAX_DEPTH = 100
_AS_TEXT = float, Decimal, date, time, timedelta, UUID, PurePath
_BASE64 = re.compile(r"(?:data:[^,]{1,100},)?[A-Za-z0-9+/]{4096,}+=*")
_SCHEMA_VALUES = ("default", "const", "enum", "example", "examples")
_SUFFIX = 4  # known secrets are indexed by their last 4 characters, since many share a prefix such as sk-


def _parse(text: str) -> tuple[Any, Callable[[Any], str]] | None:
    """Parse text as JSON or a Python literal. Returns the data, and the function that serializes it again."""
    if text.lstrip()[:1] not in ("{", "["):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text), partial(json.dumps, ensure_ascii=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text), repr
    return None


def _fields_of(value: Any) -> Any:
    """A named tuple, a dataclass or a Pydantic model as a dict. Anything else is left as it is."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(fields := getattr(type(value), "model_fields", None), dict):
        return {name: getattr(value, name, None) for name in fields}
    return value


def _is_distinctive(secret: str) -> bool:
    """Whether a secret is unusual enough to redact everywhere. A plain word or a small number is not."""
    if secret.isalpha() and (secret.islower() or secret.istitle() or secret.isupper()):
        return len(secret) >= 16
    has_digit = any(map(str.isdigit, secret))
    return len(secret) >= (6 if secret.replace(".", "").isdigit() else _SUFFIX if has_digit else 8)


class Redactor:
    """Replaces secrets with placeholders. It remembers each one, and also replaces it where it has no label.

    With a `key`, each value has a placeholder of its own, so that analyses can still tell values apart.
    """

    def __init__(self, key: bytes | None = None) -> None:
        self._key = key
        self._placeholders: dict[str, str] = {}  # by secret, and by its JSON- and URL-escaped forms
        self._secrets: dict[str, str] = {}  # by placeholder
        self._lengths: dict[str, frozenset[int]] = {}  # the lengths of the known secrets, by suffix

    @property
    def knows_secrets(self) -> bool:
        return bool(self._secrets)

    def secrets_behind(self, text: str) -> set[str]:
        """The known secrets whose placeholders are in this text."""
        return {self._secrets[found] for found in PLACEHOLDER.findall(text) if found in self._secrets}

    def text(self, text: str) -> str:
        return str(self.plain(text))

    def plain(self, value: Any) -> Any:
        """Any value as redacted JSON data. An unknown object becomes its class's name: its repr may hold a key."""
        known = len(self._placeholders)
        plain = self._plain(value, (), False)
        # If that found a new secret, redact again: it may also occur earlier, without a label.
        return plain if len(self._placeholders) == known else self._plain(value, (), False)

    def _plain(self, value: Any, parents: tuple[int, ...], secret: bool, label: str = "") -> Any:
        """`parents` are the id()s of the containers around the value, and `label` is its key in the last."""
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return self._hide(value) if secret and value else self._text(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return self._hide(str(value)) if secret else value
        if isinstance(value, _AS_TEXT):
            return self._plain(str(value), parents, secret)
        if hasattr(type(value), "get_secret_value"):
            return self._plain(value.get_secret_value(), parents, True)
        if id(value) in parents or len(parents) > _MAX_DEPTH:
            return "<nested>"
        parents = (*parents, id(value))
        if type(value) not in (dict, list):
            value = _fields_of(value)
        if isinstance(value, Mapping):
            return {
                self._text(name): self._plain(item, parents, secret or hidden, name)
                for name, item, hidden in _entries(value, label)
            }
        if isinstance(value, list | tuple | set | frozenset):
            items = list(value)
            return [
                self._plain(item, parents, secret or _follows_name(items, at))
                for at, item in enumerate(items)
            ]
        return f"<{type(value).__name__}>"

    def _text(self, text: str) -> str:
        if len(text) < _SUFFIX or _BASE64.fullmatch(text):
            return text
        suspect = len(text) >= 8 and may_hold_secret(text)
        if not (suspect or self._lengths):
            return text
        if (data := self._data(text)) is not None:
            return data
        if suspect:  # data may also be embedded in text, such as an error message
            text = BRACKETED.sub(lambda found: self._data(found[0]) or found[0], text)
        spans = [*secret_spans(text)] if suspect else []
        spans += self._known_spans(text) if self._lengths else ()
        pieces, done = [], 0
        for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
            if stop > done and not text.startswith("[redacted", start):
                # Source code says `password=self.password`, so a value from text is remembered only with a digit.
                found = text[start:stop]
                pieces += [text[done:start], self._hide(found, remember=any(map(str.isdigit, found)))]
                done = stop
        return "".join([*pieces, text[done:]])

    def _data(self, text: str) -> str | None:
        """Redact text that is JSON or a Python literal as data. None means that it must be redacted as text."""
        if not (parsed := _parse(text)):
            return None
        data, write = parsed
        if (plain := self._plain(data, (), False)) == data:
            return text
        written = write(plain)  # it may differ with nothing redacted, as when a tuple became a list
        return written if len(PLACEHOLDER.findall(written)) > len(PLACEHOLDER.findall(text)) else None

    def _known_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Find the known secrets in one pass over the text, however many there are."""
        lengths = self._lengths
        for stop in [at for at in range(_SUFFIX, len(text) + 1) if text[at - _SUFFIX : at] in lengths]:
            for length in lengths[text[stop - _SUFFIX : stop]]:
                if (start := stop - length) >= 0 and text[start:stop] in self._placeholders:
                    inside_word = text[start - 1 : start].isalnum() or text[stop : stop + 1].isalnum()
                    if length >= 8 or not inside_word:
                        yield start, stop

    def _hide(self, secret: str, remember: bool = True) -> str:
        if PLACEHOLDER.fullmatch(secret):
            return secret
        if known := self._placeholders.get(secret):
            return known
        placeholder = self._placeholder(secret)
        if remember and _is_distinctive(secret):
            self._secrets[placeholder] = secret
            for form in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")):
                self._placeholders[form] = placeholder
                suffix = form[-_SUFFIX:]
                self._lengths[suffix] = self._lengths.get(suffix, frozenset()) | {len(form)}
            if secret.startswith(("Bearer ", "Basic ", "Token ")):
                self._hide(secret.partition(" ")[2])
        return placeholder

    def _placeholder(self, secret: str) -> str:
        if self._key is None:
            return REDACTED
        digest = hashlib.blake2b(secret.encode("utf-8", "replace"), key=self._key, digest_size=8).digest()
        # Probes are values of 4 to 64 characters with no space. If the secret is not one, add a space.
        is_id = re.fullmatch(r"\S{4,64}", secret)
        return f"[redacted{':' if is_id else ' '}{int.from_bytes(digest) % 10**12:012}]"


def _entries(mapping: Mapping[Any, Any], label: str) -> Iterator[tuple[str, Any, bool]]:
    """Each name and value, and whether the value is a secret. `label` is the name of the mapping itself."""
    named = mapping.get("name") or mapping.get("key") if "value" in mapping else None
    for key, value in mapping.items():
        name = str(key)
        if label == "properties" and isinstance(value, dict):  # a JSON schema only describes a password
            yield name, value, False
        elif name in _SCHEMA_VALUES and is_secret_name(label):
            yield name, value, True
        else:
            yield name, value, is_secret(named if name == "value" and isinstance(named, str) else name, value)


def _follows_name(items: list[Any], at: int) -> bool:
    """Whether an item is the value in ["Authorization", "Basic …"], or in ["--password", "…"]."""
    if not (at and isinstance(name := items[at - 1], str) and isinstance(value := items[at], str)):
        return False
    is_pair = len(items) == 2 and not re.fullmatch(r"[a-z_]*", value)  # not ["password", "user"]
    return (is_pair or name.startswith("--")) and " " not in name and is_secret(name, value)
