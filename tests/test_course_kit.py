"""What lets a learner's edited files outlive an upgrade: the kit, and the names that released lessons import."""

import ast
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import statelab
from statelab import paths
from statelab.course import kit

RELEASED = (Path(__file__).parent / "released_lesson_names.txt").read_text(encoding="utf-8").splitlines()[1:]


def imported_by_the_course():
    """The full name of everything that a Python file under notebooks/ imports."""
    names = set()
    for path in paths.bundled("notebooks").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names |= {prefix + alias.name for alias in node.names}
    return names


def test_the_course_imports_only_public_names_and_the_whole_kit():
    used = {name for name in imported_by_the_course() if name.startswith("statelab.")}
    public = {f"statelab.{name}" for name in statelab.__all__}
    assert used - public == {f"statelab.course.kit.{name}" for name in kit.__all__}


@pytest.mark.parametrize("name", kit.__all__)
def test_each_name_of_the_kit_exists_and_is_documented(name):
    assert hasattr(kit, name)
    assert name in kit.__doc__.replace(",", " ").split()


def test_a_checker_does_not_load_matplotlib():
    program = "import sys; from statelab.course.kit import Wrong, expect; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.split()[0])
def test_what_released_lessons_use_is_still_there(line):
    module, *names = line.split()
    for name in names:
        assert resolve_name(f"{module}:{name}") is not None
