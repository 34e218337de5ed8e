"""The doctor: each test causes a real failure, and looks for its fix in the doctor's report."""

import ast
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import annotated_doc
import duckdb
import lazy_loader
import psutil
import psycopg
import pytest
import shellingham
import typer

import statelab
from statelab import paths
from statelab.course import doctor
from statelab.course.doctor import check, examine
from statelab.readers.public import DATA_SETS
from statelab.services import node, programs

DOWNLOADED = ["Node", "npm packages", "Postgres", "pgvector", "Redis"]
FETCHED = [name for name in DOWNLOADED if name != "Redis" or programs.can_download(programs.REDIS)]
GUARD = Path(__file__).parent / "guard"
WIDGETS = "@jupyter-widgets/jupyterlab-manager"
NO_INSTALLER = "import os; open(os.environ['ASKED_TO_INSTALL'], 'w'); raise ImportError('no installer')"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def broken(name, found, fix, fetch=False):
    result = check(name, fetch)
    assert result.status == "broken", result
    assert re.search(found, result.found) and re.search(fix, result.mend), result
    return result


@pytest.fixture
def shadow(tmp_path, monkeypatch):
    """Puts a file where every Python that is started finds it before what is installed."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "shadow"), str(GUARD)]))
    monkeypatch.setenv("NETWORK_GUARD_LOG", str(tmp_path / "network.log"))
    monkeypatch.setenv("ASKED_TO_INSTALL", str(tmp_path / "asked"))
    return lambda name, text: write(tmp_path / "shadow" / name, text)


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no programs. Gives its empty cache, which Postgres's unprivileged user can read."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.setenv("STATELAB_CACHE", folder)
        yield Path(folder)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_new_machine_is_examined_without_a_download_or_a_trace(bare, shadow, home, tmp_path):
    shadow("rattler.py", NO_INSTALLER)
    before = psutil.Process().children(recursive=True)
    checks = list(examine())
    assert {c.name: c.status for c in checks if c.status != "ok"} == dict.fromkeys(DOWNLOADED, "missing"), (
        checks
    )
    assert [c.name for c in checks if c.mend] == DOWNLOADED
    assert [c.name for c in checks if "doctor --fetch" in c.mend] == FETCHED
    assert set((tmp_path / "network.log").read_text().splitlines()) == {"guarding"}
    assert not (list(bare.iterdir()) or home.exists() or (tmp_path / "asked").exists())
    assert psutil.Process().children(recursive=True) == before


def test_an_unsupported_python(shadow):
    shadow("statelab-9.dist-info/METADATA", "Name: statelab\nVersion: 9\nRequires-Python: >=4\n")
    broken("Python", r"^3\.", ">=4")


def test_packages_that_are_absent_or_of_the_wrong_version(shadow):
    shadow("langgraph-0.2.0.dist-info/METADATA", "Name: langgraph\nVersion: 0.2.0\nRequires-Dist: gone>=2\n")
    shadow("pydantic-1.0.dist-info/METADATA", "Name: pydantic\nVersion: 1.0\n")  # needed only indirectly
    found = broken("Packages", "langgraph is 0.2.0, but statelab needs", r'pip install .*"gone>=2"').found
    assert "gone is not installed" in found and "pydantic is 1.0" in found


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import gone", "No module named 'gone'"),
        ("raise SystemExit('too old')", "status 1. too old"),
        ("import os; os._exit(9)", "died with status 9"),
    ],
)
def test_dependencies_that_do_not_load_fail_only_their_own_checks(shadow, bare, code, found):
    for module in ("agno", "jupyter_client", "ipywidgets", "duckdb", "filelock", "platformdirs", "httpx2"):
        shadow(f"{module}.py", code)
    python, packages, *rest = examine()
    assert (python.status, packages.status, len(rest)) == ("ok", "ok", 10)
    assert all(c.status == "broken" and found in c.found and "uv sync" in c.mend for c in rest), rest


def test_the_doctor_starts_with_no_dependency_but_typer_and_lazy_loader(tmp_path):
    for module in (statelab, lazy_loader, typer, annotated_doc, shellingham):  # Typer imports the last two
        shutil.copytree(Path(module.__file__).parent, tmp_path / module.__name__)
    program = f"import sys; sys.path.append({str(tmp_path)!r}); import statelab.cli, {doctor.__name__}"
    subprocess.run([sys.executable, "-I", "-S", "-c", program], check=True)


def test_a_check_that_hangs_is_stopped(shadow, monkeypatch):
    shadow("ipywidgets.py", "import time; time.sleep(600)")
    monkeypatch.setattr(doctor, "_TIMEOUT", 1)
    broken("Widgets", "had not ended after 1 s", "Try again")


def test_a_firewall_that_closes_loopback(shadow):
    refusing = """if True:
        import sys
        def firewall(event, args):
            if event == "socket.connect":
                raise PermissionError
        sys.addaudithook(firewall)"""
    shadow("sitecustomize.py", refusing)
    broken("Frameworks", "cannot be reached on 127.0.0.1", "firewall")


def kernel_in(folder, *argv, **environment):
    spec = {
        "argv": [*argv, "-f", "{connection_file}"],
        "display_name": "",
        "language": "python",
        "env": environment,
    }
    write(folder / "kernels/python3/kernel.json", json.dumps(spec))


def test_a_users_own_kernel_is_ignored_as_the_lab_ignores_it(tmp_path, monkeypatch):
    kernel_in(tmp_path, str(tmp_path / "deleted-python"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "0")
    assert check("Kernel").status == "ok"


@pytest.mark.parametrize(
    ("before", "found"),
    [
        ("sys.exit('no ipykernel here')", "did not start: no ipykernel here"),
        ("sys.modules['statelab'] = None", "cannot import statelab"),
        ("sys.prefix = 'elsewhere'", "runs the Python in elsewhere"),
        (None, "did not start"),
    ],
)
def test_a_kernel_that_is_not_ours(tmp_path, monkeypatch, before, found):
    program = f"import sys; from ipykernel import kernelapp; {before}; kernelapp.launch_new_instance()"
    kernel_in(tmp_path, sys.executable if before else str(tmp_path / "deleted-python"), "-c", program)
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    assert str(tmp_path) in broken("Kernel", found, "ipykernel install --sys-prefix").mend


def test_widgets_that_are_disabled(tmp_path, monkeypatch):
    write(tmp_path / "labconfig/page_config.json", json.dumps({"disabledExtensions": {WIDGETS: True}}))
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path))
    broken("Widgets", "is disabled", f"jupyter labextension enable {WIDGETS}")


def test_an_old_widgets_extension_that_hides_ours(tmp_path, monkeypatch):
    old = {"name": WIDGETS, "version": "3.1.0", "jupyterlab": {}}
    write(tmp_path / "labextensions" / WIDGETS / "package.json", json.dumps(old))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    broken("Widgets", r"extension 3\.1\.0", f"Remove {re.escape(str(tmp_path))}")


def test_jupyterlab_without_its_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTERLAB_DIR", str(tmp_path))
    broken("Widgets", "pages are not in", "Unset JUPYTERLAB_DIR")


def test_a_database_that_is_sound_and_then_held_open(home):
    statelab.sql("select 1")
    assert check("Database").found.endswith("holds 0 runs")
    with duckdb.connect(home / "runs.duckdb"):
        broken("Database", "held open", "^Close that connection")


def test_a_damaged_database_is_left_as_it_is(home):
    database = write(home / "runs.duckdb", "not a database" * 999)
    broken("Database", "is damaged", "^Restore a copy, or move it away")
    assert database.read_text() == "not a database" * 999


def test_a_database_from_a_newer_release(home):
    statelab.sql("select 1")
    with duckdb.connect(home / "runs.duckdb") as db:
        db.execute("insert into raw.version values (999)")
    broken("Database", "newer statelab", "^Upgrade")


@pytest.mark.parametrize("name", ["Database", *FETCHED])
def test_a_folder_that_cannot_be_written(bare, tmp_path, monkeypatch, name):
    variable = "STATELAB_HOME" if name == "Database" else "STATELAB_CACHE"
    monkeypatch.setenv(variable, str(write(tmp_path / "a file", "") / "folder"))
    broken(name, "Cannot write in", f"Set {variable}")


@pytest.mark.parametrize(
    ("name", "program"),
    [("Node", "NODE"), ("Postgres", "POSTGRES"), ("pgvector", "PGVECTOR"), ("Redis", "REDIS")],
)
def test_a_download_that_has_been_damaged(bare, name, program):
    if name not in FETCHED:
        pytest.skip("there is none to download for Windows")
    write(programs.prefix_of(getattr(programs, program)) / ".complete", "")
    broken(name, "does not run", "^Delete the folder")


@pytest.mark.parametrize("fetch", [False, True])
def test_windows_without_redis_is_not_broken_and_is_not_told_to_fetch_it(bare, shadow, fetch):
    windows = "from statelab.services import programs as p; p.sys = type('sys', (), {'platform': 'win32'})"
    shadow("sitecustomize.py", windows)
    shadow("rattler.py", NO_INSTALLER)
    result = check("Redis", fetch)
    assert (result.status, result.found) == ("missing", "There is no redis-server to download for Windows")
    assert "STATELAB_REDIS_URL" in result.mend and "--fetch" not in result.mend


def test_a_fetch_that_fails(bare, shadow, capfd):
    shadow("rattler.py", NO_INSTALLER)
    broken("Node", "could not be installed", "^Try again with a network, or install Node", fetch=True)
    printed = capfd.readouterr()
    assert (printed.out, "Downloading" in printed.err) == ("", True)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_a_node_that_is_too_old_or_has_no_npm(bare, tmp_path):
    write(tmp_path / "bin/node", "#!/bin/sh\necho v20.1.0\n").chmod(0o755)
    assert check("Node").status == "missing"
    write(tmp_path / "bin/node", "#!/bin/sh\necho v24.0.0\n")
    broken("npm packages", "no npm", "^Install npm")


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("Postgres", "postgresql://me:hunter2@127.0.0.1:{}/db"),
        ("Postgres", "postgresql://127.0.0.1:hunter/2@127.0.0.1:{}/db"),  # the password is read as a port
        ("Postgres", "postgresql://me:hunter%zz@127.0.0.1:{}/db"),
        ("pgvector", "host=127.0.0.1 port={} password=hunter2"),
        ("Redis", "redis://:hunter2@127.0.0.1:{}"),
        ("Redis", "http://:hunter2@127.0.0.1:{}"),
    ],
)
def test_a_url_that_leads_nowhere(monkeypatch, closed_port, capfd, name, url):
    variable = "STATELAB_REDIS_URL" if name == "Redis" else "STATELAB_POSTGRES_URL"
    monkeypatch.setenv(variable, url.format(closed_port))
    result = broken(name, variable, f"correct {variable}.*or unset it")
    assert "hunter" not in f"{result}{capfd.readouterr()}"


def listing(*names):
    return 200, json.dumps({"data": [{"id": name} for name in names]}).encode()


@pytest.mark.parametrize(
    ("answer", "status", "expected"),
    [
        (listing("other", "tiny"), "ok", "tiny is listed"),
        (listing("tiny:latest"), "ok", "tiny is listed"),
        ((403, b"{}"), "ok", "may not list models"),
        (listing("tinny"), "broken", "Set STATELAB_MODEL to one that it lists (tinny)"),
        (listing(), "broken", "Load the model"),
        ((401, b"hunter2 is wrong"), "broken", "Set a valid one"),
        ((404, b"no such page"), "broken", "ends in /v1"),
        ((200, b"<html>"), "broken", "ends in /v1"),
        ((200, b"[]"), "broken", "ends in /v1"),
        ((500, b"\x1b[2J you sent swordfish"), "broken", "?[2J you sent [redacted]"),
    ],
)
def test_the_chosen_model_is_looked_for_and_never_called(monkeypatch, mock_server, answer, status, expected):
    url, hits = mock_server(lambda request: answer)
    monkeypatch.setenv("STATELAB_MODEL", "tiny")
    monkeypatch.setenv("OPENAI_BASE_URL", url.replace("//", "//me:swordfish@"))
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    result = check("Model")
    assert result.status == status and expected in result.found + result.mend, result
    assert not re.search("hunter2|swordfish", str(result))
    assert {hit.command for hit in hits} == {"GET"}


def test_a_model_without_a_key_or_a_server(monkeypatch, closed_port):
    monkeypatch.setenv("STATELAB_MODEL", "tiny")
    broken("Model", "OPENAI_API_KEY is not set", "^Set it")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed_port}/v1")
    broken("Model", "cannot be reached", "^Check OPENAI_BASE_URL")


def test_no_lesson_needs_a_public_data_set_or_the_compiler():
    """So a fetch can leave them out. Prose and comments may name them."""
    for path in paths.bundled("notebooks").glob("*/*.py"):
        for part in ast.walk(ast.parse(path.read_bytes())):
            assert not (isinstance(part, ast.Constant) and part.value in DATA_SETS), path
            assert not (isinstance(part, ast.keyword) and part.arg == "dev"), path


@pytest.mark.slow
def test_a_users_own_servers_are_tried_and_left_as_they_were(monkeypatch, request):
    postgres, redis = statelab.postgres(pgvector=True).url, statelab.redis().url
    request.getfixturevalue("bare")
    monkeypatch.setenv("STATELAB_POSTGRES_URL", postgres)
    monkeypatch.setenv("STATELAB_REDIS_URL", redis)
    with psycopg.connect(postgres, autocommit=True) as db:
        before = db.execute("select nspname from pg_namespace").fetchall()
        for name in ("Postgres", "pgvector", "Redis"):
            assert re.fullmatch(r"\d.* at STATELAB_\w+_URL", check(name).found)
        assert db.execute("select nspname from pg_namespace").fetchall() == before

    monkeypatch.setenv("STATELAB_POSTGRES_URL", postgres.replace(urlsplit(postgres).password, "hunter2"))
    assert "hunter2" not in str(broken("Postgres", "authentication failed", "correct STATELAB_POSTGRES_URL"))


@pytest.mark.slow
def test_after_a_fetch_nothing_is_downloaded(bare, shadow, tmp_path, monkeypatch):
    with monkeypatch.context() as online:
        online.delenv("NETWORK_GUARD_LOG")
        fetched = list(examine(fetch=True))
    assert "\n".join(str(c) for c in fetched if c.status != "ok") == ""
    assert [c.name for c in fetched] == list(doctor.CHECKS)

    shadow("rattler.py", NO_INSTALLER)
    for npm in programs.find(programs.NODE).parent.glob("npm*"):
        npm.unlink()
    monkeypatch.setenv("NODE_OPTIONS", f"--require {json.dumps(str(GUARD / 'node.cjs'), ensure_ascii=False)}")
    lesson = """if True:
        import statelab
        statelab.postgres(pgvector=True), statelab.redis()
        print(statelab.drill("ai-sdk", ["recall"]).outcome.item())"""
    done = subprocess.run([sys.executable, "-c", lesson], capture_output=True, text=True)
    assert done.stdout == "passed\n", done.stderr
    assert set((tmp_path / "network.log").read_text().splitlines()) == {"guarding", "guarding node"}
    assert not (tmp_path / "asked").exists()

    # The fixes that need a real Node.
    (node.packages() / "node_modules/zod").rename(bare / "zod")
    broken("npm packages", "zod", f"delete {re.escape(str(node.packages()))}")
    monkeypatch.setenv("NODE_OPTIONS", "--require ./absent.cjs")
    broken("Node", "cannot run a program", "Unset NODE_OPTIONS")

    # A server that lacks the extension: conda-forge's Postgres, installed alone.
    owner = "import statelab, sys; print(statelab.postgres().url, flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", owner], **pipes) as server:
        monkeypatch.setenv("STATELAB_POSTGRES_URL", server.stdout.readline().strip())
        broken("pgvector", "Cannot use pgvector", "^Install pgvector on that server")
