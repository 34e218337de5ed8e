"""This process's journals, one for each STATELAB_HOME that it has recorded in."""

import atexit
import os
import warnings
from datetime import UTC, datetime
from pathlib import Path

from statelab import paths
from statelab.database.journal import Journal, Row
from statelab.locks import Lock

_journals: dict[Path, Journal] = {}
_unwritten: dict[Path, list[Row]] = {}
_opening, _retrying = Lock(), Lock()
_MOST_UNWRITTEN = 100_000


def journal_in(home: Path) -> Journal:
    with _opening:
        if home not in _journals or not _journals[home].usable():
            _journals[home] = Journal(home)
        return _journals[home]


def append(*rows: Row) -> None:
    """Journal rows that belong to no run. Their results are in hand, so a failure is only a warning."""
    try:
        journal_in(paths.home()).append(rows)
    except OSError as error:
        warnings.warn(f"statelab could not store its results in {paths.home()}: {error}", RuntimeWarning, 2)


def write_eventually(home: Path, *rows: Row) -> bool:
    """Journal these rows, and any that failed before. If that fails, keep them for the next try."""
    if not (rows or _unwritten):
        return True
    with _retrying:
        waiting = _unwritten.pop(home, [])
        waiting += rows[: _MOST_UNWRITTEN - len(waiting)]
        try:
            if waiting:
                journal = journal_in(home)
                while waiting:  # in pieces, so that a try on a full disk fails quickly
                    journal.append(waiting[:30])
                    del waiting[:30]
        except Exception:  # whatever it is, it must not reach the agent
            _unwritten[home] = waiting
            return False
    return True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unwritten.clear)  # they are the parent's to write


@atexit.register
def _fold_at_exit() -> None:
    for home in list(_unwritten):
        write_eventually(home)
    for home, journal in list(_journals.items()):
        if journal.usable():
            from statelab.database.connection import fold_at_exit  # recording alone does not need DuckDB

            journal.close()
            fold_at_exit(home)


def new_id() -> str:
    return os.urandom(8).hex()


_latest = datetime.min.replace(tzinfo=UTC)


def now() -> str:
    """Later with each call. Turns are ordered by it, and Windows's clock may tick only every 16 ms."""
    global _latest
    _latest = moment = max(datetime.now(UTC), _latest + datetime.resolution)
    return moment.isoformat()[:-6]
