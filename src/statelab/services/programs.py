"""Finding a program on PATH, or else installing conda-forge's build into the cache."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from statelab import paths
from statelab.errors import StatelabError
from statelab.services.downloads import install_once, is_complete


@dataclass(frozen=True)
class Program:
    command: str
    package: str
    min_version: int  # the major version
    alternative: str  # what a user can do if the download does not work
    refuses_root: bool = False
    # A Postgres extension that it must have: its package, and its name in SQL.
    extension: tuple[str, str] | None = None
    built_for_windows: bool = True  # by conda-forge

    @property
    def description(self) -> str:
        return f"{self.package} {self.min_version}+" + (
            f" with {self.extension[0]}" if self.extension else ""
        )


POSTGRES = Program("initdb", "postgresql", 14, "install PostgreSQL, or set STATELAB_POSTGRES_URL", True)
PGVECTOR = replace(
    POSTGRES,
    alternative="install PostgreSQL with pgvector, or set STATELAB_POSTGRES_URL to a server that has it",
    extension=("pgvector", "vector"),
)
REDIS = Program(
    "redis-server", "redis-server", 6, "install Redis, or set STATELAB_REDIS_URL", built_for_windows=False
)
NODE = Program("node", "nodejs", 22, "install Node from nodejs.org")


def identity(program: Program) -> dict[str, Any]:
    """Popen's options to run the program as the user "nobody", if we are root and it refuses to run as root."""
    if not program.refuses_root or sys.platform == "win32" or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _run(program: Program, *command: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, capture_output=True, timeout=30, cwd=os.sep, **identity(program))


def _has_extension(program: Program, initdb: str, name: str) -> bool:
    """`initdb --show` only prints where its files are. Not every Postgres comes with pg_config."""
    settings = os.fsdecode(_run(program, initdb, "--show", "-D", "unused").stderr)
    share = re.search(r"^share_path=(.+)", settings, re.M)
    return share is not None and Path(share[1].strip(), "extension", f"{name}.control").exists()


def _usable(program: Program, search: str | None = None) -> Path | None:
    if not (found := shutil.which(program.command, path=search)):
        return None
    try:
        version = re.search(rb"(\d+)\.\d+", _run(program, found, "--version").stdout)
        if program.extension and not _has_extension(program, found, program.extension[1]):
            return None
    except (OSError, subprocess.TimeoutExpired):
        return None
    return Path(found).resolve() if version and int(version[1]) >= program.min_version else None


def prefix_of(program: Program) -> Path:
    """Where conda-forge's build is, or would be put."""
    # The user "nobody" cannot read root's own cache, which is in root's home.
    shared = identity(program) and not os.environ.get("STATELAB_CACHE")
    # An extension is built for one major version, so it gets a Postgres of its own.
    name = program.extension[0] if program.extension else program.package
    return (Path("/var/cache/statelab") if shared else paths.cache()) / "programs" / name


def is_installed(program: Program) -> bool:
    """Whether find() would download nothing."""
    return is_complete(prefix_of(program)) or _usable(program) is not None


def can_download(program: Program) -> bool:
    return program.built_for_windows or sys.platform != "win32"


def find(program: Program) -> Path:
    if found := _usable(program):
        return found
    if not can_download(program):
        problem = f"There is no {program.package} to download for Windows."
        raise StatelabError(problem, f"You can {program.alternative}.")
    prefix = prefix_of(program)
    search = os.pathsep.join(str(prefix / folder) for folder in ("bin", "Library/bin", "."))
    install_once(prefix, lambda: _install(program, prefix))
    if found := _usable(program, search):
        return found
    who = " as the user nobody, who must be able to read that folder" if identity(program) else ""
    fix = f"Delete the folder, or {program.alternative}."
    raise StatelabError(f"{program.command} in {prefix} does not run{who}.", fix)


def _install(program: Program, prefix: Path) -> None:
    print(f"{program.description} is not on PATH. Downloading it from conda-forge, once, into {prefix}")
    specs = [f"{program.package}>={program.min_version}"]
    if program.extension:
        specs.append(program.extension[0])
    command = [sys.executable, "-m", "statelab.services.conda", str(prefix), *specs]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", umask=0o022)
    print(done.stdout, end="")
    if done.returncode:
        cause = done.stderr.strip()[-300:] or f"the installer ended with status {done.returncode}"
        problem = f"{program.description} could not be installed from conda-forge ({cause})."
        raise StatelabError(problem, f"Try again with a network, or {program.alternative}.")
