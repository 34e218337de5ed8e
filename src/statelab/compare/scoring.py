"""Scoring a request: is a fact visible, does the request say what it is, and is it linked to its cue?"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from statelab.compare.message_text import (
    content_and_arguments,
    is_visible,
    occurrences,
    plain_text,
    records_in,
    records_of,
)
from statelab.compare.probes import Need, Transcript, shows_on_one_line
from statelab.conversation import Probe
from statelab.strategies.messages import Message
from statelab.strategies.text import parsed, spaced, split_sentences

_LABEL = re.compile(r"""([^\W\d][\w .-]{0,60}?)["'*`]*\s*(?::(?!\d)|=)""")
_SMALL_WORDS = re.compile(r"(?: (?:is|was|es|of|the))*$")
_INNER_OBJECT = re.compile(r"\{[^{}]*(?=[{}]|$)")


class Score(NamedTuple):
    visible: bool
    kept: bool
    linked: bool


class Request:
    """A request, indexed for scoring. change_to() indexes only the messages that differ from the last request's."""

    def __init__(self, transcript: Transcript, messages: Iterable[Message] = ()) -> None:
        self._transcript = transcript
        self._text_of = {
            id(m): text for m, text in zip(transcript.messages, transcript.texts, strict=True) if text
        }
        self._originals = set(transcript.texts)
        self._counts: Counter[str] = Counter()
        self._rewritten: dict[str, Message] = {}  # the messages that a strategy wrote or changed, by text
        self._rules_in = {transcript.texts[at]: rules for at, rules in transcript.rules.items()}
        self._rules = {rule: None for rules in self._rules_in.values() for rule in rules}
        self.rules: Counter[str] = Counter()  # the user's rules that the request has, word for word
        self.messages: list[Message] = []
        self.change_to(list(messages))

    def change_to(self, messages: list[Message]) -> int:
        """Replace the messages. Returns how many leading messages are unchanged."""
        shared = _shared_prefix(self.messages, messages)
        old, new = self.messages[shared:], messages[shared:]
        old_ids, new_ids = set(map(id, old)), set(map(id, new))
        if len(old_ids) < len(old) or len(new_ids) < len(new):  # sets would miscount a repeated object
            old_ids = new_ids = set()
        self._remove([message for message in old if id(message) not in new_ids])
        self._add([message for message in new if id(message) not in old_ids])
        self.messages = messages
        return shared

    def _rules_of(self, text: str) -> list[str]:
        if text not in self._rules_in:
            self._rules_in[text] = [] if text in self._originals else [r for r in self._rules if r in text]
        return self._rules_in[text]

    def _add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            text = self._text_of.get(id(message)) or plain_text(message)
            self._counts[text] = self._counts.get(text, 0) + 1
            if text not in self._originals:
                self._rewritten[text] = message
            for rule in self._rules_of(text) if self._rules else ():
                self.rules[rule] += 1

    def _remove(self, messages: Iterable[Message]) -> None:
        for message in messages:
            text = self._text_of.get(id(message)) or plain_text(message)
            for rule in self._rules_of(text) if self._rules else ():
                _decrement(self.rules, rule)
            if not _decrement(self._counts, text) and text in self._rewritten:
                del self._rewritten[text]
                self._rules_in.pop(text, None)

    def holds_whole(self, position: int) -> bool:
        text = self._transcript.texts[position]
        return text in self._counts or any(text in rewritten for rewritten in self._rewritten)

    def score(self, need: Need) -> Score:
        transcript, holders = self._transcript, need.holders
        if need.kind == "mention":  # only earlier turns count: naming a thing again does not say what it is
            holders = [at for at in holders if transcript.turns[at] < transcript.turns[need.position]]
        originals = (at for at in reversed(holders) if transcript.texts[at] in self._counts)
        if probe := need.probe:
            value = probe.words[-1].casefold()
            texts = [transcript.texts[at] for at in originals]
            texts += [text for text in self._rewritten if is_visible(value, text.casefold())]
            return Score(bool(texts), any(_is_labelled(probe, text) for text in texts), False)
        visible = False
        for at in originals:
            if not need.links:
                return Score(True, True, False)
            visible = True
            records = [record.text for record in transcript.records(at)]
            if _is_linked(need, [*records, *_lines(transcript.texts[at])]):
                return Score(True, True, True)
        shown = {text: message for text, message in self._rewritten.items() if is_visible(need.fact, text)}
        if not shown:
            return Score(visible, False, False)
        linked = bool(need.links) and any(
            _is_linked(need, _lines_and_records(text, message)) for text, message in shown.items()
        )
        explained = visible or self._is_explained(need.fact, holders, list(shown))
        return Score(True, explained and (linked or not need.links), linked)

    def _is_explained(self, value: str, holders: Iterable[int], texts: list[str]) -> bool:
        """Whether one of these texts has the value in its original sentence or line, or beside its original key."""
        transcript, keys = self._transcript, set[str]()
        flat = [" ".join(text.split()) for text in texts]
        for at in holders:
            keys.update(
                _key_words(key) for r in transcript.records(at) for key, given in r.fields if given == value
            )
            for context in _contexts(value, transcript.messages[at]):
                if any(is_visible(context, text) for text in flat):
                    return True
        keys.discard("")
        labels = (label for text in texts for label in _labels(value, text))
        return any(f" {label}".endswith(f" {key}") for label in labels for key in keys)


def _shared_prefix(old: list[Message], new: list[Message]) -> int:
    """Most requests change only near their end, and comparing whole lists is far quicker than a loop."""
    start = max(0, min(len(old), len(new)) - 64)
    if start and old[:start] != new[:start]:
        start = 0
    differences = compress(count(start), map(ne, old[start:], new[start:]))
    return next(differences, min(len(old), len(new)))


def _decrement(counts: Counter[str], key: str) -> int:
    if left := counts.pop(key) - 1:
        counts[key] = left
    return left


def _lines(text: str) -> list[str]:
    return text.split("\n")


def _lines_and_records(text: str, message: Message) -> list[str]:
    """The lines and records of a message that a strategy wrote. JSON that was cut short still has objects."""
    records = [record.text for record in records_of(message)]
    return [*_lines(text), *(records or _INNER_OBJECT.findall(text))]


def _is_linked(need: Need, units: Iterable[str]) -> bool:
    for unit in (unit for unit in units if is_visible(need.fact, unit)):
        for cues, rivals in need.links:
            if any(is_visible(cue, unit) for cue in cues) and not any(is_visible(r, unit) for r in rivals):
                return True
    return False


def _is_labelled(probe: Probe, text: str) -> bool:
    """An author's probe has its other words on its value's line, or as its column's heading."""
    *wanted, value = (word.casefold() for word in probe.words)
    labels = _labels(value, text.casefold())
    return shows_on_one_line(probe, text) or any(all(word in label for word in wanted) for label in labels)


def _key_words(text: str) -> str:
    """`user_id`, `userId` and "User ID" are one key."""
    return " ".join(re.findall(r"[^\W_]+", spaced(text))).casefold()


def _contexts(value: str, message: Message) -> Iterator[str]:
    """The sentences and lines that have the value. One that has nothing else is joined to each of its neighbours."""
    for piece in content_and_arguments(message):
        texts = [piece] if parsed(piece) is None else [v for r in records_in(piece) for _, v in r.fields]
        for text in (text for text in texts if value in text):
            units = [" ".join(unit.split()) for unit in split_sentences(text)]
            for at, unit in enumerate(units):
                if is_visible(value, unit) and any(map(str.isalnum, unit.replace(value, ""))):
                    yield unit
                elif is_visible(value, unit):
                    pairs = units[max(at - 1, 0) : at + 1], units[at : at + 2]
                    yield from (" ".join(pair) for pair in pairs if len(pair) == 2)


def _labels(value: str, text: str) -> Iterator[str]:
    """What each occurrence of a value is called: the words just before it, its line's last label, its column."""
    for at in occurrences(value, text):
        start = text.rfind("\n", 0, at) + 1
        before = text[max(start, at - 2000) : at]
        yield _SMALL_WORDS.sub("", _key_words(before[-80:]))
        yield from map(_key_words, _LABEL.findall(before)[-1:])
        line = text[start:].partition("\n")[0]
        for mark in ("|", "\t", ","):
            if cells := line.count(mark):
                column, above = before.count(mark), _lines(text[:start])[-2::-1]
                block = next((n for n, other in enumerate(above) if other.count(mark) != cells), len(above))
                # A heading has no digits. The nearest one is this row's.
                rows = (row for row in above[:block] if not re.search(r"\b\d", row) and re.search(r"\w", row))
                yield from (_key_words(row.split(mark)[column]) for row in [next(rows, None)] if row)
                yield from (_key_words(row.split(mark)[column]) for row in above[:block][-1:])
