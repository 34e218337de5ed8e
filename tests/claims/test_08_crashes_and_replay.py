"""What lesson 08 says of pauses and crashes, on worker processes that are really killed."""

from typing import TypedDict
from uuid import uuid4

import psutil
import pytest
from aids import crashes
from aids.crashes import crash, payments, run_worker
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import statelab

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded

LARGE = {"order_id": "ORD-9001", "amount": 250}


@pytest.fixture(scope="module")
def database(need):
    try:
        return statelab.postgres()
    except statelab.StatelabError as error:
        need(False, f"Postgres: {error}")


@pytest.fixture(scope="module")
def grid(database):
    return crash(crashes.POINTS, crashes.PROTECTIONS, crashes.DURABILITIES)


def workers():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if "refund_worker" in " ".join(child.cmdline())]


def test_a_pause_is_saved_even_on_exit_and_another_process_reruns_only_its_node(database):
    thread = uuid4().hex
    assert run_worker(thread, request=LARGE, durability="exit") == [
        "model called",
        "manager emailed",
        "paused",
    ]
    assert payments(thread).empty
    assert run_worker(thread, resume=True)[:2] == ["manager emailed", "answer received"]
    assert len(payments(thread)) == 1


def test_payments_by_protection_and_durability(grid):
    assert crashes.payments_table(grid).T.to_dict("list") == {
        "none": [2, 2, 2],
        "@task, killed after it": [1, 1, 2],
        "@task, killed inside it": [2, 2, 2],
        "key on tool_call_id": [1, 1, 2],
        "key on the order id": [1, 1, 1],
    }


def test_an_order_key_pays_once_wherever_the_kill_comes(grid):
    assert set(grid[grid.protection == "order key"].payments) == {1}


def test_replay_starts_at_the_top_of_the_node_or_with_exit_at_the_top_of_the_graph(grid):
    for case in grid.itertuples():
        node = "in the next node" if case.crash == "in the next node" else "before paying"
        assert case.recovered[0]["point"] == ("model called" if case.durability == "exit" else node)


@pytest.mark.parametrize(
    ("protection", "durability", "times"),
    [("tool_call_id key", "async", 2), ("tool_call_id key", "sync", 1), ("order key", "async", 1)],
)
def test_a_slow_save_defeats_a_tool_call_id_key_in_async_mode(database, protection, durability, times):
    assert crash("inside pay", protection, durability, save_delay=0.5).payments[0] == times


def test_an_exception_unlike_a_kill_is_saved_with_exit():
    class Case(TypedDict):
        tool_call_id: str

    def refund(state):
        raise TimeoutError

    graph = StateGraph(Case).add_sequence([("model", lambda _: {"tool_call_id": "call_1"}), refund])
    graph = graph.add_edge(START, "model").compile(checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}
    with pytest.raises(TimeoutError):
        graph.invoke({}, thread, durability="exit")
    assert graph.get_state(thread).values == {"tool_call_id": "call_1"}


@pytest.fixture
def paused():
    def refund() -> str:
        """Refund the order."""
        return "Refunded." if interrupt("Refund?") else "Not refunded."

    model = statelab.chat_model(script=[{"name": "refund", "args": {}}, "Hello.", "Hello."])
    agent = statelab.record(create_agent(model, [refund], checkpointer=InMemorySaver()), name="paused")
    thread = {"configurable": {"thread_id": "t"}}
    assert "__interrupt__" in agent.invoke({"messages": "Refund, please."}, thread)
    return agent, thread


def test_a_message_during_a_pause_drops_the_question_and_every_later_turn_is_refused(paused):
    agent, thread = paused
    for text in ["Any news?", "Hello?"]:
        with pytest.raises(Exception, match="must be followed by a tool message"):
            agent.invoke({"messages": text}, thread)
    assert not agent.get_state(thread).interrupts
    assert "unanswered-tool-call" in set(statelab.diagnose("paused")["code"])


def test_resuming_with_a_refusal_answers_the_call_and_frees_the_thread(paused):
    agent, thread = paused
    agent.invoke(Command(resume=False), thread)
    texts = [message.text for message in agent.invoke({"messages": "Any news?"}, thread)["messages"]]
    assert texts[2:] == ["Not refunded.", "Hello.", "Any news?", "Hello."]


def test_an_interrupted_cell_leaves_no_worker(database, monkeypatch):
    def press_stop(*_):
        assert len(workers()) == 1
        raise KeyboardInterrupt

    monkeypatch.setattr(crashes, "_wait_for_saves", press_stop)
    with pytest.raises(KeyboardInterrupt):
        crash("inside pay")
    assert workers() == []


def test_the_widget_draws_the_chosen_crash(grid):
    point, protection, durability, _, caption = crashes.crash_explorer(grid).children
    point.value, protection.value, durability.value = "inside pay", "tool_call_id key", "exit"
    assert "Payments: 2" in caption.value
    durability.value = "sync"
    assert "Payments: 1" in caption.value


def test_an_unknown_crash_point_is_refused():
    with pytest.raises(statelab.StatelabError, match="before paying"):
        crash("nowhere")
