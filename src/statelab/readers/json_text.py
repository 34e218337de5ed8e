"""Parsing JSON and JSON Lines."""

import json
import re
from typing import Any

from statelab.errors import StatelabError
from statelab.readers.formats import librechat
from statelab.readers.origin import Origin

MAX_DEPTH = 100
_TOO_DEEP = f"its JSON is nested too deeply: the limit is {MAX_DEPTH} levels."
_SPACE = re.compile(r"\s*")


def parse_json(text: str) -> tuple[Any, Origin]:
    """The text's one JSON value, or the list of its values if it has several, as JSON Lines does."""
    try:
        try:
            values, origin = _values(text)
        except json.JSONDecodeError as error:
            values, origin = _good_lines(text, error)
    except RecursionError:
        raise StatelabError(_TOO_DEEP) from None
    if not values:
        raise StatelabError("it is empty.")
    # LibreChat nests each message in the one before it, and its reader needs no recursion.
    if not (isinstance(values[0], dict) and librechat.recognises(values[0])):
        _check_depth(values)
    return (values, origin) if len(values) > 1 else (values[0], Origin(problems=origin.problems))


def _values(text: str) -> tuple[list[Any], Origin]:
    decoder, values, lines = json.JSONDecoder(), [], []
    end, start, line = 0, 0, 1
    while (at := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, at), at
        value, end = decoder.raw_decode(text, at)
        values.append(value)
        lines.append(line)
    return values, Origin("line", lines)


def _good_lines(text: str, first_error: json.JSONDecodeError) -> tuple[list[Any], Origin]:
    """Read JSON Lines that has bad lines, as it does if its writer was stopped. Any other bad JSON is an error."""
    values, lines, problems = [], [], []
    is_indented = re.match(r"\s*(\[\s*)?[\[{]\s*\n", text)
    for number, line in enumerate(() if is_indented else re.split("\r\n?|\n", text), 1):
        if line.strip():
            try:
                values.append(json.loads(line.removeprefix("\ufeff")))  # joined files keep their marks
                lines.append(number)
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(line.rstrip()) or error.msg.startswith("Unterminated")
                why = "it is cut off" if is_cut else f"column {error.colno} is not valid JSON ({error.msg})"
                problems.append(f"line {number}: {why}.")
    if len(problems) > len(values) or not any(isinstance(value, dict | list) for value in values):
        raise StatelabError(
            f"line {first_error.lineno}, column {first_error.colno} is not valid JSON ({first_error.msg})."
        ) from None
    return values, Origin("line", lines, problems=problems)


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            if type(outer) is dict or type(outer) is list
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        raise StatelabError(_TOO_DEEP)
