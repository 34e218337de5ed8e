"""record(), on real Agno agents."""

import asyncio
import copy
import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.postgres import PostgresDb
from agno.db.sqlite import AsyncSqliteDb, SqliteDb
from agno.exceptions import InputCheckError
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.run import RunContext
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step, Workflow
from recorded_states import states_of
from sqlalchemy import create_engine, text
from test_record import recorder_faults_fail  # noqa: F401

import statelab
from statelab.database.journal import Journal

ASK = "Please look up order ORD-9001."
COLUMNS = "length(session_data) + length(agent_data) + length(metadata) + length(summary)"


def look_up_order(order_id: str, run_context: RunContext) -> str:
    """Look up an order."""
    run_context.session_state["order"] = order_id
    return json.dumps({"order": order_id, "status": "shipped to Málaga"}, ensure_ascii=False)


@tool(requires_confirmation=True)
def refund_order(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def model(kind=OpenAIChat, id="offline", **options):
    served = statelab.endpoint(**options)
    return kind(id=id, base_url=served.base_url, api_key=served.api_key)


def desk(**settings):
    usual = {"model": model(), "db": InMemoryDb(), "tools": [look_up_order], "instructions": "Be brief."}
    return Agent(**usual | settings, id="desk", add_history_to_context=True, telemetry=False)


def column(name, view="invocations"):
    return (
        statelab.sql(f"select {name} from {view} where run = 'run' order by started_at").iloc[:, 0].tolist()
    )


def held(path):
    with closing(sqlite3.connect(path)) as db:
        query = f"select (select sum({COLUMNS}) from agno_sessions) + sum(length(run_data)) from agno_runs"
        return db.execute(query).fetchone()[0]


async def drain(events):
    return [event async for event in events]


@pytest.fixture(params=["run", "stream", "async", "async stream"])
def way(request):
    """Call an agent to the end. Its async client can be used in only one event loop."""
    with asyncio.Runner() as loop:
        yield {
            "run": lambda call, acall, *a, **k: call(*a, **k),
            "stream": lambda call, acall, *a, **k: list(call(*a, stream=True, **k)),
            "async": lambda call, acall, *a, **k: loop.run(acall(*a, **k)),
            "async stream": lambda call, acall, *a, **k: loop.run(drain(acall(*a, stream=True, **k))),
        }[request.param]


def test_every_call_is_recorded_as_the_endpoint_got_it(way):
    settings = {"enable_session_summaries": True, "update_memory_on_run": True}
    agent = statelab.record(desk(model=model(record="wire"), **settings))
    for said in (ASK, "My name is Alice."):
        way(
            agent.run,
            agent.arun,
            said,
            session_id="s",
            user_id="alice",
            dependencies={"api_key": "k", "a": 1},
        )

    def calls(run):
        found = statelab.requests(run)
        return sorted(
            json.dumps(row, sort_keys=True) for row in zip(found.messages, found.tokens, strict=True)
        )

    assert calls("run") == calls("wire")
    sums = "select sum(reply_tokens), sum(schema_tokens), sum(provider_input_tokens) from calls where run = ?"
    assert statelab.sql(sums, ["run"]).equals(statelab.sql(sums, ["wire"]))
    assert set(column("purpose || ' ' || node", "calls")) == {
        "agent model",
        "agent memory manager",
        "summary summary",
    }
    assert statelab.growth("run").summaries.tolist() == [1, 1]
    assert column("thread_id || status") == ["sdone", "sdone"]
    context = json.loads(column("context")[0])
    assert context.pop("api_key").startswith("[redacted")
    assert context == {"a": 1, "user_id": "alice"}
    assert json.loads(column("config")[0]) == {"session_id": "s", "user_id": "alice"}
    assert column("name", "tool_calls").count("look_up_order") == 1
    states = [[m["role"] for m in messages] for messages in states_of("run")]
    assert [len(roles) for roles in states] == [0, 4, 4, 6]
    assert states[1] == ["user", "assistant", "tool", "assistant"]
    assert statelab.growth("run").field_tokens.min() > 0


def test_a_pause_and_its_resume_are_one_turn_and_the_bytes_are_the_databases(way, tmp_path):
    agent = statelab.record(desk(db=SqliteDb(db_file=str(tmp_path / "a.db")), tools=[refund_order]))
    way(agent.run, agent.arun, "Refund order ORD-9001.", session_id="s")
    assert statelab.growth("run").stored_bytes.tolist() == [held(tmp_path / "a.db")]
    paused = agent.get_last_run_output("s")
    paused.requirements[0].confirm()
    ids = {"run_id": paused.run_id, "session_id": "s"}
    way(agent.continue_run, agent.acontinue_run, requirements=paused.requirements, **ids)
    assert column("kind || ' ' || status") == ["input interrupted", "resume done"]
    assert column("name", "tool_calls") == ["refund_order"]
    assert statelab.growth("run").stored_bytes.tolist() == [held(tmp_path / "a.db")]


def test_a_run_with_an_error_status_ends_in_error(way):
    def refuse(run_input):
        raise InputCheckError("not allowed")

    for settings, said in (
        ({"model": model(context_limit=5)}, "context"),
        ({"pre_hooks": [refuse]}, "allowed"),
    ):
        agent = statelab.record(desk(**settings))
        way(agent.run, agent.arun, ASK)
        assert column("status") == ["error"]
        assert said in column("error")[0]
        assert column("thread_id") == [agent.session_id]


@pytest.mark.parametrize("run_id", [None, "shared"])
def test_stored_bytes_follow_a_session_that_two_workers_overwrite(run_id, tmp_path):
    def worker():
        return desk(db=SqliteDb(db_file=str(tmp_path / "a.db")), enable_session_summaries=True)

    first = statelab.record(worker(), run_id=run_id)
    second = statelab.record(worker(), run_id=run_id) if run_id else worker()
    for turn, agent in enumerate([first, second, first, second, first]):
        agent.run(ASK, session_id="s", session_state={"note": "é" * (9000 if turn == 2 else 1)})
        if run_id or agent is first:
            assert statelab.growth("run").stored_bytes.iloc[-1] == held(tmp_path / "a.db")
    assert statelab.sql("select min(bytes) from saves").iloc[0, 0] < 0


def test_an_async_database_and_a_background_run(tmp_path):
    async def main():
        agent = statelab.record(desk(db=(db := AsyncSqliteDb(db_file=str(tmp_path / "a.db")))))
        await agent.arun(ASK, session_id="s")
        await drain(agent.arun(ASK, session_id="s", background=True, stream=True))
        await agent.arun(ASK, session_id="s", background=True)
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=20)
        await db.close()

    asyncio.run(main())
    assert column("status") == ["done"] * 3
    assert statelab.growth("run").calls.min() > 0
    assert statelab.growth("run").stored_bytes.iloc[-1] == held(tmp_path / "a.db")


@pytest.mark.slow
def test_stored_bytes_are_what_postgres_holds():
    server = statelab.postgres()
    engine = create_engine(server.url.replace("postgresql://", "postgresql+psycopg://"))
    try:
        with engine.connect() as db:
            schema = db.scalar(text("select current_schema()"))
        agent = statelab.record(desk(db=PostgresDb(db_engine=engine, db_schema=schema)))
        for _ in range(3):
            agent.run(ASK, session_id="s")
        with engine.connect() as db:
            values = [
                *db.execute(
                    text("select session_data, agent_data, metadata, summary from agno_sessions")
                ).one()
            ]
            values += db.scalars(text("select run_data from agno_runs"))
        assert statelab.growth("run").stored_bytes.iloc[-1] == sum(len(json.dumps(value)) for value in values)
    finally:
        engine.dispose()
        server.stop()


def test_with_no_database_each_run_starts_empty(capsys):
    statelab.record(desk(db=None)).print_response(ASK, session_id="s", stream=True)
    assert "ORD-9001" in capsys.readouterr().out
    assert [len(messages) for messages in states_of("run")] == [0, 4]
    assert statelab.growth("run").stored_bytes.isna().all()


def test_concurrent_runs_keep_to_their_own_threads():
    agent = statelab.record(desk(update_memory_on_run=True))

    async def together():
        await asyncio.gather(*(agent.arun(f"I am a{n}.", session_id=f"a{n}") for n in range(3)))

    asyncio.run(together())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: agent.run(f"I am t{n}.", session_id=f"t{n}"), range(3)))
    streams = [agent.run(f"I am s{n}.", session_id=f"s{n}", stream=True) for n in range(2)]
    for stream in streams:
        next(stream)
    list(streams[0]), streams[1].close()
    calls = statelab.requests("run")
    assert calls.thread_id.nunique() == 8
    for thread, messages in zip(calls.thread_id, calls.messages, strict=True):
        assert [m["content"] for m in messages if m["role"] == "user"] == [f"I am {thread}."]
    assert column("status") == ["done"] * 7 + ["abandoned"]


def test_copies_go_on_recording_and_the_original_does_not():
    original = desk(enable_session_summaries=True)
    before = dict(vars(original))
    agent = statelab.record(statelab.record(original, "replaced"))
    for each in (agent, agent.deep_copy(), agent.deep_copy(update={"model": model()})):
        each.run("Hello.", session_id="s")
    copy.deepcopy(statelab.record(desk(db=None), "copied")).run("Hello.")
    assert all(value is before[key] for key, value in vars(original).items())
    original.run("Hello.", session_id="s")
    assert statelab.growth("run").calls.tolist() == [1, 1, 1]
    assert statelab.growth("copied").calls.tolist() == [1]
    assert statelab.growth("replaced").empty


def test_agentos_serves_a_recorded_agent(tmp_path):
    agent = statelab.record(desk(db=SqliteDb(db_file=str(tmp_path / "a.db"))))
    app = AgentOS(agents=[agent], telemetry=False).get_app()

    async def main():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://127.0.0.1"
        ) as client:
            for stream in (True, False):
                form = {"message": ASK, "session_id": "s", "user_id": "alice", "stream": stream}
                (await client.post("/agents/desk/runs", data=form)).raise_for_status()

    asyncio.run(main())
    assert column("status") == ["done", "done"]
    assert statelab.growth("run").stored_bytes.iloc[-1] == held(tmp_path / "a.db")


def test_a_fault_in_the_recorder_leaves_the_agent_working(monkeypatch, recorder_faults_fail):  # noqa: F811
    agent = statelab.record(desk())
    monkeypatch.setattr(Journal, "append", lambda *args: 1 / 0)
    assert "shipped" in agent.run(ASK).content
    assert "The agent is not affected" in recorder_faults_fail.pop()


def test_teams_and_workflows_are_recorded_at_the_endpoint():
    team = Team(members=[desk(model=model())], model=model(record="team"), telemetry=False)
    flow = Workflow(steps=[Step(name="desk", agent=desk(model=model(record="flow")))], telemetry=False)
    for name, group in {"team": team, "flow": flow}.items():
        with pytest.raises(statelab.StatelabError, match=r"statelab.endpoint\(record="):
            statelab.record(group)
        group.run(ASK)
        assert ASK in statelab.requests(name).messages[0][-1]["content"]


@pytest.mark.parametrize(
    ("made", "absent"),
    [
        ("from agno.agent import Agent; agent = Agent(telemetry=False)", ("langgraph", "langchain_core")),
        ("from langgraph.func import entrypoint; agent = entrypoint()(lambda x: x)", ("agno",)),
    ],
)
def test_recording_one_framework_does_not_import_the_other(made, absent):
    code = (
        f"{made}; import sys, statelab; statelab.record(agent); assert not set({absent}) & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
