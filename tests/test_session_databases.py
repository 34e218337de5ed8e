"""Reading Agno's and the OpenAI Agents SDK's databases. The files in databases/ are model-written."""

import asyncio
import json
import random
import shutil
import sqlite3
import warnings
from contextlib import closing, suppress
from pathlib import Path

import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import AsyncSqliteDb, SqliteDb
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step, Workflow

import statelab
from statelab import StatelabError
from statelab.readers.load import SkippedWarning, load_run
from statelab.strategies.pairing import pairing_problem

FILES = Path(__file__).parent / "databases"
PARCEL = ["Where is parcel PK-2041?", None, "In the north depot.", "It is in the north depot."]


def texts(source, **options):
    [conversation] = statelab.load(source, **options)
    return [message["content"] for message in conversation.messages]


def model(*script):
    endpoint = statelab.endpoint(script=list(script)) if script else statelab.endpoint()
    return OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)


def agent(db, *script, **options):
    return Agent(model=model(*script), db=db, add_history_to_context=True, telemetry=False, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agno.db"


@pytest.fixture
def db(path):
    yield (db := SqliteDb(db_file=str(path)))
    db.close()


@pytest.mark.parametrize("name", ["agno1.db", "openai-agents-session.db", "agno2-responses-ids.json"])
def test_the_parcel_talk(name):
    assert texts(FILES / name) == PARCEL
    assert pairing_problem(statelab.load(FILES / name)[0].messages) is None
    assert statelab.diagnose(FILES / name).empty
    assert statelab.threads(FILES / name)["thread_id"].tolist() == ["s"]


@pytest.mark.parametrize("name", ["agno-own-table.db", "langgraph-chat-history.db"])
def test_a_table_or_a_field_with_a_name_of_its_own(name):
    assert texts(FILES / name) == [PARCEL[0], PARCEL[3]]
    assert (
        statelab.threads(FILES / name)["stored_bytes"][0] == statelab.growth(FILES / name)["stored_bytes"][0]
    )


def test_copies_of_the_history_are_read_once_and_their_bytes_are_counted(db, path):
    recorded = statelab.record(agent(db, store_history_messages=True, num_history_runs=100), "copies")
    for n in range(12):
        recorded.run(f"Remark {n}: the hall was painted.", session_id="s", user_id="ines")
    for source in (path, db, recorded, recorded.get_session("s"), "copies"):
        assert len(texts(source)) == 24
    read, measured = statelab.growth(path), statelab.growth("copies")
    for column in ("turn", "state_tokens", "sent_tokens"):
        assert read[column].tolist() == measured[column].tolist()
    assert read["stored_bytes"].iloc[-1] == measured["stored_bytes"].iloc[-1]
    [row] = statelab.threads(path).itertuples()
    assert (row.turns, row.stored_bytes) == (12, read["stored_bytes"].iloc[-1])
    assert {each.user_id for each in load_run(path).invocations()} == {"ines"}
    assert "quadratic-storage" in statelab.diagnose(path)["code"].tolist()


def test_a_paused_run_is_in_the_state_but_not_in_the_next_request(db, path, tmp_path):
    @tool(external_execution=True)
    def book_room(room: str):
        """Book a room."""

    booking = agent(db, {"name": "book_room", "args": {"room": "RM-204"}}, "With what?", tools=[book_room])
    booking.run("Book RM-204.", session_id="s", metadata={"api_key": "Zx81-hidden-77"})
    assert [each.status for each in load_run(path).invocations()] == ["interrupted"]
    booking.run("Go ahead.", session_id="s")
    (exported := tmp_path / "session.json").write_text(json.dumps(booking.get_session("s").to_dict()))
    for source in (path, db, booking.get_session("s"), exported):
        run = load_run(source)
        paused, later = run.invocations()
        assert (run.framework, paused.status, later.status) == ("agno", "interrupted", "done")
        assert paused.waiting == [{"name": "book_room", "args": {"room": "RM-204"}}]
        assert [message["content"] for message in run.messages(later.calls[0])] == ["Go ahead."]
        assert later.states[-1].message_count == 4
        assert paused.saved_secrets == ["api_key"]
        assert "hidden" not in repr(run)
        with pytest.warns(SkippedWarning, match=r"did not complete \(2\)"):
            assert texts(source) == ["Go ahead.", "With what?"]
    assert "RM-204" in statelab.inspect(path)._repr_mimebundle_()["text/html"]


def test_workflows_teams_and_agents_in_one_file(db, path):
    agent(db, "Hello.").run("Hi.", session_id="agent")
    steps = [Step(name="draft", agent=agent(None, "A draft."))]
    Workflow(steps=steps, db=db, telemetry=False).run("Write.", session_id="workflow")
    member = agent(None, "In the depot.", id="tracker", name="Tracker")
    ask = {"name": "delegate_task_to_member", "args": {"member_id": "tracker", "task": "Find it."}}
    Team(members=[member], model=model(ask, "Found."), db=db, telemetry=False).run("Find.", session_id="team")
    with pytest.warns(SkippedWarning, match=r"team's member or a workflow's step \(2\)"):
        found = {
            each.id: [m["content"] for m in each.messages if m["role"] != "system"]
            for each in statelab.load(path)
        }
    assert found == {
        "agent": ["Hi.", "Hello."],
        "team": ["Find.", None, "In the depot.", "Found."],
        "workflow": ["Write.", "A draft."],
    }
    with pytest.warns(SkippedWarning):
        run = load_run(path)
    assert set(run.only("team").threads[0].invocations[0].bytes_by_namespace) == {"", "Tracker"}
    listed = statelab.threads(path).set_index("thread_id")["stored_bytes"].to_dict()
    assert {each.id: each.invocations[0].stored_bytes for each in run.threads} == pytest.approx(listed, abs=8)


def test_two_tables_of_sessions_are_kept_apart(path):
    one = SqliteDb(db_file=str(path), session_table="sales")
    other = SqliteDb(db_file=str(path), session_table="help desk", runs_table="talks")
    agent(one, "Sold.").run("Buy.", session_id="s")
    agent(other, "Fixed.").run("Help.", session_id="s")
    assert {each.id: each.messages[1]["content"] for each in statelab.load(path)} == {
        "s": "Fixed.",
        "s (2)": "Sold.",
    }
    assert [each.id for each in load_run(path, "s").threads] == ["s", "s (2)"]
    assert texts(one) == ["Buy.", "Sold."]
    one.close(), other.close()


def test_agno_2_kept_the_runs_in_a_column_encoded_twice(path):
    runs = json.loads((FILES / "agno2-responses-ids.json").read_text())["runs"]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE agno_sessions (session_id, session_type, runs)")
        db.execute("INSERT INTO agno_sessions VALUES ('s', 'agent', ?)", [json.dumps(json.dumps(runs))])
    assert texts(path) == PARCEL


def test_early_agno_1_did_not_mark_its_copies_of_the_history():
    said = [
        {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)
    ]
    runs = [{"response": {"messages": said[:2]}}, {"response": {"messages": said}}]
    assert texts({"session_id": "s", "memory": {"runs": runs}}) == list("abcd")


def test_any_of_agnos_dbs_also_inside_a_running_loop(path):
    async def in_a_notebook():
        for db in (InMemoryDb(), on_disk := AsyncSqliteDb(db_file=str(path))):
            await agent(db, "Hello.").arun("Hi.", session_id="s")
            assert texts(db) == texts(db, thread_id="s") == ["Hi.", "Hello."]
            assert statelab.threads(db)["thread_id"].tolist() == ["s"]
        await on_disk.close()

    asyncio.run(in_a_notebook())
    with pytest.raises(StatelabError, match="has no db"):
        statelab.load(agent(None))


@pytest.mark.slow
def test_agno_in_postgres():
    from agno.db.postgres import PostgresDb

    url = statelab.postgres().url.replace("postgresql://", "postgresql+psycopg://")
    db = PostgresDb(db_url=url, session_table="desk")
    agent(db, "Hello.").run("Hi.", session_id="s")
    assert texts(url) == texts(db) == ["Hi.", "Hello."]
    assert statelab.threads(url)["stored_bytes"][0] == pytest.approx(
        statelab.growth(url)["stored_bytes"][0], rel=0.02
    )
    db.close()


def test_only_the_main_branch_of_an_openai_agents_session(path):
    shutil.copy(FILES / "openai-agents-session.db", path)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE message_structure AS SELECT session_id, id AS message_id, 'main' AS branch_id
            FROM agent_messages;
            INSERT INTO agent_messages VALUES (5, 's', '{"role": "user", "content": "Another way."}');
            INSERT INTO message_structure VALUES ('s', 5, 'other');""")
    with pytest.warns(SkippedWarning, match="another branch"):
        assert texts(path) == PARCEL


def test_some_other_database_is_refused_with_its_tables(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE orders (id)")
    with pytest.raises(StatelabError, match=r'neither LangGraph.*"orders"'):
        statelab.load(path)


def damage_bytes(data, rng):
    data, at = bytearray(data), rng.randrange(len(data))
    if rng.random() < 0.15:
        return bytes(data[:at])
    for _ in range(rng.choice([1, 1, 4])):
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def damage_json(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damage_json(value[key], rng)
        return value
    return rng.choice([None, 7, -1e30, "", "text", [], [None], {}, {"a": 1}, True])


def damage(path, rng):
    if rng.random() < 0.25:
        path.write_bytes(damage_bytes(path.read_bytes(), rng))
        return
    with closing(sqlite3.connect(path)) as db, suppress(sqlite3.Error), db:
        db.execute("PRAGMA synchronous = OFF")
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = db.execute(f"SELECT rowid, * FROM {(table := rng.choice(tables))}")
        names, (row_id, *values) = [column[0] for column in rows.description[1:]], rng.choice(rows.fetchall())
        [(column, value)] = rng.choices(
            list(zip(names, values, strict=True)), [len(str(v)) + 30 for v in values]
        )
        if (how := rng.random()) < 0.08:
            db.execute(f"DELETE FROM {table} WHERE rowid = ?", [row_id])
        elif how < 0.16:
            db.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
        else:
            if how < 0.3 or not isinstance(value, str | bytes) or not value:
                value = rng.choice([None, 7, "", b"\xff", "{}", "[]", values[2 % len(values)]])
            elif value[:1] in ("{", b"{"):
                value = json.dumps(damage_json(json.loads(value), rng))
            else:
                value = damage_bytes(value if isinstance(value, bytes) else value.encode(), rng)
            db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [value, row_id])


@pytest.mark.parametrize("sample", sorted(FILES.glob("*.db")), ids=lambda path: path.name)
def test_a_damaged_database_gives_a_result_or_a_clear_error(sample, tmp_path):
    results = 0
    for seed in range(80):
        shutil.copy(sample, path := tmp_path / f"{seed}.db")
        damage(path, random.Random(seed))
        for function in (statelab.load, statelab.threads, statelab.diagnose):
            with warnings.catch_warnings(), suppress(StatelabError):
                warnings.simplefilter("ignore", SkippedWarning)
                function(path)
                results += 1
    assert 0 < results < 240
