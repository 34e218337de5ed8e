"""What lesson 07 says of strategies, in a replay and in a real agent."""

import re

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import statelab

THREAD = {"configurable": {"thread_id": "alice"}}


def customer_first(history):
    turns = [at for at, message in enumerate(history) if message["role"] == "user"]
    start = turns[-2] if len(turns) > 2 else 0
    return [message for message in history[:start] if message["role"] == "user"] + history[start:]


def counting(history, memo, tools):
    return history[:], {"calls": memo.get("calls", 0) + 1}, 0


def desk(strategy, saver):
    model = statelab.chat_model(script=["Noted."])
    return create_agent(model, middleware=[statelab.middleware(strategy)], checkpointer=saver)


def test_prefix_caching_makes_full_cheaper_than_a_ledger_that_keeps_as_much():
    specs = ["full", "ledger:1000", "trim:4000", "compact:4000"]
    full, ledger, trim, compact = rows = list(statelab.compare("long-ticket", specs).itertuples())
    assert [(row.kept, round(row.bill, 2)) for row in rows] == [(12, 0.38), (12, 0.40), (4, 0.54), (9, 0.18)]
    assert full.tokens_sent > 10 * ledger.tokens_sent
    assert ledger.tokens_billed < full.tokens_billed
    assert max(trim.tokens_peak, compact.tokens_peak) < 4200


def test_a_bare_list_wins_on_visible_and_on_nothing_else():
    def bare_list(history):
        ids = sorted(set(re.findall(r"[\w-]*\d[\w-]*", str(history))))
        return [{"role": "user", "content": " ".join(ids)}, *[m for m in history if m["role"] == "user"][-1:]]

    table = statelab.compare(
        statelab.load("long-ticket")[0].messages, ["full", "trim:2000", "ledger:2000", bare_list]
    )
    assert table[["visible", "kept", "linked", "rules_kept"]].to_numpy().tolist() == [
        [37, 37, 6, 286],
        [18, 14, 0, 69],
        [33, 30, 3, 286],
        [34, 1, 0, 6],
    ]


def test_a_clock_defeats_the_cache_ahead_of_the_history_and_not_after_it():
    def clock(history):
        return {"role": "system", "content": f"The time is {9 + len(history) // 60}:{len(history) % 60:02}."}

    def time_first(history):
        return [clock(history), *history]

    def time_last(history):
        return [*history, clock(history)]

    first, last = statelab.compare("long-ticket", [time_first, time_last]).itertuples()
    assert first.tokens_sent == last.tokens_sent
    assert 9.5 < first.bill / last.bill < 10


def test_the_ledger_sends_a_correction_beside_the_old_address_and_leaves_the_messages_in_state():
    messages = list(statelab.load("long-ticket")[0].messages[:-1])
    agent = statelab.record(desk("ledger:500", InMemorySaver()), name="ledger")
    state = agent.invoke({"messages": messages}, THREAD)
    ledger = statelab.requests("ledger")["messages"].iloc[-1][1]["content"]
    assert re.search("12 Mill Lane.* Later: .*48 Harbour Road", ledger)
    assert len(state["messages"]) == len(messages) + 1


@pytest.mark.parametrize("strategy", [customer_first, "summary:300"])
def test_an_agent_sends_the_tokens_that_the_replay_predicts(strategy):
    [conversation] = statelab.load("short-ticket")
    full, predicted = statelab.compare(conversation, ["full", strategy])["tokens_sent"]
    play = statelab.playback(conversation)
    agent = create_agent(
        play.model,
        play.tools,
        system_prompt=play.system_prompt,
        middleware=[statelab.middleware(strategy)],
        checkpointer=InMemorySaver(),
    )
    agent = statelab.record(agent, name="played")
    for turn in play.turns():
        agent.invoke(turn, THREAD)
    assert statelab.growth("played")["sent_tokens"].sum() == predicted < full


def test_the_memo_belongs_to_the_thread_and_outlives_the_agent():
    saver, calls = InMemorySaver(), []
    for name in ["alice", "alice", "bob", "alice"]:
        agent, thread = desk(counting, saver), {"configurable": {"thread_id": name}}
        agent.invoke({"messages": [("user", "Hello.")]}, thread)
        calls.append(agent.get_state(thread).values["statelab_memo"]["memo"]["calls"])
    assert calls == [1, 2, 1, 3]
