"""The same faults, read from a framework's own database with no recording."""

from functools import partial

import pytest
from agno.db.sqlite import SqliteDb
from agno.tools import tool
from diagnosed import FILLER, REFUND, refund_order, user
from fixing import agno, calling, codes, finding, langchain, read_log, reading, result, said, saying
from langchain.agents.middleware import SummarizationMiddleware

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
