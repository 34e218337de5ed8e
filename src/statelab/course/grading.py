"""Grading a learner's notebook by running it. Its saved outputs are ignored, and the file is not changed."""

import asyncio
import json
import re
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from statelab.course.exercises import solutions
from statelab.course.kernels import OwnKernel, scratch_course
from statelab.database.connection import opened
from statelab.database.secret_forms import is_secret_name
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.services.leases import end_tree
from statelab.telemetry import NO_TELEMETRY

_CHECKED = re.compile(r"""exercise\(\s*["']([\w-]+)["']""")
_LAST_CHECKS = "SELECT exercise, arg_max(status, checked_at) FROM checks GROUP BY 1"
_GRACE = 5  # seconds for an interrupted cell to stop, before its kernel is killed


@dataclass
class Grade:
    lesson: str | None = None
    exercises: int = 0
    passed: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    outcome: str = "ran"  # or error, hung, crashed, unreadable or not a lesson
    detail: str = ""  # describes the outcome

    def note_problem(self, outcome: str, detail: str) -> None:
        """Keep the first problem, unless that was a cell's error and this one is worse."""
        if self.outcome == "ran" or (self.outcome == "error" and outcome != "error"):
            self.outcome, self.detail = outcome, " ".join(Redactor().text(detail).split())[:200]


def notebooks_in(folder: Path) -> list[Path]:
    """The notebooks under a folder, except JupyterLab's checkpoints and the backups of `statelab reset`."""
    found = [
        path
        for path in sorted(folder.rglob("*.ipynb"))
        if not any(part.startswith(".") or part == "backups" for part in path.relative_to(folder).parts)
    ]
    if not found:
        problem = f"There are no notebooks in {folder}." if folder.is_dir() else f"{folder} is not a folder."
        raise StatelabError(problem, "Name the folder that holds the learners' notebooks.")
    return found


class _Runner(NotebookClient):
    """Interrupts a cell that hangs and goes on. It drops all output, because a cell may print without end."""

    grade: Grade
    seconds: float

    def output(self, *args: Any, **kwargs: Any) -> None:
        return None

    def run(self, folder: Path, environment: dict[str, str]) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with self.setup_kernel(cwd=str(folder), env=environment, **quiet):
            self._pid = self.km.provisioner.pid  # type: ignore[union-attr]
            try:
                for index, cell in enumerate(self.nb.cells):
                    self._run_cell(cell, index)
            except DeadKernelError:
                self.grade.note_problem("crashed", f"its kernel died in code cell {index + 1}")
            finally:
                end_tree(self._pid)

    def _run_cell(self, cell: Any, index: int) -> None:
        done = threading.Event()

        def watch() -> None:
            if not done.wait(self.seconds):
                self.grade.note_problem("hung", f"code cell {index + 1} took over {self.seconds:g} s")
                with suppress(Exception):  # the kernel may have gone meanwhile
                    asyncio.run(self.km.provisioner.send_signal(signal.SIGINT))  # type: ignore[union-attr]
                if not done.wait(_GRACE):
                    end_tree(self._pid)

        def failed(execute_reply: Any, **_: Any) -> None:
            error = execute_reply["content"]
            self.grade.note_problem(
                "error", f"code cell {index + 1}: {error.get('ename')}: {error.get('evalue')}"
            )

        self.on_cell_error = failed
        threading.Thread(target=watch, daemon=True).start()
        try:
            self.execute_cell(cell, index)
        finally:
            done.set()


def grade(path: Path, timeout: float) -> Grade:
    """The last check of each exercise counts. The exercises that the notebook checks identify its lesson."""
    result = Grade()
    try:
        cells = json.loads(path.read_bytes())["cells"]
        code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        result.note_problem("unreadable", f"it is not a notebook ({type(error).__name__})")
        return result
    named = set(_CHECKED.findall("\n".join(code)))
    lesson = max(solutions(), key=lambda each: (len(named & solutions()[each].keys()), each == path.stem))
    if lesson != path.stem and not named & solutions()[lesson].keys():
        result.note_problem("not a lesson", "it checks no exercise, and was not run")
        return result
    result.lesson, result.exercises = lesson, len(solutions()[lesson])
    notebook = new_notebook(cells=[new_code_cell(source) for source in code])
    runner = _Runner(notebook, kernel_manager_class=OwnKernel, kernel_name="python3", allow_errors=True)
    runner.grade, runner.seconds = result, timeout
    with scratch_course() as (folder, environment):
        # Hide the grader's keys and database URLs, so that a learner's code cannot use them by accident.
        own = {k: v for k, v in environment.items() if not is_secret_name(k) and not k.endswith("_URL")}
        try:
            runner.run(folder, own | NO_TELEMETRY)
            with opened(folder) as db:
                last = dict(db.execute(_LAST_CHECKS).fetchall())
        except (StatelabError, RuntimeError) as error:
            result.note_problem("crashed", str(error))
            return result
    result.passed = [name for name in solutions()[lesson] if last.get(name) == "passed"]
    result.wrong = [name for name in solutions()[lesson] if last.get(name) == "wrong"]
    return result
