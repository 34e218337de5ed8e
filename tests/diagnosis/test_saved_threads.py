"""The same faults, read from a framework's own database with no recording."""

from functools import partial
from typing import Annotated

import pytest
from agno.db.sqlite import SqliteDb
from agno.tools import tool
from diagnosed import FILLER, REFUND, Caller, approval, refund_order, talk, thread, user
from fixing import agno, calling, codes, finding, langchain, ran, read_log, reading, result, said, saying
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph, add_messages
from typing_extensions import TypedDict

import statelab

PICTURE = user([{"type": "image_url", "image_url": {"url": "https://example.com/box.png"}}])


def summarizing(replies, trigger, keep):
    return lambda: [
        SummarizationMiddleware(statelab.chat_model(replies), trigger=trigger, keep=("messages", keep))
    ]


@pytest.mark.parametrize(
    ("code", "build", "inputs"),
    [
        ("context-overflow", langchain(model=partial(statelab.chat_model, context_limit=20)), FILLER[:2]),
        ("empty-summary", langchain(None, summarizing([""], ("messages", 4), 1)), FILLER[:3]),
        (
            "repeated-system-prompt",
            langchain(),
            [[said("system", "Be brief."), user(text)] for text in FILLER[:2]],
        ),
        ("resent-image", langchain(), [[PICTURE], *FILLER[:3]]),
        ("duplicated-tool-call", langchain(), [[user("Track it."), calling(), calling(), result()]]),
        (
            "constant-summaries",
            langchain([*reading(7), "Done."], summarizing(None, ("tokens", 300), 4), [read_log]),
            ["Read the log."],
        ),
    ],
)
def test_in_checkpoints(code, build, inputs):
    agent, _ = build()
    saying(*inputs)(agent)
    assert codes(agent) == [code]


def test_a_leak_in_checkpoints_and_what_they_cannot_show():
    def read_card():
        """Read the card."""
        return "CARD-1111"

    agent, _ = langchain(["Noted.", {"name": "read_card"}, "Here."], tools=[read_card])()
    for name, text in [("ana", "My card is CARD-1111."), ("ben", "Which is my card?")]:
        agent.invoke({"messages": text}, {"configurable": {"thread_id": name, "user_id": name}})
    assert finding("cross-user-leak", agent).thread_id == "ben"
    examined = statelab.diagnose(agent).attrs["examined"]
    assert examined.startswith("Examined 2 turns in 2 threads: ")
    assert "model call" not in examined
    assert "Not examined: the real requests, which were not saved" in examined


def test_a_paused_run_in_agnos_database(tmp_path):
    tools, path = [tool(external_execution=True)(refund_order)], tmp_path / "agno.db"
    agent, _ = agno([REFUND, "With what?"], tools=tools, db=SqliteDb(db_file=str(path)))()
    saying("Refund ORD-9001.", "Yes, go ahead.")(agent)
    assert codes(path) == ["paused-run-left-out"]
    assert "“Refund ORD-9001.”" in finding("paused-run-left-out", path).why


def test_a_paused_thread_is_named_and_a_broken_one_is_repaired():
    agent, _ = langchain([REFUND, "Here."], lambda: [approval()], [refund_order])()
    talk(agent, "Refund ORD-9001.")
    table = statelab.diagnose(agent)
    assert table.empty
    assert "still paused in thread “1”, on a call to “refund_order”." in table.attrs["examined"]
    saying("Hello?")(agent)
    assert "paused" not in statelab.diagnose(agent).attrs["examined"]
    ran(finding("unanswered-tool-call", agent), agent=agent, config=thread(), messages=[user("Anyone?")])
    saved = agent.get_state(thread()).values["messages"]
    assert [each.text for each in saved[2:]] == ["Interrupted.", "Hello?", "Anyone?", "Here."]


def test_a_fix_names_the_field_that_has_the_messages():
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    built = StateGraph(State).add_node("bot", lambda state: {"chat": [said("assistant", "Noted.")]})
    agent = built.set_entry_point("bot").compile(InMemorySaver())
    for text in FILLER[:7]:
        agent.invoke({"chat": [user(text * 12)]}, thread())
    ran(finding("quadratic-storage", agent), agent=agent)
    assert type(agent.channels["chat"]).__name__ == "DeltaChannel"


@pytest.mark.parametrize(
    ("given", "kept"),
    [({}, {}), ({"context": {"a": 1}}, {"a": 1}), ({"context": Caller("ana")}, vars(Caller("ana")))],
)
def test_the_fixes_of_two_secrets_add_to_the_context(given, kept):
    secrets, (agent, _) = (
        {"api_key": "zq81hhTT0192kkaLLp", "service_token": "k2Lp09TThh18qz77Aa"},
        langchain()(),
    )
    talk(agent, "Hello.", config=thread(**secrets))
    names = {"config": thread(**secrets), **given}
    for source in statelab.diagnose(agent)["fix_code"]:
        exec(source, names)
    assert (names["context"], names["config"]) == (kept | secrets, thread())


def test_a_secret_in_agnos_metadata():
    agent, _ = agno()()
    agent.run("Hello.", metadata={"api_key": "zq81hhTT0192kkaLLp"})
    row = finding("secret-in-checkpoint", agent)
    assert "passed in `metadata`" in row.why
    assert ran(row, agent=agent, metadata={"api_key": 1}, dependencies={"a": 2})["dependencies"] == {
        "a": 2,
        "api_key": 1,
    }
