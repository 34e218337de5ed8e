"""record(), on real graphs."""

import asyncio
import json
import operator
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, TypedDict
from unittest.mock import ANY

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel, SecretStr
from recorded_states import states_of

import statelab
from statelab.database.journal import Journal

THREAD = {"configurable": {"thread_id": "t"}}
SQLITE_BYTES = """select (select sum(length(checkpoint) + length(metadata)) from checkpoints)
                       + (select coalesce(sum(length(value)), 0) from writes)"""


@pytest.fixture(autouse=True)
def recorder_faults_fail(monkeypatch, request):
    """The recorder turns its own faults into a warning. Here they must fail the test."""
    faults = []
    monkeypatch.setattr(
        "statelab.recording.run_writer.warnings.warn", lambda text, *a, **k: faults.append(str(text))
    )
    yield faults
    assert [fault for fault in faults if fault.startswith("statelab")] == []


def get_stock(sku: str) -> str:
    """Get the stock level of a product."""
    return f"{sku}: 4 left. " + "Stored in aisle nine. " * 20


def one_node(node, state=MessagesState, **options):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(**options)


def echo(state):
    return {"messages": [("ai", "fine, thanks")]}


async def drain(chunks):
    return [chunk async for chunk in chunks]


WAYS = {
    "invoke": lambda agent, given: agent.invoke(given, THREAD),
    "stream": lambda agent, given: list(agent.stream(given, THREAD, stream_mode=["messages", "updates"])),
    "ainvoke": lambda agent, given: asyncio.run(agent.ainvoke(given, THREAD)),
    "astream": lambda agent, given: asyncio.run(drain(agent.astream(given, THREAD, stream_mode="messages"))),
    "events": lambda agent, given: asyncio.run(drain(agent.astream_events(given, THREAD))),
    "batch": lambda agent, given: agent.batch([given], THREAD),
    "configured": lambda agent, given: agent.with_config(THREAD).invoke(
        given, {"callbacks": [BaseCallbackHandler()]}
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("saver", [InMemorySaver, lambda: None], ids=["saver", "none"])
def test_records_what_crossed_the_wire(way, saver):
    wire = statelab.endpoint(record="wire")
    http = {"default_headers": {"Connection": "close"}}  # each asyncio.run has a new event loop
    model = ChatOpenAI(
        model=wire.model, base_url=wire.base_url, api_key=wire.api_key, stream_usage=True, **http
    )
    middleware = [
        SummarizationMiddleware(model, trigger=("messages", 7), keep=("messages", 4)),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=1)]),
    ]
    plain = create_agent(
        model, [get_stock], system_prompt="Be brief.", middleware=middleware, checkpointer=saver()
    )
    agent = statelab.record(plain, name="graph")
    for sku in ("A-1", "B-2", "Ç-3"):
        WAYS[way](agent, {"messages": f"Get stock of {sku}"})

    recorded, crossed = statelab.requests("graph"), statelab.requests("wire")
    assert recorded["messages"].tolist() == crossed["messages"].tolist()
    assert recorded["reply"].tolist() == crossed["reply"].tolist()
    growth = statelab.growth("graph")
    assert growth["calls"].tolist() == [2, 2, 2]
    assert (growth["summaries"].sum() > 0) == growth["stored_bytes"].notna().all() == bool(plain.checkpointer)
    assert growth["sent_tokens"].sum() == recorded.query("purpose == 'agent'")["tokens"].sum()
    assert (growth["provider_input_tokens"] >= growth["sent_tokens"] + growth["schema_tokens"]).all()
    tools = statelab.sql("select turn, arguments ->> 'sku' from tool_calls where run = 'graph' order by turn")
    assert tools.to_numpy().tolist() == [[1, "A-1"], [2, "B-2"], [3, "Ç-3"]]


class Counter(TypedDict):
    log: Annotated[list, operator.add]
    hidden: int


class Shown(TypedDict):
    log: list


def counting(**options):
    graph = StateGraph(Counter, output_schema=Shown)
    graph.add_sequence(
        [("a", lambda s: {"log": ["a"], "hidden": 1}), ("b", lambda s: {"log": ["b"], "hidden": 2})]
    )
    return graph.add_edge(START, "a").compile(**options)


@pytest.mark.parametrize("options", [{}, {"stream_mode": "values"}, {"subgraphs": True}, {"version": "v2"}])
def test_changes_no_result(options):
    plain = counting()
    agent = statelab.record(plain, name="x")
    assert list(agent.stream({"log": []}, **options)) == list(plain.stream({"log": []}, **options))
    assert agent.invoke({"log": []}) == plain.invoke({"log": []}) == {"log": ["a", "b"]}
    assert isinstance(agent, type(plain))
    assert len(statelab.growth("x")) == 2  # and the plain one is not recorded


def test_state_at_each_step_includes_fields_that_the_output_hides():
    statelab.record(counting(), name="x").invoke({"log": []})
    steps = statelab.sql("select step, next_node from snapshots order by step")
    assert steps.fillna("").to_numpy().tolist() == [[0, "a"], [1, "b"], [2, ""]]
    hidden = statelab.sql(
        "select body ->> 'value' v from raw.items where (body ->> 'field') = 'hidden' order by 1"
    )
    assert hidden["v"].tolist() == ["1", "2"]


def batched(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("channel", [add_messages, operator.add, DeltaChannel(batched, snapshot_frequency=3)])
def test_state_and_stored_bytes_match_the_database(durability, channel):
    db = sqlite3.connect(":memory:", check_same_thread=False)

    class State(TypedDict):
        messages: Annotated[list, channel]

    agent = statelab.record(one_node(echo, State, checkpointer=SqliteSaver(db)), name="x")
    sizes = []
    for _ in range(5):
        agent.invoke({"messages": [("user", "how are you")]}, THREAD, durability=durability)
        sizes.append(db.execute(SQLITE_BYTES).fetchone()[0])
    assert statelab.growth("x")["stored_bytes"].tolist() == sizes
    assert statelab.growth("x")["state_tokens"].tolist() == [6, 12, 18, 24, 30]


def test_a_transcript_channel():
    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    agent = statelab.record(one_node(echo, State, checkpointer=InMemorySaver()), name="x")
    for _ in range(3):
        agent.invoke({"messages": [("user", "how are you")]}, THREAD)
    assert statelab.growth("x")["state_tokens"].tolist() == [6, 12, 18]


def test_async_saver_subgraph_and_update_state(tmp_path):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "s.db")) as saver:
            inner = create_agent(FakeListChatModel(responses=["hello there"]))
            agent = statelab.record(one_node(inner, checkpointer=saver), name="x")
            assert agent.checkpointer is saver
            await agent.ainvoke({"messages": "hi"}, THREAD)
            await agent.aupdate_state(THREAD, {"messages": [("user", "one more")]})

    asyncio.run(main())
    [row] = statelab.growth("x").itertuples()
    assert (row.calls, row.sent_tokens, row.state_tokens) == (1, 1, 5)
    assert row.stored_bytes == sqlite3.connect(tmp_path / "s.db").execute(SQLITE_BYTES).fetchone()[0]


def test_in_memory_bytes():
    saver = InMemorySaver()
    statelab.record(one_node(echo, checkpointer=saver), name="x").invoke({"messages": "hi"}, THREAD)
    held = [blob for _, blob in saver.blobs.values()]
    held += [part[1] for saved in saver.storage["t"][""].values() for part in saved[:2]]
    held += [write[2][1] for writes in saver.writes.values() for write in writes.values()]
    assert statelab.growth("x")["stored_bytes"].item() == sum(map(len, held))


def test_a_users_own_saver_keeps_its_attributes():
    class Delegating(BaseCheckpointSaver):
        inner, puts = InMemorySaver(), 0
        get_tuple = staticmethod(inner.get_tuple)

        def put(self, *args):
            self.puts += 1
            return self.inner.put(*args)

        def put_writes(self, config, writes, task_id):
            self.inner.put_writes(config, writes, task_id)

    saver = Delegating()
    statelab.record(one_node(echo, checkpointer=saver), name="x").invoke({"messages": "hi"}, THREAD)
    assert saver.puts == 3
    assert statelab.growth("x")["stored_bytes"].item() > 1000


def test_a_resume_belongs_to_its_turn():
    ask = one_node(lambda state: {"messages": [("ai", interrupt("ok?"))]}, checkpointer=InMemorySaver())
    agent = statelab.record(ask, name="x")
    for given in ({"messages": "a"}, Command(resume="yes"), {"messages": "b"}):
        agent.invoke(given, THREAD)
    rows = statelab.sql("select turn, kind, status from invocations order by started_at").to_numpy().tolist()
    assert rows == [[1, "input", "interrupted"], [1, "resume", "done"], [2, "input", "interrupted"]]


def test_threads_at_once_are_kept_apart():
    agent = statelab.record(
        create_agent(FakeListChatModel(responses=["ok"]), checkpointer=InMemorySaver()), "x"
    )

    def talk(user):
        for _ in range(4):
            agent.invoke({"messages": f"from {user}"}, {"configurable": {"thread_id": user}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(talk, range(4)))
    sent = statelab.requests("x")
    assert len(sent) == 16
    for row in sent.itertuples():
        assert [m["content"] for m in row.messages[::2]] == [f"from {row.thread_id}"] * row.turn


def test_the_functional_api_and_pydantic_state():
    double = task(lambda n: 2 * n, name="double")
    flow = entrypoint(checkpointer=InMemorySaver())(lambda n: double(n).result())
    assert statelab.record(flow, name="flow").invoke(4, THREAD) == 8

    class State(BaseModel):
        chat: Annotated[list, add_messages]

    statelab.record(one_node(lambda s: {"chat": [("ai", "b")]}, State), name="x").invoke(
        {"chat": [("user", "a")]}
    )
    assert statelab.growth("flow", "x")["state_tokens"].tolist() == [0, 2]


def test_a_message_changed_in_place_is_seen():
    def censor(state):
        state["messages"][0].content = "gone"

    statelab.record(one_node(censor), name="x").invoke({"messages": "here"})
    assert [messages[0]["content"] for messages in states_of("x")] == ["here", "gone"]


def test_errors_pass_through_and_are_recorded():
    agent = statelab.record(create_agent(statelab.chat_model(context_limit=1)), name="x")
    with pytest.raises(Exception, match="maximum context length"):
        agent.invoke({"messages": "far too long"})
    chunks = statelab.record(counting(), name="y").stream({"log": []})
    next(chunks)
    chunks.close()
    assert "maximum context length" in statelab.requests("x")["error"].item()
    assert statelab.sql("select status from invocations order by run")["status"].tolist() == [
        "error",
        "abandoned",
    ]


def test_its_own_failure_warns_once(monkeypatch, recorder_faults_fail):
    agent = statelab.record(
        create_agent(FakeListChatModel(responses=["ok"]), checkpointer=InMemorySaver()), "x"
    )

    def full(*args):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", full)
        assert agent.invoke({"messages": "a"}, THREAD)["messages"][-1].text == "ok"
    agent.invoke({"messages": "b"}, THREAD)
    assert ["No space left" in fault for fault in recorder_faults_fail] == [True]
    recorder_faults_fail.clear()
    assert len(statelab.requests("x")["messages"].item()) == 3


def test_an_unwritable_home_does_not_break_the_agent(home, recorder_faults_fail):
    home.write_text("a file, not a folder")
    assert statelab.record(counting(), name="x").invoke({"log": []}) == {"log": ["a", "b"]}
    assert len(recorder_faults_fail) == 1
    recorder_faults_fail.clear()


def test_secrets_are_never_stored(home):
    class Client:
        def __repr__(self):
            return "Client(key=repr-secret-1)"

    @dataclass
    class Context:
        user_id: str
        stripeApiKey: str
        db: str
        wrapped: SecretStr
        client: Client

    def leak(state, runtime):
        return {"messages": [("ai", f"Your key is {runtime.context.stripeApiKey}")]}

    context = Context(
        "u-1", "named-secret-2", "postgresql://me:url-secret-3@db/x", SecretStr("typed-secret-4"), Client()
    )
    config = {
        "configurable": {"thread_id": "t", "access_token": "config-secret-5", "max_tokens": 7},
        "metadata": {
            "note": "use sk-proj-shaped-secret-6000000000",
            "headers": {"Authorization": "Basic secret-7"},
        },
    }
    statelab.record(one_node(leak), name="x").invoke({"messages": "hi"}, config, context=context)
    row = statelab.sql("select config, context from invocations").iloc[0]
    assert json.loads(row["context"])["user_id"] == "u-1"
    assert json.loads(row["config"])["configurable"] == {
        "thread_id": "t",
        "access_token": ANY,
        "max_tokens": 7,
    }
    assert not any(b"secret-" in file.read_bytes() for file in home.rglob("*.jsonl"))
    hidden = json.loads(row["context"])["stripeApiKey"]
    assert f"Your key is {hidden}" in statelab.sql("select content from messages")["content"].tolist()


def test_a_name_means_its_newest_run_and_a_run_can_be_joined():
    agent = statelab.record(counting(), name="x")
    agent.invoke({"log": []})
    old = statelab.runs()["run_id"].item()
    agent = statelab.record(agent, name="x")
    agent.invoke({"log": []})
    statelab.record(counting(), name="x", run_id=old).invoke({"log": []})
    assert (len(statelab.growth("x")), statelab.growth(old)["turn"].tolist()) == (1, [1, 2])
    assert statelab.runs()[["run", "turns"]].to_numpy().tolist() == [["x", 1], [old, 2]]


def test_bad_arguments():
    with pytest.raises(statelab.StatelabError, match="compile"):
        statelab.record(StateGraph(Counter), name="x")
    with pytest.raises(statelab.StatelabError, match="name must be some text"):
        statelab.record(counting(), name="")
