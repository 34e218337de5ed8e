"""Selecting the rows that belong to some runs and comparisons, to delete or export them.

A selection is a temporary table of (kind, id), where the kind is the name of an id column, such as "run_id".
"""

from collections.abc import Collection, Sequence
from typing import Any

from statelab import paths
from statelab.database.connection import Connection
from statelab.database.schema import USED_ITEMS
from statelab.errors import StatelabError

_RUNS_AND_COMPARISONS = """
    SELECT 'run_id' AS kind, run_id AS id, name, started_at FROM runs
    UNION SELECT 'comparison_id', comparison_id, name, compared_at FROM comparisons
    UNION SELECT 'comparison_id', comparison_id, name, used_at FROM raw.answer_uses
    ORDER BY started_at DESC, id"""

Key = tuple[str, str]  # "run_id" or "comparison_id", and the id


def first_column(db: Connection, query: str) -> list[Any]:
    return [row[0] for row in db.execute(query).fetchall()]


def find_keys(db: Connection, names: Sequence[str] = ()) -> list[Key]:
    """The runs and comparisons with these names or ids, or all if none is given. An unknown name is an error."""
    known = db.execute(_RUNS_AND_COMPARISONS).fetchall()
    found = [] if names else [(kind, id_) for kind, id_, *_ in known]
    for wanted in names:
        if not isinstance(wanted, str):
            raise StatelabError(f"{wanted!r:.60} is not text.", "Give each name or id as its own argument.")
        keys = [(kind, id_) for kind, id_, name, _ in known if wanted in (id_, name)]
        if not keys:
            listed = ", ".join(map(repr, list(dict.fromkeys(row[2] for row in known))[:12]))
            raise StatelabError(
                f"There is no run or comparison named {wanted!r} in {paths.database(paths.home())}, "
                "so nothing was changed.",
                f"Use one of its names: {listed}." if listed else "Record a run first.",
            )
        found += keys
    return list(dict.fromkeys(found))


def select(db: Connection, keys: Collection[Key], selection: str = "selected") -> None:
    """Create a selection of these runs and comparisons, the runs' invocations, and the items that those use."""
    db.execute(f"CREATE OR REPLACE TEMP TABLE {selection} (kind VARCHAR, id VARCHAR)")
    insert = f"INSERT INTO {selection} SELECT"
    columns = [[kind for kind, _ in keys], [id_ for _, id_ in keys]]
    db.execute(f"{insert} unnest(?::VARCHAR[]), unnest(?::VARCHAR[])", columns)
    for kind, source, owner in (
        ("invocation_id", "raw.invocations", "run_id"),
        ("item_id", f"({USED_ITEMS})", "invocation_id"),
    ):
        db.execute(f"{insert} DISTINCT '{kind}', {kind} FROM {source} WHERE {among(owner, selection)}")


def among(kind: str, selection: str = "selected", column: str | None = None) -> str:
    """The SQL condition that a column, by default the one named `kind`, holds a selected id of that kind."""
    return f"{column or kind} IN (SELECT id FROM temp.{selection} WHERE kind = '{kind}')"


def row_filter(columns: Collection[str]) -> str | None:
    """The SQL condition for the selected rows of a table with these columns, or None if it has no id column."""
    if "message_id" in columns:
        return among("item_id", column="message_id")
    kinds = ("run_id", "comparison_id", "invocation_id", "item_id")
    return next((among(kind) for kind in kinds if kind in columns), None)
