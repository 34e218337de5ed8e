"""Forwarding requests to the real model that STATELAB_MODEL names."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlencode, urlsplit

import httpx2

from statelab.endpoint.protocol import ApiError, Headers, Json, ModelRequest
from statelab.errors import StatelabError

_OPENAI = "https://api.openai.com/v1"
_OR_GO_OFFLINE = "or unset STATELAB_MODEL to use the offline model."
# Headers are forwarded in both directions, except for these: connection and body details, credentials,
# and statelab's own three.
_NOT_FORWARDED = re.compile(
    r"host|connection|keep-alive|te|trailer|upgrade|expect|transfer-encoding|(content|proxy|access-control)-.*"
    r"|accept-encoding|date|server|alt-svc|authorization|(x-)?api-key|(set-)?cookie|x-(thread-id|user-id|purpose)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Provider:
    model: str
    base_url: str = field(repr=False)  # may hold a password
    key: str = field(repr=False)

    def __call__(self, request: Json) -> Iterator[Json]:
        """Forward the client's own body, with our model's name, to the route that the client used."""
        parsed = request if isinstance(request, ModelRequest) else ModelRequest(request)
        body = {**(parsed.original or parsed), "model": self.model}
        return self._replies("POST", parsed.route, body, parsed.headers)

    def call(self, method: str, path: str, body: Json | None = None, headers: Headers | None = None) -> Json:
        replies = list(self._replies(method, path, body, headers))
        return replies[0] if replies else {}

    def list_all(self, path: str, headers: Headers) -> list[Json]:
        """The items on every page of a list, oldest first."""
        items: list[Json] = []
        query = {"order": "asc", "limit": 100}
        while True:
            page = self.call("GET", f"{path}?{urlencode(query)}", None, headers)
            items += page.get("data") or []
            if not (page.get("has_more") and page.get("data")):
                return items
            query["after"] = items[-1]["id"]

    def keeps_state(self) -> bool:
        """Whether it stores responses and conversations.

        We ask for ids that do not exist. A missing route and a missing id both give 404, so only the text
        differs: the error for a missing id quotes the id, but not as part of a URL.
        """
        for kind, unknown in (("responses", "resp_" + "0" * 48), ("conversations", "conv_" + "0" * 48)):
            try:
                self.call("GET", f"{kind}/{unknown}")
                return False
            except ApiError as refusal:
                if unknown not in str(refusal) or f"/{unknown}" in str(refusal):
                    return False
        return True

    def _replies(self, method: str, path: str, body: Json | None, headers: Headers | None) -> Iterator[Json]:
        content, headers = None if body is None else json.dumps(body), headers or Headers()
        sent = {
            name.encode(): value.encode("latin-1")
            for name, value in headers.request.items()
            if not _NOT_FORWARDED.fullmatch(name)
        }
        try:
            with _client(self).stream(method, path, content=content, headers=sent) as response:
                received = ((name.decode(), value.decode("latin-1")) for name, value in response.headers.raw)
                headers.reply = {
                    name: value for name, value in received if not _NOT_FORWARDED.fullmatch(name)
                }
                streams = (body or {}).get("stream")
                # If we asked for a stream and got JSON, it is an error, whatever its status.
                if response.is_error or (streams and "json" in response.headers.get("Content-Type", "")):
                    response.read()
                    raise self._refusal(response)
                if not streams:
                    yield json.loads(response.read())
                    return
                for line in response.iter_lines():
                    if line.startswith("data:") and line[5:].strip() != "[DONE]":
                        yield json.loads(line[5:])
        except httpx2.HTTPError as error:
            raise ApiError(str(self._unreachable(error)), status=502, code="provider_unreachable") from None
        except ValueError:
            raise ApiError(f"{self._host} did not answer in JSON. Check OPENAI_BASE_URL.", 502) from None

    @property
    def _host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    def _unreachable(self, error: Exception) -> StatelabError:
        return StatelabError(
            f"STATELAB_MODEL is {self.model!r}, but {self._host} cannot be reached ({type(error).__name__}).",
            f"Check OPENAI_BASE_URL and that the server is running, {_OR_GO_OFFLINE}",
        )

    def _wrong_key(self) -> StatelabError:
        return StatelabError(
            f"{self._host} did not accept the key in OPENAI_API_KEY.", f"Set a valid one, {_OR_GO_OFFLINE}"
        )

    def _refusal(self, response: httpx2.Response) -> ApiError:
        if response.status_code == 401:  # the provider's message may quote part of the key
            return ApiError(str(self._wrong_key()), status=401, code="invalid_api_key")
        status = response.status_code if response.is_error else 502
        text = response.text.replace(self.key, "[redacted]") if self.key else response.text
        try:
            error = json.loads(text)["error"]
            refusal = ApiError(error["message"], status)
            refusal.body["error"] |= error
            return refusal
        except (ValueError, KeyError, TypeError):
            return ApiError(f"{self._host} answered {response.status_code}: {text[:300]}", status)


@cache
def _client(provider: Provider) -> httpx2.Client:
    headers = {"Content-Type": "application/json"}
    if provider.key:
        headers["Authorization"] = f"Bearer {provider.key}"
    return httpx2.Client(base_url=provider.base_url, headers=headers, timeout=httpx2.Timeout(600, connect=10))


@cache
def _check_connection(provider: Provider) -> None:
    """Make one free request, so that a wrong address or key is reported now and not from inside an agent."""
    try:
        response = _client(provider).get("models", timeout=20)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise provider._unreachable(error) from None
    # A key that lacks the scope to list models also gets 401, but may still be able to chat.
    if response.status_code == 401 and "scope" not in response.text:
        raise provider._wrong_key()


def chosen_provider() -> Provider | None:
    """The provider, if STATELAB_MODEL is set. A key alone never causes spending."""
    model = os.environ.get("STATELAB_MODEL", "").strip()
    if not model:
        return None
    base_url = os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not key and base_url == _OPENAI:
        raise StatelabError(
            f"STATELAB_MODEL is {model!r}, but OPENAI_API_KEY is not set.",
            f"Set it, point OPENAI_BASE_URL at a local server, {_OR_GO_OFFLINE}",
        )
    if not (key.isascii() and key.isprintable()):
        raise StatelabError("OPENAI_API_KEY holds characters that no key has.", "Paste it again.")
    if not base_url.startswith(("http://", "https://")):
        raise StatelabError(
            "OPENAI_BASE_URL must start with http:// or https://.", f"Correct it, {_OR_GO_OFFLINE}"
        )
    provider = Provider(model, base_url, key)
    _check_connection(provider)
    return provider
