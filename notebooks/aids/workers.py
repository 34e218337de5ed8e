"""Running desk/chat_worker.py processes for lesson 09, and drawing their timings."""

import atexit
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import pandas as pd

from aids.listing import DESK
from statelab import StatelabError
from statelab.course.kit import (
    GREY,
    INK,
    STATE,
    STORED,
    Picture,
    WorkerProcess,
    picture,
    translate,
    turn_axes,
)

Json = dict[str, Any]
_TIMEOUT = 120  # seconds


class Worker:
    """A chat worker. If its process is dead when a request comes, a new one is started."""

    def __init__(self, name: str, settings: dict[str, str]) -> None:
        self.name, self._settings = name, settings
        self.last: Json = {}  # the reply to the latest request
        self._start()

    def _start(self) -> None:
        command = [sys.executable, str(DESK / "chat_worker.py")]
        self.process = WorkerProcess(command, self.name, _TIMEOUT, **self._settings)

    def kill(self) -> None:
        self.process.close()

    def restart(self) -> None:
        """Kill the process, and start a new one."""
        self.kill()
        self._start()

    def send(self, thread: str, text: str, **options: Any) -> None:
        """Begin a turn, without waiting for it."""
        if self.process.popen.poll() is not None:
            self.restart()
        self._id, self.last = uuid4().hex, {}
        self.process.send({"id": self._id, "thread": thread, "text": text, **options})

    def wait(self, seconds: float) -> bool:
        """Whether the turn has ended, or paused, within so many seconds."""
        while not self.last and self.process.has_output(seconds):
            if not (line := self.process.receive_line("a turn")):
                raise StatelabError(f"Worker {self.name} was killed before it replied.")
            # Skip what print() wrote, and replies to a cell that was interrupted.
            if line.startswith(b'{"id"') and (reply := json.loads(line))["id"] == self._id:
                self.last = reply
        return bool(self.last)

    def result(self) -> Json:
        if not self.wait(_TIMEOUT):
            self.kill()
            raise StatelabError(f"Worker {self.name} gave no answer in {_TIMEOUT} s.", "Run the cell again.")
        return self.last

    def ask(self, thread: str, text: str, **options: Any) -> str:
        """A whole turn. Returns the reply, with the name of the worker."""
        self.send(thread, text, **options)
        return f"{self.name}: {self._result_or_raise()['reply']}"

    @contextmanager
    def paused(self, thread: str, text: str, **options: Any) -> Iterator[None]:
        """Hold a turn just before its model call, for as long as the block lasts."""
        try:
            self.send(thread, text, pause=True, **options)
            self._result_or_raise()
            yield
        finally:
            self.last = {}
            self.process.send()  # a blank line ends the pause

    def _result_or_raise(self) -> Json:
        if error := self.result().get("error"):
            raise StatelabError(f"Worker {self.name} failed: {error}")
        return self.last


_workers: list[Worker] = []


def start_workers(names: str, endpoint: Any, postgres_url: str, redis_url: str) -> list[Worker]:
    """A worker for each letter of `names`. Any from an earlier call are stopped."""
    stop_workers()
    model = {"model": endpoint.model, "base_url": endpoint.base_url, "api_key": endpoint.api_key}
    settings = {"DESK_MODEL": json.dumps(model), "DESK_POSTGRES": postgres_url, "DESK_REDIS": redis_url}
    _workers.extend(started := [Worker(name, settings) for name in names])
    return started


@atexit.register
def stop_workers() -> None:
    for worker in _workers:
        worker.kill()


def plot_turn_times(times: pd.DataFrame) -> Picture:
    """Draw the columns load, save, total and "in memory", in milliseconds, with a row for each turn."""
    load, save, total = times[["load", "save", "total"]].median()
    alt = translate(
        "Stacked bars for {turns} turns. The median turn takes {total:.1f} ms, "
        "of which loading is {load:.1f} ms and saving {save:.1f} ms.",
        turns=len(times),
        total=total,
        load=load,
        save=save,
    )
    turns, both = range(1, len(times) + 1), times["load"] + times["save"]
    with picture(alt, 3.4) as figure:
        ax = figure.subplots()
        ax.bar(turns, times["load"], color=STATE, label=translate("load"))
        ax.bar(turns, times["save"], bottom=times["load"], color=STORED, label=translate("save"))
        rest = (times["total"] - both).clip(lower=0)
        ax.bar(turns, rest, bottom=both, color=GREY, alpha=0.35, label=translate("model and\nframework"))
        ax.plot(turns, times["in memory"], color=INK, lw=1.4, label=translate("whole turn,\nin memory"))
        turn_axes(
            ax,
            translate("Where a turn's time goes, on two workers that share Postgres"),
            translate("milliseconds"),
        )
        ax.set(xlabel=translate("turn"), xlim=(0.3, len(times) + 0.7))
        ax.legend(loc="lower left", bbox_to_anchor=(1, 0), reverse=True)
    return figure
