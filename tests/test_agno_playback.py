"""Transcripts played through a real Agno Agent, and the strategies that must send what it sends."""

import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from test_playback import REPLY, USER, calling, gist, result, said
from test_record import recorder_faults_fail  # noqa: F401

import statelab
from statelab.conversation import Conversation

ODD = [
    [said("system", "Be kind."), USER, REPLY, USER],
    [said("assistant", "Welcome."), USER, USER, REPLY, USER, REPLY, USER, REPLY],
    [USER, REPLY, said("assistant", "and another thing"), USER, REPLY],
    [USER, calling("a"), result("a", ""), calling("a"), result("a", "2"), REPLY],
    [USER, calling("a", "a", "b"), result("a", "1"), result("a", "2"), result("b", "3"), REPLY],
    [USER, calling("a"), result("a", "1"), USER, calling("b"), result("b", "2"), REPLY, USER, REPLY],
    [USER, calling("a"), result("a", "the end")],
]


def played(conversation, runs=1000, stream=False, **settings):
    play = statelab.playback(conversation, framework="agno")
    settings |= {"add_history_to_context": True, "num_history_runs": runs, "telemetry": False}
    agent = Agent(
        model=play.model, tools=play.tools, instructions=play.system_prompt, db=InMemoryDb(), **settings
    )
    agent = statelab.record(agent)
    for turn in play.turns():
        output = agent.run(turn, session_id="s", stream=stream, stream_events=stream)
        assert list(output)[-1].event == "RunCompleted" if stream else output.status == "COMPLETED"
    return statelab.requests("run")


def spoken(messages):
    return gist(m for m in messages if m["role"] not in ("system", "developer"))


def assert_faithful(conversation, calls):
    messages = conversation.messages
    first = next(at for at, message in enumerate(messages) if message["role"] == "user")
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant" and at > first]
    assert [spoken(sent) for sent in calls.messages] == [spoken(messages[:at]) for at in replies]
    assert gist(calls.reply) == gist(messages[at] for at in replies)


@pytest.fixture
def tau(public):
    return statelab.load(public("tau-bench/gpt-4o-airline.json"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("messages", ODD)
def test_each_reply_is_one_call_that_is_sent_all_before_it(messages, stream):
    conversation = Conversation("odd", messages)
    assert_faithful(conversation, played(conversation, stream=stream))


def test_a_second_reply_in_a_row_starts_no_turn():
    played(Conversation("odd", ODD[2]))
    assert statelab.growth("run").calls.tolist() == [2, 1]


def test_a_sample_of_tau_bench_replays(tau):
    for conversation in tau[::40]:
        calls = played(conversation)
        assert_faithful(conversation, calls)
        assert calls.messages[0][0]["content"].strip() == conversation.messages[0]["content"].strip()


def test_the_summarizer_and_the_memory_manager_take_no_reply_from_the_transcript():
    conversation = Conversation("odd", ODD[5])
    played(conversation, enable_session_summaries=True, update_memory_on_run=True)
    own = statelab.sql("select call_id from calls where node = 'model'").call_id
    calls = statelab.requests("run")
    assert_faithful(conversation, calls[calls.call_id.isin(own)])
    assert statelab.growth("run").summaries.tolist() == [1, 1, 1]


def test_an_unknown_framework_is_refused():
    with pytest.raises(statelab.StatelabError, match="'langgraph' or 'agno'"):
        statelab.playback(Conversation("odd", ODD[0]), framework="crew")


@pytest.mark.parametrize("runs", [1, 3])
def test_agno_history_sends_what_a_real_agent_sends(runs, tau):
    for conversation in [tau[3], *(Conversation("odd", messages) for messages in ODD[2:])]:
        [row] = statelab.compare(conversation, f"agno-history:{runs}").itertuples()
        calls = played(conversation, runs)
        assert (row.calls, row.tokens_sent, row.tokens_peak) == (
            len(calls),
            calls.tokens.sum(),
            calls.tokens.max(),
        )
        assert (row.invalid, row.tokens_overhead) == (0, 0)


def test_agno_summary_sends_and_spends_what_a_real_agent_does(tau):
    [conversation] = statelab.load("long-ticket")
    for each in (tau[3], conversation):
        table = statelab.compare(each, ["agno-summary:2", "agno-history:2", "trim:500"])
        played(each, 2, enable_session_summaries=True)
        growth = statelab.growth("run")
        # The replay counts the summary as a message of its own, where Agno joins it to the instructions.
        assert abs(table.tokens_sent[0] - growth.sent_tokens.sum()) <= table.calls[0]
        assert table.tokens_overhead[0] == growth.summary_tokens[:-1].sum() > 0
    visible = statelab.kept(conversation, "run").query("needed").visible.sum()
    assert table.kept[0] == visible > table.kept[1]
    assert statelab.plot_tradeoff(table).axes and statelab.plot_kept(conversation, "run").axes
    assert statelab.plot_growth("run").axes


@pytest.mark.parametrize("kind", ["function", "model"])
def test_agno_summary_takes_a_summarizer(kind):
    messages = [said("user", "I am Alice."), REPLY, USER, REPLY, USER, calling("a"), result("a", "1"), REPLY]
    summarizer = str.upper if kind == "function" else statelab.chat_model(["Alice."] * 2)
    table = statelab.compare(
        Conversation("c", messages), ["agno-summary:1", "agno-history:1"], summarizer=summarizer
    )
    assert table.tokens_overhead[0] > 0
    assert table.tokens_sent[0] > table.tokens_sent[1]
