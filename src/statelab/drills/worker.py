"""A drill's worker: the command that starts it, and the protocol of docs/drills.md."""

import json
import os
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from statelab import paths
from statelab.drills.process import WorkerProcess
from statelab.endpoint.protocol import Json
from statelab.errors import StatelabError
from statelab.services import node
from statelab.strategies.messages import text_of

Command = str | os.PathLike[str] | Sequence[str]
Reply = dict[str, Any]

DESK_WORKERS = {
    "langgraph": "langgraph_plain.py",
    "langgraph-hardened": "langgraph_hardened.py",
    "agno": "agno_plain.py",
    "agno-hardened": "agno_hardened.py",
    "ai-sdk": "ai_sdk_plain.ts",
    "ai-sdk-hardened": "ai_sdk_hardened.ts",
}
_NAMES = ", ".join(DESK_WORKERS)
_REPLY_KEYS = ("error", "pending", "ready", "reply", "unsupported")


def command_for(worker: Command) -> list[str]:
    """The command for a desk worker's name, a script, a command line or a list of words. No shell is used."""
    if isinstance(worker, str) and worker in DESK_WORKERS:
        worker = paths.bundled("notebooks") / "desk" / DESK_WORKERS[worker]
    try:
        if isinstance(worker, str | os.PathLike):
            # shlex would read the backslashes of a Windows path as escapes.
            line = str(worker).replace("\\", "\\\\") if sys.platform == "win32" else str(worker)
            words = [str(worker)] if os.path.isfile(worker) else shlex.split(line)
        else:
            words = [os.fspath(word) for word in worker]
        if words[0].endswith(".py"):
            return [sys.executable, *words]
        if words[0].endswith(".ts"):
            return [*node.command(words[0]), *words[1:]]
        return [str(Path(words[0]).absolute()), *words[1:]] if Path(words[0]).is_file() else words
    except (ValueError, IndexError, TypeError):
        raise StatelabError(f"The worker {worker!r} is neither a command nor one of: {_NAMES}.") from None


class Client:
    """A client of the rig's model and payment service, and what the rig has seen of it."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.thread: str | None = None  # its model calls are recorded under this thread
        self.requests: list[Json] = []  # what it has sent to the model in its current turn
        self.released = threading.Event()  # the model answers it only while this is set
        self.released.set()

    def saw(self, text: str) -> bool:
        """Whether the text is in one of its requests to the model."""
        return any(text in text_of(message) for request in self.requests for message in request["messages"])

    @contextmanager
    def held_at_model(self) -> Iterator[None]:
        """The model does not answer this client until the block ends."""
        self.released.clear()
        try:
            yield
        finally:
            self.released.set()


class Worker(Client):
    """A client that is a process of its own."""

    def __init__(self, command: Sequence[str], letter: str, name: str, timeout: float) -> None:
        super().__init__(letter)
        self.ready = False
        try:
            self.process = WorkerProcess(command, f"{letter} of {name}", timeout)
        except OSError as error:
            raise StatelabError(
                f"Cannot run {command[0]!r} ({error.strerror}).", f"The desk's workers are: {_NAMES}."
            ) from None

    def send(self, request: Json) -> None:
        self._op = request["op"]
        self.process.send(request)

    def receive(self) -> Reply:
        """Its reply, or {"killed": True} if the drill killed it first."""
        if not (line := self.process.receive_line(repr(self._op))):
            return {"killed": True}
        with suppress(ValueError, RecursionError):
            reply = json.loads(line)
            if isinstance(reply, dict) and any(reply.get(key) not in (None, False) for key in _REPLY_KEYS):
                return reply
        raise self.process.error(
            f"printed {line.decode(errors='replace').strip()[:80]!r} in reply to {self._op!r}. "
            f"A reply is one line of JSON with one of {', '.join(_REPLY_KEYS)}; logs go to stderr"
        )
