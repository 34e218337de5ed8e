"""Summaries that are empty, that come at every call, or that lose the plan."""

import json

import pytest
from diagnosed import FILLER, thread, user
from fixing import (
    agno,
    calling,
    codes,
    finding,
    fixed,
    graph,
    langchain,
    ran,
    read_log,
    reading,
    result,
    said,
    saying,
    trace,
)
from langchain.agents.middleware import SummarizationMiddleware, TodoListMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState

import statelab

LONG = [f"Remark {n}: " + "the hall was painted again. " * 25 for n in range(10)]
STEP = {"content": "Oil valve VX-77", "status": "pending"}


def summarizing(replies, trigger, keep):
    return SummarizationMiddleware(statelab.chat_model(replies), trigger=trigger, keep=("messages", keep))


def test_an_empty_summary_replaces_the_history():
    build = langchain([""] * 30, lambda: [summarizing([""] * 9, ("messages", 6), 2)])
    row = fixed("empty-summary", build, saying("My locker is LK-4471.", *LONG))
    assert (row.severity, row.turn) == ("error", 4)
    assert "the messages from “My locker is LK-4471.” on" in row.why
    assert statelab.growth("run")["summaries"].sum() > 0  # it was empty again, and this time lost nothing
    assert "LK-4471" in str(statelab.requests("run").iloc[-1]["messages"])


def test_an_empty_summary_in_a_saved_history():
    heading = "Here is a summary of the conversation to date:\n\n"
    rest = [said("assistant", "Noted."), user("Go on.")]
    assert codes([user(heading), *rest]) == ["empty-summary"]
    assert codes([user(heading + "A locker was named."), *rest]) == []
    assert codes([said("system", "Reply inside <summary></summary> tags."), user("Hi."), *rest]) == []


def test_an_empty_summary_that_is_not_used():
    def middleware():
        return [statelab.middleware("summary:500", summarizer=statelab.chat_model([""] * 20))]

    saying("My locker is LK-4471.", *LONG[:5])(statelab.record(langchain(None, middleware)()[0]))
    assert "empty-summary" not in codes()


@pytest.mark.parametrize("replies", [None, ["Logs were read."] * 20])
def test_what_is_kept_is_over_the_trigger(replies):
    build = langchain([*reading(12), "Done."], lambda: [summarizing(replies, ("tokens", 600), 8)], [read_log])
    saying("Read the whole log.")(statelab.record(build()[0]))
    assert "before 9 of the last 9 calls" in finding("constant-summaries").why


def test_room_to_grow_makes_summaries_rare():
    build = langchain(None, lambda: [summarizing(None, ("tokens", 300), 5)])
    fixed("constant-summaries", build, saying(*LONG, *(text.replace("hall", "room") for text in LONG[:6])))
    assert statelab.growth("run")["summaries"].sum() == 1


@pytest.mark.parametrize(
    "build",
    [
        langchain(None, lambda: [statelab.middleware("ledger:60")]),
        langchain(None, lambda: [summarizing(None, ("messages", 8), 2)]),
        agno(enable_session_summaries=True, num_history_runs=1),
    ],
)
def test_notes_rare_summaries_and_a_sessions_record(build):
    saying(*FILLER[:8])(statelab.record(build()[0]))
    assert not {"constant-summaries", "empty-summary", "lost-system-prompt"} & set(codes())


def planning(step=STEP, summary="Logs were read."):
    def middleware():
        return [TodoListMiddleware(), summarizing([summary] * 9, ("messages", 10), 2)]

    script = [{"name": "write_todos", "args": {"todos": [step]}}, *reading(5), "Done."]
    return langchain(script, middleware, [read_log]), middleware


def test_a_plan_leaves_the_request_at_a_summary():
    build, middleware = planning()
    row = fixed("lost-plan", build, saying("Service the pump."), tools=[read_log], middleware=middleware())
    assert "in the state's “todos” had 1 open step, starting with “Oil valve VX-77”" in row.why
    assert statelab.growth("run")["summaries"].tolist() == [1]
    assert "VX-77" in str(statelab.requests("run").iloc[-1]["messages"])


@pytest.mark.parametrize(
    "how", [{"step": STEP | {"status": "completed"}}, {"summary": "Valve VX-77 needs oil."}]
)
def test_a_plan_that_is_done_or_in_the_summary(how):
    saying("Service the pump.")(statelab.record(planning(**how)[0]()[0]))
    assert "lost-plan" not in codes()


def test_a_plan_in_a_graphs_own_field():
    class State(MessagesState):
        plan: list

    def converse(prepare):
        model = statelab.chat_model()
        agent = graph(lambda state: model.invoke(prepare(state, state["messages"][-3:])), State)
        agent.invoke({"messages": "First oil valve VX-77.", "plan": [STEP]}, thread())
        saying(*FILLER[:2])(agent)

    converse(lambda state, messages: messages)
    row = finding("lost-plan")
    converse(lambda state, messages: ran(row, state=state, messages=messages)["request"])
    assert codes() == []


def test_a_plan_in_agnos_session_state():
    build = agno(session_state={"plan": [STEP]}, num_history_runs=1)
    fixed("lost-plan", build, saying("First oil valve VX-77.", *FILLER[:2]))
    assert "VX-77" in str(statelab.requests("run").iloc[-1]["messages"])


def test_a_plan_in_deepagents():
    pytest.importorskip("deepagents")
    from deepagents import create_deep_agent
    from deepagents.backends import StateBackend
    from deepagents.middleware import summarization

    def build():
        script = [{"name": "write_todos", "args": {"todos": [STEP]}}, *reading(5), "Done."]
        model = statelab.chat_model(script)
        return create_deep_agent(
            model, [read_log], middleware=middleware, checkpointer=InMemorySaver()
        ), model

    writer, limits = (
        statelab.chat_model(["Logs were read."] * 9),
        {"trigger": ("messages", 10), "keep": ("messages", 2)},
    )
    middleware = [
        TodoListMiddleware(),
        summarization.SummarizationMiddleware(writer, backend=StateBackend(), **limits),
    ]
    fixed("lost-plan", build, saying("Service the pump."), tools=[read_log], middleware=middleware)
    assert statelab.growth("run")["summaries"].tolist() == [1]


def test_a_plan_that_only_a_tool_call_holds():
    task, noted = user("Service the pump."), said("assistant", "Noted.")
    plan = [calling("c1", "update_plan", json.dumps({"plan": [{"step": "Oil valve VX-77"}]})), result()]
    first, short = ([task, *plan], {}), [task, noted, user("Go on.")]
    row = finding("lost-plan", trace(first, (short, {})))
    request = ran(row, messages=[task, *plan, *short[1:]], request=short)["request"]
    assert codes(trace(first, (request, {}))) == []
    assert codes(trace(first, ([user("You are a helper. Read the log.")], {}))) == []  # a sub-agent
