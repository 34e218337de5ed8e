"""A process's own append-only file of rows. DuckDB admits one process at a time; a journal never waits."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from statelab.database.schema import VERSION
from statelab.locks import Lock
from statelab.paths import for_owner

Row = tuple[str, dict[str, Any]]  # a table's name, and the values of its columns


def folder_in(home: Path) -> Path:
    return home / "runs.journals"


def make_folder(home: Path) -> Path:
    folder_in(home).mkdir(0o700, parents=True, exist_ok=True)
    return folder_in(home)


def gap_marker(home: Path, run_id: str) -> Path:
    """An empty file, which says that the run has steps that could not be written."""
    return folder_in(home) / f"{_mark(run_id)}.gap"


def _life_sign(journal: Path) -> FileLock:
    """The writer holds this lock while it lives. The system lets it go however the writer dies."""
    return FileLock(journal.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)


class Journal:
    """Each line is one step: a JSON list of rows, which reach the store together or not at all."""

    def __init__(self, home: Path) -> None:
        self.pid = os.getpid()
        self.path = make_folder(home) / f"{self.pid}-{secrets.token_hex(6)}.v{VERSION}.jsonl"
        self._names = str(self.path), str(notice_of(self.path))
        self._alive = _life_sign(self.path)
        self._alive.acquire()
        # Unbuffered: a forked child would write a buffer's contents again, or wait for ever on its lock.
        self._file = open(self.path, "xb", buffering=0, opener=for_owner)  # noqa: SIM115
        self._writing = Lock()

    def usable(self) -> bool:
        """False in a forked child, after a failed write, and once the file has been deleted or retired."""
        path, notice = self._names
        there = os.access(path, os.F_OK) and not os.access(notice, os.F_OK)
        return there and self.pid == os.getpid() and not self._file.closed

    def append(self, rows: Iterable[Row]) -> None:
        line = json.dumps(list(rows), ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        data = line.encode("utf-8", "replace") + b"\n"  # DuckDB rejects a lone surrogate
        with self._writing:
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:  # the line may be torn, so nothing more may follow it
                is_empty = not self._file.tell()
                self.close()
                if is_empty:  # or a full disk would gain two files at every step
                    self.path.unlink()
                    self.path.with_suffix(".lock").unlink(missing_ok=True)
                raise
            except ValueError:
                raise OSError("the journal was closed after another thread's write failed") from None

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            self._alive.release()

    def __del__(self) -> None:
        """A retired journal stays open for as long as some thread may be about to append to it."""
        if hasattr(self, "_file"):
            self._file.close()


def is_readable(journal: Path) -> bool:
    version = journal.stem.rpartition(".v")[2]
    return version.isdecimal() and int(version) <= VERSION


def notice_of(journal: Path) -> Path:
    return journal.with_suffix(".retired")


def retire(journal: Path, deleted: Iterable[str] = ()) -> None:
    """Tell the writer to start a new journal. Its first entries are stored whole, not as deltas.

    It may be adding a line just now. That is dropped if it is of one of these runs or invocations.
    """
    with open(notice_of(journal), "a", encoding="ascii", opener=for_owner) as file:
        file.write("".join(f"\n{_mark(id_)}" for id_ in deleted))


def _mark(id_: object) -> str:
    """An id may be the user's own words, so it is not written out."""
    return hashlib.blake2b(repr(id_).encode(), digest_size=10).hexdigest()


def without_deleted(journal: Path, lines: list[bytes]) -> list[bytes]:
    """A retired journal's lines, with those of deleted runs made blank."""
    marks = set(notice_of(journal).read_text(encoding="ascii", errors="replace").split())

    def is_deleted(line: bytes) -> bool:
        try:
            ids = [row.get(key) for _, row in json.loads(line) for key in ("run_id", "invocation_id")]
        except (ValueError, TypeError, AttributeError):
            return False
        return not marks.isdisjoint(map(_mark, ids))

    return [b" " * len(line) if is_deleted(line) else line for line in lines] if marks else lines


def blank(journal: Path, start: int, stop: int) -> None:
    """Overwrite lines that have been folded. The length stays, since the writer may be appending."""
    with journal.open("r+b") as file:
        file.seek(start)
        for at in range(start, stop, 1 << 20):
            file.write(b"\n".rjust(min(1 << 20, stop - at)))


def is_finished(journal: Path) -> bool:
    try:
        with _life_sign(journal):
            return True
    except Timeout:
        return False


def batches(journal: Path, start: int, size: int) -> Iterator[list[bytes]]:
    """The lines from a byte offset on, about `size` bytes at a time, up to where the journal ends now.

    What follows the last newline is unfinished, or was cut by a kill.
    """
    end = journal.stat().st_size
    with journal.open("rb") as file:
        file.seek(start)
        while file.tell() < end and (lines := file.readlines(size)):
            if not lines[-1].endswith(b"\n"):
                yield from [lines[:-1]] if len(lines) > 1 else []
                return
            yield lines
