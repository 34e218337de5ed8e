"""Messages in OpenAI's Chat Completions format."""

from typing import Any

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool")


class Note(Message):
    """A message that a strategy wrote. It has the user's role, so that no quote gains a system prompt's authority."""

    def __init__(self, text: str = "") -> None:
        super().__init__(role="user", content=text)


class Edited(Message):
    """A changed copy of a message. It refers to the original, so that its id, status and the like can be kept."""

    def __init__(self, message: Message | None = None, **changes: Any) -> None:
        super().__init__(message or {}, **changes)
        self.original = original_of(message or {})


def original_of(message: Message) -> Message:
    return message.original if isinstance(message, Edited) else message


def content_of(message: Message) -> str:
    """The text in a message's content, which may be a string, null or a list of parts."""
    content = message.get("content")
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(part for part in parts if isinstance(part, str))
    return content or ""


def calls_of(message: Message) -> list[dict[str, Any]]:
    return message.get("tool_calls") or []


def text_of(message: Message) -> str:
    """What is counted and searched: the content, then each tool call's name and arguments."""
    text = content_of(message)
    for call in message.get("tool_calls") or ():
        text += call["function"]["name"] + call["function"]["arguments"]
    return text


def kind_of(message: Message) -> str:
    role = message["role"]
    return "system" if role in SYSTEM_ROLES else "tool" if role == "tool" else "dialogue"


def tool_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def shape_problem(message: Any) -> str | None:
    """Why this is not a message, or None if it is one."""
    if not isinstance(message, dict):
        return f"a message must be an object with 'role' and 'content', not {type(message).__name__}"
    if message.get("role") not in ROLES:
        return f"the role is {message.get('role')!r}, but must be one of {', '.join(ROLES)}"
    if not isinstance(message.get("content"), str | list | None):
        return "'content' must be a string, a list of parts or null"
    if message["role"] == "tool" and not isinstance(message.get("tool_call_id"), str):
        return "a tool result needs a 'tool_call_id'"
    if not isinstance(calls_of(message), list):
        return "'tool_calls' must be a list"
    for call in calls_of(message):
        match call:
            case {"id": str(), "function": {"name": str(), "arguments": str()}}:
                continue
        return "a tool call needs the strings 'id', 'function.name' and 'function.arguments'"
    return None
