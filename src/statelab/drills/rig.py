"""All that surrounds the workers in a drill: the model, the ledger, the database, and a log of what was seen."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

from statelab.database.secrets import Redactor
from statelab.database.writer import now
from statelab.drills.payments import Ledger, Payment
from statelab.drills.worker import Reply, Worker
from statelab.endpoint import offline
from statelab.endpoint.backends import backend
from statelab.endpoint.protocol import Json
from statelab.endpoint.server import serve
from statelab.errors import StatelabError
from statelab.recording.endpoint import recorded
from statelab.recording.run_writer import RunWriter
from statelab.services.servers import postgres
from statelab.strategies.messages import text_of
from statelab.strategies.tokens import count


class NotOffered(Exception):
    """The worker says that it has no such feature."""


class Seat:
    """A worker, and what was seen of the request that it is serving."""

    def __init__(self, worker: Worker, lane: str) -> None:
        self.worker, self.lane, self.ready = worker, lane, False
        self.thread: str | None = None
        self.requests: list[Json] = []
        self.took = 0.0
        self.began = 0.0

    def saw(self, text: str) -> bool:
        """Was the text in a request that this worker made to the model, since it was last sent something?"""
        return any(text in text_of(message) for request in self.requests for message in request["messages"])


class Rig:
    def __init__(self, command: list[str], name: str, timeout: float) -> None:
        self._command, self._name, self.timeout = command, name, timeout
        self._database = postgres().url
        self._model, self._answer = backend(offline.respond)  # never a paid model
        self._seats: list[Seat] = []
        self.ledger = Ledger()
        self.run: RunWriter | None = None
        self.quiet = False
        # A drill forces its moment by acting while a worker waits for the model or the ledger.
        self.on_model: Callable[[Seat], None] = lambda seat: None
        self.on_payment: Callable[[Seat], None] = lambda seat: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for seat in self._seats:
            seat.worker.close()
        self.ledger.shutdown()
        self.ledger.server_close()

    def begin(self, run: RunWriter) -> None:
        self.run, self.quiet = run, False
        self.on_model = self.on_payment = lambda seat: None

    def log(self, seat: Seat, kind: str, text: str) -> None:
        if self.run and not self.quiet:
            event = {"run_id": self.run.id, "happened_at": now(), "lane": seat.lane, "kind": kind}
            self.run.write(("drill_events", {**event, "text": self.run.redactor.text(text)[:300]}))

    def spawn(self) -> Seat:
        """A new process, which boots while the drill goes on."""
        number = len(self._seats)
        lane = chr(65 + number % 26) + str(number // 26 or "")
        self._seats.append(seat := Seat(Worker(self._command, f"{lane} of {self._name}", self.timeout), lane))
        return seat

    def started(self, seat: Seat) -> Seat:
        """Workers are started one at a time, so that they do not race to make their tables."""
        if not seat.ready:
            endpoint = serve(self._model, partial(self._modelled, seat))
            model = {"base_url": endpoint.base_url, "api_key": endpoint.api_key, "name": endpoint.model}
            ledger_url = self.ledger.url_for(partial(self._paid, seat))
            seat.worker.send(
                {"op": "start", "model": model, "database_url": self._database, "ledger_url": ledger_url}
            )
            if "ready" not in (reply := seat.worker.receive()):
                raise StatelabError(
                    Redactor().text(f"Worker {seat.worker.label} answered 'start' with {reply!r:.200}.")
                )
            seat.ready = True
        return seat

    def seats(self, number: int) -> list[Seat]:
        """That many live workers."""
        live = [seat for seat in self._seats if not seat.worker.killed][:number]
        return [self.started(seat) for seat in live + [self.spawn() for _ in range(number - len(live))]]

    def _modelled(self, seat: Seat, request: Json) -> Iterator[Json]:
        seat.requests.append(request)
        self.log(
            seat,
            "model",
            f"calls the model: {len(request['messages'])} messages, {count(request['messages'])} tokens",
        )

        def answer(request: Json) -> Iterator[Json]:
            self.on_model(
                seat
            )  # inside the recording, so that a call which is held is seen to overlap another
            yield from self._answer(request)

        return (recorded(answer, self._model, self.run, seat.thread) if self.run else answer)(request)

    def _paid(self, seat: Seat, payment: Payment, new: bool) -> None:
        what = (
            f"pays {payment['order_id']} to {payment['user']}"
            if new
            else "repeats a key: the ledger pays nothing"
        )
        self.log(seat, "payment" if new else "duplicate", what)
        self.on_payment(seat)

    def kill(self, seat: Seat) -> None:
        self.log(seat, "kill", "killed")
        seat.worker.kill()

    def send(self, seat: Seat, op: str, user: str, thread: str, text: str | None = None) -> None:
        seat.requests, seat.thread, seat.began = [], f"{user}/{thread}", time.perf_counter()
        self.log(seat, "request", f"{user}: {text}" if text else f"told to {op}, for {user}")
        fields: dict[str, Any] = {} if text is None else {"text": text}
        seat.worker.send({"op": op, "user": user, "thread": thread, **fields})

    def receive(self, seat: Seat) -> Reply:
        reply = seat.worker.receive()
        seat.took = time.perf_counter() - seat.began
        if reply.get("unsupported"):
            raise NotOffered
        if not reply.get("killed"):
            said = f"refuses: {reply['error']}" if reply.get("error") else f"replies: {reply.get('reply')}"
            self.log(seat, "reply", "waits for approval" if reply.get("pending") else said)
        return reply

    def ask(self, seat: Seat, op: str, user: str, thread: str, text: str | None = None) -> Reply:
        self.send(seat, op, user, thread, text)
        return self.receive(seat)
