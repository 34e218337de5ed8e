"""Finding, without labels, what a conversation needs again at each model call."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from statelab.compare.message_text import Record, is_visible, occurrences, plain_text, records_of
from statelab.conversation import Conversation, Probe
from statelab.strategies.messages import SYSTEM_ROLES, Message, calls_of, content_of
from statelab.strategies.text import leaves, names_in, parsed, rules_in, values
from statelab.strategies.turns import turn_numbers

MEASURES = {
    "written": "facts that the transcript's author marked",
    "value": "values that later tool calls took from the history",
    "evidence": "the messages that answer each labelled question",
    "mention": "names, numbers and ids that come up again later",
}
# If tool calls use fewer values from earlier turns than this, mentions in prose are used as probes too.
_ENOUGH_VALUES = 3
_WHOLE_VALUE = re.compile(r"\S{4,64}")


class Link(NamedTuple):
    """How the dialogue picked out a value: the fields it mentioned (`cues`), and the other candidates (`rivals`)."""

    cues: list[str]
    rivals: set[str]


@dataclass(frozen=True, eq=False)
class Need:
    """A probe: a fact that the reply at `position` needs. `holders` are the positions of earlier messages with it."""

    kind: str  # a key of MEASURES
    fact: str
    position: int
    holders: Sequence[int]
    links: Sequence[Link] = ()
    probe: Probe | None = None


def argument_values(message: Message) -> list[str]:
    """The distinct id-like strings among a message's tool arguments, and the paths and identifiers in longer ones."""
    found: list[str] = []
    for call in calls_of(message):
        arguments = call["function"]["arguments"]
        for _, value in leaves(data if (data := parsed(arguments)) is not None else arguments):
            if isinstance(value, str):
                found += [value] if _WHOLE_VALUE.fullmatch(value) else names_in(value)
    return list(dict.fromkeys(found))


def shows_on_one_line(probe: Probe, text: str) -> bool:
    """Whether an author's probe is there: its value whole, and its other words on the same line."""
    *labels, value = (word.casefold() for word in probe.words)
    folded = text.casefold()
    return value in folded and any(
        is_visible(value, line) and all(label in line for label in labels) for line in folded.splitlines()
    )


class Transcript:
    """A conversation, indexed to find where a value occurs, and under which keys."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self.messages = conversation, conversation.messages
        self.turns = turn_numbers(self.messages)
        self.texts = ["" if m["role"] in SYSTEM_ROLES else plain_text(m) for m in self.messages]
        self._system = "\n".join(content_of(m) for m in self.messages if m["role"] in SYSTEM_ROLES)
        self._whole = "\n".join(self.texts)
        self._starts = [0, *accumulate(len(text) + 1 for text in self.texts)]
        self._holders: dict[str, list[int]] = {}
        self._records: dict[int, list[Record]] = {}

    def holders(self, value: str, before: int) -> list[int]:
        """The positions of the messages that have the whole value, up to `before`."""
        if value not in self._holders:
            found = (bisect_right(self._starts, at) - 1 for at in occurrences(value, self._whole))
            self._holders[value] = list(dict.fromkeys(found))
        return self._holders[value][: bisect_left(self._holders[value], before)]

    def records(self, position: int) -> list[Record]:
        if position not in self._records:
            self._records[position] = records_of(self.messages[position])
        return self._records[position]

    @cached_property
    def rules(self) -> dict[int, list[str]]:
        """The sentences in which the user forbids, requires or corrects, by the message that has them."""
        marked = self.conversation.rules
        found = {
            at: list(dict.fromkeys([*rules_in(text), *(rule for rule in marked if rule in text)]))
            for at, text in enumerate(self.texts)
            if self.messages[at]["role"] == "user"
        }
        return {at: rules for at, rules in found.items() if rules}

    @cached_property
    def needs(self) -> dict[int, list[Need]]:
        """All the probes, by the position of the reply that needs them."""
        if self.conversation.probes or self.conversation.questions:
            found = list(self._authors_needs())
        else:
            found = self.value_needs
            carried = [need for need in found if self.turns[need.holders[0]] < self.turns[need.position]]
            if len(carried) < _ENOUGH_VALUES:
                taken = {(self.turns[need.position], need.fact) for need in found}
                found = found + [n for n in self._mentions() if (self.turns[n.position], n.fact) not in taken]
        by_reply = defaultdict(list)
        for need in found:
            by_reply[need.position].append(need)
        return dict(by_reply)

    def _authors_needs(self) -> Iterator[Need]:
        first_reply: dict[int, int] = {}
        for position, message in enumerate(self.messages):
            if message["role"] == "assistant":
                first_reply.setdefault(self.turns[position], position)
        for probe in (probe for probe in self.conversation.probes if probe.turn in first_reply):
            position, value = first_reply[probe.turn], probe.words[-1].casefold()
            holders = [
                at for at, text in enumerate(self.texts[:position]) if is_visible(value, text.casefold())
            ]
            if any(shows_on_one_line(probe, self.texts[at]) for at in holders):
                yield Need("written", probe.name, position, holders, probe=probe)
            else:
                why = f"no line before turn {probe.turn} has its words"
                warnings.warn(f"The probe {probe.name!r} is left out: {why}.", stacklevel=1)

    @cached_property
    def value_needs(self) -> list[Need]:
        found, links = [], _Links(self)
        for position, message in enumerate(self.messages):
            for value in argument_values(message) if "tool_calls" in message else ():
                if value not in self._system and (holders := self.holders(value, position)):
                    found.append(Need("value", value, position, holders, links.of(value, position)))
        return found

    def _mentions(self) -> Iterator[Need]:
        """Each name, number or id of an earlier turn that the user or the assistant brings up again."""
        first_said: dict[str, int] = {}
        waiting: dict[str, None] = {}
        for position, (message, turn) in enumerate(zip(self.messages, self.turns, strict=True)):
            for value in values(content_of(message)) if self.texts[position] else ():
                again = first_said.setdefault(value, turn) < turn and message["role"] != "tool"
                if again and 3 <= len(value) <= 64 and value not in self._system:
                    waiting[value] = None
            if message["role"] == "assistant":
                for value in waiting:
                    if (holders := self.holders(value, position)) and self.turns[holders[0]] < turn:
                        yield Need("mention", value, position, holders)
                waiting = {}


class _Links:
    """The tool results' records so far, to find a value's rivals and the cues that distinguish it."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._read = transcript, 0
        said = ["" if m["role"] not in ("user", "assistant") else content_of(m) for m in transcript.messages]
        self._dialogue, self._starts = "\n".join(said), [0, *accumulate(len(text) + 1 for text in said)]
        # For each value: the key that it was given under, the message's position, and the record.
        self._given: dict[str, list[tuple[str, int, Record]]] = defaultdict(list)
        self._under: dict[str, dict[str, list[Record]]] = defaultdict(dict)  # by key, then by value

    def _read_up_to(self, position: int) -> None:
        for at in range(self._read, position):
            if self._transcript.messages[at]["role"] == "tool":
                for record in self._transcript.records(at):
                    for key, value in record.fields:
                        self._given[value].append((key, at, record))
                        self._under[key].setdefault(value, []).append(record)
        self._read = position

    def of(self, value: str, position: int) -> list[Link]:
        self._read_up_to(position)
        links = []
        for key, given_at, record in self._given.get(value, [])[-8:]:
            if len(self._under[key]) > 1:
                cues = [
                    cue
                    for name, cue in record.fields
                    if len(cue) >= 3
                    and cue != value
                    and self._is_said(cue, given_at, position)
                    and self._is_unique(name, cue, key, value)
                ]
                if cues:
                    text = record.text
                    rivals = {
                        r for r in self._under[key] if r != value and not (r in text and is_visible(r, text))
                    }
                    links.append(Link(cues, rivals))
        return links

    def _is_said(self, cue: str, after: int, before: int) -> bool:
        found = occurrences(cue, self._dialogue, self._starts[after + 1], self._starts[before])
        return next(found, None) is not None

    def _is_unique(self, cue_key: str, cue: str, key: str, value: str) -> bool:
        """Whether no rival's record has the same cue under the same key."""
        sharing = (record for name, _, record in self._given[cue] if name == cue_key)
        return not any(name == key and other != value for record in sharing for name, other in record.fields)
