"""The recorder beside MLflow's LangChain autolog on the same 100 turns: time added, and bytes on disk.

    uv run --no-sync --with mlflow==3.18.2 python benchmarks/mlflow_peer.py

Autolog patches LangChain for a whole process, so each agent has a process of its own. They take each turn
one after another, in every order, so that the machine's noise falls on all.
"""

import itertools
import multiprocessing
import operator
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from workload import THREAD, conversation

import statelab
from statelab.strategies.langchain_messages import from_openai
from statelab.strategies.messages import calls_of

TURNS = 100
MESSAGES = conversation(TURNS).messages
WARM_UP = conversation(1).messages
QUESTIONS = [message["content"] for message in MESSAGES if message["role"] == "user"]
REPLIES = [message for message in WARM_UP + MESSAGES if message["role"] == "assistant"]
RESULTS = [message["content"] for message in WARM_UP + MESSAGES if message["role"] == "tool"]


class Plain:
    """An agent that nothing watches. The others add a way to attach, to finish writing, and to read back."""

    def attach(self, agent: Any) -> Any:
        return agent

    def settle(self) -> None:
        pass

    def check(self) -> None:
        pass


class Statelab(Plain):
    def attach(self, agent: Any) -> Any:
        os.environ["STATELAB_HOME"] = str(Path.cwd())
        return statelab.record(agent, name="peer")

    def settle(self) -> None:
        from statelab.database.connection import opened

        with opened(Path.cwd()):  # folds the journal
            pass

    def check(self) -> None:
        counts = (len(statelab.sql(f"select * from {table}")) for table in ("calls", "tool_calls"))
        all_logged(len(statelab.growth("peer")), *counts)


class MLflow(Plain):
    def attach(self, agent: Any) -> Any:
        for name in [name for name in os.environ if name.startswith(("MLFLOW_", "OTEL_"))]:
            del os.environ[name]  # its defaults: sqlite:///mlflow.db, written by background threads
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "true"
        os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""  # or it fetches models' prices from GitHub
        import mlflow

        self.mlflow = mlflow
        mlflow.langchain.autolog()
        return agent

    def settle(self) -> None:
        self.mlflow.flush_trace_async_logging()

    def check(self) -> None:
        traces = self.mlflow.search_traces(return_type="list")
        kinds = [span.span_type for trace in traces for span in trace.data.spans]
        done = sum(trace.info.state == "OK" for trace in traces)
        all_logged(done, kinds.count("CHAT_MODEL"), kinds.count("TOOL"))


def all_logged(*counts: int) -> None:
    expected = TURNS + 1, len(REPLIES), len(RESULTS)
    assert counts == expected, f"Turns, model calls and tool calls: logged {counts}, made {expected}"


class InstantModel(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> Any:
        return self


def over_http() -> tuple[Any, Any]:
    script = [{"name": "look", "args": {}} if calls_of(reply) else reply["content"] for reply in REPLIES]
    saver = SqliteSaver(sqlite3.connect("../checkpoints.db", check_same_thread=False))
    return statelab.chat_model(script=script), saver


def instant() -> tuple[Any, Any]:
    return InstantModel(messages=iter([from_openai(reply) for reply in REPLIES])), InMemorySaver()


class Worker:
    """One process's agent. A warm-up turn on another thread pays for imports and for making the store."""

    def start(self, watcher: Plain, parts: Callable[[], tuple[Any, Any]], folder: Path) -> None:
        os.chdir(folder)
        (model, saver), results = parts(), iter(RESULTS)

        def look() -> str:
            """Look up the customer's order."""
            return next(results)

        agent = create_agent(model, [look], system_prompt="You are a support desk.", checkpointer=saver)
        began = time.process_time()
        self.watcher, self.agent = watcher, watcher.attach(agent)
        self.agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "warm-up"}})
        watcher.settle()
        self.ready = time.process_time()
        self.start_up, self.empty, self.waits = self.ready - began, size(folder), []

    def turn(self, question: str) -> None:
        began = time.perf_counter()
        self.agent.invoke({"messages": question}, THREAD)
        self.waits.append(time.perf_counter() - began)

    def finish(self) -> dict[str, list[float]]:
        """Each measure's samples. What is added is the median of their differences from the plain agent's."""
        self.watcher.settle()
        cpu = time.process_time() - self.ready  # of all this process's threads
        self.watcher.check()
        return {
            "Latency of a turn, median, ms": [1e3 * wait for wait in self.waits],
            "Latency of a turn, mean, ms": [1e3 * statistics.mean(self.waits)],
            "CPU a turn, with the flush or fold, ms": [1e3 * cpu / TURNS],
            "CPU to start, with the warm-up turn, ms": [1e3 * self.start_up],
            "Kilobytes after the warm-up turn": [self.empty / 1e3],
        }


WORKER = Worker()


def work(method: str, *arguments: Any) -> Any:
    return getattr(WORKER, method)(*arguments)


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def compare(label: str, parts: Callable[[], tuple[Any, Any]], scratch: Path) -> None:
    watchers = Plain(), Statelab(), MLflow()
    folders = [scratch / type(watcher).__name__ / "store" for watcher in watchers]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in watchers]
        for pool, watcher, folder in zip(pools, watchers, folders, strict=True):
            folder.mkdir(parents=True)
            pool.submit(work, "start", watcher, parts, folder).result()
        for question, order in zip(QUESTIONS, itertools.cycle(itertools.permutations(pools))):
            for pool in order:
                pool.submit(work, "turn", question).result()
        figures = [pool.submit(work, "finish").result() for pool in pools]
    for own, folder in zip(figures, folders, strict=True):
        own["Kilobytes at the end"] = [size(folder) / 1e3]  # now that the process has closed its files
    print(f"\n{label:42}{'plain':>9}{'statelab adds':>15}{'MLflow adds':>13}{'ratio':>8}")
    for what, samples in figures[0].items():
        plain = statistics.median(samples)
        ours, theirs = (statistics.median(map(operator.sub, own[what], samples)) for own in figures[1:])
        print(f"{what:42}{plain:9,.1f}{ours:15,.1f}{theirs:13,.1f}{ours / theirs:8.3f}", flush=True)


if __name__ == "__main__":
    if not find_spec("mlflow"):
        sys.exit(f"MLflow is not one of statelab's dependencies. Run:\n{__doc__.splitlines()[2]}")
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"
    for label, parts in {
        "scripted endpoint, SqliteSaver": over_http,
        "model that takes no time, InMemorySaver": instant,
    }.items():
        with tempfile.TemporaryDirectory() as scratch:
            compare(label, parts, Path(scratch))
