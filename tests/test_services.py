"""Private servers: started for real, and never left behind."""

import os
import subprocess
import sys
import tempfile
from urllib.parse import urlsplit
from uuid import uuid4

import psutil
import psycopg
import pytest
import redis

import statelab
from statelab import StatelabError
from statelab.services import programs

pytestmark = pytest.mark.slow  # the programs may have to be downloaded

OWNER = """
import statelab, sys
service = statelab.postgres(pgvector=True) if sys.argv[1] == "pgvector" else getattr(statelab, sys.argv[1])()
print(service.url, file=sys.stderr)
sys.stdin.read()
"""
NEAREST = "select v::text from items order by v <=> '[1,0]' limit 1"
ITEMS = "create table items (v vector(2)); insert into items values ('[0,1]'), ('[5,1]')"


def query(url, text):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(text)
        return cursor.fetchall() if cursor.description else None


def listeners(url):
    port = urlsplit(url).port
    return {
        c.laddr.ip for c in psutil.net_connections("tcp") if c.status == "LISTEN" and c.laddr.port == port
    }


@pytest.fixture
def owner(monkeypatch):
    """Starts a process that holds a service. They have a temporary folder that no other test sweeps."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o711)  # noqa: PTH101
        started = []

        def start(kind, **settings):
            pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            environment = os.environ | {"TMPDIR": folder, **settings}
            started.append(
                process := subprocess.Popen([sys.executable, "-c", OWNER, kind], env=environment, **pipes)
            )
            return process, process.stderr.readline().strip()

        yield start
        for process in started:
            if process.poll() is None:
                process.communicate()
        assert os.listdir(folder) == []  # noqa: PTH208


def test_postgres_is_private_and_is_started_once():
    service = statelab.postgres()
    assert statelab.postgres() is service
    assert query(service.url, "select 1") == [(1,)]
    assert listeners(service.url) == {"127.0.0.1"}
    password = urlsplit(service.url).password
    assert password not in repr(service)
    with pytest.raises(psycopg.OperationalError, match="password"):
        query(service.url.replace(password, "wrong"), "select 1")


def test_redis_is_private_and_starts_again_after_a_stop():
    service = statelab.redis()
    assert listeners(service.url) == {"127.0.0.1"}
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(host="127.0.0.1", port=urlsplit(service.url).port, retry=None).ping()
    service.stop()
    assert listeners(service.url) == set()
    assert redis.from_url(statelab.redis().url).ping()


@pytest.mark.parametrize("kind", ["postgres", "pgvector", "redis"])
def test_it_stops_with_its_owner_or_else_at_the_next_start(owner, kind):
    (killed, left), (alive, kept) = owner(kind), owner(kind)
    killed.kill()
    killed.wait()
    assert listeners(left)
    owner(kind)
    assert (listeners(left), bool(listeners(kept))) == (set(), True)
    alive.communicate()
    assert listeners(kept) == set()


def test_in_a_users_database_it_touches_only_its_own_schema(owner):
    _, theirs = owner("postgres")
    query(theirs, "create table checkpoints as select 'theirs' as what")
    schemas = "select count(*) from pg_namespace where nspname like 'statelab%'"
    killed, ours = owner("postgres", STATELAB_POSTGRES_URL=theirs)
    query(ours, "create table checkpoints as select 'ours' as what")
    assert query(ours, "table checkpoints") == [("ours",)]
    killed.kill()
    killed.wait()
    later, _ = owner("postgres", STATELAB_POSTGRES_URL=theirs)
    assert query(theirs, schemas) == [(1,)]
    later.communicate()
    assert (query(theirs, schemas), query(theirs, "table checkpoints")) == ([(0,)], [("theirs",)])


def test_a_wrong_url_is_explained_without_its_password(monkeypatch):
    url = statelab.postgres().url
    for wrong in (url.replace(urlsplit(url).password, "hunter2"), "hunter2", "postgresql://a:hunter2@[x"):
        monkeypatch.setenv("STATELAB_POSTGRES_URL", wrong)
        with pytest.raises(StatelabError, match="STATELAB_POSTGRES_URL") as error:
            statelab.postgres()
        assert "hunter2" not in str(error.value)


def test_as_an_ordinary_user():
    """Root gives up its rights once the libraries are loaded, since they may be in root's home."""
    folders = [programs.find(programs.POSTGRES).parent]
    program = """
import os, statelab, psycopg
start = statelab.postgres
start().stop()
if os.geteuid() == 0:
    os.setgid(65534); os.setuid(65534)
print(psycopg.connect(start().url).execute("select 1").fetchone(), os.geteuid() != 0)
"""
    path = os.pathsep.join([*map(str, folders), os.defpath])
    done = subprocess.run(
        [sys.executable, "-c", program], env={"PATH": path}, capture_output=True, text=True, cwd="/"
    )
    assert done.stdout == "(1,) True\n", done.stderr


def test_a_program_too_old_is_ignored_and_conda_forges_is_installed(tmp_path, monkeypatch, capsys):
    (old := tmp_path / "node").write_text("#!/bin/sh\necho v20.1.0\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path / "cache"))
    node = programs.find(programs.NODE)
    assert subprocess.run([node, "-p", "1 + 1"], capture_output=True, text=True).stdout == "2\n"
    assert "from conda-forge" in capsys.readouterr().out
    assert programs.find(programs.NODE) == node
    assert capsys.readouterr().out == ""
    old.write_text("#!/bin/sh\necho v24.0.0\n")
    assert programs.find(programs.NODE) == old


def test_a_program_that_cannot_be_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path))
    future = programs.Program("redis-server", "redis-server", 999, programs.REDIS.alternative)
    with pytest.raises(StatelabError, match=r"could not be installed.*STATELAB_REDIS_URL"):
        programs.find(future)


@pytest.fixture
def installer_runs(tmp_path, monkeypatch):
    """No Redis anywhere. Gives a way to run some code as the installer's Python starts."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return (tmp_path / "sitecustomize.py").write_text


def test_an_install_succeeds_although_python_would_crash_as_it_shuts_down(installer_runs, tmp_path):
    installer_runs("import atexit, os; atexit.register(os._exit, 139)")
    assert programs.find(programs.REDIS).is_relative_to(tmp_path / "cache")


def test_an_installer_that_dies_without_a_message(installer_runs):
    installer_runs("import os; os._exit(9)")
    with pytest.raises(StatelabError, match="the installer ended with status 9"):
        programs.find(programs.REDIS)
    assert not programs.is_installed(programs.REDIS)


def test_postgres_from_conda_forge(owner, tmp_path):
    _, url = owner("postgres", PATH=str(tmp_path))
    assert "conda" in query(url, "select version()")[0][0]


def test_pgvector_is_ready_and_leaves_the_plain_postgres_running():
    plain, service = statelab.postgres(), statelab.postgres(pgvector=True)
    assert (statelab.postgres(), statelab.postgres(pgvector=True)) == (plain, service)
    assert query(service.url, "select '[3,4]'::vector <-> '[0,0]'") == [(5,)]
    assert query(plain.url, "select to_regtype('vector')") == [(None,)]
    assert listeners(service.url) == {"127.0.0.1"}


def test_a_postgres_on_path_serves_for_pgvector_only_if_it_has_it(tmp_path, monkeypatch):
    (extensions := tmp_path / "café share" / "extension").mkdir(parents=True)
    (initdb := tmp_path / "initdb").write_text(
        f"#!/bin/sh\necho 'initdb (PostgreSQL) 16.1'\necho 'share_path={extensions.parent}' >&2\n"
    )
    initdb.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STATELAB_CACHE", str(initdb))  # a file, so an attempt to install is an error
    monkeypatch.setattr(programs, "identity", lambda program: {})  # tmp_path is closed to other users
    assert programs.find(programs.POSTGRES) == initdb
    with pytest.raises(StatelabError, match=r"Cannot install into .*pgvector"):
        programs.find(programs.PGVECTOR)
    (extensions / "vector.control").touch()
    assert programs.find(programs.PGVECTOR) == initdb


@pytest.fixture
def theirs():
    """A user's database, on a server that offers pgvector. The extension has not been created in it."""
    url, name = statelab.postgres(pgvector=True).url, f"db_{uuid4().hex}"
    query(url, f"create database {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def contents(url):
    return query(url, "select nspname from pg_namespace union select extname from pg_extension order by 1")


def test_pgvector_stays_in_a_users_database_until_the_last_process_has_left(owner, theirs):
    before = contents(theirs)
    (first, _), (killed, ours) = (owner("pgvector", STATELAB_POSTGRES_URL=theirs) for _ in range(2))
    query(ours, ITEMS)
    first.communicate()
    assert query(ours, NEAREST) == [("[5,1]",)]
    killed.kill()
    killed.wait()
    owner("postgres", STATELAB_POSTGRES_URL=theirs)[0].communicate()
    assert contents(theirs) == before


@pytest.mark.parametrize("schema", ["public", r'"Their, odd\ one"'])
def test_a_users_own_pgvector_is_used_and_kept(theirs, monkeypatch, schema):
    query(theirs, f"create schema if not exists {schema}; create extension vector schema {schema}")
    query(theirs, f"create table {schema}.items as select 'theirs' as what")
    before = contents(theirs)
    monkeypatch.setenv("STATELAB_POSTGRES_URL", theirs)
    service = statelab.postgres(pgvector=True)
    query(service.url, ITEMS)
    assert query(service.url, NEAREST) == [("[5,1]",)]
    service.stop()
    assert (contents(theirs), query(theirs, f"table {schema}.items")) == (before, [("theirs",)])


def test_a_column_that_the_user_made_with_our_pgvector_survives(theirs, monkeypatch):
    monkeypatch.setenv("STATELAB_POSTGRES_URL", theirs)
    service = statelab.postgres(pgvector=True)
    query(theirs, "create table mine as select '[1]'::statelab_pgvector.vector as v")
    service.stop()
    assert query(theirs, "select v::text from mine") == [("[1]",)]


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("select 1", "administrator run CREATE"),
        ("create schema s; create extension vector schema s", "USAGE"),
    ],
)
def test_a_role_that_may_not_have_pgvector_is_told_what_to_ask_for(theirs, monkeypatch, setup, expected):
    parts, role = urlsplit(theirs), f"role_{uuid4().hex}"
    query(theirs, f"create role {role} login password '{parts.password}'")
    query(theirs, f"grant create on database {parts.path[1:]} to {role}; {setup}")
    before = contents(theirs)
    monkeypatch.setenv("STATELAB_POSTGRES_URL", theirs.replace("//statelab:", f"//{role}:"))
    with pytest.raises(StatelabError, match=expected) as error:
        statelab.postgres(pgvector=True)
    assert parts.password not in str(error.value)
    assert contents(theirs) == before


def test_a_users_server_without_pgvector(owner, tmp_path, monkeypatch):
    _, url = owner("postgres", PATH=str(tmp_path))  # conda-forge's, installed alone
    before = contents(url)
    monkeypatch.setenv("STATELAB_POSTGRES_URL", url)
    with pytest.raises(StatelabError, match="Install pgvector on that server"):
        statelab.postgres(pgvector=True)
    assert contents(url) == before
