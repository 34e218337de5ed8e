"""Inspecting and diagnosing runs of 2,000 turns: python benchmarks/inspector.py [FOLDER]

Recording the runs takes some minutes. With a FOLDER they are kept there, and the next time only measured.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import statelab

TURNS = 2000
DESIGNS = ("whole history", "window", "results cleared", "summarized, with a checkpointer")


def record_run(design: str) -> None:
    """Without a checkpointer the caller passes the history in: 2,000 turns of checkpoints would take 8 GB."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
    from langgraph.checkpoint.memory import InMemorySaver
    from tickets import ticket

    @wrap_model_call
    def window(request: Any, handler: Any) -> Any:
        starts = [at for at, message in enumerate(request.messages) if message.type == "human"]
        return handler(request.override(messages=request.messages[starts[-10:][0] :]))

    @wrap_model_call
    def clear(request: Any, handler: Any) -> Any:
        old = [
            m.model_copy(update={"content": "-"}) if m.type == "tool" else m for m in request.messages[:-8]
        ]
        return handler(request.override(messages=old + request.messages[-8:]))

    summarize = SummarizationMiddleware(
        statelab.chat_model(), trigger=("tokens", 6000), keep=("messages", 10)
    )
    middleware = dict(zip(DESIGNS, ([], [window], [clear], [summarize]), strict=True))[design]
    saver = InMemorySaver() if middleware == [summarize] else None
    play, history = statelab.playback(ticket(TURNS)), []
    agent = create_agent(
        play.model, play.tools, system_prompt=play.system_prompt, middleware=middleware, checkpointer=saver
    )
    agent = statelab.record(agent, "long")
    for turn in play.turns():
        state = agent.invoke({"messages": history + turn["messages"]}, {"configurable": {"thread_id": "t"}})
        history = [] if saver else state["messages"]
    print(
        f"{design}: loading the journal into the database took {timed(statelab.runs)[1]:.2f} s",
        file=sys.stderr,
    )


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def measure(design: str) -> None:
    import resource  # not on Windows

    (inspect, diagnose), imports = timed(lambda: (statelab.inspect, statelab.diagnose))
    widget, opening = timed(lambda: inspect("long"))
    assert len(widget._main.turns) == TURNS
    _, search = timed(lambda: setattr(widget.search, "value", "ORD-09001"))
    last = widget.step.max
    places = [*random.Random(0).sample(range(1, last), 100), *range(last, last - 100, -1)]
    steps = [timed(lambda place=place: setattr(widget.step, "value", place))[1] for place in places]
    found, diagnosis = timed(lambda: diagnose("long"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{design:32} {last:,} steps; imports {imports:.2f} s; opens in {opening:.2f} s; search {search:.2f} s; "
        f"a step {1e3 * statistics.median(steps):.0f} ms, at worst {1e3 * max(steps):.0f}; "
        f"{len(found)} findings in {diagnosis:.2f} s; {peak / 1e6:.0f} MB",
        flush=True,
    )


if sys.argv[2:]:  # each part runs in a process of its own, so that no import or cache is warm
    {"record_run": record_run, "measure": measure}[sys.argv[1]](sys.argv[2])
else:
    with tempfile.TemporaryDirectory() as scratch:
        for each in DESIGNS:
            home = Path(sys.argv[1] if sys.argv[1:] else scratch, each)
            for part in ["measure"] if (home / "runs.duckdb").exists() else ["record_run", "measure"]:
                subprocess.run(
                    [sys.executable, __file__, part, each],
                    env=os.environ | {"STATELAB_HOME": str(home)},
                    check=True,
                )
