"""What one key's requests mean: the routes of OpenAI's API that the endpoint serves."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, urlencode

from statelab.endpoint import responses
from statelab.endpoint.completions import chat_request, prompt_tokens
from statelab.endpoint.held import Conversation, Held, conversation_in
from statelab.endpoint.offline.embeddings import embeddings
from statelab.endpoint.protocol import Asked, Backend, Headers, Json, Refusal
from statelab.endpoint.provider import Provider
from statelab.strategies.messages import SYSTEM_ROLES

_SERVED = "/v1/chat/completions, /v1/responses, /v1/conversations, /v1/embeddings, /v1/models and /v1/forget"
_NOT_OFFLINE = ("background", "context_management", "prompt")


@dataclass(frozen=True)
class Incoming:
    method: str
    path: list[str]  # the parts after /v1
    query: dict[str, str]
    headers: Headers
    body: Json


@dataclass
class Api:
    """With a `provider`, that holds the state, and `held` follows along so that calls can be recorded whole."""

    model: str
    backend: Backend
    provider: Provider | None = None
    context_limit: int | None = None
    held: Held = field(default_factory=Held)
    # The paths of what the provider keeps for this key, with the headers that name its project.
    _made: list[tuple[str, Headers]] = field(default_factory=list)

    def __call__(self, request: Incoming) -> Json | Iterator[Json]:
        """One reply, or a stream of them."""
        match request.method, request.path:
            case "GET", ["models"]:
                listed = {"id": self.model, "object": "model", "created": 0, "owned_by": "statelab"}
                return {"object": "list", "data": [listed]}
            case "POST", ["embeddings"]:
                return embeddings(request.body, "statelab-hashed-words")
            case "POST", ["forget"]:
                self.forget()
                return {"forgotten": True}
            case "POST", ["chat", "completions"]:
                replies = self.backend(self._read(request, chat_request))
            case "POST", ["responses"] | ["responses", "compact"] if self.provider:
                replies = self._forwarded(request)
            case "POST", ["responses"]:
                replies = self._offline(request)
            case _, ["responses" | "conversations", *_] if self.provider:
                return self._passed_on(request)
            case _:
                return self._kept(request)
        if request.body.get("stream"):
            return replies
        if not (whole := list(replies)):  # the backend finishes before the client goes on
            raise Refusal("The model sent an empty reply.", status=502)
        return whole[0]

    def forget(self) -> None:
        while self.provider and self._made:
            try:
                self.provider.call("DELETE", self._made[-1][0], None, self._made[-1][1])
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
            self._made.pop()
        self.held.forget()

    def _read(self, request: Incoming, reader: Callable[[Json], Asked]) -> Asked:
        """A real provider may understand what statelab does not, so it gets every request."""
        try:
            asked = reader(request.body)
        except Refusal as refusal:
            if not self.provider:
                raise
            asked = Asked(messages=[])
            asked.original, asked.unreadable, asked.whole = request.body, refusal, False
        given = request.headers.request
        asked.route, asked.headers = "/".join(request.path), request.headers
        asked.thread = given.get("X-Thread-Id") or asked.thread
        asked.user, asked.purpose = given.get("X-User-Id"), given.get("X-Purpose")
        return asked

    def _offline(self, request: Incoming) -> Iterator[Json]:
        body = request.body
        for option in filter(body.get, _NOT_OFFLINE):
            raise Refusal(f"The offline model does not offer '{option}'.", param=option)
        asked = self._read(request, self.held.resolve)
        if not asked["messages"]:
            raise Refusal("'input' must hold at least one message.", param="input")
        asked.pop("stream", None)
        if body.get("truncation") == "auto" and self.context_limit:
            _truncate(asked, self.context_limit)
        try:
            [completion] = self.backend(asked)
        except Refusal as refusal:
            if str(refusal.body["error"]["param"]).startswith("messages"):
                refusal.body["error"]["param"] = "input"
            raise
        self.held.remember(asked, whole := responses.response(body, completion))
        yield from responses.events(whole) if body.get("stream") else [whole]

    def _forwarded(self, request: Incoming) -> Iterator[Json]:
        assert self.provider
        if (named := conversation_in(request.body)) is not None:  # other clients may have added to it
            items = self.provider.listed(f"conversations/{quote(named, safe='')}/items", request.headers)
            self.held.conversations[named] = Conversation(items, id=named)
        asked = self._read(request, partial(self.held.resolve, strict=False))
        for reply in self.backend(asked):
            if (whole := responses.finished(reply)) and whole.get("id") and request.path == ["responses"]:
                self.held.remember(asked, whole)
                if whole["id"] in self.held.responses:
                    self._made.append((f"responses/{whole['id']}", request.headers))
            yield reply

    def _passed_on(self, request: Incoming) -> Json:
        assert self.provider
        if not all(part.replace("_", "").replace("-", "").isalnum() for part in request.path):
            raise Refusal("An id holds only letters, digits, '_' and '-'.", 404)
        path = "/".join(request.path) + (f"?{urlencode(request.query)}" if request.query else "")
        body = request.body if request.method == "POST" else None
        reply = self.provider.call(request.method, path, body, request.headers)
        match request.method, request.path:
            case "POST", ["conversations"]:
                self._made.append((f"conversations/{reply.get('id')}", request.headers))
            case "DELETE", ["responses", id]:
                with suppress(Refusal):
                    self.held.delete(id)
        return reply

    def _kept(self, request: Incoming) -> Json:
        held, body = self.held, request.body
        match request.method, request.path:
            case "GET", ["responses", id]:
                return held.response(id).response
            case "GET", ["responses", id, "input_items"]:
                return _page(held.response(id).inputs(), request.query)
            case "DELETE", ["responses", id]:
                held.delete(id)
                return {"id": id, "object": "response.deleted", "deleted": True}
            case "POST", ["conversations"]:
                items = [item for item, _ in held.looked_up(body.get("items"), "items")]
                made = Conversation(items, body.get("metadata"))
                return held.conversations.setdefault(made.id, made).shown()
            case _, ["conversations", id, *rest]:
                if (reply := self._in_conversation(held.conversation(id), rest, request)) is not None:
                    return reply
        raise Refusal(f"There is no such route. This endpoint serves {_SERVED}.", status=404)

    def _in_conversation(self, conversation: Conversation, path: list[str], request: Incoming) -> Json | None:
        match request.method, path:
            case "GET", []:
                return conversation.shown()
            case "POST", []:
                conversation.metadata = request.body.get("metadata")
                return conversation.shown()
            case "DELETE", []:
                self.held.conversations.pop(conversation.id, None)
                return {"id": conversation.id, "object": "conversation.deleted", "deleted": True}
            case "GET", ["items"]:
                return _page(conversation.items, request.query)
            case "POST", ["items"]:
                added = [item for item, _ in self.held.looked_up(request.body.get("items"), "items")]
                conversation.items += added
                return _listed(added, more=False)
            case "GET", ["items", id]:
                return conversation.items[_place(conversation.items, id)]
            case "DELETE", ["items", id]:
                del conversation.items[_place(conversation.items, id)]
                return conversation.shown()
        return None


def _truncate(asked: Asked, limit: int) -> None:
    """Drop the oldest messages until the rest fit. System messages stay, and results go with their call."""
    messages = asked["messages"]
    excess, gone = prompt_tokens(asked) - limit, set()
    last = max((at for at, message in enumerate(messages) if message["role"] != "tool"), default=0)
    for at, message in enumerate(messages[:last]):
        if excess <= 0 and message["role"] != "tool":
            break
        if message["role"] not in SYSTEM_ROLES:
            gone.add(at)
            excess -= prompt_tokens({"messages": [message]})
    stay, held = [at for at in range(len(messages)) if at not in gone], set(asked.held)
    asked["messages"] = [messages[at] for at in stay]
    asked.held = tuple(new for new, old in enumerate(stay) if old in held)


def _place(items: list[Json], id: str) -> int:
    for at, item in enumerate(items):
        if item["id"] == id:
            return at
    raise Refusal(f"Item with id '{id}' not found.", 404)


def _page(items: list[Json], query: dict[str, str]) -> Json:
    limit = query.get("limit", "20")
    if not (limit.isdecimal() and 1 <= int(limit[:4]) <= 100):
        raise Refusal("'limit' must be from 1 to 100.", param="limit")
    ordered = items if query.get("order") == "asc" else items[::-1]
    rest = ordered[_place(ordered, query["after"]) + 1 :] if "after" in query else ordered
    return _listed(rest[: int(limit)], more=len(rest) > int(limit))


def _listed(items: list[Json], more: bool) -> Json:
    first, last = (items[0]["id"], items[-1]["id"]) if items else ("", "")
    return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": more}
