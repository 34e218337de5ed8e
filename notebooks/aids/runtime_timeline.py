"""Watch one invocation from the inside, and draw the objects in use at each moment."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import pandas as pd
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from matplotlib.axes import Axes

from statelab.course.kit import (
    GREY,
    INK,
    LOST,
    STORED,
    SUMMARY,
    TOOL,
    Picture,
    picture,
    translatable,
    translate,
)

THREAD: Any = {"configurable": {"thread_id": "watched"}}
STEPS = {"invoke is called": translate("1, 2: take the inputs"), "invoke returns": translate("5: drop")}
_CELLS = {
    "same": translate("same object"),
    "another": translate("another"),
    "freed": translate("freed"),
    "alive": "",
}


class _HookReporter(AgentMiddleware):
    """Reports each hook that runs, with the runtime that it was given."""

    def __init__(self, report: Callable[[str, Any], None]) -> None:
        self.report = report

    def before_agent(self, state: Any, runtime: Any) -> None:
        self.report("before_agent", runtime)

    def before_model(self, state: Any, runtime: Any) -> None:
        self.report("before_model", runtime)

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        self.report("wrap_model_call", request.runtime)
        return handler(request)

    def after_model(self, state: Any, runtime: Any) -> None:
        self.report("after_model", runtime)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        self.report("wrap_tool_call", request.runtime)
        return handler(request)

    def after_agent(self, state: Any, runtime: Any) -> None:
        self.report("after_agent", runtime)


def watch(model: Any, tools: list[Any], question: Any, make_context: Callable[[], Any]) -> pd.DataFrame:
    """Build an agent, invoke it once, and return a row for each event.

    It takes a function that makes the context, because a context that the caller held could not be freed.
    """
    saver, store = InMemorySaver(), InMemoryStore()
    rows: list[dict[str, Any]] = []
    runtimes: list[Any] = []  # kept until the call ends, so that Python cannot reuse their ids
    contexts: list[weakref.ref[Any]] = []

    def add_event(event: str, runtime: Any = None) -> None:
        saved = len(list(saver.list(THREAD)))
        row = {"event": event, "store": "", "checkpoints": saved, "context": "", "runtime": ""}
        if runtime is not None:
            runtimes.append(runtime)
            distinct = list(dict.fromkeys(id(one) for one in runtimes if type(one) is type(runtime)))
            row["runtime"] = f"{type(runtime).__name__} {distinct.index(id(runtime)) + 1}"
            row["store"] = "same" if runtime.store is store else "another"
            row["context"] = "same" if runtime.context is contexts[0]() else "another"
        elif contexts:
            row["context"] = "freed" if contexts[0]() is None else "alive"
        rows.append(row)

    context = make_context()
    agent = create_agent(
        model,
        tools,
        middleware=[_HookReporter(add_event)],
        context_schema=type(context),
        checkpointer=saver,
        store=store,
    )
    add_event(translatable("create_agent returns"))
    contexts.append(weakref.ref(context))
    add_event(translatable("invoke is called"))
    agent.invoke(question, THREAD, context=context, durability="sync")  # each save ends before the next step
    add_event(translatable("invoke returns"))
    del context
    runtimes.clear()
    gc.collect()
    add_event(translatable("context is deleted"))
    return pd.DataFrame(rows, index=range(1, len(rows) + 1))


def plot_timeline(events: pd.DataFrame, upto: int | None = None) -> Picture:
    """The events of `watch`, top to bottom. With `upto`, that event is marked and later ones are left blank."""
    past = events.loc[:upto]
    alt = translate(
        "A timeline of {count} events. The blueprint, store and checkpointer span them all, the context "
        "spans the call, and each Runtime spans one run of a node.",
        count=len(events),
    )
    with picture(alt if upto is None else _caption(past), 1.3 + 0.3 * len(events), width=9.4) as figure:
        ax = figure.subplots()
        if upto is not None:
            ax.axhspan(upto - 0.5, upto + 0.5, color=LOST, linewidth=0)
        for column, colour in enumerate([GREY, STORED, STORED]):
            _bar(ax, column, 0.55, past.index[-1] + 0.45, colour)
        held = past.index[past["context"].isin(["alive", "same"])]
        if len(held):
            _bar(ax, 3, held[0] - 0.45, held[-1] + 0.45, SUMMARY)
        for at, row in past.iterrows():
            if row["runtime"]:
                _bar(ax, 4, at - 0.4, at + 0.4, TOOL)
            cells = [
                row["store"],
                translate("{count} saved", count=row["checkpoints"]),
                row["context"],
                row["runtime"],
            ]
            for column, cell in enumerate(cells, start=1):
                text = _CELLS.get(cell, cell)
                ax.text(column, at, text, ha="center", va="center", fontsize=9, color=INK)
            step = translate("3, 4: build, pass") if row["runtime"] else STEPS.get(row["event"], "")
            ax.text(4.55, at, step, va="center", fontsize=9, color=INK)
        ax.set(
            xlim=(-0.5, 6), ylim=(len(events) + 0.5, 0.5), ylabel=translate("events, in the order observed")
        )
        ax.set_title(translate("One invocation: the objects in use at each event"), pad=10)
        columns = [
            translate("Blueprint\nbuilt once"),
            translate("Store\ngiven once"),
            translate("Checkpointer\ngiven once"),
        ]
        columns += [
            translate("Context\none per call"),
            translate("Runtime\nper node run"),
            translate("Which of the\nfive steps"),
        ]
        ax.set_xticks([0, 1, 2, 3, 4, 5.1], columns)
        ax.set_yticks(events.index, [f"{translate(event)}  {at:2}" for at, event in events["event"].items()])
        for label in ax.get_yticklabels()[len(past) :]:
            label.set_alpha(0.35)
        ax.xaxis.tick_top()
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    return figure


def _bar(ax: Axes, column: int, start: float, end: float, colour: str) -> None:
    ax.bar(column, end - start, width=0.84, bottom=start, color=colour, alpha=0.35, linewidth=0)


def _caption(past: pd.DataFrame) -> str:
    now = past.iloc[-1]
    context = {
        "": translate("No call has brought a context yet."),
        "alive": translate("The caller holds the context."),
        "same": translate(
            "It is given {runtime}, which points to the caller's context.", runtime=now["runtime"]
        ),
        "another": translate(
            "It is given {runtime}, which points to another context.", runtime=now["runtime"]
        ),
        "freed": translate("The context has been freed, so no Runtime points to it."),
    }[now["context"]]
    return translate(
        "Event {number}: {event}. {context} Checkpoints saved so far: {saved}.",
        number=len(past),
        event=translate(now["event"]),
        context=context,
        saved=now["checkpoints"],
    )
