"""The Chat Completions API: checking a request, and building a reply or a stream of chunks."""

import json
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import toktok

from statelab.endpoint.protocol import ApiError, Json, ModelRequest, assistant_message
from statelab.strategies.messages import Message, calls_of, content_of, shape_problem, tool_call
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.tokens import count, count_schemas


def new_call(name: str, arguments: Json) -> Json:
    """A tool call with a new id. The id is all digits, so that it always has the same number of tokens."""
    return tool_call(f"call_{secrets.randbelow(10**21):021}", name, json.dumps(arguments, ensure_ascii=False))


def as_function_call(call: Any) -> Any:
    """A call to a custom tool, which takes free text, as a function call with that text as its arguments."""
    match call:
        case {"custom": dict(custom), **rest}:
            return {**rest, "function": {"name": custom.get("name"), "arguments": custom.get("input")}}
    return call


def parse_request(body: Json) -> ModelRequest:
    """Check that the body holds messages, and turn their custom tool calls into function calls."""
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise ApiError("'messages' must be a list of at least one message.", param="messages")
    request = ModelRequest(body, messages=[])
    request.original = body
    for index, message in enumerate(body["messages"]):
        if isinstance(message, dict) and isinstance(message.get("tool_calls"), list):
            message = {**message, "tool_calls": [as_function_call(call) for call in message["tool_calls"]]}
        if problem := shape_problem(message):
            raise ApiError(f"Invalid message {index}: {problem}.", param=f"messages.[{index}]")
        request["messages"].append(message)
    return request


def check_content(request: Json, context_limit: int) -> None:
    """Refuse what a provider would refuse."""
    if problem := pairing_problem(request["messages"]):
        raise ApiError(f"Invalid message {problem[0]}: {problem[1]}.", param=f"messages.[{problem[0]}].role")
    for index, tool in enumerate(request.get("tools") or ()):
        match tool:
            case {"type": "function", "function": {"name": str()}} | {"type": "custom"}:
                continue
        raise ApiError('A tool needs "type": "function" and a \'function.name\'.', param=f"tools[{index}]")
    if request.get("n") not in (None, 1):
        raise ApiError("The offline model gives one choice, so 'n' must be 1.", param="n")
    check_size(request, context_limit)


def check_size(request: Json, context_limit: int) -> None:
    if (size := prompt_tokens(request)) > context_limit:
        raise ApiError(
            "Input tokens exceed the configured limit. This model's maximum context length is "
            f"{context_limit} tokens, and the request has {size}. Send fewer or shorter messages.",
            param="messages",
            code="context_length_exceeded",
        )


def prompt_tokens(request: Json) -> int:
    return count(request["messages"]) + count_schemas(request.get("tools"))


def completion(request: Json, reply: Message, model: str) -> Json:
    """The reply as a chat completion. Its text is cut to the request's limit of tokens."""
    finish = "tool_calls" if calls_of(reply) else "stop"
    message = assistant_message(content_of(reply), calls_of(reply))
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


def text_deltas(text: str) -> list[str]:
    """The pieces in which a text is streamed: one for each word."""
    return re.findall(r"\s*\S+|\s+", text)


def chunks(complete: Json, with_usage: bool) -> Iterator[Json]:
    """A chat completion as a stream of chunks."""
    shared = {key: complete[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    choice = complete["choices"][0]
    deltas: list[Json] = [{"role": "assistant", "content": None if calls_of(choice["message"]) else ""}]
    deltas += [{"content": piece} for piece in text_deltas(content_of(choice["message"]))]
    for index, call in enumerate(calls_of(choice["message"])):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        deltas.append({"tool_calls": [{"index": index, **tool_call(call["id"], name, "")}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
    for delta in deltas:
        yield shared | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield shared | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield shared | {"choices": [], "usage": complete["usage"]}
