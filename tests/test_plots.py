"""The figures draw the recorded numbers."""

import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from matplotlib.figure import Figure

import statelab
from statelab import StatelabError
from statelab.conversation import Conversation
from statelab.views.style import picture
from statelab.views.timeline import draw_timeline


def record_playback(conversation, name, middleware=(), saver=InMemorySaver):
    play = statelab.playback(conversation)
    agent = create_agent(
        play.model, play.tools, system_prompt=play.system_prompt, middleware=middleware, checkpointer=saver()
    )
    agent = statelab.record(agent, name=name)
    for turn in play.turns():
        agent.invoke(turn, {"configurable": {"thread_id": "t"}})


@pytest.fixture
def ticket():
    [conversation] = statelab.load("short-ticket")
    record_playback(conversation, "full")
    forgetful = statelab.chat_model(script=["A chat took place."] * 20)
    record_playback(
        conversation,
        "summarized",
        [SummarizationMiddleware(forgetful, trigger=("messages", 6), keep=("messages", 1))],
    )
    return conversation


def test_growth(ticket):
    figure, table = statelab.plot_growth("full", "summarized"), statelab.growth("full")
    assert isinstance(figure, Figure)
    for ax, column in zip(figure.axes, ["sent_tokens", "state_tokens", "stored_bytes"], strict=True):
        assert ax.lines[0].get_ydata().tolist() == table[column].tolist()
        assert {text.get_text() for text in ax.texts} == {"full", "summarized"}
    summarized = statelab.growth("summarized").query("summaries > 0")
    assert figure.axes[0].lines[-1].get_xdata().tolist() == summarized["turn"].tolist()


def test_the_parts_of_a_request_add_up(ticket):
    [ax] = statelab.plot_requests("summarized").axes
    table = statelab.growth("summarized")
    whole = table["sent_peak"] + table["schema_tokens"] // table["calls"]
    assert ax.patches[-1].get_data().values.tolist() == whole.tolist()
    assert len(ax.texts) == 5


def test_summaries_cost_what_was_recorded(ticket):
    bars = statelab.plot_summaries("summarized").axes[1].patches
    assert sum(bar.get_height() for bar in bars) == statelab.growth("summarized")["summary_tokens"].sum() > 0
    assert "never called" in statelab.plot_summaries("full").axes[1].texts[0].get_text()


def test_the_map_of_facts(ticket):
    needed = statelab.kept(ticket, "full", "summarized").query("needed").groupby("run")["visible"].sum()
    assert needed["summarized"] < needed["full"] == len(ticket.probes)
    titles = [ax.get_title("left") for ax in statelab.plot_kept(ticket, "full", "summarized").axes]
    assert titles[1].startswith(f"summarized: {needed['summarized']} of {len(ticket.probes)}")


def chat(*texts):
    return Conversation(
        "c", [{"role": ["user", "assistant"][n % 2], "content": t} for n, t in enumerate(texts)]
    )


def test_without_probes_values_that_come_up_again_are_mapped():
    conversation = chat("My claim is CL-77.", "Noted.", "Thanks.", "Welcome.", "Status?", "CL-77 is paid.")
    record_playback(conversation, "forgets", saver=lambda: None)
    rows = statelab.kept(conversation, "forgets")[["fact", "turn", "visible", "needed"]].to_numpy().tolist()
    assert rows == [["CL-77", 1, True, False], ["CL-77", 2, False, False], ["CL-77", 3, False, True]]


def test_one_turn_no_saver_and_a_name_that_looks_like_markup():
    name = r"_$\bad{$ <b>"
    record_playback(conversation := chat("hi", "hello"), name, saver=lambda: None)
    assert len(statelab.plot_growth(name).axes) == 2
    for plot in (statelab.plot_growth, statelab.plot_requests, statelab.plot_summaries):
        assert plot(name).png()
    assert statelab.plot_kept(conversation, name).alt == "No facts to map."


def test_mistakes_are_explained():
    statelab.endpoint(record="idle")
    with pytest.raises(StatelabError, match="Nothing has been recorded"):
        statelab.plot_growth("idle")
    with pytest.raises(StatelabError, match="must name some of"):
        statelab.plot_growth("idle", show="speed")
    with pytest.raises(StatelabError, match="at least one run"):
        statelab.plot_growth()


@pytest.mark.parametrize("workers", ["A", "AB", "ABC", "ABCD"])
def test_a_drills_labels_are_whole_and_inside_the_figure_with_any_number_of_workers(workers):
    text = "asks: I would like a refund for order ORD-9001, now"
    moments = pd.date_range("2030-01-01", periods=len(workers), freq="s")
    events = pd.DataFrame({"lane": list(workers), "kind": "request", "text": text, "happened_at": moments})
    with picture("", 2) as figure:
        draw_timeline(events, ax := figure.subplots())
    figure.png()
    assert [label.get_text() for label in ax.texts] == [text] * len(workers)
    assert max(label.get_window_extent().x1 for label in ax.texts) < ax.get_window_extent().x1
