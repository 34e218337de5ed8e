"""Opening runs.duckdb for a moment: creating, checking and migrating it."""

import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from statelab.database.folding import fold, prepare_log, wal_of
from statelab.database.journal import folder_in, make_folder
from statelab.database.schema import MIGRATIONS, VERSION
from statelab.database.writer import write_eventually
from statelab.errors import StatelabError

Connection = duckdb.DuckDBPyConnection
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "storage_compatibility_version": "v1.0.0",
    "wal_autocheckpoint": "1TB",  # folding checkpoints by itself, because it has to create each new log
}
_FIRST_PRIVATE_FORMAT = 3
_LOG_HEADER = bytes.fromhex("640062650002ffff")
_PATIENCE = 120  # seconds to wait for other statelab processes, which hold the store only briefly


class UnusableStore(StatelabError):
    """The file is damaged, or is not this statelab's to write. Trying again will not help."""


@contextmanager
def opened(home: Path, patience: float = _PATIENCE) -> Iterator[Connection]:
    """A connection to the store, with everything recorded so far in it. No other statelab has one."""
    with locked(home, patience), connected(home) as db:
        yield db


def fold_at_exit(home: Path) -> None:
    """If the store is only busy, the next reader folds the journal. If it is unusable, the user must hear."""
    try:
        with opened(home, patience=10):
            pass
    except UnusableStore as error:
        print(f"statelab: {error} What was recorded is kept in {folder_in(home)}.", file=sys.stderr)
    except StatelabError:
        pass


def locked(home: Path, patience: float = _PATIENCE) -> AbstractContextManager[object]:
    """Keeps every other statelab out of the store."""
    try:
        return FileLock(make_folder(home) / "store.lock", mode=0o600).acquire(
            timeout=patience, poll_interval=0.01
        )
    except Timeout:
        path = home / "runs.duckdb"
        raise StatelabError(f"Another statelab process has been using {path} for {patience:g} s.") from None
    except OSError as error:
        raise StatelabError(
            f"Cannot write in {home} ({error.strerror}). Set STATELAB_HOME elsewhere."
        ) from None


@contextmanager
def connected(home: Path) -> Iterator[Connection]:
    """As opened(), for one who holds the lock."""
    path, seal = home / "runs.duckdb", folder_in(home) / "store.seal"
    if any("?" in part for part in path.resolve().parts[1:]):  # DuckDB reads what follows as a URL's query
        raise UnusableStore(
            f"DuckDB cannot write to {path.resolve()}, because of the question mark. "
            "Move the folder to a path without one, or set STATELAB_HOME elsewhere."
        )
    write_eventually(home)
    try:
        was = seal.read_bytes() if seal.exists() else None
        if not path.exists():
            _create(path)
        elif _fingerprint(path) != was:  # it is not as statelab last left it
            _check(path)
        with _connect(path) as db:
            db.execute("SET temp_directory = ?", [str(folder_in(home) / "spill")])
            _migrate(db, path)
            fold(db, home)
            yield db
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.InternalError, OSError) as error:
        with suppress(OSError):
            seal.unlink()
        raise StatelabError(f"Could not use {path}, and nothing in it has been removed: {error}") from None
    with suppress(OSError):
        if not wal_of(path).exists() and (now := _fingerprint(path)) != was:
            seal.touch(0o600)
            seal.write_bytes(now)


def _create(path: Path) -> None:
    """DuckDB lets everyone read a new file, so it is made in a private folder and then moved."""
    with tempfile.TemporaryDirectory(prefix=".statelab-", dir=path.resolve().parent) as folder:
        _connect(new := Path(folder, path.name)).close()
        new.chmod(0o600)
        new.replace(path.resolve())


def _migrate(db: Connection, path: Path) -> None:
    version = _version(db, path)
    if 0 < version < _FIRST_PRIVATE_FORMAT:
        for old in (path, wal_of(path), folder_in(path.parent)):
            with suppress(OSError):  # it may be another user's
                old.chmod(old.stat().st_mode & stat.S_IRWXU)
    for number in range(version, VERSION):
        prepare_log(path)
        db.execute(f"BEGIN; {MIGRATIONS[number]}; INSERT INTO raw.version VALUES ({number + 1}); COMMIT")


def _fingerprint(path: Path) -> bytes:
    found = path.stat()
    marks = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, wal_of(path).exists()
    return repr(marks).encode()


def _check(path: Path) -> None:
    """Scan the file read-only, to find damage before we write to it. DuckDB checks only the blocks it reads."""
    with _connect(path, read_only=True) as db:
        if wal_of(path).exists() and not _is_log(wal_of(path).read_bytes()):
            raise _damaged(path, f"{wal_of(path).name} is not a log of DuckDB's.")
        try:
            _version(db, path)
            for table in tables_in(db):
                db.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {quoted(*table)}").fetchall()
        except duckdb.Error as error:
            raise _damaged(path, error) from None


def _is_log(data: bytes) -> bool:
    """DuckDB takes a log that it cannot parse for one that a kill cut short, and throws the rest away.

    A log is a header, and then entries: a size and a checksum of 8 bytes each, and that many bytes.
    """
    if not data.startswith(_LOG_HEADER):  # it may be cut short, or have a later DuckDB's longer header
        return _LOG_HEADER[:5].startswith(data[:5])
    at = len(_LOG_HEADER)
    while at < len(data):
        at += 16 + int.from_bytes(data[at : at + 8], "little")
    return at < len(data) + 2**32


def _damaged(path: Path, why: object) -> UnusableStore:
    files = f"it and {wal_of(path).name}" if wal_of(path).exists() else "it"
    return UnusableStore(
        f"{path} is damaged or unreadable, and has been left as it is: {why}\n"
        f"Restore a copy, or move {files} away to start a new store."
    )


def _connect(path: Path, read_only: bool = False) -> Connection:
    try:
        return duckdb.connect(path.resolve(), read_only=read_only, config=_SETTINGS)
    except duckdb.ConnectionException:
        holder = "a duckdb.connect() in this program"
    except (duckdb.Error, UnicodeDecodeError) as error:  # its message may quote the damaged bytes
        # On Windows the system's part of the message is in the user's language, and DuckDB's own is not.
        if not re.search(r"(?i)(?<!\S)lock(?!\S)|another process|already open in", str(error)):
            raise _damaged(path, error) from None
        holder = "another program: " + str(error).partition("held in ")[2].partition(". See")[0]
    raise StatelabError(
        f"{path} is held open by {holder.rstrip(': ')}. Close that connection and try again. "
        "Recording goes on meanwhile, and nothing is lost."
    )


def tables_in(db: Connection) -> list[tuple[str, str]]:
    """The schema and name of each table, oldest first."""
    query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()"
    return db.execute(f"{query} ORDER BY table_oid").fetchall()


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _version(db: Connection, path: Path) -> int:
    tables = tables_in(db)
    if tables and ("raw", "version") not in tables:
        raise UnusableStore(f"{path} is not a statelab store. Move it, or set STATELAB_HOME elsewhere.")
    version = db.execute("SELECT max(version) FROM raw.version").fetchall()[0][0] if tables else 0
    if not isinstance(version, int):
        raise _damaged(path, "it does not say what format it has.")
    if version > VERSION:
        raise UnusableStore(f"{path} was written by a newer statelab (format {version}). Upgrade to open it.")
    return version
