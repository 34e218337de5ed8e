"""What a model saw when LangChain sent only the newest messages and a `previous_response_id`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from statelab.recording.run_writer import Item

_RESPONSES_REMEMBERED = 20_000


class Chain(NamedTuple):
    """What the provider holds after a response. It points to the chain before, so it takes linear space."""

    before: "Chain | None"
    added: Sequence[Item]
    whole: bool  # False if it began where this recorder could not see

    def items(self) -> list[Item]:
        parts: list[Sequence[Item]] = []
        link: Chain | None = self
        while link:
            parts.append(link.added)
            link = link.before
        return [item for part in reversed(parts) for item in part]


def response_id(message: BaseMessage) -> str | None:
    found = message.response_metadata.get("id") if isinstance(message, AIMessage) else None
    return found if isinstance(found, str) and found.startswith("resp_") else None


class Chains:
    def __init__(self) -> None:
        self._after: dict[str, Chain] = {}

    def split(
        self, messages: list[BaseMessage], items: list[Item], settings: dict[str, Any]
    ) -> tuple[Chain | None, list[Item]]:
        """What the provider adds to this request, and the part of it that is really sent."""
        previous, start = settings.get("previous_response_id"), 0
        if settings.get("use_previous_response_id"):
            start = next((at for at in range(len(messages), 0, -1) if response_id(messages[at - 1])), 0)
            previous = response_id(messages[start - 1]) if start else previous
        if not (previous or settings.get("conversation")):
            return None, items
        return self._after.get(previous or "") or Chain(None, items[:start], whole=False), items[start:]

    def remember(self, reply: BaseMessage, held: Chain | None, added: list[Item]) -> None:
        if id_ := response_id(reply):
            parts = reply.content if isinstance(reply.content, list) else ()
            compacted = any(isinstance(part, dict) and part.get("type") == "compaction" for part in parts)
            whole = not held or held.whole
            self._after[id_] = Chain(None, added[-1:], True) if compacted else Chain(held, added, whole)
            if len(self._after) > _RESPONSES_REMEMBERED:
                self._after.pop(next(iter(self._after)), None)
