"""Merging the journals' lines into runs.duckdb, a batch at a time.

A journal is removed or erased only after a checkpoint. So DuckDB's write-ahead log (the "log") never holds
the only copy of a step: if the log is lost, so is the journal's offset, and the step is merged again.
"""

import json
import warnings
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from statelab import paths
from statelab.database import journal
from statelab.database.schema import ITEM_USES, USED_ITEMS

# Rows of these tables may be in several journals. Each is stored once, by this key.
_UNIQUE_BY = {"items": "item_id", "invocations": "invocation_id"}
_BATCH_BYTES = 8 * 2**20  # merging a batch takes about eleven times as much memory
_MAX_LOG_BYTES = 16 * 2**20  # DuckDB also keeps in memory whatever is in its log
_LARGE_BYTES = 100 * 2**20  # above this size, DuckDB's use of memory has to be limited
# Assignments for an UPDATE that changes each id in the list $old to the one at the same position in $new.
_REPLACE_ID = "{0} = $new[list_position($old, {0})] WHERE list_contains($old, {0})"
_REPLACE_IN_OPS = """ops = to_json(list_transform(json_extract(ops, '$[*]'),
        lambda op: coalesce(to_json($new[list_position($old, json_extract_string(op, '$'))]), op)))
    WHERE list_has_any(ops ->> '$[*]', $old)"""


def log_of(database: Path) -> Path:
    return Path(f"{database.resolve()}.wal")


def create_log(database: Path) -> None:
    """Call before a write. A log that DuckDB creates is readable by everyone, but it uses an existing one."""
    if not log_of(database).exists():
        log_of(database).touch(database.stat().st_mode & 0o666)


def merge_journals(db: Connection, home: Path) -> None:
    """Merge every journal's new lines, and remove the journals whose writers have finished."""
    database, folder = paths.database(home), journal.journal_folder(home)
    journals = sorted(folder.glob("*.jsonl"))
    with suppress(FileNotFoundError):  # a writer removes its journal if its first write fails
        if sum(path.stat().st_size for path in (database, *journals)) > _LARGE_BYTES:
            # A checkpoint would otherwise compact up to 122,880 rows in memory, and a row may hold an image.
            db.execute("SET max_vacuum_tasks = 0")
    finished = []
    for path in journals:
        if not journal.is_readable(path):
            warnings.warn(f"{path} is from a newer statelab, so it was not read.", stacklevel=1)
            continue
        with suppress(FileNotFoundError):
            is_finished = journal.is_finished(path)  # ask first: a writer may add its last lines as we merge
            _merge(db, database, path)
            if is_finished:
                finished.append(path)
    if markers := set(folder.glob("*.gap")):
        _merge_gap_markers(db, home, markers)
    if finished:
        db.execute("CHECKPOINT")
    for path in finished:
        journal.remove(path)


def merged_bytes(db: Connection, path: Path) -> int:
    """The offset up to which a journal has been merged."""
    query = "SELECT coalesce(max(folded_bytes), 0) FROM raw.journals WHERE journal = ?"
    return int(db.execute(query, [path.name]).fetchall()[0][0])


def _merge(db: Connection, database: Path, path: Path) -> None:
    start = merged_bytes(db, path)
    for lines in journal.batches(path, start, _BATCH_BYTES):
        size, retired = sum(map(len, lines)), journal.is_retired(path)
        if path.stat().st_size > _LARGE_BYTES:  # or DuckDB's cache would grow with the file
            db.execute(f"SET memory_limit = '{_LARGE_BYTES + 8 * size}B'")
        _merge_lines(db, journal.without_deleted(path, lines) if retired else lines, path, start)
        log = log_of(database)
        if retired or (log.exists() and log.stat().st_size > _MAX_LOG_BYTES):
            db.execute("CHECKPOINT")
        if retired:
            journal.erase(path, start, start + size)
        start += size
    db.execute("RESET memory_limit")


def _merge_lines(db: Connection, lines: list[bytes], path: Path, start: int) -> None:
    """Commit the lines together. If that fails, bisect to find the damaged ones, and set those aside."""
    end = start + sum(map(len, lines))
    try:
        _commit(db, lines, path, end)
    except (ValueError, TypeError, KeyError, duckdb.DataError, duckdb.ProgrammingError):
        if len(lines) > 1:
            first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            _merge_lines(db, first, path, start)
            _merge_lines(db, second, path, start + sum(map(len, first)))
            return
        damaged = path.with_suffix(".damaged")
        with open(damaged, "ab", opener=paths.for_owner) as file:
            file.write(lines[0])
        _commit(db, [], path, end)
        warnings.warn(f"A recorded step could not be read. It has been kept in {damaged}.", stacklevel=1)


def _commit(db: Connection, lines: list[bytes], path: Path, end: int) -> None:
    """Commit the lines' rows with the journal's new offset, so that no line is merged twice."""
    tables: dict[str, list[Any]] = defaultdict(list)
    for line in lines:
        for table, row in () if line.isspace() else json.loads(line):
            tables[table].append(row)
    items, replacements = tables.pop("items", []), tables.pop("replacements", [])
    create_log(paths.database(path.parents[1]))
    db.begin()
    try:
        for table, rows in tables.items():
            _insert(db, table, rows)
        unused = _replace_items(db, replacements) if replacements else set()
        if items := [item for item in items if item["item_id"] not in unused]:
            _insert(db, "items", items)
        db.execute("DELETE FROM raw.journals WHERE journal = ?", [path.name])
        db.execute("INSERT INTO raw.journals VALUES (?, ?)", [path.name, end])
    except BaseException:
        db.rollback()
        raise
    db.commit()


def _insert(db: Connection, table: str, rows: list[Any]) -> None:
    """Pass the rows as one JSON document, which is far quicker than executemany and needs no pandas."""
    if not str(table).isidentifier():
        raise ValueError(table)
    columns = {name: kind for name, kind, *_ in db.execute(f"DESCRIBE raw.{table}").fetchall()}
    source = f"SELECT r.* FROM (SELECT unnest(from_json(?, '{json.dumps([columns])}')) AS r)"
    if key := _UNIQUE_BY.get(table):
        source = f"SELECT DISTINCT ON ({key}) * FROM ({source}) ANTI JOIN raw.{table} USING ({key})"
        source += " ORDER BY started_at" if table == "invocations" else ""
    db.execute(f"INSERT INTO raw.{table} {source}", [json.dumps(rows, ensure_ascii=False)])


def _replace_items(db: Connection, replacements: list[dict[str, Any]]) -> set[str]:
    """Point a recorder's rows at the redacted copies of items in which it found a secret after writing them.

    Deletes the originals that no row uses any more, and returns their ids.
    """
    by_recorder: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for change in reversed(replacements):  # newest first, because an item may have been redacted twice
        new_ids = by_recorder[change["run_id"], change["pid"]]
        new_ids[change["old_id"]] = new_ids.get(change["new_id"], change["new_id"])
    own = "invocation_id IN (SELECT invocation_id FROM raw.invocations WHERE run_id = $run AND pid = $pid)"
    for (run_id, pid), new_ids in by_recorder.items():
        parameters = {"run": run_id, "pid": pid, "old": list(new_ids), "new": list(new_ids.values())}
        for table, column in ITEM_USES:
            update = _REPLACE_IN_OPS if column == "ops" else _REPLACE_ID.format(column)
            db.execute(f"UPDATE raw.{table} SET {update} AND {own}", parameters)
    unused = {change["old_id"] for change in replacements}
    query = f"SELECT DISTINCT item_id FROM ({USED_ITEMS}) WHERE list_contains(?, item_id)"
    unused -= {id_ for (id_,) in db.execute(query, [list(unused)]).fetchall()}
    db.execute("DELETE FROM raw.items WHERE list_contains(?::VARCHAR[], item_id)", [list(unused)])
    return unused


def _merge_gap_markers(db: Connection, home: Path, markers: set[Path]) -> None:
    """Store a gap, at its last invocation, for each run whose recorder could write nothing but a marker."""
    why = "The journal could not be written from here on, as on a full disk. Later turns may be missing."
    last = "SELECT run_id, arg_max(invocation_id, started_at) FROM raw.invocations GROUP BY run_id"
    for run_id, invocation_id in db.execute(last).fetchall():
        if journal.gap_marker(home, run_id) in markers:
            create_log(paths.database(home))
            row = [invocation_id, why, datetime.now(UTC).replace(tzinfo=None)]
            db.execute("INSERT INTO raw.gaps VALUES (?, 'everything', ?, ?)", row)
    db.execute("CHECKPOINT")
    for marker in markers:
        marker.unlink(missing_ok=True)
