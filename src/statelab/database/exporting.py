"""Writing the store's public views to Parquet or CSV files."""

import csv
import hashlib
import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from statelab import paths
from statelab.database.answers import choose_answers
from statelab.database.connection import Connection, opened
from statelab.database.schema import MIGRATIONS
from statelab.database.subset import among, belonging, choose, everything, named
from statelab.errors import StatelabError

# For each file that export() wrote: its digest, and the ids of its runs, comparisons and runs' first steps.
_RECEIPT = ".statelab-export.json"
Receipt = dict[str, dict[str, list[str]]]
_EARLIER = "earlier-"
_VIEWS = sorted(set(re.findall(r"CREATE (?:OR REPLACE )?VIEW (\w+)", "".join(MIGRATIONS))))
_ORDER = ("run", "comparison", "thread_id", "turn", "started_at", "taken_at", "saved_at", "happened_at")
_OWNED = f"JOIN invocations USING (invocation_id) WHERE {among('run_id')} ORDER BY t.rowid"
_ITEMS = f"body FROM raw.items WHERE {among('item_id')} AND kind"
# What the views do not show.
_DETAILS = {
    "requests": f"SELECT run, run_id, call_id, parent_id, ops, options_id FROM raw.calls t {_OWNED}",
    "states": f"SELECT run, run_id, snapshot_id, parent_id, ops FROM raw.snapshots t {_OWNED}",
    "tool_starts": f"SELECT run, run_id, t.* FROM raw.tool_starts t {_OWNED}",
    "options": f"SELECT item_id AS options_id, {_ITEMS} = 'options' ORDER BY rowid",
    "fields": f"SELECT item_id AS field_id, tokens, {_ITEMS} = 'field' ORDER BY rowid",
}
# A run that is deleted while it is being recorded comes back with the same id, but without its first step.
_FIRST_STEPS = f"""
    SELECT arg_min(id, place) FROM (
        SELECT 'call' AS kind, call_id AS id, rowid AS place, invocation_id FROM raw.calls
        UNION ALL SELECT 'state', snapshot_id, rowid, invocation_id FROM raw.snapshots
        UNION ALL SELECT 'invocation', invocation_id, rowid, invocation_id FROM raw.invocations) t
    JOIN raw.invocations USING (invocation_id) WHERE {among("run_id")} GROUP BY run_id, t.kind"""
# Spreadsheets skip blanks and invisible characters, and some read the full-width signs as the plain ones.
# Text that starts with an apostrophe gets one too, so that taking one off always gives the text back.
_RISKY = re.compile(r"['\t\r\n]|[\s\x00-\x1f\u200b-\u200f\u2060\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def export(folder: str | os.PathLike[str], *runs: str, format: str = "parquet") -> list[Path]:
    """Write a file for each public view, and for what the views do not show. Returns their paths.

    `runs` are names or ids of runs or comparisons; with none, all are exported. A name means all that have
    it, as it does for delete(). `format` is "parquet", which holds the exact values, or "csv", where text that
    a spreadsheet would run gets an apostrophe in front. An earlier export that holds something which this one
    lacks is moved to a folder inside, called earlier-1, earlier-2 and so on.
    """
    if format not in ("parquet", "csv"):
        raise StatelabError(f"The format is 'parquet' or 'csv', not {format!r}.")
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or "\0" in os.fspath(folder):
        raise StatelabError(f"Name a folder to export to, such as 'exported', not {folder!r:.60}.")
    folder = Path(folder).expanduser().absolute()
    with opened(paths.home()) as db:
        keys = named(db, runs, "exported") if runs else everything(db)
        choose(db, keys)
        queries = {view: _rows_of(db, view, whole=not runs) for view in _VIEWS} | _DETAILS
        queries["answers"] = f"FROM raw.answers WHERE {choose_answers(db, 'chosen') if runs else 'true'}"
        ids = [id_ for _, id_ in keys] + [id_ for (id_,) in db.execute(_FIRST_STEPS).fetchall()]
        tables = {folder / f"{name}.{format}": query for name, query in queries.items()}
        try:
            _write(db, folder, tables, ids)
        except (OSError, duckdb.IOException) as error:
            raise StatelabError(f"Cannot export to {folder}: {error}") from None
    return list(tables)


def _rows_of(db: Connection, view: str, whole: bool) -> str:
    """Rows that belong to no run, as checks do, go only in an export of the whole store."""
    columns = db.table(view).columns
    order = ", ".join(column for column in _ORDER if column in columns) or "1"
    return f"FROM {view} WHERE {belonging(columns) or whole} ORDER BY {order}"


def _write(db: Connection, folder: Path, tables: dict[Path, str], ids: list[str]) -> None:
    """All the files are written aside first, so that a failure leaves an earlier export as it was."""
    receipt = _receipt_in(folder)
    for path in tables:
        if os.path.lexists(path) and not (path.is_file() and _digest(path) in receipt.get(path.name, {})):
            raise StatelabError(
                f"{path} is in the way: statelab did not write it, or it has been changed since. "
                "Nothing was exported. Move it, or choose another folder."
            )
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".statelab-", dir=folder) as aside:
        fresh = {}
        for path, query in tables.items():
            partial = Path(aside, path.name)
            if path.suffix == ".csv":
                _write_csv(db, query, partial)
            else:
                db.sql(query).write_parquet(str(partial))
            partial.chmod(0o600)
            fresh[path.name] = {_digest(partial): ids}
        old = {path.name: {(d := _digest(path)): receipt[path.name][d]} for path in tables if path.exists()}
        if any(set(held) - set(ids) for digests in old.values() for held in digests.values()):
            _move_aside(folder, old)
        # Until the last is in place, a file may be the old one or the new.
        either = {name: receipt.get(name, {}) | digests for name, digests in fresh.items()}
        _write_receipt(folder, receipt | either)
        for path in tables:
            Path(aside, path.name).replace(path)
        _write_receipt(folder, receipt | fresh)


def _move_aside(folder: Path, files: Receipt) -> None:
    kept = next(path for n in count(1) if not os.path.lexists(path := folder / f"{_EARLIER}{n}"))
    kept.mkdir(0o700)
    _write_receipt(kept, files)
    for name in files:
        (folder / name).replace(kept / name)
    warnings.warn(f"The earlier export has runs that this one lacks, so it is now in {kept}.", stacklevel=4)


def _write_receipt(folder: Path, receipt: Receipt) -> None:
    paths.write_whole(folder / _RECEIPT, json.dumps(receipt).encode(), private=True)


def exports_near(home: Path) -> Iterator[tuple[Path, set[str]]]:
    """The exports in a folder and one level below, each with the ids that it holds."""
    for near in (home, *sorted(home.glob("*/"))):
        for folder in (near, *(sorted(near.glob(f"{_EARLIER}*")) if near != home else ())):
            files = (held for name, held in _receipt_in(folder).items() if (folder / name).exists())
            yield folder, {id_ for digests in files for ids in digests.values() for id_ in ids}


def _receipt_in(folder: Path) -> Receipt:
    try:
        return {name: dict(digests) for name, digests in json.loads((folder / _RECEIPT).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_csv(db: Connection, query: str, path: Path) -> None:
    """Excel needs the byte-order mark to read UTF-8. Quotes keep a tab or a semicolon from starting a cell."""
    table = db.execute(query)
    is_json = [str(kind) == "JSON" for _, kind, *_ in table.description]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(name for name, *_ in table.description)
        while rows := table.fetchmany(2048):
            writer.writerows(map(_cell, row, is_json) for row in rows)


def _cell(value: Any, is_json: bool) -> Any:
    if not isinstance(value, str) or not _RISKY.match(value):
        return value
    return json.loads(value) if is_json and re.fullmatch(r"-\d[\d.eE+-]*", value) else f"'{value}"
