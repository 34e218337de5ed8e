"""The time that a strategy adds to one model call, beside LangChain's tools on the same history."""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import ModelRequest, SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import trim_messages
from langgraph.runtime import Runtime
from tickets import ticket

import statelab
from statelab.strategies.langchain_messages import from_openai

BUDGET, CALLS = 8000, 60
MODEL = FakeListChatModel(responses=["A summary."])

Step = Callable[[list[Any]], Any]


def ours(spec: str) -> Step:
    middleware, state = statelab.middleware(spec), {}

    def step(messages: list[Any]) -> None:
        request = ModelRequest(model=MODEL, messages=messages, state=state)
        if response := middleware.wrap_model_call(request, lambda request: None):
            state.update(json.loads(json.dumps(response.command.update)))

    return step


def trimming(messages: list[Any]) -> None:
    trim_messages(messages, max_tokens=BUDGET, token_counter="approximate", start_on="human")


def summarizing() -> Step:
    """It shortens the state itself, so after its first call it is given only what it left."""
    middleware, state, read = SummarizationMiddleware(MODEL, trigger=("tokens", BUDGET)), [], 0

    def step(messages: list[Any]) -> None:
        nonlocal read
        state.extend(messages[read:])
        read = len(messages)
        if update := middleware.before_model({"messages": state}, Runtime()):
            state[:] = update["messages"][1:]

    return step


for turns in (100, 1000):
    history = [from_openai(message, str(at)) for at, message in enumerate(ticket(turns).messages[1:])]
    steps = {"trim_messages": trimming, "SummarizationMiddleware": summarizing()}
    steps |= {
        spec: ours(spec)
        for spec in (f"{name}:{BUDGET}" for name in ("trim", "compact", "summary", "retrieve"))
    }
    steps |= {spec: ours(spec) for spec in ("ledger:500", "mask:3", "offload:500")}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for end in [at for at, message in enumerate(history) if message.type == "ai"][-CALLS - 1 :]:
        for name, step in steps.items():
            # A checkpointer gives new objects at each call.
            messages = [message.model_copy() for message in history[:end]]
            start = time.process_time()
            step(messages)
            times[name].append(1e3 * (time.process_time() - start))
    peer = statistics.mean(times["trim_messages"][1:])
    print(
        f"{turns} turns, in ms: the first call; then the median and the mean; and the mean over trim_messages'"
    )
    for name, (first, *later) in times.items():
        mean = statistics.mean(later)
        print(f"  {name:24} {first:7.1f} {statistics.median(later):6.2f} {mean:6.2f} {mean / peer:6.2f}")
