"""A learner who goes back: each lesson's cells again in a shuffled order, and then many answers to its exercises.

Set SHUFFLE_SEED to try another order.
"""

import copy
import difflib
import hashlib
import os
import random
import re
from collections import Counter
from pathlib import Path

import psutil
import pytest
from cell_names import shared_and_rebound
from lessons import NEW_EACH_TIME, assert_solved, exercises, guarded, kernel, needs_servers
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from statelab.course.kernels import scratch_course
from statelab.course.lessons import notebook, sources

ANSWERS = Path(__file__).parent / "exercises" / "answers"
ANSWER = re.compile(r"^## ([\w-]+): (right|wrong)\n\n(.*?)\n+```python\n(.*?)\n```$", re.M | re.S)
NUMBER = re.compile(r"\d+(?:[,.]\d+)*")


def shown(cell):
    """A cell's outputs as text. A figure is its alt text and a digest of its pixels."""
    text = ""
    for output in cell.outputs:
        data = output.get("data", {})
        if output.output_type == "stream":
            text += output.text if output.name == "stdout" else f"stderr: {output.text}"
        elif "image/png" in data:
            digest = hashlib.sha256(data["image/png"].encode()).hexdigest()[:10]
            text += f"figure {digest}: {output.metadata.get('image/png', {}).get('alt')}\n"
        elif "application/vnd.jupyter.widget-view+json" not in data:
            text += (
                "\n".join(data.get(kind, "") for kind in ("text/plain", "text/markdown", "text/html")) + "\n"
            )
    return NEW_EACH_TIME.sub("…", text)


def difference(cell, first, prose):
    """How a cell's outputs differ from its first. One that is tagged "varies" need only keep what the prose quotes."""
    again = shown(cell)
    if "varies" in cell.metadata.get("tags", ()) and "stderr: " not in again:
        # Times differ in every run, and match a number of the prose only by chance.
        times = re.compile(rf"{NUMBER.pattern} ?(?:m?s|seconds)\b|figure \w+")
        quoted, before, after = (set(NUMBER.findall(times.sub("", text))) for text in (prose, first, again))
        lost = (quoted & before) - after
        return f"it no longer shows {sorted(lost)}:\n{again[:800]}" if lost else ""
    lines = difflib.unified_diff(first.splitlines(), again.splitlines(), n=0, lineterm="")
    return "\n".join(line[:200] for line in list(lines)[2:14])


def shuffled_run(client, lesson, seed):
    """Run the code cells again in a shuffled order, and return what raised or changed."""
    first = {index: shown(cell) for index, cell in enumerate(lesson.cells) if cell.cell_type == "code"}
    order, problems = random.Random(seed).sample(list(first), len(first)), []
    for index in order:
        cell = lesson.cells[index]
        prose = next((later.source for later in lesson.cells[index:] if later.cell_type == "markdown"), "")
        try:
            client.execute_cell(cell, index)
            problem = difference(cell, first[index], prose)
        except CellExecutionError as error:
            problem = f"{error.ename}: {error.evalue[:300]}"
        if problem:
            problems.append(f"Cell {index + 1}, {cell.source[:80]!r}:\n{problem}")
    return [*problems, f"The order was {[index + 1 for index in order]}."] if problems else []


def answers_to(source):
    path = ANSWERS / f"{source.stem}.md"
    return ANSWER.findall(path.read_text("utf-8")) if path.exists() else []


def misjudged(client, lesson, answers):
    """Type each answer into the solved lesson and check it. Returns those that got the wrong verdict."""

    def run(code):
        return client.execute_cell(new_code_cell(code), 0)

    checks = {
        name: c.source for c in lesson.cells for name in re.findall(r'exercise\("(.+?)"\)\.check', c.source)
    }
    problems = []
    run("_before = dict(globals()); _before['_before'] = _before")
    for name, kind, description, code in answers:
        try:
            run(code)
            verdict = run(checks[name]).outputs[-1].data["text/plain"]
        except CellExecutionError as error:
            verdict = f"The cell raised {error.ename}: {error.evalue[:300]}"
        print(f"--- {name}, {kind}: {description}\n{verdict}")
        if not verdict.startswith("Passed." if kind == "right" else "Not right yet."):
            problems.append(f"{name}, {kind}: {description}\n{verdict}")
        run("[globals().pop(name) for name in set(globals()) - set(_before)]; globals().update(_before)")
    return problems


def children(client):
    return sorted(
        child.name() for child in client.process.children() if child.status() != psutil.STATUS_ZOMBIE
    )


@pytest.mark.parametrize(
    "source",
    [pytest.param(s, id=s.stem, marks=pytest.mark.slow if needs_servers(s) else ()) for s in sources()],
)
def test_cells_run_again_in_any_order_and_answers_get_the_right_verdict(source, tmp_path, request):
    """Both share one test, so that the lesson is run only once before them."""
    if needs_servers(source):
        request.getfixturevalue("programs")
    lesson, log = notebook(source, solved=True), tmp_path / "network.log"
    with scratch_course() as (folder, settings), kernel(lesson, folder, settings | guarded(log)) as client:
        for index, cell in enumerate(lesson.cells):
            client.execute_cell(cell, index)
        assert_solved(lesson, source)
        running, solved = children(client), copy.deepcopy(lesson)
        problems = shuffled_run(client, lesson, os.environ.get("SHUFFLE_SEED", source.stem))
        if children(client) != running:
            problems.append(f"The processes were {running}, and are now {children(client)}.")
        problems += misjudged(client, solved, answers_to(source))
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)
    assert set(log.read_text().splitlines()) <= {"guarding", "guarding node"}


def test_the_shuffle_notices_a_cell_that_raises_or_changes():
    cells = [
        new_code_cell("script = globals().get('script', ['only once']); script.pop()"),
        new_code_cell("runs = globals().get('runs', 0) + 1; print(runs, 'run')"),
        new_code_cell(
            "visits = globals().get('visits', 6) + 1; print(visits)", metadata={"tags": ["varies"]}
        ),
        new_code_cell("import time; print(time.time())", metadata={"tags": ["varies"]}),
        new_markdown_cell("There were 7 visits."),
    ]
    lesson = new_notebook(cells=cells)
    with scratch_course() as (folder, settings), kernel(lesson, folder, settings) as client:
        for index, cell in enumerate(lesson.cells):
            client.execute_cell(cell, index)
        *problems, _ = shuffled_run(client, lesson, 1)
    assert sorted(problem[:6] for problem in problems) == ["Cell 1", "Cell 2", "Cell 3"]


@pytest.mark.parametrize("source", sources(), ids=lambda source: source.stem)
def test_a_name_that_cells_share_is_bound_in_one_of_them(source):
    """One shuffle tries one order. This holds for every order."""
    cells = [c.source if c.cell_type == "code" else "" for c in notebook(source, solved=True).cells]
    assert shared_and_rebound(cells) == {}


@pytest.mark.parametrize(
    ("cells", "found"),
    [
        (["desk = 1", "print(desk)", "desk = 2"], {"desk": [1, 3]}),
        (["desk = 1; print(desk)", "for desk in 'ab': print(desk)"], {}),
        (["paid = []\ndef pay(): paid.append(1)", "paid = []"], {"paid": [1, 2]}),
        (["turns = 0", "turns += 1"], {"turns": [1, 2]}),
    ],
)
def test_rebound_names_are_found(cells, found):
    assert shared_and_rebound(cells) == found


@pytest.mark.parametrize("source", [s for s in sources() if exercises(s)], ids=lambda source: source.stem)
def test_each_exercise_has_two_right_answers_and_three_wrong_ones(source):
    counts = Counter((name, kind) for name, kind, *_ in answers_to(source))
    for name in exercises(source):
        assert counts[name, "right"] >= 2 and counts[name, "wrong"] >= 3, name
