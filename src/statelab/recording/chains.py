"""What a provider adds to a request that has a `previous_response_id`, as far as a recorder has seen it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

_MAX_RESPONSES = 20_000


class Chain(NamedTuple):
    """What the provider holds after a response. It links to the one before, so it takes linear space."""

    before: "Chain | None"
    added: Sequence[Any]  # what this response and its request added, in the recorder's own form
    complete: bool = True  # False if the recorder did not see the start of the chain

    def contents(self) -> list[Any]:
        parts: list[Sequence[Any]] = []
        link: Chain | None = self
        while link:
            parts.append(link.added)
            link = link.before
        return [item for part in reversed(parts) for item in part]


class Chains(dict[str, Chain]):
    """The chain behind each recent response, by the response's id."""

    def add(self, response_id: str, before: Chain | None, added: Sequence[Any]) -> None:
        self[response_id] = Chain(before, added, before is None or before.complete)
        if len(self) > _MAX_RESPONSES:
            self.pop(next(iter(self)), None)
