"""Running an AgentOS app on uvicorn inside the kernel, and looking into its database."""

import asyncio
import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2
import psycopg
import uvicorn
from psycopg import sql

from statelab import StatelabError
from statelab.course.kit import wait_until

_lines: deque[str] = deque(maxlen=1000)


class _LogCollector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        _lines.append(f"{record.levelname} {record.getMessage().strip()}{cause}")


def keep_logs() -> None:
    """Keep warnings for `server_log`. A server's thread would print them under whichever cell is running."""
    for name in ("agno", "agno-team", "agno-workflow", "uvicorn"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_LogCollector(logging.WARNING)], False
        logger.setLevel(logging.INFO)  # Agno leaves alone a logger that has been set up


def server_log() -> list[str]:
    """The warnings and errors since this was last called."""
    return [_lines.popleft() for _ in range(len(_lines))]


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """All servers share one event loop, because a model's connections work only on the loop that opened them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Server:
    """uvicorn on a free port of loopback, in a thread that ends with the kernel."""

    def __init__(self, app: Any) -> None:
        keep_logs()
        self._socket = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.client = httpx2.Client(base_url=url, timeout=300, trust_env=False)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=10)
        self._uvicorn = uvicorn.Server(config)
        self._ended = threading.Event()
        self._task = asyncio.run_coroutine_threadsafe(self._run(), _loop())
        try:
            while not self._uvicorn.started:
                if self._ended.wait(0.01):
                    raise StatelabError(f"The server did not start: {' '.join(server_log())[-400:]}")
        except BaseException:
            self.stop()
            raise

    async def _run(self) -> None:
        try:
            await self._uvicorn.serve([self._socket])
        except (Exception, SystemExit):  # uvicorn exits when an app fails to start, which would end the loop
            logging.getLogger("uvicorn").exception("The server stopped")
        finally:
            self._ended.set()

    def stop(self) -> None:
        """Let requests and their background tasks finish, and then stop."""
        self.client.close()
        self._uvicorn.should_exit = True
        self._ended.wait()
        self._socket.close()


@contextmanager
def serving(app: Any) -> Iterator[httpx2.Client]:
    """A client of the app, which is served until the block ends."""
    server = Server(app)
    try:
        yield server.client
    finally:
        server.stop()


_running: dict[str, Server] = {}


def serve(app: Any, name: str = "") -> httpx2.Client:
    """Serve the app in place of the last one of this name, and return a client of it."""
    if name in _running:
        _running.pop(name).stop()
    _running[name] = Server(app)
    return _running[name].client


def stop_serving() -> None:
    """Stop every server that `serve` started."""
    while _running:
        _running.popitem()[1].stop()


def wait_for(look: Callable[[], Any], seconds: float = 60) -> Any:
    """Call `look` until it returns a true value, and return that. Use it for work that follows a response."""
    if not (found := wait_until(look, seconds, interval=0.05)):
        raise StatelabError(f"Nothing came within {seconds:g} seconds.", "See server_log().")
    return found


def _tables(connection: psycopg.Connection[Any]) -> list[str]:
    query = "select tablename from pg_tables where schemaname = current_schema() and tablename like 'agno%'"
    return sorted(name for (name,) in connection.execute(query) if name != "agno_schema_versions")


def schema_of(url: str) -> str:
    """The name of the connection's schema."""
    with psycopg.connect(url) as connection:
        return connection.execute("select current_schema()").fetchone()[0]


def empty_schema(url: str) -> str:
    """Empty Agno's tables in the connection's schema, and return the schema's name."""
    stop_serving()
    with psycopg.connect(url) as connection:
        if tables := _tables(connection):
            connection.execute(sql.SQL("truncate {}").format(sql.SQL(",").join(map(sql.Identifier, tables))))
    return schema_of(url)


def rows_holding(url: str, text: str) -> dict[str, int]:
    """For each of Agno's tables that holds the text in any column, how many rows do."""
    query = sql.SQL("select count(*) from {} as t where strpos(t::text, %s) > 0")
    with psycopg.connect(url) as connection:
        counts = {
            table: connection.execute(query.format(sql.Identifier(table)), [text]).fetchone()[0]
            for table in _tables(connection)
        }
    return {table: count for table, count in counts.items() if count}


def delete_rows_holding(url: str, text: str) -> None:
    """Delete the rows that `rows_holding` counts."""
    query = sql.SQL("delete from {} as t where strpos(t::text, %s) > 0")
    with psycopg.connect(url) as connection:
        for table in _tables(connection):
            connection.execute(query.format(sql.Identifier(table)), [text])
