"""Writing the database's public views to Parquet or CSV files."""

import csv
import hashlib
import json
import os
import re
import tempfile
import warnings
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from statelab import paths
from statelab.database.answers import answer_filter
from statelab.database.connection import Connection, opened
from statelab.database.schema import MIGRATIONS
from statelab.database.subset import among, find_keys, first_column, row_filter, select
from statelab.errors import StatelabError

# The manifest lists the files that export() wrote in a folder, as {file name: {SHA-256 digest: ids}}.
# The ids are those of the file's runs and comparisons, and of each run's first steps.
_MANIFEST = ".statelab-export.json"
Manifest = dict[str, dict[str, list[str]]]
_EARLIER = "earlier-"
_VIEWS = sorted(set(re.findall(r"CREATE (?:OR REPLACE )?VIEW (\w+)", "".join(MIGRATIONS))))
_ORDER = ("run", "comparison", "thread_id", "turn", "started_at", "taken_at", "saved_at", "happened_at")
_OF_SELECTED_RUNS = f"JOIN invocations USING (invocation_id) WHERE {among('run_id')} ORDER BY t.rowid"
_SELECTED_ITEMS = f"body FROM raw.items WHERE {among('item_id')} AND kind"
# The extra files, with what the views do not show.
_DETAILS = {
    "requests": f"SELECT run, run_id, call_id, parent_id, ops, options_id FROM raw.calls t {_OF_SELECTED_RUNS}",
    "states": f"SELECT run, run_id, snapshot_id, parent_id, ops FROM raw.snapshots t {_OF_SELECTED_RUNS}",
    "tool_starts": f"SELECT run, run_id, t.* FROM raw.tool_starts t {_OF_SELECTED_RUNS}",
    "options": f"SELECT item_id AS options_id, {_SELECTED_ITEMS} = 'options' ORDER BY rowid",
    "fields": f"SELECT item_id AS field_id, tokens, {_SELECTED_ITEMS} = 'field' ORDER BY rowid",
}
# A run that is deleted while it is being recorded comes back with the same id, but without its first steps.
# Their ids show whether a new export holds all that an earlier export of that run did.
_FIRST_STEPS = f"""
    SELECT arg_min(id, row_id) FROM (
        SELECT 'call' AS kind, call_id AS id, rowid AS row_id, invocation_id FROM raw.calls
        UNION ALL SELECT 'state', snapshot_id, rowid, invocation_id FROM raw.snapshots
        UNION ALL SELECT 'invocation', invocation_id, rowid, invocation_id FROM raw.invocations) t
    JOIN raw.invocations USING (invocation_id) WHERE {among("run_id")} GROUP BY run_id, t.kind"""
# The start of a cell that a spreadsheet could run as a formula.
# Spreadsheets skip spaces and invisible characters, and some read the full-width signs as the plain ones.
# Text that starts with an apostrophe gets one too, so that taking one off always gives the text back.
_FORMULA_START = re.compile(
    r"['\t\r\n]|[\s\x00-\x1f\u200b-\u200f\u2060\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]"
)


def export(folder: str | os.PathLike[str], *runs: str, format: str = "parquet") -> list[Path]:
    """Write a file for each public view, and for what the views do not show. Returns their paths.

    `runs` are names or ids of runs or comparisons; with none, all are exported. A name means all that have
    it, as it does for delete(). `format` is "parquet", which holds the exact values, or "csv", where text that
    a spreadsheet would run gets an apostrophe in front. An earlier export that holds something which this one
    lacks is moved to a folder inside, called earlier-1, earlier-2 and so on.
    """
    if format not in ("parquet", "csv"):
        raise StatelabError(f"Cannot export in the format {format!r}.", "Use 'parquet' or 'csv'.")
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or "\0" in os.fspath(folder):
        raise StatelabError(f"Cannot export to {folder!r:.60}.", "Name a folder, such as 'exported'.")
    folder = Path(folder).expanduser().absolute()
    with opened(paths.home()) as db:
        keys = find_keys(db, runs)
        select(db, keys)
        queries = {view: _view_query(db, view, whole=not runs) for view in _VIEWS} | _DETAILS
        queries["answers"] = f"FROM raw.answers WHERE {answer_filter(db, 'selected') if runs else 'true'}"
        ids = [id_ for _, id_ in keys] + first_column(db, _FIRST_STEPS)
        tables = {folder / f"{name}.{format}": query for name, query in queries.items()}
        try:
            _write(db, folder, tables, ids)
        except (OSError, duckdb.IOException) as error:
            raise StatelabError(f"Cannot export to {folder} ({error}).", "Choose another folder.") from None
    return list(tables)


def _view_query(db: Connection, view: str, whole: bool) -> str:
    """Rows that belong to no run, such as checks, are only in an export of the whole database."""
    columns = db.table(view).columns
    order = ", ".join(column for column in _ORDER if column in columns) or "1"
    return f"FROM {view} WHERE {row_filter(columns) or whole} ORDER BY {order}"


def _write(db: Connection, folder: Path, tables: dict[Path, str], ids: list[str]) -> None:
    """Write all the files in a staging folder first, so that a failure leaves an earlier export as it was."""
    manifest = _read_manifest(folder)
    for path in tables:
        if os.path.lexists(path) and not (path.is_file() and _digest(path) in manifest.get(path.name, {})):
            raise StatelabError(
                f"{path} is in the way: statelab did not write it, or it has been changed since.",
                "Move it, or choose another folder. Nothing was exported.",
            )
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".statelab-", dir=folder) as staging:
        fresh = {}
        for path, query in tables.items():
            partial = Path(staging, path.name)
            if path.suffix == ".csv":
                _write_csv(db, query, partial)
            else:
                db.sql(query).write_parquet(str(partial))
            partial.chmod(0o600)
            fresh[path.name] = {_digest(partial): ids}
        on_disk = {path.name: _digest(path) for path in tables if path.exists()}
        old = {name: {digest: manifest[name][digest]} for name, digest in on_disk.items()}
        if any(set(held) - set(ids) for digests in old.values() for held in digests.values()):
            _archive(folder, old)
        # List both versions of each file until all are replaced, in case this process is killed.
        either = {name: manifest.get(name, {}) | digests for name, digests in fresh.items()}
        _write_manifest(folder, manifest | either)
        for path in tables:
            Path(staging, path.name).replace(path)
        _write_manifest(folder, manifest | fresh)


def _archive(folder: Path, files: Manifest) -> None:
    kept = next(path for n in count(1) if not os.path.lexists(path := folder / f"{_EARLIER}{n}"))
    kept.mkdir(0o700)
    _write_manifest(kept, files)
    for name in files:
        (folder / name).replace(kept / name)
    warnings.warn(f"The earlier export has runs that this one lacks, so it is now in {kept}.", stacklevel=4)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    paths.write_whole(folder / _MANIFEST, json.dumps(manifest).encode(), private=True)


def exports_holding(ids: list[str], home: Path) -> list[str]:
    """Describe each export, in `home` or one level below, that holds any of these runs or comparisons."""
    found = []
    for folder in sorted({home, *home.glob("*/"), *home.glob(f"*/{_EARLIER}*")}):
        files = [digests for name, digests in _read_manifest(folder).items() if (folder / name).exists()]
        exported = {id_ for digests in files for held in digests.values() for id_ in held}
        if held := [id_ for id_ in ids if id_ in exported]:
            found.append(f"{folder} holds an export of {'it' if held == ids else 'only ' + ', '.join(held)}")
    return found


def _read_manifest(folder: Path) -> Manifest:
    try:
        return {
            name: dict(digests) for name, digests in json.loads((folder / _MANIFEST).read_bytes()).items()
        }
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


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet could run as a formula."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def _cell(value: Any, is_json: bool) -> Any:
    """A negative number in JSON stays a number."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if is_json and re.fullmatch(r"-\d[\d.eE+-]*", value) else spreadsheet_text(value)
