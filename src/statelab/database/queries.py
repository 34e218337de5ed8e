"""Querying the database."""

from collections.abc import Sequence
from typing import Any

import duckdb
import pandas as pd

from statelab import paths
from statelab.database.connection import Connection, opened
from statelab.errors import StatelabError

_IS_DRILL = "framework IS NOT DISTINCT FROM 'drill'"  # one call of drill() can record 36 runs


def sql(query: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
    """Run one read-only query on the database. `parameters` fill its `?` marks."""
    with opened(paths.home()) as db:
        try:
            if len(db.extract_statements(query)) != 1:
                raise StatelabError("sql() takes one query at a time.")
            db.execute("BEGIN TRANSACTION READ ONLY")
            result = db.execute(query, list(parameters))
            huge = [name for name, kind, *_ in result.description if str(kind) == "HUGEINT"]
            # sum() gives a 128-bit integer, which pandas would show as a float.
            return result.df().astype(dict.fromkeys(huge, "Int64"))
        except duckdb.Error as error:
            raise StatelabError(
                f"{error}\nThe database is read-only here; sql('show tables') lists it."
            ) from None


def runs() -> pd.DataFrame:
    """A row for each recorded run, newest first, and then one for each drill.

    A total is unknown if a gap in the recording affects it.
    """
    return sql(
        f"""
        SELECT r.run, name, framework, started_at,
               count(DISTINCT coalesce(thread_id, '')) FILTER (turn IS NOT NULL) AS threads,
               count(turn) AS turns,
               CASE WHEN count(calls) = count(turn) THEN coalesce(sum(calls), 0) END::BIGINT AS calls,
               CASE WHEN count(sent_tokens) = count(turn) THEN coalesce(sum(sent_tokens), 0) END::BIGINT
                   AS sent_tokens,
               run_id
        FROM runs r LEFT JOIN growth USING (run_id)
        GROUP BY r.run, name, framework, started_at, run_id ORDER BY {_IS_DRILL}, started_at DESC
        """
    )


def _has_database() -> bool:
    """Opening the database would create it, which reading a file should not do."""
    return any(paths.home().glob("runs.*"))


def run_exists(name: Any) -> bool:
    query = "SELECT 1 FROM runs WHERE ? IN (run, run_id)"
    return isinstance(name, str) and _has_database() and not sql(query, [name]).empty


def run_names() -> list[str]:
    """Newest first, with the drills last."""
    query = f"SELECT name FROM runs GROUP BY name ORDER BY bool_and({_IS_DRILL}), max(started_at) DESC"
    return list(sql(query)["name"]) if _has_database() else []


def resolve(db: Connection, run: str) -> str:
    """The id of the newest run with this name.

    Two processes give their drills the same names, so a drill that has not finished counts as the oldest.
    """
    under_way = "framework = 'drill' AND run_id NOT IN (SELECT run_id FROM raw.drills)"
    known = db.execute(
        f"SELECT run_id, name, {_IS_DRILL} FROM runs ORDER BY {under_way}, started_at DESC, run_id"
    ).fetchall()
    for run_id, name, _ in known:
        if isinstance(run, str) and run in (name, run_id):
            return str(run_id)
    drills_last = sorted(known, key=lambda row: row[2])
    names = ", ".join(map(repr, list(dict.fromkeys(name for _, name, _ in drills_last))[:12])) or "none yet"
    raise StatelabError(
        f"There is no run named {run!r} in {paths.home() / 'runs.duckdb'}. Its runs: {names}."
    )


def of_runs(query: str, names: Sequence[str]) -> pd.DataFrame:
    """A query's rows for each run in turn. The query's one `?` is the run's id."""
    with opened(paths.home()) as db:
        return pd.concat([db.execute(query, [resolve(db, name)]).df() for name in names], ignore_index=True)
