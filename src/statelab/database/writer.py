"""Writing rows to this process's journals. It has one for each STATELAB_HOME that it has recorded in."""

import atexit
import os
import sys
import warnings
from datetime import UTC, datetime
from pathlib import Path

from statelab import paths
from statelab.database.journal import Journal, Row
from statelab.errors import StatelabError
from statelab.locks import Lock

_journals: dict[Path, Journal] = {}
_unwritten: dict[Path, list[Row]] = {}
_opening, _retrying = Lock(), Lock()
_MAX_UNWRITTEN_ROWS = 100_000


def journal_in(home: Path) -> Journal:
    with _opening:
        if home not in _journals or not _journals[home].usable():
            _journals[home] = Journal(home)
        return _journals[home]


def append(*rows: Row) -> None:
    """Write rows that belong to no run. The caller still has its results, so a failure is only a warning."""
    try:
        journal_in(paths.home()).append(rows)
    except OSError as error:
        warnings.warn(f"statelab could not save its results in {paths.home()}: {error}", RuntimeWarning, 2)


def write_eventually(home: Path, *rows: Row) -> bool:
    """Write these rows and any that failed before. If that fails, keep them to retry, and return False."""
    if not (rows or _unwritten):
        return True
    with _retrying:
        waiting = _unwritten.pop(home, [])
        waiting += rows[: _MAX_UNWRITTEN_ROWS - len(waiting)]
        try:
            if waiting:
                journal = journal_in(home)
                while waiting:  # in small batches, so that a retry on a full disk fails quickly
                    journal.append(waiting[:30])
                    del waiting[:30]
        except Exception:  # no failure of the recorder may reach the agent
            _unwritten[home] = waiting
            return False
    return True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unwritten.clear)  # the parent process will write them


@atexit.register
def _merge_at_exit() -> None:
    """Report an unusable database. If it is only busy, the next reader will merge the journal."""
    for home in list(_unwritten):
        write_eventually(home)
    for home, journal in list(_journals.items()):
        if journal.usable():
            from statelab.database import connection  # imported late: recording alone does not need DuckDB

            journal.close()
            try:
                with connection.opened(home, patience=10):
                    pass
            except StatelabError as error:
                if isinstance(error, connection.UnusableDatabase):
                    print(
                        f"statelab: {error} What was recorded is kept in {journal.path.parent}.",
                        file=sys.stderr,
                    )


def new_id() -> str:
    return os.urandom(8).hex()


_latest = datetime.min.replace(tzinfo=UTC)


def now() -> str:
    """The time in UTC, strictly increasing: it orders turns, and Windows's clock may tick only every 16 ms."""
    global _latest
    _latest = moment = max(datetime.now(UTC), _latest + datetime.resolution)
    return moment.isoformat()[:-6]
