"""Every lesson, in a fresh kernel: as the learner gets it, and as it is saved."""

import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from lessons import GUARD, built, exercises, guarded, needs_servers, outputs, verdicts, warnings

import statelab
from statelab import paths
from statelab.course.build import execute
from statelab.course.lessons import notebook, sources
from statelab.services.programs import NODE, find

each_lesson = pytest.mark.parametrize("source", sources(), ids=lambda source: source.stem)
each_language = pytest.mark.parametrize("language", ["en", "es"])


# The others are run in test_browser_lessons.py.
@pytest.mark.parametrize(
    "source", [s for s in sources() if not needs_servers(s)], ids=lambda source: source.stem
)
def test_runs_on_loopback_alone(source, tmp_path):
    lesson = execute(notebook(source), guarded(log := tmp_path / "network.log"))
    assert set(log.read_text().splitlines()) == {"guarding"}
    assert warnings(lesson) == []
    found = verdicts(lesson)
    assert [verdict.splitlines()[0] for verdict in found] == ["Not attempted yet."] * len(
        exercises(source)
    ), found


def test_the_guard_notices(tmp_path):
    """The event is only announced to the guard: no socket is opened."""
    program = "import sys; sys.audit('socket.connect', None, ('example.invalid', 443))"
    log = tmp_path / "network.log"
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | guarded(log), capture_output=True)
    assert done.returncode != 0
    assert "refused example.invalid" in log.read_text()


@pytest.mark.slow
def test_the_guard_notices_in_node(tmp_path):
    """The real connect is taken away before the guard loads, so no socket can be opened."""
    program = f"""
        require("node:net").Socket.prototype.connect = () => process.exit(0);
        require("node:dns").lookup = () => process.exit(0);
        require({json.dumps(str(GUARD / "node.cjs"))});
        fetch("http://example.invalid/")"""
    settings = os.environ | {"NETWORK_GUARD_LOG": str(log := tmp_path / "network.log")}
    assert subprocess.run([find(NODE), "-e", program], env=settings, capture_output=True).returncode != 0
    assert "refused example.invalid" in log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [s for s in sources() if s.stem != "14_where_state_lives"], ids=lambda s: s.stem
)
def test_runs_on_the_model_that_statelab_model_names(source, programs):
    """Lesson 14 never uses that model."""
    provider = statelab.endpoint(record="provider")
    settings = {
        "STATELAB_MODEL": "other",
        "OPENAI_BASE_URL": provider.base_url,
        "OPENAI_API_KEY": provider.api_key,
    }
    lesson = execute(notebook(source), settings)
    code = "\n".join(cell.source for cell in lesson.cells if cell.cell_type == "code")
    assert statelab.requests("provider").empty != ("chat_model()" in code or "endpoint(" in code)


@each_lesson
@each_language
def test_built_notebook_matches_its_source(source, language):
    def cells(lesson):
        return [(cell.cell_type, cell.source, cell.metadata) for cell in lesson.cells]

    saved = built(source, language)
    assert cells(saved) == cells(notebook(source, language=language)), (
        f"run: python -m statelab.course.build {source.stem}"
    )
    counts = [cell.execution_count for cell in saved.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))


def test_each_lesson_names_the_next_in_the_order_of_progress():
    lessons = [source for source in sources() if exercises(source)]
    assert list(statelab.progress()["lesson"].unique()) == [source.stem for source in lessons]
    for source, following in pairwise(lessons):
        assert f"]({following.stem}.ipynb)" in source.read_text("utf-8").partition("**Next")[2], source.stem


def test_no_two_exercises_share_a_name():
    names = [name for source in sources() for name in exercises(source)]
    assert len(names) == len(set(names))


def test_every_notebook_has_a_source():
    assert {path.stem for path in paths.bundled("notebooks").glob("*.ipynb")} == {s.stem for s in sources()}


@each_lesson
@each_language
def test_saved_outputs_read_well_anywhere(source, language):
    for output in outputs(built(source, language)):
        assert output.output_type != "error"
        if "image/png" in output.get("data", {}):
            assert output.metadata["image/png"]["alt"]
            del output.data["image/png"]
        assert not re.search(r"site-packages|/tmp/|/home/|/root/|/Users/| at 0x[0-9a-f]{6}", str(output))


@each_lesson
def test_links_to_other_lessons_lead_somewhere(source):
    linked = set(re.findall(r"\]\((\w+)\.ipynb", source.read_text(encoding="utf-8")))
    assert linked <= {other.stem for other in sources()}


@pytest.mark.parametrize(
    "source", [s for s in sources() if s.name[0].isdigit()], ids=lambda source: source.stem
)
def test_each_exercise_has_hints_a_solution_and_wrong_answers_under_test(source):
    assert 2 <= len(exercises(source)) <= 3
    tests = (Path(__file__).parent / "exercises" / f"test_{source.stem}.py").read_text(encoding="utf-8")
    for name in exercises(source):
        assert statelab.exercise(name).hint().text
        assert statelab.exercise(name).solution().text
        assert f'"{name}"' in tests
