"""Deleting runs and comparisons, so that their text is left in none of the database's files.

DuckDB's DELETE leaves the text in free blocks and statistics. So the rows that stay are copied to a new file,
which then replaces the old one atomically.
"""

import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

from statelab import paths
from statelab.database import journal
from statelab.database.answers import answer_filter
from statelab.database.connection import Connection, connected, locked, quoted, tables_in
from statelab.database.exporting import exports_holding
from statelab.database.leftovers import leftovers_in
from statelab.database.merging import log_of, merge_journals, merged_bytes
from statelab.database.subset import find_keys, first_column, row_filter, select
from statelab.errors import StatelabError

# Ranges of rows that hold about 32 MB each. DuckDB batches by the number of rows, but one may hold an image.
_ITEM_BATCHES = """
    SELECT min(row_id), max(row_id) FROM (
        SELECT row_id, sum(size) OVER (ORDER BY row_id) // 32000000 AS batch
        FROM (SELECT rowid AS row_id, strlen(body) AS size FROM raw.items))
    GROUP BY batch ORDER BY batch"""


def delete(*names: str) -> list[str]:
    """Delete every run and comparison with these names or ids. Returns the ids deleted.

    Real models' cached answers about their conversations are deleted too.
    If some of the text has to stay, a warning says which text, and where.
    """
    if not names:
        raise StatelabError(
            "Name at least one run or comparison to delete.", "statelab.runs() lists the runs."
        )
    home = paths.home()
    database = paths.database(home).resolve()
    staging = database.with_name(f".{database.name}.new")
    with locked(home):
        try:
            with connected(home) as db:
                find_keys(db, names)  # raises on an unknown name, before anything has changed
                ids, leftovers = _prepare(db, home, names)
                shutil.rmtree(staging, ignore_errors=True)  # a killed process may have left it
                staging.mkdir(mode=0o700)
                _copy_selected(db, staging / database.name)
            if database.stat().st_nlink > 1:
                leftovers.append(f"{database} has another hard link, which keeps all of it")
            _replace(database, staging / database.name)
        except OSError as error:
            problem = f"Nothing was deleted, because {database} could not be rewritten ({error})."
            raise StatelabError(problem, "Check that the disk has room for a second copy of it.") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        # Merge once more, to erase any step of a deleted run that was being written meanwhile.
        with suppress(StatelabError), connected(home):
            pass
    if leftovers := leftovers + exports_holding(ids, home):
        places = "".join(f"\n- {place}." for place in leftovers)
        warnings.warn(f"Deleted, but some of the text may remain in these places:{places}", stacklevel=2)
    return ids


def _prepare(db: Connection, home: Path, names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Merge and erase the journals, and make two selections: "deleted", and "selected" for what stays.

    Returns the ids to delete, and the places where their text will remain.
    """
    folder = journal.journal_folder(home)
    for path in filter(journal.is_readable, folder.glob("*.jsonl")):
        journal.retire(path)
    merge_journals(db, home)
    db.execute("CHECKPOINT")
    keys = find_keys(db, names)
    select(db, keys, "deleted")
    select(db, set(find_keys(db)) - set(keys))
    deleted_ids = first_column(db, "SELECT id FROM deleted WHERE kind <> 'item_id'")
    leftovers = leftovers_in(db)
    for path in folder.glob("*.jsonl"):
        if journal.is_readable(path):
            journal.retire(path, deleted_ids)
            journal.erase(path, 0, merged_bytes(db, path))
        else:
            leftovers.append(f"{path} is from a newer statelab, and was not read. It may have any of it")
    for path in folder.glob("*.damaged"):  # we cannot read them, so they may hold any run's text
        path.unlink()
    return [id_ for _, id_ in keys], leftovers


def _copy_selected(db: Connection, path: Path) -> None:
    """Write a new database with the selected rows, and all the rows of the user's own tables."""
    tables, deleted_answers = tables_in(db), answer_filter(db, "deleted")
    [current] = first_column(db, "SELECT current_database()")
    escaped = str(path).replace("'", "''")
    db.execute(f"ATTACH '{escaped}' AS rewritten (STORAGE_VERSION 'v1.0.0')")
    db.execute(f"COPY FROM DATABASE {quoted(current)} TO rewritten (SCHEMA)")
    for schema, table in tables:
        name = quoted(schema, table)
        stays = row_filter(db.sql(f"FROM {name}").columns) if schema == "raw" else None
        if (schema, table) == ("raw", "answers"):
            stays = f"NOT ({deleted_answers})"
        copy = f"INSERT INTO rewritten.{name} FROM {name} WHERE ({stays or 'true'})"
        if (schema, table) == ("raw", "items") and len(batches := db.execute(_ITEM_BATCHES).fetchall()) > 1:
            for first, last in batches:
                db.execute(f"{copy} AND rowid BETWEEN {first} AND {last}; CHECKPOINT rewritten")
        else:
            db.execute(f"{copy} ORDER BY rowid")
    db.execute("CHECKPOINT rewritten; DETACH rewritten; CHECKPOINT")


def _replace(database: Path, new: Path) -> None:
    """Put the new file in the database's place, with the same group, owner and mode."""
    for path in (database, new):  # DuckDB would apply the old log to the new file, and never find the new log
        if log_of(path).exists():
            raise OSError(f"{log_of(path)} is still in use")
    with new.open("r+b") as file:
        os.fsync(file.fileno())
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # only root may change the owner, so change the group first
            os.chown(new, -1, database.stat().st_gid)
            os.chown(new, database.stat().st_uid, -1)
    shutil.copymode(database, new)
    new.replace(database)
