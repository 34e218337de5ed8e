"""Moving the journals' lines into runs.duckdb, a batch at a time."""

import json
import warnings
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from statelab.database.journal import (
    batches,
    blank,
    folder_in,
    gap_marker,
    is_finished,
    is_readable,
    notice_of,
    without_deleted,
)
from statelab.database.schema import ITEM_USES, USED_ITEMS
from statelab.paths import for_owner

# Every run journals the messages that it uses, and an invocation is repeated in a new journal. Each is stored once.
_ONCE = {"items": "item_id", "invocations": "invocation_id"}
_BATCH = 8 * 2**20  # bytes of a journal. Folding them takes about eleven times as much memory.
_LONGEST_LOG = 16 * 2**20
_LARGE = 100 * 2**20


def wal_of(path: Path) -> Path:
    return Path(f"{path.resolve()}.wal")


def prepare_log(path: Path) -> None:
    """Call before a write. DuckDB would create its log readable by everyone, but it uses one that is there."""
    if not wal_of(path).exists():
        wal_of(path).touch(path.stat().st_mode & 0o666)


def fold(db: Connection, home: Path) -> None:
    journals = sorted(folder_in(home).glob("*.jsonl"))
    with suppress(FileNotFoundError):
        if sum(path.stat().st_size for path in (home / "runs.duckdb", *journals)) > _LARGE:
            # A checkpoint would merge up to 122,880 rows in memory, and one row may hold an image.
            db.execute("SET max_vacuum_tasks = 0")
    for journal in journals:
        if is_readable(journal):
            with suppress(FileNotFoundError):  # a writer removes a journal that it could write nothing to
                _fold(db, journal)
        else:
            warnings.warn(f"{journal} is from a newer statelab, and is left for that to read.", stacklevel=1)
    if markers := set(folder_in(home).glob("*.gap")):
        _fold_gap_markers(db, home, markers)


def folded_bytes(db: Connection, journal: Path) -> int:
    query = "SELECT coalesce(max(folded_bytes), 0) FROM raw.journals WHERE journal = ?"
    return int(db.execute(query, [journal.name]).fetchall()[0][0])


def _database_of(journal: Path) -> Path:
    return journal.parents[1] / "runs.duckdb"


def _fold(db: Connection, journal: Path) -> None:
    """Move a journal's new lines into the store. How far it got commits with them, so none goes in twice."""
    finished = is_finished(journal)  # asked first: a writer that is alive now may still add lines
    start = folded_bytes(db, journal)
    for lines in batches(journal, start, _BATCH):
        retired, end = notice_of(journal).exists(), start + sum(map(len, lines))
        if journal.stat().st_size > _LARGE:  # or DuckDB's cache of the file would grow with it
            db.execute(f"SET memory_limit = '{_LARGE + 8 * (end - start)}B'")
        _fold_lines(db, without_deleted(journal, lines) if retired else lines, journal, start)
        if retired:
            blank(journal, start, end)
        start, log = end, wal_of(_database_of(journal))
        if log.exists() and log.stat().st_size > _LONGEST_LOG:  # DuckDB keeps in memory what is in its log
            db.execute("CHECKPOINT")
    db.execute("RESET memory_limit")
    if finished:
        # Windows refuses while, say, a virus scanner has it open. The next fold tries again.
        with suppress(PermissionError):
            journal.unlink()
            journal.with_suffix(".lock").unlink(missing_ok=True)
            notice_of(journal).unlink(missing_ok=True)
            if start:
                prepare_log(_database_of(journal))
                db.execute("DELETE FROM raw.journals WHERE journal = ?", [journal.name])


def _fold_lines(db: Connection, lines: list[bytes], journal: Path, start: int) -> None:
    """Fold the lines at once or, if some are damaged, by halves, setting those aside."""
    end = start + sum(map(len, lines))
    try:
        _commit(db, lines, journal, end)
    except (ValueError, TypeError, KeyError, duckdb.DataError, duckdb.ProgrammingError):
        if len(lines) > 1:
            first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            _fold_lines(db, first, journal, start)
            _fold_lines(db, second, journal, end - sum(map(len, second)))
            return
        with open(aside := journal.with_suffix(".damaged"), "ab", opener=for_owner) as file:
            file.write(lines[0])
        _commit(db, [], journal, end)
        warnings.warn(f"A recorded step could not be read. It has been kept in {aside}.", stacklevel=1)


def _commit(db: Connection, lines: list[bytes], journal: Path, end: int) -> None:
    tables: dict[str, list[Any]] = defaultdict(list)
    for line in lines:
        for table, row in () if line.isspace() else json.loads(line):
            tables[table].append(row)
    items, replacements = tables.pop("items", []), tables.pop("replacements", [])
    prepare_log(_database_of(journal))
    db.begin()
    try:
        for table, rows in tables.items():
            _insert(db, table, rows)
        unused = _replace_items(db, replacements) if replacements else set()
        if items := [item for item in items if item["item_id"] not in unused]:
            _insert(db, "items", items)
        db.execute("DELETE FROM raw.journals WHERE journal = ?", [journal.name])
        db.execute("INSERT INTO raw.journals VALUES (?, ?)", [journal.name, end])
    except BaseException:
        db.rollback()
        raise
    db.commit()


def _insert(db: Connection, table: str, rows: list[Any]) -> None:
    """Rows go in as one JSON document, which is far quicker than executemany and needs no pandas."""
    if not str(table).isidentifier():
        raise ValueError(table)
    columns = {name: kind for name, kind, *_ in db.execute(f"DESCRIBE raw.{table}").fetchall()}
    source = f"SELECT r.* FROM (SELECT unnest(from_json(?, '{json.dumps([columns])}')) AS r)"
    if key := _ONCE.get(table):
        source = f"SELECT DISTINCT ON ({key}) * FROM ({source}) ANTI JOIN raw.{table} USING ({key})"
        source += " ORDER BY started_at" if table == "invocations" else ""
    db.execute(f"INSERT INTO raw.{table} {source}", [json.dumps(rows, ensure_ascii=False)])


def _replace_items(db: Connection, replacements: list[dict[str, Any]]) -> set[str]:
    """Point a recorder's rows at the items that it redacted after writing them. Gives the old ids now unused."""
    by_recorder: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for change in reversed(replacements):  # an item may have been redacted twice
        new_ids = by_recorder[change["run_id"], change["pid"]]
        new_ids[change["old_id"]] = new_ids.get(change["new_id"], change["new_id"])
    own = "invocation_id IN (SELECT invocation_id FROM raw.invocations WHERE run_id = $run AND pid = $pid)"
    new_id = "$new[list_position($old, {})]".format
    for (run_id, pid), new_ids in by_recorder.items():
        given = {"run": run_id, "pid": pid, "old": list(new_ids), "new": list(new_ids.values())}
        for table, columns, ops in ITEM_USES:
            changes = [
                f"{column} = {new_id(column)} WHERE list_contains($old, {column})" for column in columns
            ]
            if ops:
                each = f"""coalesce(to_json({new_id("json_extract_string(op, '$')")}), op)"""
                changes.append(
                    f"{ops} = to_json(list_transform(json_extract({ops}, '$[*]'), lambda op: {each})) "
                    f"WHERE list_has_any({ops} ->> '$[*]', $old)"
                )
            for change_ in changes:
                db.execute(f"UPDATE raw.{table} SET {change_} AND {own}", given)
    unused = {change["old_id"] for change in replacements}
    query = f"SELECT DISTINCT item_id FROM ({USED_ITEMS}) WHERE list_contains(?, item_id)"
    unused -= {id_ for (id_,) in db.execute(query, [list(unused)]).fetchall()}
    db.execute("DELETE FROM raw.items WHERE list_contains(?::VARCHAR[], item_id)", [list(unused)])
    return unused


def _fold_gap_markers(db: Connection, home: Path, markers: set[Path]) -> None:
    """A recorder that could not even write down its gaps left a marker. The gap starts at its last invocation."""
    why = "The journal could not be written from here on, as on a full disk. Later turns may be missing."
    last = "SELECT run_id, arg_max(invocation_id, started_at) FROM raw.invocations GROUP BY run_id"
    for run_id, invocation_id in db.execute(last).fetchall():
        if gap_marker(home, run_id) in markers:
            prepare_log(home / "runs.duckdb")
            row = [invocation_id, why, datetime.now(UTC).replace(tzinfo=None)]
            db.execute("INSERT INTO raw.gaps VALUES (?, 'everything', ?, ?)", row)
    for marker in markers:
        marker.unlink(missing_ok=True)
