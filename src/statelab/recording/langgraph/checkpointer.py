"""Measuring the bytes that a checkpointer serializes, without serializing them again."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from langgraph.checkpoint.base import get_checkpoint_metadata

from statelab.recording.invocation import InvocationWriter
from statelab.recording.wrapping import Proxy, with_class


@dataclass
class _Meter:
    """What the serializer was given during one write."""

    size: int = 0
    saw_checkpoint: bool = False
    saw_metadata: bool = False


_meter: ContextVar[_Meter | None] = ContextVar("statelab_meter", default=None)


def metered(saver: Any, invocation: InvocationWriter) -> Any:
    """A view of the checkpointer that shares all its attributes, and records the size of what it writes."""
    view = with_class(_metered_class(saver.__class__), vars(saver))
    view._statelab_saver, view._statelab_invocation = saver, invocation
    return view


class _MeteredSerializer(Proxy):
    def dumps_typed(self, value: Any) -> Any:
        dumped = self._wrapped.dumps_typed(value)
        if (meter := _meter.get()) is not None:
            meter.size += len(dumped[1] or b"")
            if isinstance(value, dict):
                meter.saw_checkpoint |= "channel_versions" in value
                meter.saw_metadata |= "source" in value and "step" in value
        return dumped


@cache
def _metered_class(base: Any) -> Any:
    class Metered(base):  # type: ignore[misc]
        __slots__ = ("_statelab_invocation", "_statelab_saver")  # these stay out of the shared attributes

        @property
        def serde(self) -> Any:
            serde = self._statelab_saver.serde
            return serde if _meter.get() is None else _MeteredSerializer(serde)

        def __del__(self) -> None:
            """The view must not close the real checkpointer's connections."""

        def with_allowlist(self, extra: Any) -> Any:
            return metered(self._statelab_saver.with_allowlist(extra), self._statelab_invocation)

        def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            with _measuring(self, config, checkpoint=checkpoint, metadata=metadata):
                return super().put(config, checkpoint, metadata, new_versions)

        async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            with _measuring(self, config, checkpoint=checkpoint, metadata=metadata):
                return await super().aput(config, checkpoint, metadata, new_versions)

        def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> Any:
            path = [task_path] if _takes_task_path(base.put_writes) else []
            with _measuring(self, config, writes=writes):
                return super().put_writes(config, writes, task_id, *path)

        async def aput_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> Any:
            path = [task_path] if _takes_task_path(base.aput_writes) else []
            with _measuring(self, config, writes=writes):
                return await super().aput_writes(config, writes, task_id, *path)

    return Metered


@cache
def _takes_task_path(method: Any) -> bool:
    """LangGraph passes task_path only to a checkpointer that has such a parameter."""
    return "task_path" in inspect.signature(method).parameters


@contextmanager
def _measuring(
    saver: Any, config: Any, checkpoint: Any = None, metadata: Any = None, writes: Any = ()
) -> Iterator[None]:
    if _meter.get() is not None:  # aput has called put, and the write is already being measured
        yield
        return
    token = _meter.set(meter := _Meter())
    try:
        yield
    finally:
        _meter.reset(token)
    invocation, where = saver._statelab_invocation, config["configurable"]
    with invocation.guard("stored"):
        namespace, previous = where.get("checkpoint_ns", ""), where.get("checkpoint_id")
        agent_name = config.get("metadata", {}).get("lc_agent_name")
        if checkpoint is None:
            size = meter.size or sum(len(saver.serde.dumps_typed(value)[1]) for _, value in writes)
            invocation.save("writes", namespace, previous, None, size, agent_name)
            return
        size = meter.size
        if not meter.saw_checkpoint and hasattr(saver, "UPSERT_CHECKPOINTS_SQL"):
            # The Postgres checkpointers write the checkpoint and its scalar values as JSON.
            values = checkpoint["channel_values"].items()
            scalars = {key: value for key, value in values if isinstance(value, str | int | float | None)}
            size += _json_size({**checkpoint, "channel_values": scalars})
        elif not size:  # this checkpointer delegates to another, so count the whole checkpoint
            size = len(saver.serde.dumps_typed(checkpoint)[1])
        if not meter.saw_metadata:
            size += _json_size(get_checkpoint_metadata(config, metadata))
        invocation.save("checkpoint", namespace, checkpoint["id"], previous, size, agent_name)


def _json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=str).encode("utf-8", "ignore"))
