"""Faults in who used a thread and when: each is made, found, mended as advised, and gone."""

import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, nullcontext

import pytest
from agno.tools import tool
from diagnosed import (
    APPROVE,
    REFUND,
    Caller,
    agno_desk,
    agno_model,
    approval,
    at_once,
    desk,
    found,
    meeting,
    outsider,
    refund_order,
    talk,
    thread,
    user,
    why,
)
from langchain.agents import AgentState
from langgraph.types import Command, interrupt

import statelab
from statelab.cli import main
from statelab.endpoint.script import Script

KEY = "hunter2-correct-horse"


@pytest.mark.parametrize("way", ["pause", "error", "earlier checkpoint"])
def test_a_tool_runs_again(way):
    paid, runs = {}, []

    def refund_order(order_id: str) -> str:
        """Refund an order."""
        runs.append(order_id)
        paid[order_id] = 40  # keyed on the order, as advised
        if way == "pause":
            interrupt("Send a receipt?")
        if way == "error" and len(runs) == 1:
            raise TimeoutError
        return "Refunded."

    agent = desk([REFUND, "Done."] * 2, tools=[refund_order])
    with pytest.raises(TimeoutError) if way == "error" else nullcontext():
        talk(agent, "Refund ORD-9001.")
    before_the_model = list(agent.get_state_history(thread()))[-2].config
    config = before_the_model if way == "earlier checkpoint" else thread()
    agent.invoke(Command(resume=True) if way == "pause" else None, config)
    assert (len(runs), len(paid)) == (2, 1)
    assert found() == [("replayed-tool", "warning", "thread 1, turn 1")]
    assert way in why("replayed-tool")


WORKER = '''
import sqlite3, sys, psutil, statelab
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

bank = sqlite3.connect("bank.db", isolation_level=None, check_same_thread=False)
bank.execute("create table if not exists payments (key unique)")
dies = sys.argv[1] == "die"

def refund_order(order_id: str) -> str:
    """Refund an order."""
    bank.execute("insert or ignore into payments values (?), (null)", [order_id])
    if dies:
        psutil.Process().kill()
    return "Refunded."

script = [{"name": "refund_order", "args": {"order_id": "ORD-9001"}}] if dies else ["Done."]
with SqliteSaver.from_conn_string("threads.db") as saver:
    agent = create_agent(statelab.chat_model(script), [refund_order], checkpointer=saver)
    agent = statelab.record(agent, run_id="shared")
    agent.invoke({"messages": "Refund it."} if dies else None, {"configurable": {"thread_id": "1"}}, durability="sync")
'''


@pytest.mark.slow  # two processes, each of which imports LangChain
def test_a_tool_runs_again_after_its_process_is_killed(tmp_path):
    ends = [
        subprocess.run([sys.executable, "-c", WORKER, act], cwd=tmp_path).returncode for act in ("die", "go")
    ]
    assert ends[0] != 0 == ends[1]
    with closing(sqlite3.connect(tmp_path / "bank.db")) as bank:
        [(unkeyed, keyed)] = bank.execute("select count(*) - count(key), count(key) from payments")
    assert (unkeyed, keyed) == (2, 1)
    assert found() == [("replayed-tool", "warning", "thread 1, turn 1")]
    assert "crash" in why("replayed-tool")


def test_agno_runs_a_tool_again_when_a_failed_run_is_retried():
    agent = agno_desk([REFUND], tools=[refund_order])  # the model fails once the tool has run
    agent.run("Refund ORD-9001.")
    agent.model = agno_model([REFUND, "Done."])
    agent.run("Refund ORD-9001.")
    assert found() == [
        ("failed-call", "warning", "thread 1, turn 1"),
        ("replayed-tool", "warning", "thread 1, turn 2"),
    ]


@pytest.mark.parametrize(
    ("context", "severity", "said"),
    [
        (None, "error", "“user_id”"),
        (Caller("bob", "en"), "error", "“bob”"),
        (Caller("alice"), "warning", "“locale”"),
        (Caller("alice", "en"), None, None),
    ],
)
def test_a_resume_needs_the_owners_context(context, severity, said):
    agent = desk([REFUND, "Done."], approval(), context_schema=Caller)
    talk(agent, "Refund ORD-9001.", context=Caller("alice", "en"))
    agent.invoke(APPROVE, thread(), context=context)
    assert found() == ([("missing-context", severity, "thread 1, turn 1")] if severity else [])
    assert not said or said in why("missing-context")


def test_the_same_fault_twice_in_a_turn_is_listed_once():
    another = REFUND | {"args": {"order_id": "ORD-9002"}}
    agent = desk([REFUND, another, "Done."], approval(), context_schema=Caller)
    talk(agent, "Refund ORD-9001 and ORD-9002.", context=Caller("alice"))
    agent.invoke(APPROVE, thread())
    agent.invoke(APPROVE, thread())
    assert found() == [("missing-context", "error", "thread 1, turn 1")]
    assert why("missing-context").endswith("This happened 2 times.")


def test_a_manager_may_resume_if_the_state_names_the_owner():
    class State(AgentState):
        customer: str

    agent = desk([REFUND, "Done."], approval(), state_schema=State)
    agent.invoke({"messages": "Refund ORD-9001.", "customer": "alice"}, thread(), context=Caller("alice"))
    agent.invoke(APPROVE, thread(), context=Caller("manager"))
    assert found() == [("missing-context", "note", "thread 1, turn 1")]
    assert "state" in why("missing-context")


@pytest.mark.parametrize("again", [None, {"shop": "north"}])
def test_agno_needs_its_dependencies_again(again):
    agent = agno_desk([REFUND, "Done."], tools=[tool(requires_confirmation=True)(refund_order)])
    paused = agent.run("Refund ORD-9001.", user_id="alice", dependencies={"shop": "north"})
    paused.requirements[0].confirm()
    agent.continue_run(paused, dependencies=again)
    assert found() == ([] if again else [("missing-context", "error", "thread 1, turn 1")])


def by_context():
    agent = desk()
    return lambda name, id_: talk(agent, "Hello.", config=thread(id_), context=Caller(name))


def by_config():
    agent = desk()
    return lambda name, id_: talk(agent, "Hello.", config=thread(id_, user_id=name))


def by_a_field_of_ones_own():
    agent = desk(user_field="login.name")
    return lambda name, id_: talk(agent, "Hello.", config=thread(id_), context={"login": {"name": name}})


def by_agno():
    agent = agno_desk()
    return lambda name, id_: agent.run("Hello.", session_id=id_, user_id=name)


def by_header():
    send = outsider()
    return lambda name, id_: send([user("Hello.")], id_, name)


@pytest.mark.parametrize("way", [by_context, by_config, by_a_field_of_ones_own, by_agno, by_header])
def test_two_users_share_a_thread_unless_its_id_has_the_user(way):
    greet = way()
    for name in ("alice", "bob", "alice"):
        greet(name, "1")
        greet(name, f"{name}:1")
    assert found() == [("shared-thread", "error", "thread 1, turn 2")]
    assert "“bob”" in why("shared-thread")


@pytest.mark.parametrize(("durability", "earlier"), [("sync", 1), ("async", 0), ("exit", 1)])
def test_two_turns_at_once_fork_a_thread(durability, earlier):
    agent = desk(None, meeting(), tools=[])
    for _ in range(earlier):
        talk(agent, "Hello.")
    at_once(lambda text: talk(agent, text, durability=durability), "Both: one.", "Both: two.")
    table = statelab.diagnose("run")
    assert table[["code", "severity"]].to_numpy().tolist() == [["forked-thread", "error"]]
    requests = statelab.requests("run")
    lost = requests[requests["turn"] == table["turn"][0]]["messages"].item()[-1]["content"]
    assert agent.get_state(thread()).values["messages"][-2].text != lost
    assert f"Turn {table['turn'][0]}" in why("forked-thread")


def test_under_a_lock_they_do_not():
    agent, lock = desk(tools=[]), threading.Lock()

    def turn(text):
        with lock:
            talk(agent, text)

    at_once(turn, "One.", "Two.", "Three.")
    assert found() == []


def test_two_approvals_at_once_fork_a_thread():
    barrier = threading.Barrier(2)

    def refund_order(order_id: str) -> str:
        """Refund an order."""
        return f"Refund {barrier.wait(20)}."

    agent = desk([REFUND, "Done.", "Done."], approval(), tools=[refund_order])
    talk(agent, "Refund ORD-9001.")
    at_once(lambda resume: agent.invoke(resume, thread()), APPROVE, APPROVE)
    assert found() == [("forked-thread", "error", "thread 1, turn 1")]
    assert "1 and 1" not in why("forked-thread")


@pytest.mark.parametrize("guard", [False, True])
def test_a_race_is_seen_at_the_endpoint_but_a_guard_beside_the_agent_is_none(monkeypatch, guard):
    barrier, answer = threading.Barrier(2), Script.__call__

    def slowly(self, request):
        if request["messages"][-1]["content"].startswith("Both"):
            barrier.wait(20)
        return answer(self, request)

    monkeypatch.setattr(Script, "__call__", slowly)
    send, prompt = outsider(["Noted."] * 3), {"role": "system", "content": "You run a support desk."}
    other = {"role": "system", "content": "Is this abuse?"} if guard else prompt
    reply, _ = at_once(send, [prompt, user("Both: one.")], [other, user("Both: two.")])
    send([prompt, user("Both: one."), reply, user("Bye.")])
    assert [row[:2] for row in found()] == ([] if guard else [("forked-thread", "warning")])


def test_a_key_in_the_config_is_saved_and_never_printed(capsys):
    agent = desk()
    talk(agent, "Hello.", "Bye.", config=thread(api_key=KEY))
    assert agent.get_state(thread()).metadata["api_key"] == KEY
    assert found() == [("secret-in-checkpoint", "error", "thread 1, turn 1")]
    assert main(["diagnose", "run"]) == main(["diagnose", "run", "--json"]) == 0
    printed = capsys.readouterr().out + statelab.diagnose("run")._repr_html_()
    assert "api_key" in printed and KEY not in printed


@pytest.mark.parametrize("unset", ["", None])
def test_a_key_that_is_not_set_is_no_secret(unset):
    talk(desk(), "Hello.", config=thread(api_key=unset))
    assert found() == []


def test_a_key_in_the_context_or_with_no_checkpointer_is_not():
    talk(desk(), "Hello.", context={"api_key": KEY})
    assert found() == []
    talk(desk(checkpointer=None), "Hello.", config=thread(api_key=KEY))
    assert found() == []


@pytest.mark.parametrize("place", ["metadata", "dependencies"])
def test_agno_saves_a_key_in_metadata_and_not_in_dependencies(place):
    agent = agno_desk()
    agent.run("Hello.", **{place: {"api_key": KEY}})
    saved = KEY in json.dumps(agent.get_session("1").to_dict(), default=str)
    assert saved == (place == "metadata")
    assert found() == [("secret-in-checkpoint", "error", "thread 1, turn 1")] * saved
