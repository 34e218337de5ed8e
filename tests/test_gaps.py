"""A recorder that fails must not look like a healthy agent."""

import os
import subprocess
import sys
from operator import add
from typing import Annotated, TypedDict

import pytest
from diagnosed import agno_desk, desk, found, outsider, talk, thread, user, why
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import statelab
from statelab.database.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore:statelab could not record")


def langgraph():
    agent = desk()
    return lambda text: talk(agent, text)


def endpoint():
    send = outsider()
    return lambda text: send([user(text)])


RECORDERS = {"langgraph": langgraph, "agno": lambda: agno_desk().run, "endpoint": endpoint}


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def three_turns(recorder, monkeypatch, target, error):
    """The second is taken while `target` is broken."""
    say = RECORDERS[recorder]()
    say("One.")
    with monkeypatch.context() as patch:
        patch.setattr(target, raising(error))
        say("Two.")
    say("Three.")
    return statelab.growth("run")


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("statelab.recording.run_writer.RunWriter.message", AttributeError("renamed")),
        ("statelab.database.journal.Journal.append", OSError("No space left on device")),
    ],
)
def test_a_gap_is_unknown_everywhere_and_the_turns_keep_their_numbers(recorder, target, error, monkeypatch):
    growth = three_turns(recorder, monkeypatch, target, error)
    assert growth["turn"].tolist() == [1, 2, 3]
    assert growth["calls"].isna().tolist() == growth["sent_tokens"].isna().tolist() == [False, True, False]
    assert (growth["gaps"] > 0).tolist() == [False, True, False]
    assert statelab.runs()["sent_tokens"].isna().item()
    assert set(statelab.sql("from invocations")["status"]) == {"done"}
    assert found() == [("recording-gap", "warning", "thread 1, turn 2")]
    assert str(error) in why("recording-gap")
    for plot in (statelab.plot_growth, statelab.plot_requests, statelab.plot_summaries):
        assert "gaps in the recording, at 1 of the turns" in plot("run").alt
    assert str(error) in statelab.inspect("run", turn=2)._repr_mimebundle_()["text/html"]
    with pytest.warns(UserWarning, match="gap in its recording"):
        statelab.load("run")


@pytest.mark.parametrize(
    ("recorder", "target", "unknown"),
    [
        ("langgraph", "langgraph.compat.ensure_config", {}),
        (
            "langgraph",
            "langgraph.record.merge_configs",
            {"calls": [2], "state_tokens": [2], "stored_bytes": [2, 3]},
        ),
        ("langgraph", "langgraph.record.metered", {"stored_bytes": [2, 3]}),
        ("langgraph", "langgraph.items.LangChainItemCache.state", {"state_tokens": [2]}),
        ("agno", "agno.observer.Observer._get_session", {"state_tokens": [2], "stored_bytes": [2, 3]}),
        ("agno", "agno.record.record_models", {"calls": [2]}),
    ],
)
def test_only_what_a_gap_affects_is_unknown(recorder, target, unknown, monkeypatch):
    growth = three_turns(recorder, monkeypatch, f"statelab.recording.{target}", AttributeError("renamed"))
    turns = {c: growth["turn"][growth[c].isna()].tolist() for c in ("calls", "state_tokens", "stored_bytes")}
    assert {column: found for column, found in turns.items() if found} == unknown
    assert growth["gaps"][1] > 0


def test_a_hook_that_is_never_called_is_a_gap(monkeypatch):
    monkeypatch.setattr("statelab.recording.agno.record.record_models", lambda agent: None)
    agno_desk().run("One.")
    assert statelab.growth("run")["calls"].isna().item()
    assert "gaps in the recording" in statelab.plot_growth("run").alt


def test_turns_lost_at_the_end_appear_once_the_disk_has_room(monkeypatch):
    agent = desk()
    talk(agent, "One.")
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", raising(OSError("No space left on device")))
        talk(agent, "Two.", "Three.")
    assert statelab.growth("run")["calls"].isna().tolist() == [False, True, True]


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_disk_that_stays_full_until_the_process_ends(home):
    program = """
import resource, statelab
from langchain.agents import create_agent
agent = statelab.record(create_agent(statelab.chat_model()))
agent.invoke({"messages": "One."})
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
for _ in range(5):
    agent.invoke({"messages": "More."})"""
    subprocess.run([sys.executable, "-B", "-c", program], check=True, capture_output=True)
    assert len(list(home.glob("runs.journals/*"))) < 5
    assert "Later turns may be missing" in why("recording-gap")


def test_an_empty_run_is_no_all_clear():
    desk()
    assert found() == [("not-examined", "warning", "the whole run")]
    assert "No findings" not in repr(statelab.diagnose("run"))


def graph_with(entry, reply):
    state = TypedDict("State", {"history": Annotated[list, add]})  # noqa: UP013
    graph = StateGraph(state).add_node(
        "chat", lambda s: {"history": [entry("assistant", reply(s["history"]))]}
    )
    return statelab.record(graph.add_edge(START, "chat").compile(InMemorySaver()))


@pytest.mark.parametrize("entry", [lambda role, text: {"role": role, "content": text}, lambda *pair: pair])
def test_a_history_under_another_name_is_examined(entry):
    model = FakeListChatModel(responses=["Noted."])
    agent, history = graph_with(entry, lambda messages: model.invoke(messages).text), []
    for text in ["One.", "Two.", "Three."]:
        history = agent.invoke({"history": [*history, entry("user", text)]}, thread())["history"]
    assert [code for code, *_ in found()] == ["duplicated-history"]


def test_a_history_that_is_not_messages_is_named_as_not_examined():
    graph_with(lambda role, text: text, len).invoke({"history": ["One."]}, thread())
    assert "no field of its state holds a list of messages" in why("not-examined")


def test_no_findings_says_what_was_examined():
    talk(desk(), "One.", "Two.")
    findings = statelab.diagnose("run")
    told = "Examined 2 turns in 1 thread: 2 model calls and 4 states. Not examined: who shares a thread"
    assert findings.empty
    assert told in repr(findings)
    assert told in findings._repr_html_()
    assert "which a transcript does not have" in repr(statelab.diagnose([user("Hi.")]))
