"""statelab leaves the process as it found it: its tracing, its environment, and its freedom to fork."""

import os
import subprocess
import sys

import pytest

from statelab.course.copying import copy_course

TRACED = """
import os, statelab
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
before = dict(os.environ)
ticket = statelab.load("short-ticket")[0]
statelab.playback(ticket), statelab.playback(ticket, "agno")
specs = ["langchain-summary:200", "summary:200"]
statelab.compare(ticket, specs)
RunnableLambda(lambda _: len(statelab.compare(ticket, specs, summarizer=statelab.chat_model()))).invoke(0)
statelab.strategy_lab(ticket, ["langchain-summary:200"])
create_agent(statelab.chat_model()).invoke({"messages": "my own agent"})
wait_for_all_tracers()
assert dict(os.environ) == before
"""


def uploads(mock_server, program, **options):
    url, hits = mock_server(lambda request: (200, b"{}"))
    tracing = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": "k"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | tracing, check=True, **options)
    return b"".join(hit.body for hit in hits)


def test_the_users_agent_traces_and_replays_do_not(mock_server):
    sent = uploads(mock_server, TRACED)
    assert b"my own agent" in sent
    assert b"ORD-9001" not in sent


def test_a_kernel_in_a_course_folder_does_not_trace(mock_server, tmp_path):
    copy_course(tmp_path / "course")
    program = "import ipykernel, statelab; statelab.chat_model().invoke('a lesson')"
    assert uploads(mock_server, program, cwd=tmp_path / "course") == b""
    assert b"a lesson" in uploads(mock_server, program, cwd=tmp_path)


def test_a_proxy_left_in_the_shell_gets_nothing(mock_server):
    url, hits = mock_server(lambda request: (200, b"{}"))
    program = """
import os, openai, statelab
from agno.agent import Agent
before = dict(os.environ)
assert "Ines" in statelab.chat_model().invoke("I am Ines. Who am I?").text
play = statelab.playback(statelab.load("short-ticket")[0], "agno")
assert Agent(model=play.model, tools=play.tools, telemetry=False).run(next(play.turns())).status == "COMPLETED"
assert dict(os.environ) == before
served = statelab.endpoint()
openai.OpenAI(base_url=served.base_url, api_key=served.api_key).responses.create(model="m", input="Hi.")"""
    left = {key: value for key, value in os.environ.items() if key.lower() != "no_proxy"} | {
        "http_proxy": url
    }
    subprocess.run([sys.executable, "-c", program], env=left, check=True)
    assert hits == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_records_can_record():
    program = """
import os, signal, threading, statelab
from statelab.database import writer
from statelab.recording.invocation import InvocationWriter
from statelab.recording.run_writer import RunWriter
run, inside, forked = RunWriter("x", "test"), threading.Event(), threading.Event()
def hold():
    with run._lock, writer._opening, run._journal._writing:
        inside.set(), forked.wait()
threading.Thread(target=hold).start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(20)
    InvocationWriter(run, "input", "child").end("done")
    os._exit(0)
forked.set()
assert os.waitpid(child, 0)[1] == 0
InvocationWriter(run, "input", "parent").end("done")
assert statelab.growth("x")["thread_id"].tolist() == ["child", "parent"]"""
    subprocess.run([sys.executable, "-c", program], check=True)
