"""Strategies in the programs that people have: a bare client, Agno, deepagents, and threads from before an upgrade."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from deepagents import create_deep_agent
from diagnosed import desk, talk, thread
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from replayed import called, chat

import statelab

ROOT = Path(__file__).parents[1]
SMALL_TALK = "Some small talk about the weather and other such things. " * 3
TALK = ["My locker is L-114.", *[SMALL_TALK] * 20, "What is my locker?"]


def test_with_a_bare_openai_client():
    served = statelab.endpoint("run")
    client, messages, memo = openai.OpenAI(base_url=served.base_url, api_key=served.api_key), [], None
    for text in TALK:
        messages.append({"role": "user", "content": text})
        request, memo = statelab.apply("compact:400", messages, memo)
        messages.append(client.chat.completions.create(model="m", messages=request).choices[0].message)
    assert "L-114" in messages[-1].content
    assert statelab.growth("run")["sent_peak"].max() <= 400


def test_with_agno():
    class Compacting(OpenAIChat):
        def invoke(self, messages, **options):
            return super().invoke(statelab.apply("compact:400", messages)[0], **options)

    served = statelab.endpoint("run")
    model = Compacting(base_url=served.base_url, api_key=served.api_key)
    agent = Agent(
        model=model, db=InMemoryDb(), add_history_to_context=True, num_history_runs=1000, telemetry=False
    )
    assert "L-114" in [agent.run(text, session_id="1") for text in TALK][-1].content
    assert 300 < statelab.growth("run")["sent_peak"].max() <= 400


@pytest.mark.parametrize(("name", "summarized"), [(None, True), ("SummarizationMiddleware", False)])
def test_in_deepagents_it_takes_the_place_of_their_summarizer(name, summarized):
    model = statelab.chat_model(["Noted."] * 99)
    model.profile = {"max_input_tokens": 6000}
    middleware = [statelab.middleware("compact:1000", name=name)]
    agent = statelab.record(create_deep_agent(model, middleware=middleware, checkpointer=InMemorySaver()))
    talk(agent, "Hello.", "Never refund L-114.", *[SMALL_TALK * 12] * 14)
    assert bool(statelab.growth("run")["summaries"].sum()) == summarized
    assert ("Never refund L-114." in str(statelab.requests("run")["messages"].iloc[-1])) != summarized


def test_two_in_one_agent_are_a_pipeline():
    def sent(*specs):
        lookup = {"name": "lookup_order", "args": {"order_id": "ORD-9001"}}
        agent = desk([lookup, "Done."] * 22, *map(statelab.middleware, specs))
        talk(agent, *TALK)
        return [[m["content"] for m in request] for request in statelab.requests("run")["messages"]]

    both = sent("mask:1", "compact:400")
    assert both == sent("mask:1+compact:400") == sent(["mask:1", "compact:400"])
    assert both not in (sent("mask:1"), sent("compact:400"))


def test_a_users_function_can_call_a_built_in():
    def mine(history, memo, tools):
        return *statelab.apply("compact:600", history, memo), 0

    ours, theirs = statelab.compare("ticket-es", ["compact:600", mine])[
        ["kept", "tokens_sent", "bill"]
    ].to_numpy()
    assert ours.tolist() == theirs.tolist()


PAGE = "".join(f"Line {number} is about parcel P-{1000 + number}.\n" for number in range(500))


def test_an_offloaded_result_is_read_back_by_another_worker():
    def fetch() -> str:
        """Fetch the list."""
        return PAGE

    def worker(*script):
        offload = statelab.middleware("offload:200")
        return statelab.record(
            create_agent(statelab.chat_model(script), [fetch], middleware=[offload], checkpointer=saver)
        )

    saver = InMemorySaver()
    talk(worker({"name": "fetch"}, "Done."), "Fetch it.")
    preview = statelab.requests("run").iloc[-1]
    assert preview["tokens"] < 220
    [handle] = re.findall(r"handle (\w+)", preview["messages"][-1]["content"])
    talk(
        worker({"name": "read_result", "args": {"handle": handle, "find": "P-1400."}}, "Done."), "And P-1400?"
    )
    assert "Line 400 is about parcel P-1400." in statelab.requests("run")["messages"].iloc[-1][-1]["content"]


def test_every_part_of_a_result_can_be_read():
    messages, text, start = [*chat("Fetch it."), *called(PAGE)], "", 0
    [handle] = re.findall(r"handle (\w+)", statelab.apply("offload:200", messages)[0][-1]["content"])
    while start is not None:
        part, _, mark = statelab.read_result(messages, handle, start).rpartition("\n[")
        start = int(found[0]) if (found := re.findall(r"\d+", mark)) else None
        text += part.removesuffix("…")
    assert text == PAGE
    assert "No result" in statelab.read_result(messages, "r0")


def test_compare_charges_for_reads_and_shows_them_apart():
    def row(parcel):
        return statelab.compare(
            [*chat("Fetch it."), *called(PAGE), *called("Ok.", id=parcel)], "offload:200"
        ).iloc[0]

    near, far = row("P-1001"), row("P-1400")
    assert [each[["kept", "offloaded", "reads"]].tolist() for each in (near, far)] == [[1, 0, 0], [0, 1, 1]]
    assert far["tokens_sent"] == near["tokens_sent"] + near["tokens_peak"] + 200
    assert far["bill"] > near["bill"]


def test_the_budget_holds_for_a_model_that_chains_its_requests():
    served = statelab.endpoint("provider")
    model = ChatOpenAI(
        model="m", base_url=served.base_url, api_key=served.api_key, use_previous_response_id=True
    )
    talk(
        create_agent(model, middleware=[statelab.middleware("trim:100")], checkpointer=InMemorySaver()), *TALK
    )
    assert statelab.growth("provider")["sent_peak"].max() <= 100
    agent = create_agent(
        model.bind(previous_response_id="resp_1"), middleware=[statelab.middleware("trim:100")]
    )
    with pytest.raises(statelab.StatelabError, match="provider supplies the history"):
        talk(agent, "Hello.")


def counted(history, memo, tools):
    assert memo == {"calls": 14}
    return history[:], memo, 0


@pytest.mark.filterwarnings("ignore:Python 3.14 will")
@pytest.mark.parametrize("spec", ["summary:300", "ledger:300", "langchain-summary:900", counted])
def test_a_thread_whose_memo_an_earlier_release_wrote_carries_on(spec, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stores" / "threads-with-memos.tar.xz", tmp_path)
    read, name = [], getattr(spec, "__name__", None) or spec.partition(":")[0]
    middleware = statelab.middleware(spec, summarizer=lambda text: read.append(text) or text.splitlines()[0])
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
        agent = create_agent(statelab.chat_model(), middleware=[middleware], checkpointer=saver)
        assert "L-114" in talk(agent, "What is the locker?", config=thread(name))["messages"][-1].text
    assert "My locker" not in str(read)  # what was summarized is not paid for again


@pytest.mark.parametrize(
    ("messages", "says"),
    [
        ("Hi.", "list of messages"),
        (["Hi."], "'role'"),
        ([{"role": "robot", "content": "Hi."}], "role is 'robot'"),
    ],
)
def test_apply_explains_bad_input(messages, says):
    with pytest.raises(statelab.StatelabError, match=says):
        statelab.apply("trim:100", messages)


BARE = """
import importlib.metadata, json, statelab_strategies as s
messages = [{"role": "user", "content": f"Never send A-{n}00 by post."} for n in range(90)]
for spec in "full last:2 mask:1 trim:99 summary:99 ledger:99 retrieve:99 compact:99 offload:99".split():
    assert s.apply(spec, messages)[0][-1] is messages[-1]
print(json.dumps({d.name: d.version for d in importlib.metadata.distributions()}))
"""
WITH_LANGCHAIN = """
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver
class Model(FakeListChatModel):
    def bind_tools(self, tools, **options): return self
middleware = [s.middleware("offload:99"), s.middleware("compact:400")]
agent = create_agent(Model(responses=["Ok."]), middleware=middleware, checkpointer=InMemorySaver())
agent.invoke({"messages": messages}, thread := {"configurable": {"thread_id": "1"}})
assert "Never send" in str(agent.checkpointer.get(thread)["channel_values"]["statelab_memo"])
"""


@pytest.mark.slow
@pytest.mark.parametrize("extra", ["", "[langchain]"])
def test_the_small_package_alone_and_with_the_oldest_that_it_allows(extra, tmp_path, need):
    uv, source = need(os.environ.get("UV") or shutil.which("uv"), "uv"), tmp_path / "source"
    for folder in ("packages", "src"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        subprocess.run([*git, *words], check=True)
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "env"], check=True, cwd=tmp_path)
    python = tmp_path / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = [f"statelab-strategies{extra} @ git+{source.as_uri()}#subdirectory=packages/strategies"]
    declared = (source / "packages" / "strategies" / "pyproject.toml").read_text(encoding="utf-8")
    oldest = dict(re.findall(r'"([\w-]+)>=([\d.]+)"', declared))
    wanted += [f"langchain=={oldest['langchain']}"] if extra else []
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *wanted], check=True, cwd=tmp_path)
    program = BARE + WITH_LANGCHAIN * bool(extra)
    installed = json.loads(
        subprocess.run([python, "-I", "-c", program], check=True, stdout=subprocess.PIPE).stdout
    )
    assert installed["langchain"] == oldest["langchain"] if extra else len(installed) <= 5
    assert "<" not in declared
