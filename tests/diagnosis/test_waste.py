"""Faults of cost: each is made with the real framework, found, mended as advised, and gone."""

import re
from functools import reduce
from itertools import count
from operator import add
from typing import Annotated

import pytest
from diagnosed import FILLER, LOOKUP, agno_desk, desk, found, outsider, sending, talk, thread, user, why
from langchain.agents import AgentState
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    dynamic_prompt,
)
from langchain_core.messages import SystemMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from typing_extensions import TypedDict

import statelab

LONG = [text * 12 for text in FILLER]
STORAGE = "quadratic-storage"


def noting(reducer):
    class State(TypedDict):
        notes: Annotated[list, reducer]

    graph = StateGraph(State).add_node("note", lambda state: {"notes": ["Noted."]}).add_edge(START, "note")
    agent = statelab.record(graph.compile(checkpointer=InMemorySaver()))
    return lambda turns: [agent.invoke({"notes": [LONG[n % 26] * 2]}, thread()) for n in range(turns)]


@pytest.mark.slow  # a hundred turns
def test_the_projection_is_what_a_longer_run_stores():
    agent = desk(["Noted."] * 100, tools=[])
    talk(agent, *LONG[:10])
    assert found(code=STORAGE) == [(STORAGE, "note", "thread 1, turn 10")]
    projected = float(re.search(r"([\d.]+) MB after 100\b", why(STORAGE))[1])
    talk(agent, *(LONG[n % 26] for n in range(90)))
    assert projected * 1e6 == pytest.approx(statelab.growth("run")["stored_bytes"].iloc[-1], rel=0.05)
    assert found(code=STORAGE) == [(STORAGE, "warning", "thread 1, turn 100")]


def test_a_trim_and_saving_at_exit_leave_it_quadratic():
    talk(desk(["Noted."] * 9, statelab.middleware("last:1")), *LONG[:9], durability="exit")
    assert found(code=STORAGE)


def test_a_summary_bounds_it():
    summary = SummarizationMiddleware(statelab.chat_model(), trigger=("messages", 6), keep=("messages", 2))
    talk(desk(["Noted."] * 12, summary), *LONG[:12])
    assert found(code=STORAGE) == []


@pytest.mark.slow  # many turns
def test_a_capped_reducer_bounds_it():
    noting(add)(12)
    assert found(code=STORAGE)
    noting(lambda old, new: (old + new)[-6:])(12)
    assert found(code=STORAGE) == []


def test_deltas_straighten_it():
    class State(AgentState):
        messages: Annotated[list, DeltaChannel(lambda old, batches: reduce(add_messages, batches, old))]

    talk(desk(["Noted."] * 9, state_schema=State), *LONG[:9])
    assert statelab.diagnose("run").empty


def test_agno_stores_each_run_once():
    agent = agno_desk(["Noted."] * 7, num_history_runs=50)
    for text in LONG[:7]:
        agent.run(text)
    assert statelab.diagnose("run").empty


def returning(scans):
    def lookup_order(order_id: str) -> str:
        """Look up an order."""
        return " ".join(f"Scan {n} at the depot." for n in range(scans))

    return [lookup_order]


ASKED = ["Where is ORD-9001?", *FILLER[:3]]
ANSWERED = [LOOKUP, *["Noted."] * 4]


def test_one_result_fills_every_later_request():
    agent = desk(ANSWERED, tools=returning(200))
    talk(agent, *ASKED)
    assert found() == [("oversized-tool-result", "warning", "thread 1, turn 1")]
    assert "3 requests" in why("oversized-tool-result")
    assert found(agent) == [("oversized-tool-result", "warning", "thread 1, turn 1")]


def test_it_does_in_agno_too():
    agent = agno_desk(ANSWERED, tools=returning(200))
    for text in ASKED:
        agent.run(text)
    assert found() == [("oversized-tool-result", "warning", "thread 1, turn 1")]


@pytest.mark.parametrize("mend", ["less", "clear", "mask"])
def test_a_smaller_or_cleared_result_does_not(mend):
    middleware = {
        "less": [],
        "clear": [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=500, keep=0)])],
        "mask": [statelab.middleware("mask:0")],
    }[mend]
    talk(desk(ANSWERED, *middleware, tools=returning(2 if mend == "less" else 200)), *ASKED)
    assert found() == []


def clock():
    minutes = count(10)
    return lambda: f"The time is 09:{next(minutes)}."


def test_a_timestamp_in_the_system_prompt_defeats_the_cache():
    now = clock()
    talk(desk(["Noted."] * 8, dynamic_prompt(lambda request: f"You run a support desk. {now()}")), *LONG[:8])
    assert found() == [("unstable-prefix", "warning", "thread 1, turn 2")]
    assert "09:16" in why("unstable-prefix") and "09:17" in why("unstable-prefix")


def test_a_timestamp_after_the_history_does_not():
    now = clock()
    talk(desk(["Noted."] * 8, sending(lambda messages: [*messages, SystemMessage(now())])), *LONG[:8])
    assert found() == []


@pytest.mark.slow  # many turns
def test_a_sliding_window_defeats_the_cache():
    talk(desk(["Noted."] * 16, statelab.middleware("trim:1400")), *LONG[:16])
    first_cut = statelab.sql("select min(turn) from calls where messages < 2 * turn").iloc[0, 0]
    assert found() == [("unstable-prefix", "warning", f"thread 1, turn {first_cut}")]
    assert "sliding window" in why("unstable-prefix")


@pytest.mark.slow  # many turns
def test_rare_large_steps_do_not():
    talk(desk(["Noted."] * 20, statelab.middleware("summary:1400")), *LONG[:20])
    assert statelab.requests("run")["tokens"].max() <= 1450
    assert found() == []


def test_agnos_window_and_a_clients_clock_defeat_it():
    agent = agno_desk(["Noted."] * 7, num_history_runs=2)
    for text in FILLER[:7]:
        agent.run(text)
    assert found() == [("unstable-prefix", "note", "thread 1, turn 4")]
    send, history, now = outsider(), [], clock()
    for text in FILLER[:6]:
        history.append(user(text))
        history.append(send([{"role": "system", "content": now()}, *history]))
    assert found() == [("unstable-prefix", "note", "thread 1, turn 2")]
