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

from statelab.recording.invocation import Invocation


@dataclass
class _Meter:
    size: int = 0
    saw_checkpoint: bool = False
    saw_metadata: bool = False


_meter: ContextVar[_Meter | None] = ContextVar("statelab_meter", default=None)


class _MeteredSerializer:
    def __init__(self, serde: Any) -> None:
        self._serde = serde

    def __getattr__(self, name: str) -> Any:
        return getattr(self._serde, name)

    def dumps_typed(self, value: Any) -> Any:
        dumped = self._serde.dumps_typed(value)
        if (meter := _meter.get()) is not None:
            meter.size += len(dumped[1] or b"")
            if isinstance(value, dict):
                meter.saw_checkpoint |= "channel_versions" in value
                meter.saw_metadata |= "source" in value and "step" in value
        return dumped


def _json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=str).encode("utf-8", "ignore"))


@cache
def _tapped_class(base: Any) -> Any:
    class Tapped(base):  # type: ignore[misc]
        __slots__ = ("_statelab_invocation", "_statelab_saver")

        @property
        def serde(self) -> Any:
            serde = self._statelab_saver.serde
            return serde if _meter.get() is None else _MeteredSerializer(serde)

        def __del__(self) -> None:
            """The real saver's connections are not this view's to close."""

        def with_allowlist(self, extra: Any) -> Any:
            return tapped(self._statelab_saver.with_allowlist(extra), self._statelab_invocation)

        def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            with _measuring(self, config, checkpoint=checkpoint, metadata=metadata):
                return super().put(config, checkpoint, metadata, new_versions)

        async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            with _measuring(self, config, checkpoint=checkpoint, metadata=metadata):
                return await super().aput(config, checkpoint, metadata, new_versions)

        def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> Any:
            with _measuring(self, config, writes=writes):
                return super().put_writes(config, writes, task_id, *_path(base.put_writes, task_path))

        async def aput_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> Any:
            with _measuring(self, config, writes=writes):
                return await super().aput_writes(config, writes, task_id, *_path(base.aput_writes, task_path))

    return Tapped


def _path(method: Any, task_path: str) -> tuple[str, ...]:
    return (task_path,) if _takes_path(method) else ()


@cache
def _takes_path(method: Any) -> bool:
    """LangGraph passes task_path only to savers that name it."""
    return "task_path" in inspect.signature(method).parameters


@contextmanager
def _measuring(
    tap: Any, config: Any, checkpoint: Any = None, metadata: Any = None, writes: Any = ()
) -> Iterator[None]:
    if _meter.get() is not None:  # aput has called put
        yield
        return
    token = _meter.set(meter := _Meter())
    try:
        yield
    finally:
        _meter.reset(token)
    invocation, where = tap._statelab_invocation, config["configurable"]
    with invocation.guard("stored"):
        namespace, previous = where.get("checkpoint_ns", ""), where.get("checkpoint_id")
        if checkpoint is None:
            size = meter.size or sum(len(tap.serde.dumps_typed(value)[1]) for _, value in writes)
            invocation.save("writes", namespace, previous, None, size)
            return
        size = meter.size
        if not meter.saw_checkpoint and hasattr(
            tap, "UPSERT_CHECKPOINTS_SQL"
        ):  # Postgres: JSON, scalars inline
            values = checkpoint["channel_values"].items()
            inline = {key: value for key, value in values if isinstance(value, str | int | float | None)}
            size += _json_size({**checkpoint, "channel_values": inline})
        elif not size:  # a saver that hands its work to another: count the whole checkpoint
            size = len(tap.serde.dumps_typed(checkpoint)[1])
        if not meter.saw_metadata:
            size += _json_size(get_checkpoint_metadata(config, metadata))
        invocation.save("checkpoint", namespace, checkpoint["id"], previous, size)


def tapped(saver: Any, invocation: Invocation) -> Any:
    """A view of the saver that shares all its attributes, and reports what it writes."""
    view = object.__new__(_tapped_class(saver.__class__))
    view.__dict__ = saver.__dict__
    view._statelab_saver, view._statelab_invocation = saver, invocation
    return view
