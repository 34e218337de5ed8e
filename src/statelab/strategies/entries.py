"""Splitting a message into entries, the pieces that a note can quote: whole sentences, lines and records."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from .text import EMAIL, is_correction, is_question, names_in, parsed, rules_in, split_sentences, values

_LONGEST_SENTENCE, _LONGEST_LINE, _LONGEST_FIELD = 600, 200, 64
_MOST_LINES = 2000
_ID_KEY = re.compile(r"(?:\b|_)(?:id|ref|sku|slug|key|code|username|handle)s?$|[a-z]Ids?$")
_STATEMENT = re.compile(
    r"\b(?:(?:my|our|mis?|nuestr[oa]s?) (?:[\w'’-]+ ){1,5}?|(?:the|el|la|su) (?:[\w'’-]+ ){2,5}?)"
    r"(?:is|are|will be|es|son|será|se llama) (?!not |no )\S"
    r"|\b(?:(?:I|we) (?:prefer|live|work)|I(?: am|['’]m) allergic|prefiero|vivo en|trabajo en|me llamo|soy alérgic)"
    r"|\b(?:I am|I['’]m|call me|soy) (?-i:[A-ZÀ-Þ])",
    re.I,
)
_AMOUNT = re.compile(
    r"[-+$£€]?\d{1,3}(?:[.,]\d+)*(?:st|nd|rd|th)?|[-$£€]?[\d,]+\.\d+|[$£€][\d,]+|.*\d\d:\d\d.*"
)


class Entry(NamedTuple):
    """A sentence or a line has `text`. A record has `fields`, and the `table` that it is a row of."""

    text: str
    ids: frozenset[str]  # values that cannot be guessed or paraphrased
    names: frozenset[str] = frozenset()  # other specific values: proper names and amounts
    fields: tuple[tuple[str, str], ...] = ()
    table: str = ""
    is_rule: bool = False
    corrects: bool = False
    asks: bool = False
    states: bool = False  # it says what something is, as "my gate code is 5836" does


@lru_cache(maxsize=65536)
def is_id(value: str) -> bool:
    if not 4 <= len(value) <= _LONGEST_FIELD or " " in value or _AMOUNT.fullmatch(value):
        return False
    return bool(re.search(r"\d|^[A-Z]{5,}$", value) or names_in(value) or EMAIL.fullmatch(value))


def _text_entry(text: str, **flags: Any) -> Entry:
    found = {*values(text), *names_in(text), *re.findall(r"\b[A-Z]{6}\b", text)}
    ids = frozenset(filter(is_id, found))
    names = frozenset(name for name in found - ids if len(name) >= 3)
    return Entry(" ".join(text.split()), ids, names, **flags)


@lru_cache(maxsize=4096)
def sentence_entries(text: str, by_user: bool) -> tuple[Entry, ...]:
    """The sentences of what the user or the assistant said."""
    rules = set(rules_in(text)) if by_user else ()
    return tuple(
        _text_entry(
            each,
            is_rule=each in rules,
            corrects=by_user and is_correction(each),
            asks=is_question(each),
            states=by_user and bool(_STATEMENT.search(each)),
        )
        for each in split_sentences(text)
        # A bare value from the assistant would not say what it is.
        if len(each) <= _LONGEST_SENTENCE and (by_user or " " in each)
    )


@lru_cache(maxsize=1024)
def data_entries(text: str) -> tuple[Entry, ...]:
    """The records of a tool's result or a call's arguments or, if it is not data, its lines."""
    data = parsed(text)
    if data is None and re.match(r"\[?\{'", text) and len(text) < 100_000:  # as Python prints it
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            data = ast.literal_eval(text)
    return tuple(_lines(text) if data is None else _records(data, "", (), 0))


def _lines(text: str) -> Iterator[Entry]:
    lines = text.splitlines()
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES // 2], *lines[-_MOST_LINES // 2 :]]
    for line in lines:
        for part in [line] if len(line) <= _LONGEST_LINE else split_sentences(line):
            if len(part) <= _LONGEST_LINE and any(map(str.isalnum, part)):
                yield _text_entry(part)


def _cell(value: Any) -> str:
    """The value on one line and without "|", so that a tool's text cannot imitate another row or source."""
    return " ".join(str(value).replace("|", "¦").split())


def record(fields: list[tuple[str, str]], table: str) -> Entry:
    ids = frozenset(
        value for key, value in fields if is_id(value) or (_ID_KEY.search(key) and len(value) >= 3)
    )
    names = frozenset(value for _, value in fields if len(value) >= 3) - ids
    return Entry("|".join(value for _, value in fields), ids, names, tuple(fields), table)


def _records(data: Any, table: str, parent: tuple[tuple[str, str], ...], depth: int) -> Iterator[Entry]:
    """The records in nested data. `parent` is the id field of the enclosing record, which each row repeats."""
    if depth > 32:
        return
    if isinstance(data, list | tuple):
        for item in data:
            yield from _records(item, table, parent, depth + 1)
    elif isinstance(data, dict):
        scalars = [
            (_cell(k)[:40], v) for k, v in data.items() if not isinstance(v, dict | list | tuple | None)
        ]
        fields = [(key, cell) for key, value in scalars if 0 < len(cell := _cell(value)) <= _LONGEST_FIELD]
        own = record(fields, table)
        if fields:
            inherited = [
                (f"parent_{k}" if k in data else k, value) for k, value in parent if value not in own.ids
            ]
            yield record([*inherited, *fields], table)
        for _, value in scalars:
            if isinstance(value, str) and len(value) > _LONGEST_FIELD:
                yield from data_entries(value) if depth < 4 else ()
        own_id = tuple(field for field in fields if field[1] in own.ids and _ID_KEY.search(field[0]))[:1]
        for key, value in data.items():
            # A key with three digits or more is taken to be the id of the record under it.
            if isinstance(value, dict) and len(re.findall(r"\d", str(key))) >= 3:
                key_field = () if key in value.values() else ((table or "key", _cell(key)[:_LONGEST_FIELD]),)
                yield from _records(value, table, key_field or parent, depth + 1)
            elif isinstance(value, dict | list | tuple):
                yield from _records(value, _cell(key)[:40], own_id or parent, depth + 1)
    elif data is not None and (cell := _cell(data)):
        is_long = len(cell) > _LONGEST_FIELD
        yield from _lines(str(data)) if is_long else [record([(table or "value", cell)], "")]
