"""Progress, resetting a lesson, news of an upgrade, and grading."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import nbformat
import psutil
import pytest
import websocket
from lab import launched
from nbformat.v4 import new_code_cell, new_notebook

import statelab
from statelab import paths
from statelab.cli import main
from statelab.course import gradebook, grading
from statelab.course.copying import copy_course
from statelab.course.exercises import solutions
from statelab.course.launch import FIRST_LESSON
from statelab.course.steps import lesson_of, read_steps, with_every_check
from statelab.course.submissions import submissions

RIGHT = solutions()["00_start_here"]["total-sent"] + '\nstatelab.exercise("total-sent").check(total_sent)'
WRONG = 'statelab.exercise("chat").check(lambda *_: None)'


def test_the_course_has_at_least_35_exercises():
    assert len(statelab.progress()) >= 35


def test_progress_keeps_a_pass_and_names_what_is_next():
    first, second = statelab.progress()["exercise"][:2]
    assert {first, second} == {"chat", "total-sent"}
    for code in (WRONG, RIGHT, 'statelab.exercise("total-sent").check(lambda *_: -1)'):
        exec(code, {"statelab": statelab})
    statelab.exercise("total-sent").check(...)
    assert statelab.sql("select status from checks order by checked_at")["status"].tolist() == [
        "wrong",
        "passed",
        "wrong",
    ]
    statelab.endpoint("other")
    statelab.delete("other")
    table = statelab.progress()
    assert dict(table.query("status != 'not attempted'")[["exercise", "status"]].values) == {
        "chat": "wrong",
        "total-sent": "passed",
    }
    assert f"1 of {len(table)} exercises passed.</b> Next: chat, in" in table._repr_html_()


def test_reset_keeps_every_earlier_copy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reset", "0"]) == 1
    assert main(["lab", "--copy-only"]) == 0
    lesson = tmp_path / "statelab-course" / FIRST_LESSON
    fresh, other = lesson.read_bytes(), lesson.with_name("06_summarization.ipynb")
    other.write_text("also mine")
    for work, name in [("first", "0"), ("second", "00_start_here"), ("third", FIRST_LESSON)]:
        lesson.write_text(work)
        assert main(["reset", name]) == 0
        assert lesson.read_bytes() == fresh
    assert main(["reset", "00", str(lesson.parent)]) == 0
    assert {path.read_text() for path in lesson.parent.glob("backups/*")} == {"first", "second", "third"}
    assert other.read_text() == "also mine"
    for name in ("99", "", "../x", "0_"):
        assert main(["reset", name]) == 1
    assert capsys.readouterr().err.count("does not name one lesson") == 4


@pytest.mark.parametrize(
    ("where", "arguments"),
    [
        (".", ["mine/00_start_here.ipynb"]),
        (".", ["./mine/00_start_here.ipynb", "mine/"]),
        (".", ["~/mine/00_"]),
        (".", ["mine\\00_start_here.ipynb"]),
        ("mine", ["./00_start_here.ipynb"]),
        ("mine/aids", ["../00_start_here.ipynb"]),
        ("mine/aids", ["00"]),
        ("statelab-course", ["00_start_here.ipynb", "../mine"]),
    ],
)
def test_reset_takes_a_path_and_changes_only_that_copy(where, arguments, tmp_path, monkeypatch):
    for name in ("mine", "statelab-course"):
        (tmp_path / name / "aids").mkdir(parents=True)
        (tmp_path / name / ".statelab-copied.json").write_text("{}")
        (tmp_path / name / FIRST_LESSON).write_text("work")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path / where)
    assert main(["reset", *arguments]) == 0
    assert [path.read_text() for path in tmp_path.glob("mine/backups/*")] == ["work"]
    assert (tmp_path / "statelab-course" / FIRST_LESSON).read_text() == "work"


def test_a_backup_runs_where_it_is_kept(tmp_path, monkeypatch):
    copy_course(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "aids" / "mine.py").write_text("ANSWER = 42")
    cell = new_code_cell("from aids.mine import ANSWER\nprint(ANSWER, open('aids/mine.py').read())")
    nbformat.write(new_notebook(cells=[cell]), FIRST_LESSON)
    assert main(["reset", "0"]) == main(["lab", "--copy-only"]) == 0
    assert not (tmp_path / "statelab-course").exists()
    [backup] = tmp_path.glob("backups/*")
    nbformat.validate(notebook := nbformat.read(backup, 4))
    assert notebook.cells[1:] == [cell]
    twice = "\n".join(cell.source for cell in notebook.cells * 2)
    printed = subprocess.check_output([sys.executable, "-c", twice], cwd=backup.parent, text=True)
    assert printed == "42 ANSWER = 42\n" * 2


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="it types into a Unix shell")
def test_lesson_00s_command_works_in_jupyterlabs_terminal(tmp_path, monkeypatch):
    [command] = re.findall(
        "`(statelab reset.*?)`", (paths.bundled("notebooks") / FIRST_LESSON).read_text("utf-8")
    )
    (tmp_path / ".profile").write_text("PATH=/usr/bin:/bin")  # as Debian's /etc/profile does
    for name, value in {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    with launched(tmp_path / "course") as url:
        host, token = urlsplit(url).netloc, urlsplit(url).query
        name = httpx2.post(f"http://{host}/api/terminals?{token}", timeout=60).json()["name"]
        address, shown = f"ws://{host}/terminals/websocket/{name}?{token}", ""
        with closing(websocket.create_connection(address, timeout=60)) as terminal:
            terminal.send(json.dumps(["stdin", f"{command}; echo status=$?\r"]))
            while not re.search(r"status=\d", shown):
                shown += terminal.recv()
    assert "has been reset" in shown and "status=0" in shown


def test_an_upgrade_names_new_lessons_and_newer_ones_until_they_are_reset(tmp_path, monkeypatch, capsys):
    def lab():
        assert main(["lab", str(mine), "--copy-only"]) == 0
        return capsys.readouterr().err.splitlines()[1:]

    mine = tmp_path / "mine"
    assert lab() == []
    for name in (FIRST_LESSON, "06_summarization.ipynb"):
        (mine / name).write_text("my work")
    for folder in ("notebooks", "data"):
        shutil.copytree(paths.bundled(folder), tmp_path / folder)
    for name in (FIRST_LESSON, "16_more.ipynb"):
        (tmp_path / "notebooks" / name).write_text('{"cells": []}')
    monkeypatch.setattr(paths, "bundled", lambda folder: tmp_path / folder)
    new, kept, newer = lab()
    assert new == "New in this version: 16_more.ipynb."
    assert "newer version" in newer and newer.endswith(f": {FIRST_LESSON}.")
    assert lab() == [kept, newer]
    main(["reset", "00", str(mine)])
    assert lab() == ["Kept as you left them: 06_summarization.ipynb."]


@pytest.mark.slow
def test_grading_survives_whatever_a_notebook_does(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "the grader's")
    child = (
        "import subprocess, sys\nchild = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], "
        f"start_new_session=True)\nopen({str(tmp_path / 'pid')!r}, 'w').write(str(child.pid))"
    )
    deaf = "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(600)"
    work = {
        "ana é/00.ipynb": [RIGHT, WRONG, "import os\nassert 'OPENAI_API_KEY' not in os.environ"],
        "ben/00.ipynb": ["input()", RIGHT],
        "cy/00.ipynb": ["while True: print('x' * 1000)", RIGHT],
        "dee/00.ipynb": [RIGHT, child, deaf, WRONG],
        "eve/00.ipynb": [RIGHT, "import os\nos._exit(1)", WRONG],
        "fay/00_start_here.ipynb": ["print('Passed.')"],
        "gus/notes.ipynb": [f"open({str(tmp_path / 'ran')!r}, 'w')"],
        "gus/.ipynb_checkpoints/00.ipynb": [RIGHT],
    }
    for name, cells in work.items():
        (path := tmp_path / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        notebook = new_notebook(
            cells=[new_code_cell(code) for code in ["import statelab\nstatelab.exercise", *cells]]
        )
        notebook.metadata.kernelspec = {"name": "elsewhere", "display_name": "Another laptop's"}
        nbformat.write(notebook, path)
    (tmp_path / "class" / "torn.ipynb").write_text('{"cells": [')
    assert main(["grade", str(tmp_path / "class"), "--json", "--timeout", "15"]) == 0
    out, error = capsys.readouterr()
    assert error.startswith("Running the code in 8 notebooks")
    assert [
        (row["notebook"][:3], row["passed"], row["wrong"], row["outcome"]) for row in json.loads(out)
    ] == [
        ("ana", ["total-sent"], ["chat"], "ran"),
        ("ben", ["total-sent"], [], "error"),
        ("cy/", ["total-sent"], [], "hung"),
        ("dee", ["total-sent"], [], "hung"),
        ("eve", ["total-sent"], [], "crashed"),
        ("fay", [], [], "ran"),
        ("gus", [], [], "not a lesson"),
        ("tor", [], [], "unreadable"),
    ]
    assert [row["unreached"] for row in json.loads(out)[3:5]] == [["chat"], ["chat"]]
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert not (tmp_path / "ran").exists()
    assert statelab.sql("select * from checks").empty


def hand_in(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), path)


def test_grading_refuses_nonsense(tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    for arguments in ([], ["--timeout", "0"], ["--csv", "--json"]):
        assert main(["grade", str(tmp_path), *arguments]) == 1
    assert main(["grade", str(tmp_path / "none")]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 4


def test_the_grid_shows_who_is_stuck_on_what(tmp_path, capsys):
    """Neither notebook has a check cell. Ana's answer is in a file, and each has one syntax error."""
    answers, stub = solutions()["00_start_here"], {"metadata": {"exercise": "total-sent"}}
    hand_in(tmp_path / "ana" / "mine.ipynb", "from work.mine import chat", new_code_cell("deff x(", **stub))
    (tmp_path / "ana" / "work").mkdir()
    (tmp_path / "ana" / "work" / "mine.py").write_text(answers["chat"])
    hand_in(tmp_path / "ben" / FIRST_LESSON, "def chat(history, text, send)\n    pass", answers["total-sent"])
    (tmp_path / "ben" / "runs.duckdb").write_text("Results that were handed in are not read.")
    (tmp_path / "cy").mkdir()
    hand_in(tmp_path / "notes.ipynb", "1")
    before = set(tmp_path.rglob("*"))
    assert main(["grade", str(tmp_path)]) == 0
    grid, problems = capsys.readouterr().out.split("\n\n")
    assert f"```text\n{grid}\n```" in (Path(__file__).parents[1] / "docs/teaching.md").read_text("utf-8")
    assert [line.split(": ")[:2] for line in problems.splitlines()] == [
        ["ana/mine.ipynb", "error"],
        ["ben/00_start_here.ipynb", "error"],
        ["cy", "no notebook"],
        ["notes.ipynb", "not a lesson"],
    ]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_an_endless_answer_is_wrong_but_a_slow_lesson_or_drill_is_not_the_learners_fault(
    tmp_path, monkeypatch
):
    own, check = (
        "import statelab, time\nstatelab.exercise('chat')\ntime.sleep(2.5)",
        'statelab.exercise("chat").check(chat)',
    )
    monkeypatch.setattr("statelab.course.steps._code_of", lambda lesson, language="en": (own, check))
    drill = (
        "import subprocess, sys\n"
        "for _ in range(6): subprocess.Popen([sys.executable, '-Sc', '']); time.sleep(0.4)"
    )
    hand_in(tmp_path / "ana" / "a.ipynb", own, drill, "def chat(*_):\n    while True: time.sleep(0.1)", check)
    result = grading.grade(tmp_path / "ana" / "a.ipynb", "a", "ana", timeout=2)
    assert (result.wrong, result.outcome, result.detail[:12]) == (["chat"], "hung", "code cell 4 ")


@pytest.mark.parametrize("lesson", solutions())
def test_every_deleted_check_is_put_back_straight_after_its_answer(lesson):
    steps = [step for step in read_steps(paths.bundled("notebooks") / f"{lesson}.ipynb") if not step.checks]
    for step in steps:
        if step.answers:  # a new cell, without the metadata of the exercise's own
            step.code = solutions()[lesson][step.answers.pop()] + "\n# mine"
    assert lesson_of(Path("renamed.ipynb"), steps) == lesson
    steps = with_every_check(steps, lesson)
    added = [(before.answers, step.checks) for before, step in pairwise(steps) if step.added]
    assert added == [({name}, [name]) for name in solutions()[lesson]]


def test_a_copy_of_the_course_is_one_learner(tmp_path):
    copy_course(tmp_path / "ana")
    hand_in(tmp_path / "ana" / "backups" / "old.ipynb")
    found = submissions(tmp_path / "ana")
    assert found == submissions(tmp_path) == [("ana", path) for path in sorted(tmp_path.glob("ana/*.ipynb"))]


def test_ctrl_c_keeps_the_finished_rows_and_a_csv_holds_no_formula(tmp_path, monkeypatch, capsysbinary):
    def grade(path, name, learner, timeout):
        if learner == "ben":
            raise KeyboardInterrupt
        return grading.Grade(name, learner, "00_start_here", 2, ["chat"], outcome="error", detail='a,"b')

    for learner in ("=1+1 é", "ben"):
        hand_in(tmp_path / learner / "a.ipynb")
    monkeypatch.setattr(grading, "grade", grade)
    assert main(["grade", str(tmp_path), "--csv"]) == 130
    out, error = capsysbinary.readouterr()
    assert list(csv.reader(io.StringIO(out.decode()))) == [
        ['\ufeff"learner"', "passed", "00 chat", "00 total-sent", "problems"],
        ["'=1+1 é", "1", "passed", "not attempted", "'=1+1 é/a.ipynb: error: a,\"b"],
        ["ben", "0", "not graded", "not graded", "ben/a.ipynb: not graded: grading was stopped"],
    ]
    assert b"1 of 1 (100%)" in error


def test_the_best_copy_of_a_lesson_counts():
    copies = [
        grading.Grade("ana/a", "ana", "00_start_here", wrong=["chat"], unreached=["total-sent"]),
        grading.Grade("ana/b", "ana", "00_start_here", passed=["chat"]),
    ]
    assert gradebook.as_text(copies).splitlines()[1].split() == ["ana", "passed", "not", "reached"]
