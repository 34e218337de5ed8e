"""A model call that has been sent, and that is recorded when its reply or error arrives."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from statelab.database.writer import now
from statelab.recording.run_writer import StoredItem


@dataclass(frozen=True)
class Stopwatch:
    started_at: str = field(default_factory=now)
    counter_at_start: float = field(default_factory=time.perf_counter)

    def columns(self) -> dict[str, Any]:
        elapsed = time.perf_counter() - self.counter_at_start
        return {"started_at": self.started_at, "duration_ms": round(1e3 * elapsed, 3)}


@dataclass(frozen=True)
class PendingCall:
    messages: list[StoredItem]  # all that the model sees, including what the provider adds
    options: dict[str, Any]
    model: str | None
    purpose: str = "agent"
    node: str | None = None
    api: str | None = None  # "chat" or "responses"
    held: Sequence[int] | None = None  # the positions of the messages that the provider added, if known
    complete: bool = True  # False if the provider also added messages that the recorder never saw
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
