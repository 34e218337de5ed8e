"""The state by field, the bytes by agent, and plots of an agent that makes many calls in one turn."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from matplotlib.colors import to_hex

import statelab
from statelab.readers.load import load_run
from statelab.run.model import Contents
from statelab.strategies.tokens import o200k
from statelab.views.style import SENT
from statelab.views.tables import agent_bytes, state_fields

THREAD = {"configurable": {"thread_id": "t"}}
NOTES = " ".join(f"Gauge {number} is steady." for number in range(2000))


@pytest.fixture
def deep():
    """An agent that has a large file in its state, and a sub-agent."""
    task = {"name": "task", "args": {"description": "Read the gauges.", "subagent_type": "reader"}}
    reader = {
        "name": "reader",
        "description": "Reads.",
        "system_prompt": "Read.",
        "model": statelab.chat_model(["Steady."]),
    }
    model = statelab.chat_model(["Hello.", task, "All steady.", "Bye."])
    agent = create_deep_agent(model, subagents=[reader], checkpointer=InMemorySaver(), name="boss")
    agent = statelab.record(agent, name="deep")
    agent.invoke({"messages": "Hello."}, THREAD)
    agent.invoke({"messages": "Check.", "files": {"/notes": {"content": NOTES, "encoding": "utf-8"}}}, THREAD)
    agent.invoke({"messages": "Bye."}, THREAD)


def test_the_views_add_up_to_the_growth_table_and_name_the_field_and_the_agent(deep):
    growth = statelab.growth("deep")
    fields = statelab.sql("select * from state_fields where run = 'deep'")
    assert (
        fields.groupby("turn")["tokens"].sum().tolist()
        == (growth["state_tokens"] + growth["field_tokens"]).tolist()
    )
    assert fields.query("field == 'files' and turn == 3")["tokens"].item() == pytest.approx(
        o200k(NOTES), abs=20
    )
    agents = statelab.sql("select * from agent_bytes where run = 'deep'")
    assert agents.groupby("turn")["bytes"].sum().cumsum().tolist() == growth["stored_bytes"].tolist()
    assert agents.query("agent != 'main'")[["turn", "agent"]].values.tolist() == [[2, "reader"]]
    above, below = statelab.plot_state("deep").axes
    assert "files, 100%" in [text.get_text() for text in above.texts]
    assert {text.get_text().split(",")[0] for text in below.texts} == {"main", "reader"}
    assert below.patches[-1].get_data().values.tolist() == growth["stored_bytes"].tolist()
    for table in (state_fields, agent_bytes):  # the same from the run itself, as for a file
        assert table(load_run("deep")).to_dict() == table("deep").to_dict()


def test_tool_definitions_are_drawn_on_top_of_what_is_sent(deep):
    growth = statelab.growth("deep")
    [band] = statelab.plot_growth("deep", show="sent").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].max() == (growth["sent_tokens"] + growth["schema_tokens"]).max()


@pytest.mark.parametrize(
    ("namespace", "agent"),
    [("", "main"), ("tools:1f-2e", "tools"), ("a:1|b:2", "a/b"), ("a:1|2|b:3", "a/b"), ("a:1|2", "a")],
)
def test_a_subgraph_with_no_name_is_called_after_its_node(namespace, agent):
    run = load_run([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}])
    run.has, [invocation] = Contents(stored_bytes=True), run.invocations()
    invocation.checkpointed, invocation.bytes_by_namespace[namespace] = True, 7
    assert agent_bytes(run).to_dict() == {agent: {1: 7}}


def test_many_calls_in_one_turn_are_plotted_call_by_call():
    def read(page: int):
        """Read a page."""
        return f"Page {page} is long. " * 30

    model = statelab.chat_model([*({"name": "read", "args": {"page": n}} for n in range(11)), "Done."])
    agent = statelab.record(create_agent(model, [read], checkpointer=InMemorySaver()), name="loop")
    agent.invoke({"messages": "Read it all."}, THREAD)
    sent, state, stored = statelab.plot_growth("loop").axes
    assert sent.lines[0].get_ydata().tolist() == statelab.requests("loop")["tokens"].tolist()
    assert state.lines[0].get_ydata()[-1] == statelab.growth("loop")["state_tokens"].item()
    assert [ax.get_xlabel() for ax in (sent, state, stored)] == ["", "model call", "turn"]
    assert len(statelab.plot_requests(statelab.load("loop")).axes[0].patches[0].get_data().values) == 12
    assert len(statelab.plot_growth("loop", by="turn").axes[0].lines[0].get_ydata()) == 1


def test_runs_in_one_plot_have_colours_of_their_own():
    def colours(*sources):
        return [to_hex(line.get_color()).upper() for line in statelab.plot_growth(*sources).axes[0].lines]

    assert colours("short-ticket") == [SENT]
    assert len(set(colours(*["short-ticket"] * 5))) == 5


def test_a_transcript_has_no_state_to_plot():
    with pytest.raises(statelab.StatelabError, match="no state"):
        statelab.plot_state("short-ticket")
