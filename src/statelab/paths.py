"""Where the lessons, the data, downloads and recorded runs are."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder of runs.duckdb: STATELAB_HOME, or else the working directory."""
    return Path(os.environ.get("STATELAB_HOME") or ".").expanduser().resolve()


def database(home: Path) -> Path:
    return home / "runs.duckdb"


def cache() -> Path:
    """The folder for what has been downloaded: STATELAB_CACHE, or else the user's cache."""
    return Path(os.environ.get("STATELAB_CACHE") or platformdirs.user_cache_dir("statelab")).expanduser()


def write_whole(path: Path, data: bytes, private: bool = False) -> None:
    """Write a file atomically, so that a crash never leaves part of it. Only its owner can read a private one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.touch(0o600 if private else 0o666)
    partial.write_bytes(data)
    partial.replace(path)


def for_owner(path: str, flags: int) -> int:
    """An `opener` for open(), which creates the file for its owner only."""
    return os.open(path, flags, 0o600)


def bundled(folder: str) -> Path:
    """The project's `notebooks` or `data` folder, inside the wheel or in a checkout."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "bundled"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / folder
