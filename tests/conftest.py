import os
import shutil
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run the browser, install and system-call tests"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test marked `alone` fills the machine, so the other xdist workers wait while it runs."""
    if not (worker := os.environ.get("PYTEST_XDIST_WORKER")):
        return (yield)
    shared, alone = Path(item.config.option.basetemp).parent, "alone" in item.keywords
    workers = [f"gw{n}" for n in range(int(os.environ["PYTEST_XDIST_WORKER_COUNT"]))] if alone else [worker]
    with ExitStack() as held:
        with FileLock(shared / "gate.lock"):
            for name in workers:
                held.enter_context(FileLock(shared / f"{name}.lock"))
        return (yield)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a store of its own, and cannot reach a real model or a tracing service by accident."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "LANGSMITH_", "LANGCHAIN_", "AGNO_")) or name in (
            "STATELAB_MODEL",
            "STATELAB_POSTGRES_URL",
            "STATELAB_REDIS_URL",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("STATELAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module", autouse=True)
def own_servers():
    """A process has one Postgres, so without this a module would find the tables of whichever ran before it."""
    yield
    if servers := sys.modules.get("statelab.services.servers"):
        for service in list(servers._running.values()):
            service.stop()


@pytest.fixture(scope="session")
def need():
    """Skip for want of something, except in CI, where nothing is skipped."""

    def need(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
        return found

    return need


@pytest.fixture(scope="session")
def public(need):
    """The path of a file of public data."""

    def public(name):
        path = Path(os.environ.get("STATELAB_DATA", "no-data"), name)
        need(path.exists(), f"{name} in the folder that STATELAB_DATA names")
        return path

    return public


@pytest.fixture(scope="session")
def programs():
    """Installed beforehand, so that a test sees only what a lesson does once they are there."""
    from statelab.services import node
    from statelab.services.programs import PGVECTOR, POSTGRES, REDIS, find

    find(POSTGRES), find(PGVECTOR), find(REDIS), node.packages()


@pytest.fixture(scope="session")
def chromium(need):
    return need(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium on PATH")


@pytest.fixture
def mock_server():
    """Start a loopback server whose `answer(request)` returns a status, a body and perhaps headers.

    Gives its URL and its hits.
    """
    servers = []

    def start(answer):
        hits = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                hits.append(self)
                status, body, *headers = answer(self)
                self.send_response(status)
                for name, value in dict(*headers).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *args):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", hits

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
