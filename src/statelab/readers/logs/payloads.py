"""The request and the reply of a traced call. Tracers keep them in whatever shape the model's own client used."""

import re
from typing import Any

from statelab.endpoint.items import chat_options
from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.readers.chat import is_message, read_messages
from statelab.readers.logs.entries import Entry, decoded, object_in
from statelab.readers.logs.genai_messages import is_genai_message, read_genai_message
from statelab.strategies.messages import Message, calls_of, content_of
from statelab.words import serialized

_MESSAGES = ("messages", "input", "contents", "prompts", "prompt")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_JOINED = re.compile(r"(system|developer|human|user): ", re.I)  # messages that a tracer joined into one text
_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "model", "tool", "function")


def read_request(out: Builder, value: Any) -> list[Any]:
    """Add the request's messages, and return its tool definitions."""
    body = decoded(value)
    if not (isinstance(body, dict) and any(body.get(key) for key in _MESSAGES)):
        body = {"messages": body}
    settings = {**object_in(body.get("config")), **body}  # Gemini's client has them under "config"
    if system := next(filter(None, map(settings.get, _SYSTEM)), None):
        _read_item(out, _as_message("system", system))
    tools = list(decoded(settings.get("tools")) or ())
    match decoded(next(filter(None, map(body.get, _MESSAGES)), None)):
        case str(text) | [str(text)] if not _JOINED.match(text):
            items = [{"role": "user", "content": text}]
        case [[dict(), *_] as items] | list(items):  # LangChain has a batch of one request
            pass
        case dict(item) if is_message(item):
            items = [item]
        case _:
            raise StatelabError("its input is not a list of messages.")
    for item in items:
        match item:
            case {"role": "tool", "content": {"type": "function"} | {"input_schema": _}} if len(item) == 2:
                tools.append(item["content"])  # Langfuse lists LangChain's tool definitions as messages
            case _:
                _read_item(out, item)
    return tools


def tool_definitions(tools: Any) -> list[Any]:
    """In the shape of Chat Completions, if they are in the flat shape of the Responses API or OpenTelemetry."""
    found = map(object_in, tools if isinstance(tools := decoded(tools), list) else ())
    return [
        tool if "function" in tool else chat_options({"tools": [tool]})["tools"][0]
        for tool in found
        if tool and isinstance(tool.get("function", {}), dict)
    ]


def read_reply(out: Builder, value: Any) -> Message | None:
    """The reply as one message. Reading it after the request gives a call with no id the same id each time."""
    start = len(out.messages)
    out.say("assistant", "")
    items = _reply_items(decoded(value), value)
    if items and not (isinstance(items[0], dict) and "call_id" in items[0]):
        out.messages.pop()  # only a bare tool call needs a message to join
    for item in items:
        _read_item(out, item)
    parts = [message for message in out.messages[start:] if message["role"] == "assistant"]
    del out.messages[start:]
    if not items:
        return None
    text = "\n".join(filter(None, map(content_of, parts)))
    if calls := [call for part in parts for call in calls_of(part)]:
        return {"role": "assistant", "content": text or None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def _reply_items(value: Any, written: Any) -> list[Any]:
    match value:
        case None | "" | [] | {"generations": [] | [[]]}:
            return []
        case dict() if not any(value.values()):
            return []
        case {"generations": [[first, *_], *_] | [first, *_]} | {"choices": [first, *_]}:
            return _reply_items(first.get("message") or first.get("text"), first.get("text"))
        case {"candidates": [{"content": inner}, *_]} | {"content": {"parts": _} as inner}:
            return [{"role": "model", **inner}]
        case {"role": _} | {"lc": _} | {"type": "ai"}:
            return [value]
        case {"message": dict(inner)}:
            return [{"role": "assistant", **inner} if not is_message(inner) else inner]
        case {"messages": [*_, inner]} | {"output": inner} | {"outputs": inner} | {"completion": inner}:
            return _reply_items(inner, inner)
        case {"tool_calls": [_, *_]} | {"content": str() | list()}:
            return [{"role": "assistant", **value}]
        case [{"role": _, "finish_reason": _} as first, *_]:  # the others are other choices
            return [first]
        case [{"toolCallId": _}, *_]:  # the AI SDK
            return [{"role": "assistant", "content": [{"type": "tool-call", **call} for call in value]}]
        case [first, *_] if is_message(first):
            return list(value)
        case [{"type": "text" | "tool_use" | "thinking"}, *_]:
            return [{"role": "assistant", "content": value}]
    # Text, or the JSON that the model was asked for.
    return [{"role": "assistant", "content": value if isinstance(value, str) else serialized(written)}]


def _as_message(role: str, content: Any) -> Entry:
    """A system prompt may be text, blocks, OpenTelemetry's parts or Gemini's."""
    if isinstance(content, dict):
        return {**content, "role": role}
    in_parts = {"role": role, "parts": decoded(content)}
    return in_parts if is_genai_message(in_parts) else {"role": role, "content": content}


def _read_item(out: Builder, item: Any) -> None:
    match item:
        case _ if is_genai_message(item):
            read_genai_message(out, item)
            return
        case [str(role), content]:
            item = {"role": role, "content": content}
        case {"role": "assistant", "additional_kwargs": {"tool_calls": calls}} if not item.get("tool_calls"):
            item = {**item, "tool_calls": calls}
        case {"role": str(role), "content": _} if role.lower() not in _ROLES and out.waiting:
            item = {**item, "role": "tool"}  # Langfuse writes the tool's name as the role
        case {"role": "tool"} if not (
            item.get("tool_call_id") or out.waiting or isinstance(item.get("content"), list)
        ):
            raise StatelabError("a tool result has no id, and no call is waiting for it.")
        case {"role": _} if "parts" not in item and "content" not in item:
            item = {**item, "content": None}  # tracers leave out an empty field
    read_messages(out, [item])
