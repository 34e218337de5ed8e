"""Recording a compiled LangGraph graph."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph._internal._config import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver, get_checkpoint_metadata
from langgraph.types import Command

from statelab.recording.invocation import Invocation
from statelab.recording.langgraph.items import Items
from statelab.recording.langgraph.observer import Observer
from statelab.recording.langgraph.saver_tap import tapped
from statelab.recording.langgraph.store_tap import TappedStore
from statelab.recording.run_writer import RunWriter


def recorded(agent: Any, name: str, run_id: str | None, user_field: str) -> Any:
    run = RunWriter(name, "langgraph", run_id, user_field)
    base = getattr(agent, "_unrecorded", type(agent))  # recording again replaces the recording
    # The run lives on the class, because with_config() and copy() rebuild a graph from its class.
    own = {"_unrecorded": base, "_run": run, "_items": Items(run), "__module__": base.__module__}
    return _copy_as(type(base.__name__, (_Recorded, base), own), agent)


def _copy_as(kind: type, graph: Any) -> Any:
    twin: Any = object.__new__(kind)
    twin.__dict__.update(graph.__dict__)
    return twin


class _Recorded:
    """invoke, batch and the event streams all go through stream or astream."""

    _unrecorded: Any
    _run: RunWriter
    _items: Items

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        with _observed(self, _kind(input), config, kwargs.get("context")) as graph:
            yield from graph.stream(input, config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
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
    """Whether this starts a turn, or goes on with the last one."""
    if isinstance(input, Command):
        return "input" if input.resume is None and input.update else "resume"
    nothing_new = isinstance(input, dict) and list(input) == ["messages"] and input["messages"] == []
    return "resume" if input is None or nothing_new else "input"


@contextmanager
def _observed(agent: Any, kind: str, config: RunnableConfig | None, context: Any) -> Iterator[Any]:
    """A throwaway copy of the graph, wired to an observer of its own. Invocations share nothing."""
    run, graph, given, saved, unread = agent._run, _copy_as(agent._unrecorded, agent), None, None, None
    has_saver = isinstance(getattr(agent, "checkpointer", None), BaseCheckpointSaver)
    try:
        given = _given(agent.config, config)
        # LangGraph moves the keys that it does not know into `configurable`, and then saves the scalars there.
        saved = get_checkpoint_metadata(ensure_config(agent.config, config), {}) if has_saver else None
    except Exception as error:
        unread = error
    thread = given and given["configurable"].get("thread_id", given.get("thread_id"))
    invocation = Invocation(
        run, kind, None if thread is None else str(thread), has_saver, given, context, saved
    )
    if unread:
        invocation.failed("config", unread)
    observer = Observer(invocation, agent._items)
    with invocation.guard("everything"):
        own = agent.config or {}
        callbacks = merge_configs({"callbacks": own.get("callbacks")}, {"callbacks": [observer]})["callbacks"]
        graph.config = {**own, "callbacks": callbacks}
    with invocation.guard("state"):
        graph.channels = observer.watch(agent.channels, list(agent.stream_channels_list))
    with invocation.guard("stored"):
        if has_saver:
            graph.checkpointer = tapped(agent.checkpointer, invocation)
    with invocation.guard("store"):
        if agent.store is not None:
            graph.store = TappedStore(agent.store, invocation)
    failure = None
    try:
        yield graph
    except BaseException as error:
        failure = error
        raise
    finally:
        observer.finish(failure, runs_nodes=kind != "update")


def _given(*configs: RunnableConfig | None) -> dict[str, Any]:
    """The config that the caller and the graph gave, without LangGraph's own wiring."""
    given: dict[str, Any] = {"configurable": {}}
    for key, value in (pair for config in configs for pair in (config or {}).items()):
        if key in ("configurable", "metadata") and value:
            public = {k: v for k, v in value.items() if not str(k).startswith("__")}  # type: ignore[attr-defined]
            given[key] = given.get(key, {}) | public
        elif value is not None and key != "configurable":
            given[key] = value
    return given
