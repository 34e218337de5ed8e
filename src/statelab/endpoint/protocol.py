"""What both APIs share: a request, its headers, a reply and an error."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from statelab.strategies.messages import Message

Json = dict[str, Any]
# Takes a request, and yields its completion or, for a stream, its chunks.
Backend = Callable[[Json], Iterator[Json]]


@dataclass
class Headers:
    """The client's HTTP headers, and those that the provider answered with."""

    request: Mapping[str, str] = field(default_factory=dict)
    reply: dict[str, str] = field(default_factory=dict)


class ModelRequest(Json):
    """A request in Chat Completions form. The attributes say how it arrived."""

    thread: str | None = None
    user: str | None = None
    purpose: str | None = None
    route = "chat/completions"
    headers: Headers | None = None
    original: Json | None = None  # the body as the client sent it
    input_items: Sequence[Json] = ()  # the input items of a Responses request
    stored_positions: tuple[int, ...] = ()  # of the messages that the provider added from its own state
    complete = True  # False if the provider also adds messages that statelab has never seen
    parse_error: "ApiError | None" = None  # the parse error, if the request is forwarded without being parsed


class ApiError(Exception):
    """An HTTP error reply, in the format of OpenAI's API."""

    def __init__(
        self, message: str, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def assistant_message(text: str, calls: Sequence[Json] = ()) -> Message:
    """As in OpenAI's replies, a message that has tool calls and no text has null content."""
    if calls:
        return {"role": "assistant", "content": text or None, "tool_calls": list(calls)}
    return {"role": "assistant", "content": text}
