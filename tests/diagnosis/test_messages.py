"""Faults in the messages: each is made with the real framework, found, mended as advised, and gone."""

import json

import openai
import pytest
from agno.models.message import Message
from diagnosed import (
    APPROVE,
    FILLER,
    LOOKUP,
    REFUND,
    agno_desk,
    approval,
    desk,
    found,
    outsider,
    sending,
    talk,
    thread,
    user,
    why,
)
from langchain.agents import AgentState
from langchain.agents.middleware import SummarizationMiddleware, dynamic_prompt
from langchain_core.messages import ToolMessage, trim_messages
from langgraph.types import Command

import statelab


def trimming(**options):
    return sending(lambda messages: trim_messages(messages, max_tokens=3, token_counter=len, **options))


def test_a_trim_orphans_a_tool_result():
    with pytest.raises(openai.BadRequestError):
        talk(desk([LOOKUP, "Shipped.", "Bye."], trimming()), "Where is ORD-9001?", "Good.")
    assert found() == [("orphan-tool-result", "error", "thread 1, turn 2, message 2")]
    assert "ORD-9001 has shipped" in why("orphan-tool-result")


@pytest.mark.parametrize("mend", [lambda: trimming(start_on="human"), lambda: statelab.middleware("trim:20")])
def test_a_trim_between_exchanges_does_not(mend):
    talk(desk([LOOKUP, "Shipped.", "Bye."], mend()), "Where is ORD-9001?", "Good.")
    assert len(statelab.requests("run")["messages"].iloc[-1]) < 6
    assert found() == []


def test_pairing_at_the_endpoint():
    send = outsider([LOOKUP])
    call = send([user("Where is ORD-9001?")])
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "Shipped."}
    for messages in ([result, user("Well?")], [user("Where is ORD-9001?"), call, user("Hello?")]):
        with pytest.raises(openai.BadRequestError):
            send(messages)
    assert found() == [
        ("orphan-tool-result", "error", "thread 1, turn 2, message 1"),
        ("unanswered-tool-call", "error", "thread 1, turn 3, message 2"),
    ]


def left_waiting(way):
    agent = desk([REFUND, "Done.", "Hello."], *([approval()] if way == "paused" else []))
    if way == "paused":
        talk(agent, "Refund ORD-9001.")
    else:
        stream = agent.stream({"messages": "Refund ORD-9001."}, thread(), stream_mode="values")
        next(state for state in stream if len(state["messages"]) == 2)
        stream.close()
    return agent


@pytest.mark.parametrize("way", ["paused", "cancelled"])
def test_a_new_message_leaves_a_call_unanswered(way):
    agent = left_waiting(way)
    assert [code for code, *_ in found()] == ["unfinished-tool-call"] * (way == "cancelled")
    with pytest.raises(openai.BadRequestError):
        talk(agent, "Are you there?")
    assert found() == [("unanswered-tool-call", "error", "thread 1, turn 2, message 3")]
    assert "refund_order" in why("unanswered-tool-call")


@pytest.mark.parametrize(
    ("way", "mend"),
    [
        ("paused", "resume"),
        ("paused", "reject"),
        ("paused", "result"),
        ("cancelled", "resume"),
        ("cancelled", "result"),
    ],
)
def test_finishing_the_turn_first_answers_it(way, mend):
    agent, ahead = left_waiting(way), []
    if mend == "result":
        [call] = agent.get_state(thread()).values["messages"][-1].tool_calls
        ahead = [ToolMessage("Cancelled.", tool_call_id=call["id"])]
    elif mend == "reject":
        agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), thread())
    else:
        agent.invoke(APPROVE if way == "paused" else None, thread())
    talk(agent, [*ahead, user("Are you there?")])
    assert found() == []


def resend(send):
    """A client that keeps the history, without ids. `send` gives the reply's text."""
    history = []
    for text in FILLER[:3]:
        history.append(user(text))
        history.append({"role": "assistant", "content": send(list(history))})


def test_a_resent_history_is_duplicated():
    agent = desk()
    resend(lambda history: talk(agent, history)["messages"][-1].text)
    assert found() == [("duplicated-history", "error", "thread 1, turn 2")]
    assert "Parcel A" in why("duplicated-history")
    assert found(agent) == [("duplicated-history", "error", "thread 1, turn 2")]


def test_sending_only_the_new_message_or_the_ids_is_not():
    agent, history = desk(), []
    resend(lambda history: talk(agent, history[-1:])["messages"][-1].text)
    for text in FILLER[:3]:
        history = talk(agent, [*history, user(text)], config=thread("ids"))["messages"]
    assert found() == []


@pytest.mark.parametrize("whole", [True, False])
def test_a_history_resent_to_agno(whole):
    agent = agno_desk()
    resend(lambda history: agent.run([Message(**m) for m in history[0 if whole else -1 :]]).content)
    assert found() == [("duplicated-history", "error", "thread 1, turn 2")] * whole


@pytest.mark.parametrize("whole", [True, False])
def test_a_history_resent_to_a_server_behind_the_endpoint(whole):
    send, kept = outsider(), []

    def server(history):
        kept.extend(history[0 if whole else -1 :])
        kept.append(send(kept))
        return kept[-1]["content"]

    resend(server)
    assert found() == [("duplicated-history", "error", "thread 1, turn 2")] * whole


def summarizing(**options):
    return SummarizationMiddleware(
        statelab.chat_model(), trigger=("messages", 7), keep=("messages", 2), **options
    )


@pytest.mark.parametrize("mend", [{}, {"trim_tokens_to_summarize": None}])
def test_the_summarizer_is_not_shown_the_oldest_messages(mend):
    texts = [f'Señal {n} <b>"書" & co</b>:\n' + f"box{n} was torn and wet. " * 300 for n in range(4)]
    talk(desk(["Noted."] * 4, summarizing(**mend)), *texts)
    assert found() == ([] if mend else [("unread-history", "error", "thread 1, turn 4")])
    assert mend or "Señal 0" in why("unread-history")


@pytest.mark.parametrize("mend", [{}, {"trim_tokens_to_summarize": None}])
def test_a_tool_loop_is_replaced_by_a_placeholder(mend):
    def lookup_order(order_id: str) -> str:
        """Look up an order."""
        return json.dumps({"order": order_id, "scans": ["Málaga depot,\nbay 4"] * 400})

    calls = [{"name": "lookup_order", "args": {"order_id": f"ORD-{n}"}} for n in range(3)]
    state = talk(desk([*calls, "Done."], summarizing(**mend), tools=[lookup_order]), "Check my orders.")
    assert ("too long to summarize" in state["messages"][0].text) != bool(mend)
    assert found() == ([] if mend else [("unread-history", "error", "thread 1, turn 1")])
    assert mend or "placeholder" in why("unread-history")


TOLD = ["My order is ORD-9001.", *FILLER[:8]]


def test_a_fact_that_the_user_asks_for_is_lost():
    talk(desk(None, statelab.middleware("trim:120"), tools=[]), *TOLD, "What is my order?")
    assert found(code="lost-fact") == [("lost-fact", "warning", "thread 1, turn 10")]
    assert "“ORD-9001”" in why("lost-fact") and "still in the state" in why("lost-fact")


def test_a_fact_that_a_tool_needs_is_lost():
    talk(desk(["Noted.", LOOKUP, "Shipped."], statelab.middleware("last:1")), TOLD[0], "Go ahead.")
    assert found() == [("lost-fact", "warning", "thread 1, turn 2")]
    assert "tool call" in why("lost-fact")


@pytest.mark.parametrize("spec", ["ledger:120", "retrieve:120"])
def test_a_strategy_carries_the_fact(spec):
    state = talk(desk(None, statelab.middleware(spec), tools=[]), *TOLD, "What is my order?")
    assert "ORD-9001" in state["messages"][-1].text
    assert found(code="lost-fact") == []


def test_a_state_field_carries_the_fact():
    class State(AgentState):
        order: str

    prompt = dynamic_prompt(lambda request: f"The order is {request.state['order']}.")
    agent = desk(None, prompt, statelab.middleware("last:1"), tools=[], state_schema=State)
    agent.invoke({"messages": TOLD[0], "order": "ORD-9001"}, thread())
    talk(agent, "What is my order?")
    assert found() == []


@pytest.mark.parametrize("runs", [1, 5])
def test_agnos_window_loses_a_fact(runs):
    agent = agno_desk(num_history_runs=runs)
    for text in [*TOLD[:2], "What is my order?"]:
        agent.run(text)
    assert found() == [("lost-fact", "warning", "thread 1, turn 3")] * (runs == 1)


@pytest.mark.parametrize("window", [3, 9])
def test_a_clients_window_loses_a_fact(window):
    send, history = outsider(), []
    for text in [*TOLD[:2], "What is my order?"]:
        history.append(user(text))
        history.append(send(history[-window:]))
    assert found() == [("lost-fact", "warning", "thread 1, turn 3")] * (window == 3)
