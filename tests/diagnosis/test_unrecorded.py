"""The findings on checkpoint files, traces and logs that statelab never recorded."""

import operator
from typing import Annotated

import pytest
from diagnosed import FILLER, LOOKUP, Fix, at_once, found, lookup_order, meeting, talk, thread, user
from fixing import trace
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from typing_extensions import TypedDict

import statelab

TOLD = ["My order is ORD-9001.", *FILLER[:5]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoints.sqlite"


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


def summarizing(saver, script, **options):
    model = statelab.chat_model(["Some parcels were damaged."] * 9)
    summary = SummarizationMiddleware(model, trigger=("messages", 6), keep=("messages", 2))
    return create_agent(
        statelab.chat_model(script), [lookup_order], middleware=[summary], checkpointer=saver, **options
    )


@pytest.mark.parametrize(
    ("last", "replies", "durability"),
    [
        ("What is my order?", ["I do not know."], "async"),
        ("Go ahead.", [LOOKUP, "Shipped."], "async"),
        ("Please refund my order.", ["Which one?"], "exit"),
    ],
)
def test_a_summary_lost_the_order(path, saver, last, replies, durability):
    script = ["Noted."] * len(TOLD) + replies
    agent = summarizing(saver, script)
    talk(agent, *TOLD, last, durability=durability)
    assert found(path) == [("lost-fact", "warning", "thread 1, turn 7")]
    fix = Fix("lost-fact", path)
    assert "“ORD-9001” was no longer in the state: at turn 4, " in fix.why and "with a summary" in fix.why
    assert ("SummarizationMiddleware" in fix.why) == (durability != "exit")
    agent = fix.agent(agent=agent, model=statelab.chat_model(script), tools=[lookup_order])
    talk(agent, *TOLD, last, config=thread("2"), durability=durability)
    fix.assert_it_worked()
    assert statelab.diagnose(path, thread_id="2").empty


def test_a_value_that_a_field_still_has_is_a_note(path, saver):
    class State(AgentState):
        order: str

    agent = summarizing(saver, ["Noted."] * 9, state_schema=State)
    agent.invoke({"messages": TOLD[0], "order": "ORD-9001"}, thread())
    talk(agent, *TOLD[1:], "What is my order?")
    assert [row[:2] for row in found(path)] == [("lost-fact", "note")]


def test_storage_and_a_resent_history(path, saver):
    agent, history = create_agent(statelab.chat_model(["Noted."] * 20), checkpointer=saver), []
    talk(agent, *(text * 12 for text in FILLER[:7]), config=thread("long"))
    for text in FILLER[:3]:
        talk(agent, [*history, user(text)], config=thread("resent"))
        history += [user(text), {"role": "assistant", "content": "Noted."}]
    assert statelab.diagnose(path)[["code", "thread_id", "turn"]].to_numpy().tolist() == [
        ["duplicated-history", "resent", 2],
        ["quadratic-storage", "long", 7],
    ]
    assert (
        "the messages" in Fix("quadratic-storage", path).why
        and "client" in Fix("duplicated-history", path).why
    )


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_node_that_doubles_the_messages(path, saver, durability):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    model = statelab.chat_model(["Noted."] * 3)
    graph = StateGraph(State).add_node(
        "reply", lambda s: {"messages": [*s["messages"], model.invoke(s["messages"])]}
    )
    agent = graph.set_entry_point("reply").compile(saver)
    talk(agent, *([user(text)] for text in FILLER[:3]), durability=durability)
    assert [row[0] for row in found(path)] == ["duplicated-history"]
    assert ("The node “reply”" if durability == "async" else "a node") in Fix("duplicated-history", path).why


def test_a_race_forks_the_thread_and_time_travel_does_not(path, saver):
    agent = create_agent(statelab.chat_model(), middleware=[meeting()], checkpointer=saver)
    talk(agent, "Hello.")
    earlier = agent.get_state(thread()).config
    talk(agent, FILLER[0])
    talk(agent, FILLER[1], config=earlier)
    assert found(path) == []
    at_once(lambda text: talk(agent, text), "Both: one.", "Both: two.")
    assert [row[:2] for row in found(path)] == [("forked-thread", "error")]


@pytest.mark.slow  # many turns
def test_a_long_ticket_lists_what_the_user_gave_first(path, saver):
    def play(build, thread_id):
        played = statelab.playback(statelab.load("long-ticket")[0])
        agent = build(played.model, played.tools)
        for turn in played.turns():
            agent.invoke(turn, thread(thread_id))
        return agent

    model = statelab.chat_model([f"They talked, part {n}." for n in range(99)])
    summary = SummarizationMiddleware(model, trigger=("tokens", 4000), keep=("messages", 6))
    agent = play(
        lambda model, tools: create_agent(model, tools, middleware=[summary], checkpointer=saver), "1"
    )
    fix = Fix("lost-fact", path)
    assert "“ORD-9001”" in fix.why and "replaced it with a summary" in fix.why
    play(lambda model, tools: fix.agent(agent=agent, model=model, tools=tools), "2")
    assert found(code="lost-fact") == []


def test_a_trace_with_a_compaction():
    def call(second, request, reply):
        about = {"id": str(second), "type": "GENERATION", "traceId": "t", "sessionId": "s"}
        return about | {"startTime": f"2026-01-05T10:00:{second:02}Z", "input": request, "output": reply}

    noted, summary = (
        {"role": "assistant", "content": "Noted."},
        "A customer reported some damaged parcels to the desk.",
    )
    said = [user(TOLD[0]), noted, user(TOLD[1]), noted]
    trace = [
        call(1, said[:1], noted),
        call(2, said[:3], noted),
        call(3, [*said, user("Summarize the conversation.")], noted | {"content": summary}),
        call(4, [user(summary), user("What is my order?")], noted | {"content": "I do not know."}),
    ]
    fix = Fix("lost-fact", trace)
    assert "“ORD-9001” was no longer in the request: at turn 3, a summary took its place" in fix.why
    assert "ORD-9001" in str(fix.run(messages=[*said, user("What is my order?")])["request"])


def test_a_coding_agents_log_with_a_compaction():
    def line(number, role, text, **more):
        about = {"type": role, "uuid": str(number), "parentUuid": str(number - 1), "sessionId": "s"}
        return about | {"message": {"role": role, "content": text}} | more

    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "3", "sessionId": "s"}
    log = [
        line(1, "user", "My ticket is BUG-4471.", parentUuid=None),
        line(2, "assistant", "Noted."),
        boundary | {"parentUuid": None, "logicalParentUuid": "2"},
        line(4, "user", "The user has a bug.", isCompactSummary=True),
        line(5, "user", "What is my ticket?"),
        line(6, "assistant", "I do not know."),
    ]
    fix = Fix("lost-fact", log)
    assert "“BUG-4471”" in fix.why and "at turn 2, a summary" in fix.why
    assert "CLAUDE.md" in fix.text and not fix.code


@pytest.mark.parametrize(
    ("told", "asked", "lost"),
    [
        ("ORD-77341 hasn't arrived.", "What was my order number?", "ORD-77341"),
        ("I am still waiting for ZX-4471.", "Remind me of my booking reference.", "ZX-4471"),
        ("ORD-77341 is late. INV-20931 is wrong.", "What is my invoice number?", "INV-20931"),
        ("ORD-77341 no ha llegado.", "¿Cuál es mi número de pedido?", "ORD-77341"),
        ("ZX-4471 is late. QP-9921 is wrong.", "What is my order number?", None),
        ("My badge is ZX-4471.", "What is my order number?", None),
        ("ORD-77341 hasn't arrived.", "What is my phone number?", None),
        ("ORD-77341 hasn't arrived.", "Where is the order number printed?", None),
        ("2026-01-05 was the day.", "What is my order number?", None),
    ],
)
def test_an_id_that_was_given_with_no_label(told, asked, lost):
    table = statelab.diagnose(trace(([user(told)], {}), ([user(asked)], {})))
    assert [f"“{lost}”" in why for why in table["why"]] == [True] * bool(lost)
