"""The journals and the DuckDB database."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statelab
from statelab import StatelabError
from statelab.database import merging
from statelab.database.deltas import diff, patch
from statelab.recording.calls import PendingCall
from statelab.recording.invocation import InvocationWriter
from statelab.recording.run_writer import RunWriter

WRITER = """
import itertools, sys
import statelab
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langchain_core.language_models import FakeListChatModel

model = FakeListChatModel(responses=["ok"])
graph = StateGraph(MessagesState).add_node("model", lambda s: {"messages": model.invoke(s["messages"])})
agent = statelab.record(graph.add_edge(START, "model").compile(InMemorySaver()), name="shared", run_id="one")
me, turns = sys.argv[1], int(sys.argv[2])
print("ready", flush=True)
input()
for turn in range(1, turns + 1):
    agent.invoke({"messages": f"{me} says {turn}"}, {"configurable": {"thread_id": me}})
    print(turn, flush=True)
    if turn == 10 and turns < 100:
        statelab.growth("shared")
"""


def say(run, *texts):
    invocation = InvocationWriter(run, "input")
    messages = [run.message({"role": "user", "content": text}) for text in texts]
    invocation.call(PendingCall(messages, {}, "m"), None)
    invocation.end("done")


def contents(name):
    return [[m["content"] for m in messages] for messages in statelab.requests(name)["messages"]]


def journal(home):
    [path] = (home / "runs.journals").glob("*.jsonl")
    return path


def test_eight_writers_some_killed_lose_and_duplicate_nothing(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    to_kill = {f"w{n}": n % 2 == 0 for n in range(8)}
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, name, "5000" if dies else "25"], **pipes)
        for name, dies in to_kill.items()
    }
    finished = {}
    try:
        for writer in writers.values():
            assert writer.stdout.readline() == "ready\n"
        for writer in writers.values():
            print(file=writer.stdin, flush=True)
        for number, (name, writer) in enumerate(writers.items()):
            for _ in range(5 + number):
                finished[name] = int(writer.stdout.readline())
            if to_kill[name]:
                writer.kill()  # SIGKILL, at whatever point it has reached
            statelab.runs()  # a reader merges while the others write
        for name, writer in writers.items():
            finished[name] = max([finished[name], *map(int, writer.stdout.read().split())])
            assert (writer.wait() != 0) == to_kill[name]
    finally:
        for writer in writers.values():
            writer.kill()

    sent = statelab.requests("shared")
    for name, calls in sent.groupby("thread_id"):
        unreported = len(calls) - finished[name]  # a writer may be killed between a turn and its print
        assert unreported in ((0, 1) if to_kill[name] else (0,))
        assert calls["turn"].tolist() == list(range(1, len(calls) + 1))
        last = [m["content"] for m in calls["messages"].iloc[-1][::2]]
        assert last == [f"{name} says {turn}" for turn in calls["turn"]]
    assert set(sent["thread_id"]) == set(writers)
    assert list((home / "runs.journals").glob("*.jsonl")) == []
    with duckdb.connect(home / "runs.duckdb") as db:
        counts = db.execute("select count(*), count(distinct call_id) from calls").fetchone()
        assert counts == (len(sent), len(sent))
        assert db.execute("select count(*) = count(distinct snapshot_id) from snapshots").fetchone()[0]


def test_a_program_that_ends_has_merged_its_journal(home):
    subprocess.run([sys.executable, "-c", WRITER, "w", "3"], input=b"\n", check=True, capture_output=True)
    with duckdb.connect(home / "runs.duckdb", read_only=True) as db:
        assert db.execute("select count(*) from calls").fetchone() == (3,)


def test_reading_again_adds_nothing_and_messages_are_databased_once():
    for name in "ab":
        say(run := RunWriter(name, "test"), "one")
        statelab.runs()
        say(run, "one", "two")
    assert contents("a") == contents("b") == [["one"], ["one", "two"]]
    assert len(statelab.sql("from messages")) == 2


def test_a_half_written_last_line_is_left_out(home):
    say(RunWriter("x", "test"), "one")
    dead = journal(home).with_name("dead.v1.jsonl")
    dead.write_bytes(
        b'[["runs", {"run_id": "r", "name": "dead", "started_at": "2020-01-01"}]]\n[["runs", {"run_id": "torn"'
    )
    assert sorted(statelab.runs()["name"]) == ["dead", "x"]
    assert not dead.exists()


def test_a_damaged_line_is_set_aside_and_the_rest_is_read(home):
    statelab.runs()
    good = [
        json.dumps([["runs", {"run_id": name, "name": name, "started_at": "2020-01-01"}]]) for name in "ab"
    ]
    lines = [good[0], "\0\0garbage", '[["nowhere", {}]]', good[1], ""]
    (home / "runs.journals" / "dead.v1.jsonl").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="could not be read"):
        assert sorted(statelab.runs()["name"]) == ["a", "b"]
    assert "garbage" in (home / "runs.journals" / "dead.v1.damaged").read_text()


def test_awkward_text_survives():
    say(
        RunWriter("it's; -- 名前", "test"), "lone \ud83d half", "nul \0 and \n and 🙂", "'); drop table x; --"
    )
    assert contents("it's; -- 名前") == [["lone ? half", "nul \0 and \n and 🙂", "'); drop table x; --"]]


@pytest.mark.skipif(os.name == "nt", reason="an open file cannot be deleted there")
def test_recording_goes_on_after_the_folder_is_deleted(home):
    say(run := RunWriter("x", "test"), "one")
    statelab.runs()
    shutil.rmtree(home)
    say(run, "one", "two")
    assert contents("x") == [["one", "two"]]


def test_another_program_holding_the_file(home):
    statelab.runs()
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, home / "runs.duckdb"], **pipes) as holder:
        holder.stdout.readline()
        say(RunWriter("x", "test"), "one")
        with pytest.raises(
            StatelabError, match=r"held open by another program.*Close that connection"
        ) as error:
            statelab.runs()
        assert os.name == "nt" or str(holder.pid) in str(error.value)
    assert contents("x") == [["one"]]


def test_this_program_holding_the_file(home):
    statelab.runs()
    with duckdb.connect(home / "runs.duckdb"), pytest.raises(StatelabError, match="in this program"):
        statelab.runs()


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("insert into raw.version values (99)", "newer statelab"),
        ("drop table raw.version", "not a statelab database"),
    ],
)
def test_a_database_that_is_not_ours_to_write(home, change, says):
    statelab.runs()
    with duckdb.connect(home / "runs.duckdb") as db:
        db.execute(change)
    with pytest.raises(StatelabError, match=says) as error:
        statelab.runs()
    assert error.value.fix


@pytest.mark.skipif(os.name == "nt", reason="no folder there can have such a name")
def test_a_folder_that_duckdb_cannot_write_in_is_explained_and_can_be_moved(tmp_path, home, monkeypatch):
    monkeypatch.setenv("STATELAB_HOME", str(odd := tmp_path / "what is state?"))
    program = "import statelab; statelab.endpoint(record='kept')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "question mark" in done.stderr and "What was recorded is kept" in done.stderr
    with pytest.raises(StatelabError, match="Move the folder"):
        statelab.runs()
    monkeypatch.setenv("STATELAB_HOME", str(odd.rename(home)))
    assert statelab.runs()["name"].tolist() == ["kept"]


def test_a_damaged_database_is_left_alone(home):
    home.mkdir()
    (home / "runs.duckdb").write_bytes(b"not a database" * 1000)
    with pytest.raises(StatelabError, match="left as it is"):
        statelab.runs()
    assert (home / "runs.duckdb").read_bytes() == b"not a database" * 1000


def test_a_drill_under_way_in_another_kernel_does_not_take_a_finished_ones_name():
    done, _ = RunWriter("w: race", "drill"), RunWriter("w: race", "drill")
    done.write(("drills", {"run_id": done.id}))
    InvocationWriter(done, "input")
    assert len(statelab.growth("w: race")) == 1


def test_sql():
    say(RunWriter("x", "test"), "one two")
    assert statelab.sql("select sum(tokens) as n from calls where run = ?", ["x"])["n"].tolist() == [2]
    for query in ("delete from raw.calls", "commit; delete from raw.calls", "select nothing from calls"):
        with pytest.raises(StatelabError):
            statelab.sql(query)
    with pytest.raises(StatelabError, match=r"no run named 'y'.*'x'"):
        statelab.growth("y")
    assert contents("x") == [["one two"]]


def test_the_schema_page_names_every_column():
    page = (Path(__file__).parents[1] / "docs" / "schema.md").read_text(encoding="utf-8")
    columns = statelab.sql(
        "select table_name, column_name from information_schema.columns where table_schema = 'main'"
    )
    assert {name for name in columns.to_numpy().ravel() if f"`{name}`" not in page} == set()


ids = st.lists(st.sampled_from("abcdef"), max_size=30)


@given(ids, ids)
def test_patch_undoes_diff(parent, child):
    assert patch(parent, diff(parent, child)) == child


@pytest.mark.parametrize("change", ["append", "slide", "clear"])
def test_a_step_costs_the_same_however_long_the_history(change):
    def history(turns):
        cleared = turns - 3 if change == "clear" else 0
        whole = [
            id_ for n in range(turns) for id_ in ("thanks", "cleared" if n < cleared else f"result {n}", "ok")
        ]
        return whole[-900:] if change == "slide" else whole

    assert len(diff(history(999), history(1000))) <= 6


@pytest.mark.slow
@pytest.mark.parametrize("rewritten", [False, True])
def test_duckdb_1_opens_the_database(home, need, rewritten):
    say(RunWriter("x", "test"), "one two")
    if rewritten:
        say(RunWriter("other", "test"), "three")
        statelab.delete("other")
    views = statelab.sql("show tables")["name"].tolist()
    program = f"""import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=True)
for view in {views}: db.execute("from " + view).fetchall()
print(duckdb.__version__, db.execute("select sent_tokens from growth").fetchall())"""
    uv = need(os.environ.get("UV") or shutil.which("uv"), "uv")
    command = [uv, "run", "--quiet", "--no-project", "--isolated", "--with", "duckdb==1.1.3", "python", "-c"]
    done = subprocess.run([*command, program, home / "runs.duckdb"], capture_output=True, text=True, cwd=home)
    assert done.stdout == "1.1.3 [(2,)]\n", done.stderr


def test_a_journal_is_merged_a_batch_at_a_time(monkeypatch):
    sizes, commit = [], merging._commit
    monkeypatch.setattr(merging, "_BATCH_BYTES", 20_000)
    monkeypatch.setattr(
        merging,
        "_commit",
        lambda db, lines, *at: (sizes.append(len(b"".join(lines))), commit(db, lines, *at)),
    )
    run, texts = RunWriter("x", "test"), [f"{number} {'word ' * 1000}" for number in range(20)]
    for text in texts:
        say(run, text)
    assert contents("x") == [[text] for text in texts]
    assert max(sizes) < 30_000 < sum(sizes) / 3
