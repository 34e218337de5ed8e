"""The Chat Completions wire format: which requests are refused, and how replies are spelt."""

import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import toktok

from statelab.strategies.messages import Message, calls_of, content_of, shape_problem, tool_call
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.tokens import count, count_schemas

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


def as_function_call(call: Any) -> Any:
    """A custom tool takes free text. Its call is read as a function's, with that text as the arguments."""
    match call:
        case {"custom": dict(custom), **rest}:
            return {**rest, "function": {"name": custom.get("name"), "arguments": custom.get("input")}}
    return call


def chat_request(body: Json) -> Asked:
    asked = Asked(body)
    asked.original = body
    if isinstance(body.get("messages"), list):
        asked["messages"] = [
            {**message, "tool_calls": [*map(as_function_call, message["tool_calls"])]}
            if isinstance(message, dict) and isinstance(message.get("tool_calls"), list)
            else message
            for message in body["messages"]
        ]
    check_shape(asked)
    return asked


def check_shape(request: Any) -> None:
    """Refuse what is not a request at all."""
    messages = request.get("messages") if isinstance(request, dict) else None
    if not isinstance(messages, list) or not messages:
        raise Refusal("'messages' must be a list of at least one message.", param="messages")
    for index, message in enumerate(messages):
        if problem := shape_problem(message):
            raise Refusal(f"Invalid message {index}: {problem}.", param=f"messages.[{index}]")


def check_content(request: Json, context_limit: int) -> None:
    """Refuse what a provider would refuse."""
    if problem := pairing_problem(request["messages"]):
        raise Refusal(f"Invalid message {problem[0]}: {problem[1]}.", param=f"messages.[{problem[0]}].role")
    for index, tool in enumerate(request.get("tools") or ()):
        match tool:
            case {"type": "function", "function": {"name": str()}} | {"type": "custom"}:
                continue
        raise Refusal('A tool needs "type": "function" and a \'function.name\'.', param=f"tools[{index}]")
    if request.get("n") not in (None, 1):
        raise Refusal("The offline model gives one choice, so 'n' must be 1.", param="n")
    check_size(request, context_limit)


def check_size(request: Json, context_limit: int) -> None:
    if (size := prompt_tokens(request)) > context_limit:
        raise Refusal(
            # LangChain knows an overflow by its first six words.
            "Input tokens exceed the configured limit. This model's maximum context length is "
            f"{context_limit} tokens, and the request has {size}. Send fewer or shorter messages.",
            param="messages",
            code="context_length_exceeded",
        )


def prompt_tokens(request: Json) -> int:
    return count(request["messages"]) + count_schemas(request.get("tools"))


def completion(request: Json, reply: Message, model: str) -> Json:
    finish = "tool_calls" if calls_of(reply) else "stop"
    message: Message = {"role": "assistant", "content": content_of(reply)}
    if calls_of(reply):
        message |= {"content": message["content"] or None, "tool_calls": calls_of(reply)}
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    if limit and finish == "stop" and count([message]) > limit:
        message["content"], finish = toktok.truncate(message["content"], limit, "o200k_base")[0], "length"
    sent, written = prompt_tokens(request), count([message])
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
        "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
    }


def pieces(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def chunks(whole: Json, with_usage: bool) -> Iterator[Json]:
    """A completion as a stream."""
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    choice = whole["choices"][0]
    deltas: list[Json] = [{"role": "assistant", "content": None if calls_of(choice["message"]) else ""}]
    deltas += [{"content": piece} for piece in pieces(content_of(choice["message"]))]
    for index, call in enumerate(calls_of(choice["message"])):
        opening = tool_call(call["id"], call["function"]["name"], "")
        deltas.append({"tool_calls": [{"index": index, **opening}]})
        deltas.append(
            {"tool_calls": [{"index": index, "function": {"arguments": call["function"]["arguments"]}}]}
        )
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield head | {"choices": [], "usage": whole["usage"]}
