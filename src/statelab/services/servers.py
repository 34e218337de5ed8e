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
from typing import Any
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


_running: dict[tuple[str, str, bool], Service] = {}
_starting = Lock()


def postgres(*, pgvector: bool = False) -> Service:
    """This process's Postgres: a new schema in the database of STATELAB_POSTGRES_URL, or else a server of its own.

    `pgvector=True` gives another, with tables of its own, in which the `vector` extension is ready.
    """
    own, users = partial(_own_postgres, pgvector=pgvector), partial(_schema_in, pgvector=pgvector)
    return _service("postgres", own, users, pgvector)


def redis() -> Service:
    """This process's Redis: the one at STATELAB_REDIS_URL, or else a server of its own."""
    return _service("redis", _own_redis, _users_redis)


def _service(
    name: str, own: Callable[[Lease], Service], users: Callable[[Lease, str], Service], pgvector: bool = False
) -> Service:
    url = os.environ.get(f"STATELAB_{name.upper()}_URL", "").strip()
    with _starting:
        old = _running.get(key := (name, url, pgvector))
        if old and old._lease.held and (old._process is None or old._process.poll() is None):
            return old
        if old:
            old.stop()
        sweep(_drop_schema)
        lease = Lease(_drop_schema)
        try:
            _running[key] = users(lease, url) if url else own(lease)
        except BaseException:
            lease.release()
            raise
        return _running[key]


def _digest(url: str) -> str:
    """Names a database without keeping anything of its password."""
    parts = psycopg.conninfo.conninfo_to_dict(url)
    return hashlib.sha256(
        repr([parts.get(key) for key in ("host", "port", "dbname", "user")]).encode()
    ).hexdigest()


def _schema_in(lease: Lease, url: str, pgvector: bool) -> Service:
    search_path = schema = f"statelab_{secrets.token_hex(6)}{vectors.SUFFIX if pgvector else ''}"
    try:
        if not url.startswith(("postgresql://", "postgres://")):
            raise StatelabError("STATELAB_POSTGRES_URL must start with postgresql://.")
        with psycopg.connect(url, autocommit=True, connect_timeout=10) as db:
            lease.note(schema=schema, database=_digest(url))
            _urls[_digest(url)] = url
            db.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
            if pgvector:  # a space would end the option, unless it is escaped
                search_path += "," + re.sub(r"[\s\\]", r"\\\g<0>", vectors.provide(db))
    except psycopg.Error as error:
        cause = (
            "it is malformed" if isinstance(error, psycopg.ProgrammingError) and not error.sqlstate else error
        )
        raise StatelabError(
            f"Cannot make a schema at STATELAB_POSTGRES_URL: {str(cause).splitlines()[0]}"
        ) from None
    base, _, query = url.partition("?")
    settings = dict(parse_qsl(query))
    settings["options"] = f"{settings.get('options', '')} -csearch_path={search_path}".strip()
    return Service("postgres", f"{base}?{urlencode(settings, quote_via=quote)}", lease)


_urls: dict[str, str] = {}


def _drop_schema(notes: dict[str, Any]) -> bool:
    """A killed kernel's schema can be dropped only by one that has been given the same database."""
    if "schema" not in notes:
        return True
    try:
        url = _urls.get(notes["database"]) or os.environ.get("STATELAB_POSTGRES_URL", "").strip()
        if not url or _digest(url) != notes["database"]:
            return False
        with psycopg.connect(url, autocommit=True, connect_timeout=10) as db:
            db.execute("SET lock_timeout = '10s'")
            db.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(notes["schema"])))
            if notes["schema"].endswith(vectors.SUFFIX):
                vectors.withdraw(db)
    except psycopg.Error:
        return False
    return True


def _users_redis(lease: Lease, url: str) -> Service:
    try:
        _ping_redis(url)
    except (RedisError, ValueError) as error:
        raise StatelabError(
            f"Cannot reach STATELAB_REDIS_URL ({type(error).__name__}). Mend it, or unset it."
        ) from None
    return Service("redis", url, lease)


def _ping_redis(url: str) -> None:
    with Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5, retry=None) as client:
        client.ping()


def _own_postgres(lease: Lease, pgvector: bool) -> Service:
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
        raise StatelabError(
            f"Postgres's initdb failed: {made.stderr.strip()[-400:]}\nYou can {program.otherwise}."
        )

    def plan(port: int) -> tuple[list[str], str, str]:
        place = [
            "-D",
            str(home / "data"),
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-c",
            "unix_socket_directories=",
        ]
        server = str(initdb.with_stem("postgres"))
        return [server, *place], "", f"postgresql://statelab:{password}@127.0.0.1:{port}/postgres"

    service = _start(
        "postgres", program, lease, plan, lambda url: psycopg.connect(url, connect_timeout=5).close()
    )
    if pgvector:
        try:
            with psycopg.connect(service.url) as db:
                db.execute("CREATE EXTENSION vector")
        except psycopg.Error as error:
            raise StatelabError(
                f"pgvector did not load: {str(error).splitlines()[0]}\nYou can {program.otherwise}."
            ) from None
    return service


def _own_redis(lease: Lease) -> Service:
    server, password = find(REDIS), secrets.token_hex(16)

    def plan(port: int) -> tuple[list[str], str, str]:
        settings = (
            f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n'  # on stdin, where ps cannot see
        )
        return [str(server), "-"], settings, f"redis://:{password}@127.0.0.1:{port}/0"

    return _start("redis", REDIS, lease, plan, _ping_redis)


def _start(
    name: str,
    program: Program,
    lease: Lease,
    plan: Callable[[int], tuple[list[str], str, str]],
    ping: Callable[[str], None],
) -> Service:
    """`plan` gives the command, its input and the URL for a port, which someone else may take first."""
    log = lease.folder / "log"
    for _ in range(3):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            command, given, url = plan(free.getsockname()[1])
        with log.open("wb") as file:
            # In a session of its own, so that interrupting a cell does not stop it.
            options = {"cwd": lease.folder, "start_new_session": True, **identity(program)}
            options["env"] = {**os.environ, "LC_ALL": "C"}  # on macOS, Postgres needs a locale to start
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, **options)
        lease.note_process(process.pid, quit=name == "postgres")
        assert process.stdin
        with process.stdin:
            process.stdin.write(given.encode())
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            try:
                ping(url)
                return Service(name, url, lease, process)
            except (psycopg.Error, RedisError):
                time.sleep(0.05)
        if process.poll() is None:
            break
    raise StatelabError(
        f"{name} did not start: {log.read_text(errors='replace')[-400:]}\nYou can {program.otherwise}."
    )
