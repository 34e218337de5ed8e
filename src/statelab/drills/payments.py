"""The payment ledger: a service outside the workers, which no kill undoes."""

import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from statelab.endpoint.server import LoopbackServer

Payment = dict[str, Any]


class Ledger(LoopbackServer):
    def __init__(self) -> None:
        super().__init__(_Handler)
        self.payments: list[Payment] = []
        self.listeners: dict[str, Callable[[Payment, bool], None]] = {}
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def url_for(self, listener: Callable[[Payment, bool], None]) -> str:
        """An address for one worker. The listener hears of each request, and if it paid, before the reply goes."""
        self.listeners[path := f"/{secrets.token_hex(12)}/payments"] = listener
        return f"http://127.0.0.1:{self.server_address[1]}{path}"

    def paid(self, order_id: str) -> list[Payment]:
        return [payment for payment in self.payments if payment["order_id"] == order_id]


class _Handler(BaseHTTPRequestHandler):
    server: Ledger

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing."""

    def do_POST(self) -> None:
        ledger = self.server
        try:
            listener = ledger.listeners[self.path]
            asked = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), 65536)))
            payment = {
                "order_id": str(asked["order_id"]),
                "user": asked.get("user"),
                "key": asked.get("idempotency_key"),
            }
        except (KeyError, TypeError, ValueError):
            self.send_error(
                400, "POST JSON with order_id, user and perhaps idempotency_key to the ledger_url"
            )
            return
        with ledger.lock:
            new = not payment["key"] or all(earlier["key"] != payment["key"] for earlier in ledger.payments)
            ledger.payments += [payment] if new else []
        listener(payment, new)
        body = json.dumps({"paid": True, "duplicate": not new}).encode()
        with suppress(ConnectionError):  # the listener may have killed the worker
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
