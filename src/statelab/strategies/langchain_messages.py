"""LangChain's messages in OpenAI's format, and back."""

import json
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.messages.tool import invalid_tool_call

from .messages import Message, calls_of, tool_call
from .text import parsed

_ROLES = {"human": "user", "ai": "assistant", "HumanMessageChunk": "user", "SystemMessageChunk": "system"}


def to_openai(message: BaseMessage) -> Message:
    """The message as ChatOpenAI sends it.

    LangChain's convert_to_openai_messages differs from the wire: it rewrites content blocks, names tool
    results and drops calls whose arguments did not parse.
    """
    if isinstance(message, ToolMessage):
        return {"role": "tool", "content": message.content, "tool_call_id": message.tool_call_id}
    role = getattr(message, "role", None) or message.additional_kwargs.get("__openai_role__")
    plain: Message = {"role": role or _ROLES.get(message.type, message.type), "content": message.content}
    if message.name:
        plain["name"] = message.name
    if isinstance(message, AIMessage):
        plain["role"] = "assistant"
        if thinking := message.additional_kwargs.get("reasoning_content"):
            plain["reasoning_content"] = thinking
        calls = [(c, json.dumps(c["args"], ensure_ascii=False, default=str)) for c in message.tool_calls]
        broken = [(c, c["args"] or "") for c in message.invalid_tool_calls]
        if made := [
            tool_call(c["id"] or "", c["name"] or "", serialized) for c, serialized in [*calls, *broken]
        ]:
            plain |= {"content": message.content or None, "tool_calls": made}
    return plain


def from_openai(message: Message, id: str | None = None) -> Any:
    """LangChain's message. Arguments that are not a JSON object make an invalid call, as a model's would."""
    plain: Message = {key: message[key] for key in ("role", "name", "tool_call_id") if key in message}
    [made] = convert_to_messages([{**plain, "content": message.get("content") or "", "id": id}])
    if isinstance(made, AIMessage):
        for call in calls_of(message):
            name, serialized = call["function"]["name"], call["function"]["arguments"]
            if isinstance(arguments := parsed(serialized or "{}"), dict):
                made.tool_calls.append(
                    {"type": "tool_call", "id": call["id"], "name": name, "args": arguments}
                )
            else:
                made.invalid_tool_calls.append(invalid_tool_call(id=call["id"], name=name, args=serialized))
    return made
