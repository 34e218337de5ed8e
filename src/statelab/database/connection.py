"""Opening runs.duckdb: lock it, create or check it, migrate it, and merge the journals into it."""

import os
import re
import stat
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from statelab import paths
from statelab.database.journal import journal_folder, make_journal_folder
from statelab.database.merging import create_log, log_of, merge_journals
from statelab.database.schema import MIGRATIONS, VERSION
from statelab.database.writer import write_eventually
from statelab.errors import StatelabError

Connection = duckdb.DuckDBPyConnection
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "storage_compatibility_version": "v1.0.0",
    "wal_autocheckpoint": "1TB",  # never: merging.py checkpoints, so that it can create each new log itself
}
_FIRST_PRIVATE_FORMAT = 3  # files of earlier formats were readable by everyone
_LOCK_TIMEOUT = 120  # seconds
# DuckDB raises the same IOException for a locked file as for a damaged one, so only its text separates them.
_LOCKED = re.compile(r"(?i)(?<!\S)lock(?!\S)|another process|already open in")
_OTHER_HOME = "Set STATELAB_HOME to another folder."


class UnusableDatabase(StatelabError):
    """This statelab must not write to the file, and trying again will not help."""


@contextmanager
def opened(home: Path, patience: float = _LOCK_TIMEOUT) -> Iterator[Connection]:
    """Connect to the database, with all that is recorded so far. Wait `patience` seconds for the lock."""
    with locked(home, patience), connected(home) as db:
        yield db


def locked(home: Path, patience: float = _LOCK_TIMEOUT) -> AbstractContextManager[object]:
    """Take the lock that lets one statelab process at a time use the database."""
    try:
        lock = FileLock(make_journal_folder(home) / "store.lock", mode=0o600)
        return lock.acquire(timeout=patience, poll_interval=0.01)
    except Timeout:
        problem = f"Another statelab process has been using {paths.database(home)} for {patience:g} s."
        raise StatelabError(problem, "Wait for it to finish, or stop it, and try again.") from None
    except OSError as error:
        raise StatelabError(f"Cannot write in {home} ({error.strerror}).", _OTHER_HOME) from None


@contextmanager
def connected(home: Path) -> Iterator[Connection]:
    """Like opened(), for a caller that already holds the lock."""
    path = paths.database(home)
    seal = journal_folder(home) / "store.seal"  # the file's fingerprint when statelab last closed it
    if any("?" in part for part in path.resolve().parts[1:]):  # DuckDB reads what follows as a URL's query
        raise UnusableDatabase(
            f"DuckDB cannot write to {path.resolve()}, because of the question mark.",
            "Move the folder to a path without one, or set STATELAB_HOME to another folder.",
        )
    write_eventually(home)  # retry any rows that this process could not write earlier
    try:
        last_closed = seal.read_bytes() if seal.exists() else None
        if not path.exists():
            _create(path)
        elif _fingerprint(path) != last_closed:
            _check(path)
            _recover_log(path)
        with _connect(path) as db:
            db.execute("SET temp_directory = ?", [str(journal_folder(home) / "spill")])
            _migrate(db, path)
            merge_journals(db, home)
            yield db
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.InternalError, OSError) as error:
        with suppress(OSError):
            seal.unlink()  # so that the file is checked next time
        raise StatelabError(
            f"Could not use {path} ({error}). Nothing in it has been removed.",
            "Check that the disk has room and that you may write in the folder, and try again.",
        ) from None
    with suppress(OSError):
        if not log_of(path).exists() and _fingerprint(path) != last_closed:
            paths.write_whole(seal, _fingerprint(path), private=True)


def tables_in(db: Connection) -> list[tuple[str, str]]:
    """The schema and name of each table, oldest first."""
    query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()"
    return db.execute(f"{query} ORDER BY table_oid").fetchall()


def quoted(*names: str) -> str:
    """A qualified name for SQL, such as "raw"."items"."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _connect(path: Path, read_only: bool = False) -> Connection:
    try:
        return duckdb.connect(path.resolve(), read_only=read_only, config=_SETTINGS)
    except duckdb.ConnectionException:
        holder = "a duckdb.connect() in this program"
    except (duckdb.Error, UnicodeDecodeError) as error:  # DuckDB's message may quote the damaged bytes
        if not (_LOCKED.search(str(error)) or _in_use_on_windows(path)):
            raise _damaged(path, error) from None
        holder = f"another program ({' '.join(str(error).split())})"
    fix = "Close that connection and try again. Recording continues meanwhile, and nothing is lost."
    raise StatelabError(f"{path} is held open by {holder}.", fix)


def _in_use_on_windows(path: Path) -> bool:
    """Windows words its errors in the user's language, so ask it: it refuses to open a file that is in use."""
    if sys.platform == "win32" and os.access(path, os.W_OK):
        try:
            path.open("r+b").close()
        except OSError as error:
            return isinstance(error, PermissionError)
    return False


def _create(path: Path) -> None:
    """DuckDB lets everyone read a new file, so create it in a private folder and then move it."""
    with tempfile.TemporaryDirectory(prefix=".statelab-", dir=path.resolve().parent) as folder:
        new = Path(folder, path.name)
        _connect(new).close()
        new.chmod(0o600)
        new.replace(path.resolve())


def _fingerprint(path: Path) -> bytes:
    """A value that changes whenever the file is written to or replaced, or a log is left beside it."""
    info = path.stat()
    return repr(
        (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns, log_of(path).exists())
    ).encode()


def _check(path: Path) -> None:
    """Scan the file read-only, to find damage before we write to it. DuckDB checks only the blocks it reads."""
    with _connect(path, read_only=True) as db:
        try:
            _version(db, path)
            for table in tables_in(db):
                db.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {quoted(*table)}").fetchall()
        except duckdb.Error as error:
            raise _damaged(path, error) from None


def _recover_log(path: Path) -> None:
    """Apply a log that a crash left. Copy it first: DuckDB silently discards any part that it cannot parse."""
    log = log_of(path)
    if log.exists() and log.stat().st_size:
        copy = journal_folder(path.parent) / f"log-{log.stat().st_mtime_ns}.damaged"
        paths.write_whole(copy, log.read_bytes(), private=True)
        warnings.warn(
            f"{path} was not closed properly, so DuckDB will recover what it can from its log. "
            f"A copy of the log is kept in {copy}, until statelab.delete() removes it.",
            stacklevel=1,
        )
        with _connect(path) as db:  # DuckDB removes a log that it cannot parse only after a write
            db.execute("CREATE SCHEMA IF NOT EXISTS statelab_recovery; DROP SCHEMA statelab_recovery")


def _damaged(path: Path, why: object) -> UnusableDatabase:
    files = f"it and {log_of(path).name}" if log_of(path).exists() else "it"
    return UnusableDatabase(
        f"{path} is damaged or unreadable ({why}). It has been left as it is.",
        f"Restore a copy, or move {files} away to start a new database.",
    )


def _version(db: Connection, path: Path) -> int:
    """The number of the file's format, which is 0 for a new file. Raises if we must not write to the file."""
    tables = tables_in(db)
    if tables and ("raw", "version") not in tables:
        raise UnusableDatabase(f"{path} is not a statelab database.", _OTHER_HOME)
    version = db.execute("SELECT max(version) FROM raw.version").fetchall()[0][0] if tables else 0
    if not isinstance(version, int):
        raise _damaged(path, "it has no format number")
    if version > VERSION:
        problem = f"{path} was written by a newer statelab (format {version})."
        raise UnusableDatabase(problem, "Upgrade statelab to open it.")
    return version


def _migrate(db: Connection, path: Path) -> None:
    version = _version(db, path)
    if 0 < version < _FIRST_PRIVATE_FORMAT:
        for public in (path, log_of(path), journal_folder(path.parent)):
            with suppress(OSError):  # it may belong to another user
                public.chmod(public.stat().st_mode & stat.S_IRWXU)
    for number in range(version, VERSION):
        create_log(path)
        db.execute(f"BEGIN; {MIGRATIONS[number]}; INSERT INTO raw.version VALUES ({number + 1}); COMMIT")
