"""What Windows and a shared hub do differently, simulated on whichever system runs the tests."""

import errno
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import statelab
from statelab import cli
from statelab.course.lessons import notebook, sources
from statelab.database import connection as database
from statelab.database import writer
from statelab.database.journal import Journal
from statelab.drills.worker import command_for
from statelab.services import programs


def test_turns_keep_their_order_within_one_tick_of_the_clock(monkeypatch):
    tick = datetime.now(UTC)

    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return tick

    monkeypatch.setattr(writer, "datetime", Stopped)
    agent = create_agent(statelab.chat_model(script=["Noted."] * 8), checkpointer=InMemorySaver())
    agent = statelab.record(agent, name="quick")
    for _ in range(8):
        agent.invoke({"messages": "Hello."}, {"configurable": {"thread_id": "1"}})
    sent = statelab.growth("quick").sort_values("turn")["sent_tokens"].tolist()
    assert len(sent) == 8 and sent == sorted(set(sent))


def test_a_journal_that_another_program_has_open_is_removed_later(home, monkeypatch):
    (journal := Journal(home)).close()
    unlink = Path.unlink

    def in_use(path, **options):
        if path == journal.path:
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", in_use)
        with database.opened(home):
            assert journal.path.exists()
    with database.opened(home):
        assert not journal.path.exists()


@pytest.mark.parametrize(("in_use", "says"), [(True, "held open by another program"), (False, "is damaged")])
def test_a_database_in_use_is_not_called_damaged_in_any_language(home, monkeypatch, in_use, says):
    statelab.runs()
    open_file = Path.open

    def connect(*args, **options):
        raise duckdb.IOException("Cannot open file: lo utiliza otro proceso" if in_use else "Not a database")

    def refuse(path, *args, **options):
        if in_use and path.name == "runs.duckdb":
            raise PermissionError(13, "Permission denied")
        return open_file(path, *args, **options)

    monkeypatch.setattr(database, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(duckdb, "connect", connect)
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(statelab.StatelabError, match=says):
        statelab.runs()


def test_an_invalid_argument_is_a_closed_pipe_only_on_windows_and_with_no_file_named(monkeypatch):
    closed, bad_name = (
        OSError(errno.EINVAL, "Invalid argument"),
        OSError(errno.EINVAL, "Invalid argument", "a?"),
    )
    for platform, expected in {"win32": [True, False], "linux": [False, False]}.items():
        monkeypatch.setattr(cli, "sys", SimpleNamespace(platform=platform))
        assert [cli._is_closed_pipe(error) for error in (closed, bad_name)] == expected


def test_a_windows_command_line_keeps_its_backslashes_and_loses_its_quotes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = command_for(r'"C:\Users\Zoë Ruiz\desk.py" --db D:\new\desk.db')
    assert words == [sys.executable, r"C:\Users\Zoë Ruiz\desk.py", "--db", r"D:\new\desk.db"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_nothing_is_written_to_a_cache_that_is_already_filled(tmp_path, monkeypatch):
    prefix = tmp_path / "programs" / "nodejs"
    (prefix / "bin").mkdir(parents=True)
    (node := prefix / "bin" / "node").write_text("#!/bin/sh\necho v24.0.0\n")
    node.chmod(0o755)
    (prefix / ".complete").touch()
    prefix.with_suffix(".lock").mkdir()  # no one can lock this, whereas root may write to a read-only folder
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.find(programs.NODE) == node.resolve()


def test_lesson_09_says_what_it_leaves_out_where_there_is_no_redis(tmp_path, monkeypatch, capsys):
    """Runs the cell that starts Redis, and each cell that takes a lock in it."""
    monkeypatch.setattr(programs, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STATELAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(statelab, "postgres", lambda: SimpleNamespace(url=""))
    lesson = notebook(next(source for source in sources() if source.stem.startswith("09")))
    names = {}
    for cell in lesson.cells:
        uses_redis = cell.cell_type == "code" and re.search(r'redis\(|"redis"', cell.source)
        if uses_redis:
            exec(cell.source, names)
    assert capsys.readouterr().out.count("Left out") == 3
    with pytest.raises(statelab.StatelabError, match=r"no redis-server to download for Windows.*_REDIS_URL"):
        statelab.redis()
    assert not (tmp_path / "cache").exists()
