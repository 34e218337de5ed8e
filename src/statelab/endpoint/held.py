"""What a provider holds between requests: stored responses, their items, and conversations."""

import time
from dataclasses import dataclass, field
from typing import Any

from statelab.endpoint.items import chat_options, items_in, messages_of, new_id, since_compaction
from statelab.endpoint.protocol import Asked, Json, Refusal


def _compacts(items: list[Json]) -> bool:
    return any(item["type"] == "compaction" for item in items)


@dataclass(frozen=True)
class Stored:
    """A response. It points to the one that it followed, so a chain takes linear space."""

    response: Json
    given: list[Json]
    before: "Stored | None"
    whole: bool = True  # False if the chain began where it could not be seen

    def context(self) -> list[Json]:
        """What the provider puts ahead of a request that follows this response."""
        output = self.response["output"]
        return since_compaction(output) if _compacts(output) else [*self.inputs(), *output]

    def inputs(self) -> list[Json]:
        chain, link = [self.given], self.before
        while link and not _compacts(chain[-1]):
            chain.append(since_compaction(link.response["output"]))
            chain += [] if _compacts(chain[-1]) else [link.given]
            link = link.before
        return [item for items in reversed(chain) for item in items]


@dataclass
class Conversation:
    items: list[Json]
    metadata: Any = None
    id: str = field(default_factory=lambda: new_id("conv"))
    created_at: int = field(default_factory=lambda: int(time.time()))

    def shown(self) -> Json:
        described = {"id": self.id, "object": "conversation", "created_at": self.created_at}
        return described | {"metadata": self.metadata or {}}


def conversation_in(body: Json) -> str | None:
    named = body.get("conversation")
    named = named.get("id", "") if isinstance(named, dict) else named
    return None if named is None else str(named)


class Held:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.responses: dict[str, Stored] = {}
        self.conversations: dict[str, Conversation] = {}
        self._items: dict[str, Json] = {}

    def response(self, id: str) -> Stored:
        if found := self.responses.get(id):
            return found
        raise Refusal(f"Response with id '{id}' not found.", 404)

    def conversation(self, id: str) -> Conversation:
        if found := self.conversations.get(id):
            return found
        raise Refusal(f"Conversation with id '{id}' not found.", 404)

    def delete(self, id: str) -> None:
        stored = self.response(id)
        self.responses.pop(id, None)
        for item in stored.response["output"]:
            self._items.pop(item.get("id"), None)

    def looked_up(self, given: Any, param: str = "input", strict: bool = True) -> list[tuple[Json, bool]]:
        """The items, each with whether it came as a reference."""
        found = []
        for item in items_in(given, param):
            if item["type"] != "item_reference":
                found.append((item, False))
            elif known := self._items.get(item["id"]):
                found.append((known, True))
            elif strict:
                raise Refusal(
                    f"Item with id '{item['id']}' not found. It was made with store=false, or has been "
                    "forgotten. Send the item itself.",
                    404,
                    param,
                )
        return found

    def resolve(self, body: Json, strict: bool = True) -> Asked:
        """What the model is to see for a Responses request.

        `strict=False` is for following a real provider, which may hold things that never passed through here.
        """
        previous_id, conversation_id = body.get("previous_response_id"), conversation_in(body)
        before = self.responses.get(str(previous_id))
        if strict and previous_id and conversation_id:
            raise Refusal("Give 'previous_response_id' or 'conversation', not both.", param="conversation")
        if strict and previous_id and not before:
            message = f"Previous response with id '{previous_id}' not found."
            raise Refusal(message, param="previous_response_id", code="previous_response_not_found")
        earlier, whole = (before.context(), before.whole) if before else ([], not previous_id)
        if conversation_id is not None and (strict or conversation_id in self.conversations):
            earlier = since_compaction(self.conversation(conversation_id).items)
        elif conversation_id is not None:
            whole = False
        given = self.looked_up(body.get("input"), strict=strict)
        if _compacts([item for item, _ in given]):
            earlier, whole = [], True
        if isinstance(body.get("input"), list) and len(given) < len(body["input"]):  # an unknown reference
            whole = False
        # Instructions belong to one request. They are not held for the next.
        told = body.get("instructions")
        told = items_in([{"role": "system", "content": told}] if told else None, "instructions")
        pairs = messages_of([*((item, False) for item in told), *((item, True) for item in earlier), *given])
        asked = Asked(chat_options(body), messages=[message for message, _ in pairs])
        asked.held = tuple(at for at, (_, held) in enumerate(pairs) if held)
        asked.original, asked.given, asked.thread = body, [item for item, _ in given], conversation_id
        asked.route, asked.whole = "responses", whole
        return asked

    def remember(self, asked: Asked, response: Json) -> None:
        body = asked.original or {}
        output = response["output"] = response.get("output") or []
        given = list(asked.given)
        if conversation := self.conversations.get(conversation_in(body) or ""):
            given = [*since_compaction(conversation.items), *given]
            conversation.items += [*asked.given, *output]
        if body.get("store") is not False:
            before = self.responses.get(str(body.get("previous_response_id")))
            self.responses[response["id"]] = Stored(response, given, before, asked.whole or _compacts(output))
            self._items.update({item["id"]: item for item in output if "id" in item})
