"""Each advice's own code is executed, the conversation is had again, and the finding goes with no new one."""

import json
import operator
import threading
from contextlib import nullcontext, suppress
from itertools import count
from typing import Annotated

import openai
import pytest
from agno.agent import Agent
from agno.compaction import Compaction
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import SqliteDb
from agno.tools import tool
from diagnosed import (
    APPROVE,
    FILLER,
    LOOKUP,
    REFUND,
    Caller,
    Fix,
    agno_desk,
    agno_model,
    approval,
    at_once,
    desk,
    found,
    lookup_order,
    meeting,
    outsider,
    refund_order,
    sending,
    talk,
    thread,
    user,
)
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, dynamic_prompt
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from typing_extensions import TypedDict

import statelab
from statelab.endpoint.script import Script

LONG = [text * 12 for text in FILLER]
ASKS_AGAIN = ["My order is ORD-9001.", *LONG[:6], "What is my order?"]
SHORT = ["My order is ORD-9001.", *FILLER[:2], "What is my order?"]
ASKED, ANSWERED = ["Where is ORD-9001?", *FILLER[:3]], [LOOKUP, *["Noted."] * 4]
SCANS = " ".join(f"Scan {n} at the depot." for n in range(200))
NOTED = ["Noted."] * 60


def scans(order_id: str) -> str:
    """Look up an order."""
    return SCANS


scans.__name__ = "lookup_order"


def graph(node, state=MessagesState, name="reply", **options):
    made = StateGraph(state).add_node(name, node).set_entry_point(name)
    return statelab.record(made.compile(**{"checkpointer": InMemorySaver()} | options))


def chat(texts, choose, script=None, result="Shipped.", prompt=None):
    """A client that keeps the whole conversation, and sends what `choose` makes of it."""
    send, messages = outsider(script), []
    for text in texts:
        messages.append(user(text))
        with suppress(openai.BadRequestError):
            while True:
                messages.append(
                    send(choose([*([{"role": "system", "content": prompt()}] if prompt else []), *messages]))
                )
                if not (calls := messages[-1].get("tool_calls")):
                    break
                messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})
    return messages


def requesting(fix):
    return lambda messages: fix.run(messages=messages, tools=[])["request"]


def runs(agent, texts, session="1"):
    for text in texts:
        agent.run(text, session_id=session)


def sqlite(tmp_path):
    return SqliteDb(db_file=str(tmp_path / "agno.db"))


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    """Agno's compaction would download a vocabulary. Without one, it counts characters."""
    monkeypatch.setattr("agno.utils.tokens._select_tokenizer", lambda model_id: ("none", None))


# lost-fact


def summarizer():
    model = statelab.chat_model(["Some parcels were damaged."] * 20)
    return SummarizationMiddleware(model, trigger=("messages", 6), keep=("messages", 2))


@pytest.mark.parametrize("cause", ["trim", "summary"])
def test_a_fact_that_was_cut_or_summarized(cause):
    agent = desk(None, statelab.middleware("trim:400") if cause == "trim" else summarizer(), tools=[])
    talk(agent, *ASKS_AGAIN)
    fix = Fix("lost-fact")
    assert "at turn 4, " in fix.why and "compact:" in fix.code
    assert ("SummarizationMiddleware" in fix.text) == ("DeltaChannel" in fix.code) == (cause == "summary")
    state = talk(
        fix.agent(agent=agent, model=statelab.chat_model(), tools=[]), *ASKS_AGAIN, config=thread("2")
    )
    assert "ORD-9001" in state["messages"][-1].text
    fix.assert_it_worked()


def test_the_budget_rises_until_it_keeps_the_fact():
    lockers = [" ".join(f"Locker {n}{m} has parcel PK-{n}{m}00." for m in range(10)) for n in range(1, 20)]
    texts = [*lockers, "Which parcel does locker 24 have?"]
    agent = desk(NOTED, statelab.middleware("last:1"), tools=[])
    talk(agent, *texts)
    fix = Fix("lost-fact")
    assert "simulation" in fix.text and "compact:1000" not in fix.code
    talk(fix.agent(agent=agent, model=statelab.chat_model(NOTED), tools=[]), *texts, config=thread("2"))
    fix.assert_it_worked()


def test_a_window_that_also_hid_a_large_result():
    texts, script = [*ASKED[:1], "My seat is 12C.", *FILLER[:2], "What is my seat?"], [*ANSWERED, "Noted."]
    agent = desk(script, statelab.middleware("last:1"), tools=[scans])
    talk(agent, *texts)
    fix = Fix("lost-fact")
    assert "offload:450+compact:" in fix.code
    talk(fix.agent(agent=agent, model=statelab.chat_model(script), tools=[scans]), *texts, config=thread("2"))
    fix.assert_it_worked()


@pytest.mark.parametrize(("texts", "config"), [(SHORT, None), (ASKS_AGAIN, thread())])
def test_with_no_checkpointer(texts, config):
    agent = desk(checkpointer=None, tools=[])
    for text in texts:
        agent.invoke({"messages": text}, config)
    fix = Fix("lost-fact")
    assert "InMemorySaver()" in fix.code and "statelab" not in fix.code
    names = fix.run(agent=agent, config=config)
    talk(statelab.record(names["agent"]), *texts, config=names["config"])
    fix.assert_it_worked()


def test_a_window_in_a_node_of_ones_own():
    model = statelab.chat_model()
    talk(graph(lambda state: {"messages": model.invoke(state["messages"][-3:])}), *ASKS_AGAIN)
    fix = Fix("lost-fact")
    talk(graph(lambda state: {"messages": model.invoke(requesting(fix)(state["messages"]))}), *ASKS_AGAIN)
    fix.assert_it_worked()


def test_a_clients_window():
    chat(ASKS_AGAIN, lambda messages: messages[-3:])
    fix = Fix("lost-fact")
    assert "at turn 3, " in fix.why
    assert "ORD-9001" in chat(ASKS_AGAIN, requesting(fix))[-1]["content"]
    fix.assert_it_worked()


def test_a_value_that_the_user_had_to_give_again():
    texts = ["The order is ORD-9001.", *FILLER[:2], "Go ahead.", "I told you: ORD-9001."]
    script = [*NOTED[:3], "Which order is it?", "Done."]
    chat(texts, lambda messages: messages, script)
    assert found() == []
    chat(texts, lambda messages: messages[-3:], script)
    fix = Fix("lost-fact")
    assert "a second time" in fix.why
    chat(texts, requesting(fix), script)
    fix.assert_it_worked()


def test_a_lost_thread_gets_no_strategy():
    agent = desk(tools=[])
    talk(agent, SHORT[0])
    agent.checkpointer.delete_thread("1")
    talk(agent, SHORT[-1])
    fix = Fix("lost-fact")
    assert "no strategy can send it" in fix.text and not fix.code


@pytest.mark.parametrize(
    "settings",
    [{"num_history_runs": 1}, {"num_history_messages": 2}, {"add_history_to_context": False}, {"db": None}],
)
def test_agnos_history_settings(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = agno_desk(**settings)
    runs(agent, SHORT)
    fix = Fix("lost-fact")
    assert "= 3, None" in fix.code and "middleware" not in fix.code + fix.text
    runs(fix.agent(agent=agent), SHORT, "2")
    fix.assert_it_worked()


def test_agnos_compaction(tmp_path):
    model = agno_model(["Some parcels were damaged."] * 20)
    agent = agno_desk(
        NOTED,
        db=sqlite(tmp_path),
        compaction=Compaction(model=model, compact_at_tokens=600, uncompacted_runs=1),
    )
    runs(agent, ASKS_AGAIN)
    fix = Fix("lost-fact")
    runs(fix.agent(agent=agent), ASKS_AGAIN, "2")
    fix.assert_it_worked()


def test_a_paused_agno_run_is_not_blamed_on_the_window():
    agent = agno_desk([REFUND, "Which?"], tools=[tool(requires_confirmation=True)(refund_order)])
    runs(agent, [SHORT[0], SHORT[-1]])
    fix = Fix("lost-fact")
    assert "continue_run" in fix.text and not fix.code


# oversized-tool-result


def test_a_large_result_in_langchain():
    agent = desk(ANSWERED, tools=[scans])
    talk(agent, *ASKED)
    fix = Fix("oversized-tool-result")
    assert "“lookup_order”" in fix.why
    talk(
        fix.agent(agent=agent, model=statelab.chat_model(ANSWERED), tools=[scans]), *ASKED, config=thread("2")
    )
    fix.assert_it_worked()


@pytest.mark.parametrize("database", [sqlite, lambda _: InMemoryDb()])
def test_a_large_result_in_agno(database, tmp_path):
    agent = agno_desk(ANSWERED * 2, tools=[scans], db=database(tmp_path))
    runs(agent, ASKED)
    fix = Fix("oversized-tool-result")
    runs(fix.agent(agent=agent), ASKED, "2")
    fix.assert_it_worked()


def test_a_large_result_in_a_transcript():
    messages = chat(ASKED, lambda messages: messages, ANSWERED, SCANS)
    fix = Fix("oversized-tool-result", messages)
    names = fix.run(messages=messages, tools=[])
    handle = names["request"][2]["content"].split()[-1].strip(".]")
    assert "Scan 150" in names["read_result"](handle=handle, find="Scan 150")
    assert [each["function"]["name"] for each in names["request_tools"]] == ["read_result"]
    chat(ASKED, requesting(fix), ANSWERED, SCANS)
    fix.assert_it_worked()


# unstable-prefix


def clock():
    minutes = count(10)
    return lambda: f"You run a support desk. The time is 09:{next(minutes)}. Be brief."


@pytest.mark.slow  # many turns
@pytest.mark.parametrize(("timed", "window"), [(True, False), (False, True), (True, True)])
def test_a_moving_start_in_langchain(timed, window):
    now = clock()
    prompt = [dynamic_prompt(lambda request: now())] * timed
    agent = desk(NOTED, *prompt, *[statelab.middleware("last:5")] * window, tools=[])
    talk(agent, *LONG[:10])
    fix = Fix("unstable-prefix")
    agent = fix.agent(agent=agent, model=statelab.chat_model(NOTED), tools=[], middleware=prompt)
    talk(agent, *LONG[:10], config=thread("2"))
    fix.assert_it_worked()
    last = statelab.requests("run")["messages"].iloc[-1]
    assert len(last) < 20 or not window
    if timed:
        assert [last[0]["content"], last[-1]["content"]] == [
            "You run a support desk. Be brief.",
            "The time is 09:29. ",
        ]


@pytest.mark.parametrize(("timed", "window"), [(True, 99), (False, 5), (True, 5)])
def test_a_moving_start_in_a_client(timed, window):
    prompt = clock() if timed else lambda: "You run a support desk."
    chat(LONG[:10], lambda messages: [messages[0], *messages[1:][-window:]], NOTED, prompt=prompt)
    fix = Fix("unstable-prefix")
    chat(LONG[:10], requesting(fix), NOTED, prompt=prompt)
    fix.assert_it_worked()


def test_a_moving_prompt_in_a_node_of_ones_own():
    model, now = statelab.chat_model(NOTED), clock()

    def replying(choose):
        return graph(
            lambda state: {"messages": model.invoke(choose([SystemMessage(now()), *state["messages"]]))}
        )

    talk(replying(list), *FILLER[:5])
    fix = Fix("unstable-prefix")
    talk(replying(requesting(fix)), *FILLER[:5])
    fix.assert_it_worked()


@pytest.mark.slow  # many turns
@pytest.mark.parametrize(
    "settings",
    [
        {"num_history_runs": 2},
        {"add_datetime_to_context": True},
        {"enable_session_summaries": True, "num_history_runs": 50},
    ],
)
def test_a_moving_start_in_agno(settings, tmp_path):
    agent = agno_desk(db=sqlite(tmp_path), **settings)
    texts = [f"Parcel PK-{n}00 is late. {text}" for n, text in enumerate(LONG[:10])]
    runs(agent, texts)
    fix = Fix("unstable-prefix")
    runs(fix.agent(agent=agent), texts, "2")
    assert statelab.growth("run")["summaries"].any() == ("Compaction" in fix.code)
    fix.assert_it_worked()


# orphan-tool-result and unanswered-tool-call

LOOKS_UP, REPLIES = ["Where is ORD-9001?", "Good."], [LOOKUP, "Shipped.", "Bye."]
CUTS = {
    "orphan-tool-result": lambda messages: messages[-3:],
    "unanswered-tool-call": lambda messages: messages[:2] + messages[3:] if len(messages) > 3 else messages,
}


@pytest.mark.parametrize("code", CUTS)
def test_a_cut_between_a_call_and_its_result(code):
    agent = desk(REPLIES, sending(CUTS[code]))
    with pytest.raises(openai.BadRequestError):
        talk(agent, *LOOKS_UP)
    fix = Fix(code)
    agent = fix.agent(agent=agent, model=statelab.chat_model(REPLIES), tools=[lookup_order])
    talk(agent, *LOOKS_UP, config=thread("2"))
    fix.assert_it_worked()
    chat(LOOKS_UP, CUTS[code], REPLIES)
    fix = Fix(code)
    assert "compact:" in fix.code and chat(LOOKS_UP, requesting(fix), REPLIES)[-1]["content"] == "Bye."
    fix.assert_it_worked()


@pytest.mark.parametrize("code", CUTS)
@pytest.mark.parametrize("way", ["transcript", "langchain", "agno"])
def test_a_history_that_was_saved_damaged(code, way):
    whole = [{"content": ""} | message for message in chat(LOOKS_UP, list, REPLIES)[:-1]]
    damaged = [whole[0], *whole[2:]] if code == "orphan-tool-result" else [*whole[:2], *whole[3:]]
    if way == "transcript":
        fix = Fix(code, damaged)
        outsider()(requesting(fix)(damaged))
    elif way == "langchain":
        agent = desk(checkpointer=None)
        with pytest.raises(openai.BadRequestError):
            talk(agent, damaged)
        fix = Fix(code)
        talk(fix.agent(agent=agent, model=statelab.chat_model(), tools=[]), damaged)
    else:
        agent = Agent(model=agno_model(), telemetry=False)
        statelab.record(agent).run(damaged)
        fix = Fix(code)
        assert fix.agent(agent=agent).run(damaged).status == "COMPLETED"
    fix.assert_it_worked()


def test_a_new_message_during_a_pause():
    texts = ["Refund ORD-9001.", "Are you there?"]
    with pytest.raises(openai.BadRequestError):
        talk(desk([REFUND, "Yes."], approval()), *texts)
    fix, agent = Fix("unanswered-tool-call"), desk([REFUND, "Yes."], approval())
    for text in texts:
        fix.run(agent=agent, config=thread(), messages=[user(text)])
    assert agent.get_state(thread()).values["messages"][-1].text == "Yes."
    fix.assert_it_worked()


# duplicated-history


def resending(send):
    history = []
    for text in FILLER[:3]:
        history.append(user(text))
        send(list(history))
        history.append({"role": "assistant", "content": "Noted."})


def test_a_client_that_resends_to_langgraph():
    agent = desk(NOTED)
    resending(lambda messages: talk(agent, messages))
    fix, agent = Fix("duplicated-history"), desk(NOTED)
    resending(lambda messages: fix.run(agent=agent, config=thread(), messages=messages))
    assert len(agent.get_state(thread()).values["messages"]) == 6
    fix.assert_it_worked()


def test_a_client_that_resends_to_agno():
    resending(agno_desk(NOTED).run)
    fix, agent = Fix("duplicated-history"), agno_desk(NOTED)
    resending(lambda messages: fix.run(agent=agent, session_id="1", messages=messages))
    assert len(statelab.requests("run")["messages"].iloc[-1]) == 5
    fix.assert_it_worked()


def test_a_client_that_resends_to_any_server():
    def serve(take):
        send, history = outsider(NOTED), []
        resending(lambda messages: (take(history, messages), history.append(send(history))))

    serve(list.extend)
    fix = Fix("duplicated-history")
    serve(lambda history, messages: fix.run(history=history, messages=messages))
    fix.assert_it_worked()


class Appending(TypedDict):
    messages: Annotated[list, operator.add]
    notes: Annotated[list, operator.add]


@pytest.mark.parametrize("way", ["node", "subgraph", "field"])
def test_a_node_that_returns_the_whole_list(way):
    model, name, notes = statelab.chat_model(NOTED), 'it\'s "odd"\\', count()

    def reply(state):
        messages = [*state["messages"] * (way == "node"), model.invoke(state["messages"])]
        return {"messages": messages, "notes": [*state["notes"], next(notes)] * (way == "field")}

    node = (
        StateGraph(Appending).add_node(reply).set_entry_point("reply").compile()
        if way == "subgraph"
        else reply
    )
    agent, inputs = graph(node, Appending, name), [[("user", text)] for text in FILLER[:4]]
    talk(agent, *inputs)
    fix = Fix("duplicated-history")
    assert f"The node “{name}”" in fix.why and "client" not in fix.why + fix.text
    state = talk(fix.agent(agent=agent), *inputs, config=thread("2"))
    assert (len(state["messages"]), len(state["notes"])) == (8, 4 * (way == "field"))
    fix.assert_it_worked()


# unread-history


def test_a_summarizer_that_is_not_shown_everything():
    texts = [f"Box {n}: " + f"box{n} was torn and wet. " * 300 for n in range(5)]
    summary = SummarizationMiddleware(statelab.chat_model(), trigger=("messages", 7), keep=("messages", 2))
    agent = desk(NOTED, summary, tools=[])
    talk(agent, *texts)
    fix = Fix("unread-history")
    talk(fix.agent(agent=agent, model=statelab.chat_model(NOTED), tools=[]), *texts, config=thread("2"))
    assert statelab.growth("run")["summaries"].sum()
    fix.assert_it_worked()


# Users, races and replays


def test_a_shared_thread_in_langgraph():
    def greet(config_of):
        agent = desk()
        for name in ("alice", "bob"):
            talk(agent, "Hello.", config=config_of(name), context=Caller(name))

    greet(lambda name: thread())
    fix = Fix("shared-thread")
    greet(lambda name: fix.run(config=thread(), user_id=name)["config"])
    fix.assert_it_worked()


@pytest.mark.parametrize("id_name", ["session_id", "thread_id"])
def test_a_shared_thread_in_agno_and_at_the_endpoint(id_name):
    def greet(id_of):
        agent, send = (agno_desk(), None) if id_name == "session_id" else (None, outsider())
        for name in ("alice", "bob"):
            agent.run("Hi.", session_id=id_of(name), user_id=name) if agent else send(
                [user("Hi.")], id_of(name), name
            )

    greet(lambda name: "1")
    fix = Fix("shared-thread")
    greet(lambda name: fix.run(user_id=name, **{id_name: "1"})[id_name])
    fix.assert_it_worked()


def test_a_resume_without_context():
    def paused():
        agent = desk([REFUND, "Done."], approval(), context_schema=Caller)
        talk(agent, "Refund ORD-9001.", context=Caller("alice"))
        return agent

    paused().invoke(APPROVE, thread())
    fix = Fix("missing-context")
    fix.run(agent=paused(), resume=APPROVE, config=thread(), context=Caller("alice"))
    assert len(statelab.sql("select 1 from tool_calls")) == 2
    fix.assert_it_worked()


def test_a_resume_without_dependencies():
    def paused():
        agent = agno_desk([REFUND, "Done."], tools=[tool(requires_confirmation=True)(refund_order)])
        output = agent.run("Refund ORD-9001.", user_id="alice", dependencies={"shop": "north"})
        output.requirements[0].confirm()
        return agent, output

    agent, output = paused()
    agent.continue_run(output)
    fix, (agent, output) = Fix("missing-context"), paused()
    fix.run(agent=agent, paused=output, dependencies={"shop": "north"})
    fix.assert_it_worked()


KEY = "hunter2-correct-horse"


@pytest.mark.parametrize(
    ("part", "context"), [("configurable", None), ("metadata", Caller("alice")), (None, {"a": 1})]
)
def test_a_secret_in_the_config(part, context):
    def config():
        given = thread() | {"metadata": {}}
        given.get(part, given)["api_key"] = KEY
        return given

    talk(desk(), "Hello.", config=config(), context=context)
    fix = Fix("secret-in-checkpoint")
    names = fix.run(config=config(), context=context)
    talk(desk(), "Hello.", config=names["config"], context=names["context"])
    assert names["context"]["api_key"] == KEY and KEY not in fix.code
    fix.assert_it_worked()


def test_a_secret_in_agnos_metadata():
    agno_desk().run("Hello.", metadata={"api_key": KEY})
    fix, agent = Fix("secret-in-checkpoint"), agno_desk()
    names = fix.run(agent=agent, metadata={"api_key": KEY})
    agent.run("Say {api_key}.", metadata=names["metadata"], dependencies=names["dependencies"])
    assert KEY not in json.dumps(agent.get_session("1").to_dict(), default=str)
    fix.assert_it_worked()


def test_two_turns_at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = desk(None, meeting(), tools=[])
    at_once(lambda text: talk(agent, text), "Both: one.", "Both: two.")
    fix, agent = Fix("forked-thread"), desk(tools=[])
    at_once(
        lambda text: fix.run(agent=agent, config=thread(), messages=[user(text)]), "Both: one.", "Both: two."
    )
    assert len(agent.get_state(thread()).values["messages"]) == 4
    fix.assert_it_worked()


def test_two_resumes_at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def paused(*middleware):
        agent = desk([REFUND, "Done.", "Done."], approval(), *middleware, tools=[refund_order])
        talk(agent, "Refund ORD-9001.")
        return agent

    agent = paused(meeting("Refunded"))
    at_once(lambda resume: agent.invoke(resume, thread()), APPROVE, APPROVE)
    fix, agent = Fix("forked-thread"), paused()
    at_once(lambda resume: fix.run(agent=agent, config=thread(), resume=resume), APPROVE, APPROVE)
    fix.assert_it_worked()


def test_two_turns_at_once_at_the_endpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def converse(lock):
        send, saved = outsider(NOTED), [[{"role": "system", "content": "You run a support desk."}]]

        def turn(text):
            with lock("1"):
                messages = [*saved[-1], user(text)]
                saved.append([*messages, send(messages)])

        at_once(turn, "Both: one.", "Both: two.")
        turn("Bye.")

    with monkeypatch.context() as patch:
        barrier, answer = threading.Barrier(2), Script.__call__
        meet = lambda request: request["messages"][-1]["content"].startswith("Both") and barrier.wait(20)  # noqa: E731
        patch.setattr(Script, "__call__", lambda self, request: (meet(request), answer(self, request))[1])
        converse(nullcontext)
    fix = Fix("forked-thread")
    converse(fix.run()["thread_lock"])
    fix.assert_it_worked()


def test_only_the_tool_can_make_a_replay_harmless():
    agent = agno_desk([REFUND], tools=[refund_order])
    agent.run("Refund ORD-9001.")
    agent.model = agno_model([REFUND, "Done."])
    agent.run("Refund ORD-9001.")
    fix = Fix("replayed-tool")
    assert "“order_id”" in fix.text and not fix.code


# Storage


def test_messages_that_are_saved_again_at_each_step():
    agent = desk(NOTED, tools=[])
    talk(agent, *LONG[:7])
    fix = Fix("quadratic-storage")
    assert "What grows: the messages" in fix.why
    agent = fix.agent(agent=agent)
    assert len(talk(agent, *LONG[:7], config=thread("2"))["messages"]) == 14
    fix.assert_it_worked()
    assert len(talk(agent, "Hello again.")["messages"]) == 16  # the old thread is still whole


@pytest.mark.parametrize("kind", ["reducer", "list", "dict", "str"])
def test_a_field_that_grows(kind):
    name, numbers = "it's {notes}", count()
    shape = Annotated[list, operator.add] if kind == "reducer" else object
    state = TypedDict("State", {**MessagesState.__annotations__, name: shape}, total=False)

    def reply(state):
        note = f"{next(numbers)}: {LONG[0]}"
        value = {
            "reducer": lambda: [note],
            "list": lambda: [*state.get(name, []), note],
            "dict": lambda: {**state.get(name, {}), note[:4]: note},
            "str": lambda: state.get(name, "") + note,
        }[kind]()
        return {"messages": AIMessage("Noted."), name: value}

    agent = graph(reply, state)
    talk(agent, *FILLER[:9])
    fix = Fix("quadratic-storage")
    assert f"What grows: the field “{name}”, from" in fix.why
    talk(fix.agent(agent=agent), *FILLER[:9], config=thread("2"))
    fix.assert_it_worked()


def test_agnos_copies_of_the_history():
    agent = agno_desk(NOTED, store_history_messages=True, num_history_runs=100)
    runs(agent, LONG[:7])
    fix = Fix("quadratic-storage")
    assert fix.code == "agent.store_history_messages = False"
    runs(fix.agent(agent=agent), LONG[:7], "2")
    fix.assert_it_worked()


def test_agnos_session_state_is_named():
    agent = agno_desk(NOTED, num_history_runs=100)
    for n in range(7):
        agent.run("Hello.", session_state={"notes": LONG[: 2 * n]})
    fix = Fix("quadratic-storage")
    assert "“session_state”" in fix.why and not fix.code


def test_a_large_field_of_ones_own():
    class State(MessagesState):
        manual: str

    for checkpointer, codes in [(None, []), (InMemorySaver(), ["large-state-field"])]:
        talk(graph(lambda state: {"manual": SCANS * 4}, State, checkpointer=checkpointer), "Hello.")
        assert [row[0] for row in found()] == codes
    fix = Fix("large-state-field")
    assert "“manual”" in fix.why and not fix.code


@pytest.mark.parametrize(("place", "name"), [("node", None), ("node", "tracker"), ("tool", "tracker")])
def test_a_sub_agent_that_saves_most_of_the_bytes(place, name):
    steps = [{"name": "lookup_order", "args": {"order_id": f"ORD-{n}"}} for n in range(8)]
    subagent = create_agent(statelab.chat_model([*steps, "Shipped."] * 2), [scans], name=name)

    def ask(question: str) -> str:
        """Ask the expert."""
        return subagent.invoke({"messages": question})["messages"][-1].text

    script = [{"name": "ask", "args": {"question": "Where are they?"}}, "Shipped."] * 2
    agent = desk(script, tools=[ask]) if place == "tool" else graph(subagent, name="expert")
    talk(agent, "Check my orders.")
    fix = Fix("subagent-storage")
    assert f"“{name or 'expert'}” wrote all" in fix.why and ("get_subgraphs" in fix.code) == (not name)
    talk(fix.agent(agent=agent, subagent=subagent), "Check my orders.", config=thread("2"))
    fix.assert_it_worked()
