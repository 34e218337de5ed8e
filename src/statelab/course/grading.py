"""Grading a learner's notebook by running it. Its saved outputs are ignored, and the file is not changed."""

import asyncio
import signal
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from statelab.course.exercises import solutions
from statelab.course.kernels import OwnKernel, scratch_course
from statelab.course.steps import Step, lesson_of, read_steps, with_every_check
from statelab.course.submissions import copy_files_beside
from statelab.database.connection import opened
from statelab.database.secret_forms import is_secret_name
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.services.leases import end_tree
from statelab.telemetry import NO_TELEMETRY

_CHECKS = "SELECT epoch(checked_at), exercise, status FROM checks ORDER BY checked_at"
_GRACE = 5  # seconds for an interrupted cell to stop, before its kernel is killed
_LONG_WAIT = 600  # seconds for the lesson's own cells, and for drills
_SEVERITY = {"ran": 0, "error": 1, "slow": 2}  # every other outcome is worse


@dataclass
class Grade:
    notebook: str
    learner: str
    lesson: str | None = None
    exercises: int = 0
    passed: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)  # the kernel had died before their checks
    outcome: str = "ran"  # or error, slow, hung, crashed, unreadable, not a lesson, no notebook or not graded
    detail: str = ""  # describes the outcome

    def note_problem(self, outcome: str, detail: str) -> None:
        """Keep the first of the worst problems."""
        if _SEVERITY.get(outcome, 3) > _SEVERITY.get(self.outcome, 3):
            self.outcome, self.detail = outcome, " ".join(Redactor().text(detail).split())[:200]


@dataclass
class _Attempt:
    """What happened when a step was run."""

    step: Step
    started: float = field(default_factory=time.time)
    raised: bool = False
    stopped: bool = False  # it hung, or its kernel died
    results: dict[str, str] = field(default_factory=dict)  # the status of each exercise that it checked

    def stopped_in(self) -> str | None:
        """The exercise whose check never finished."""
        unfinished = (name for name in self.step.checks if name not in self.results)
        return next(unfinished, None) if self.stopped else None


class _Runner(NotebookClient):
    """Interrupts a cell that hangs and goes on. It drops all output, because a cell may print without end."""

    def __init__(self, steps: list[Step], grade: Grade, seconds: float) -> None:
        notebook = new_notebook(cells=[new_code_cell(step.code) for step in steps])
        super().__init__(notebook, kernel_manager_class=OwnKernel, kernel_name="python3", allow_errors=True)
        self.steps, self.grade, self.seconds = steps, grade, seconds
        self.attempts: list[_Attempt] = []
        self._long_wait = max(seconds, _LONG_WAIT)

    def output(self, *args: Any, **kwargs: Any) -> None:
        return None

    def run(self, folder: Path, environment: dict[str, str]) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with self.setup_kernel(cwd=str(folder), env=environment, **quiet):
            self._pid = self.km.provisioner.pid  # type: ignore[union-attr]
            try:
                for index, step in enumerate(self.steps):
                    self.attempts.append(attempt := _Attempt(step))
                    self._run_cell(attempt, index)
            except DeadKernelError:
                attempt.stopped = True
                self.grade.note_problem("crashed", f"its kernel died in {step.title}")
            finally:
                end_tree(self._pid)

    def _children(self) -> set[int]:
        with suppress(psutil.Error):
            return {child.pid for child in psutil.Process(self._pid).children()}
        return set()

    def _watch(self, attempt: _Attempt, done: threading.Event, children: set[int]) -> None:
        """Interrupt a cell that takes too long. One that keeps starting processes, as a drill does, gets longer."""
        step, started = attempt.step, time.monotonic()
        lessons_own = step.unchanged and not step.checks  # a check runs the learner's code
        allowed = self._long_wait if lessons_own else self.seconds
        while not done.wait(0.25):
            waited = time.monotonic() - started
            before, children = children, self._children()
            if children - before and not lessons_own:
                allowed = min(waited + self.seconds, self._long_wait)
            if waited < allowed:
                continue
            attempt.stopped, late = True, f"took over {round(allowed, 1):g} s"
            if lessons_own:
                self._long_wait = self.seconds  # wait that long only once
                self.grade.note_problem("slow", f"{step.title}, the lesson's own, {late}")
            else:
                self.grade.note_problem("hung", f"{step.title} {late}")
            with suppress(Exception):  # the kernel may have gone meanwhile
                asyncio.run(self.km.provisioner.send_signal(signal.SIGINT))  # type: ignore[union-attr]
            if not done.wait(_GRACE):
                end_tree(self._pid)
            return

    def _run_cell(self, attempt: _Attempt, index: int) -> None:
        def failed(execute_reply: Any, **_: Any) -> None:
            kind, message = (execute_reply["content"].get(key) for key in ("ename", "evalue"))
            attempt.raised = kind != "NotImplementedError"
            if not attempt.step.added:
                self.grade.note_problem("error", f"{attempt.step.title}: {kind}: {message}")

        self.on_cell_error, done = failed, threading.Event()
        threading.Thread(target=self._watch, args=(attempt, done, self._children()), daemon=True).start()
        try:
            self.execute_cell(self.nb.cells[index], index)
        finally:
            done.set()


def _status(name: str, attempts: list[_Attempt], not_run: list[Step]) -> str | None:
    """The last check counts, but one that grading added never takes a pass away."""
    status = None
    for attempt in attempts:
        result = "wrong" if attempt.stopped_in() == name else attempt.results.get(name)
        if result and not (attempt.step.added and status == "passed"):
            status = result
    if status:
        return status
    answers = [each for each in attempts if name in each.step.answers and not each.step.unchanged]
    if any(each.raised or each.stopped for each in answers):
        return "wrong"
    return "unreached" if any(name in step.checks for step in not_run) else None


def grade(path: Path, name: str, learner: str, timeout: float) -> Grade:
    """Grade one of `submissions`. `name` is what its row calls it."""
    result = Grade(name, learner)
    if path.is_dir():
        result.note_problem("no notebook", "this folder has none")
        return result
    try:
        steps = read_steps(path)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        result.note_problem("unreadable", f"it is not a notebook ({type(error).__name__})")
        return result
    if not (lesson := lesson_of(path, steps)):
        result.note_problem("not a lesson", "it has no exercise, and was not run")
        return result
    exercises = list(solutions()[lesson])
    result.lesson, result.exercises = lesson, len(exercises)
    runner = _Runner(with_every_check(steps, lesson), result, timeout)
    with scratch_course() as (folder, environment):
        copy_files_beside(path, folder)
        # Hide the grader's keys and database URLs, so that a learner's code cannot use them by accident.
        own = {k: v for k, v in environment.items() if not is_secret_name(k) and not k.endswith("_URL")}
        try:
            runner.run(folder, own | NO_TELEMETRY)
            with opened(folder) as db:
                checks = db.execute(_CHECKS).fetchall()
        except (StatelabError, RuntimeError) as error:
            result.note_problem("crashed", str(error))
            result.unreached = exercises
            return result
    for checked_at, exercise, status in checks:
        if earlier := [attempt for attempt in runner.attempts if attempt.started <= checked_at]:
            earlier[-1].results[exercise] = status
    statuses = {
        each: _status(each, runner.attempts, runner.steps[len(runner.attempts) :]) for each in exercises
    }
    result.passed, result.wrong, result.unreached = (
        [each for each in exercises if statuses[each] == status]
        for status in ("passed", "wrong", "unreached")
    )
    return result
