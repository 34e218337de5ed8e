"""Writing a run to the journal. Each message is written once, and each list as a delta from the one before."""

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

_MAX_THREADS = 1000  # an older thread is forgotten, and its next list is written whole
_MAX_SEARCHED_ITEMS = 1000  # how far back in a thread we search for a newly found secret
_MAX_SEARCHED_CHARACTERS = 100_000
_ID_COLUMNS = {"calls": "call_id", "snapshots": "snapshot_id"}  # of the tables whose rows hold a list


@dataclass(slots=True, weakref_slot=True)
class StoredItem:
    """A message, a piece of a state field, or a request's options. Equal ones are stored once."""

    id: str
    kind: str
    tokens: int
    body: Any
    size: int  # in characters
    serialized: str = field(repr=False)  # searched for secrets; empty if very long, as an image is


@dataclass
class _Thread:
    redacted_id: str | None
    # For each series, the id of its last row and the ids of that row's items.
    last_lists: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    recent: dict[str, ref[StoredItem]] = field(default_factory=dict)

    def add_recent(self, items: list[StoredItem]) -> list[StoredItem]:
        """Keep the newest items, to search them for secrets that are found later. Returns the new ones."""
        new = [item for item in items[-_MAX_SEARCHED_ITEMS:] if item.id not in self.recent]
        self.recent.update((item.id, ref(item)) for item in new)
        while len(self.recent) > _MAX_SEARCHED_ITEMS:
            del self.recent[next(iter(self.recent))]
        return new


class RunWriter:
    def __init__(
        self, name: str, framework: str, run_id: str | None = None, user_field: str = "user_id"
    ) -> None:
        self.id, self.name, self.user_field = new_id() if run_id is None else run_id, name, user_field
        for label, value in {"name": name, "run_id": self.id, "user_field": user_field}.items():
            if not isinstance(value, str) or not value.strip():
                raise StatelabError(f"A run's {label} must be some text, such as 'baseline', not {value!r}.")
        self.redactor = Redactor(placeholder_key(run_id))
        self._row = "runs", {"run_id": self.id, "name": name, "framework": framework, "started_at": now()}
        self._home, self._lock = paths.home(), Lock()
        self._has_warned = self._has_backlog = False
        self._journal: Journal | None = None
        self._written: set[str] = set()  # the ids of the items and invocations in this journal
        self._threads: dict[str | None, _Thread] = {}  # the most recently used is last
        self._last_options: tuple[str, StoredItem | None] = "", None
        try:
            self.write()
        except OSError as error:
            self.warn(error)

    def warn(self, error: BaseException) -> None:
        """Recording must never break the agent, so its failure is a warning, given once."""
        if not self._has_warned:
            self._has_warned = True
            message = f"statelab could not record all of run {self.name!r}: {self.describe(error)}"
            with suppress(Warning):  # the user may have turned warnings into errors
                warnings.warn(f"{message}. The agent is not affected.", RuntimeWarning, stacklevel=4)

    def describe(self, error: BaseException | None) -> str | None:
        if error is None:
            return None
        try:
            text = f"{type(error).__name__}: {self.redactor.text(str(error))}"[:2000]
            status = getattr(error, "status_code", None) or getattr(error, "status", None)
            # The status tells a refusal from a passing failure, and not every client puts it in the text.
            return f"{text} (HTTP {status})" if isinstance(status, int) and str(status) not in text else text
        except Exception:  # it may be the redactor that failed
            return type(error).__name__

    def item(self, kind: str, tokens: int, body: Any) -> StoredItem:
        serialized = json.dumps([kind, tokens, body], sort_keys=True)
        id_ = hashlib.blake2b(serialized.encode(), digest_size=10).hexdigest()
        size = len(serialized)
        return StoredItem(
            id_, kind, tokens, body, size, serialized if size <= _MAX_SEARCHED_CHARACTERS else ""
        )

    def message(self, message: Message, is_summary: bool = False) -> StoredItem:
        kind = "summary" if is_summary else kind_of(message)
        return self.item(kind, message_tokens(message), self.redactor.plain(message))

    def options(self, options: dict[str, Any]) -> StoredItem:
        """A request's settings and tool definitions. They seldom change, so the last ones are cached."""
        serialized, item = self._last_options
        if item is None or serialized != repr(options):
            item = self.item("options", count_schemas(options.get("tools")), self.redactor.plain(options))
            self._last_options = repr(options), item
        return item

    def _thread(self, thread_id: str | None) -> _Thread:
        thread = self._threads.pop(thread_id, None) or _Thread(thread_id and self.redactor.text(thread_id))
        self._threads[thread_id] = thread
        if len(self._threads) > _MAX_THREADS:
            del self._threads[next(iter(self._threads))]
        return thread

    def redacted_thread_id(self, thread_id: str | None) -> str | None:
        """An id is redacted only once, so a thread is not split if its id is later found to be a secret."""
        with self._lock:
            return self._thread(thread_id).redacted_id

    def write_eventually(self, *rows: Row) -> None:
        """Write these rows, or keep them for the next try. It is for the few that show a turn and its gaps.

        While rows wait, an empty file marks the gap. A full disk has room for that, and it outlives the process.
        """
        self._has_backlog = not write_eventually(self._home, *((self._row, *rows) if rows else ()))
        with suppress(OSError):
            marker = gap_marker(self._home, self.id)
            marker.touch(0o600) if self._has_backlog else marker.unlink(missing_ok=True)

    def write(
        self,
        *rows: Row,
        invocation: Row | None = None,
        thread_id: str | None = None,
        series: str | None = None,
        items: Sequence[StoredItem] = (),
        referenced: Sequence[StoredItem] = (),
    ) -> None:
        """Append the rows to the journal, after whatever they refer to that it does not have yet.

        A `series` is a thread's successive lists of one kind, such as its states. With one, the first row
        gets `items` as a delta from the last list in it. `referenced` are other items that the rows name.
        """
        if self._has_backlog:
            self.write_eventually()
        with self._lock:
            needed: list[Row] = []
            if not (self._journal and self._journal.usable()):
                # A new journal must not refer to an earlier one, whose rows may have been deleted.
                self._journal, self._written = journal_in(self._home), set()
                for each in self._threads.values():
                    each.last_lists.clear()
                needed.append(self._row)
            thread, new_ids = self._thread(thread_id), []
            if invocation and invocation[1]["invocation_id"] not in self._written:
                needed.append(invocation)
                new_ids.append(invocation[1]["invocation_id"])
            parent_id, parent = thread.last_lists.get(series or "", (None, []))
            ids = [item.id for item in items]
            # Usually the list only extends the last one, whose items have been written.
            added = [*(items[len(parent) :] if ids[: len(parent)] == parent else items), *referenced]
            unseen = thread.add_recent(added)
            replaced: dict[str, StoredItem] = {}
            if self.redactor.knows_secrets:
                new_text = "".join([repr((needed, rows)), *(item.serialized for item in unseen)])
                replaced = self._redact_earlier(thread, self.redactor.secrets_behind(new_text))
                added, ids = [*added, *replaced.values()], [item.id for item in items]
            if series:
                table, columns = rows[0]
                columns.update(parent_id=parent_id, ops=diff(parent, ids))
            for id_, item in {item.id: item for item in added if item.id not in self._written}.items():
                stored = {"item_id": id_, "kind": item.kind, "tokens": item.tokens, "body": item.body}
                needed.append(("items", stored))
                new_ids.append(id_)
            for old_id, item in replaced.items():
                change = {"run_id": self.id, "pid": os.getpid(), "old_id": old_id, "new_id": item.id}
                needed.append(("replacements", change))
                self._written.discard(old_id)
            self._journal.append([*needed, *rows])
            self._written.update(new_ids)
            if series:
                thread.last_lists[series] = columns[_ID_COLUMNS[table]], ids

    def _redact_earlier(self, thread: _Thread, secrets: set[str]) -> dict[str, StoredItem]:
        """Redact, in place, the thread's recent items that hold one of these secrets. Returns them by old id.

        A user types a password as ordinary text, and only the tool call that follows shows that it is one.
        """
        changed = {}
        escaped = [json.dumps(secret)[1:-1] for secret in secrets]
        for old_id, reference in list(thread.recent.items()) if escaped else ():
            if (item := reference()) and any(secret in item.serialized for secret in escaped):
                clean = self.item(item.kind, item.tokens, self.redactor.plain(item.body))
                if clean.id != old_id:
                    item.id, item.body, item.serialized = clean.id, clean.body, clean.serialized
                    thread.recent[clean.id] = thread.recent.pop(old_id)
                    for _, ids in thread.last_lists.values():
                        ids[:] = [clean.id if id_ == old_id else id_ for id_ in ids]
                    changed[old_id] = item
        return changed
