"""Running an exercise's checker on a learner's answer."""

import linecache
import re
import runpy
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pprint import pformat
from types import FrameType
from typing import Any

from statelab import paths
from statelab.course.lessons import sources
from statelab.course.translation.editions import translated_cell
from statelab.database.writer import append, now
from statelab.errors import StatelabError
from statelab.language import current_language, translate
from statelab.markup import template

# Read without jupytext, which takes seconds to import.
_SOLUTION_CELL = re.compile(r'^# %% solution="([\w-]+)"\n(.*?)(?=^# %%|\Z)', re.M | re.S)
_NOTE = template("""
<div style="border-left:4px solid {{ note.colour }};padding:.3em .8em"><b>{{ note.heading }}</b>
{%- if note.text %}<pre style="white-space:pre-wrap;margin:.3em 0 0">{{ note.text }}</pre>{% endif %}</div>
""")


class Wrong(Exception):
    """A checker raises this for a wrong answer. The learner sees the message."""


def expect(got: Any, wanted: Any, what: str) -> None:
    """For checkers: if the two differ, the answer is wrong, and both are shown."""
    if got is ...:
        raise NotImplementedError
    if got != wanted:
        expected, found = (
            pformat(v, width=90, sort_dicts=False).replace("\n", "\n" + " " * 12) for v in (wanted, got)
        )
        raise Wrong(
            what + translate("\n  expected: {expected}\n  got:      {found}", expected=expected, found=found)
        )


@dataclass(frozen=True, repr=False)
class Note:
    """Text for the learner. In a notebook it shows as a box."""

    heading: str
    text: str
    colour: str = "#8A8A8A"

    def __repr__(self) -> str:
        return f"{self.heading}\n{self.text}".strip()

    def _repr_html_(self) -> str:
        return str(_NOTE(note=self))


@dataclass(frozen=True, repr=False)
class Verdict(Note):
    status: str = "not attempted"  # or "wrong", or "passed"

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed


@dataclass(eq=False)
class Exercise:
    _lesson: str
    name: str
    _checker: Callable[[Any], str | None]
    _hints: list[str]
    _solution: str
    _hints_shown: int = 0

    def __repr__(self) -> str:
        return f"<Exercise {self.name!r}: .check(answer), .hint(), .solution()>"

    def check(self, answer: Any) -> Verdict:
        """Run the answer and say how it did. A wrong answer never raises."""
        verdict = self._judge(answer)
        if verdict.status != "not attempted":
            row = {"lesson": self._lesson, "exercise": self.name, "status": verdict.status}
            append(("checks", {**row, "checked_at": now()}))
        return verdict

    def _judge(self, answer: Any) -> Verdict:
        help_line = translate('For help: statelab.exercise("{name}").hint(), or .solution()', name=self.name)
        try:
            if _is_blank(answer):
                raise NotImplementedError
            return Verdict(translate("Passed."), self._checker(answer) or "", "#009E73", "passed")
        except Exception as error:
            if _is_unfinished(error):
                return Verdict(translate("Not attempted yet."), help_line)
            raised = translate(
                "Running your answer raised {kind}: {error}", kind=type(error).__name__, error=error
            )
            problem = f"{error if isinstance(error, Wrong) else raised}{_learners_line(error)}"
        return Verdict(translate("Not right yet."), f"{problem}\n\n{help_line}", "#D55E00", "wrong")

    def hint(self) -> Note:
        """One more hint each time."""
        self._hints_shown = shown = min(self._hints_shown + 1, len(self._hints))
        heading = translate("Hint {number} of {total}.", number=shown, total=len(self._hints))
        more = f" {translate('Run this again for another.')}" if shown < len(self._hints) else ""
        return Note(heading + more, "\n".join(self._hints[:shown]))

    def solution(self) -> Note:
        return Note(
            translate("One solution:"),
            translated_cell(self._solution, "code", self._lesson, current_language()),
        )


def _is_blank(answer: Any) -> bool:
    """Whether it is `...`, or a container that holds only `...`."""
    if isinstance(answer, dict):
        answer = list(answer.values())
    return answer is ... or (
        isinstance(answer, list | tuple) and bool(answer) and all(map(_is_blank, answer))
    )


def _is_unfinished(error: Exception) -> bool:
    """Whether a stub raised this. A library also raises NotImplementedError, to say what it cannot do."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, NotImplementedError) and (not error.args or _is_learners(frame))


def _is_learners(frame: FrameType) -> bool:
    """Whether it runs code from a cell, or from a file beside the notebook."""
    file = Path(frame.f_code.co_filename)
    return frame.f_globals.get("__name__") == "__main__" or file.parent == Path.cwd()


def _learners_line(error: BaseException) -> str:
    """The last line of the learner's code that the error passed through, or else that its cause did."""
    # A checker's own Wrong may pass through the learner's code, but was not raised by it.
    frames = [] if isinstance(error, Wrong) else list(traceback.walk_tb(error.__traceback__))
    for frame, number in reversed(frames):
        if _is_learners(frame) and (line := linecache.getline(frame.f_code.co_filename, number).strip()):
            where = translate("in {function}, line {number}", function=frame.f_code.co_name, number=number)
            return f"\n  {where}: {line}"
    return _learners_line(error.__cause__) if error.__cause__ else ""


@cache
def _checkers(lesson: str) -> dict[str, Any]:
    return runpy.run_path(str(paths.bundled("notebooks") / "exercises" / lesson))


@cache
def solutions() -> dict[str, dict[str, str]]:
    """For each lesson that has exercises, in order, the solution to each."""
    found = {source.stem: dict(_SOLUTION_CELL.findall(source.read_text("utf-8"))) for source in sources()}
    return {lesson: each for lesson, each in found.items() if each}


@cache
def exercise(name: str) -> Exercise:
    """An exercise of the course, with `.check(answer)`, `.hint()` and `.solution()`."""
    for lesson, each in solutions().items():
        if name in each:
            checkers = _checkers(f"{lesson}.py")
            checker = checkers[name.replace("-", "_")]
            return Exercise(lesson, name, checker, checkers["HINTS"][name], each[name].strip())
    names = ", ".join(name for each in solutions().values() for name in each)
    raise StatelabError(f"There is no exercise named {name!r}.", f"The exercises are: {names}.")
