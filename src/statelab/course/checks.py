"""The doctor's checks: python -m statelab.course.checks NAME [--fetch]

Each imports what it needs as it runs, since that may be the very thing that is broken.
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
from typing import Literal, NamedTuple
from urllib.parse import unquote

from statelab.database.secrets import REDACTED, Redactor
from statelab.errors import StatelabError

Status = Literal["ok", "missing", "broken"]
VERDICT = "verdict: "  # starts the line of JSON that a check ends with
REINSTALL = "Install statelab again in a new environment, or run `uv sync --reinstall` in its checkout."
_FETCH = "Run `statelab doctor --fetch` with a network, or let the first lesson that needs it do so."
_OFFLINE = "or unset STATELAB_MODEL to use the offline model."
# A StatelabError says what was wrong and then, in a sentence that starts with one of these, what to do.
_ADVICE = re.compile(
    r"(?:(?<=\.) |\n)(?=(?:Check|Close|Delete|Grant|Have|Install|Move|Paste|Restore|Set|Try|Upgrade|You can) )"
)
_WIDGETS, _WIDGETS_MAJOR = "@jupyter-widgets/jupyterlab-manager", "5"  # the one that draws ipywidgets 8


class Verdict(NamedTuple):
    status: Status
    found: str
    mend: str = ""


def scrubbed(text: str) -> str:
    """One printable line, with no key or password. A URL with a stray / or @ gets its password quoted in pieces."""
    hidden = {os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "PGPASSWORD")}
    for name in ("STATELAB_POSTGRES_URL", "STATELAB_REDIS_URL", "OPENAI_BASE_URL"):
        for pattern in (r"://[^:]*:(.+)@", r"(?i)(?:password|key|token)=([^&\s]+)"):
            for secret in re.findall(pattern, os.environ.get(name, "")):
                hidden |= {secret, unquote(secret), *re.split(r"[@/:?#,]", secret)}
    for secret in sorted(hidden - {""}, key=len, reverse=True):
        pattern = re.escape(secret) if len(secret) > 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, REDACTED, text)
    return "".join(c if c.isprintable() else "?" for c in " ".join(Redactor().text(text).split()))


def _python(fetch: bool) -> Verdict:
    from packaging.specifiers import SpecifierSet

    wanted, version = metadata.metadata("statelab")["Requires-Python"], platform.python_version()
    if not SpecifierSet(wanted).contains(version.rstrip("+"), prereleases=True):
        return Verdict("broken", version, f"Install statelab under a Python that is {wanted}.")
    return Verdict("ok", f"{version} at {sys.executable}")


def _packages(fetch: bool) -> Verdict:
    """All that statelab requires, and all that those require."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    faults: dict[str, str] = {}
    seen = [("statelab", "")]
    for package, extra in seen:  # it grows as it is read
        for need in map(Requirement, metadata.requires(package) or ()):
            if need.marker and not need.marker.evaluate({"extra": extra}):
                continue
            name = canonicalize_name(need.name)
            try:
                version = metadata.version(name)
            except metadata.PackageNotFoundError:
                faults.setdefault(f"{name}{need.specifier}", f"{name} is not installed")
                continue
            if not need.specifier.contains(version, prereleases=True):
                faults.setdefault(
                    f"{name}{need.specifier}", f"{name} is {version}, but {package} needs {need.specifier}"
                )
            seen += [(name, each) for each in ("", *need.extras) if (name, each) not in seen]
    if faults:
        wanted = " ".join(f'"{need}"' for need in faults)
        mend = f"Run `uv sync` in statelab's checkout, or in this environment: python -m pip install {wanted}"
        return Verdict("broken", "; ".join(dict.fromkeys(faults.values())), mend)
    main = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("statelab", "langchain", "langgraph", "agno")
    )
    return Verdict("ok", f"{main} and {len(dict(seen)) - 4} others")


def _frameworks(fetch: bool) -> Verdict:
    """A package of the right version may still fail to load, and a firewall may close loopback."""
    for module in (
        "agno.os",
        "langgraph.checkpoint.postgres",
        "langgraph.checkpoint.sqlite",
        "matplotlib.figure",
        "pandas",
    ):
        import_module(module)
    from langchain.agents import create_agent
    from openai import APIError

    from statelab.endpoint.chat_model import chat_model
    from statelab.strategies.tokens import o200k

    os.environ["STATELAB_MODEL"] = ""
    try:
        state = create_agent(chat_model()).invoke({"messages": [{"role": "user", "content": "I am Bob."}]})
    except APIError as error:
        return Verdict(
            "broken",
            f"The offline model cannot be reached on 127.0.0.1 ({type(error).__name__}).",
            "Let Python through the firewall or security software, on loopback.",
        )
    return Verdict(
        "ok", f"they load, and an agent got {o200k(state['messages'][-1].text)} tokens from the offline model"
    )


def _kernel(fetch: bool) -> Verdict:
    from jupyter_client.manager import KernelManager

    manager, said = KernelManager(kernel_name="python3"), list[str]()
    place = manager.kernel_spec.resource_dir if manager.kernel_spec else ""
    mend = (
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
                output_hook=lambda message: said.append(message["content"].get("text", "")),
            )["content"]
        except (OSError, RuntimeError) as error:
            log.seek(0)
            last = "".join(log.read().decode(errors="replace").strip().splitlines()[-1:])
            return Verdict("broken", f"It did not start: {last or error}", mend)
    if reply["status"] != "ok":
        return Verdict("broken", f"It cannot import statelab: {reply.get('evalue')}", mend)
    if Path(prefix := literal_eval("".join(said).splitlines()[-1])).resolve() != Path(sys.prefix).resolve():
        return Verdict("broken", f"It runs the Python in {prefix}, and not the one in {sys.prefix}.", mend)
    return Verdict("ok", f"python3, from {place}, ran a cell")


def _widgets(fetch: bool) -> Verdict:
    """Both halves: the kernel's, and the browser's as JupyterLab would serve it."""
    import ipywidgets
    from jupyter_core.paths import jupyter_path
    from jupyterlab.commands import get_app_dir
    from jupyterlab_server.config import get_federated_extensions, get_page_config

    ipywidgets.IntSlider().close()
    if not Path(app := get_app_dir(), "static", "index.html").exists():
        return Verdict(
            "broken",
            f"JupyterLab's pages are not in {app}.",
            f"Unset JUPYTERLAB_DIR if it is set. {REINSTALL}",
        )
    folders = jupyter_path("labextensions")
    if not (extension := get_federated_extensions(folders).get(_WIDGETS)):
        return Verdict("broken", f"JupyterLab lacks the extension {_WIDGETS}.", REINSTALL)
    found = f"ipywidgets {ipywidgets.__version__}, with JupyterLab's extension {extension['version']}"
    if extension["version"].split(".")[0] != _WIDGETS_MAJOR:
        mend = f"Remove {extension['ext_path']}, so that JupyterLab finds version {_WIDGETS_MAJOR} of the extension."
        return Verdict("broken", found, mend)
    if _WIDGETS in get_page_config(folders)["disabledExtensions"]:
        return Verdict("broken", f"{_WIDGETS} is disabled.", f"Run: jupyter labextension enable {_WIDGETS}")
    return Verdict("ok", found)


def _unwritable(folder: Path) -> str | None:
    """Why nothing can be put in the folder, which need not exist yet."""
    try:
        nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return f"Cannot write in {folder} ({error.strerror})."
    return None


def _store(fetch: bool) -> Verdict:
    from statelab import paths
    from statelab.database.connection import opened

    if why := _unwritable(home := paths.home()):
        return Verdict("broken", why, "Set STATELAB_HOME to a folder that you may write in.")
    if not (path := home / "runs.duckdb").exists():
        return Verdict("ok", f"none yet, and one can be made in {home}")
    with opened(home, patience=20) as db:
        [(count,)] = db.execute("SELECT count(*) FROM runs").fetchall()
    return Verdict("ok", f"{path} holds {count:,} run{'s' * (count != 1)}")


def _missing(what: str, folder: Path) -> Verdict:
    if why := _unwritable(folder):
        return Verdict("broken", f"{what}. {why}", "Set STATELAB_CACHE to a folder that you may write in.")
    return Verdict("missing", what, _FETCH)


def _lacking(name: str, fetch: bool) -> Verdict | None:
    """The verdict on a program that is not here, unless it is about to be fetched."""
    from statelab.services import programs

    program: programs.Program = getattr(programs, name)
    if fetch or programs.is_installed(program):
        return None
    extension = f" with {program.extension[0]}" if program.extension else ""
    what = f"No {program.package} {program.least}+{extension} is on PATH or in the cache"
    return _missing(what, programs.prefix_of(program))


def _node(fetch: bool) -> Verdict:
    from statelab.services.programs import NODE, find

    if verdict := _lacking("NODE", fetch):
        return verdict
    done = subprocess.run([node := find(NODE), "-p", "process.versions.node"], capture_output=True, text=True)
    if done.returncode:
        mend = f"Unset NODE_OPTIONS if it is set, or {NODE.otherwise}."
        return Verdict("broken", f"{node} cannot run a program: {done.stderr[:300]}", mend)
    return Verdict("ok", f"{done.stdout.strip()} at {node}")


def _npm_packages(fetch: bool) -> Verdict:
    from statelab.services import node
    from statelab.services.programs import NODE, is_installed

    folder = node.folder_of_packages()
    if not fetch:
        has_node = is_installed(NODE)
        if not node.has_packages():
            if has_node:
                node.find_npm()
            return _missing("The AI SDK and the desk's other packages are not in the cache", folder)
        if not has_node:
            return Verdict("missing", f"They are in {folder}, but there is no Node to run them", _FETCH)
    node.packages()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            pinned = json.loads((folder / "package.json").read_bytes())["dependencies"]
            script = Path(scratch, "trial.ts")
            script.write_text(
                f"for (const name of {json.dumps(list(pinned))} as string[]) await import(name);"
            )
            node.run(script, {}, timeout=90)
        except (StatelabError, OSError, ValueError) as error:
            mend = f"If Node itself is well, delete {folder} and run `statelab doctor --fetch`."
            return Verdict("broken", f"They do not load. {error}", mend)
    return Verdict("ok", ", ".join(f"{name} {version}" for name, version in pinned.items()))


def _server(variable: str, program: str, fetch: bool, version: Callable[[], str]) -> Verdict:
    """`version` gets the server as a lesson would, and asks it. It is stopped or tidied when this process ends."""
    if not os.environ.get(variable, "").strip():
        return _lacking(program, fetch) or Verdict(
            "ok", f"{version()}: a private server started and answered"
        )
    try:
        return Verdict("ok", f"{version()} at {variable}")
    except ImportError:
        raise
    except Exception as error:
        mend = f"Start that server, correct {variable} or its user's rights, or unset it to get a private server."
        return _failure(error, mend)


def _postgres(fetch: bool, pgvector: bool = False) -> Verdict:
    def version() -> str:
        import psycopg

        from statelab.services.servers import postgres

        query = "SHOW server_version"
        if pgvector:
            query = (
                "SELECT extversion, '[3,4]'::vector <-> '[0,0]' FROM pg_extension WHERE extname = 'vector'"
            )
        with psycopg.connect(postgres(pgvector=pgvector).url, connect_timeout=10) as db:
            return str(db.execute(query).fetchall()[0][0])

    return _server("STATELAB_POSTGRES_URL", "PGVECTOR" if pgvector else "POSTGRES", fetch, version)


def _redis(fetch: bool) -> Verdict:
    def version() -> str:
        from redis import Redis

        from statelab.services.servers import redis

        with Redis.from_url(redis().url, socket_timeout=10) as client:
            client.set(
                f"statelab:doctor:{os.getpid()}", "", px=1
            )  # a replica answers a ping, and refuses this
            return str(client.info("server")["redis_version"])

    return _server("STATELAB_REDIS_URL", "REDIS", fetch, version)


def _model(fetch: bool) -> Verdict:
    """Only requests that are free: the model itself is asked nothing."""
    from statelab.endpoint.protocol import Refusal
    from statelab.endpoint.provider import chosen_provider

    if not (provider := chosen_provider()):
        return Verdict("ok", "the offline model, since STATELAB_MODEL is not set")
    name, address = provider.model, f"Check OPENAI_BASE_URL, which usually ends in /v1, {_OFFLINE}"
    try:
        offered = sorted(str(model["id"]) for model in provider.call("GET", "models")["data"] or ())
    except Refusal as refusal:
        if refusal.status in (401, 403):  # chosen_provider has refused a key that is simply wrong
            return Verdict(
                "ok", f"{name}, unconfirmed: its provider answers, but this key may not list models"
            )
        return Verdict("broken", f"The provider of {name} did not list its models: {refusal}", address)
    except (KeyError, TypeError):
        return Verdict("broken", f"The provider of {name} did not answer as OpenAI's API does.", address)
    if not {name, f"{name}:latest", f"models/{name}"} & set(offered):  # as Ollama and Gemini list them
        near = ", ".join(get_close_matches(name, offered, n=5, cutoff=0))
        first = (
            f"Set STATELAB_MODEL to one that it lists ({near})" if near else "Load the model on that server"
        )
        return Verdict("broken", f"The provider does not list {name}.", f"{first}, {_OFFLINE}")
    fallback = (
        "" if provider.keeps_state() else "; cells that need the Responses API will use the offline model"
    )
    return Verdict("ok", f"{name} is listed by its provider{fallback}")


CHECKS: dict[str, Callable[[bool], Verdict]] = {
    "Python": _python,
    "Packages": _packages,
    "Frameworks": _frameworks,
    "Kernel": _kernel,
    "Widgets": _widgets,
    "Store": _store,
    "Node": _node,
    "npm packages": _npm_packages,
    "Postgres": _postgres,
    "pgvector": partial(_postgres, pgvector=True),
    "Redis": _redis,
    "Model": _model,
}


def _failure(error: Exception, mend: str) -> Verdict:
    if not isinstance(error, StatelabError):
        return Verdict("broken", f"{type(error).__name__}: {error}", mend)
    found, *advice = _ADVICE.split(str(error), maxsplit=1)
    return Verdict("broken", found.removesuffix(" Mend it, or unset it."), advice[0] if advice else mend)


def _main(name: str, *options: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was started is stopped
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # as `statelab lab` has it
    try:
        verdict = CHECKS[name]("--fetch" in options)
    except StatelabError as error:
        verdict = _failure(error, "Correct that, and run `statelab doctor` again.")
    except Exception as error:
        verdict = _failure(error, REINSTALL)
    print(f"\n{VERDICT}{json.dumps([verdict.status, scrubbed(verdict.found), scrubbed(verdict.mend)])}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
