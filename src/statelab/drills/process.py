"""A worker's process, which reads lines of JSON from stdin and writes lines of JSON to stdout."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any

from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.services.leases import end_tree
from statelab.telemetry import NO_TELEMETRY

_LONGEST_LINE = 2**24


class WorkerProcess:
    """`timeout` is the seconds to wait for a line. `settings` are added to the process's environment."""

    def __init__(self, command: Sequence[str], name: str, timeout: float, **settings: str) -> None:
        self.name, self._timeout, self.killed = name, timeout, False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed by close())
        # A worker must not reach a paid model, or report to a tracing service.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "STATELAB_MODEL"))}
        try:
            self.popen: Any = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment | NO_TELEMETRY | settings,
                start_new_session=True,  # so that interrupting a notebook's cell does not stop it
            )
        except OSError:
            self._log.close()
            raise
        self._read_ahead()

    def _read_ahead(self) -> None:
        """Read the next line that is not blank. A thread does it, because reading a pipe has no timeout."""

        def read(result: futures.Future[bytes]) -> None:
            line = b""
            with suppress(ValueError):  # close() has closed the pipe
                while (line := self.popen.stdout.readline(_LONGEST_LINE)).isspace():
                    pass
            result.set_result(line)

        self._next_line: futures.Future[bytes] = futures.Future()
        threading.Thread(target=read, args=(self._next_line,), daemon=True).start()

    def send(self, request: Any = None) -> None:
        """Send the request as a line of JSON. With no request, send a blank line."""
        line = "" if request is None else json.dumps(request)
        with suppress(OSError, ValueError):  # if the process has died, receive_line() reports it
            self.popen.stdin.write(f"{line}\n".encode())
            self.popen.stdin.flush()

    def has_output(self, seconds: float = 0) -> bool:
        """Whether a line arrives, or the output ends, within so many seconds."""
        return bool(futures.wait([self._next_line], seconds).done)

    def receive_line(self, request_name: str) -> bytes:
        """The next line, which is empty if we killed the process. `request_name` is for error messages."""
        if not self.has_output(self._timeout):
            raise self.error(
                f"gave no reply to {request_name} in {self._timeout:g} s (does it flush its output?)"
            )
        if line := self._next_line.result():
            self._read_ahead()
        elif not self.killed:
            raise self.error(f"ended before it replied to {request_name}")
        return line

    def error(self, problem: str) -> StatelabError:
        """An error that names the worker, and quotes the end of its stderr."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 1500))
        last = "\n".join(self._log.read().decode(errors="replace").strip().splitlines()[-3:])
        logged = f" It last logged:\n{last}" if last else ""
        return StatelabError(Redactor().text(f"Worker {self.name} {problem}.{logged}"))

    def kill(self) -> None:
        """Kill the process and all that it started. They get no chance to clean up."""
        if not self.killed:
            self.killed = True
            if self.popen.returncode is None:  # otherwise its id may be another process's by now
                end_tree(self.popen.pid)
                if sys.platform != "win32":  # this finds children whose parent has already ended
                    with suppress(OSError):
                        os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()

    def close(self) -> None:
        self.kill()
        self._log.close()
        with suppress(OSError):
            self.popen.stdin.close()
        # Closing a pipe blocks while a thread reads it.
        self._next_line.add_done_callback(lambda _: self.popen.stdout.close())
