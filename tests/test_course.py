"""The learner's copy of the course, the exercise runner, and importing the package and its command."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

import statelab
from statelab import paths
from statelab.cli import main
from statelab.course.copying import copy_course
from statelab.course.launch import FIRST_LESSON


def test_lessons_are_copied_without_outputs_or_solutions(tmp_path):
    assert copy_course(tmp_path / "mi curso é").edited == []
    cells = json.loads((tmp_path / "mi curso é" / FIRST_LESSON).read_bytes())["cells"]
    assert not any(cell.get("outputs") or "solution" in cell["metadata"] for cell in cells)
    assert any("exercise" in cell["metadata"] for cell in cells)


def test_an_upgrade_renews_only_what_the_learner_has_not_touched(tmp_path, monkeypatch):
    copy_course(mine := tmp_path / "mine")
    (mine / FIRST_LESSON).write_text("my work")
    (mine / "data" / "README.md").unlink()
    for folder in ("notebooks", "data"):
        shutil.copytree(paths.bundled(folder), tmp_path / folder)
    (tmp_path / "notebooks" / "aids" / "widgets.py").write_text("newer")
    monkeypatch.setattr(paths, "bundled", lambda folder: tmp_path / folder)
    for _ in range(2):
        assert copy_course(mine).edited == [FIRST_LESSON]
    assert (mine / FIRST_LESSON).read_text() == "my work"
    assert (mine / "aids" / "widgets.py").read_text() == "newer"
    assert (mine / "data" / "README.md").exists()


def test_an_edited_aid_that_imports_moved_names_still_runs_after_an_upgrade(tmp_path):
    copy_course(tmp_path)
    figure = b"from statelab.views.style import (\r\n    GREY, short)\r\nMINE = short(GREY, 4)\r\n"
    rig = b"from statelab.drills.ledger import Ledger\n"
    unfinished = b"from statelab.drills.ledger import Ledger\ndef ("
    for name, source in {"latency": figure, "crashes": rig, "guide": unfinished}.items():
        (tmp_path / "aids" / f"{name}.py").write_bytes(source)
    copied = copy_course(tmp_path)
    assert (copied.edited, copied.replaced) == (["aids/guide.py", "aids/latency.py"], ["aids/crashes.py"])
    assert runpy.run_path(tmp_path / "aids" / "latency.py")["MINE"] == "#8A…"
    assert b"def crash(" in (tmp_path / "aids" / "crashes.py").read_bytes()
    assert (tmp_path / "aids" / "guide.py").read_bytes() == unfinished
    assert copy_course(tmp_path).replaced == []
    assert sorted(path.read_bytes() for path in (tmp_path / "backups").iterdir()) == [rig, figure]


def test_a_file_that_was_there_first_is_kept(tmp_path):
    (tmp_path / FIRST_LESSON).write_text("mine")
    assert copy_course(tmp_path).edited == [FIRST_LESSON]
    assert (tmp_path / FIRST_LESSON).read_text() == "mine"


def test_a_bad_folder_is_one_line(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / "file")]) == 1
    assert re.fullmatch(r"statelab: Cannot copy the course into .*\n", capsys.readouterr().err)


def test_verdicts():
    def untouched(turns, asked, answered):
        raise NotImplementedError

    check = statelab.exercise("total-sent").check
    assert [check(blank).status for blank in (..., untouched, {"a": ...}, lambda *_: ...)] == [
        "not attempted"
    ] * 4
    assert "ZeroDivisionError" in check(lambda *_: 1 / 0).text
    wrong = check(lambda *_: "<script>")
    assert (wrong.status, bool(wrong)) == ("wrong", False)
    assert "&lt;script&gt;" in wrong._repr_html_()
    with pytest.raises(statelab.StatelabError, match="total-sent"):
        statelab.exercise("nothing")


def test_importing_loads_nothing_heavy():
    program = "import statelab.cli, sys; print({'langchain_core', 'pandas', 'matplotlib', 'duckdb'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("folder_first", [True, False])
def test_public_functions_win_over_folders_of_the_same_name(folder_first):
    steps = [
        "import statelab.compare.table, statelab.diagnose.diagnose, statelab.endpoint.provider",
        "from statelab import compare, diagnose, endpoint",
    ]
    check = (
        "import statelab; assert all(map(callable, [statelab.compare, statelab.diagnose, statelab.endpoint]))"
    )
    program = "\n".join([*(steps if folder_first else reversed(steps)), check])
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [([], 2), (["[/b]\x1b[2J"], 2), (["convert", "a", "[/b]\x1b[2J"], 2), (["reset", "0", "[/b]\x1b[2J"], 1)],
)
def test_bad_arguments_give_one_line_of_plain_text(arguments, code, capsys):
    assert main(arguments) == code
    out, error = capsys.readouterr()
    assert out == "" and re.fullmatch(r"statelab: [^\x1b\n]+\n", error)
    assert ("[/b]" in error.replace(os.sep, "/")) == bool(arguments)


def test_a_closed_pipe_is_not_an_error():
    command = [sys.executable, "-m", "statelab", "convert", "long-ticket"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
