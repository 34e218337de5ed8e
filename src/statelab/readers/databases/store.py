"""What every kind of database offers, and the choice of which threads to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import located
from statelab.readers.usage import time_in

if TYPE_CHECKING:
    from statelab.readers.documents import Loaded

MOST_THREADS = 1000  # that are read when none is named
UNREADABLE = "unreadable thread"
_HOW_TO_CHOOSE = (
    "statelab.threads(source), or the threads command, lists them. Name one with thread_id= or --thread."
)


class ThreadRow(NamedTuple):
    """A row of statelab.threads(). None is a figure that the source lacks, or that would be slow to find."""

    thread_id: str | None
    turns: int | None = None
    messages: int | None = None
    checkpoints: int | None = None
    stored_bytes: int | None = None
    updated_at: datetime | None = None  # in UTC


def utc_time(value: Any) -> datetime | None:
    """A time that a database has as seconds, text or a timestamp. A run's times have no zone attached."""
    seconds = time_in({"created_at": value.isoformat() if isinstance(value, datetime) else value})
    return datetime(1970, 1, 1) + timedelta(seconds=seconds) if seconds and seconds < 1e11 else None


class Store(Protocol):
    """The threads that one framework keeps in a database."""

    def ids(self, only: str | None) -> list[str]:
        """The ids of all its threads. With `only`, just that id, if it has such a thread."""

    def listing(self) -> list[ThreadRow]: ...

    def read(self, ids: Sequence[str], name: str) -> "Loaded": ...


def read_threads(stores: Sequence[Store], thread_id: str | None, name: str) -> "Loaded":
    """One thread, or all of them. It never reads only some."""
    only = None if thread_id is None else str(thread_id)
    found = [(store, ids) for store in stores if (ids := store.ids(only))]
    if not found and thread_id is None:
        raise StatelabError("there are no messages: no thread has been saved in it.")
    if not found:
        raise StatelabError(f"there is no such thread as {thread_id!r}.", _HOW_TO_CHOOSE)
    if len(found) > 1:
        fix = _HOW_TO_CHOOSE if thread_id is None else "Give the checkpointer or Agno's db, to say which."
        raise StatelabError("it has threads of more than one framework.", fix)
    [(store, ids)] = found
    if len(ids) > MOST_THREADS:
        problem = f"it has {len(ids):,} threads, and at most {MOST_THREADS:,} are read at once."
        raise StatelabError(problem, _HOW_TO_CHOOSE)
    return store.read(ids, name)


class Failures:
    """One thread that cannot be read is skipped with a warning. If none can be read, that is an error."""

    def __init__(self, threads: int) -> None:
        self._left = threads
        self.skipped: Counter[str] = Counter()

    @contextmanager
    def of_thread(self, thread_id: str) -> Iterator[None]:
        try:
            with located(f"thread {thread_id!r}"):
                try:
                    yield
                except (NotImplementedError, OverflowError, RecursionError) as error:
                    raise ValueError(type(error).__name__) from None
        except StatelabError as error:
            self._left -= 1
            if not self._left:
                raise
            first = next(iter(self.skipped), f"{UNREADABLE}, such as {error}".rstrip("."))
            self.skipped[first] += 1

    def counted_in(self, found: list[Conversation]) -> list[Conversation]:
        """The conversations, of which the first also counts the threads that were skipped."""
        return [replace(each, skipped=each.skipped | self.skipped) for each in found[:1]] + found[1:]
