"""Running the drills on workers, and reading back a drill's events."""

import os
import re
import secrets
import shlex
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from statelab.database.queries import of_runs
from statelab.database.secrets import Redactor
from statelab.drills.rig import NotOffered, Rig
from statelab.drills.scenarios import DRILLS
from statelab.drills.worker import DESK_WORKERS, Command, command_for
from statelab.errors import StatelabError
from statelab.language import translatable, translate
from statelab.recording.run_writer import RunWriter


def drill(
    workers: Command | Sequence[Command] | None = None,
    drills: str | Sequence[str] | None = None,
    *,
    timeout: float = 60,
) -> pd.DataFrame:
    """A row for each worker and drill: whether it `passed`, its `evidence`, and the `run` that recorded it.

    A worker is one of the desk's by name, a Python script, or a command line; in a list of workers it can
    also be a list of words. `timeout` is the seconds that a worker may take over one request.
    """
    chosen = list(DRILLS) if drills is None else [drills] if isinstance(drills, str) else list(drills)
    if not chosen or not set(chosen) <= DRILLS.keys():
        raise StatelabError(f"drills={drills!r} must name some of: {', '.join(DRILLS)}.")
    if not (isinstance(timeout, int | float) and 0 < timeout < threading.TIMEOUT_MAX):
        raise StatelabError(f"The timeout must be a positive number of seconds, not {timeout!r}.")
    listed: Any = (
        list(DESK_WORKERS)
        if workers is None
        else [workers]
        if isinstance(workers, str | os.PathLike)
        else workers
    )
    if not listed:
        raise StatelabError(f"Name at least one worker, such as {next(iter(DESK_WORKERS))!r}.")
    rows = []
    names: Counter[str] = Counter()
    for worker, command in [(worker, command_for(worker)) for worker in listed]:
        names[name := _name_of(worker)] += 1
        name += f" ({names[name]})" if names[name] > 1 else ""
        with Rig(command, name, timeout) as rig:
            rows += [_run_drill(rig, name, each) for each in chosen]
    return pd.DataFrame(rows)


def _name_of(worker: Command) -> str:
    """The worker as it was given, without secrets. A temporary file is named without its folders."""
    name = str(worker) if isinstance(worker, str | os.PathLike) else shlex.join(map(str, worker))
    temporary = Path(tempfile.gettempdir())
    roots = "|".join(re.escape(str(each)) for each in (temporary.resolve(), temporary))
    # A folder's name can have spaces, but a space before a quote, a dash or a root starts the next argument.
    folders = rf"(?<![^\s'\"=])(?:{roots})(?:[/\\](?:[^/\\\s'\"]| (?![-'\"/\\]|\w:))+)*[/\\]"
    return Redactor().text(re.sub(folders, "", name))


def _run_drill(rig: Rig, worker: str, name: str) -> dict[str, Any]:
    rig.begin(run := RunWriter(f"{worker}: {name}", "drill"))
    try:
        passed, evidence = DRILLS[name](rig, f"{name}-{secrets.token_hex(4)}")
        outcome = translatable("passed") if passed else translatable("failed")
    except NotOffered:
        passed, outcome = False, translatable("not offered")
        evidence = translate("Not offered: the worker says that it has no such feature.")
    row = {
        "worker": worker,
        "drill": name,
        "passed": passed,
        "outcome": outcome,
        "evidence": run.redactor.text(evidence),
    }
    run.write(("drills", {**row, "run_id": run.id}))
    return {**row, "run": run.name}


def events(run: str) -> pd.DataFrame:
    """A drill's events in order. `lane` is the worker's letter, and every row has the drill's result."""
    query = """
        SELECT lane, kind, text, happened_at, worker, drill, outcome, evidence
        FROM raw.drill_events e JOIN raw.drills USING (run_id) WHERE run_id = ? ORDER BY e.rowid
    """
    if (table := of_runs(query, [run])).empty:
        raise StatelabError(
            f"{run!r} is not a finished drill.", "Give a value from the `run` column of drill()."
        )
    return table
