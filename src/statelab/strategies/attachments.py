"""Tokens in the parts of a message that are not its text: images, files, audio, thinking and the like.

A part is counted by the published rule of the provider whose format it is in, and otherwise by OpenAI's.
"""

import binascii
import io
import json
import re
from collections.abc import Callable
from math import ceil, sqrt
from typing import Any

import imagesize

_UNKNOWN_SIZE = 1024, 1024  # assumed for an image given by URL, because we never fetch it
_PDF_PAGE = 2000  # tokens for a page's text and picture. Anthropic gives 1,500 to 3,000.
_GEMINI_TILE = 258  # tokens for one tile of an image, or for one PDF page
_BYTES_IN_A_TOKEN = {"audio": 1600, "video": 500}  # 10 tokens a second at 128 kbit/s; 263 at 1 Mbit/s
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "compaction")
_METADATA_KEYS = (
    "type",
    "id",
    "call_id",
    "index",
    "status",
    "signature",
    "cache_control",
    "extras",
    "annotations",
)
# LangChain keeps a call both as a part and in tool_calls, where it is counted.
_CALL_TYPES = ("tool_use", "tool_call", "function_call", "tool_call_chunk", "custom_tool_call")


def part_tokens(part: Any, count: Callable[[str], int]) -> int:
    """What a part of a message's content adds to the tokens of the message's text."""
    if not isinstance(part, dict) or isinstance(part.get("text"), str):
        return 0
    kind = str(part.get("type"))
    if kind in _CALL_TYPES:
        return 0
    if kind in _THINKING_TYPES:
        return _thinking_tokens(part, count)
    if kind == "tool_result" and isinstance(inner := part.get("content"), list):
        return sum(count(p.get("text") or "") + part_tokens(p, count) for p in inner if isinstance(p, dict))
    if re.search(r"image|screenshot|audio|video|^(input_)?file$|^document$|^media$", kind):
        return _media_tokens(kind, part, count)
    rest = {key: value for key, value in part.items() if key not in _METADATA_KEYS and value is not None}
    return count(json.dumps(rest, ensure_ascii=False, default=str)) if rest else 0


def _thinking_tokens(part: dict[str, Any], count: Callable[[str], int]) -> int:
    """Encrypted thinking is estimated from its length: base64 of text with four bytes to a token."""
    if isinstance(encrypted := part.get("encrypted_content") or part.get("data"), str):
        return ceil(len(encrypted) * 3 / 16)
    found = (part.get(key) for key in ("thinking", "reasoning", "reasoning_content", "content", "summary"))
    pieces = [piece for value in found for piece in (value if isinstance(value, list) else [value])]
    texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
    return sum(count(text) for text in texts if isinstance(text, str))


def _media_tokens(kind: str, part: dict[str, Any], count: Callable[[str], int]) -> int:
    provider = "anthropic" if "source" in part else "gemini" if kind == "media" else "openai"
    inner = part.get("source") or part.get(kind)
    fields = {**part, **inner} if isinstance(inner, dict) else part
    found = (fields.get(key) for key in ("base64", "data", "file_data", "url", "image_url", "result"))
    data = next((value for value in found if isinstance(value, str)), "")
    mime = str(fields.get("mime_type") or fields.get("media_type") or "")
    if fields.get("type") == "text":
        return count(data)
    if data.startswith("data:"):
        mime, _, data = data.partition(",")
    elif "://" in data[:16]:
        data = ""
    if re.search("image|screenshot", kind + mime):
        return image_tokens(*_image_size(data), provider, fields.get("detail") == "low")
    for medium, rate in _BYTES_IN_A_TOKEN.items():
        if medium in kind + mime:
            return ceil(len(data) * 3 / 4 / rate) or _PDF_PAGE
    content = _decoded(data)
    if content and not content.startswith(b"%PDF") and b"\0" not in content:
        return count(content.decode("utf-8", "replace"))
    # The pages of a compressed PDF cannot be counted this way, so they are estimated from its size.
    pages = len(re.findall(rb"/Type\s*/Page\b", content)) or ceil(len(content) / 100_000) or 1
    return pages * (_GEMINI_TILE if provider == "gemini" else _PDF_PAGE)


def _decoded(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError:
        return b""


def _image_size(data: str) -> tuple[int, int]:
    try:
        width, height = imagesize.get(io.BytesIO(_decoded(data[:200_000])))  # the size is near the start
    except (ValueError, OSError):
        return _UNKNOWN_SIZE
    return (int(width), int(height)) if min(width, height) >= 1 else _UNKNOWN_SIZE


def image_tokens(width: int, height: int, provider: str, low_detail: bool = False) -> int:
    if provider == "anthropic":  # a token for 750 pixels, after shrinking to 1,568 on a side and 1,600 tokens
        scale = min(1, 1568 / max(width, height), sqrt(1600 * 750 / (width * height)))
        return ceil(round(width * scale * height * scale) / 750)
    if provider == "gemini":
        return _GEMINI_TILE * ceil(width / 768) * ceil(height / 768)
    if low_detail:
        return 85
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return 85 + 170 * ceil(round(width * scale) / 512) * ceil(round(height * scale) / 512)
