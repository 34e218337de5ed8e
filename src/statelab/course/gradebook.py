"""A class's grades as a grid of learners by exercise, for a terminal or a spreadsheet."""

import csv
import io

from statelab.course.exercises import solutions
from statelab.course.grading import Grade
from statelab.database.exporting import spreadsheet_text


def _by_learner(grades: list[Grade]) -> dict[str, list[Grade]]:
    """A loose notebook that is not a lesson, such as the teacher's notes, is not a learner."""
    learners: dict[str, list[Grade]] = {}
    for grade in grades:
        if grade.outcome != "not a lesson" or "/" in grade.notebook:
            learners.setdefault(grade.learner, []).append(grade)
    return learners


def _lessons(grades: list[Grade]) -> list[str]:
    return sorted({grade.lesson for grade in grades if grade.lesson})


def _status(own: list[Grade], lesson: str, exercise: str) -> str:
    """If a learner has several copies of a lesson, the best result counts."""
    copies = [grade for grade in own if grade.lesson == lesson]
    if not copies:
        outcomes = {grade.outcome for grade in own}
        return next((each for each in ("not graded", "unreadable") if each in outcomes), "no notebook")
    for status, key in {"passed": "passed", "wrong": "wrong", "not reached": "unreached"}.items():
        if any(exercise in getattr(grade, key) for grade in copies):
            return status
    return "not attempted"


def _pass_rate(statuses: list[str]) -> str:
    passed, graded = statuses.count("passed"), len(statuses) - statuses.count("not graded")
    return f"{passed} of {graded} ({passed / graded:.0%})"


def _problems(grades: list[Grade]) -> list[str]:
    return [f"{each.notebook}: {each.outcome}: {each.detail}" for each in grades if each.outcome != "ran"]


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_text(grades: list[Grade]) -> str:
    """A grid for each lesson that anyone handed in, and then what went wrong in each notebook."""
    learners, blocks = _by_learner(grades), []
    for lesson in _lessons(grades):
        exercises = list(solutions()[lesson])
        columns = [[_status(own, lesson, name) for own in learners.values()] for name in exercises]
        rows = [[" ".join(learner.split()), *row] for learner, *row in zip(learners, *columns, strict=True)]
        blocks.append(_aligned([[lesson, *exercises], *rows, ["pass rate", *map(_pass_rate, columns)]]))
    return "\n\n".join(filter(None, [*blocks, "\n".join(_problems(grades))]))


def as_csv(grades: list[Grade]) -> bytes:
    """A row for each learner. Excel needs the byte-order mark to read UTF-8."""
    exercises = [(lesson, name) for lesson in _lessons(grades) for name in solutions()[lesson]]
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        ["learner", "passed", *(f"{lesson[:2]} {name}" for lesson, name in exercises), "problems"]
    )
    for learner, own in _by_learner(grades).items():
        statuses = [_status(own, *exercise) for exercise in exercises]
        problems = spreadsheet_text("; ".join(_problems(own)))
        writer.writerow([spreadsheet_text(learner), statuses.count("passed"), *statuses, problems])
    return text.getvalue().encode("utf-8-sig", "replace")
