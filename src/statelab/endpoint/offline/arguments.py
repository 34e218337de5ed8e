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
_BLANK = {"string": "unknown", "integer": 0, "number": 0, "boolean": False, "null": None}
_DEPTH = 6  # a schema may refer to itself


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
    real = [choice for choice in choices if choice.get("type") != "null"] or choices
    return {**resolved(real[0], root), "nullable": len(real) < len(choices)}


def candidates(name: str, schema: Schema, sentence: str, topic: Sequence[str] = ()) -> list[Any]:
    """The values in a sentence that have a parameter's shape, in order."""
    label, kind = set(meaning(name)), schema.get("type", "string")
    if "const" in schema:
        return [schema["const"]]
    if "enum" in schema:
        said = f" {' '.join(re.findall(r'[a-z0-9]+', fold(sentence)))} "
        return [o for o in schema["enum"] if f" {fold(str(o)).replace('_', ' ')} " in said]
    if kind == "boolean":
        denied = re.search(r"\b(?:no|not|without|sin)\b|n['’]t\b", fold(sentence))
        return [not denied] if label & set(meaning(sentence)) else []
    codes = [code for code in CODE.findall(EMAIL.sub("", sentence)) if not _DATE.fullmatch(code)]
    if kind in ("integer", "number"):
        found = (re.sub(r",(?=\d{3}\b)", "", n).replace(",", ".", 1) for n in _NUMBER.findall(sentence))
        numbers = [float(n) if "." in n else int(n) for n in found if re.fullmatch(r"-?\d{1,18}(\.\d+)?", n)]
        numbers = [n for n in numbers if schema.get("minimum", n) <= n <= schema.get("maximum", n)]
        return [n for n in numbers if kind == "number" or isinstance(n, int)]
    if "pattern" in schema:
        return [token for token in re.findall(r"[\w#][\w@./-]*\w", sentence) if _fits(schema, token)]
    if label & set(meaning("email")) or schema.get("format") == "email":
        return list(EMAIL.findall(sentence))
    if label & set(meaning("date fecha")) or schema.get("format") == "date":
        return list(_DATE.findall(sentence))
    if NUMBER in label or label & set(meaning("sku phone")):
        return [code for code in codes if not code.isdigit()] or codes or _wordlike_ids(sentence)
    if quoted := _QUOTED.findall(sentence):
        return quoted
    if label & _FREE_TEXT:
        return [sentence]
    named = [*PROPER.findall(sentence), *(code for code in codes if not code.isdigit())]
    return named or _after(sentence, {*label, *topic})


def _wordlike_ids(sentence: str) -> list[str]:
    """Ids with no digit: "HJKLMN", "ana_ruiz", or whatever follows the word "id"."""
    found = re.findall(r"\b([A-Z]{5,}|\w+_\w+)\b|\b(?i:id):? (?:is |es )?(\w+)", sentence)
    return [shaped or named for shaped, named in found if fold(named) not in STOP_WORDS]


def _fits(schema: Schema, token: str) -> bool:
    try:
        return re.search(schema["pattern"], token) is not None
    except re.error:  # JSON Schema's patterns are JavaScript's
        return False


def _after(sentence: str, cues: set[str]) -> list[str]:
    """What follows the last cue word: "green" in "my colour is green"."""
    tokens = sentence.strip(" .!?¿¡").split()
    marks = [at for at, token in enumerate(tokens) if cues & set(meaning(token))]
    rest = tokens[marks[-1] + 1 :] if marks else []
    while rest and fold(rest[0]) in STOP_WORDS:
        rest.pop(0)
    return [" ".join(rest)] if rest else []


def nearest(name: str, options: list[Any], sentence: str) -> Any:
    """The option written closest to the parameter's name, or else the first."""
    label = set(meaning(name)) - {NUMBER} | set(meaning(name)[:1])
    side = {"origin": "from desde", "destination": "to hasta"}.get(name, name).replace("_", " ").split()
    marks = [m for m in re.finditer(r"\w+", sentence) if label & set(meaning(m[0])) or m[0].lower() in side]

    def distance(option: Any) -> float:
        start = sentence.find(str(option))
        end = start + len(str(option))
        return min(
            (start - m.end() if start >= m.end() else abs(m.start() - end) + 3 for m in marks), default=0
        )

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
    """Where to look for a property's value, best first, and which other words may introduce it there."""
    label = set(meaning(name))
    about = label - {NUMBER} or set(topic) - {FIND}
    needed = required and not nullable
    if needed or "enum" in schema or about & set(meaning(sentence)):  # an optional value has to be named
        yield sentence, ()
    if required:
        yield from ((statement.text, ()) for statement in reversed(earlier) if about & statement.words)
    if needed:
        yield sentence, topic
        if NUMBER in label or "email" in name or schema.keys() & {"enum", "pattern", "format"}:
            yield from ((statement.text, ()) for statement in reversed(earlier))  # its shape gives it away


def fill(
    schema: Schema,
    sentence: str,
    earlier: Sequence[Statement],
    topic: Sequence[str] = (),
    root: Schema | None = None,
    depth: int = 0,
) -> dict[str, Any]:
    """An object's properties, from the sentence or else from the newest earlier one that names them.

    A property that nothing supplies is left out.
    """
    root = root or schema
    filled: dict[str, Any] = {}
    for name, raw in schema.get("properties", {}).items():
        wanted = resolved(raw, root)
        many = wanted.get("type") == "array"
        item = resolved(wanted.get("items"), root) if many else wanted
        if "properties" in item:
            if depth < _DEPTH and (inner := fill(item, sentence, earlier, topic, root, depth + 1)):
                whole = complete(item, inner, root, depth + 1)
                filled[name] = [whole] if many else whole
            continue
        if item.get("type") in ("object", "array"):
            continue
        required = name in schema.get("required", ())
        for source, cues in _sources(name, item, required, wanted.get("nullable"), sentence, earlier, topic):
            options = candidates(name, item, source, cues)
            for taken in (value for value in filled.values() if not isinstance(value, bool)):
                if taken in options:
                    options.remove(taken)
            if options:
                filled[name] = options if many else nearest(name, options, source)
                break
    return filled


def complete(
    schema: Schema, filled: dict[str, Any], root: Schema | None = None, depth: int = 0
) -> dict[str, Any]:
    """The object with a blank of the right type for each required property that it lacks."""
    root = root or schema
    whole = dict(filled)
    for name in schema.get("required", ()):
        if name in whole:
            continue
        wanted = resolved(schema.get("properties", {}).get(name), root)
        if wanted.get("nullable") or depth >= _DEPTH:
            whole[name] = None
        elif wanted.get("type") == "object":
            whole[name] = complete(wanted, {}, root, depth + 1)
        elif wanted.get("type") == "array":
            whole[name] = []
        elif wanted.get("enum"):
            whole[name] = wanted["enum"][0]
        else:
            whole[name] = wanted.get("minimum", _BLANK.get(wanted.get("type", "string")))
    return whole
