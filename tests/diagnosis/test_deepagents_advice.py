"""A deepagents agent with a 164,000-character file: what is found, and that its advice works."""

import pytest
from diagnosed import FILLER, LOOKUP, Fix, lookup_order, talk, thread, user
from langgraph.checkpoint.memory import InMemorySaver

import statelab

deepagents = pytest.importorskip("deepagents")

LOG = "\n".join(f"Line {n:05}: the pump is steady at bay {n % 7}." for n in range(4000))[:164_000]
TASK = {"name": "task", "args": {"description": "Check the pump.", "subagent_type": "general-purpose"}}
READ = {"name": "read_file", "args": {"file_path": "/pump.log", "limit": 2}}
DUMP = {"name": "dump_log", "args": {}}


def dump_log() -> str:
    """Give the whole log."""
    return LOG


def deep(script, tools=(), **options):
    model = statelab.chat_model(script)
    return statelab.record(
        deepagents.create_deep_agent(model, tools, checkpointer=InMemorySaver(), **options)
    )


@pytest.mark.parametrize("code", ["large-state-field", "subagent-storage"])
def test_a_result_that_became_a_file(code):
    script = [DUMP, TASK, "It is steady.", "Done."]
    agent = deep(script, [dump_log])
    talk(agent, "Is the pump well?")
    fix = Fix(code)
    assert "“files”" in fix.why
    talk(
        fix.agent(agent=agent, model=statelab.chat_model(script), tools=[dump_log]),
        "Is the pump well?",
        config=thread("2"),
    )
    assert statelab.diagnose("run").empty


def test_a_file_that_came_with_the_input():
    script, files = [READ, "Done."], {"/pump.log": {"content": LOG, "encoding": "utf-8"}}
    agent = deep(script)
    agent.invoke({"messages": "Is the pump well?", "files": files}, thread())
    fix = Fix("large-state-field")
    assert "“/pump.log”" in fix.why
    agent = fix.agent(
        agent=agent, model=statelab.chat_model(script * 2), tools=[], files=files, config=thread("2")
    )
    assert "Line 00001" in talk(agent, "Is the pump well?", config=thread("2"))["messages"][2].text
    assert "Line 00001" not in talk(agent, "Is the pump well?", config=thread("3"))["messages"][2].text
    fix.assert_it_worked()


def test_a_sub_agent_with_a_long_task():
    def pump_log(page: int) -> str:
        """Read a page of the log."""
        return LOG[page * 40_000 : (page + 1) * 40_000] + "!"

    script = [TASK, *({"name": "pump_log", "args": {"page": n % 4}} for n in range(6)), "Steady.", "Done."]
    talk(deep(script, [pump_log]), "Is the pump well?")
    fix = Fix("subagent-storage")
    fix.run(agent=deep(script, [pump_log]), config=thread(), messages=[user("Is the pump well?")])
    fix.assert_it_worked()


def test_its_summarizer_loses_a_fact():
    from deepagents.backends import StateBackend
    from deepagents.middleware.summarization import SummarizationMiddleware

    texts, script = ["My order is ORD-9001.", *FILLER[:3], "Go ahead."], [*["Noted."] * 4, LOOKUP, "Shipped."]
    summarizer = statelab.chat_model(["Some parcels were damaged."] * 9)
    summary = SummarizationMiddleware(
        summarizer, backend=StateBackend(), trigger=("messages", 6), keep=("messages", 2)
    )
    agent = deep(script, [lookup_order], middleware=[summary])
    talk(agent, *texts)
    fix = Fix("lost-fact")
    assert "create_deep_agent" in fix.code
    talk(
        fix.agent(agent=agent, model=statelab.chat_model(script), tools=[lookup_order]),
        *texts,
        config=thread("2"),
    )
    fix.assert_it_worked()
