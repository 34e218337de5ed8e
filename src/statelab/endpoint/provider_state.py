"""The state that a provider keeps between requests: responses, their items, and conversations."""

import time
from dataclasses import dataclass, field
from typing import Any

from statelab.endpoint.items import chat_options, messages_of, new_id, normalized_items, since_compaction
from statelab.endpoint.protocol import ApiError, Json, ModelRequest


def _has_compaction(items: list[Json]) -> bool:
    return any(item["type"] == "compaction" for item in items)


@dataclass(frozen=True)
class StoredResponse:
    """It links to the previous response instead of copying its items, so a chain takes linear space."""

    response: Json
    input: list[Json]
    previous: "StoredResponse | None"
    complete: bool  # False if statelab did not see the start of the chain

    def context(self) -> list[Json]:
        """The items that the provider adds to a request that continues from this response."""
        output = self.response["output"]
        return since_compaction(output) if _has_compaction(output) else [*self.input_items(), *output]

    def input_items(self) -> list[Json]:
        """The items that the model saw, back to the start of the chain or to its last compaction."""
        chain, link = [self.input], self.previous
        while link and not _has_compaction(chain[-1]):
            chain.append(since_compaction(link.response["output"]))
            chain += [] if _has_compaction(chain[-1]) else [link.input]
            link = link.previous
        return [item for items in reversed(chain) for item in items]


@dataclass
class Conversation:
    items: list[Json]
    metadata: Any = None
    id: str = field(default_factory=lambda: new_id("conv"))
    created_at: int = field(default_factory=lambda: int(time.time()))

    def as_json(self) -> Json:
        fields = {"id": self.id, "object": "conversation", "created_at": self.created_at}
        return fields | {"metadata": self.metadata or {}}


def conversation_id_of(body: Json) -> str | None:
    value = body.get("conversation")
    value = value.get("id", "") if isinstance(value, dict) else value
    return None if value is None else str(value)


class ProviderState:
    """The offline model's state, or our copy of a real provider's, which shows what its model saw."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.responses: dict[str, StoredResponse] = {}
        self.conversations: dict[str, Conversation] = {}
        self._items: dict[str, Json] = {}

    def response(self, id: str) -> StoredResponse:
        if found := self.responses.get(id):
            return found
        raise ApiError(f"Response with id '{id}' not found.", 404)

    def conversation(self, id: str) -> Conversation:
        if found := self.conversations.get(id):
            return found
        raise ApiError(f"Conversation with id '{id}' not found.", 404)

    def delete(self, id: str) -> None:
        stored = self.response(id)
        self.responses.pop(id, None)
        for item in stored.response["output"]:
            self._items.pop(item.get("id"), None)

    def dereference(self, value: Any, param: str = "input", strict: bool = True) -> list[tuple[Json, bool]]:
        """A request's items, with references replaced. The flag is True for an item that was a reference."""
        found = []
        for item in normalized_items(value, param):
            if item["type"] != "item_reference":
                found.append((item, False))
            elif known := self._items.get(item["id"]):
                found.append((known, True))
            elif strict:
                raise ApiError(
                    f"Item with id '{item['id']}' not found. It was made with store=false, or has been "
                    "forgotten. Send the item itself.",
                    404,
                    param,
                )
        return found

    def resolve(self, body: Json, strict: bool = True) -> ModelRequest:
        """A Responses request as the model sees it: instructions, then stored items, then the input.

        Pass `strict=False` with a real provider. It may know ids that we do not, so they are not errors.
        """
        stored, complete = self._stored_items(body, strict)
        inputs = self.dereference(body.get("input"), strict=strict)
        input_items = [item for item, _ in inputs]
        if _has_compaction(input_items):
            stored, complete = [], True
        if isinstance(body.get("input"), list) and len(inputs) < len(body["input"]):  # an unknown reference
            complete = False
        # Instructions apply to one request only, so they are never among the stored items.
        system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        instructions = [(item, False) for item in normalized_items(system, "instructions")]
        messages = messages_of([*instructions, *((item, True) for item in stored), *inputs])
        request = ModelRequest(chat_options(body), messages=[message for message, _ in messages])
        request.stored_positions = tuple(
            position for position, (_, was_stored) in enumerate(messages) if was_stored
        )
        request.original, request.input_items, request.thread = body, input_items, conversation_id_of(body)
        request.route, request.complete = "responses", complete
        return request

    def _stored_items(self, body: Json, strict: bool) -> tuple[list[Json], bool]:
        """The items of the request's conversation or previous response, and whether we know them all."""
        previous_id, conversation_id = body.get("previous_response_id"), conversation_id_of(body)
        previous = self.responses.get(str(previous_id))
        if strict and previous_id and conversation_id:
            raise ApiError("Give 'previous_response_id' or 'conversation', not both.", param="conversation")
        if strict and previous_id and not previous:
            message = f"Previous response with id '{previous_id}' not found."
            raise ApiError(message, param="previous_response_id", code="previous_response_not_found")
        items, complete = (previous.context(), previous.complete) if previous else ([], not previous_id)
        if conversation_id is None:
            return items, complete
        if strict or conversation_id in self.conversations:
            return since_compaction(self.conversation(conversation_id).items), complete
        return items, False

    def remember(self, request: ModelRequest, response: Json) -> None:
        """Add a response to its conversation, and store it unless the request had store=false."""
        body = request.original or {}
        output = response["output"] = response.get("output") or []
        inputs = list(request.input_items)
        if conversation := self.conversations.get(conversation_id_of(body) or ""):
            inputs = [*since_compaction(conversation.items), *inputs]
            conversation.items += [*request.input_items, *output]
        if body.get("store") is not False:
            previous = self.responses.get(str(body.get("previous_response_id")))
            complete = request.complete or _has_compaction(output)
            self.responses[response["id"]] = StoredResponse(response, inputs, previous, complete)
            self._items.update({item["id"]: item for item in output if "id" in item})
