"""LangChain's messages in OpenAI's format, and back."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.messages.tool import invalid_tool_call

from .formats import Format
from .messages import Message, Note, calls_of, tool_call
from .text import parsed

_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_PLAIN_ROLES = {"human": "user", "ai": "assistant", "tool": "tool"}
_ROLES = {"human": "user", "ai": "assistant", "HumanMessageChunk": "user", "SystemMessageChunk": "system"}


def to_openai(message: BaseMessage) -> Message:
    """The message as ChatOpenAI sends it.

    LangChain's convert_to_openai_messages differs from what is really sent: it rewrites content blocks, names tool
    results and drops calls whose arguments did not parse.
    """
    fields = message.__dict__  # far quicker than Pydantic's attributes and isinstance()
    content, extra = fields["content"], fields["additional_kwargs"]
    if "tool_call_id" in fields:
        return {"role": "tool", "content": content, "tool_call_id": fields["tool_call_id"]}
    role = fields.get("role") or extra.get("__openai_role__") or _ROLES.get(fields["type"], fields["type"])
    plain: Message = {"role": role, "content": content}
    if fields["name"]:
        plain["name"] = fields["name"]
    if "tool_calls" in fields:
        plain["role"] = "assistant"
        if thinking := extra.get("reasoning_content"):
            plain["reasoning_content"] = thinking
        if fields["tool_calls"] or fields["invalid_tool_calls"]:
            calls = [(call, _as_json(call["args"])) for call in fields["tool_calls"]]
            calls += [(call, call["args"] or "") for call in fields["invalid_tool_calls"]]
            made = [tool_call(call["id"] or "", call["name"] or "", arguments) for call, arguments in calls]
            plain |= {"content": content or None, "tool_calls": made}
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


class LangChainFormat(Format):
    def __init__(self, thread: Sequence[BaseMessage] = ()) -> None:
        """`thread` has the stored messages. Checksums use them, so another middleware's shortening is not an edit."""
        self._originals = {message.id: message for message in thread}

    def roles(self, sources: Sequence[Any]) -> list[str]:
        return [_PLAIN_ROLES.get(source.type) or to_openai(source)["role"] for source in sources]

    def texts(self, sources: Sequence[Any]) -> list[str]:
        sources = [self._originals.get(m.id, m) for m in sources] if self._originals else sources
        return [
            f"{m.id}{m.content}{m.tool_calls or ''}" if m.type == "ai" else f"{m.id}{m.content}"
            for m in sources
        ]

    def read(self, source: Any) -> Message:
        return to_openai(source)

    def changed(self, source: Any, message: Message) -> Any:
        update: dict[str, Any] = {"content": message.get("content") or ""}
        if calls_of(message) != calls_of(to_openai(source)):
            update["tool_calls"] = from_openai(message).tool_calls
        return source.model_copy(update=update)

    def new(self, message: Message) -> Any:
        made = from_openai(message)
        if isinstance(message, Note):  # as SummarizationMiddleware marks its own
            made.additional_kwargs["lc_source"] = "summarization"
        return made
