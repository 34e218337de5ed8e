"""A strategy in a real agent sends what its simulation predicted."""

import asyncio
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.messages import RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from replayed import requests

import statelab
from statelab.endpoint.server import serve
from statelab.strategies.tokens import o200k

THREAD = {"configurable": {"thread_id": "t"}}


def predicted(conversation, spec):
    return [
        [*(message for _, message in call.system), *sent]
        for call, sent in requests(conversation, spec, o200k)
    ]


def received(conversation, make_middleware, database):
    """The bodies that reach an endpoint, from an agent, a saver and middleware that are new at every turn."""
    play, bodies = statelab.playback(conversation), []

    def listening(request):
        bodies.append(request["messages"])
        for completion in play.model._backend(request):
            yield {**completion, "usage": None}  # a simulation has no provider's count to trigger on

    wire = serve("m", listening)
    model = ChatOpenAI(model=wire.model, base_url=wire.base_url, api_key=wire.api_key)
    for turn in play.turns():
        with SqliteSaver.from_conn_string(str(database)) as saver:
            options = {
                "system_prompt": play.system_prompt,
                "middleware": [make_middleware()],
                "checkpointer": saver,
            }
            create_agent(model, play.tools, **options).invoke(turn, THREAD)
    return bodies


def counted(history, memo, tools):
    calls = memo.get("calls", 0) + 1
    return [{"role": "user", "content": f"Call {calls}: {tools.query}"}], {"calls": calls}, 0


@pytest.mark.parametrize(
    "spec",
    [
        "full",
        "last:3",
        "mask:1",
        "trim:300",
        "summary:600",
        "ledger:400",
        "retrieve:500",
        "compact:900",
        counted,
    ],
)
def test_the_endpoint_receives_what_the_simulation_predicted(spec, tmp_path):
    [conversation] = statelab.load("ticket-es")
    assert received(conversation, lambda: statelab.middleware(spec), tmp_path / "db") == predicted(
        conversation, spec
    )


@pytest.mark.parametrize(
    ("spec", "real"),
    [
        ("langchain-clear:1500", lambda: ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1500)])),
        (
            "langchain-summary:3000",
            lambda: SummarizationMiddleware(statelab.chat_model(), trigger=("tokens", 3000)),
        ),
    ],
)
def test_langchains_strategies_are_what_its_middleware_sends(spec, real, tmp_path):
    [conversation] = statelab.load("ticket-es")
    assert (
        received(conversation, real, tmp_path / "db")
        == predicted(conversation, spec)
        != predicted(conversation, "full")
    )


def test_threads_share_nothing_and_a_rewritten_history_resets_the_memo():
    agent = create_agent(
        statelab.chat_model(), middleware=[statelab.middleware("ledger:60")], checkpointer=InMemorySaver()
    )

    def say(text, thread):
        return agent.invoke({"messages": text}, {"configurable": {"thread_id": thread}})

    for text in ["My locker is 114.", *["That is all very well, I suppose, but never mind."] * 10]:
        say(text, "ana")
        state = say(text.replace("My locker is 114", "Hello"), "bo")
    assert list(state) == ["messages"]
    assert "114" in say("What is my locker?", "ana")["messages"][-1].text
    assert "114" not in say("What is my locker?", "bo")["messages"][-1].text

    ana = {"configurable": {"thread_id": "ana"}}
    telling = [m for m in agent.get_state(ana).values["messages"] if "114" in m.text]
    agent.update_state(ana, {"messages": [RemoveMessage(id=m.id) for m in telling]})
    assert "114" not in say("What is my locker?", "ana")["messages"][-1].text


def test_a_models_summaries_are_recorded_as_such_and_not_streamed():
    [conversation] = statelab.load("short-ticket")
    play = statelab.playback(replace(conversation, probes=()))
    shipped = statelab.middleware("summary:300", summarizer=statelab.chat_model(script=["SUMMARY"] * 20))
    agent = statelab.record(
        create_agent(play.model, play.tools, middleware=[shipped], checkpointer=InMemorySaver()), "x"
    )

    async def streamed():
        return [
            chunk.text
            for turn in play.turns()
            async for chunk, _ in agent.astream(turn, THREAD, stream_mode="messages")
        ]

    assert "SUMMARY" not in "".join(asyncio.run(streamed()))
    assert statelab.growth("x")["summaries"].sum() > 0
    assert statelab.sql("select max(summary_tokens) as n from calls")["n"].item() > 0
