"""A journal: one process's append-only file of rows, so that recording never waits for DuckDB's lock.

Beside NAME.jsonl are NAME.lock, which its writer holds while it lives, and NAME.retired once delete() has run.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from statelab.database.schema import VERSION
from statelab.locks import Lock
from statelab.paths import for_owner

Row = tuple[str, dict[str, Any]]  # a table's name, and the values of its columns


def journal_folder(home: Path) -> Path:
    return home / "runs.journals"


def make_journal_folder(home: Path) -> Path:
    journal_folder(home).mkdir(0o700, parents=True, exist_ok=True)
    return journal_folder(home)


def gap_marker(home: Path, run_id: str) -> Path:
    """The path of an empty file that exists while the run has steps that could not be written."""
    return journal_folder(home) / f"{_digest(run_id)}.gap"


def _writer_lock(journal: Path) -> FileLock:
    """The operating system releases this lock when the writer ends, even if it was killed."""
    return FileLock(journal.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)


class Journal:
    """Each line is one step: a JSON list of rows, which reach the database together or not at all."""

    def __init__(self, home: Path) -> None:
        self.pid = os.getpid()
        self.path = make_journal_folder(home) / f"{self.pid}-{secrets.token_hex(6)}.v{VERSION}.jsonl"
        self._retired = self.path.with_suffix(".retired")
        self._alive = _writer_lock(self.path)
        self._alive.acquire()
        # Unbuffered: a forked child would write a buffer's contents again, or wait for ever on its lock.
        self._file = open(self.path, "xb", buffering=0, opener=for_owner)  # noqa: SIM115
        self._writing = Lock()

    def usable(self) -> bool:
        """False in a forked child, after a failed write, and once the file has been deleted or retired."""
        current = os.access(self.path, os.F_OK) and not os.access(self._retired, os.F_OK)
        return current and self.pid == os.getpid() and not self._file.closed

    def append(self, rows: Iterable[Row]) -> None:
        line = json.dumps(list(rows), ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        data = line.encode("utf-8", "replace") + b"\n"  # DuckDB rejects a lone surrogate
        with self._writing:
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:  # the line may be incomplete, so no other line may follow it
                is_empty = not self._file.tell()
                self.close()
                if is_empty:  # or a full disk would gain two files at every step
                    remove(self.path)
                raise
            except ValueError:
                raise OSError("the journal was closed after another thread's write failed") from None

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            self._alive.release()

    def __del__(self) -> None:
        """Close a retired journal only now, because until now another thread could still append to it."""
        if hasattr(self, "_file"):
            self._file.close()


def is_readable(journal: Path) -> bool:
    """Whether the format number in its name is one that this release knows."""
    version = journal.stem.rpartition(".v")[2]
    return version.isdecimal() and int(version) <= VERSION


def is_retired(journal: Path) -> bool:
    return journal.with_suffix(".retired").exists()


def retire(journal: Path, deleted: Iterable[str] = ()) -> None:
    """Make the writer start a new journal, whose first entries are stored whole and not as deltas.

    `deleted` are ids of runs and invocations. If the writer is just adding a line for one, it is not merged.
    """
    with open(journal.with_suffix(".retired"), "a", encoding="ascii", opener=for_owner) as file:
        file.write("".join(f"\n{_digest(id_)}" for id_ in deleted))


def _digest(id_: object) -> str:
    """Files get an id's digest, because the id itself may be private text that the user chose."""
    return hashlib.blake2b(repr(id_).encode(), digest_size=10).hexdigest()


def without_deleted(journal: Path, lines: list[bytes]) -> list[bytes]:
    """A retired journal's lines, with those of deleted runs replaced by spaces."""
    deleted = set(journal.with_suffix(".retired").read_text(encoding="ascii", errors="replace").split())

    def is_deleted(line: bytes) -> bool:
        try:
            ids = [row.get(key) for _, row in json.loads(line) for key in ("run_id", "invocation_id")]
        except (ValueError, TypeError, AttributeError):
            return False
        return not deleted.isdisjoint(map(_digest, ids))

    return [b" " * len(line) if is_deleted(line) else line for line in lines] if deleted else lines


def erase(journal: Path, start: int, stop: int) -> None:
    """Overwrite merged lines with spaces. The file keeps its length, because the writer may be appending."""
    with journal.open("r+b") as file:
        file.seek(start)
        for at in range(start, stop, 1 << 20):
            file.write(b"\n".rjust(min(1 << 20, stop - at)))


def remove(journal: Path) -> None:
    with suppress(
        PermissionError
    ):  # Windows refuses while another program has it open. The next merge retries.
        for suffix in (".jsonl", ".lock", ".retired"):
            journal.with_suffix(suffix).unlink(missing_ok=True)


def is_finished(journal: Path) -> bool:
    """Whether its writer has closed it, or has ended."""
    try:
        with _writer_lock(journal):
            return True
    except Timeout:
        return False


def batches(journal: Path, start: int, size: int) -> Iterator[list[bytes]]:
    """The lines from a byte offset on, about `size` bytes at a time, up to where the journal ends now.

    A last line with no newline is left out: it is still being written, or its writer was killed.
    """
    end = journal.stat().st_size
    with journal.open("rb") as file:
        file.seek(start)
        while file.tell() < end and (lines := file.readlines(size)):
            if not lines[-1].endswith(b"\n"):
                yield from [lines[:-1]] if len(lines) > 1 else []
                return
            yield lines
