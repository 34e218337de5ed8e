"""A recorded copy of a compiled LangGraph graph, which gives each invocation an observer."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver, get_checkpoint_metadata
from langgraph.types import Command

from statelab.recording.chains import Chains
from statelab.recording.invocation import InvocationWriter
from statelab.recording.langgraph import compat
from statelab.recording.langgraph.checkpointer import metered
from statelab.recording.langgraph.items import LangChainItemCache
from statelab.recording.langgraph.observer import Observer
from statelab.recording.langgraph.store import RecordedStore
from statelab.recording.run_writer import RunWriter
from statelab.recording.wrapping import on_exit, original_class, subclass, with_class


def recorded(agent: Any, name: str, run_id: str | None, user_field: str) -> Any:
    items = LangChainItemCache(RunWriter(name, "langgraph", run_id, user_field))
    kind = subclass(original_class(agent), _RecordedGraph, _items=items, _chains=Chains())
    return with_class(kind, dict(vars(agent)))


class _RecordedGraph:
    """invoke, batch and the event streams all go through stream or astream."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        with _observed(self, _kind(input), config, kwargs.get("context")) as graph:
            yield from graph.stream(input, config, **kwargs)

    async def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        with _observed(self, _kind(input), config, kwargs.get("context")) as graph:
            async with aclosing(graph.astream(input, config, **kwargs)) as chunks:
                async for chunk in chunks:
                    yield chunk

    def bulk_update_state(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        with _observed(self, "update", config, None) as graph:
            return graph.bulk_update_state(config, *args, **kwargs)

    async def abulk_update_state(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        with _observed(self, "update", config, None) as graph:
            return await graph.abulk_update_state(config, *args, **kwargs)


def _kind(input: Any) -> str:
    """Whether this input starts a turn or continues the last one."""
    if isinstance(input, Command):
        return "input" if input.resume is None and input.update else "resume"
    nothing_new = isinstance(input, dict) and list(input) == ["messages"] and input["messages"] == []
    return "resume" if input is None or nothing_new else "input"


@contextmanager
def _observed(agent: Any, kind: str, config: RunnableConfig | None, context: Any) -> Iterator[Any]:
    """A copy of the graph for one invocation, with its own observer, so that invocations can overlap."""
    graph = with_class(original_class(agent), dict(vars(agent)))
    has_saver = isinstance(getattr(agent, "checkpointer", None), BaseCheckpointSaver)
    given, saved, config_error = None, None, None
    try:
        given = _user_config(agent.config, config)
        # LangGraph moves the keys that it does not know into `configurable`, and then saves the scalars there.
        saved = get_checkpoint_metadata(compat.ensure_config(agent.config, config), {}) if has_saver else None
    except Exception as error:
        config_error = error
    thread = given and given["configurable"].get("thread_id", given.get("thread_id"))
    thread_id = None if thread is None else str(thread)
    invocation = InvocationWriter(agent._items.run, kind, thread_id, has_saver, given, context, saved)
    if config_error:
        invocation.failed("config", config_error)
    observer = Observer(invocation, agent._items, agent._chains, runs_nodes=kind != "update")
    with invocation.guard("everything"):
        own = agent.config or {}
        callbacks = merge_configs({"callbacks": own.get("callbacks")}, {"callbacks": [observer]})["callbacks"]
        graph.config = {**own, "callbacks": callbacks}
    with invocation.guard("state"):
        graph.channels = observer.observed_channels(agent.channels, list(agent.stream_channels_list))
    with invocation.guard("stored"):
        if has_saver:
            graph.checkpointer = metered(agent.checkpointer, invocation)
    with invocation.guard("store"):
        if agent.store is not None:
            graph.store = RecordedStore(agent.store, _invocation=invocation)
    with on_exit(observer.finish):
        yield graph


def _user_config(*configs: RunnableConfig | None) -> dict[str, Any]:
    """The graph's and the caller's configs, merged, without LangGraph's internal keys."""
    merged: dict[str, Any] = {"configurable": {}}
    for key, value in (pair for config in configs for pair in (config or {}).items()):
        if key in ("configurable", "metadata") and value:
            public = {k: v for k, v in value.items() if not str(k).startswith("__")}  # type: ignore[attr-defined]
            merged[key] = merged.get(key, {}) | public
        elif value is not None and key != "configurable":
            merged[key] = value
    return merged
