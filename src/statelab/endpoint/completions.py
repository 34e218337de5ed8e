"""The Chat Completions API: checking a request, and building a reply or a stream of chunks."""

import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import toktok

from statelab.endpoint.protocol import Asked, Json, Refusal
from statelab.strategies.messages import Message, calls_of, content_of, shape_problem, tool_call
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.tokens import count, count_schemas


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
