"""Running TypeScript under Node, with the desk's packages installed in the cache."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, urlencode

from statelab import paths
from statelab.errors import StatelabError
from statelab.services.downloads import install_once, is_complete
from statelab.services.programs import NODE, find

_NPM_OPTIONS = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
_KEY_PREFIXES = ("OPENAI_", "AI_GATEWAY_", "VERCEL_")  # the AI SDK would use these keys by itself
_EXIT_WITH_PID = "setInterval(() => { try { process.kill(%d, 0) } catch { process.exit(1) } }, 500).unref()"


def command(script: str | os.PathLike[str]) -> list[str]:
    """The command that runs a .ts file, in any folder, as a module that can import the desk's packages."""
    if not os.path.isfile(script):
        raise StatelabError(f"There is no TypeScript file {os.fspath(script)!r}.", "Check its path.")
    hooks = Path(__file__).with_name("node_hooks.mjs").as_uri()
    where = urlencode({"manifest": (packages() / "package.json").as_uri()})
    return [str(find(NODE)), "--import", f"{hooks}?{where}", str(Path(script).absolute())]


def run(
    script: Path, settings: Mapping[str, str], timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    """Run a .ts file in its folder, with `settings` in its environment. A failure raises what Node reported."""
    node, *arguments = command(script)
    watch = f"data:text/javascript,{quote(_EXIT_WITH_PID % os.getpid())}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith((*_KEY_PREFIXES, "FORCE_COLOR"))}
    try:
        done = subprocess.run(
            [node, "--import", watch, *arguments],
            cwd=script.parent,
            env={**environment, **settings},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        problem = f"Node was still running after {timeout:g} s, and was stopped."
        raise StatelabError(problem, "Look for a loop or a request that never ends.") from None
    if done.returncode:
        report = (
            _without_library_lines(done.stderr, script.resolve().parent)
            or f"It exited with status {done.returncode}."
        )
        raise StatelabError(f"{done.stdout}Node failed:\n{report}")
    return done


def _without_library_lines(report: str, folder: Path) -> str:
    """Node's report of an error, without the lines that are about its own code or a package's."""
    report = report.replace(f"{folder.as_uri()}/", "").replace(f"{folder}{os.sep}", "")
    foreign = r".*(?:node_modules|node:|node_hooks\.mjs).*"
    report = re.sub(rf"(?m)^{foreign}:\d+\n.*\n[ \t]*\^+$|^ +at {foreign}$|^Node\.js v.*", "", report)
    return "\n".join([line[:300] for line in report.splitlines() if line.strip()][:15])


def folder_of_packages(dev: bool = False) -> Path:
    """Where the desk's packages are, or would be put. Each version of the lock file has its own folder."""
    key = hashlib.sha256((paths.bundled("notebooks") / "desk/package-lock.json").read_bytes()).hexdigest()
    return paths.cache().resolve() / "node" / (key[:16] + ("-dev" if dev else ""))


def has_packages() -> bool:
    return is_complete(folder_of_packages())


def packages(*, dev: bool = False) -> Path:
    """The folder that holds the desk's node_modules, installed on first use. `dev` adds the TypeScript compiler."""
    folder = folder_of_packages(dev)
    install_once(folder, lambda: _install(folder, dev))
    return folder


def find_npm() -> tuple[str, str]:
    """npm, and the PATH to run it with."""
    node = find(NODE)
    # npm runs on the first node on PATH, so ours goes first.
    search = os.pathsep.join([str(node.parent), os.environ.get("PATH", os.defpath)])
    if not (npm := shutil.which("npm", path=search)):
        raise StatelabError(
            f"There is no npm beside {node} or on PATH.", f"Install npm, or {NODE.alternative}."
        )
    return npm, search


def _install(folder: Path, dev: bool) -> None:
    npm, search = find_npm()
    for name in ("package.json", "package-lock.json"):
        paths.write_whole(folder / name, (paths.bundled("notebooks") / "desk" / name).read_bytes())
    print(f"Downloading the AI SDK and the desk's other packages with npm, once, into {folder}", flush=True)
    done = subprocess.run(
        [npm, "ci", "--include=dev" if dev else "--omit=dev", *_NPM_OPTIONS],
        cwd=folder,
        env={**os.environ, "PATH": search},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        problem = f"npm could not install the desk's packages ({done.stderr.strip()[:300]})."
        raise StatelabError(problem, "Try again with a network.")
