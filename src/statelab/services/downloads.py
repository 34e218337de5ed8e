"""Filling a folder of the cache once, even if several processes need it at the same time."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from statelab.errors import StatelabError


def is_complete(folder: Path) -> bool:
    return os.path.isfile(folder / ".complete")


def install_once(folder: Path, install: Callable[[], None]) -> None:
    if is_complete(folder):  # checked before locking, because a shared cache may be read-only
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not is_complete(folder):
                shutil.rmtree(folder, ignore_errors=True)  # left by an interrupted install
                install()
                (folder / ".complete").touch()
    except OSError as error:
        fix = "Set STATELAB_CACHE to a folder that you may write in."
        raise StatelabError(f"Cannot install into {folder} ({error.strerror}).", fix) from None
