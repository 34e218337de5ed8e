"""The doctor's checks. doctor.py runs each as: python -m statelab.course.checks NAME RESULT_FILE true|false

A check takes `fetch`, and returns what it found or raises StatelabError with a fix. Each does its own
imports, because a failed import is one of the things that it looks for.
"""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from ast import literal_eval
from collections.abc import Callable
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from statelab.database.secrets import REDACTED, Redactor
from statelab.errors import StatelabError
from statelab.words import counted

REINSTALL = "Install statelab again in a new environment, or run `uv sync --reinstall` in its checkout."
_FETCH = "Run `statelab doctor --fetch` with a network, or let the first lesson that needs it do so."
_OFFLINE = "or unset STATELAB_MODEL to use the offline model."
_PGVECTOR_VERSION = (
    "SELECT extversion, '[3,4]'::vector <-> '[0,0]' FROM pg_extension WHERE extname = 'vector'"
)
_WIDGETS, _WIDGETS_MAJOR = "@jupyter-widgets/jupyterlab-manager", "5"  # the version for ipywidgets 8


class _NotDownloaded(StatelabError):
    """Something that statelab would download on first use."""


def last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2]


def without_secrets(text: str) -> str:
    """One printable line, with no key or password. Errors may quote a part of a password that has / or @ in it."""
    hidden = {os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "PGPASSWORD")}
    for name in ("STATELAB_POSTGRES_URL", "STATELAB_REDIS_URL", "OPENAI_BASE_URL"):
        for pattern in (r"://[^:]*:(.+)@", r"(?i)(?:password|key|token)=([^&\s]+)"):
            for secret in re.findall(pattern, os.environ.get(name, "")):
                hidden |= {secret, unquote(secret), *re.split(r"[@/:?#,]", secret)}
    for secret in sorted(hidden - {""}, key=len, reverse=True):
        pattern = re.escape(secret) if len(secret) > 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, REDACTED, text)
    return "".join(c if c.isprintable() else "?" for c in " ".join(Redactor().text(text).split()))


def _python(fetch: bool) -> str:
    from packaging.specifiers import SpecifierSet

    wanted, version = metadata.metadata("statelab")["Requires-Python"], platform.python_version()
    if not SpecifierSet(wanted).contains(version.rstrip("+"), prereleases=True):
        raise StatelabError(version, f"Install statelab under a Python that is {wanted}.")
    return f"{version} at {sys.executable}"


def _packages(fetch: bool) -> str:
    """The versions of statelab's direct and indirect dependencies."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    problems: dict[str, str] = {}
    seen = [("statelab", "")]
    for package, extra in seen:  # the loop adds each dependency to this list
        for need in map(Requirement, metadata.requires(package) or ()):
            if need.marker and not need.marker.evaluate({"extra": extra}):
                continue
            name = canonicalize_name(need.name)
            spec = f"{name}{need.specifier}"
            try:
                version = metadata.version(name)
            except metadata.PackageNotFoundError:
                problems.setdefault(spec, f"{name} is not installed")
                continue
            if not need.specifier.contains(version, prereleases=True):
                problems.setdefault(spec, f"{name} is {version}, but {package} needs {need.specifier}")
            seen += [(name, each) for each in ("", *need.extras) if (name, each) not in seen]
    if problems:
        wanted = " ".join(f'"{need}"' for need in problems)
        fix = f"Run `uv sync` in statelab's checkout, or in this environment: python -m pip install {wanted}"
        raise StatelabError("; ".join(dict.fromkeys(problems.values())), fix)
    main = [f"{name} {metadata.version(name)}" for name in ("statelab", "langchain", "langgraph", "agno")]
    return f"{', '.join(main)} and {len(dict(seen)) - len(main)} others"


def _frameworks(fetch: bool) -> str:
    """A package of the right version may still fail to load, and a firewall may close loopback."""
    checkpointers = ["langgraph.checkpoint.postgres", "langgraph.checkpoint.sqlite"]
    for module in ["agno.os", *checkpointers, "matplotlib.figure", "pandas"]:
        import_module(module)
    from langchain.agents import create_agent
    from openai import APIError

    from statelab.endpoint.chat_model import chat_model
    from statelab.strategies.tokens import o200k

    os.environ["STATELAB_MODEL"] = ""
    try:
        state = create_agent(chat_model()).invoke({"messages": [{"role": "user", "content": "I am Bob."}]})
    except APIError as error:
        raise StatelabError(
            f"The offline model cannot be reached on 127.0.0.1 ({type(error).__name__}).",
            "Let Python through the firewall or security software, on loopback.",
        ) from None
    return f"they load, and an agent got {o200k(state['messages'][-1].text)} tokens from the offline model"


def _kernel(fetch: bool) -> str:
    from jupyter_client.manager import KernelManager

    manager, printed = KernelManager(kernel_name="python3"), list[str]()
    place = manager.kernel_spec.resource_dir if manager.kernel_spec else ""
    fix = (
        f"Correct or remove the kernel in {place}, and in this environment run: "
        "python -m ipykernel install --sys-prefix"
    )
    with tempfile.TemporaryFile() as log, ExitStack() as stack:
        try:
            manager.start_kernel(stdout=log, stderr=log, cwd=os.sep)
            stack.callback(manager.shutdown_kernel, now=True)
            client = manager.client()
            client.start_channels()
            stack.callback(client.stop_channels)
            client.wait_for_ready(timeout=90)
            reply = client.execute_interactive(
                "import statelab, sys; print(ascii(sys.prefix))",
                store_history=False,
                timeout=60,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )["content"]
        except (OSError, RuntimeError) as error:
            raise StatelabError(f"It did not start: {last_line(log) or error}", fix) from None
    if reply["status"] != "ok":
        raise StatelabError(f"It cannot import statelab: {reply.get('evalue')}", fix)
    prefix = literal_eval("".join(printed).splitlines()[-1])
    if Path(prefix).resolve() != Path(sys.prefix).resolve():
        raise StatelabError(f"It runs the Python in {prefix}, and not the one in {sys.prefix}.", fix)
    return f"python3, from {place}, ran a cell"


def _widgets(fetch: bool) -> str:
    """Widgets need both the Python package and JupyterLab's extension."""
    import ipywidgets
    from jupyter_core.paths import jupyter_path
    from jupyterlab.commands import get_app_dir
    from jupyterlab_server.config import get_federated_extensions, get_page_config

    ipywidgets.IntSlider().close()
    if not Path(app := get_app_dir(), "static", "index.html").exists():
        raise StatelabError(
            f"JupyterLab's pages are not in {app}.", f"Unset JUPYTERLAB_DIR if it is set. {REINSTALL}"
        )
    folders = jupyter_path("labextensions")
    if not (extension := get_federated_extensions(folders).get(_WIDGETS)):
        raise StatelabError(f"JupyterLab lacks the extension {_WIDGETS}.", REINSTALL)
    found = f"ipywidgets {ipywidgets.__version__}, with JupyterLab's extension {extension['version']}"
    if extension["version"].split(".")[0] != _WIDGETS_MAJOR:
        fix = f"Remove {extension['ext_path']}, so that JupyterLab finds version {_WIDGETS_MAJOR} of the extension."
        raise StatelabError(found, fix)
    if _WIDGETS in get_page_config(folders)["disabledExtensions"]:
        raise StatelabError(f"{_WIDGETS} is disabled.", f"Run: jupyter labextension enable {_WIDGETS}")
    return found


def _require_writable(folder: Path, variable: str) -> None:
    """The folder need not exist yet. `variable` is the setting that moves it."""
    try:
        nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        fix = f"Set {variable} to a folder that you may write in."
        raise StatelabError(f"Cannot write in {folder} ({error.strerror}).", fix) from None


def _database(fetch: bool) -> str:
    from statelab import paths
    from statelab.database.connection import opened

    _require_writable(home := paths.home(), "STATELAB_HOME")
    if not (path := home / "runs.duckdb").exists():
        return f"none yet, and one can be made in {home}"
    with opened(home, patience=20) as db:
        [(count,)] = db.execute("SELECT count(*) FROM runs").fetchall()
    return f"{path} holds {counted(count, 'run')}"


def _require_program(name: str, fetch: bool) -> None:
    """Raise unless the program is installed, or is about to be fetched."""
    from statelab.services import programs

    program: programs.Program = getattr(programs, name)
    if not (programs.can_download(program) or programs.is_installed(program)):
        fix = (
            f"The lessons run without it, and say what they leave out. For that part, {program.alternative}."
        )
        raise _NotDownloaded(f"There is no {program.package} to download for Windows", fix)
    if not (fetch or programs.is_installed(program)):
        _require_writable(programs.prefix_of(program), "STATELAB_CACHE")
        raise _NotDownloaded(f"No {program.description} is on PATH or in the cache", _FETCH)


def _node(fetch: bool) -> str:
    from statelab.services.programs import NODE, find

    _require_program("NODE", fetch)
    done = subprocess.run([node := find(NODE), "-p", "process.versions.node"], capture_output=True, text=True)
    if done.returncode:
        fix = f"Unset NODE_OPTIONS if it is set, or {NODE.alternative}."
        raise StatelabError(f"{node} cannot run a program: {done.stderr[:300]}", fix)
    return f"{done.stdout.strip()} at {node}"


def _npm_packages(fetch: bool) -> str:
    from statelab.services import node
    from statelab.services.programs import NODE, is_installed

    folder = node.folder_of_packages()
    if not fetch:
        has_node = is_installed(NODE)
        if not node.has_packages():
            if has_node:
                node.find_npm()  # raises if there is none
            _require_writable(folder, "STATELAB_CACHE")
            raise _NotDownloaded("The AI SDK and the desk's other packages are not in the cache", _FETCH)
        if not has_node:
            raise _NotDownloaded(f"They are in {folder}, but there is no Node to run them", _FETCH)
    node.packages()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            pinned = json.loads((folder / "package.json").read_bytes())["dependencies"]
            script = Path(scratch, "trial.ts")
            script.write_text(f"for (const name of {json.dumps(list(pinned))}) await import(name as string);")
            node.run(script, {}, timeout=90)
        except (StatelabError, OSError, ValueError) as error:
            fix = f"If the Node check is ok, delete {folder} and run `statelab doctor --fetch`."
            raise StatelabError(f"They do not load. {error}", fix) from None
    return ", ".join(f"{name} {version}" for name, version in pinned.items())


def _server(variable: str, program: str, fetch: bool, version: Callable[[], str]) -> str:
    """`version` gets the server as a lesson would, and queries it. It is cleaned up when this process ends."""
    if not os.environ.get(variable, "").strip():
        _require_program(program, fetch)
        return f"{version()}: a private server started and answered"
    try:
        return f"{version()} at {variable}"
    except (ImportError, StatelabError):
        raise
    except Exception as error:
        from statelab.services.servers import fix_for_url

        raise StatelabError(f"{type(error).__name__}: {error}", fix_for_url(variable)) from None


def _postgres(fetch: bool, pgvector: bool = False) -> str:
    def version() -> str:
        import psycopg

        from statelab.services.servers import postgres

        query = _PGVECTOR_VERSION if pgvector else "SHOW server_version"
        with psycopg.connect(postgres(pgvector=pgvector).url, connect_timeout=10) as db:
            return str(db.execute(query).fetchall()[0][0])

    return _server("STATELAB_POSTGRES_URL", "PGVECTOR" if pgvector else "POSTGRES", fetch, version)


def _redis(fetch: bool) -> str:
    def version() -> str:
        from redis import Redis

        from statelab.services.servers import redis

        with Redis.from_url(redis().url, socket_timeout=10) as client:
            # A write, because a read-only replica would answer a ping.
            client.set(f"statelab:doctor:{os.getpid()}", "", px=1)
            return str(client.info("server")["redis_version"])

    return _server("STATELAB_REDIS_URL", "REDIS", fetch, version)


def _model(fetch: bool) -> str:
    """This makes only free requests, and never calls the model."""
    from statelab.endpoint.protocol import ApiError
    from statelab.endpoint.provider import chosen_provider

    if not (provider := chosen_provider()):
        return "the offline model, since STATELAB_MODEL is not set"
    name, fix = provider.model, f"Check OPENAI_BASE_URL, which usually ends in /v1, {_OFFLINE}"
    try:
        offered = sorted(str(model["id"]) for model in provider.call("GET", "models")["data"] or ())
    except ApiError as refusal:
        if refusal.status in (401, 403):  # chosen_provider has already raised if the key is wrong
            return f"{name}, unconfirmed: its provider answers, but this key may not list models"
        raise StatelabError(f"The provider of {name} did not list its models: {refusal}", fix) from None
    except (KeyError, TypeError):
        raise StatelabError(f"The provider of {name} did not answer as OpenAI's API does.", fix) from None
    if not {name, f"{name}:latest", f"models/{name}"} & set(offered):  # as Ollama and Gemini list them
        near = ", ".join(get_close_matches(name, offered, n=5, cutoff=0))
        fix = f"Set STATELAB_MODEL to one that it lists ({near})" if near else "Load the model on that server"
        raise StatelabError(f"The provider does not list {name}.", f"{fix}, {_OFFLINE}")
    note = "" if provider.keeps_state() else "; cells that need the Responses API will use the offline model"
    return f"{name} is listed by its provider{note}"


CHECKS: dict[str, Callable[[bool], str]] = {
    "Python": _python,
    "Packages": _packages,
    "Frameworks": _frameworks,
    "Kernel": _kernel,
    "Widgets": _widgets,
    "Database": _database,
    "Node": _node,
    "npm packages": _npm_packages,
    "Postgres": _postgres,
    "pgvector": partial(_postgres, pgvector=True),
    "Redis": _redis,
    "Model": _model,
}


def _main(name: str, result: str, fetch: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped at exit
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # `statelab lab` sets this too
    try:
        row = ["ok", CHECKS[name](json.loads(fetch)), ""]
    except _NotDownloaded as error:
        row = ["missing", error.problem, error.fix]
    except StatelabError as error:
        row = ["broken", error.problem, error.fix or "Correct that, and run `statelab doctor` again."]
    except Exception as error:
        row = ["broken", f"{type(error).__name__}: {error}", REINSTALL]
    Path(result).write_text(json.dumps([row[0], *map(without_secrets, row[1:])]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
