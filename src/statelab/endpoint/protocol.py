"""The types that both APIs share: a request, its headers, and an error reply."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
# Takes a request, and yields its completion or, for a stream, its chunks.
Backend = Callable[[Json], Iterator[Json]]


@dataclass
class Headers:
    """The client's HTTP headers, and those that the provider answered with."""

    request: Mapping[str, str] = field(default_factory=dict)
    reply: dict[str, str] = field(default_factory=dict)


class Asked(Json):
    """A request as the model sees it, with what else is known of how it came."""

    thread: str | None = None
    user: str | None = None
    purpose: str | None = None
    route = "chat/completions"
    headers: Headers | None = None
    original: Json | None = None  # the body as the client sent it
    given: Sequence[Json] = ()  # a Responses request's items
    held: tuple[int, ...] = ()  # the places of the messages that the provider added
    whole = True  # False if the provider also holds a part that never passed through here
    unreadable: "Refusal | None" = None  # why there are no messages, if it is forwarded all the same


class Refusal(Exception):
    """An error in the shape that OpenAI's API gives."""

    def __init__(
        self, message: str, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}
