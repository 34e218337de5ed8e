"""Read-only connections to SQLite and Postgres, behind one small interface."""

import asyncio
import os
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from statelab.errors import StatelabError

Fetch = Callable[[str, Sequence[Any]], Any]  # runs a query, and gives all its rows

_POSTGRES_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.I)
_PASSWORD_OPTION = re.compile(r"password=([^&]*)", re.I)
_SQLITE_COLUMNS = """
    SELECT '"' || replace(t.name, '"', '""') || '"', c.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.rootpage > 0"""
_POSTGRES_COLUMNS = """
    SELECT CASE WHEN pg_table_is_visible(t.oid) THEN '' ELSE quote_ident(s.nspname) || '.' END
           || '"' || replace(t.relname, '"', '""') || '"', c.attname::text
    FROM pg_class t JOIN pg_namespace s ON s.oid = t.relnamespace JOIN pg_attribute c ON c.attrelid = t.oid
    WHERE t.relkind IN ('r', 'p') AND NOT t.relispartition AND c.attnum > 0 AND NOT c.attisdropped
      AND s.nspname NOT IN ('pg_catalog', 'information_schema')
      AND has_schema_privilege(s.oid, 'USAGE') AND has_table_privilege(t.oid, 'SELECT')"""


class Database:
    """Queries mark a parameter with $1, $2 and so on, in both SQLite and Postgres."""

    def __init__(self, fetch: Fetch, is_postgres: bool = False) -> None:
        self._fetch, self.is_postgres = fetch, is_postgres

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        query = query if self.is_postgres else re.sub(r'("[^"]*")|\$(?=\d)', lambda m: m[1] or "?", query)
        return [tuple(row) for row in self._fetch(query, parameters)]

    @cached_property
    def tables(self) -> dict[str, set[str]]:
        """The columns of each table. A table's name is quoted, ready for a query."""
        found = defaultdict(set)
        for table, column in self.rows(_POSTGRES_COLUMNS if self.is_postgres else _SQLITE_COLUMNS):
            found[table].add(column)
        return dict(sorted(found.items()))

    def has(self, table: str, *columns: str) -> bool:
        return self.tables.get(f'"{table}"', set()) >= set(columns)

    def distinct(self, column: str, tables: Iterable[str], only: str | None) -> list[str]:
        """The values in a column of these tables. With `only`, just that value, if it is among them."""
        if only is None:
            rows = (row for table in tables for row in self.rows(f"SELECT DISTINCT {column} FROM {table}"))
            return sorted({str(value) for (value,) in rows})
        is_there = any(
            self.rows(f"SELECT 1 FROM {name} WHERE {column} = $1 LIMIT 1", only) for name in tables
        )
        return [only] if is_there else []

    def json_size(self, column: str) -> str:
        """SQL for the bytes in a column of JSON."""
        size = f"octet_length({column}::text)" if self.is_postgres else f"length({column})"
        return f"coalesce({size}, 0)"


def wait_for(start: Callable[[], Awaitable[Any]]) -> Any:
    """The result of an async function. It runs in another thread, since a notebook's own loop is busy with us."""

    async def result() -> Any:
        return await start()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, result()).result()


@contextmanager
def sqlite_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise StatelabError(f"this SQLite database cannot be read ({error}).") from None


@contextmanager
def sqlite_file(path: Path) -> Iterator[Database]:
    """Even a read-only connection writes two files beside a database in WAL mode, unless it is opened with care."""
    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with sqlite_errors(), ExitStack() as stack:
        options = "mode=ro"
        if log.exists() and index.exists():  # an agent may be writing to it now
            options += "&readonly_shm=1"
        elif log.exists() and log.stat().st_size:  # SQLite must make an index of the log, so give it a folder
            folder = Path(stack.enter_context(TemporaryDirectory()))
            _link_or_copy(log, folder / "db-wal")
            _link_or_copy(path, path := folder / "db")
        elif _is_in_wal_mode(path):
            options += "&immutable=1"
            stack.enter_context(_unchanged(path))
        db = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)))
        yield Database(lambda query, parameters: db.execute(query, parameters).fetchall())


def _is_in_wal_mode(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20)[18:] == b"\2\2"


def _link_or_copy(original: Path, new: Path) -> None:
    try:
        os.link(original, new)
    except OSError:  # it is on another disk
        shutil.copyfile(original, new)


@contextmanager
def _unchanged(path: Path) -> Iterator[None]:
    """SQLite takes no lock on a file that it is told will not change, so check that it did not."""
    before = path.stat().st_mtime_ns
    try:
        yield
    finally:
        if path.stat().st_mtime_ns != before:
            raise StatelabError("it changed while it was being read.", "Try again.")


def is_postgres_url(source: Any) -> bool:
    return isinstance(source, str) and _POSTGRES_URL.match(source) is not None


def _split_url(url: str) -> tuple[str, str]:
    """The user and password, and then the host and database. A password may hold any character."""
    login, _, place = _PASSWORD_OPTION.sub("", url.partition("://")[2]).rpartition("@")
    if "@" not in url.partition("?")[0] and re.match(r"[^:/]*:(?!\d+([/,?]|$))", place):
        place = ""  # the "@" was forgotten, so what looks like a port may be the password
    return login, place.partition("?")[0]


def postgres_name(url: str) -> str:
    """The URL without its user, password and options."""
    return f"postgresql://{_split_url(url)[1]}"


@contextmanager
def postgres_url(url: str) -> Iterator[Database]:
    """SQLAlchemy's form of the URL, which Agno uses, is also taken."""
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    # The driver's own messages quote parts of a URL that it cannot parse, and a part may be the password.
    invalid = StatelabError(
        "this is not a valid Postgres URL.",
        "Write postgresql://USER@HOST:PORT/DATABASE, with a colon and the password after USER. "
        "In those two, write %40 for @, %2F for / and %25 for %.",
    )
    try:
        settings = conninfo_to_dict(_POSTGRES_URL.sub("postgresql://", url, count=1))
    except (Error, ValueError):
        raise invalid from None
    if re.search("[@/]", _split_url(url)[0]) or re.search(r"[^\d,]", str(settings.get("port", ""))):
        raise invalid
    with postgres_connection(settings) as db:
        yield db


@contextmanager
def postgres_connection(settings: dict[str, Any]) -> Iterator[Database]:
    """All queries see one moment, in one transaction that the server itself keeps read-only."""
    import psycopg

    defaults: dict[str, Any] = {"connect_timeout": 10}
    with (
        postgres_errors(settings.get("password")),
        closing(psycopg.connect(**defaults | settings, prepare_threshold=None)) as connection,
    ):
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        yield postgres_database(connection)


def postgres_database(connection: Any) -> Database:
    from psycopg import RawCursor
    from psycopg.rows import tuple_row

    def fetch(query: Any, parameters: Sequence[Any]) -> Any:
        with RawCursor(connection, row_factory=tuple_row) as cursor:
            return cursor.execute(query, parameters, binary=True).fetchall()

    return Database(fetch, is_postgres=True)


@contextmanager
def postgres_errors(password: str | None = None) -> Iterator[None]:
    from psycopg import Error

    try:
        yield
    except (Error, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        cause = cause.replace(password, "[redacted]") if password else cause
        raise StatelabError(f"this Postgres database cannot be read ({cause}).") from None
