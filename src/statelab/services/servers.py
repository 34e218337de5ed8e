"""A private Postgres or Redis on loopback, which stops when this process ends."""

import hashlib
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

import psycopg
from psycopg import sql
from redis import Redis, RedisError

from statelab.errors import StatelabError
from statelab.locks import Lock
from statelab.services import vectors
from statelab.services.leases import Lease, sweep
from statelab.services.programs import PGVECTOR, POSTGRES, REDIS, Program, find, identity


@dataclass(frozen=True)
class Service:
    """`.url` holds a password, so it is left out when the service is shown."""

    name: str
    url: str = field(repr=False)
    _lease: Lease = field(repr=False)
    _process: subprocess.Popen[bytes] | None = field(default=None, repr=False)

    def stop(self) -> None:
        self._lease.release()
        if self._process:
            self._process.poll()


class _Launch(NamedTuple):
    command: list[str]
    url: str
    stdin: str = ""


_running: dict[tuple[str, str, bool], Service] = {}
_starting = Lock()


def postgres(*, pgvector: bool = False) -> Service:
    """This process's Postgres: a new schema in the database of STATELAB_POSTGRES_URL, or else a server of its own.

    `pgvector=True` gives another, with tables of its own, in which the `vector` extension is ready.
    """
    start, connect = partial(_private_postgres, pgvector=pgvector), partial(_schema_in, pgvector=pgvector)
    return _service("postgres", start, connect, pgvector)


def redis() -> Service:
    """This process's Redis: the one at STATELAB_REDIS_URL, or else a server of its own."""
    return _service("redis", _private_redis, _existing_redis)


def _service(
    name: str,
    start: Callable[[Lease], Service],
    connect: Callable[[Lease, str], Service],
    pgvector: bool = False,
) -> Service:
    """The service that is already running, or else a new one: `connect` if the user set a URL, `start` if not."""
    url = os.environ.get(f"STATELAB_{name.upper()}_URL", "").strip()
    with _starting:
        old = _running.get(key := (name, url, pgvector))
        if old and old._lease.held and (old._process is None or old._process.poll() is None):
            return old
        if old:
            old.stop()
        undo = partial(_drop_schema, os.environ.get("STATELAB_POSTGRES_URL", "").strip())
        sweep(undo)
        lease = Lease(undo)
        try:
            _running[key] = connect(lease, url) if url else start(lease)
        except BaseException:
            lease.release()
            raise
        return _running[key]


def _digest(url: str) -> str:
    """Identifies a database, and reveals nothing about its password."""
    parts = psycopg.conninfo.conninfo_to_dict(url)
    address = [parts.get(key) for key in ("host", "port", "dbname", "user")]
    return hashlib.sha256(repr(address).encode()).hexdigest()


def fix_for_url(variable: str) -> str:
    return f"Start that server, correct {variable} or its user's rights, or unset it to get a private server."


def _schema_in(lease: Lease, url: str, pgvector: bool) -> Service:
    search_path = schema = f"statelab_{secrets.token_hex(6)}{vectors.SUFFIX if pgvector else ''}"
    fix = fix_for_url("STATELAB_POSTGRES_URL")
    if not url.startswith(("postgresql://", "postgres://")):
        raise StatelabError("STATELAB_POSTGRES_URL must start with postgresql://.", fix)
    try:
        with psycopg.connect(url, autocommit=True, connect_timeout=10) as db:
            lease.note(schema=schema, database=_digest(url))
            db.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
            if pgvector:  # a space would end the option, unless it is escaped
                search_path += "," + re.sub(r"[\s\\]", r"\\\g<0>", vectors.ensure_extension(db))
    except psycopg.Error as error:
        # psycopg's message for a malformed URL would quote the password.
        malformed = isinstance(error, psycopg.ProgrammingError) and not error.sqlstate
        cause = "it is malformed" if malformed else str(error).splitlines()[0]
        raise StatelabError(f"Cannot make a schema at STATELAB_POSTGRES_URL: {cause}.", fix) from None
    base, _, query = url.partition("?")
    settings = dict(parse_qsl(query))
    settings["options"] = f"{settings.get('options', '')} -csearch_path={search_path}".strip()
    return Service("postgres", f"{base}?{urlencode(settings, quote_via=quote)}", lease)


def _drop_schema(url: str, notes: dict[str, Any]) -> bool:
    """Drop the schema in a lease's notes. They hold no password, so `url` must name the same database."""
    if "schema" not in notes:
        return True
    try:
        if not url or _digest(url) != notes["database"]:
            return False
        with psycopg.connect(url, autocommit=True, connect_timeout=10) as db:
            db.execute("SET lock_timeout = '10s'")
            db.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(notes["schema"])))
            if notes["schema"].endswith(vectors.SUFFIX):
                vectors.drop_if_unused(db)
    except psycopg.Error:
        return False
    return True


def _existing_redis(lease: Lease, url: str) -> Service:
    try:
        _ping_redis(url)
    except (RedisError, ValueError) as error:
        problem = f"Cannot reach STATELAB_REDIS_URL ({type(error).__name__})."
        raise StatelabError(problem, fix_for_url("STATELAB_REDIS_URL")) from None
    return Service("redis", url, lease)


def _ping_redis(url: str) -> None:
    with Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5, retry=None) as client:
        client.ping()


def _ping_postgres(url: str) -> None:
    psycopg.connect(url, connect_timeout=5).close()


def _failure(program: Program, problem: str) -> StatelabError:
    return StatelabError(problem, f"You can {program.alternative}.")


def _private_postgres(lease: Lease, pgvector: bool) -> Service:
    program = PGVECTOR if pgvector else POSTGRES
    initdb, password, who = find(program), secrets.token_hex(16), identity(program)
    home = lease.folder / "postgres"
    home.mkdir(mode=0o700)
    (secret := home / "password").write_text(password)
    if who and sys.platform != "win32":
        lease.folder.chmod(0o711)
        for path in (home, secret):
            os.chown(path, who["user"], who["group"])
    options = ["-U", "statelab", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
    command = [str(initdb), "-D", str(home / "data"), f"--pwfile={secret}", *options]
    made = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=home, **who)
    secret.unlink()
    if made.returncode:
        raise _failure(program, f"Postgres's initdb failed: {made.stderr.strip()[-400:]}")

    def launch(port: int) -> _Launch:
        server = [str(initdb.with_stem("postgres")), "-D", str(home / "data")]
        address = ["-h", "127.0.0.1", "-p", str(port), "-c", "unix_socket_directories="]
        return _Launch([*server, *address], f"postgresql://statelab:{password}@127.0.0.1:{port}/postgres")

    service = _start("postgres", program, lease, launch, _ping_postgres)
    if pgvector:
        try:
            with psycopg.connect(service.url) as db:
                db.execute("CREATE EXTENSION vector")
        except psycopg.Error as error:
            raise _failure(program, f"pgvector did not load: {str(error).splitlines()[0]}") from None
    return service


def _private_redis(lease: Lease) -> Service:
    server, password = find(REDIS), secrets.token_hex(16)

    def launch(port: int) -> _Launch:
        # The settings go on stdin, because `ps` would show a password on the command line.
        settings = f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n'
        return _Launch([str(server), "-"], f"redis://:{password}@127.0.0.1:{port}/0", settings)

    return _start("redis", REDIS, lease, launch, _ping_redis)


def _start(
    name: str, program: Program, lease: Lease, launch: Callable[[int], _Launch], ping: Callable[[str], None]
) -> Service:
    """Start a server on a free port. Another program may take the port first, so this tries three times."""
    log = lease.folder / "log"
    for _ in range(3):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            command, url, stdin = launch(free.getsockname()[1])
        with log.open("wb") as file:
            # In a session of its own, so that interrupting a cell does not stop it.
            options = {"cwd": lease.folder, "start_new_session": True, **identity(program)}
            options["env"] = {**os.environ, "LC_ALL": "C"}  # on macOS, Postgres needs a locale to start
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, **options)
        lease.note_process(process.pid, quit=name == "postgres")
        assert process.stdin
        with process.stdin:
            process.stdin.write(stdin.encode())
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            try:
                ping(url)
                return Service(name, url, lease, process)
            except (psycopg.Error, RedisError):
                time.sleep(0.05)
        if process.poll() is None:
            break
    raise _failure(program, f"{name} did not start: {log.read_text(errors='replace')[-400:]}")
