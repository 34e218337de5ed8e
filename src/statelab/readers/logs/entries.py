"""What the readers of traces and logs share: looking at a file's entries, and skipping a damaged one."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from statelab.conversation import Conversation
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.readers.builder import located
from statelab.readers.usage import time_in
from statelab.run.model import Run
from statelab.run.transcripts import run_of
from statelab.words import serialized, short

Entry = dict[str, Any]


def entries_of(document: Any, skipped: Counter[str] | None = None) -> Iterator[Entry]:
    """The objects on the lines of a file, or in its list. Anything else there is counted as damaged."""
    for entry in document if isinstance(document, list) else [document]:
        if isinstance(entry, dict):
            yield entry
        elif skipped is not None:
            skipped["damaged entry"] += 1


def opening(document: Any) -> Any:
    """As much of a file as it takes to recognise it. Looking at all of a large export would be slow."""
    return document[:1000] if isinstance(document, list) else document


@contextmanager
def skipping(skipped: Counter[str], what: str = "damaged entry") -> Iterator[None]:
    """Count an error in one entry, so that the rest of the file can still be read."""
    try:
        with located(""):
            yield
    except StatelabError:
        skipped[what] += 1


def decoded(value: Any) -> Any:
    """Exports keep JSON inside strings, and some do so twice. Other text is returned as it is."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
            value = json.loads(value)
    return value


def object_in(value: Any) -> Entry:
    """For an optional field that should hold an object. Empty if it does not."""
    return found if isinstance(found := decoded(value), dict) else {}


def text_in(fields: Entry, *names: str) -> str | None:
    """The first of these fields that holds a name or an id."""
    return next((str(v) for v in map(fields.get, names) if type(v) in (str, int) and v != ""), None)


def whole_number(value: Any) -> int | None:
    """A count, which an export may write as "9" or 9.0."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else None


def moment(value: Any) -> datetime | None:
    """A time as a run keeps it: in UTC, with no zone attached."""
    with suppress(OverflowError, OSError, ValueError):
        if seconds := time_in({"timestamp": value}):
            return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
    return None


def error_text(error: Any) -> str:
    """A provider's error, without the traceback or a key that it quotes."""
    text = serialized(error or "").split("Traceback (most recent call last)")[0].strip()
    return short(Redactor().text(text), 1000) or "The call failed."


def unique(name: str, taken: Counter[str]) -> str:
    taken[name] += 1
    return name if taken[name] == 1 else f"{name} ({taken[name]})"


def transcripts_run(name: str, conversations: Sequence[Conversation]) -> Run:
    """For a log that shows no more than its messages."""
    run = run_of(name, conversations)
    for conversation in conversations:
        run.skipped.update(conversation.skipped)
    return with_messages(run)


def with_messages(run: Run) -> Run:
    if not run.threads:
        raise StatelabError("there are no messages that can be read.")
    return run
