"""Finding a program on PATH, or else installing conda-forge's build into the cache."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from statelab import paths
from statelab.errors import StatelabError

# For the environment of each program that we start and that may load an agent framework.


@dataclass(frozen=True)
class Program:
    command: str
    package: str
    least: int  # major version
    otherwise: str
    refuses_root: bool = False
    # A Postgres extension that it must have: its package, and its name in SQL.
    extension: tuple[str, str] | None = None


POSTGRES = Program("initdb", "postgresql", 14, "install PostgreSQL, or set STATELAB_POSTGRES_URL", True)
PGVECTOR = replace(
    POSTGRES,
    otherwise="install PostgreSQL with pgvector, or set STATELAB_POSTGRES_URL to a server that has it",
    extension=("pgvector", "vector"),
)
REDIS = Program("redis-server", "redis-server", 6, "install Redis, or set STATELAB_REDIS_URL")
NODE = Program("node", "nodejs", 22, "install Node from nodejs.org")


def identity(program: Program) -> dict[str, Any]:
    """What Popen needs to run the program as nobody, if it refuses root and we are root."""
    if not program.refuses_root or sys.platform == "win32" or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _says(program: Program, *command: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, capture_output=True, timeout=30, cwd=os.sep, **identity(program))


def _has_extension(program: Program, initdb: str, name: str) -> bool:
    """`initdb --show` makes nothing, and says where its files are. Not every Postgres comes with pg_config."""
    settings = os.fsdecode(_says(program, initdb, "--show", "-D", "unused").stderr)
    share = re.search(r"^share_path=(.+)", settings, re.M)
    return share is not None and Path(share[1].strip(), "extension", f"{name}.control").exists()


def _usable(program: Program, search: str | None = None) -> Path | None:
    if not (found := shutil.which(program.command, path=search)):
        return None
    try:
        version = re.search(rb"(\d+)\.\d+", _says(program, found, "--version").stdout)
        if program.extension and not _has_extension(program, found, program.extension[1]):
            return None
    except (OSError, subprocess.TimeoutExpired):
        return None
    return Path(found).resolve() if version and int(version[1]) >= program.least else None


def prefix_of(program: Program) -> Path:
    """Where conda-forge's build is, or would be put."""
    # Root's own cache is in its home, where nobody else may look.
    shared = identity(program) and not os.environ.get("STATELAB_CACHE")
    # An extension is built for one major version, so it gets a Postgres of its own.
    name = program.extension[0] if program.extension else program.package
    return (Path("/var/cache/statelab") if shared else paths.cache()) / "programs" / name


def is_installed(program: Program) -> bool:
    """Whether find() would download nothing."""
    return os.path.isfile(prefix_of(program) / ".complete") or _usable(program) is not None


def find(program: Program) -> Path:
    if found := _usable(program):
        return found
    prefix = prefix_of(program)
    search = os.pathsep.join(str(prefix / folder) for folder in ("bin", "Library/bin", "."))
    try:
        if not (prefix / ".complete").exists():  # asked before locking, since a hub's cache may be read-only
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(prefix.with_suffix(".lock")):
                if not (prefix / ".complete").exists():
                    _install(program, prefix)
    except OSError as error:
        raise StatelabError(f"Cannot install into {prefix} ({error.strerror}). Set STATELAB_CACHE.") from None
    if found := _usable(program, search):
        return found
    who = " as the user nobody, who must be able to read that folder" if identity(program) else ""
    raise StatelabError(
        f"{program.command} in {prefix} does not run{who}. Delete the folder, or {program.otherwise}."
    )


def _install(program: Program, prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    specs, extra = [f"{program.package}>={program.least}"], ""
    if program.extension:
        specs.append(program.extension[0])
        extra = f" with {program.extension[0]}"
    print(
        f"{program.package} {program.least}+{extra} is not on PATH. "
        f"Downloading it from conda-forge, once, into {prefix}"
    )
    command = [sys.executable, "-m", "statelab.services.conda", str(prefix), *specs]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", umask=0o022)
    print(done.stdout, end="")
    if done.returncode:
        cause = done.stderr.strip()[-300:] or f"the installer ended with status {done.returncode}"
        raise StatelabError(
            f"{program.package}{extra} could not be installed from conda-forge ({cause}). "
            f"Try again with a network, or {program.otherwise}."
        )
    (prefix / ".complete").touch()
