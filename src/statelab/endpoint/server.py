"""The HTTP server on loopback. A process has one, and a request's API key selects the model."""

import json
import os
import secrets
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl

from statelab.endpoint.protocol import ApiError, Backend, Headers, Json
from statelab.endpoint.routes import HttpRequest, Router
from statelab.errors import StatelabError

_MAX_BODY = 256 * 2**20
_HOST = "127.0.0.1"
# Settings for statelab's own clients of the endpoint: no proxy, and no certificates to load for plain HTTP.
LOOPBACK_CLIENT_OPTIONS: Json = {"trust_env": False, "verify": False, "timeout": 600}
_KEY_PREFIX = "sk-statelab-"


@dataclass(frozen=True)
class Endpoint:
    """What an OpenAI client needs."""

    base_url: str
    api_key: str = field(repr=False)
    model: str
    _router: Router = field(repr=False, compare=False)

    def forget(self) -> None:
        """Drop the responses and conversations that were stored through this endpoint."""
        try:
            self._router.forget()
        except ApiError as refusal:
            raise StatelabError(f"The provider could not delete its copies: {refusal}") from None


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128
    allow_reuse_address = sys.platform != "win32"  # on Windows, this would let us bind a port that is in use

    def __init__(self, handler: type[BaseHTTPRequestHandler], port: int = 0) -> None:
        super().__init__((_HOST, port), handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer would also look the host's name up in DNS


class _Server(LoopbackServer):
    def __init__(self, port: int) -> None:
        super().__init__(_Handler, port)
        self.routers: dict[str, Router] = {}


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because the log would appear in the user's notebook."""

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # the client went away, as it does when a cell is interrupted
            self.close_connection = True

    def do_POST(self) -> None:
        self._forwarded_headers = Headers({name.title(): value for name, value in self.headers.items()})
        try:
            router, request = self._read()
            reply = router(request)
            # Wait for the first chunk, so that an early error still gets its own HTTP status.
            first = reply if isinstance(reply, dict) else next(reply, None)
            if first is None:
                raise ApiError("The model sent an empty reply.", status=502)
        except ApiError as refusal:
            self._send(refusal.status, refusal.body)
        else:
            if isinstance(reply, dict):
                self._send(200, reply)
            else:
                self._stream(chain([first], reply), named_events=request.path == ["responses"])

    do_GET = do_DELETE = do_POST

    def _read(self) -> tuple[Router, HttpRequest]:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > _MAX_BODY:
            raise ApiError(f"A request needs a Content-Length of at most {_MAX_BODY} bytes.", status=413)
        sent = self.rfile.read(int(length))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in self.server.routers:
            raise ApiError("Wrong key. Use the api_key of statelab.endpoint().", 401, code="invalid_api_key")
        try:
            body = json.loads(sent or "{}")
        except (ValueError, RecursionError):
            raise ApiError("The request's body is not valid JSON.") from None
        if not isinstance(body, dict):
            raise ApiError("The request's body must be a JSON object.")
        path, _, query = self.path.partition("?")
        parts = path.removeprefix("/v1/").split("/")
        request = HttpRequest(self.command, parts, dict(parse_qsl(query)), self._forwarded_headers, body)
        return self.server.routers[key], request

    def _send_status(self, status: int) -> None:
        self.send_response(status)
        for name, value in self._forwarded_headers.reply.items():
            self.send_header(name, value)

    def _send(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self._send_status(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status >= 400:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, replies: Iterator[Json], named_events: bool) -> None:
        """The Responses API names each event. Chat Completions marks the end instead."""
        self._send_status(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()

        def write(chunk: Json) -> None:
            name = f"event: {chunk.get('type', 'error')}\n" if named_events else ""
            self.wfile.write(f"{name}data: {json.dumps(chunk)}\n\n".encode())

        try:
            for chunk in replies:
                write(chunk)
        except ApiError as refusal:
            write(refusal.body)
        if not named_events:
            self.wfile.write(b"data: [DONE]\n\n")


@cache
def _server(pid: int, port: int) -> _Server:
    """The server of this process. `pid` is in the cache key because a forked child must start its own."""
    try:
        server = _Server(port)
    except OSError as error:
        raise StatelabError(
            f"Cannot listen on port {port} ({error.strerror}).", "Choose another port."
        ) from None
    threading.Thread(target=server.serve_forever, name="statelab-endpoint", daemon=True).start()
    return server


def exempt_from_proxy() -> None:
    """Add 127.0.0.1 to no_proxy.

    HTTP clients obey HTTP_PROXY even for loopback, so the user's client would send the conversation to the proxy.
    """
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        if exempt != "*" and _HOST not in exempt.split(","):
            os.environ["no_proxy"] = f"{exempt},{_HOST}" if exempt else _HOST


def provider_behind(key: str) -> str | None:
    """The address that this process's endpoint forwards to, for requests with this key."""
    router = _server(os.getpid(), 0).routers.get(key) if key.startswith(_KEY_PREFIX) else None
    return router.provider.base_url if router and router.provider else None


def serve(model: str, backend: Backend) -> Endpoint:
    """Serve a backend that uses no provider, under a new random key."""
    return serve_router(Router(model, backend))


def serve_router(router: Router, port: int = 0) -> Endpoint:
    server, key = _server(os.getpid(), port), _KEY_PREFIX + secrets.token_hex(16)
    server.routers[key] = router
    return Endpoint(f"http://{_HOST}:{server.server_address[1]}/v1", key, router.model, router)
