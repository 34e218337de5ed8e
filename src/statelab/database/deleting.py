"""Deleting runs and comparisons, so that their text is in none of the store's files.

DuckDB's DELETE leaves the text in free blocks and statistics. So the rows that stay are copied to a new file,
which then takes the old one's place in one step.
"""

import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

from statelab import paths
from statelab.database import journal
from statelab.database.answers import choose_answers
from statelab.database.connection import Connection, connected, locked, quoted, tables_in
from statelab.database.exporting import exports_near
from statelab.database.folding import fold, folded_bytes, wal_of
from statelab.database.subset import among, belonging, choose, everything, named
from statelab.errors import StatelabError

# Messages are copied 32 MB at a time, since one may hold an image and DuckDB batches by rows.
_ITEMS_BY_SIZE = """
    SELECT min(place), max(place) FROM (
        SELECT place, sum(size) OVER (ORDER BY place) // 32000000 AS piece
        FROM (SELECT rowid AS place, strlen(body) AS size FROM raw.items))
    GROUP BY piece ORDER BY piece"""


def delete(*names: str) -> list[str]:
    """Delete every run and comparison of these names, or those with these ids. Returns the ids deleted.

    Real models' cached answers about their conversations go too.
    A warning names any place where some of the text has to stay.
    """
    if not names:
        raise StatelabError("Name at least one run or comparison to delete. statelab.runs() lists the runs.")
    home = paths.home()
    store = (home / "runs.duckdb").resolve()
    aside = store.with_name(f".{store.name}.new")
    with locked(home):
        try:
            with connected(home) as db:
                named(db, names, "deleted")  # an unknown name stops it before anything has changed
                ids, remains = _prepare(db, home, names)
                shutil.rmtree(aside, ignore_errors=True)  # left by a kill
                aside.mkdir(mode=0o700)
                _copy_chosen(db, aside / store.name)
            if store.stat().st_nlink > 1:
                remains.append(f"{store} has another hard link, which keeps the old contents")
            _replace(store, aside / store.name)
        except OSError as error:
            raise StatelabError(f"Nothing was deleted, as {store} could not be rewritten: {error}") from None
        finally:
            shutil.rmtree(aside, ignore_errors=True)
        # A step that was being written meanwhile is dropped by this fold, or else by the next reader's.
        with suppress(StatelabError), connected(home):
            pass
    if remains := remains + _exports_with(ids, home):
        warnings.warn(f"Deleted, but some of the text may remain: {'; '.join(remains)}.", stacklevel=2)
    return ids


def _prepare(db: Connection, home: Path, names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Leave the store with the only copy of the text, and choose what stays. Gives the ids, and what remains."""
    folder = journal.folder_in(home)
    for path in folder.glob("*.jsonl"):
        if journal.is_readable(path):
            journal.retire(path)
    fold(db, home)
    doomed = named(db, names, "deleted")
    choose(db, doomed, "doomed")
    choose(db, set(everything(db)) - set(doomed))
    owners = [id_ for (id_,) in db.execute("SELECT id FROM doomed WHERE kind <> 'item_id'").fetchall()]
    remains = _shared(db)
    for path in folder.glob("*.jsonl"):
        if journal.is_readable(path):
            journal.retire(path, owners)
            journal.blank(path, 0, folded_bytes(db, path))
        else:
            remains.append(f"{path} is from a newer statelab, and was not read")
    for path in folder.glob("*.damaged"):  # a line that cannot be read may be any run's
        path.unlink()
    return [id_ for _, id_ in doomed], remains


def _shared(db: Connection) -> list[str]:
    """Where the doomed runs' text is also part of something that stays."""
    [(items,)] = db.execute(
        f"""SELECT count(*) FROM raw.items
            WHERE kind <> 'options' AND {among("item_id")} AND {among("item_id", "doomed")}"""
    ).fetchall()
    remains = [f"other runs also hold {items} of the same messages or values"] if items else []
    quoting = db.execute(
        f"""SELECT DISTINCT comparison FROM (
                SELECT DISTINCT comparison, fact FROM losses WHERE {among("comparison_id")} AND length(fact) > 3)
            SEMI JOIN (FROM raw.items WHERE {among("item_id", "doomed")}) ON contains(body::VARCHAR, fact)
            ORDER BY 1"""
    ).fetchall()
    remains += [f"the comparison {name!r} lists some of its facts as losses" for (name,) in quoting]
    added = [f"{schema}.{table}" for schema, table in tables_in(db) if schema != "raw"]
    return remains + [f"the table {name} is not statelab's, and was kept whole" for name in added]


def _copy_chosen(db: Connection, path: Path) -> None:
    tables, answers = tables_in(db), choose_answers(db, "doomed")
    [(old,)] = db.execute("SELECT current_database()").fetchall()
    literal = str(path).replace("'", "''")
    db.execute(f"ATTACH '{literal}' AS rewritten (STORAGE_VERSION 'v1.0.0')")
    db.execute(f"COPY FROM DATABASE {quoted(old)} TO rewritten (SCHEMA)")
    for schema, table in tables:
        name = quoted(schema, table)
        stays = belonging(db.sql(f"FROM {name}").columns) if schema == "raw" else None
        stays = f"NOT ({answers})" if (schema, table) == ("raw", "answers") else stays
        pieces = db.execute(_ITEMS_BY_SIZE).fetchall() if name == '"raw"."items"' else []
        copy = f"INSERT INTO rewritten.{name} FROM {name} WHERE ({stays or 'true'})"
        for first, last in pieces if len(pieces) > 1 else ():
            db.execute(f"{copy} AND rowid BETWEEN {first} AND {last}; CHECKPOINT rewritten")
        if len(pieces) <= 1:
            db.execute(f"{copy} ORDER BY rowid")
    db.execute("CHECKPOINT rewritten; DETACH rewritten; CHECKPOINT")


def _replace(store: Path, new: Path) -> None:
    for path in (store, new):  # the old log would be replayed into the new file, and the new one lost
        if wal_of(path).exists():
            raise OSError(f"{wal_of(path)} is still in use")
    with new.open("r+b") as file:
        os.fsync(file.fileno())
    if hasattr(os, "chown"):
        was = store.stat()
        for owner in ((-1, was.st_gid), (was.st_uid, -1)):
            with suppress(PermissionError):  # only root may give a file away
                os.chown(new, *owner)
    shutil.copymode(store, new)
    new.replace(store)


def _exports_with(ids: list[str], home: Path) -> list[str]:
    """Exports are the user's own files, so those that are beside the store are only pointed out."""
    return [
        f"{folder} holds an export of {'it' if len(held) == len(ids) else 'only ' + ', '.join(held)}"
        for folder, exported in exports_near(home)
        if (held := [id_ for id_ in ids if id_ in exported])
    ]
