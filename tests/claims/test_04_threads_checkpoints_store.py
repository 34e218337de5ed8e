"""What lesson 04 says about threads, checkpoints and the store."""

import asyncio
import runpy
import subprocess
import sys
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import InvalidNamespaceError
from langgraph.store.memory import InMemoryStore

import statelab
from statelab import paths

THREAD = {"configurable": {"thread_id": "alice:1"}}
OTHER = {"configurable": {"thread_id": "alice:2"}}
REFUND = {"name": "refund_order", "args": {"order_id": "ORD-9010"}}


def desk(script=("ok",) * 4, **options):
    return create_agent(statelab.chat_model(script=script), **{"checkpointer": InMemorySaver(), **options})


def say(agent, text, config=THREAD, **options):
    return texts(agent.invoke({"messages": [{"role": "user", "content": text}]}, config, **options))


def texts(state):
    return [message.text for message in state["messages"]]


def oldest_first(agent):
    return list(agent.get_state_history(THREAD))[::-1]


@pytest.fixture
def incident():
    """An agent after a plain turn and a turn with a refund, its history, and the payments made."""
    paid = []

    @tool
    def refund_order(order_id: str, runtime: ToolRuntime) -> str:
        """Refund an order."""
        paid.append(order_id)
        runtime.store.put(("refunds",), order_id, {"paid": True})
        return "refunded"

    agent = desk(["noted", REFUND, "done", "again", "more"], tools=[refund_order], store=InMemoryStore())
    say(agent, "order")
    say(agent, "refund")
    return agent, oldest_first(agent), paid


def test_a_thread_remembers_and_an_unseen_id_is_an_empty_thread():
    agent = desk()
    say(agent, "one")
    assert agent.get_state(OTHER).values == {}
    assert say(agent, "two", OTHER) == ["two", "ok"]
    assert say(agent, "three") == ["one", "ok", "three", "ok"]


def test_a_thread_has_no_owner():
    agent = statelab.record(desk(context_schema=dict), name="no owner")
    say(agent, "private", context={"user_id": "alice"})
    assert "private" in say(agent, "hello", context={"user_id": "bob"})
    assert statelab.diagnose("no owner")["code"].tolist() == ["shared-thread"]


def test_resending_the_history_without_ids_duplicates_it():
    agent, transcript, sizes = desk(), [], []
    for text in "abcd":
        transcript.append({"role": "user", "content": text})
        sizes.append(len(agent.invoke({"messages": transcript}, THREAD)["messages"]))
        transcript.append({"role": "assistant", "content": "ok"})
    assert sizes == [2, 6, 12, 20]


def test_resending_returned_messages_does_not_duplicate_them():
    agent, held = desk(), []
    for text in "abcd":
        held = agent.invoke({"messages": [*held, {"role": "user", "content": text}]}, THREAD)["messages"]
    assert len(held) == 8


def test_sqlite_carries_a_thread_from_a_process_that_has_exited(tmp_path):
    program = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [("ai", "noted")]})
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    agent = graph.add_edge(START, "model").compile(checkpointer=saver)
    agent.invoke({"messages": ["before"]}, {"configurable": {"thread_id": "alice:1"}})
"""
    database = str(tmp_path / "desk.sqlite")
    subprocess.run([sys.executable, "-c", program, database], check=True)
    with SqliteSaver.from_conn_string(database) as saver:
        assert say(desk(checkpointer=saver), "after") == ["before", "noted", "after", "ok"]


def test_a_thread_lives_in_the_saver_and_not_in_the_agent():
    saver = InMemorySaver()
    say(desk(checkpointer=saver), "one")
    assert say(desk(checkpointer=saver), "two") == ["one", "ok", "two", "ok"]
    assert say(desk(), "two") == ["two", "ok"]


def test_sqlite_saver_refuses_ainvoke():
    with SqliteSaver.from_conn_string(":memory:") as saver, pytest.raises(NotImplementedError, match="Async"):
        asyncio.run(desk(checkpointer=saver).ainvoke({"messages": ["hi"]}, THREAD))


def test_the_store_reaches_the_model_only_through_a_hook_whose_prompt_is_not_checkpointed():
    @dynamic_prompt
    def with_carrier(request):
        return request.runtime.store.get(("alice",), "carrier").value["choice"]

    store = InMemoryStore()
    store.put(("alice",), "carrier", {"choice": "DHL"})
    say(statelab.record(desk(store=store), name="plain"), "hi")
    agent = statelab.record(desk(store=store, middleware=[with_carrier]), name="hooked")
    say(agent, "hi")
    say(agent, "hi", OTHER)
    assert "DHL" not in str(statelab.requests("plain")["messages"][0])
    assert [sent[0]["content"] for sent in statelab.requests("hooked")["messages"]] == ["DHL", "DHL"]
    assert "DHL" not in str(list(agent.checkpointer.list(THREAD)))


def test_search_takes_a_prefix_and_stops_at_ten():
    store = InMemoryStore()
    for number in range(12):
        store.put(("customers", "carol", "orders"), str(number), {})
    store.put(("customers", "bob", "orders"), "0", {})
    assert len(store.search(("customers", "carol"))) == 10
    assert len(store.search(("customers", "carol"), limit=100)) == 12
    assert len(store.search(("customers",), limit=100)) == 13


def test_put_overwrites():
    store = InMemoryStore()
    store.put(("alice",), "carrier", {"choice": "DHL", "since": 2020})
    store.put(("alice",), "carrier", {"choice": "UPS"})
    assert [item.value for item in store.search(("alice",))] == [{"choice": "UPS"}]


def test_a_namespace_label_cannot_contain_a_full_stop():
    with pytest.raises(InvalidNamespaceError):
        InMemoryStore().put(("customers", "alice@example.com"), "carrier", {})


def test_a_turn_saves_three_checkpoints_and_a_round_of_tools_two_more(incident):
    _, history, _ = incident
    ahead = ["".join(snapshot.next) for snapshot in history]
    assert ahead == ["__start__", "model", "", "__start__", "model", "tools", "model", ""]
    assert all(child.parent_config == parent.config for parent, child in pairwise(history))


def test_reading_an_old_checkpoint_runs_nothing(incident):
    agent, history, paid = incident
    assert texts(agent.get_state(history[5].parent_config).values) == ["order", "noted", "refund"]
    assert (len(paid), len(oldest_first(agent))) == (1, 8)


def test_a_replay_copies_its_checkpoint_and_runs_the_tool_and_model_again(incident):
    agent, history, paid = incident
    assert texts(agent.invoke(None, history[5].config))[-1] == "again"
    assert paid == ["ORD-9010", "ORD-9010"]
    copy = oldest_first(agent)[8]
    assert (copy.parent_config, copy.values) == (history[5].config, history[5].values)
    assert copy.metadata["source"] == "fork"


def test_a_fork_becomes_current_and_the_old_branch_stays_in_the_history(incident):
    agent, history, _ = incident
    say(agent, "instead", history[2].config)
    tree = oldest_first(agent)
    assert texts(agent.get_state(THREAD).values) == ["order", "noted", "instead", "again"]
    assert [snapshot.values for snapshot in tree[:8]] == [snapshot.values for snapshot in history]
    assert tree[8].parent_config == history[2].config
    assert tree[8].metadata["step"] == history[3].metadata["step"]


def test_a_fork_does_not_rewind_the_store(incident):
    agent, history, _ = incident
    say(agent, "instead", history[2].config)
    assert agent.store.get(("refunds",), "ORD-9010").value == {"paid": True}


def test_a_config_with_a_checkpoint_id_forks_on_every_turn(incident):
    agent, history, _ = incident
    say(agent, "first", history[2].config)
    assert say(agent, "second", history[2].config) == ["order", "noted", "second", "more"]


def test_update_state_edits_by_id_on_a_new_current_branch(incident):
    agent, history, _ = incident
    mended = {"role": "user", "content": "mended", "id": history[4].values["messages"][0].id}
    edited = agent.update_state(history[4].config, {"messages": [mended]})
    current = agent.get_state(THREAD)
    assert (texts(current.values), current.metadata["source"]) == (["mended", "noted", "refund"], "update")
    assert texts(agent.get_state(history[4].config).values)[0] == "order"
    assert texts(agent.invoke(None, edited)) == ["mended", "noted", "refund", "again"]


def test_the_figure_draws_each_branch_from_its_parent_at_every_slider_position(incident):
    aid = runpy.run_path(str(paths.bundled("notebooks") / "aids" / "checkpoints.py"))
    agent, history, _ = incident
    agent.invoke(None, history[5].config)
    say(agent, "instead", history[2].config)
    tree = oldest_first(agent)
    lines = aid["plot_tree"](tree).axes[0].lines
    rows = [0] * 8 + [1] * 3 + [2] * 3
    parents = [0, 1, 2, 3, 4, 5, 6, 5, 8, 9, 2, 11, 12]
    assert [line.get_ydata()[0] for line in lines if line.get_marker() == "o"] == rows
    assert [line.get_ydata()[0] for line in lines if line.get_marker() != "o"] == [rows[at] for at in parents]
    alts = [aid["plot_tree"](tree, at).alt for at in range(len(tree))]
    assert "holds 0 messages" in alts[0]
    assert alts[-1].endswith("holds 4 messages, and is reached by 0, 1, 2, 11, 12, 13.")
