"""Forwarding requests to the real model that STATELAB_MODEL names."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlencode, urlsplit

import httpx2

from statelab.endpoint.protocol import Asked, Headers, Json, Refusal
from statelab.errors import StatelabError

_OPENAI = "https://api.openai.com/v1"
_OFFLINE = "or unset STATELAB_MODEL to use the offline model"
# Headers pass both ways, except those about one connection or body, the keys, and those meant for statelab.
_NOT_PASSED = re.compile(
    r"host|connection|keep-alive|te|trailer|upgrade|expect|transfer-encoding|(content|proxy|access-control)-.*"
    r"|accept-encoding|date|server|alt-svc|authorization|(x-)?api-key|(set-)?cookie|x-(thread-id|user-id|purpose)"
)


def _passes(header: str) -> bool:
    return not _NOT_PASSED.fullmatch(header.lower())


@dataclass(frozen=True)
class Provider:
    model: str
    base_url: str = field(repr=False)  # may hold a password
    key: str = field(repr=False)

    def __call__(self, request: Json) -> Iterator[Json]:
        """The provider's reply, or its stream, from the API that the client used."""
        asked = request if isinstance(request, Asked) else Asked(request)
        return self._replies(
            "POST", asked.route, {**(asked.original or asked), "model": self.model}, asked.headers
        )

    def call(self, method: str, path: str, body: Json | None = None, headers: Headers | None = None) -> Json:
        return next(iter(list(self._replies(method, path, body, headers))), {})

    def listed(self, path: str, headers: Headers) -> list[Json]:
        """All the pages of a list, oldest first."""
        items: list[Json] = []
        while True:
            after = {"after": items[-1]["id"]} if items else {}
            page = self.call(
                "GET", f"{path}?{urlencode({'order': 'asc', 'limit': 100, **after})}", None, headers
            )
            items += page.get("data") or []
            if not (page.get("has_more") and page.get("data")):
                return items

    def keeps_state(self) -> bool:
        """Whether it has stored responses and conversations. One that does names the id that it cannot find."""
        for kind, unknown in (("responses", "resp_" + "0" * 48), ("conversations", "conv_" + "0" * 48)):
            try:
                self.call("GET", f"{kind}/{unknown}")
                return False
            except Refusal as refusal:
                if unknown not in str(refusal) or f"/{unknown}" in str(refusal):
                    return False
        return True

    def _replies(self, method: str, path: str, body: Json | None, headers: Headers | None) -> Iterator[Json]:
        content, headers = None if body is None else json.dumps(body), headers or Headers()
        sent = {k.encode(): v.encode("latin-1") for k, v in headers.request.items() if _passes(k)}
        try:
            with _client(self).stream(method, path, content=content, headers=sent) as response:
                answered = ((name.decode(), value.decode("latin-1")) for name, value in response.headers.raw)
                headers.reply = {name: value for name, value in answered if _passes(name)}
                if response.is_error:
                    response.read()
                    raise self._refusal(response)
                if not (body or {}).get("stream"):
                    yield json.loads(response.read())
                    return
                if "json" in response.headers.get("Content-Type", ""):  # an error, in place of a stream
                    response.read()
                    raise self._refusal(response)
                for line in response.iter_lines():
                    if line.startswith("data:") and line[5:].strip() != "[DONE]":
                        yield json.loads(line[5:])
        except httpx2.HTTPError as error:
            raise Refusal(self._unreachable(error), status=502, code="provider_unreachable") from None
        except ValueError:
            raise Refusal(
                f"{self._host} did not answer in JSON. Check OPENAI_BASE_URL.", status=502
            ) from None

    @property
    def _host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    def _unreachable(self, error: Exception) -> str:
        return (
            f"STATELAB_MODEL is {self.model!r}, but {self._host} cannot be reached ({type(error).__name__}). "
            f"Check OPENAI_BASE_URL and that the server is running, {_OFFLINE}."
        )

    def _refusal(self, response: httpx2.Response) -> Refusal:
        if response.status_code == 401:  # the provider's own words would quote part of the key
            message = f"{self._host} did not accept the key in OPENAI_API_KEY. Set a valid one, {_OFFLINE}."
            return Refusal(message, status=401, code="invalid_api_key")
        status = response.status_code if response.is_error else 502
        text = response.text.replace(self.key, "[redacted]") if self.key else response.text
        try:
            error = json.loads(text)["error"]
            refusal = Refusal(error["message"], status)
            refusal.body["error"] |= error
            return refusal
        except (ValueError, KeyError, TypeError):
            return Refusal(f"{self._host} answered {response.status_code}: {text[:300]}", status)


@cache
def _client(provider: Provider) -> httpx2.Client:
    headers = {"Content-Type": "application/json"}
    if provider.key:
        headers["Authorization"] = f"Bearer {provider.key}"
    return httpx2.Client(base_url=provider.base_url, headers=headers, timeout=httpx2.Timeout(600, connect=10))


@cache
def _reachable(provider: Provider) -> Provider:
    """Try a free request first, so that a mistake shows once and not from deep inside an agent."""
    try:
        response = _client(provider).get("models", timeout=20)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise StatelabError(provider._unreachable(error)) from None
    if response.status_code == 401 and "scope" not in response.text:  # a restricted key may still chat
        raise StatelabError(str(provider._refusal(response)))
    return provider


def chosen_provider() -> Provider | None:
    """The provider, if STATELAB_MODEL is set. A key alone never causes spending."""
    model = os.environ.get("STATELAB_MODEL", "").strip()
    if not model:
        return None
    base_url = os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not key and base_url == _OPENAI:
        raise StatelabError(
            f"STATELAB_MODEL is {model!r}, but OPENAI_API_KEY is not set. "
            f"Set it, point OPENAI_BASE_URL at a local server, {_OFFLINE}."
        )
    if not (key.isascii() and key.isprintable()):
        raise StatelabError("OPENAI_API_KEY holds characters that no key has. Paste it again.")
    if not base_url.startswith(("http://", "https://")):
        raise StatelabError("OPENAI_BASE_URL must start with http:// or https://.")
    return _reachable(Provider(model, base_url, key))
