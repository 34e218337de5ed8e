"""A finding, and the kind of fault that it is a case of."""

from dataclasses import dataclass, field
from typing import NamedTuple

from statelab.database.secrets import Redactor
from statelab.words import short

SEVERITIES = ("error", "warning", "note")


class Fault(NamedTuple):
    code: str
    severity: str
    lesson: str  # the one that teaches it


class Advice(NamedTuple):
    """What to do about one finding, for its cause and its framework."""

    text: str
    code: str = ""  # Python that runs as it is, given the user's own `model`, `tools`, `agent` and the like


@dataclass(frozen=True)
class Finding:
    fault: Fault
    turn: int | None
    why: str
    severity: str | None = None  # if this case is less serious than the fault usually is
    message: int | None = None  # its position in the request or the transcript, from 0
    advice: Advice = field(kw_only=True)


def quoted(text: object, most: int = 60) -> str:
    """A user's text: short, without secrets, and in quotes."""
    return f"“{short(Redactor().text(str(text)), most)}”"
