"""One run's steps as lines of the journal: each message once, and each list as changes to the one before."""

import hashlib
import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

from statelab import paths
from statelab.database.deltas import diff
from statelab.database.journal import Journal, Row, gap_marker
from statelab.database.placeholder_key import placeholder_key
from statelab.database.secrets import Redactor
from statelab.database.writer import journal_in, new_id, now, write_eventually
from statelab.errors import StatelabError
from statelab.locks import Lock
from statelab.strategies.messages import Message, kind_of
from statelab.strategies.tokens import count_schemas, message_tokens

_THREADS_REMEMBERED = 1000  # beyond this, a thread's next list is written whole
_ITEMS_SEARCHED = 1000  # how far back in a thread a newly named secret is looked for
_LONGEST_SEARCHED = 100_000  # characters


@dataclass(slots=True, weakref_slot=True)
class Item:
    """A message, a piece of a state field, or a request's options. Equal ones are stored once."""

    id: str
    kind: str
    tokens: int
    body: Any
    size: int  # in characters
    serialized: str = field(repr=False)  # to search it. Empty if it is very long, as an image is.


@dataclass
class _Thread:
    name: str | None  # its id, redacted
    lists: dict[str, tuple[str, list[str]]] = field(
        default_factory=dict
    )  # the last of each series, with its id
    items: dict[str, ref[Item]] = field(default_factory=dict)

    def remember(self, items: list[Item]) -> list[Item]:
        """Keep the newest items, to search them for secrets that are named later. Gives those that are new."""
        unseen = [item for item in items[-_ITEMS_SEARCHED:] if item.id not in self.items]
        self.items.update((item.id, ref(item)) for item in unseen)
        while len(self.items) > _ITEMS_SEARCHED:
            del self.items[next(iter(self.items))]
        return unseen


class RunWriter:
    def __init__(
        self, name: str, framework: str, run_id: str | None = None, user_field: str = "user_id"
    ) -> None:
        given = {"name": name, "run_id": "new" if run_id is None else run_id, "user_field": user_field}
        for label, value in given.items():
            if not isinstance(value, str) or not value.strip():
                raise StatelabError(f"A run's {label} must be some text, such as 'baseline', not {value!r}.")
        self.id, self.name, self.user_field = run_id or new_id(), name, user_field
        self.redactor = Redactor(placeholder_key(run_id))
        self._row = "runs", {"run_id": self.id, "name": name, "framework": framework, "started_at": now()}
        self._home, self._lock, self._warned, self._behind = paths.home(), Lock(), False, False
        self._journal: Journal | None = None
        self._written: set[str] = set()  # the items and invocations that this journal has
        self._threads: dict[str | None, _Thread] = {}
        self._last_options: tuple[str, Item | None] = "", None
        try:
            self.write()
        except OSError as error:
            self.warn(error)

    def warn(self, error: BaseException) -> None:
        """Recording must never break the agent, so its failure is a warning, given once."""
        if not self._warned:
            self._warned = True
            message = f"statelab could not record all of run {self.name!r}: {self.describe(error)}"
            with suppress(Warning):  # warnings may have been made errors
                warnings.warn(f"{message}. The agent is not affected.", RuntimeWarning, stacklevel=4)

    def describe(self, error: BaseException | None) -> str | None:
        if error is None:
            return None
        try:
            return f"{type(error).__name__}: {self.redactor.text(str(error))}"[:2000]
        except Exception:  # it may be the redactor that failed
            return type(error).__name__

    def item(self, kind: str, tokens: int, body: Any) -> Item:
        serialized = json.dumps([kind, tokens, body], sort_keys=True)
        id_ = hashlib.blake2b(serialized.encode(), digest_size=10).hexdigest()
        size = len(serialized)
        return Item(id_, kind, tokens, body, size, serialized if size <= _LONGEST_SEARCHED else "")

    def message(self, message: Message, is_summary: bool = False) -> Item:
        kind = "summary" if is_summary else kind_of(message)
        return self.item(kind, message_tokens(message), self.redactor.plain(message))

    def options(self, options: dict[str, Any]) -> Item:
        """A request's settings and tool definitions, which are seldom other than the last request's."""
        serialized, item = self._last_options
        if item is None or serialized != repr(options):
            item = self.item("options", count_schemas(options.get("tools")), self.redactor.plain(options))
            self._last_options = repr(options), item
        return item

    def _thread(self, thread_id: str | None) -> _Thread:
        thread = self._threads.pop(thread_id, None) or _Thread(thread_id and self.redactor.text(thread_id))
        self._threads[thread_id] = thread
        if len(self._threads) > _THREADS_REMEMBERED:
            del self._threads[next(iter(self._threads))]
        return thread

    def thread_name(self, thread_id: str | None) -> str | None:
        """Redacted once, so that a thread keeps its name even if its id is later passed as a token."""
        with self._lock:
            return self._thread(thread_id).name

    def write_eventually(self, *rows: Row) -> None:
        """For the few rows that show a turn and its gaps. While they wait, an empty file says so.

        A full disk still takes an empty file, and that outlives this process.
        """
        self._behind = not write_eventually(self._home, *((self._row, *rows) if rows else ()))
        with suppress(OSError):
            marker = gap_marker(self._home, self.id)
            marker.touch(0o600) if self._behind else marker.unlink(missing_ok=True)

    def write(
        self,
        *rows: Row,
        opening: Row | None = None,
        thread_id: str | None = None,
        series: str | None = None,
        items: Sequence[Item] = (),
        also: Sequence[Item] = (),
    ) -> None:
        """Journal one step. `opening` is the row of its invocation, which is written if this journal lacks it.

        With `series`, the first row gets `items` as changes to the thread's last list of that series.
        `also` are other items that the rows name.
        """
        if self._behind:
            self.write_eventually()
        with self._lock:
            step: list[Row] = []
            if not (
                self._journal and self._journal.usable()
            ):  # an earlier journal's rows may have been deleted
                self._journal, self._written = journal_in(self._home), set()
                for each in self._threads.values():
                    each.lists.clear()
                step.append(self._row)
            thread, fresh = self._thread(thread_id), []
            if opening and opening[1]["invocation_id"] not in self._written:
                step.append(opening)
                fresh.append(opening[1]["invocation_id"])
            parent_id, parent = thread.lists.get(series or "", (None, []))
            ids = [item.id for item in items]
            # The usual step only adds to the last list, whose items have been written.
            added = [*(items[len(parent) :] if ids[: len(parent)] == parent else items), *also]
            unseen = thread.remember(added)
            replaced: dict[str, Item] = {}
            if self.redactor.knows_secrets:
                shown = "".join([repr((step, rows)), *(item.serialized for item in unseen)])
                replaced = self._redact_earlier(thread, self.redactor.secrets_behind(shown))
                added, ids = [*added, *replaced.values()], [item.id for item in items]
            if series:
                rows[0][1].update(parent_id=parent_id, ops=diff(parent, ids))
            for id_, item in {item.id: item for item in added if item.id not in self._written}.items():
                step.append(
                    ("items", {"item_id": id_, "kind": item.kind, "tokens": item.tokens, "body": item.body})
                )
                fresh.append(id_)
            for old_id, item in replaced.items():
                change = {"run_id": self.id, "pid": os.getpid(), "old_id": old_id, "new_id": item.id}
                step.append(("replacements", change))
                self._written.discard(old_id)
            self._journal.append([*step, *rows])
            self._written.update(fresh)
            if series:
                thread.lists[series] = rows[0][1][f"{rows[0][0][:-1]}_id"], ids

    def _redact_earlier(self, thread: _Thread, secrets: set[str]) -> dict[str, Item]:
        """Change the thread's items that show one of these secrets, and give them by their old ids.

        A user types a password as ordinary text, and only the tool call that follows says what it is.
        """
        changed = {}
        wanted = [json.dumps(secret)[1:-1] for secret in secrets]
        for old_id, weak in list(thread.items.items()) if wanted else ():
            if (item := weak()) and any(secret in item.serialized for secret in wanted):
                clean = self.item(item.kind, item.tokens, self.redactor.plain(item.body))
                if clean.id != old_id:
                    item.id, item.body, item.serialized = clean.id, clean.body, clean.serialized
                    thread.items[clean.id] = thread.items.pop(old_id)
                    for _, ids in thread.lists.values():
                        ids[:] = [clean.id if id_ == old_id else id_ for id_ in ids]
                    changed[old_id] = item
        return changed
