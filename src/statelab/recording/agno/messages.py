"""Converting Agno's messages to OpenAI's format."""

from base64 import b64encode
from typing import Any

from statelab.strategies.messages import Message

_MEDIA = {"images": "image", "files": "file", "audio": "audio", "videos": "video"}


def to_openai(message: dict[str, Any]) -> Message:
    """Takes a message's fields as a dict, and leaves out Agno's metadata."""
    kept = ("name", "tool_call_id", "tool_calls", "reasoning_content")
    plain, content = {key: message[key] for key in kept if message.get(key)}, message.get("content") or ""
    attached = [_part(kind, media) for key, kind in _MEDIA.items() for media in message.get(key) or ()]
    if attached and isinstance(content, str):
        content = [{"type": "text", "text": content}, *attached]
    return {"role": message["role"], "content": content, **plain}


def _part(kind: str, media: Any) -> dict[str, Any]:
    fields = media if isinstance(media, dict) else vars(media)
    part = {key: str(fields[key]) for key in ("url", "filepath", "mime_type", "detail") if fields.get(key)}
    if data := fields.get("content"):
        part["base64"] = b64encode(data).decode() if isinstance(data, bytes) else str(data)
    return {"type": kind, **part}
