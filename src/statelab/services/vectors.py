"""Making pgvector available to statelab's schemas in a user's database.

A database can have only one copy of an extension. If it has none, we create it in a schema that all our processes
share, and the last process removes it. In one process's own schema, dropping it would drop the others' columns.
"""

from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import DependentObjectsStillExist, InsufficientPrivilege

from statelab.errors import StatelabError

SUFFIX = "_vector"  # ends the name of each schema that relies on the extension
_SHARED = "statelab_pgvector"
_OR_UNSET = "or unset the variable to get a private server."


def _lock_and_find(db: psycopg.Connection[Any]) -> tuple[str, bool] | None:
    """The extension's schema, quoted, and whether we may use it. Other processes wait here until `db` is closed."""
    db.execute("SET lock_timeout = '30s'")
    db.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [_SHARED])
    return db.execute(
        "SELECT extnamespace::regnamespace::text, has_schema_privilege(extnamespace, 'USAGE') "
        "FROM pg_extension WHERE extname = 'vector'"
    ).fetchone()


def ensure_extension(db: psycopg.Connection[Any]) -> str:
    """The schema that holds the extension, as a search path names it. The extension is created if need be."""
    if found := _lock_and_find(db):
        schema, usable = found
        if not usable:
            raise StatelabError(
                f"The role of STATELAB_POSTGRES_URL may not use the schema {schema}, which holds pgvector.",
                f"Grant it USAGE there, {_OR_UNSET}",
            )
        return schema
    try:
        with db.transaction():
            db.execute(f"CREATE SCHEMA IF NOT EXISTS {_SHARED}")
            db.execute(f"GRANT USAGE ON SCHEMA {_SHARED} TO PUBLIC")
            db.execute(f"CREATE EXTENSION vector SCHEMA {_SHARED}")
    except psycopg.Error as error:
        fix = (
            "Have an administrator run CREATE EXTENSION vector in that database"
            if isinstance(error, InsufficientPrivilege)
            else "Install pgvector on that server"
        )
        problem = f"Cannot use pgvector at STATELAB_POSTGRES_URL ({str(error).splitlines()[0]})."
        raise StatelabError(problem, f"{fix}, {_OR_UNSET}") from None
    return _SHARED


def drop_if_unused(db: psycopg.Connection[Any]) -> None:
    """Remove the extension if statelab created it and nothing relies on it any more."""
    found = _lock_and_find(db)
    relying = db.execute("SELECT 1 FROM pg_namespace WHERE nspname ~ %s", [f"^statelab_[0-9a-f]+{SUFFIX}$"])
    if found and found[0] == _SHARED and not relying.fetchone():
        # Without CASCADE, so that the extension stays if the user has made a column with it.
        with suppress(DependentObjectsStillExist, InsufficientPrivilege), db.transaction():
            db.execute("DROP EXTENSION vector")
            db.execute(f"DROP SCHEMA {_SHARED}")
