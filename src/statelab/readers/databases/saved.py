"""A checkpoint as it was saved, and the base of the stores that hold checkpoints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from statelab.readers.databases.store import Failures
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Run


class Write(NamedTuple):
    """What one task wrote to one channel, in the step that followed a checkpoint."""

    task_path: str
    channel: str
    size: int
    value: Callable[[], Any]  # few are needed, so each is decoded on demand


class Saved(NamedTuple):
    """Only the outer graph's checkpoints are decoded. Of a subgraph's we take the size and the metadata."""

    namespace: str
    size: int
    id: str = ""
    parent_id: str | None = None
    checkpoint: dict[str, Any] | None = None
    metadata: Mapping[str, Any] = {}
    writes: Sequence[Write] = ()  # their bytes are not in `size`


class CheckpointStore:
    knows_bytes = True

    def saved(self, thread_id: str) -> Iterator[Saved]:
        """Oldest first."""
        raise NotImplementedError

    def read(self, ids: Sequence[str], name: str) -> Run:
        from statelab.readers.databases.checkpoint_history import add_thread  # LangChain is slow to import

        has = Contents(states=True, every_state=True, stored_bytes=self.knows_bytes)
        builder, failures = RunBuilder(name, has, "langgraph"), Failures(len(ids))
        for thread_id in ids:
            with failures.of_thread(thread_id):
                add_thread(builder, thread_id, self.saved(thread_id))
        builder.skipped.update(failures.skipped)
        return builder.run()


def time_of(checkpoint_id: Any) -> datetime | None:
    """A checkpoint's id is a version 6 UUID, which starts with the time in tenths of a microsecond."""
    with suppress(AttributeError, TypeError, ValueError, OverflowError):
        if (uuid := UUID(checkpoint_id)).version == 6:
            ticks = (uuid.int >> 80) << 12 | (uuid.int >> 64) & 0xFFF
            return datetime(1582, 10, 15) + timedelta(microseconds=ticks // 10)
    return None
