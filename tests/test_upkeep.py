"""Deleting and exporting runs, and databases that must not be written to."""

import csv
import json
import os
import random
import stat
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from test_database import contents, say

import statelab
from statelab import StatelabError
from statelab.database import writer
from statelab.database.deleting import delete
from statelab.database.deltas import patch
from statelab.database.exporting import export
from statelab.database.writer import append, now
from statelab.readers.recorded import read_run
from statelab.recording.calls import PendingCall, Stopwatch
from statelab.recording.invocation import InvocationWriter
from statelab.recording.run_writer import RunWriter

# DuckDB leaves a string this long, and a column's least and greatest values, uncompressed.
PADDING = random.Random(0).randbytes(3000).hex()
PLACES = "said replied option state result stored config argument error waiting event".split()  # noqa: SIM905


def record_everywhere(name, word, run_id=None):
    """A run with `word-place` in each place that holds text."""
    text = {place: f"{word}-{place} {PADDING}" for place in PLACES}
    run = RunWriter(name, "test", run_id)
    invocation = InvocationWriter(run, "input", "t", config={"note": text["config"]})
    said, replied, result = (
        run.message({"role": "user", "content": text[place]}) for place in ("said", "replied", "result")
    )
    invocation.call(PendingCall([said], {"stop": text["option"]}, "m"), replied)
    invocation.snapshot(1, None, [said], [run.item("field", 1, {"field": "note", "value": text["state"]})])
    invocation.tool_start("c", "tool", {"x": text["argument"]})
    invocation.tool_call("c", "tool", {"x": text["argument"]}, Stopwatch(), result, None)
    invocation.store_op("put", ["notes"], "k", text["stored"])
    invocation.save("session", "", "c", None, -5)
    invocation.end("error", ValueError(text["error"]), [text["waiting"]])
    run.write(("drill_events", {"run_id": run.id, "text": text["event"]}))
    return run


def compared(name, id_, fact):
    row = {"comparison_id": id_, "strategy": "full"}
    append(("comparisons", {**row, "name": name, "compared_at": now()}), ("losses", {**row, "fact": fact}))


def suffixes_with(folder, text):
    """The suffixes of the files that hold the text."""
    return {p.suffix for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()}


def tables():
    names = statelab.sql("select table_name from duckdb_tables() where table_name <> 'journals'")
    return {name: statelab.sql(f"from raw.{name} order by rowid").to_csv() for name in names["table_name"]}


def python(program, *arguments, **options):
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", start + program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def test_the_text_is_in_no_file_and_the_rest_is_as_it_was(home):
    record_everywhere("stays", "kept")
    before = tables()
    runs = [record_everywhere("goes", "zebra"), record_everywhere("goes", "zebra")]
    compared("goes", "c1", f"zebra-fact {PADDING}")
    append(("answers", {"request": "r", "answer": f"zebra-answer {PADDING}"}))
    (home / "runs.journals" / "dead.v1.damaged").write_text("zebra")
    statelab.runs()
    for place in (*PLACES, "fact", "answer"):
        assert suffixes_with(home, f"zebra-{place}") == {".duckdb", ".jsonl"}, place

    assert sorted(delete("goes")) == sorted([*(run.id for run in runs), "c1"])
    assert suffixes_with(home, "zebra") == set()
    assert tables() == before
    assert all(suffixes_with(home, f"kept-{place}") for place in PLACES)


def test_an_id_deletes_one_run_and_shared_text_stays_with_a_warning():
    say(old := RunWriter("x", "test"), "shared", "old")
    say(new := RunWriter("x", "test"), "shared", "ORD-1")
    compared("c", "c1", "ORD-1")
    with pytest.warns(UserWarning, match="may remain") as caught:
        assert delete(new.id) == [new.id]
    assert str(caught[0].message).splitlines()[1:] == [
        f"- The run {old.id!r} also has: 'shared'.",
        "- The comparison 'c' lists as lost: 'ORD-1'.",
    ]
    assert statelab.runs()["run_id"].tolist() == [old.id]
    assert contents("x") == [["shared", "old"]]


@pytest.mark.filterwarnings("error::UserWarning")
def test_there_is_no_warning_if_only_a_stock_reply_a_flag_or_a_table_without_text_stays(home):
    for name in ("stays", "goes"):
        invocation = InvocationWriter(run := RunWriter(name, "test"), "input")
        said = run.message({"role": "user", "content": f"This {name}."})
        invocation.call(PendingCall([said], {}, "m"), run.message({"role": "assistant", "content": "Noted."}))
        fields = [run.item("field", 1, {"field": "f", "value": value}) for value in (False, None, [], 7)]
        invocation.snapshot(1, None, [said], fields)
    statelab.runs()
    with duckdb.connect(home / "runs.duckdb") as db:
        db.execute("create table numbers as select 7 as n; create table unused (note varchar)")
    assert len(delete("goes")) == 1


def test_the_warning_is_short_however_much_stays():
    texts = [f"message {number} " + "word " * 100 for number in range(9)]
    for name in ("goes", *"abcdefg"):
        say(RunWriter(name, "test"), *texts)
    with pytest.warns(UserWarning, match="may remain") as caught:
        delete("goes")
    _, *runs, rest = str(caught[0].message).splitlines()
    assert len(runs) == 5 and all(len(line) < 220 and line.endswith("and 6 more.") for line in runs)
    assert rest == "- Some of it is also in 2 other runs: 'f', 'g'."


def test_drills_are_listed_after_the_users_runs():
    say(RunWriter("mine", "test"), "one")
    for number in range(13):
        say(run := RunWriter(f"worker {number}: race", "drill"), "two")
        run.write(("drills", {"run_id": run.id, "drill": "race"}))
    assert statelab.runs()["name"].tolist()[:2] == ["mine", "worker 12: race"]
    assert contents("worker 0: race") == [["two"]]
    for reader in (statelab.load, read_run):
        with pytest.raises(StatelabError, match="'mine', 'worker 12: race'"):
            reader("typo")


@pytest.mark.parametrize("names", [("x", "unknown"), (), (["x"],), ("",)])
def test_an_unknown_name_deletes_nothing(names):
    say(RunWriter("x", "test"), "one")
    with pytest.raises(StatelabError):
        delete(*names)
    assert contents("x") == [["one"]]


def test_another_process_goes_on_recording(home):
    program = """
from statelab.recording.calls import PendingCall
from statelab.recording.invocation import InvocationWriter
from statelab.recording.run_writer import RunWriter
calls = {name: InvocationWriter(RunWriter(name, "test"), "input") for name in "ab"}
for line in sys.stdin:
    name, *texts = line.split()
    messages = [calls[name].run.message({"role": "user", "content": text}) for text in texts]
    calls[name].call(PendingCall(messages, {}, "m"), None)
    print(flush=True)
"""
    with python(program) as writer:

        def send(line):
            print(line, file=writer.stdin, flush=True)
            assert writer.stdout.readline()

        send("a hello zebra")
        send("b one")
        assert suffixes_with(home, "zebra")
        delete("a")
        assert not suffixes_with(home, "zebra")
        send("b one two")
        assert statelab.runs()["name"].tolist() == ["b"]
        send("a hello again")
        assert contents("a") == [["hello", "again"]]
    assert contents("b") == [["one"], ["one", "two"]]
    assert len(statelab.sql("from invocations")) == 2
    assert {path.name for path in (home / "runs.journals").iterdir()} <= {"store.lock", "store.seal"}


@pytest.mark.parametrize("deleted", ["mine", "other"])
def test_a_step_that_is_being_written_during_a_delete(home, monkeypatch, deleted):
    say(RunWriter("other", "test"), "else")
    invocation = InvocationWriter(run := RunWriter("mine", "test"), "input")

    def call(*texts):
        invocation.call(
            PendingCall([run.message({"role": "user", "content": t}) for t in texts], {}, "m"), None
        )

    call("one")
    journal = writer.journal_in(home)
    write = journal.append
    monkeypatch.setattr(journal, "append", lambda rows: (delete(deleted), write(rows)))
    call("one", "zebra")
    call("one", "three")
    early = [["one"], ["one", "zebra"]] if deleted == "other" else []
    assert contents("mine") == [*early, ["one", "three"]]
    assert deleted == "other" or not suffixes_with(home, "zebra")


@pytest.mark.filterwarnings("ignore:.*was not closed properly")
@pytest.mark.parametrize("step", ["_prepare", "_copy_selected", "_replace"])
def test_a_kill_leaves_one_database_or_the_other(home, step):
    record_everywhere("stays", "kept")
    after = tables()
    record_everywhere("goes", "zebra")
    before = tables()
    program = """
import os
from statelab.database import deleting
step = getattr(deleting, sys.argv[1])
setattr(deleting, sys.argv[1], lambda *arguments: (step(*arguments), os._exit(9)))
deleting.delete("goes")"""
    with python(program, step) as child:
        assert child.wait() == 9
    assert tables() == (after if step == "_replace" else before)
    if step != "_replace":
        delete("goes")
    assert not suffixes_with(home, "zebra")
    delete("stays")
    assert not suffixes_with(home, "kept-")


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
@pytest.mark.parametrize("room", [0, 20_000, 300_000])
def test_a_full_disk_leaves_the_old_database(home, room):
    record_everywhere("stays", "kept")
    record_everywhere("goes", "zebra")
    before = tables()
    program = """
import resource
from statelab.database.deleting import delete, StatelabError
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
try: delete("goes")
except StatelabError as error: print(error)"""
    with python(program, room) as child:
        assert "too large" in child.stdout.read()
    assert tables() == before
    assert {path.name for path in home.iterdir()} == {"runs.duckdb", "runs.journals"}


@pytest.mark.skipif(os.name == "nt", reason="needs links and file modes")
def test_the_file_keeps_its_mode_its_link_and_the_users_own_tables(home, tmp_path):
    record_everywhere("goes", "zebra")
    statelab.runs()
    real = (home / "runs.duckdb").rename(tmp_path / "Zoë's runs.duckdb")
    (home / "runs.duckdb").symlink_to(real)
    real.chmod(0o640)
    with duckdb.connect(real) as db:
        db.execute("create table notes as select 7 as n, 'a' as note; create view mine as from notes")
    with pytest.warns(UserWarning, match=r"main\.notes .* its columns: note\."):
        delete("goes")
    assert (home / "runs.duckdb").is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert statelab.sql("from mine")["n"].tolist() == [7]
    assert not suffixes_with(tmp_path, "zebra")


def read(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    with duckdb.connect() as db:
        table = db.read_parquet(str(path))
        return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_export_holds_the_named_runs_and_their_requests(tmp_path, format):
    record_everywhere("other", "zebra")
    compared("another", "c1", "zebra")
    run = record_everywhere("x", "kept")
    for texts in (["one"], ["one", "two"], ["two", "three"]):
        say(run, *texts)
    files = {path.stem: read(path) for path in export(tmp_path / "Zoë's = {runs}", "x", format=format)}
    details = {"requests", "options", "states", "fields", "tool_starts", "answers"}
    assert set(files) == {*statelab.sql("show tables")["name"], *details}
    assert "zebra" not in str(files)
    assert "kept-option" in str(files["options"])
    content = {row["message_id"]: row["content"] for row in files["messages"]}
    lists = {}
    for row in files["requests"]:
        lists[row["call_id"]] = patch(lists.get(row["parent_id"], []), json.loads(row["ops"]))
    assert [[content[id_] for id_ in ids] for ids in lists.values()] == contents("x")
    whole = {path.stem: read(path) for path in export(tmp_path / "all", format=format)}
    assert {name: len(whole[name]) for name in ("runs", "losses")} == {"runs": 2, "losses": 1}


def test_no_cell_is_a_formula_and_parquet_is_exact(tmp_path):
    risky = ["=1+1", "+1", "-1", "@A1", "\tx", "\rx", "  =1", "\n=1", "\xa0-1", "\uff1d1", "'quoted"]
    plain = ["año 🙂", 'a,"b";=1\n=2', "1-1", " x"]
    say(run := RunWriter("=name", "test"), *risky, *plain)
    invocation = InvocationWriter(run, "input")
    invocation.save("session", "", "c", None, -5)
    invocation.store_op("put", ["n"], "k", -2.5)
    export(tmp_path, format="csv")
    export(tmp_path)
    assert {row["content"] for row in read(tmp_path / "messages.csv")} == {*(f"'{t}" for t in risky), *plain}
    assert {row["content"] for row in read(tmp_path / "messages.parquet")} == {*risky, *plain}
    assert read(tmp_path / "calls.csv")[0]["run"] == "'=name"
    assert b",-5," in (tmp_path / "saves.csv").read_bytes()
    assert b",-2.5," in (tmp_path / "store_ops.csv").read_bytes()
    assert (tmp_path / "messages.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_an_export_grows_with_the_turns_and_not_their_square(tmp_path):
    def size(turns):
        run = RunWriter(f"r{turns}", "test")
        for turn in range(1, turns + 1):
            say(run, *map(str, range(turn)))
        return sum(path.stat().st_size for path in export(tmp_path / run.name, run.name, format="csv"))

    assert size(160) < 2.1 * size(80)


def test_an_export_replaces_only_its_own_files(tmp_path):
    say(RunWriter("x", "test"), "one")
    export(out := tmp_path / "out", format="csv")
    say(RunWriter("y", "test"), "two")
    export(out, format="csv")
    assert len(read(out / "runs.csv")) == 2
    (mine := tmp_path / "mine").mkdir()
    for folder in (out, mine):
        (folder / "runs.csv").write_text("my own")
        before = {path: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(StatelabError, match=r"runs\.csv is in the way"):
            export(folder, "x", format="csv")
        assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_export_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    for arguments, format in [([tmp_path / "file"], "csv"), ([None], "csv"), ([tmp_path], "xlsx")]:
        with pytest.raises(StatelabError):
            export(*arguments, format=format)
    with pytest.raises(StatelabError, match="named 'x'"):
        export(tmp_path / "out", "x")
    assert not (tmp_path / "out").exists()


def test_delete_points_out_an_export_beside_the_database(home):
    say(RunWriter("x", "test"), "one")
    export(home / "out")
    with pytest.warns(UserWarning, match="out holds an export"):
        delete("x")


def leave_in_log(path, change):
    """Leave a change in DuckDB's log, as a kill would."""
    with duckdb.connect(path) as db:
        db.execute(f"pragma disable_checkpoint_on_shutdown; {change}")
    return Path(f"{path}.wal")


def overwrite(path, at):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"garbage!" * 4)


TWO_CHANGES = (
    "insert into raw.answers values ('a', 'first', 'c'); insert into raw.answers values ('b', 'second', 'c')"
)
DAMAGE = {
    "newer": lambda path: duckdb.connect(path).execute("insert into raw.version values (99)").close(),
    "newer, in the log": lambda path: leave_in_log(path, "insert into raw.version values (99)"),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut to its header": lambda path: os.truncate(path, 5000),
    "garbage in a message": lambda path: overwrite(
        path, path.read_bytes().index(b"kept-said " + PADDING.encode())
    ),
    "garbage in the log": lambda path: overwrite(
        log := leave_in_log(path, TWO_CHANGES), log.read_bytes().index(b"first")
    ),
}
# DuckDB reports none of these. It takes each for a log that a kill cut short, and discards the rest.
UNPARSABLE_LOGS = {
    "garbage at the start": lambda log: overwrite(log, 0),
    "garbage in a length": lambda log: overwrite(log, 8),
    "all garbage": lambda log: log.write_bytes(random.Random(0).randbytes(5000)),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_newer_or_damaged_database_is_reported_and_never_written(home, tmp_path, how):
    record_everywhere("x", "kept")
    statelab.runs()
    DAMAGE[how](home / "runs.duckdb")
    before = {path: path.read_bytes() for path in home.glob("runs.duckdb*")}
    says = "newer statelab" if "newer" in how else "is damaged"
    say(RunWriter("y", "test"), "waiting to be merged")
    for use in (
        statelab.runs,
        lambda: statelab.sql("select 1"),
        lambda: statelab.requests("x"),
        lambda: statelab.growth("x"),
        lambda: delete("x"),
        lambda: export(tmp_path / "out"),
    ):
        with pytest.raises(StatelabError, match=says):
            use()
    with python(
        "from statelab.recording.run_writer import RunWriter; RunWriter('z', 'test')", stderr=subprocess.PIPE
    ) as child:
        stderr = child.stderr.read()
    assert says in stderr
    assert "Traceback" not in stderr
    assert {path: path.read_bytes() for path in home.glob("runs.duckdb*")} == before
    for path in before:
        path.unlink()
    assert {"y", "z"} <= set(statelab.runs()["name"])


@pytest.mark.parametrize("how", UNPARSABLE_LOGS)
def test_a_log_that_duckdb_would_discard_is_copied_with_a_warning(home, how):
    record_everywhere("x", "kept")
    before = tables()
    UNPARSABLE_LOGS[how](log := leave_in_log(home / "runs.duckdb", TWO_CHANGES))
    damaged = log.read_bytes()
    with pytest.warns(UserWarning, match="A copy of the log is kept"):
        assert tables() == before
    [copy] = home.glob("runs.journals/*.damaged")
    assert copy.read_bytes() == damaged
    assert not log.exists()
    assert os.name == "nt" or stat.S_IMODE(copy.stat().st_mode) == 0o600
    delete("x")
    assert not copy.exists()


@pytest.mark.filterwarnings("ignore:.*was not closed properly")
@pytest.mark.parametrize("state", ["open", "finished", "retired"])
def test_no_step_is_lost_with_a_damaged_log(home, state):
    statelab.runs()
    program = """
import os
from test_database import RunWriter, say
from statelab import paths
from statelab.database import connection, journal, writer
own = writer.journal_in(paths.home())
say(RunWriter("x", "test"), "one")
if sys.argv[1] == "finished": own.close()
if sys.argv[1] == "retired": journal.retire(own.path)
with connection.opened(paths.home()): os._exit(9)"""
    with python(program, state) as child:
        assert child.wait() == 9
    (home / "runs.duckdb.wal").write_bytes(random.Random(0).randbytes(5000))
    assert contents("x") == [["one"]]


@pytest.mark.parametrize("cut", [1, 20, 40])
def test_a_log_that_a_kill_cut_short_is_not_damage(home, cut):
    statelab.runs()
    log = leave_in_log(home / "runs.duckdb", TWO_CHANGES)
    os.truncate(log, log.stat().st_size - cut)
    with pytest.warns(UserWarning, match="was not closed properly"):
        assert statelab.sql("from raw.answers")["answer"].tolist() == ["first"]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_export_holds_all_that_a_delete_of_that_name_removes(tmp_path, format):
    record_everywhere("prod", "older"), record_everywhere("prod", "newer")
    exported = str([read(path) for path in export(tmp_path / "out", "prod", format=format)])
    assert [
        text for word in ("older", "newer") for place in PLACES if (text := f"{word}-{place}") not in exported
    ] == []


def test_an_export_never_destroys_what_an_earlier_one_saved(home):
    out, live = home / "out", RunWriter("a", "test")
    say(live, "first")
    export(out, "a")
    say(live, "second")
    export(out, "a")  # it holds all that the last one did
    assert not (out / "earlier-1").exists()
    with pytest.warns(UserWarning, match="out holds an export of it"):
        delete("a")
    say(live, "third")
    say(RunWriter("b", "test"), "fourth")
    for name in "ab":
        with pytest.warns(UserWarning, match="earlier export"):
            export(out, name)
    held = [
        {row["content"] for row in read(out / f / "messages.parquet")} for f in ("earlier-1", "earlier-2", "")
    ]
    assert held == [{"first", "second"}, {"third"}, {"fourth"}]


def test_delete_does_not_claim_an_export_of_what_was_never_exported(home):
    say(old := RunWriter("x", "test"), "one")
    export(home / "out", "x")
    say(RunWriter("x", "test"), "two")
    with pytest.warns(UserWarning, match=f"out holds an export of only {old.id}"):
        delete("x")
