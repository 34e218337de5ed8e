"""A finding, and the kind of fault that it is a case of."""

from dataclasses import dataclass
from typing import NamedTuple

from statelab.database.secrets import Redactor
from statelab.words import short

SEVERITIES = ("error", "warning", "note")


class Fault(NamedTuple):
    code: str
    severity: str
    lesson: str  # the one that teaches it
    fix: str


@dataclass(frozen=True)
class Finding:
    fault: Fault
    turn: int | None
    why: str
    severity: str | None = None  # if this case is less serious than the fault usually is
    message: int | None = None  # its position in the request or the transcript, from 0


def quoted(text: object, most: int = 60) -> str:
    """A user's text: short, without secrets, and in quotes."""
    return f"“{short(Redactor().text(str(text)), most)}”"
