"""The strategy lab's speed beside its peers, how it scales, and the memory that a large export takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import convert_to_messages, trim_messages
from langgraph.checkpoint.memory import InMemorySaver
from tickets import ticket

import statelab
from statelab.conversation import Conversation
from statelab.strategies import retrieve
from statelab.views.lab.widget import BUDGETS


def seconds(action: Callable[[], Any], repeats: int = 3) -> float:
    """The least CPU time of a few runs, each with the caches of token counts and parsed text emptied first."""
    times = []
    for _ in range(repeats):
        modules = [module for name, module in sys.modules.items() if name.startswith("statelab.strategies.")]
        for cached in (
            value for module in modules for value in vars(module).values() if hasattr(value, "cache_clear")
        ):
            cached.cache_clear()
        retrieve._indexes.clear()
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def through_an_agent(conversation: Conversation) -> None:
    play, trim = statelab.playback(conversation), statelab.middleware("trim:2000")
    agent = create_agent(play.model, play.tools, middleware=[trim], checkpointer=InMemorySaver())
    for turn in play.turns():
        agent.invoke(turn, {"configurable": {"thread_id": "t"}})


def langchain_messages(run: Conversation) -> list[Any]:
    return convert_to_messages([m | {"content": m["content"] or ""} for m in run.messages[1:]])


def by_trim_messages(histories: list[list[Any]]) -> None:
    for messages in histories:
        for at in (at for at, message in enumerate(messages) if message.type == "ai"):
            trim_messages(messages[:at], max_tokens=500, token_counter="approximate")


def large_export(path: Path) -> None:
    """A ChatGPT export of 100 MB, with an emoji so that Python needs four bytes a character."""
    dialogue = [
        m
        for m in statelab.load("long-ticket")[0].messages
        if m["role"] in ("user", "assistant") and m["content"]
    ]
    nodes = {
        f"{n:036}": {
            "parent": f"{n - 1:036}" if n else None,
            "children": [f"{n + 1:036}"],
            "message": {
                "author": {"role": message["role"], "name": None, "metadata": {}},
                "create_time": 1.7e9 + n,
                "content": {"content_type": "text", "parts": [message["content"] + "🙂"]},
                "status": "finished_successfully",
                "metadata": {"model_slug": "model"},
                "recipient": "all",
            },
        }
        for n, message in enumerate(dialogue)
    }
    one = json.dumps({"mapping": nodes}, ensure_ascii=False)
    path.write_text("[" + ",".join([one] * (10**8 // len(one.encode()) + 1)) + "]", encoding="utf-8")


def print_ratio(label: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{label}: {ours:.3f} s; {peer}: {theirs:.3f} s; ratio {theirs / ours:.1f}", flush=True)


with tempfile.TemporaryDirectory() as os.environ["STATELAB_HOME"]:
    short, long = ticket(100), ticket(1000)
    statelab.compare(short, "trim:2000")  # loads the vocabulary
    ours = seconds(lambda: statelab.compare(short, "trim:2000"))
    print_ratio("100 turns under trim", ours, "create_agent", seconds(lambda: through_an_agent(short), 1))

    tau = statelab.load("tau-bench")
    converted = [langchain_messages(run) for run in tau]
    theirs = seconds(lambda: by_trim_messages(converted))
    ours = seconds(lambda: statelab.compare(tau, "trim:500", tokenizer="chars4"))
    print_ratio("tau-bench under trim", ours, "trim_messages alone", theirs)
    more = seconds(lambda: statelab.compare(tau, ["trim:500"] * 5, tokenizer="chars4"))
    print_ratio("each further strategy there", (more - ours) / 4, "trim_messages alone", theirs)
    ours, history = (
        seconds(lambda: statelab.compare(long, "trim:500", tokenizer="chars4")),
        langchain_messages(long),
    )
    print_ratio(
        "1,000 turns under trim",
        ours,
        "trim_messages alone",
        seconds(lambda: by_trim_messages([history]), 1),
    )

    budgeted = [f"{name}:2000" for name in ("trim", "summary", "ledger", "retrieve", "compact")]
    for spec in ("full", "last:10", "mask:3", "offload:500", *budgeted):
        few, many = (
            seconds(partial(statelab.compare, each, spec), 1 if "ledger" in spec else 3)
            for each in (short, long)
        )
        print_ratio(f"{spec}, 100 turns", few, "1,000 turns", many)

    lab = statelab.strategy_lab("long-ticket")
    table = statelab.compare(
        "long-ticket", ["full", *(f"{s}:{b}" for s in lab.strategies.value[1:] for b in BUDGETS)]
    )
    budgets = iter(BUDGETS * 2)
    drawing = seconds(lambda: statelab.plot_tradeoff(table).png(), 6)
    print_ratio(
        "drawing the figure",
        drawing,
        "a slider move",
        seconds(lambda: setattr(lab.budget, "value", next(budgets)), 6),
    )

    large_export(export := Path(os.environ["STATELAB_HOME"], "conversations.json"))
    program = """import sys, time, statelab
start = time.perf_counter(); found = statelab.load(sys.argv[1]); took = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f"{sum(len(c.messages) for c in found):,} messages in {took:.1f} s and {int(peak) / 1e6:.2f} GB")"""
    print(f"An export of {export.stat().st_size / 1e6:.0f} MB: ", end="", flush=True)
    subprocess.run([sys.executable, "-c", program, export], check=True)
