"""Translating between the Responses API's items and Chat Completions messages."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from statelab.endpoint.protocol import ApiError, Json, assistant_message
from statelab.strategies.messages import ROLES, Message, calls_of, content_of, tool_call
from statelab.words import serialized

# The types of tool call that the client must answer, each with the field that holds its arguments.
# With "", all of the item's fields are its arguments.
CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "mcp_approval_request": "arguments",
    "program": "code",
    **dict.fromkeys(("computer_call", "local_shell_call", "shell_call", "apply_patch_call"), ""),
    **dict.fromkeys(("tool_search_call", "clock_call", "video_metadata_call", "video_read_call"), ""),
}
RESULTS = {
    *(f"{call}_output" for call in CALLS.keys() - {"mcp_approval_request", "tool_search_call"}),
    "mcp_approval_response",
    "tool_search_output",
}
# The steps that the model takes at the provider before it replies. They belong to the assistant's message.
STEPS = {
    "reasoning",
    "file_search_call",
    "web_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
}

_ID_PREFIXES = {"message": "msg", "function_call": "fc", "function_call_output": "fco"}
_METADATA = ("type", "id", "call_id", "status", "name", "created_by", "approval_request_id")
_TEXTS = ("input_text", "output_text", "text")
_LISTS = ("tool_calls", "provider_items")  # the fields of a reply that several items add to


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


def normalized_items(value: Any, param: str = "input") -> list[Json]:
    """Check a request's items, and give each its type, id and status, as the API does when it lists them."""
    if isinstance(value, str):
        value = [{"role": "user", "content": value}]
    if not isinstance(value, list | None):
        raise ApiError(f"'{param}' must be a string or a list of items.", param=param)
    return [_normalized(item, f"{param}[{index}]") for index, item in enumerate(value or ())]


def _normalized(value: Any, param: str) -> Json:
    if not isinstance(value, dict):
        raise ApiError("An item must be an object.", param=param)
    kind = value.get("type") or ("message" if "role" in value else "item_reference")
    item = {**value, "type": kind}
    match item:
        case {"type": "item_reference", "id": str()}:
            return item
        case {"type": "message", "role": role, "content": str() | list()} if role in ROLES and role != "tool":
            item["content"] = _normalized_parts(role, item["content"], param)
        case {"type": "function_call", "call_id": str(), "name": str(), "arguments": str()}:
            pass
        case {"type": "function_call_output", "call_id": str(), "output": str() | list()}:
            pass
        case _ if not isinstance(kind, str) or kind in ("item_reference", *_ID_PREFIXES):
            raise ApiError(
                "A message needs 'role' and 'content'. A function_call needs 'call_id', 'name' and 'arguments'. "
                "A function_call_output needs 'call_id' and 'output'. An item_reference needs 'id'.",
                param=param,
            )
    if not (item.get("id") and isinstance(item["id"], str)):
        item["id"] = new_id(_ID_PREFIXES.get(kind, "item"))
    return item | {"status": item.get("status") or "completed"}


def _normalized_parts(role: str, content: str | list[Any], param: str) -> list[Json]:
    empty: Json = {"type": "input_text", "text": ""}
    if role == "assistant":
        empty = {"type": "output_text", "text": "", "annotations": []}
    if isinstance(content, str):
        return [empty | {"text": content}]
    if not all(isinstance(part, dict) and isinstance(part.get("text", ""), str) for part in content):
        raise ApiError("Each part of 'content' must be an object.", param=f"{param}.content")
    return [empty | part if part.get("type") in _TEXTS else part for part in content]


def _content(parts: Any) -> Any:
    """A string if every part is text. Otherwise, as with an image, the parts are unchanged."""
    if isinstance(parts, list) and all(isinstance(p, dict) and p.get("type") in _TEXTS for p in parts):
        return content_of({"content": parts})
    return parts


def _payload(item: Json) -> Json:
    """The item without its ids, its status and its empty fields."""
    return {key: value for key, value in item.items() if key not in _METADATA and value not in (None, [])}


def message_of(item: Json) -> Message | None:
    """A message, a tool call or a tool result as one Chat Completions message. None for other items.

    Content that is all text becomes a string, and other content stays a list of parts.
    A call or result that has no id gets "" as its id.
    """
    kind = item.get("type", "message")
    if kind == "message":
        return {"role": item["role"], "content": _content(item["content"])}
    if kind in CALLS:
        arguments = serialized(item.get(CALLS[kind], _payload(item)))
        call = tool_call(item.get("call_id") or item.get("id", ""), item.get("name") or kind, arguments)
        return assistant_message("", [call])
    if kind in RESULTS:
        call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id", "")
        return {"role": "tool", "content": _result_content(item), "tool_call_id": call_id}
    return None


def _result_content(item: Json) -> Any:
    output = item.get("output", item.get("result", _payload(item)))
    parts = [output] if isinstance(output, dict) else output
    if isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts):
        return _content(parts)
    return serialized(output)


def _provider_message(item: Json) -> Message | None:
    """A message that carries, in `provider_items`, an item that Chat Completions has no field for."""
    kind, payload = item["type"], _payload(item)
    if kind == "compaction_trigger" or (kind in STEPS and not payload):
        return None
    kept = {"provider_items": [{"type": kind, **payload}]}
    if kind in STEPS:
        return {"role": "assistant", "content": None, **kept}
    return {"role": "user" if kind == "compaction" else "developer", "content": "", **kept}


def _continues(last: Message, message: Message) -> bool:
    """Whether both are parts of one reply. Text starts a new reply if the last one has text or calls."""
    if not last["role"] == message["role"] == "assistant":
        return False
    return message["content"] is None or (last["content"] is None and not calls_of(last))


def messages_of(items: Iterable[tuple[Json, bool]]) -> list[tuple[Message, bool]]:
    """Items as messages. Each comes with a flag, and a message keeps the flag of its first item.

    One reply may be several items, which are joined. A result may come long after its call, and is moved up
    to it, as Chat Completions requires.
    """
    groups: list[list[tuple[Message, bool]]] = []  # each is a message, then the results of its calls
    waiting: dict[str, list[tuple[Message, bool]]] = {}  # the group of each call that has no result yet
    for item, flag in items:
        message = message_of(item) or _provider_message(item)
        if message is None:
            continue
        if message.get("tool_call_id") in waiting:
            waiting.pop(message["tool_call_id"]).append((message, flag))
        elif groups and _continues(last := groups[-1][-1][0], message):
            if message["content"] is not None:
                last["content"] = message["content"]
            for key in message.keys() & _LISTS:
                last.setdefault(key, []).extend(message[key])
        else:
            groups.append([(message, flag)])
        waiting |= {call["id"]: groups[-1] for call in calls_of(message)}
    return [pair for group in groups for pair in group]


def check_reasoning(items: Sequence[Json]) -> None:
    """Refuse, as OpenAI does, a reasoning item that is not followed by the reply or the call that it led to."""
    for item, following in zip_longest(items, items[1:], fillvalue=dict[str, Any]()):
        leads_on = following.get("role") == "assistant" or following.get("type") in (*CALLS, *STEPS)
        if item["type"] == "reasoning" and not leads_on:
            problem = f"The reasoning item '{item['id']}' was sent without its required following item."
            raise ApiError(
                f"{problem} Send the reply or the call that it led to, or leave it out.", param="input"
            )


def since_compaction(items: list[Json]) -> list[Json]:
    """The items from the last compaction on. A compaction replaces all the items before it."""
    return items[max((at for at, item in enumerate(items) if item["type"] == "compaction"), default=0) :]


def output_of(reply: Message) -> list[Json]:
    """An assistant message as the output items of a response."""
    text = [{"role": "assistant", "content": content_of(reply)}]
    calls = [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls_of(reply)]
    return normalized_items(calls if calls and not content_of(reply) else text + calls)


def reply_of(response: Json) -> Message:
    """A response's output as one assistant message."""
    # From responses/compact, only the compaction is new. In any other reply, a compaction is left out,
    # because it is counted as a summary in the next request.
    compacted = response.get("object") == "response.compaction"
    output = [item for item in response.get("output") or () if (item["type"] == "compaction") == compacted]
    messages = [message for message, _ in messages_of((item, False) for item in output)]
    text = "".join(content_of(message) for message in messages if message["role"] == "assistant")
    reply: Message = {"role": "assistant", "content": text}
    for key in _LISTS:
        if found := [part for message in messages for part in message.get(key, ())]:
            reply |= {"content": text or None, key: found}
    return reply


def chat_options(body: Json) -> Json:
    """A Responses request's settings under their Chat Completions names."""
    excluded = ("input", "instructions", "previous_response_id", "text", "max_output_tokens")
    options = {key: value for key, value in body.items() if key not in excluded and value is not None}
    if not isinstance(tools := options.get("tools", []), list):
        raise ApiError("'tools' must be a list.", param="tools")
    if tools:
        options["tools"] = [_nested(tool, "function") for tool in tools]
    if "tool_choice" in options:
        options["tool_choice"] = _nested(options["tool_choice"], "function")
    if body.get("max_output_tokens"):
        options["max_completion_tokens"] = body["max_output_tokens"]
    match body.get("text"):
        case {"format": dict(form)}:
            options["response_format"] = _nested(form, "json_schema")
    return options


def _nested(flat: Any, kind: str) -> Any:
    """Chat Completions puts the fields of a tool or a format one level deeper, under its type."""
    if isinstance(flat, dict) and flat.get("type") == kind:
        return {"type": kind, kind: {k: v for k, v in flat.items() if k != "type" and v is not None}}
    return flat
