"""Transcripts, replayed through a real create_agent."""

import asyncio
import json

import duckdb
import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver

import statelab
from statelab import StatelabError
from statelab.conversation import Conversation
from statelab.strategies.messages import calls_of, content_of, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


def said(role, content):
    return {"role": role, "content": content}


def calling(*ids):
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [tool_call(i, "f", '{"config": 1}') for i in ids],
    }


def result(id_, content):
    return {"role": "tool", "tool_call_id": id_, "content": content}


def gist(messages):
    """LangChain respells argument strings, so they are compared parsed."""
    return [
        (
            m["role"],
            content_of(m),
            [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls_of(m)],
        )
        for m in messages
    ]


def agent_for(play, name="x", run_id=None, **options):
    agent = create_agent(
        play.model, play.tools, system_prompt=play.system_prompt, checkpointer=InMemorySaver(), **options
    )
    return statelab.record(agent, name=name, run_id=run_id)


def assert_faithful(messages, calls):
    """Each assistant message was one call, which was sent all that came before it."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    assert [gist(sent) for sent in calls["messages"]] == [gist(messages[:at]) for at in replies]
    assert gist(calls["reply"]) == gist(messages[at] for at in replies)


USER, REPLY = said("user", "hello"), said("assistant", "hi")


@pytest.mark.parametrize(
    "messages",
    [
        [said("system", "Be kind."), USER, REPLY, USER],
        [USER, USER, REPLY, said("system", "Be brief now."), USER, REPLY],
        [USER, REPLY, said("assistant", "and another thing"), calling("a"), result("a", "1"), REPLY],
        [USER, calling("a"), result("a", "1"), calling("a"), result("a", "2"), REPLY],
        [USER, calling("a", "a", "b"), result("a", "1"), result("a", "2"), result("b", "3"), REPLY],
        [USER, calling("a"), result("a", "1"), USER, calling("b"), result("b", "2"), REPLY],
        [USER, calling("a"), result("a", "the end")],
        [USER, calling("a")],
    ],
)
def test_awkward_transcripts_play_faithfully_and_twice(messages):
    play = statelab.playback(Conversation("c", messages))
    for name in ("first", "second"):
        agent = agent_for(play, name)
        for turn in play.turns():
            agent.invoke(turn, THREAD)
        assert_faithful(messages, statelab.requests(name))


def test_a_greeting_joins_the_first_input_and_limit_counts_turns():
    play = statelab.playback(Conversation("c", [REPLY, USER, REPLY, REPLY, USER, REPLY]))
    agent = agent_for(play)
    for turn in play.turns(1):
        agent.invoke(turn, THREAD)
    assert statelab.growth("x")[["turn", "calls"]].to_numpy().tolist() == [[1, 2]]
    assert statelab.requests("x")["messages"][0] == [REPLY, USER]


def test_streaming_and_async():
    [conversation] = statelab.load("short-ticket")
    agent = agent_for(play := statelab.playback(conversation))

    async def main():
        for turn in play.turns():
            async for _ in agent.astream(turn, THREAD, stream_mode="messages"):
                pass

    asyncio.run(main())
    assert_faithful(conversation.messages, statelab.requests("x"))


def test_an_invalid_request_is_refused_as_a_provider_would():
    behead = wrap_model_call(
        lambda request, handler: handler(request.override(messages=request.messages[-1:]))
    )
    play = statelab.playback(Conversation("c", [USER, calling("a"), result("a", "1"), REPLY]))
    with pytest.raises(openai.BadRequestError, match="must answer a preceding"):
        agent_for(play, middleware=[behead]).invoke(next(play.turns()), THREAD)


def test_misuse_is_explained():
    conversations = statelab.load("short-ticket")
    with pytest.raises(StatelabError, match=r"\[0\]"):
        statelab.playback(conversations)
    with pytest.raises(StatelabError, match="inside the loop"):
        list(statelab.playback(conversations[0]).turns())
    with pytest.raises(StatelabError, match="nothing can be played"):
        statelab.playback(Conversation("c", [USER]))
    with pytest.raises(StatelabError, match="answers no call"):
        statelab.playback(Conversation("c", [USER, REPLY, result("a", "1")]))


@pytest.mark.parametrize("every", [20, pytest.param(1, marks=pytest.mark.slow)])
def test_tau_bench_with_and_without_summaries(every, public, home):
    runs = statelab.load(public("tau-bench/gpt-4o-airline.json"))[::every]
    summarizer = SummarizationMiddleware(
        statelab.chat_model(), trigger=("tokens", 1500), keep=("messages", 4)
    )
    for run in runs:
        play = statelab.playback(run)
        for name, middleware in {"full": [], "summarized": [summarizer]}.items():
            agent = agent_for(play, name, run_id=f"{name}-run", middleware=middleware)
            for turn in play.turns():
                agent.invoke(turn, {"configurable": {"thread_id": run.id}})

    sent = statelab.requests("full")
    for run in runs:
        assert_faithful(run.messages, sent[sent["thread_id"] == run.id])
    with duckdb.connect(home / "runs.duckdb") as db:
        query = "select sum(calls), sum(sent_tokens), sum(summaries) from growth group by run order by run"
        full, summarized = db.execute(query).fetchall()
    assert full[0] == summarized[0] == sum(m["role"] == "assistant" for run in runs for m in run.messages)
    assert summarized[1] < full[1]
    assert full[2] == 0 < summarized[2]
    figure = statelab.plot_growth("full", "summarized")
    assert len(figure.axes[1].lines) >= 2 * len(runs)
    assert figure.png().startswith(b"\x89PNG")
