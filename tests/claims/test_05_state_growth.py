"""What lesson 05 says of LangGraph, and whether its forecast comes true."""

import json
import operator
import runpy
import sqlite3
from contextlib import closing, suppress
from functools import reduce
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import after_model, before_model, dynamic_prompt, wrap_model_call
from langchain.messages import RemoveMessage
from langchain.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

import statelab
from statelab import paths

THREAD = {"configurable": {"thread_id": "ticket"}}
LOOKUP = {"name": "lookup_order", "args": {}}
MARK = "INV-7000"


@pytest.fixture
def saver():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        yield SqliteSaver(database)


@tool
def lookup_order() -> str:
    """Look up the order."""
    return "shipped"


def add_batches(messages, batches):
    return reduce(add_messages, batches, messages)


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(add_batches)]


class WithCustomer(AgentState):
    customer: dict


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def chat(saver, turns, start=None, each=None, durability=None, **design):
    agent = create_agent(statelab.chat_model(script=["Noted."] * turns), checkpointer=saver, **design)
    agent = statelab.record(agent, name="chat")
    if start:
        agent.update_state(THREAD, start)
    for _ in range(turns):
        agent.invoke(said("The chairs are late. " * 100) | (each or {}), THREAD, durability=durability)
    return agent


def doubling(column, total=False):
    """How many times larger a measure is at the end of the chat than halfway."""
    values = statelab.growth("chat")[column]
    values = list(values.cumsum() if total else values)
    return values[-1] / values[len(values) // 2 - 1]


def checkpoints(saver):
    return [
        blob for (blob,) in saver.conn.execute("select checkpoint from checkpoints order by checkpoint_id")
    ]


def rows_holding(saver, text):
    query = "select checkpoint from checkpoints union all select value from writes"
    return sum(text.encode() in blob for (blob,) in saver.conn.execute(query))


def requests_holding(text):
    return [text in str(messages) for messages in statelab.requests("chat")["messages"]]


@pytest.mark.parametrize("in_memory", [False, True])
def test_state_is_linear_and_the_bill_and_checkpoints_are_quadratic(saver, in_memory):
    chat(InMemorySaver() if in_memory else saver, 16)
    assert doubling("state_tokens") == pytest.approx(2)
    assert doubling("sent_tokens", total=True) == pytest.approx(4, rel=0.1)
    assert doubling("stored_bytes") > 3.3


@pytest.mark.parametrize("durability", [None, "sync", "async"])
@pytest.mark.parametrize(("rounds", "saved"), [([], 3), ([LOOKUP], 5), ([[LOOKUP, LOOKUP], LOOKUP], 7)])
def test_a_turn_saves_three_checkpoints_and_two_for_each_round_of_tools(saver, durability, rounds, saved):
    agent = create_agent(statelab.chat_model(script=[*rounds, "Done."]), [lookup_order], checkpointer=saver)
    agent.invoke(said("Where is it?"), THREAD, durability=durability)
    assert len(checkpoints(saver)) == saved


def test_a_message_is_in_every_request_and_every_checkpoint(saver):
    chat(saver, 3, start=said(MARK))
    assert requests_holding(MARK) == [True] * 3
    assert {MARK.encode() in blob for blob in checkpoints(saver)} == {True}


def test_a_field_is_in_every_sqlite_checkpoint_and_no_request(saver):
    chat(saver, 3, start={"customer": {"invoice": MARK}}, state_schema=WithCustomer)
    assert requests_holding(MARK) == [False] * 3
    assert {MARK.encode() in blob for blob in checkpoints(saver)} == {True}


def test_the_in_memory_saver_writes_an_unchanged_field_once():
    chat(saver := InMemorySaver(), 3, start={"customer": {"invoice": MARK}}, state_schema=WithCustomer)
    assert sum(MARK.encode() in blob for _, blob in saver.blobs.values()) == 1


def test_a_prompt_filled_from_the_store_is_sent_and_never_checkpointed(saver):
    store = InMemoryStore()
    store.put(("customers",), "alice", {"invoice": MARK})

    @dynamic_prompt
    def prompt(request):
        return request.runtime.store.get(("customers",), "alice").value["invoice"]

    chat(saver, 3, store=store, middleware=[prompt])
    assert requests_holding(MARK) == [True] * 3
    assert rows_holding(saver, MARK) == 0


@pytest.mark.parametrize(("reducer", "held"), [(operator.add, 6), (lambda old, new: (old + new)[-3:], 3)])
def test_a_capped_reducer_bounds_what_a_checkpoint_holds(saver, reducer, held):
    class Pages(AgentState):
        pages: Annotated[list, reducer]

    chat(saver, 6, each={"pages": [MARK]}, state_schema=Pages)
    assert checkpoints(saver)[-1].count(MARK.encode()) == held


def test_exit_saves_one_checkpoint_a_turn_and_is_still_quadratic(saver):
    chat(saver, 16, durability="exit")
    assert len(checkpoints(saver)) == 16
    assert doubling("stored_bytes") > 3.3


@pytest.mark.parametrize("stop", [lambda: interrupt("Approve?"), lambda: 1 / 0], ids=["pause", "error"])
def test_exit_saves_nothing_in_mid_turn_but_saves_at_a_pause_or_an_error(saver, stop):
    meanwhile = []

    @after_model
    def halt(state, runtime):
        meanwhile.append(len(checkpoints(saver)))
        stop()

    agent = create_agent(statelab.chat_model(script=["Hello."]), checkpointer=saver, middleware=[halt])
    with suppress(ZeroDivisionError):
        agent.invoke(said("Hi."), THREAD, durability="exit")
    assert meanwhile == [0]
    assert [message.text for message in agent.get_state(THREAD).values["messages"]] == ["Hi.", "Hello."]


def test_deltas_store_in_a_line_and_leave_the_bill_quadratic(saver):
    agent = chat(saver, 16, state_schema=DeltaState)
    assert doubling("stored_bytes") == pytest.approx(2, rel=0.05)
    assert doubling("sent_tokens", total=True) == pytest.approx(4, rel=0.1)
    first, second = (agent.get_state(THREAD).values["messages"] for _ in range(2))
    assert len(first) == 32
    assert first == second  # ids included, so that a RemoveMessage finds its message


def test_deltas_save_a_whole_copy_at_every_hundredth_update(saver):
    chat(saver, 51, state_schema=DeltaState)
    assert [blob.count(b"Noted.") for blob in checkpoints(saver) if b"Noted." in blob] == [50]


@pytest.mark.parametrize(("schema", "left"), [(AgentState, 6), (DeltaState, 0)])
def test_keeping_only_the_latest_checkpoint_silently_empties_a_delta_thread(saver, schema, left):
    agent = chat(saver, 3, state_schema=schema)
    saver.conn.execute(
        "delete from checkpoints where checkpoint_id < (select max(checkpoint_id) from checkpoints)"
    )
    assert len(agent.get_state(THREAD).values.get("messages", [])) == left


def test_a_removed_message_stays_in_old_checkpoints(saver):
    agent = chat(saver, 1, start=said(MARK))
    before = rows_holding(saver, MARK)
    agent.update_state(
        THREAD, {"messages": [RemoveMessage(id=agent.get_state(THREAD).values["messages"][0].id)]}
    )
    assert MARK not in str(agent.get_state(THREAD).values)
    assert rows_holding(saver, MARK) == before > 0
    assert any(MARK in str(snapshot.values) for snapshot in agent.get_state_history(THREAD))


def test_delete_thread_removes_its_rows_and_leaves_the_store(saver):
    store = InMemoryStore()
    store.put(("customers",), "alice", {"invoice": MARK})
    agent = chat(saver, 1, start=said(MARK), store=store)
    saver.delete_thread("ticket")
    assert rows_holding(saver, MARK) == 0
    assert agent.get_state(THREAD).values == {}
    assert store.get(("customers",), "alice").value == {"invoice": MARK}


@pytest.mark.parametrize("schema", [AgentState, DeltaState])
def test_a_deleted_thread_can_be_written_afresh(saver, schema):
    agent = chat(saver, 2, state_schema=schema)
    messages = agent.get_state(THREAD).values["messages"]
    saver.delete_thread("ticket")
    agent.update_state(THREAD, {"messages": messages})
    assert agent.get_state(THREAD).values["messages"] == messages


@pytest.mark.parametrize(
    ("hook", "saved"),
    [
        (before_model(lambda state, runtime: None), 4),
        (after_model(lambda state, runtime: None), 4),
        (wrap_model_call(lambda request, handler: handler(request)), 3),
        (dynamic_prompt(lambda request: "Be brief."), 3),
    ],
)
def test_node_hooks_add_a_checkpoint_and_wrappers_do_not(saver, hook, saved):
    chat(saver, 1, middleware=[hook])
    assert len(checkpoints(saver)) == saved


def test_an_artifact_is_checkpointed_and_not_sent(saver):
    @tool(response_format="content_and_artifact")
    def lookup_order():
        """Look up the order."""
        return "shipped", {"invoice": MARK}

    agent = create_agent(statelab.chat_model(script=[LOOKUP, "Done."]), [lookup_order], checkpointer=saver)
    statelab.record(agent, name="chat").invoke(said("Where is it?"), THREAD)
    assert requests_holding("shipped") == [False, True]
    assert requests_holding(MARK) == [False, False]
    assert MARK.encode() in checkpoints(saver)[-1]


def test_the_forecast_matches_a_conversation_that_really_repeats(saver, tmp_path):
    aid = runpy.run_path(str(paths.bundled("notebooks") / "aids" / "forecast.py"))
    system, *rest = statelab.load("short-ticket")[0].messages
    (path := tmp_path / "thrice.json").write_text(json.dumps([system, *rest * 3]))
    play = statelab.playback(statelab.load(path)[0])
    agent = create_agent(play.model, play.tools, system_prompt=play.system_prompt, checkpointer=saver)
    agent = statelab.record(agent, name="thrice")
    for turn in play.turns():
        agent.invoke(turn, THREAD)
    real = statelab.growth("thrice")
    peak, sent, stored = aid["project"](aid["measure"]("thrice").head(len(real) // 3), len(real))
    assert (peak, sent) == (real["sent_peak"].max(), real["sent_tokens"].sum())
    assert stored == pytest.approx(real["stored_bytes"].iloc[-1], rel=0.03)


def test_the_sqlite_and_in_memory_savers_cannot_prune(saver):
    for each in (saver, InMemorySaver()):
        with pytest.raises(NotImplementedError):
            each.prune(["ticket"], strategy="keep_latest")


@pytest.fixture
def postgres_saver():
    with PostgresSaver.from_conn_string(statelab.postgres().url) as saver:
        saver.setup()
        yield saver
        saver.delete_thread("ticket")


@pytest.mark.slow  # Postgres may have to be downloaded
def test_pruning_keeps_the_conversation_and_deletes_its_past_with_any_removed_text(postgres_saver):
    def rows_with_the_mark():
        query = """select blob from checkpoint_blobs where thread_id = 'ticket'
                   union all select blob from checkpoint_writes where thread_id = 'ticket'"""
        return sum(MARK.encode() in (row["blob"] or b"") for row in postgres_saver.conn.execute(query))

    agent = create_agent(statelab.chat_model(script=["Noted."] * 2), checkpointer=postgres_saver)
    first = agent.invoke(said(MARK), THREAD)["messages"][0]
    agent.update_state(THREAD, {"messages": [RemoveMessage(id=first.id)]})
    assert rows_with_the_mark() > 0
    postgres_saver.prune(["ticket"], strategy="keep_latest")
    assert rows_with_the_mark() == 0
    assert len(list(agent.get_state_history(THREAD))) == 1
    assert [m.text for m in agent.invoke(said("Hi."), THREAD)["messages"]] == ["Noted.", "Hi.", "Noted."]


@pytest.mark.slow
def test_pruning_refuses_a_delta_thread_and_leaves_it_whole(postgres_saver):
    agent = chat(postgres_saver, 2, state_schema=DeltaState)
    with pytest.raises(NotImplementedError, match="DeltaChannel"):
        postgres_saver.prune(["ticket"], strategy="keep_latest")
    assert len(agent.get_state(THREAD).values["messages"]) == 4
