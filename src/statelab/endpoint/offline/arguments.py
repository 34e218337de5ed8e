"""Filling a JSON schema with values found in the conversation."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from statelab.endpoint.offline.meaning import FIND, NUMBER, meaning
from statelab.endpoint.offline.recall import Statement
from statelab.strategies.text import CODE, EMAIL, PROPER, STOP_WORDS, fold

Schema = dict[str, Any]

_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b|\b\d\d?/\d\d?/\d{2,4}\b")
_NUMBER = re.compile(r"(?<![\w/:.,-])-?\d+(?:[.,]\d+)*(?![\w/:]|[-.,]\w)")
_QUOTED = re.compile(r"(?<!\w)[\"'“«]([^\"'“”«»]+)[\"'”»](?!\w)")
_FREE_TEXT = set(meaning("query question text note message reason content fact memory input texto motivo"))
_DEFAULTS = {"string": "unknown", "integer": 0, "number": 0, "boolean": False, "null": None}
_PREPOSITIONS = {"origin": "from desde", "destination": "to hasta"}
_MAX_DEPTH = 6  # a schema may refer to itself


def resolved(schema: Any, root: Schema) -> Schema:
    """The schema with its reference followed, and the first choice of a union taken."""
    if not isinstance(schema, dict):
        return {}
    if "$ref" in schema:
        definitions = root.get("$defs") or root.get("definitions") or {}
        schema = definitions.get(schema["$ref"].rpartition("/")[2], root)
    choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if isinstance(schema.get("type"), list):
        choices = [{**schema, "type": kind} for kind in schema["type"]]
    if not choices:
        return dict(schema)
    non_null = [choice for choice in choices if choice.get("type") != "null"] or choices
    return {**resolved(non_null[0], root), "nullable": len(non_null) < len(choices)}


def candidates(name: str, schema: Schema, sentence: str, topic: Sequence[str] = ()) -> list[Any]:
    """The values in a sentence that fit a parameter's name and type, in order."""
    name_words, kind = set(meaning(name)), schema.get("type", "string")
    if "const" in schema:
        return [schema["const"]]
    if "enum" in schema:
        padded = f" {' '.join(re.findall(r'[a-z0-9]+', fold(sentence)))} "
        return [o for o in schema["enum"] if f" {fold(str(o)).replace('_', ' ')} " in padded]
    if kind == "boolean":
        denied = re.search(r"\b(?:no|not|without|sin)\b|n['’]t\b", fold(sentence))
        return [not denied] if name_words & set(meaning(sentence)) else []
    codes = [code for code in CODE.findall(EMAIL.sub("", sentence)) if not _DATE.fullmatch(code)]
    if kind in ("integer", "number"):
        found = (re.sub(r",(?=\d{3}\b)", "", n).replace(",", ".", 1) for n in _NUMBER.findall(sentence))
        numbers = [float(n) if "." in n else int(n) for n in found if re.fullmatch(r"-?\d{1,18}(\.\d+)?", n)]
        numbers = [n for n in numbers if schema.get("minimum", n) <= n <= schema.get("maximum", n)]
        return [n for n in numbers if kind == "number" or isinstance(n, int)]
    if "pattern" in schema:
        return _matching_words(schema["pattern"], sentence)
    if name_words & set(meaning("email")) or schema.get("format") == "email":
        return list(EMAIL.findall(sentence))
    if name_words & set(meaning("date fecha")) or schema.get("format") == "date":
        return list(_DATE.findall(sentence))
    if NUMBER in name_words or name_words & set(meaning("sku phone")):
        return [code for code in codes if not code.isdigit()] or codes or _wordlike_ids(sentence)
    if quoted := _QUOTED.findall(sentence):
        return quoted
    if name_words & _FREE_TEXT:
        return [sentence]
    named = [*PROPER.findall(sentence), *(code for code in codes if not code.isdigit())]
    return named or _text_after(sentence, {*name_words, *topic})


def _wordlike_ids(sentence: str) -> list[str]:
    """Ids with no digit: "HJKLMN", "ana_ruiz", or whatever follows the word "id"."""
    found = re.findall(r"\b([A-Z]{5,}|\w+_\w+)\b|\b(?i:id):? (?:is |es )?(\w+)", sentence)
    return [shaped or named for shaped, named in found if fold(named) not in STOP_WORDS]


def _matching_words(pattern: str, sentence: str) -> list[str]:
    try:
        return [word for word in re.findall(r"[\w#][\w@./-]*\w", sentence) if re.search(pattern, word)]
    except re.error:  # JSON Schema uses JavaScript's patterns, and Python cannot read them all
        return []


def _text_after(sentence: str, keywords: set[str]) -> list[str]:
    """The text after the last keyword: "green" in "my colour is green"."""
    tokens = sentence.strip(" .!?¿¡").split()
    mentions = [at for at, token in enumerate(tokens) if keywords & set(meaning(token))]
    rest = tokens[mentions[-1] + 1 :] if mentions else []
    while rest and fold(rest[0]) in STOP_WORDS:
        rest.pop(0)
    return [" ".join(rest)] if rest else []


def _nearest(name: str, options: list[Any], sentence: str) -> Any:
    """The option written closest to the parameter's name, or else the first."""
    name_words = set(meaning(name)) - {NUMBER} | set(meaning(name)[:1])
    exact_words = _PREPOSITIONS.get(name, name).replace("_", " ").split()
    words = re.finditer(r"\w+", sentence)
    mentions = [m for m in words if name_words & set(meaning(m[0])) or m[0].lower() in exact_words]

    def distance(option: Any) -> float:
        """In characters. A value before the name counts as a little further away than one after it."""
        start = sentence.find(str(option))
        end = start + len(str(option))
        gaps = [start - m.end() if start >= m.end() else abs(m.start() - end) + 3 for m in mentions]
        return min(gaps, default=0)

    return min(options, key=distance)


def _sources(
    name: str,
    schema: Schema,
    required: bool,
    nullable: bool | None,
    sentence: str,
    earlier: Sequence[Statement],
    topic: Sequence[str],
) -> Iterator[tuple[str, Sequence[str]]]:
    """The sentences to search for a property's value, best first, each with extra keywords to look for."""
    name_words = set(meaning(name))
    about = name_words - {NUMBER} or set(topic) - {FIND}
    needed = required and not nullable
    # An optional property is filled only if the sentence names it.
    if needed or "enum" in schema or about & set(meaning(sentence)):
        yield sentence, ()
    if required:
        yield from ((statement.text, ()) for statement in reversed(earlier) if about & statement.words)
    if needed:
        yield sentence, topic
        # These values are recognised by their format, so the sentence need not name them.
        if NUMBER in name_words or "email" in name or schema.keys() & {"enum", "pattern", "format"}:
            yield from ((statement.text, ()) for statement in reversed(earlier))


def fill(
    schema: Schema,
    sentence: str,
    earlier: Sequence[Statement],
    topic: Sequence[str] = (),
    root: Schema | None = None,
    depth: int = 0,
) -> dict[str, Any]:
    """An object's properties, from the sentence or else from the newest earlier one that names them.

    A property with no value is left out. `topic` holds the words of the tool's name.
    """
    root = root or schema
    filled: dict[str, Any] = {}
    for name, raw in schema.get("properties", {}).items():
        expected = resolved(raw, root)
        many = expected.get("type") == "array"
        item = resolved(expected.get("items"), root) if many else expected
        if "properties" in item:
            if depth < _MAX_DEPTH and (inner := fill(item, sentence, earlier, topic, root, depth + 1)):
                result = with_defaults(item, inner, root, depth + 1)
                filled[name] = [result] if many else result
            continue
        if item.get("type") in ("object", "array"):
            continue
        required, nullable = name in schema.get("required", ()), expected.get("nullable")
        for source, keywords in _sources(name, item, required, nullable, sentence, earlier, topic):
            options = candidates(name, item, source, keywords)
            for taken in (value for value in filled.values() if not isinstance(value, bool)):
                if taken in options:
                    options.remove(taken)
            if options:
                filled[name] = options if many else _nearest(name, options, source)
                break
    return filled


def with_defaults(
    schema: Schema, filled: dict[str, Any], root: Schema | None = None, depth: int = 0
) -> dict[str, Any]:
    """The object with an empty value of the right type for each required property that it lacks."""
    root = root or schema
    result = dict(filled)
    for name in schema.get("required", ()):
        if name in result:
            continue
        expected = resolved(schema.get("properties", {}).get(name), root)
        if expected.get("nullable") or depth >= _MAX_DEPTH:
            result[name] = None
        elif expected.get("type") == "object":
            result[name] = with_defaults(expected, {}, root, depth + 1)
        elif expected.get("type") == "array":
            result[name] = []
        elif expected.get("enum"):
            result[name] = expected["enum"][0]
        else:
            result[name] = expected.get("minimum", _DEFAULTS.get(expected.get("type", "string")))
    return result
