"""The drills' payment service. It runs outside the workers, so killing one does not undo a payment."""

import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from statelab.endpoint.server import LoopbackServer

Payment = dict[str, Any]


class PaymentService(LoopbackServer):
    def __init__(self) -> None:
        super().__init__(_Handler)
        self.payments: list[Payment] = []
        self.listeners: dict[str, Callable[[Payment, bool], None]] = {}
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def url_for(self, listener: Callable[[Payment, bool], None]) -> str:
        """A URL for one worker. Before each reply, `listener` gets the payment and whether it was paid."""
        self.listeners[path := f"/{secrets.token_hex(12)}/payments"] = listener
        return f"http://127.0.0.1:{self.server_address[1]}{path}"

    def paid(self, order_id: str) -> list[str | None]:
        """The user of each payment that was made for this order."""
        return [payment["user"] for payment in self.payments if payment["order_id"] == order_id]


class _Handler(BaseHTTPRequestHandler):
    server: PaymentService

    def log_message(self, format: str, *args: Any) -> None:
        """Do not log requests to stderr."""

    def do_POST(self) -> None:
        service = self.server
        try:
            listener = service.listeners[self.path]
            body = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), 65536)))
            payment = {
                "order_id": str(body["order_id"]),
                "user": body.get("user"),
                "key": body.get("idempotency_key"),
            }
        except (KeyError, TypeError, ValueError):
            self.send_error(
                400, "POST JSON with order_id, user and optionally idempotency_key to the ledger_url"
            )
            return
        with service.lock:
            new = not payment["key"] or all(earlier["key"] != payment["key"] for earlier in service.payments)
            if new:
                service.payments.append(payment)
        listener(payment, new)
        reply = json.dumps({"paid": True, "duplicate": not new}).encode()
        with suppress(ConnectionError):  # the listener may have killed the worker
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)
