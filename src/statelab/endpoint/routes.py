"""The routes of OpenAI's API that the endpoint serves."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, urlencode

from statelab.endpoint import responses
from statelab.endpoint.completions import parse_request, prompt_tokens
from statelab.endpoint.offline.embeddings import embeddings
from statelab.endpoint.protocol import ApiError, Backend, Headers, Json, ModelRequest
from statelab.endpoint.provider import Provider
from statelab.endpoint.provider_state import Conversation, ProviderState, conversation_id_of
from statelab.strategies.messages import SYSTEM_ROLES
from statelab.strategies.pairing import exchange_at
from statelab.strategies.tokens import count

_ROUTES = "/v1/chat/completions, /v1/responses, /v1/conversations, /v1/embeddings, /v1/models and /v1/forget"
_UNSUPPORTED_OFFLINE = ("background", "context_management", "prompt")


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: list[str]  # the parts after /v1
    query: dict[str, str]
    headers: Headers
    body: Json


@dataclass
class Router:
    """The model and the state behind one API key. With a `provider`, `held` is only a copy of its state."""

    model: str
    backend: Backend
    provider: Provider | None = None
    context_limit: int | None = None
    state: ProviderState = field(default_factory=ProviderState)
    # What forget() must delete at the provider: each path, with the headers that name its project.
    _created: list[tuple[str, Headers]] = field(default_factory=list)

    def __call__(self, request: HttpRequest) -> Json | Iterator[Json]:
        """One reply, or a stream of them."""
        match request.method, request.path:
            case "GET", ["models"]:
                model = {"id": self.model, "object": "model", "created": 0, "owned_by": "statelab"}
                return {"object": "list", "data": [model]}
            case "POST", ["embeddings"]:
                return embeddings(request.body, "statelab-hashed-words")
            case "POST", ["forget"]:
                self.forget()
                return {"forgotten": True}
            case "POST", ["chat", "completions"]:
                replies = self.backend(self._parse(request, parse_request))
            case "POST", ["responses"] | ["responses", "compact"] if self.provider:
                replies = self._forwarded_response(self.provider, request)
            case "POST", ["responses"]:
                replies = self._offline_response(request)
            case _, ["responses" | "conversations", *_] if self.provider:
                return self._forwarded_state(self.provider, request)
            case _:
                return _offline_state(self.state, request)
        if request.body.get("stream"):
            return replies
        # Unpacking runs the backend to its end, so the call is recorded before the client continues.
        [reply] = replies
        return reply

    def forget(self) -> None:
        while self.provider and self._created:
            path, headers = self._created[-1]
            try:
                self.provider.call("DELETE", path, None, headers)
            except ApiError as refusal:
                if refusal.status != 404:
                    raise
            self._created.pop()
        self.state.forget()

    def _parse(self, request: HttpRequest, parser: Callable[[Json], ModelRequest]) -> ModelRequest:
        try:
            parsed = parser(request.body)
        except ApiError as refusal:
            if not self.provider:
                raise
            parsed = ModelRequest(messages=[])  # forward it anyway: the provider may understand it
            parsed.original, parsed.parse_error, parsed.complete = request.body, refusal, False
        headers = request.headers.request
        parsed.route, parsed.headers = "/".join(request.path), request.headers
        parsed.thread = headers.get("X-Thread-Id") or parsed.thread
        parsed.user, parsed.purpose = headers.get("X-User-Id"), headers.get("X-Purpose")
        return parsed

    def _offline_response(self, request: HttpRequest) -> Iterator[Json]:
        body = request.body
        for option in filter(body.get, _UNSUPPORTED_OFFLINE):
            raise ApiError(f"The offline model does not offer '{option}'.", param=option)
        parsed = self._parse(request, self.state.resolve)
        if not parsed["messages"]:
            raise ApiError("'input' must hold at least one message.", param="input")
        parsed.pop("stream", None)
        if body.get("truncation") == "auto" and self.context_limit:
            _truncate(parsed, self.context_limit)
        try:
            [completion] = self.backend(parsed)
        except ApiError as refusal:  # the backend names the parameter as Chat Completions does
            if str(refusal.body["error"]["param"]).startswith("messages"):
                refusal.body["error"]["param"] = "input"
            raise
        response = responses.from_completion(body, completion)
        self.state.remember(parsed, response)
        yield from responses.events(response) if body.get("stream") else [response]

    def _forwarded_response(self, provider: Provider, request: HttpRequest) -> Iterator[Json]:
        # Fetch the conversation every time, because other clients may have changed it.
        if (id := conversation_id_of(request.body)) is not None:
            items = provider.list_all(f"conversations/{quote(id, safe='')}/items", request.headers)
            self.state.conversations[id] = Conversation(items, id=id)
        parsed = self._parse(request, partial(self.state.resolve, strict=False))
        for reply in self.backend(parsed):
            response = responses.final_response(reply)
            if response and response.get("id") and request.path == ["responses"]:
                self.state.remember(parsed, response)
                if response["id"] in self.state.responses:
                    self._created.append((f"responses/{response['id']}", request.headers))
            yield reply

    def _forwarded_state(self, provider: Provider, request: HttpRequest) -> Json:
        """Read or change the responses and conversations that the provider stores."""
        if not all(part.replace("_", "").replace("-", "").isalnum() for part in request.path):
            raise ApiError("An id holds only letters, digits, '_' and '-'.", 404)
        path = "/".join(request.path) + (f"?{urlencode(request.query)}" if request.query else "")
        body = request.body if request.method == "POST" else None
        reply = provider.call(request.method, path, body, request.headers)
        match request.method, request.path:
            case "POST", ["conversations"]:
                self._created.append((f"conversations/{reply.get('id')}", request.headers))
            case "DELETE", ["responses", id]:
                with suppress(ApiError):
                    self.state.delete(id)
        return reply


def _offline_state(state: ProviderState, request: HttpRequest) -> Json:
    """Read or change the responses and conversations that the offline model stores."""
    body = request.body
    match request.method, request.path:
        case "GET", ["responses", id]:
            return state.response(id).response
        case "GET", ["responses", id, "input_items"]:
            return _page(state.response(id).input_items(), request.query)
        case "DELETE", ["responses", id]:
            state.delete(id)
            return {"id": id, "object": "response.deleted", "deleted": True}
        case "POST", ["conversations"]:
            items = [item for item, _ in state.dereference(body.get("items"), "items")]
            new = Conversation(items, body.get("metadata"))
            return state.conversations.setdefault(new.id, new).as_json()
        case "GET", ["conversations", id]:
            return state.conversation(id).as_json()
        case "POST", ["conversations", id]:
            state.conversation(id).metadata = body.get("metadata")
            return state.conversation(id).as_json()
        case "DELETE", ["conversations", id]:
            state.conversations.pop(state.conversation(id).id, None)
            return {"id": id, "object": "conversation.deleted", "deleted": True}
        case "GET", ["conversations", id, "items"]:
            return _page(state.conversation(id).items, request.query)
        case "POST", ["conversations", id, "items"]:
            items = state.conversation(id).items
            added = [item for item, _ in state.dereference(body.get("items"), "items")]
            items += added
            return _list_object(added, has_more=False)
        case "GET", ["conversations", id, "items", item_id]:
            items = state.conversation(id).items
            return items[_position(items, item_id)]
        case "DELETE", ["conversations", id, "items", item_id]:
            items = state.conversation(id).items
            del items[_position(items, item_id)]
            return state.conversation(id).as_json()
    raise ApiError(f"There is no such route. This endpoint serves {_ROUTES}.", status=404)


def _truncate(request: ModelRequest, limit: int) -> None:
    """Drop the oldest messages, each with its tool results, until the rest fit.

    System messages and the last message always stay.
    """
    messages, start = request["messages"], 0
    excess = prompt_tokens(request) - limit
    while excess > 0 and (stop := exchange_at(messages, start).stop) < len(messages):
        excess -= count([message for message in messages[start:stop] if message["role"] not in SYSTEM_ROLES])
        start = stop
    kept = [at for at, message in enumerate(messages) if at >= start or message["role"] in SYSTEM_ROLES]
    stored = set(request.stored_positions)
    request["messages"] = [messages[at] for at in kept]
    request.stored_positions = tuple(new for new, old in enumerate(kept) if old in stored)


def _position(items: list[Json], id: str) -> int:
    for at, item in enumerate(items):
        if item["id"] == id:
            return at
    raise ApiError(f"Item with id '{id}' not found.", 404)


def _page(items: list[Json], query: dict[str, str]) -> Json:
    limit = query.get("limit", "20")
    if not (limit.isdecimal() and 1 <= int(limit[:4]) <= 100):
        raise ApiError("'limit' must be from 1 to 100.", param="limit")
    ordered = items if query.get("order") == "asc" else items[::-1]
    rest = ordered[_position(ordered, query["after"]) + 1 :] if "after" in query else ordered
    return _list_object(rest[: int(limit)], has_more=len(rest) > int(limit))


def _list_object(items: list[Json], has_more: bool) -> Json:
    first, last = (items[0]["id"], items[-1]["id"]) if items else ("", "")
    return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more}
