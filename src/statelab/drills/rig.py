"""The rig surrounds the workers of a drill: the model, the payment service, Postgres, and a log of events."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from statelab.database.writer import now
from statelab.drills.payments import Payment, PaymentService
from statelab.drills.worker import Client, Reply, Worker
from statelab.endpoint import offline
from statelab.endpoint.backends import chat_backend
from statelab.endpoint.protocol import Json
from statelab.endpoint.server import serve
from statelab.language import translate, translate_count
from statelab.recording.endpoint import recorded
from statelab.recording.run_writer import RunWriter
from statelab.services.servers import postgres
from statelab.strategies.tokens import count


class NotOffered(Exception):
    """The worker says that it has no such feature."""


def wait_until(condition: Callable[[], Any], seconds: float, interval: float = 0.005) -> Any:
    """Call `condition` until it returns a true value or the time is up. Returns its last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(interval)
    return value


class Rig:
    """`command` starts a worker process. Workers inside this process need none, and use `connect`."""

    def __init__(self, command: Sequence[str] = (), name: str = "", timeout: float = 60) -> None:
        self._command, self._name, self.timeout = command, name, timeout
        self._database_url = postgres().url
        self._model, self._answer = chat_backend(offline.respond)  # never a paid model
        self._workers: list[Worker] = []
        self.payment_service = PaymentService()
        self.begin(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.close()
        self.payment_service.shutdown()
        self.payment_service.server_close()

    def begin(self, run: RunWriter | None) -> None:
        """Get ready for a drill, which `run` records."""
        self.run, self.log_events = run, True
        # These are called while a worker waits for a reply, so a drill can kill it at an exact point.
        self.on_model: Callable[[Client], None] = lambda client: None
        self.on_payment: Callable[[Client], None] = lambda client: None

    def log(self, client: Client, kind: str, text: str) -> None:
        """Add an event to the drill's timeline."""
        if self.run and self.log_events:
            event = {"run_id": self.run.id, "happened_at": now(), "lane": client.name, "kind": kind}
            self.run.write(("drill_events", {**event, "text": self.run.redactor.text(text)[:300]}))

    def connect(self, client: Client) -> Json:
        """The protocol's "start" request. Each client gets its own addresses, so we know whose calls we see."""
        endpoint = serve(self._model, partial(self._model_call, client))
        return {
            "op": "start",
            "model": {"base_url": endpoint.base_url, "api_key": endpoint.api_key, "name": endpoint.model},
            "database_url": self._database_url,
            "ledger_url": self.payment_service.url_for(partial(self._payment, client)),
        }

    def _model_call(self, client: Client, request: Json) -> Iterator[Json]:
        messages = request["messages"]
        length = translate_count(len(messages), "{count} message", "{count:,} messages")
        tokens = translate_count(count(messages), "{count} token", "{count:,} tokens")
        self.log(
            client, "model", translate("calls the model: {length}, {tokens}", length=length, tokens=tokens)
        )

        def answer(request: Json) -> Iterator[Json]:
            """This runs inside the recording, so a call that is held is recorded as overlapping another."""
            client.requests.append(request)
            self.on_model(client)
            client.released.wait(self.timeout)
            yield from self._answer(request)

        return (recorded(answer, self._model, self.run, client.thread) if self.run else answer)(request)

    def _payment(self, client: Client, payment: Payment, paid: bool) -> None:
        if paid:
            self.log(
                client,
                "payment",
                translate("pays {order} to {user}", order=payment["order_id"], user=payment["user"]),
            )
        else:
            self.log(client, "duplicate", translate("repeats a key: the payment service pays nothing"))
        self.on_payment(client)

    def spawn(self) -> Worker:
        """Launch a worker's process, without waiting for it. They are named A to Z, then A1 to Z1, and so on."""
        number = len(self._workers)
        letter = chr(ord("A") + number % 26) + str(number // 26 or "")
        self._workers.append(worker := Worker(self._command, letter, self._name, self.timeout))
        return worker

    def start(self, worker: Worker) -> Worker:
        """Wait until the worker is ready. Start one at a time, or they race to create their tables."""
        if not worker.ready:
            worker.send(self.connect(worker))
            if "ready" not in (reply := worker.receive()):
                raise worker.process.error(f"answered 'start' with {reply!r:.200}")
            worker.ready = True
        return worker

    def workers(self, number: int) -> list[Worker]:
        """That many ready workers. Those that are alive are used again."""
        alive = [worker for worker in self._workers if not worker.process.killed][:number]
        new = [self.spawn() for _ in range(number - len(alive))]
        return [self.start(worker) for worker in alive + new]

    def kill(self, worker: Worker) -> None:
        self.log(worker, "kill", translate("killed"))
        worker.process.kill()

    def send(self, worker: Worker, op: str, user: str, thread: str, text: str | None = None) -> None:
        worker.requests, worker.thread = [], f"{user}/{thread}"
        self.log(
            worker,
            "request",
            f"{user}: {text}" if text else translate("told to {op}, for {user}", op=op, user=user),
        )
        worker.send({"op": op, "user": user, "thread": thread} | ({} if text is None else {"text": text}))

    def receive(self, worker: Worker) -> Reply:
        reply = worker.receive()
        if reply.get("unsupported"):
            raise NotOffered
        if not reply.get("killed"):
            text = (
                translate("refuses: {error}", error=reply["error"])
                if reply.get("error")
                else translate("replies: {reply}", reply=reply.get("reply"))
            )
            self.log(worker, "reply", translate("waits for approval") if reply.get("pending") else text)
        return reply

    def ask(self, worker: Worker, op: str, user: str, thread: str, text: str | None = None) -> Reply:
        self.send(worker, op, user, thread, text)
        return self.receive(worker)
