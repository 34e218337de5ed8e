"""Reading labelled facts out of a message, for the ledger. Nothing here knows any business's vocabulary."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .text import CODE, EMAIL, PROPER, STOP_WORDS, fold, is_correction, parsed, sentences

# How far a label can be trusted: the words near a value, a JSON key, or the user's own "my X is Y".
NEARBY, KEY, STATED = range(3)


class Fact(NamedTuple):
    label: str
    value: str
    trust: int
    worth: float
    corrects: bool = False


_NAME = r"[A-ZÀ-Þ][^\W\d_]+"
_VALUE = re.compile(
    rf"{EMAIL.pattern}|https?://[^\s)\]\"']{{1,100}}"
    r"|(?<![\w-])\+?\d{3,5}(?: \d{2,6}){1,4}\b(?![-./:]\w)"  # a telephone number
    rf"|\b\d{{1,5}}(?: {_NAME}){{2,3}}"  # a street address
    rf"|\b\d{{1,4}} (?:de [a-z]{{4,}}|[ckm]m|kg)\b|[$£€]?{CODE.pattern}"
    rf"|\b[A-Z]{{3,}}(?:[-_][A-Z]+)*\b|\b[a-z]+(?:_[a-z]+)+\b|{PROPER.pattern}"
)
_CLAUSE_END = r"(?:[,;(]\s|\s\(|[.!]*$| (?:and|but|so|because|if|which|y|pero|porque|que|así) )"
_STATED = re.compile(
    r"\b(my|our|the|his|her|their|mis?|nuestr[oa]s?|el|la|su) "
    r"((?:(?!(?:my|our|and|but|so|that|mi|y|que|pero) )[\w'’-]+ ){1,6}?)"
    r"(?:is|are|will be|should be|has changed to|es|son|será|sería|se llama|pasa a ser) "
    rf"((?:now |ahora |actually |called )*)(?!not |no )(.{{1,70}}?){_CLAUSE_END}",
    re.I,
)
_ABOUT_ME = re.compile(
    r"\b(?:(?:I|we) (prefer|always|never|live in|work (?:at|for|as))|I(?: am|['’]m) (allergic to)"
    rf"|(prefiero|preferimos|vivo en|trabajo en)|soy (alérgic[oa] a)) (.{{1,70}}?){_CLAUSE_END}",
    re.I,
)
_INTRODUCED = re.compile(rf"\b(?i:i am|i['’]m|call me|soy|me llamo) ({_NAME}(?: {_NAME})*)")
_NEWER = re.compile(r"\b(?:now|new|ahora|nuev[oa])\b", re.I)
_VAGUE_KEYS = {"id", "name", "number", "code", "value", "date", "ref", "text", "nombre", "numero", "fecha"}
_LONGEST = 80


def kind_of(value: str) -> str:
    if re.fullmatch(r"[-+$£€]?\d{1,3}(?:[.,]\d+)*(?:st|nd|rd|th)?|-?\d+\.\d+|[$£€][\d.,]+", value):
        return "number"
    if re.search(r"\d\d:\d\d", value):
        return "time"
    if re.search(r"[\d@]|[A-Z]{5}", value):
        return "id"
    return "name" if value[0].isupper() or "_" in value else "word"


# An id cannot be guessed or put another way. A bare number means little once parted from its record.
_WORTH = {"id": 1.0, "name": 0.4, "number": 0.1, "time": 0.1, "word": 0.0}


@lru_cache(maxsize=8192)
def facts_in(text: str, by_user: bool = False, question: str = "") -> tuple[Fact, ...]:
    """The facts in JSON or in prose. `question` labels a bare answer, such as "Sure, A-17"."""
    if (data := parsed(text)) is not None:
        return tuple(_fields(data, ()))
    found: list[Fact] = []
    correcting = False
    for sentence in sentences(text):
        correcting = by_user and (correcting or is_correction(sentence))
        stated = list(_statements(sentence, correcting)) if by_user else []
        loose = [f for f in _mentions(sentence, question) if not any(f.value in s.value for s in stated)]
        found += [*stated, *(fact._replace(corrects=correcting) for fact in loose)]
    return tuple(found)


def _fields(data: Any, keys: tuple[str, ...], depth: int = 0) -> Iterator[Fact]:
    if isinstance(data, dict | list):
        pairs = data.items() if isinstance(data, dict) else ((None, item) for item in data)
        for key, item in pairs if depth < 32 else ():
            is_id = key is not None and len(re.findall(r"\d", key)) >= 3  # records keyed by their ids
            if is_id:
                yield from _fields(key, keys)
            yield from _fields(item, keys if key is None or is_id else (*keys, key), depth + 1)
    elif data is not None and not isinstance(data, bool) and (value := " ".join(str(data).split())):
        label = " ".join(keys[-2:] if keys and fold(keys[-1]) in _VAGUE_KEYS else keys[-1:]) or "result"
        if len(value) > _LONGEST or value.count(" ") > 4:
            yield from facts_in(value) if parsed(value) is None else _fields(parsed(value), keys, depth + 1)
        elif worth := _field_worth(label, value):
            yield Fact(" ".join(label.split())[:40], value, KEY, worth)


def _field_worth(label: str, value: str) -> float:
    """An id need not hold a digit: its key may say what it is, or it may be joined up like a path or a slug."""
    kind = kind_of(value)
    named = re.search(r"(?:\b|_)(?:id|ref|sku|slug|username|handle)s?$|[a-z]Ids?$", label)
    joined = kind in ("word", "name") and re.fullmatch(r"\S*\w[-./:]\w\S*", value)
    return _WORTH["id"] if named else 0.7 if joined else _WORTH[kind]


def _statements(sentence: str, correcting: bool) -> Iterator[Fact]:
    for whose, label, newer, value in _STATED.findall(sentence):
        exact = max((_WORTH[kind_of(found)] for found in _VALUE.findall(f"is {value}")), default=0)
        remark = (
            not exact and whose.lower() in ("the", "el", "la") and " " not in label.strip()
        )  # "the box is wet"
        if not (remark or value.endswith("?")):
            corrects = correcting or bool(_NEWER.search(f"{label} {newer}"))
            label = " ".join(_NEWER.sub("", label).split())
            yield Fact(
                label or "latest", value, STATED, max(exact, 0.15 * min(3, len(label.split()))), corrects
            )
    for *verbs, value in _ABOUT_ME.findall(sentence):
        yield Fact("".join(verbs).lower(), value, STATED, 0.6, correcting)
    for name in _INTRODUCED.findall(sentence):
        yield Fact("name", name, STATED, 1.0, correcting)


def _mentions(sentence: str, question: str) -> Iterator[Fact]:
    for match in _VALUE.finditer(sentence):
        if len(value := match[0].rstrip(".,")) <= _LONGEST and (worth := _WORTH[kind_of(value)]):
            before = _label(sentence[max(0, match.start() - 80) : match.start()])[-2:]
            label = before or _label(question)[-3:] or _label(sentence[match.end() : match.end() + 80])[:2]
            # In prose, a capital is as often a heading or a weekday as it is a name.
            doubt = 0.3 if value.replace(" ", "").isalpha() and (" " not in value or not before) else 1
            yield Fact(" ".join(label) or "mentioned", value, NEARBY, worth * doubt)


def _label(text: str) -> list[str]:
    """The words that could say what a value is: not filler, and not values themselves."""
    plain = re.findall(r"(?<![\w@-])[^\W\d]{2,20}(?![\w@-])", text)
    return [
        word
        for word in plain
        if fold(word) not in STOP_WORDS and fold(word) not in ("sure", "meant", "claro")
    ]
