"""Reading a checkpointer's whole history."""

import asyncio
import json
import operator
import shutil
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, ClassVar, TypedDict

import pandas as pd
import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Overwrite, interrupt
from pydantic import SecretStr

import statelab
from statelab import StatelabError
from statelab.readers.load import SkippedWarning, load_run
from statelab.run.forks import forks
from statelab.run.history import MessageHistory

THREAD = {"configurable": {"thread_id": "t"}}
TWO_TURNS = ["one", "Re: one", "two", "Re: two"]


def add_all(old, writes):
    return reduce(add_messages, writes, old)


def merge_all(old, writes):
    return {key: value for key, value in reduce(operator.or_, writes, old).items() if value is not None}


class Deltas(AgentState):
    messages: Annotated[list, DeltaChannel(add_all, snapshot_frequency=7)]
    files: Annotated[dict, DeltaChannel(merge_all)]


class Transcribed(AgentState):
    messages: Annotated[list, TranscriptChannel(list)]


def answer(state):
    usage = {"input_tokens": 10 * len(state["messages"]), "output_tokens": 3, "total_tokens": 0}
    text = f"Re: {state['messages'][-1].content}"
    return {"messages": [AIMessage(text, usage_metadata=usage, response_metadata={"model_name": "m-1"})]}


def graph(saver, node=answer, schema=MessagesState):
    return StateGraph(schema).add_node("model", node).add_edge(START, "model").compile(saver)


def say(agent, *texts, config=THREAD, **options):
    for text in texts:
        agent.invoke({"messages": [("user", text)]}, config, **options)
    return agent


def texts(source, **options):
    [conversation] = statelab.load(source, **options)
    return [message["content"] for message in conversation.messages]


def endings(source):
    return [(each.turn, each.kind, each.status) for each in load_run(source).invocations()]


def bytes_by_turn(source):
    return statelab.growth(source)["stored_bytes"].tolist()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "db").mkdir()
    return tmp_path / "db" / "desk #1.sqlite"


@pytest.fixture
def sqlite(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


@pytest.fixture
def postgres():
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(statelab.postgres().url) as saver:
        saver.setup()
        saver.conn.execute("TRUNCATE checkpoints, checkpoint_blobs, checkpoint_writes")
        yield saver


@pytest.fixture
def memory():
    return InMemorySaver()


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def saver(request):
    return request.getfixturevalue(request.param)


def summarized(saver, schema=AgentState, **options):
    [ticket] = statelab.load("short-ticket")
    play = statelab.playback(ticket)
    summarizing = SummarizationMiddleware(
        statelab.chat_model(), trigger=("messages", 6), keep=("messages", 2)
    )
    agent = create_agent(
        play.model, play.tools, checkpointer=saver, middleware=[summarizing], state_schema=schema
    )
    agent = statelab.record(agent, "recorded")
    for turn in play.turns():
        agent.invoke(turn, THREAD, **options)
    return agent, [message for message in ticket.messages if message["role"] != "system"]


@pytest.mark.parametrize("schema", [AgentState, Deltas])
def test_a_summarized_thread_has_every_message_and_the_figures_of_its_recording(saver, schema):
    agent, said = summarized(saver, schema)
    assert len(agent.get_state(THREAD).values["messages"]) < len(said)
    assert statelab.load(agent)[0].messages == said
    read, recorded = statelab.growth(saver), statelab.growth("recorded")
    for column in ("turn", "state_tokens", "sent_tokens"):
        assert read[column].tolist() == recorded[column].tolist()
    # The recorder does not count the marks that Postgres keeps for a DeltaChannel's snapshots.
    slack = 0.005 if schema is Deltas and hasattr(saver, "pipe") else 0
    assert bytes_by_turn(saver) == pytest.approx(bytes_by_turn("recorded"), rel=slack)
    assert statelab.threads(saver)["stored_bytes"].tolist() == bytes_by_turn(saver)[-1:]
    run = load_run(saver)
    history = MessageHistory(run, run.threads[0])
    [(_, loss)] = history.left_state[history.said[0]]
    assert loss.cause == "the node SummarizationMiddleware.before_model replaced it with a summary"


def test_a_transcript_channel(memory):
    _, said = summarized(memory, Transcribed)
    assert statelab.load(memory)[0].messages == said
    assert statelab.threads(memory)["stored_bytes"].tolist() == bytes_by_turn(memory)[-1:]
    assert bytes_by_turn(memory) == bytes_by_turn("recorded")


def test_each_reply_is_an_assumed_call_with_its_usage(saver):
    run = load_run(say(graph(saver), "one", "two"))
    calls = [call for each in run.invocations() for call in each.calls]
    assert [(c.message_count, c.usage.input, c.model, c.node) for c in calls] == [
        (1, 10, "m-1", "model"),
        (3, 30, "m-1", "model"),
    ]
    assert (run.has.requests, run.has.every_state, run.framework) == (False, True, "langgraph")
    assert {at: usage.input for at, usage in statelab.load(saver)[0].usage.items()} == {1: 10, 3: 30}


def test_replies_that_the_caller_passed_in_are_not_calls(memory):
    graph(memory).invoke({"messages": [("user", "a"), ("assistant", "b"), ("user", "c")]}, THREAD)
    assert [reply["content"] for reply in statelab.requests(memory)["reply"]] == ["Re: c"]


def test_a_node_that_replies_and_then_removes_messages_was_sent_them(memory):
    def forgetful(state):
        return {
            "messages": [*(RemoveMessage(m.id) for m in state["messages"][:-1]), *answer(state)["messages"]]
        }

    say(graph(memory, forgetful), "one", "two")
    assert [len(messages) for messages in statelab.requests(memory)["messages"]] == [1, 3]
    assert texts(memory) == TWO_TURNS


@pytest.mark.parametrize("schema", [MessagesState, Deltas])
def test_checkpoints_saved_only_on_exit(saver, schema):
    say(statelab.record(graph(saver, schema=schema), "recorded"), "one", "two", durability="exit")
    assert texts(saver) == TWO_TURNS
    assert endings(saver) == [(1, "input", "done"), (2, "input", "done")]
    assert [len(messages) for messages in statelab.requests(saver)["messages"]] == [1, 3]
    assert bytes_by_turn(saver) == pytest.approx(bytes_by_turn("recorded"), rel=0.02)
    assert bytes_by_turn(saver)[-1] == statelab.threads(saver)["stored_bytes"][0]


def test_a_pruned_thread_still_has_its_turns(sqlite):
    say(graph(sqlite), "one", "two")
    sqlite.conn.execute(
        "DELETE FROM checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)"
    )
    assert texts(sqlite) == TWO_TURNS
    assert bytes_by_turn(sqlite) == [0, statelab.threads(sqlite)["stored_bytes"][0]]


def test_a_delta_thread_whose_start_was_deleted_says_so(sqlite):
    say(graph(sqlite, schema=Deltas), "one", "two")
    sqlite.conn.execute("DELETE FROM checkpoints WHERE rowid <= 3")
    with pytest.warns(SkippedWarning, match="older checkpoints were deleted"):
        assert texts(sqlite) == TWO_TURNS[2:]


def test_delta_fields_have_the_values_that_langgraph_gives(saver):
    agent = graph(saver, schema=Deltas)
    for files in ({"a": "1"}, {"b": "2"}, {"a": None}, Overwrite({"c": "3"}), {"d": "4"}):
        agent.invoke({"messages": "hello", "files": files}, THREAD)
    run = load_run(saver)
    theirs = [each.values for each in agent.get_state_history(THREAD)][::-1]
    ours = [state for each in run.invocations() for state in each.states]
    assert [run.fields(state).get("files", {}) for state in ours] == [each["files"] for each in theirs]
    assert [state.message_count for state in ours] == [len(each["messages"]) for each in theirs]


def test_any_field_may_hold_the_messages_as_plain_dicts(saver):
    class Chat(TypedDict):
        todos: list
        log: Annotated[list, operator.add]

    agent = graph(saver, lambda state: {"log": [{"role": "assistant", "content": "Noted."}]}, Chat)
    for _ in range(3):
        agent.invoke({"todos": [{"content": "pay"}], "log": [("user", "Again.")]}, THREAD)
    assert texts(saver) == ["Again.", "Noted."] * 3
    run = load_run(saver)
    assert run.fields(run.threads[0].steps[-1].state) == {"todos": [{"content": "pay"}]}
    assert statelab.growth(saver)["calls"].tolist() == [1, 1, 1]


def test_the_functional_api(memory):
    @entrypoint(memory)
    def chat(text, *, previous):
        return add_messages(previous or [], [("user", text), ("assistant", f"Re: {text}")])

    chat.invoke("one", THREAD), chat.invoke("two", THREAD)
    assert texts(memory) == TWO_TURNS
    assert statelab.growth(memory)["calls"].tolist() == [1, 1]


def test_pauses_resumes_updates_and_errors(saver):
    def careful(state):
        if (text := state["messages"][-1].content) == "fail":
            raise ValueError("Error code: 400 - too long")
        return answer(state) if text != "ask" or interrupt({"approve": 5}) else {}

    agent = say(graph(saver, careful), "ask")
    assert [each.waiting for each in load_run(saver).invocations()] == [[{"approve": 5}]]
    agent.invoke(Command(resume=True), THREAD)
    agent.update_state(THREAD, {"messages": [("assistant", "An operator's note.")]})
    with pytest.raises(ValueError, match="too long"):
        say(agent, "fail")
    assert endings(saver) == [
        (1, "input", "interrupted"),
        (1, "resume", "done"),
        (1, "update", "done"),
        (2, "input", "error"),
    ]
    calls = statelab.requests(saver)
    assert calls["error"].isna().tolist() == [True, False]
    assert "too long" in calls["error"][1]


@pytest.mark.parametrize("schema", [MessagesState, Deltas])
def test_a_forked_thread_loads_as_its_current_branch(saver, schema):
    agent = say(graph(saver, schema=schema), "one")
    after_one = agent.get_state(THREAD).config
    say(agent, "wrong", "worse")
    say(agent, "two", config=after_one)
    before_reply = list(agent.get_state_history(THREAD))[1].config
    agent.invoke(None, before_reply)
    with pytest.warns(SkippedWarning, match=r"earlier branch of a forked thread \(2\)"):
        assert texts(saver) == TWO_TURNS
    [thread] = load_run(saver).threads
    assert [each.is_time_travel for each in thread.invocations] == [False, False, False, True, True]
    assert not any(fork.is_race for fork in forks(thread))
    assert "Re: worse" in [reply["content"] for reply in statelab.requests(saver)["reply"]]


def test_a_race_is_found_from_the_checkpoints(sqlite):
    both = threading.Barrier(2, timeout=30)
    agent = say(graph(sqlite), "one")
    racing = graph(sqlite, lambda state: (both.wait(), answer(state))[1])
    workers = [threading.Thread(target=say, args=(racing, text)) for text in ("left", "right")]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    say(agent, "two")
    assert "forked-thread" in statelab.diagnose(sqlite)["code"].tolist()
    with pytest.warns(SkippedWarning, match="forked"):
        assert texts(sqlite) == [each.content for each in agent.get_state(THREAD).values["messages"]]


def test_a_subgraphs_bytes_count_under_its_namespace(saver):
    outer = StateGraph(MessagesState).add_node("helper", graph(None)).add_edge(START, "helper").compile(saver)
    say(statelab.record(outer, "recorded"), "one", "two")
    read, recorded = (
        [each.bytes_by_namespace for each in load_run(x).invocations()] for x in (saver, "recorded")
    )
    assert read == recorded
    assert sorted(read[0]) == ["", "helper"]
    assert texts(saver) == TWO_TURNS


def test_a_deep_agents_files_and_sub_agents(sqlite, path):
    from deepagents import create_deep_agent

    script = [
        {"name": "write_file", "args": {"file_path": "/notes.txt", "content": "The hall is blue."}},
        {"name": "task", "args": {"description": "Look.", "subagent_type": "general-purpose"}},
        "I looked.",
        "Done.",
    ]
    agent = create_deep_agent(statelab.chat_model(script=script), checkpointer=sqlite)
    say(statelab.record(agent, "recorded"), "Take notes.")
    read, recorded = load_run(path), load_run("recorded")
    assert [each.bytes_by_namespace for each in read.invocations()] == [
        each.bytes_by_namespace for each in recorded.invocations()
    ]
    assert read.threads[0].invocations[0].bytes_by_namespace["general-purpose"] > 0
    assert read.fields(read.threads[0].steps[-1].state)["files"] == agent.get_state(THREAD).values["files"]
    assert texts(path) == [message.content or None for message in agent.get_state(THREAD).values["messages"]]


def test_checkpoints_from_before_msgpack(sqlite, path):
    say(graph(sqlite), "one")

    def as_json(message):
        fields = message.model_dump(exclude={"type"})
        return {"lc": 1, "type": "constructor", "id": ["any", type(message).__name__], "kwargs": fields}

    for id_, data in sqlite.conn.execute("SELECT checkpoint_id, checkpoint FROM checkpoints").fetchall():
        text = json.dumps(sqlite.serde.loads_typed(("msgpack", data)), default=as_json)
        sqlite.conn.execute(
            "UPDATE checkpoints SET type = 'json', checkpoint = ? WHERE checkpoint_id = ?", (text, id_)
        )
    sqlite.conn.execute("ALTER TABLE writes DROP COLUMN task_path")
    sqlite.conn.commit()
    assert texts(path) == TWO_TURNS[:2]
    assert load_run(path).threads[0].invocations[0].calls[0].node == "model"


def test_users_and_the_names_of_secrets_but_not_the_secrets(saver):
    class WithKey(MessagesState):
        login: SecretStr

    agent = graph(saver, schema=WithKey)
    for user in ("alice", "bob"):
        config = {"configurable": {"thread_id": "t", "user_id": user, "api_key": "Zx81-hidden-77"}}
        agent.invoke({"messages": "Use Zx81-hidden-77.", "login": SecretStr("Qw55-hidden")}, config)
    run = load_run(saver)
    assert [(each.user_id, each.saved_secrets) for each in run.invocations()] == [
        ("alice", ["api_key"]),
        ("bob", ["api_key"]),
    ]
    assert "hidden" not in repr(run)
    assert statelab.load(saver)[0].messages[0]["content"] == "Use Zx81-hidden-77."
    assert {"shared-thread", "secret-in-checkpoint"} <= set(statelab.diagnose(saver)["code"])


def test_every_view_takes_a_checkpoint_file(sqlite, path):
    summarized(sqlite)
    assert "Stored" in statelab.plot_growth(path).alt
    assert statelab.plot_state(path).alt
    assert "Enjoy the ride" in statelab.inspect(path)._repr_mimebundle_()["text/html"]
    assert "Examined" in statelab.diagnose(path).attrs["examined"]


class OnlyAsync(BaseCheckpointSaver):
    """Stands for another library's checkpointer."""

    def __init__(self, inner):
        super().__init__()
        self.alist = inner.alist


@pytest.mark.parametrize("schema", [MessagesState, Deltas])
def test_any_checkpointer_that_can_list(memory, schema):
    say(graph(memory, schema=schema), "one", "two")

    async def in_a_notebook():
        return texts(OnlyAsync(memory), thread_id="t"), statelab.threads(OnlyAsync(memory))

    found, table = asyncio.run(in_a_notebook())
    assert found == TWO_TURNS
    assert table[["thread_id", "checkpoints"]].values.tolist() == [["t", 6]]
    assert table["stored_bytes"].isna().all()


@pytest.mark.parametrize("in_memory", [False, True])
def test_an_async_checkpointer_inside_its_own_running_loop(path, in_memory):
    async def in_a_notebook():
        async with AsyncSqliteSaver.from_conn_string(":memory:" if in_memory else str(path)) as saver:
            await graph(saver).ainvoke({"messages": "one"}, THREAD)
            assert texts(saver) == TWO_TURNS[:2]
        return saver

    closed = asyncio.run(in_a_notebook())
    with pytest.raises(StatelabError, match="give the path of its file"):
        statelab.load(closed)


def test_reading_creates_nothing(sqlite, memory):
    for saver in (sqlite, memory):
        assert statelab.threads(saver).empty
        with pytest.raises(StatelabError, match="no such thread"):
            statelab.load(saver, thread_id="t")
    assert not sqlite.conn.execute("SELECT * FROM sqlite_master").fetchall()
    assert not memory.storage


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize(
    "beside", [["", "-wal", "-shm"], ["", "-wal"], None], ids=["crashed", "copied", "closed"]
)
def test_a_file_and_its_folder_are_never_written_to(sqlite, path, tmp_path, beside):
    say(graph(sqlite), "one", "two")
    if beside is None:
        sqlite.conn.close()
    (folder := tmp_path / "copy").mkdir()
    for suffix in beside or [""]:
        shutil.copy(f"{path}{suffix}", folder / f"c.db{suffix}")
    before = contents(folder)
    for mode in (0o755, 0o555):
        folder.chmod(mode)
        assert texts(folder / "c.db") == TWO_TURNS
        assert statelab.threads(folder / "c.db")["checkpoints"].tolist() == [6]
        assert contents(folder) == before
    folder.chmod(0o755)


def test_a_file_that_another_process_is_writing(sqlite, path):
    agent = say(graph(sqlite), "one")
    code = "import statelab, sys; print(statelab.threads(sys.argv[1])['checkpoints'][0])"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "3"
    assert texts(path) == TWO_TURNS[:2]
    say(agent, "two")
    assert texts(path) == TWO_TURNS


@dataclass
class Counted:
    made: ClassVar = Counter()
    name: str

    def __post_init__(self):
        self.made[self.name] += 1


def test_a_file_cannot_make_us_build_a_class(sqlite, path):
    class WithObject(MessagesState):
        order: Counted

    graph(sqlite, schema=WithObject).invoke({"messages": "one", "order": Counted("A-1")}, THREAD)
    Counted.made.clear()
    run = load_run(path)
    assert run.fields(run.threads[0].steps[-1].state) == {"order": {"name": "A-1"}}
    assert not Counted.made


class Reversing:
    def encrypt(self, data):
        return "reversed", data[::-1]

    def decrypt(self, name, data):
        return data[::-1]


def test_an_encrypted_file_is_refused_but_its_checkpointer_is_read(sqlite, path):
    sqlite.serde = EncryptedSerializer(Reversing())
    say(graph(sqlite), "one", "two")
    assert texts(sqlite) == TWO_TURNS
    with pytest.raises(StatelabError, match=r"encrypted\. Give the checkpointer itself"):
        statelab.load(path)


def test_a_pickled_file_is_refused_but_its_checkpointer_is_read(sqlite, path):
    class WithObject(MessagesState):
        anything: object

    sqlite.serde = JsonPlusSerializer(pickle_fallback=True)
    graph(sqlite, schema=WithObject).invoke({"messages": "one", "anything": 3j}, THREAD)
    assert texts(sqlite) == TWO_TURNS[:2]
    with pytest.raises(StatelabError, match="pickled"):
        statelab.load(path)


def test_one_damaged_thread_is_skipped_and_is_not_read_unless_asked_for(sqlite, path):
    for name in "abc":
        say(graph(sqlite), name, config={"configurable": {"thread_id": name}})
    with sqlite.conn:
        sqlite.conn.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = 'b'")
    with pytest.warns(SkippedWarning, match="unreadable thread, such as thread 'b'"):
        assert [each.id for each in statelab.load(path)] == ["a", "c"]
    assert texts(path, thread_id="c") == ["c", "Re: c"]
    with pytest.raises(StatelabError, match="thread 'b'"):
        statelab.load(path, thread_id="b")


def test_many_threads_are_listed_and_must_be_chosen_from(sqlite, path):
    say(graph(sqlite), "one")
    with sqlite.conn:
        sqlite.conn.execute("""
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
            INSERT INTO checkpoints SELECT i, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint,
            metadata FROM checkpoints, n""")
    latest = say(graph(sqlite), "two").get_state(THREAD)
    table = statelab.threads(path)
    assert (len(table), table["thread_id"][0], table["checkpoints"][0]) == (1001, "t", 6)
    assert (
        abs(table["updated_at"][0].tz_localize("UTC") - pd.Timestamp(latest.created_at)).total_seconds() < 1
    )
    with pytest.raises(StatelabError, match=r"1,001 threads.*statelab\.threads\(source\).*thread_id="):
        statelab.diagnose(path)
    assert texts(path, thread_id=7) == TWO_TURNS[:2]


def test_threads_lists_a_recorded_run_and_a_sample(memory):
    say(statelab.record(graph(memory), "recorded"), "one", "two")
    [row] = statelab.threads("recorded").itertuples(index=False)
    assert row[:5] == ("t", 2, 4, 6, bytes_by_turn(memory)[-1])
    [row] = statelab.threads("short-ticket").itertuples()
    assert row.messages == len(statelab.load("short-ticket")[0].messages)
    assert row.stored_bytes is pd.NA


@pytest.mark.parametrize(
    "password", ["Zx81@hid/den", "Zx81%zzhidden", "Zx81/hidden", "Zx81 hid?den", "Zx81hidden"]
)
@pytest.mark.parametrize(
    "form", ["postgresql+psycopg://al:{}@/db?host={}", "postgres:///db?password={}&host={}"]
)
def test_a_postgres_password_is_in_no_error(tmp_path, password, form):
    for function in (statelab.load, statelab.threads):
        with pytest.raises(StatelabError, match="Postgres") as raised:
            function(form.format(password, tmp_path))  # the host is a folder with no server in it
        assert "Zx81" not in str(raised.value)
        assert "den" not in str(raised.value)


@pytest.mark.slow
def test_a_postgres_url_is_read_only_and_named_without_its_password(postgres):
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool

    from statelab.readers.databases.connections import postgres_url

    url = statelab.postgres().url
    say(graph(postgres), "one", "two")
    assert texts(url) == TWO_TURNS
    assert postgres.conn.info.password not in statelab.growth(url)["run"][0]
    with pytest.raises(StatelabError, match="read-only"), postgres_url(url) as db:
        db.rows("DELETE FROM checkpoints RETURNING 1")

    async def in_a_notebook():
        async with AsyncPostgresSaver.from_conn_string(url) as saver:
            assert texts(saver) == TWO_TURNS
        async with AsyncConnectionPool(url, min_size=1, kwargs={"autocommit": True}) as pool:
            assert texts(AsyncPostgresSaver(pool)) == TWO_TURNS

    asyncio.run(in_a_notebook())
    postgres.prune(["t"])
    assert texts(url) == TWO_TURNS
