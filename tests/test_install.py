"""Each way to install, away from the checkout, in a folder whose name has spaces and accents."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import nbformat
import pytest
from lab import launched
from packaging.specifiers import SpecifierSet

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OLDEST, *_, NEWEST = SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30))
WINDOWS = sys.platform == "win32"
# Read before the tests' own settings hide it. On Windows an administrator cannot start a private Postgres.
POSTGRES_URL = os.environ.get("STATELAB_POSTGRES_URL", "") if WINDOWS else ""

USE = """
import sys
from pathlib import Path

import statelab
from aids.listing import DESK

assert sys.version.startswith(python + "."), sys.version
assert Path(statelab.__file__).resolve().is_relative_to(Path(prefix).resolve()), statelab.__file__
assert statelab.load("long-ticket")[0].id == "long-ticket"

exercise = statelab.exercise("ts-next-history")  # its checker runs a .ts file, through node_hooks.mjs
exec(exercise.solution().text)
assert (verdict := exercise.check(next_history)).passed, verdict

[drill] = statelab.drill("ai-sdk", "recall").itertuples()
assert drill.passed, drill.evidence
assert ".sl-inspector" in statelab.inspect(drill.run).children[0].value
assert (DESK / "ai_sdk_plain.ts").exists()
"""
IN_SPANISH = """
import statelab, jupyterlab_language_pack_es_ES
assert statelab.exercise("total-sent").hint().heading.startswith("Pista 1")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found}


@pytest.fixture
def folder(monkeypatch):
    """Not pytest's own, which is kept afterwards, and which the user that runs root's Postgres may not enter."""
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "VIRTUAL_ENV", "STATELAB_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STATELAB_POSTGRES_URL", POSTGRES_URL)
    with tempfile.TemporaryDirectory(prefix="Zoë y José ", ignore_cleanup_errors=True) as made:
        Path(made).chmod(0o755)
        yield Path(made).resolve()


@pytest.fixture
def uv(need):
    return need(os.environ.get("UV") or shutil.which("uv"), "uv")


@pytest.fixture
def micromamba(need):
    return need(shutil.which("micromamba"), "micromamba")


@pytest.fixture
def clone(folder):
    """What is committed, as someone else would get it."""
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    return folder / "clone"


@pytest.fixture
def install(folder, uv, micromamba):
    """Install into a new virtual environment on that Python, and give its folder."""

    def install(requirement, python):
        base, prefix = folder / "python", folder / "venv"
        run(micromamba, "create", "--yes", "--prefix", base, "--channel", "conda-forge", f"python={python}")
        run(uv, "venv", "--python", base / ("python.exe" if WINDOWS else "bin/python"), prefix, cwd=folder)
        options = ["--python", prefix, "--constraint", "constraints.txt", "--no-compile-bytecode"]
        run(uv, "pip", "install", *options, requirement, cwd=ROOT)
        return prefix

    return install


def assert_whole_course(prefix, python, source, lesson=None, more=""):
    """`source` is the checkout that it was built from. The lesson runs first, and `more` last, in one kernel."""
    [package] = prefix.glob(f"{'Lib' if WINDOWS else f'lib/python{python}'}/site-packages/statelab")
    tracked = run("git", "ls-files", "src/statelab", "notebooks", "data", cwd=source).splitlines()
    wanted = {
        name.removeprefix("src/statelab/") if name.startswith("src/") else f"bundled/{name}"
        for name in tracked
        if (source / name).exists()
    }
    assert wanted - files(package) == set()

    scripts, course = prefix / ("Scripts" if WINDOWS else "bin"), prefix.with_name("mi curso")
    with launched(course, [shutil.which("statelab", path=scripts)]):
        for_learners = {
            name.removeprefix("notebooks/")
            for name in tracked
            if not re.match("src/|notebooks/(source|exercises|translations|es)/", name)
        }
        assert for_learners - files(course) == set()
    spanish = prefix.with_name("en español")
    run(shutil.which("statelab", path=scripts), "lab", spanish, "--lang", "es", "--copy-only")
    assert {*for_learners, "teaching.md"} - files(spanish) == set()
    assert "Empieza aquí" in (spanish / "00_start_here.ipynb").read_text("utf-8")
    run(
        shutil.which("python", path=os.pathsep.join(map(str, [scripts, prefix]))),
        "-c",
        IN_SPANISH,
        cwd=spanish,
    )

    notebook = nbformat.read(course / lesson, 4) if lesson else nbformat.v4.new_notebook()
    settings = f"prefix, python = {str(prefix)!r}, {python!r}"
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in (settings, USE, more)]
    nbformat.write(notebook, course / "trial.ipynb")
    jupyter = shutil.which("jupyter-execute", path=scripts)
    run(jupyter, "trial.ipynb", cwd=course, env={**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"})


def test_the_wheel_on_the_oldest_python(folder, uv, install):
    run(
        uv, "build", "--python", sys.executable, "--out-dir", folder / "dist", cwd=ROOT
    )  # by way of the sdist
    [wheel] = folder.glob("dist/*.whl")
    assert_whole_course(install(wheel, OLDEST), OLDEST, ROOT)


def test_a_git_url_on_the_newest_python(clone, install):
    prefix = install(f"statelab @ git+{clone.as_uri()}", NEWEST)
    assert_whole_course(prefix, NEWEST, clone, "04_threads_checkpoints_store.ipynb")


def test_environment_yml(folder, clone, micromamba, monkeypatch):
    prefix = folder / "env"
    settings = {**os.environ, "PIP_NO_COMPILE": "0"}  # to pip, this is "compile: 0"
    run(micromamba, "create", "--yes", "--prefix", prefix, "-f", "environment.yml", cwd=clone, env=settings)
    activated = [prefix, prefix / "Library" / "bin", prefix / "Scripts"] if WINDOWS else [prefix / "bin"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, activated)), prepend=os.pathsep)
    its_own_programs = """
from statelab.services.programs import NODE, PGVECTOR, find
for program in (NODE, PGVECTOR):
    assert find(program).is_relative_to(prefix), find(program)
"""
    assert_whole_course(prefix, "3.12", clone, more=its_own_programs)


@pytest.mark.parametrize("python", [OLDEST, NEWEST])
@pytest.mark.parametrize(
    "platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-manylinux_2_28"]
)
def test_the_constraints_resolve_to_wheels(uv, platform, python):
    target = ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
    options = ["--constraint", "constraints.txt", "--no-header", "--no-annotate"]
    resolved = set(run(uv, "pip", "compile", "pyproject.toml", *target, *options, cwd=ROOT).split())
    pinned = {line.split()[0] for line in (ROOT / "constraints.txt").read_text("utf-8").splitlines()}
    assert len(resolved) > len(PROJECT["dependencies"])
    assert resolved - pinned == set(), "docs/developing.md says how to write constraints.txt again"
