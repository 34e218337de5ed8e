"""A worker process, spoken to in JSON lines. docs/drills.md gives the protocol."""

import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from statelab import paths
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.services import node
from statelab.services.leases import end_tree
from statelab.telemetry import NO_TELEMETRY

Command = str | os.PathLike[str] | Sequence[str]
Reply = dict[str, Any]

DESK = {
    "langgraph": "langgraph_plain.py",
    "langgraph-hardened": "langgraph_hardened.py",
    "agno": "agno_plain.py",
    "agno-hardened": "agno_hardened.py",
    "ai-sdk": "ai_sdk_plain.ts",
    "ai-sdk-hardened": "ai_sdk_hardened.ts",
}
_REPLIES = {"ready", "reply", "pending", "error", "unsupported"}
_LONGEST_LINE = 2**24


def command_for(worker: Command) -> list[str]:
    """From the name of one of the desk's workers, a script, a command line or its words. No shell is involved."""
    if isinstance(worker, str) and worker in DESK:
        worker = paths.bundled("notebooks") / "desk" / DESK[worker]
    try:
        if isinstance(worker, str | os.PathLike):
            line = (
                str(worker).replace("\\", "\\\\") if sys.platform == "win32" else str(worker)
            )  # C:\a is a path
            words = [str(worker)] if os.path.isfile(worker) else shlex.split(line)
        else:
            words = [os.fspath(word) for word in worker]
        if words[0].endswith(".py"):
            return [sys.executable, *words]
        if words[0].endswith(".ts"):
            return [*node.command(words[0]), *words[1:]]
        return [str(Path(words[0]).absolute()), *words[1:]] if Path(words[0]).is_file() else words
    except (ValueError, IndexError, TypeError):
        raise StatelabError(
            f"The worker {worker!r} is neither a command nor one of: {', '.join(DESK)}."
        ) from None


class Worker:
    def __init__(self, command: list[str], label: str, timeout: float) -> None:
        self.label, self._timeout, self.killed = label, timeout, False
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the worker)
        # A drill never spends, and never reports to a tracing service.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "STATELAB_MODEL"))}
        environment |= NO_TELEMETRY
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._errors, env=environment, start_new_session=True
            )
        except OSError as error:
            self._errors.close()
            known = ", ".join(DESK)
            raise StatelabError(
                f"Cannot run {command[0]!r} ({error.strerror}). The desk's workers are: {known}."
            ) from None
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as out:
            while (line := out.readline(_LONGEST_LINE)) and self._lines.qsize() < 100:
                if line.strip():
                    self._lines.put(line)
        self._lines.put(b"")

    def send(self, request: dict[str, Any]) -> None:
        assert self._process.stdin
        self._asked = request["op"]
        with suppress(OSError, ValueError):  # if it has died, receive() will say so
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    @property
    def has_replied(self) -> bool:
        return not self._lines.empty()

    def receive(self) -> Reply:
        """Its reply, or {"killed": True} if the drill killed it first."""
        try:
            line = self._lines.get(timeout=self._timeout)
        except queue.Empty:
            raise self._fault(
                f"gave no reply to {self._asked!r} in {self._timeout:g} s (does it flush its output?)"
            ) from None
        if not line:
            if self.killed:
                return {"killed": True}
            raise self._fault(f"ended before it replied to {self._asked!r}")
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict) and any(
                reply.get(key) not in (None, False) for key in _REPLIES
            ):
                return reply
        raise self._fault(
            f"printed {line.decode(errors='replace').strip()[:80]!r} in reply to {self._asked!r}. A reply is one line "
            f"of JSON with one of {', '.join(sorted(_REPLIES))}; logs go to stderr"
        )

    def _fault(self, what: str) -> StatelabError:
        self._errors.seek(max(0, os.fstat(self._errors.fileno()).st_size - 1500))
        last = "\n".join(self._errors.read().decode(errors="replace").strip().splitlines()[-3:])
        return StatelabError(
            Redactor().text(f"Worker {self.label} {what}." + (f" It last logged:\n{last}" if last else ""))
        )

    def kill(self) -> None:
        """With no chance to tidy up, and with all that it started."""
        if not self.killed:
            self.killed = True
            end_tree(self._process.pid)
            if sys.platform != "win32":  # children whose parent has already gone
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.kill()
        self._errors.close()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
