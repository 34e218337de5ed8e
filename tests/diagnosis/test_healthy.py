"""Healthy runs that look like faulty ones."""

import openai
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIResponses
from agno.tools import tool as agno_tool
from diagnosed import (
    APPROVE,
    FILLER,
    LOOKUP,
    REFUND,
    Caller,
    agno_desk,
    approval,
    at_once,
    desk,
    found,
    lookup_order,
    meeting,
    outsider,
    refund_order,
    talk,
    thread,
    user,
)
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, before_model
from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph

import statelab

CHAT = ["My order is ORD-9001.", *FILLER[:4], "What is my order?"]


def errors(source):
    return [row for row in found(source) if row[1] == "error"]


@pytest.mark.slow
def test_tau_bench_has_no_errors(public):
    path = public("tau-bench/gpt-4o-airline.json")
    assert errors(path) == []
    for conversation in statelab.load(path)[::20]:
        play = statelab.playback(conversation)
        agent = create_agent(
            play.model, play.tools, system_prompt=play.system_prompt, checkpointer=InMemorySaver()
        )
        agent = statelab.record(agent)
        for turn in play.turns():
            agent.invoke(turn, thread())
        assert {row[0] for row in found()} <= {"oversized-tool-result"}


@pytest.mark.slow
def test_the_hardened_workers_drills_have_no_errors():
    runs = statelab.drill(["langgraph-hardened", "agno-hardened", "ai-sdk-hardened"])["run"]
    assert {run: errors(run) for run in runs} == {run: [] for run in runs}


def test_a_hardened_agent_through_a_pause_a_crash_and_two_users():
    paid, failures = {}, [ConnectionError()]

    def refund_order(order_id: str) -> str:
        """Refund an order."""
        paid[order_id] = 40
        if failures:
            raise failures.pop()
        return "Refunded."

    script = [REFUND, "Hello.", "Done.", "Bye."]
    agent = desk(script, approval(), statelab.middleware("ledger:600"), tools=[refund_order])
    alice, bob = ({"config": thread(f"{name}:1"), "context": Caller(name)} for name in ("alice", "bob"))
    talk(agent, "Refund ORD-9001.", **alice)
    talk(agent, "Hello.", **bob)
    with pytest.raises(ConnectionError):
        agent.invoke(APPROVE, **alice)
    agent.invoke(None, **alice)
    talk(agent, "Thanks.", **alice)
    assert found() == [("replayed-tool", "warning", "thread alice:1, turn 1")]


def test_thanks_again_and_again():
    agent = desk(["You are welcome, and have a very good day."] * 6)
    talk(agent, *["Thanks"] * 6)
    assert found() == errors(agent) == []


@pytest.mark.parametrize("way", ["langgraph", "endpoint"])
def test_callers_who_keep_their_own_histories_and_give_no_thread_id(way):
    agent, send = (desk(checkpointer=None, tools=[]), None) if way == "langgraph" else (None, outsider())
    histories = {"alice": [], "bob": []}
    for texts in [("Thanks", FILLER[n]) for n in range(5)] + [(CHAT[0], "Hello."), ("Bye.", CHAT[-1])]:
        for (name, history), text in zip(histories.items(), texts, strict=True):
            history.append(user(text))
            if agent:
                history[:] = agent.invoke({"messages": history}, context=Caller(name))["messages"]
            else:
                history.append(send(history, None, name))
    assert found() == []


def test_anonymous_callers_by_turns():
    send, histories = outsider(), ([], [])
    for filler in FILLER[:6]:
        for history, text in zip(histories, ("Thanks", filler), strict=True):
            history.append(user(text))
            history.append(send(history, None))
    assert found() == []


def test_time_travel_update_state_and_remove_message():
    agent = desk(tools=[])
    talk(agent, FILLER[0])
    earlier = agent.get_state(thread()).config
    talk(agent, FILLER[1])
    first, second, *_ = talk(agent, FILLER[2], config=earlier)["messages"]
    agent.update_state(thread(), {"messages": [RemoveMessage(first.id), RemoveMessage(second.id)]})
    agent.invoke(None, agent.update_state(earlier, {"messages": [user(FILLER[3])]}, as_node="__start__"))
    talk(agent, FILLER[4])
    assert found() == []


def test_a_deleted_thread_is_free_for_another_user():
    agent = desk(tools=[])
    talk(agent, *FILLER[:2], context=Caller("alice"))
    agent.checkpointer.delete_thread("1")
    talk(agent, *FILLER[:2], context=Caller("bob"))
    assert found() == []
    agent = agno_desk()
    agent.run("Hello.", user_id="alice")
    agent.db.delete_session("1")
    agent.run("Hello.", user_id="bob")
    assert found() == []


def test_a_sub_agent_with_its_own_prompt():
    expert = create_agent(
        statelab.chat_model([LOOKUP, "Shipped."] * 6), [lookup_order], system_prompt="You track."
    )

    def ask_expert(question: str) -> str:
        """Ask the expert."""
        return expert.invoke({"messages": question})["messages"][-1].text

    asks = [{"name": "ask_expert", "args": {"question": f"Where is ORD-9001 on day {n}?"}} for n in range(6)]
    talk(desk([step for ask in asks for step in (ask, "Noted.")], tools=[ask_expert]), *CHAT)
    assert found() == []


@pytest.mark.parametrize("sees", [1, 99])
def test_a_router_before_a_subgraph(sees):
    model = statelab.chat_model()

    def route(state):
        model.invoke([SystemMessage("Name the team."), *state["messages"][-sees:]])

    team = create_agent(model, system_prompt="You run a support desk.")
    graph = (
        StateGraph(MessagesState).add_sequence([("route", route), ("team", team)]).add_edge(START, "route")
    )
    talk(statelab.record(graph.compile(checkpointer=InMemorySaver())), *CHAT)
    assert found() == []


def test_a_summarizer_that_read_the_messages_a_turn_before_they_went():
    model = statelab.chat_model()

    @before_model
    def roll(state, runtime):
        model.invoke([*state["messages"][-3:], user("Summarize this.")], {"tags": ["summarization"]})
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-5]]}

    talk(desk(None, roll, tools=[]), *FILLER[:5])
    assert errors("run") == []


def test_parallel_tools_a_repeated_lookup_and_a_retry():
    failures = [TimeoutError()]

    def lookup_order(order_id: str) -> str:
        """Look up an order."""
        if failures:
            raise failures.pop()
        return "Shipped."

    script = [LOOKUP, [LOOKUP, LOOKUP], "Shipped.", [LOOKUP, REFUND], LOOKUP, "Done."]
    agent = desk(script, ToolRetryMiddleware(initial_delay=0), approval(), tools=[lookup_order, refund_order])
    talk(agent, "Where is ORD-9001?", "Refund it.")
    assert found() == []  # still paused
    agent.invoke(APPROVE, agent.get_state(thread()).config)
    assert found() == []


def test_parallel_threads():
    agent = desk(None, meeting(), tools=[])
    at_once(lambda name: talk(agent, "Both.", "Bye.", config=thread(name), context=Caller(name)), "a", "b")
    assert found() == []


def test_a_resume_with_nothing_left_to_run():
    agent = desk()
    talk(agent, "Hello.", context=Caller("alice"))
    agent.invoke(None, thread())
    assert found() == []


def test_a_chain_of_responses_that_began_in_another_process():
    served, db = statelab.endpoint(script=[REFUND, "Done."]), InMemoryDb()

    def worker():
        model = OpenAIResponses(id="gpt-5.2", base_url=served.base_url, api_key=served.api_key)
        tools = [agno_tool(requires_confirmation=True)(refund_order)]
        return Agent(id="desk", model=model, db=db, tools=tools, session_id="1", telemetry=False)

    paused = worker().run("Refund ORD-9001.")
    paused.requirements[0].confirm()
    assert statelab.record(worker()).continue_run(paused).content == "Done."
    assert found() == [("recording-gap", "warning", "thread 1, turn 1")]


def test_empty_and_odd_runs():
    agent = desk([])
    assert found() == [("not-examined", "warning", "the whole run")]
    for given, config in [({"messages": "Hi"}, None), (None, thread()), ({"messages": 7}, thread("2"))]:
        with pytest.raises(Exception):  # noqa: B017
            agent.invoke(given, config)
    for given in ([], "", [{"role": "user", "content": [{"type": "text", "text": "What is my order?"}]}]):
        with pytest.raises(openai.BadRequestError):
            talk(agent, given, config=thread("3"), context="a string")
    assert errors("run") == []

    @entrypoint(checkpointer=InMemorySaver())
    def flow(order):
        return tool(lookup_order).invoke(order)

    talked = statelab.record(flow)
    for _ in range(7):
        talked.invoke("ORD-9001", thread())
    assert found() == [("not-examined", "warning", "the whole run")]
    with pytest.raises(openai.BadRequestError):
        outsider()([])
    assert found() == [("not-examined", "warning", "the whole run")]
