"""Which of the store's rows belong to some runs and comparisons."""

from collections.abc import Collection, Sequence

from statelab import paths
from statelab.database.connection import Connection
from statelab.database.schema import USED_ITEMS
from statelab.errors import StatelabError

_NAMED = """
    SELECT 'run_id' AS kind, run_id AS id, name, started_at FROM runs
    UNION SELECT 'comparison_id', comparison_id, name, compared_at FROM comparisons
    UNION SELECT 'comparison_id', comparison_id, name, used_at FROM raw.answer_uses
    ORDER BY started_at DESC, id"""

Key = tuple[str, str]  # "run_id" or "comparison_id", and the id


def everything(db: Connection) -> list[Key]:
    """Every run and comparison, newest first."""
    return list(dict.fromkeys((kind, id_) for kind, id_, *_ in db.execute(_NAMED).fetchall()))


def named(db: Connection, names: Sequence[str], doing: str) -> list[Key]:
    """Every run and comparison with these names or ids. Every name must be known."""
    known = db.execute(_NAMED).fetchall()
    found: list[Key] = []
    for wanted in names:
        if not isinstance(wanted, str):
            raise StatelabError(
                f"Give each name or id as text, in an argument of its own, not {wanted!r:.60}."
            )
        keys = [(kind, id_) for kind, id_, name, _ in known if wanted in (id_, name)]
        if not keys:
            listed = ", ".join(map(repr, list(dict.fromkeys(row[2] for row in known))[:12])) or "none yet"
            raise StatelabError(
                f"There is no run or comparison named {wanted!r} in {paths.home() / 'runs.duckdb'}, "
                f"so nothing was {doing}. Its names: {listed}."
            )
        found += keys
    return list(dict.fromkeys(found))


def choose(db: Connection, keys: Collection[Key], name: str = "chosen") -> None:
    """Make a temporary table of the ids that belong to these: their own, their invocations' and their items'."""
    db.execute(f"CREATE OR REPLACE TEMP TABLE {name} (kind VARCHAR, id VARCHAR)")
    columns = [[key[at] for key in keys] for at in (0, 1)]
    db.execute(f"INSERT INTO {name} SELECT unnest(?::VARCHAR[]), unnest(?::VARCHAR[])", columns)
    for kind, source, owner in (
        ("invocation_id", "raw.invocations", "run_id"),
        ("item_id", f"({USED_ITEMS})", "invocation_id"),
    ):
        db.execute(
            f"INSERT INTO {name} SELECT DISTINCT '{kind}', {kind} FROM {source} WHERE {among(owner, name)}"
        )


def among(kind: str, name: str = "chosen", column: str | None = None) -> str:
    """A condition in SQL: that a column is one of the chosen ids of a kind."""
    return f"{column or kind} IN (SELECT id FROM temp.{name} WHERE kind = '{kind}')"


def belonging(columns: Collection[str]) -> str | None:
    """The condition that picks the chosen rows of a table or view, if its rows belong to anything."""
    if "message_id" in columns:
        return among("item_id", column="message_id")
    kinds = ("run_id", "comparison_id", "invocation_id", "item_id")
    return next((among(kind) for kind in kinds if kind in columns), None)
