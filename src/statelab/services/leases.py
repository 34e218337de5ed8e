"""A temporary folder for each running service, with what is needed to clean up if its owner is killed."""

import atexit
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

_PREFIX = "statelab-service-"
# Takes a lease's notes, removes what it created outside its folder, and returns whether that worked.
Undo = Callable[[dict[str, Any]], bool]


def end_tree(pid: int) -> None:
    """Kill a process and all that it started."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()


class Lease:
    """The owning process holds a lock on the folder. The system releases it even if that process is killed."""

    def __init__(self, undo: Undo) -> None:
        self.folder, self._undo, self._owner = Path(tempfile.mkdtemp(prefix=_PREFIX)), undo, os.getpid()
        self._lock = FileLock(self.folder / "owner.lock", thread_local=False)
        self._lock.acquire()
        self.note()
        atexit.register(self.release)

    def note(self, **notes: Any) -> None:
        (self.folder / "notes.json").write_text(json.dumps(notes))

    def note_process(self, pid: int, quit: bool) -> None:
        """`quit` stops it with SIGQUIT. The start time guards against a process id that has been reused."""
        self.note(pid=pid, born=psutil.Process(pid).create_time(), quit=quit)

    @property
    def held(self) -> bool:
        return self._lock.is_locked and self._owner == os.getpid()

    def release(self) -> None:
        if self.held:
            done = _clean_up(self.folder, self._undo)
            self._lock.release()
            if done:
                _remove(self.folder)


def _remove(folder: Path) -> None:
    """Remove the subfolders first. If this is interrupted, the notes remain and the next sweep finishes it."""
    for path in [*folder.glob("*/"), folder]:
        shutil.rmtree(path, ignore_errors=True)


def _stop(process: psutil.Process, quit: bool) -> None:
    if sys.platform == "win32":  # every signal kills, and the files of a running child cannot be removed
        tree = [process, *process.children(recursive=True)]
        end_tree(process.pid)
        psutil.wait_procs(tree, timeout=10)
    else:  # Postgres stops at once on SIGQUIT, and frees its shared memory, which it cannot do if killed
        process.send_signal(signal.SIGQUIT if quit else signal.SIGTERM)
    deadline = time.monotonic() + 10
    while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        time.sleep(0.02)
    if process.is_running():
        end_tree(process.pid)


def _clean_up(folder: Path, undo: Undo) -> bool:
    try:
        notes = json.loads((folder / "notes.json").read_text())
    except (OSError, ValueError):
        return False
    if "pid" in notes:
        with suppress(psutil.Error):
            process = psutil.Process(notes["pid"])
            if abs(process.create_time() - notes["born"]) < 2:
                _stop(process, notes.get("quit", False))
    return undo(notes)


def sweep(undo: Undo) -> None:
    """Clean up this user's leases whose owners were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, Timeout):
            mine = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
            if mine and (folder / "notes.json").exists():
                with FileLock(folder / "owner.lock", timeout=0):
                    done = _clean_up(folder, undo)
                if done:
                    _remove(folder)
