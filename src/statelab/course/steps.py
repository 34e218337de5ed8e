"""Reading a learner's notebook as the steps that grading runs: which cells are answers, and which are checks."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from statelab.course.exercises import solutions
from statelab.course.translation.editions import edition_folder
from statelab.language import ENGLISH, TRANSLATIONS

_EXERCISE = re.compile(r"""exercise\(\s*["']([\w-]+)["']""")
_CHECK = re.compile(r'^statelab\.exercise\("([\w-]+)"\)\.check\((.*)\)', re.M | re.S)
_IMPORTS_ALL = re.compile(r"^(from \S+ import \*|%run )", re.M)


@dataclass
class Step:
    code: str
    title: str
    answers: set[str] = field(default_factory=set)  # the exercises whose answer it holds
    checks: list[str] = field(default_factory=list)  # the exercises that it checks, in order
    unchanged: bool = False  # it is the lesson's own cell, as the learner got it
    added: bool = False  # it is a check that the learner's notebook lacks


def read_steps(path: Path) -> list[Step]:
    """A step for each code cell."""
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    steps = []
    for number, cell in enumerate(cells, 1):
        steps.append(step := Step("".join(cell["source"]).strip(), f"code cell {number}"))
        step.checks = _EXERCISE.findall(step.code) if ".check(" in step.code else []
        if "exercise" in cell.get("metadata", {}):
            step.answers.add(cell["metadata"]["exercise"])
    return steps


@cache
def _code_of(lesson: str, language: str = ENGLISH) -> tuple[str, ...]:
    return tuple(step.code for step in read_steps(edition_folder(language) / f"{lesson}.ipynb"))


def _in_english(code: str, lesson: str) -> str:
    """A translated lesson's own cell, with its English comments. Any other code is returned as it is."""
    for language in TRANSLATIONS:
        if code in (translated := _code_of(lesson, language)):
            return _code_of(lesson)[translated.index(code)]
    return code


def lesson_of(path: Path, steps: list[Step]) -> str | None:
    """A notebook's lesson is known by the exercises that it names, its file name, or having half of the cells."""
    named = {name for step in steps for name in (*step.answers, *_EXERCISE.findall(step.code))}
    code = {step.code for step in steps}

    def evidence(lesson: str) -> tuple[int, bool, bool]:
        has_half = 2 * len(code.intersection(_code_of(lesson))) >= len(_code_of(lesson))
        return len(named & solutions()[lesson].keys()), lesson == path.stem, has_half

    best = max(solutions(), key=evidence)
    return best if any(evidence(best)) else None


def with_every_check(steps: list[Step], lesson: str) -> list[Step]:
    """Mark the lesson's own cells and the answers. Add the lesson's check after an answer that lacks it."""
    original = _code_of(lesson)
    checks = list(filter(None, map(_CHECK.search, original)))
    definitions = {check[1]: _definition_of(re.findall(r"\w+", check[2])) for check in checks}
    steps = list(steps)
    for step in steps:
        step.code = _in_english(step.code, lesson)
        step.unchanged = step.code in original
        if not step.unchanged:
            step.answers |= {name for name, pattern in definitions.items() if pattern.search(step.code)}
    for check in checks:
        name = check[1]
        answers = [
            index
            for index, step in enumerate(steps)
            if not step.unchanged and (name in step.answers or _IMPORTS_ALL.search(step.code))
        ]
        if answers and all(step.code != check.string for step in steps[answers[-1] :]):
            # Check before the lesson goes on, because it may use the answer's name for something else.
            later = range(answers[-1] + 1, len(steps))
            place = next((i for i in later if steps[i].unchanged or steps[i].answers), len(steps))
            code = f"import statelab\n{check.string}"
            steps.insert(place, Step(code, f"the check of {name}", checks=[name], added=True))
    return steps


def _definition_of(names: list[str]) -> re.Pattern[str]:
    """Matches code that defines or imports one of the names. It must also match code with a syntax error."""
    name = rf"\b({'|'.join(names)})\b"
    return re.compile(rf"^((async +)?def +|class +|from \S+ import (\([^)]*|.*)){name}|^{name} *[:=]", re.M)
