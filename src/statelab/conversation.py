"""A transcript, with its labels and what it says of the real calls."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from statelab.strategies.messages import Message


@dataclass(frozen=True)
class Probe:
    """A fact that is needed at a turn, and the words that must then be visible on one line."""

    name: str
    question: str
    turn: int
    words: tuple[str, ...]
    replaces: str | None = None


@dataclass(frozen=True)
class Question:
    """A question asked after the last message, and the places of the messages that answer it."""

    text: str
    evidence: tuple[int, ...]
    answer: str = ""


class Usage(NamedTuple):
    """A provider's own count of one call's tokens. `input` includes those that were `cached`."""

    input: int
    cached: int | None = None
    output: int | None = None


@dataclass(frozen=True)
class Conversation:
    """A transcript, its labels, and a count of what its reader had to leave out."""

    id: str
    messages: list[Message] = field(repr=False)
    probes: tuple[Probe, ...] = field(default=(), repr=False)
    questions: tuple[Question, ...] = ()
    skipped: dict[str, int] = field(default_factory=dict)
    rules: tuple[str, ...] = ()  # the user's sentences that the transcript's author marked as rules
    model: str | None = None
    tools: list[Any] | None = None  # their definitions
    usage: dict[int, Usage] = field(default_factory=dict)  # by the position of each reply
    times: dict[int, float] = field(default_factory=dict)  # by position, in seconds since 1970

    def __repr__(self) -> str:
        marked = len(self.probes) + len(self.questions)  # with none, compare() finds its own
        probes = f", {marked} probes" if marked else ""
        return f"<Conversation {self.id!r}: {len(self.messages)} messages{probes}>"
