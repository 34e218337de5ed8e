"""Checking whether this machine can run the course.

Each check has a process of its own, so that a dependency that is absent, crashes or hangs fails only that check.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from statelab.course.checks import CHECKS, REINSTALL, last_line, without_secrets

_TIMEOUT = 180  # seconds for a check that downloads nothing
_STDERR = 2


@dataclass(frozen=True)
class Check:
    """One row of the report. The field names are the keys of `statelab doctor --json`."""

    name: str
    status: Literal["ok", "missing", "broken"]  # what is missing is downloaded on first use
    found: str
    mend: str = ""  # how to fix it


def examine(fetch: bool = False) -> Iterator[Check]:
    """Each check as it ends. `fetch` first installs what is missing, and reports that on stderr."""
    return (check(name, fetch) for name in CHECKS)


def check(name: str, fetch: bool = False) -> Check:
    timeout = _TIMEOUT * (20 if fetch else 1)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, Path(folder, "log").open("w+b") as log:
        result = Path(folder, "result.json")
        process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-u",
                "-m",
                "statelab.course.checks",
                name,
                str(result),
                json.dumps(fetch),
            ],
            stdin=subprocess.DEVNULL,
            stdout=_STDERR,
            stderr=log,
            start_new_session=True,  # Ctrl+C must not reach it: a second signal would interrupt its cleanup
        )
        timed_out = False
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            timed_out = True
        finally:
            _stop(process)
        if result.exists():
            return Check(name, *json.loads(result.read_bytes()))
        if timed_out:
            fix = "Try again when the machine is less busy, and check any server that your settings name."
            return Check(name, "broken", f"The check had not ended after {timeout:g} s.", fix)
        problem = f"The check died with status {process.returncode}. {last_line(log)}"
        return Check(name, "broken", without_secrets(problem), REINSTALL)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the process, but first give it time to stop the servers that it started."""
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
