"""Reading a list of messages, each recognised by its shape."""

from itertools import takewhile
from typing import Any

from statelab.endpoint.items import message_of
from statelab.errors import StatelabError
from statelab.readers.blocks import read_blocks, result_text
from statelab.readers.builder import Builder, known_role, located, role_named
from statelab.strategies.messages import Message, calls_of
from statelab.strategies.text import parsed
from statelab.words import serialized

_LANGCHAIN = ("human", "ai", "system", "tool", "function", "chat", "AIMessageChunk", "remove")


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return hasattr(item, "additional_kwargs") or hasattr(item, "role")
    keys = {str(key).strip().lower() for key in item}
    return bool(keys & {"role", "from", "sender", "lc", "parts"}) or (
        "type" in keys and ("call_id" in keys or item.get("type") in (*_LANGCHAIN, "reasoning"))
    )


def role_of(item: Any) -> str | None:
    """A quick look at who sent a message, before it is read. None if that is not plain to see."""
    if not isinstance(item, dict):
        return known_role(getattr(item, "type", None))
    return known_role(item.get("role") or item.get("from") or item.get("sender") or item.get("type"))


def read_messages(out: Builder, items: list[Any]) -> None:
    for number, item in enumerate(items, 1):
        try:
            read_message(out, item)
        except Exception:
            with located(f"message {number}"):  # only on failure, to save time on millions of messages
                raise


def read_message(out: Builder, item: Any) -> None:
    start = len(out.messages)
    _read(out, item)
    if isinstance(item, dict) and len(item) > 2:  # more than a role and a text
        if item.get("children") and isinstance(item["children"][0], dict):
            raise StatelabError(
                "it has replies nested in 'children'.", "Give LibreChat's whole export, or a flat list."
            )
        out.read_details(item, start)


def _read(out: Builder, item: Any) -> None:
    if type(item) is dict and len(item) == 2:  # most are only a role and a text
        role, text = item.get("role"), item.get("content")
        if role in ("user", "assistant") and type(text) is str:
            return out.say(role, text)
        if "from" in item and "value" in item:
            return _sharegpt(out, item["from"], item["value"])
    match item:
        case {"role": role, "parts": list(parts)}:  # Gemini and the AI SDK
            read_blocks(out, role_named(role or "user"), parts)
        case {"role": role, "parts": dict() | str() as part}:
            read_blocks(out, role_named(role or "user"), [part])
        case {"role": _}:
            _openai(out, item)
        case {"from": speaker, "value": value}:
            _sharegpt(out, speaker, value)
        case {"isCreatedByUser": bool(is_users)}:  # LibreChat, whose "sender" is any name
            _exported(out, "user" if is_users else "assistant", item)
        case {"sender": sender}:
            _exported(out, role_named(sender), item)
        case {"kind": "request" | "response", "parts": list()}:
            _pydantic_ai(out, item)
        case {"parts": list(parts)}:  # Gemini takes a message with no role as the user's
            read_blocks(out, "user", parts)
        case {"lc": _, "id": list(), "kwargs": dict()}:
            _langchain(out, item)
        case {"type": str(kind)} if kind in _LANGCHAIN:
            _langchain(out, item)
        case {"type": str(kind)} if kind != "message" and (message := message_of(item)):  # the Responses API
            _responses_item(out, message)
        case {"type": str(kind)} if kind in ("reasoning", "item_reference") or "_" in kind:
            out.skipped[kind[:30].replace("_", " ")] += 1
        case dict() if "role" in (
            lowered := {str(key).strip().lower(): value for key, value in item.items()}
        ):
            _openai(out, lowered)
        case _ if hasattr(item, "additional_kwargs"):
            _langchain(out, item)
        case _ if hasattr(item, "model_dump"):  # an object of OpenAI's, Anthropic's or Google's SDK
            _read(out, item.model_dump())
        case dict():
            raise StatelabError("it has no 'role'.")
        case _:
            raise StatelabError(
                f"a message must be an object with 'role' and 'content', not {type(item).__name__}."
            )


def _openai(out: Builder, item: dict[str, Any]) -> None:
    """Chat Completions; also Anthropic's and Agno's messages, and the Responses API's."""
    role, content = role_named(item["role"]), item.get("content")
    if isinstance(content, dict) and role != "tool":
        content = [content]
    calls = item.get("tool_calls") or (
        [{"function": item["function_call"]}] if item.get("function_call") else []
    )
    if "content" not in item and not calls and "from_history" not in item:  # Agno leaves an empty one out
        raise StatelabError("it has no 'content'.")
    if role == "tool" and (item.get("tool_call_id") or not isinstance(content, list)):
        out.result(result_text(out, content), item.get("tool_call_id"), item.get("name"))
    elif isinstance(content, list):
        # LangChain keeps an Anthropic call both as a block and in tool_calls.
        blocks = [
            b
            for b in content
            if not (
                calls and isinstance(b, dict) and b.get("type") in ("tool_use", "function_call", "tool_call")
            )
        ]
        read_blocks(out, role, blocks, item.get("name"))
    elif isinstance(content, str | None):
        out.say(role, content or item.get("refusal") or "", item.get("name"))
    else:
        raise StatelabError("'content' must be a string, a list of parts or null.")
    if isinstance(calls, str):
        calls = parsed(calls)
    if not isinstance(calls, list):
        raise StatelabError("'tool_calls' must be a list.")
    for call in calls:
        function = call.get("function", call)
        out.call(function.get("name"), function.get("arguments", function.get("args")), call.get("id"))
    if invocations := item.get("toolInvocations"):  # the AI SDK before version 5
        read_blocks(out, role, [{"type": "tool-invocation", "toolInvocation": each} for each in invocations])
    for key, kind in (("images", "image"), ("files", "file"), ("videos", "video"), ("audio", "audio")):
        if attached := item.get(key):
            out.skipped[kind] += len(attached) if isinstance(attached, list) else 1
    if item.get("reasoning_content"):
        out.skipped["reasoning"] += 1


def _responses_item(out: Builder, message: Message) -> None:
    if message["role"] == "tool":
        out.result(result_text(out, message["content"]), message["tool_call_id"])
    for call in calls_of(message):
        out.call(call["function"]["name"], call["function"]["arguments"], call["id"])


def _sharegpt(out: Builder, speaker: Any, value: Any) -> None:
    if not isinstance(value, str):
        raise StatelabError("its 'value' is not text.")
    if speaker == "function_call":
        if (calls := parsed(value)) is None:
            raise StatelabError("a function_call's value must be JSON with 'name' and 'arguments'.")
        for call in calls if isinstance(calls, list) else [calls]:
            out.call(call.get("name"), call.get("arguments"))
    elif (role := role_named(speaker)) != "tool":
        out.say(role, value)
    elif out.waiting > 1 and isinstance(results := parsed(value), list) and len(results) == out.waiting:
        for result in results:
            out.result(serialized(result))
    else:
        out.result(value)


def _pydantic_ai(out: Builder, item: dict[str, Any]) -> None:
    """A request holds the system prompt too. Its `instructions` are repeated in each request."""
    parts = item["parts"]
    prompts = [part for part in parts if part.get("part_kind") == "system-prompt"]
    for prompt in prompts:
        read_blocks(out, "system", [prompt])
    if instructions := item.get("instructions"):
        if all(map(_is_system, out.messages)):
            out.say("system", str(instructions))
        elif all(message["content"] != instructions for message in takewhile(_is_system, out.messages)):
            out.skipped["later instructions"] += 1
    if len(parts) > len(prompts):
        role = "user" if item["kind"] == "request" else "assistant"
        read_blocks(out, role, [part for part in parts if part not in prompts])


def _is_system(message: Message) -> bool:
    return bool(message["role"] == "system")


def _exported(out: Builder, role: str, item: dict[str, Any]) -> None:
    """Claude and LibreChat export `text`, and often `content` blocks too. The model was sent attachments' text."""
    blocks = item.get("content") or [item["text"] or ""]
    pasted = [a["extracted_content"] for a in item.get("attachments") or () if a.get("extracted_content")]
    if files := len(item.get("files") or ()) + len(item.get("attachments") or ()) - len(pasted):
        out.skipped["file"] += files
    read_blocks(out, role, [*pasted, *([blocks] if isinstance(blocks, str) else blocks)])


def _langchain(out: Builder, item: Any) -> None:
    """A message, or its dumpd(), messages_to_dict() or model_dump(). A class that a file names is never imported."""
    from langchain_core.messages import messages_from_dict

    from statelab.strategies.langchain_messages import to_openai

    match item:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": fields}:
            kind = kind if kind.endswith("Chunk") else kind.removesuffix("Message").lower()
            [item] = messages_from_dict([{"type": kind, "data": fields}])
        case {"type": kind}:
            [item] = messages_from_dict([{"type": kind, "data": item.get("data", item)}])
    if item.type == "remove":
        out.skipped["removal"] += 1
    else:
        start = len(out.messages)
        _openai(out, to_openai(item))
        out.read_details({**item.response_metadata, "usage": getattr(item, "usage_metadata", None)}, start)
