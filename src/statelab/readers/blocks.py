"""Turning content blocks into messages."""

import re
from collections.abc import Iterable
from typing import Any

from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.readers.pieces import (
    Data,
    LeftOut,
    NewStep,
    Piece,
    ToolCall,
    ToolResult,
    Unknown,
    pieces_of,
    result_pieces,
)
from statelab.words import serialized

# A data URL, or the base64 of a PDF, PNG, JPEG, GIF, WAV or zip.
FILE_IN_BASE64 = r"(?:data:[\w/.+-]{1,100};base64,|JVBERi0|iVBORw0K|/9j/|R0lGOD|UklGR|UEsDB)[\w+/=-]{16,}"
# A JSON string that is such a file, or is any base64 under a name that the APIs use for a file's bytes.
_FILE = re.compile(
    rf'(?:(?<=": )|(?<=\[)|(?<=, ))"{FILE_IN_BASE64}"'
    r'|(?:(?<=data": )|(?<=blob": )|(?<=bytes": )|(?<=base64": ))"[\w+/=-]{200,}"',
    re.ASCII,
)


def _json_text(out: Builder, value: Any) -> str:
    text, files = _FILE.subn('""', serialized(value))
    if files:
        out.skipped["file"] += files
    return text


def text_of_pieces(out: Builder, pieces: Iterable[Piece]) -> str:
    """For a tool result or a system prompt. A block of an unknown kind is kept, as JSON."""
    texts = []
    for piece in pieces:
        match piece:
            case str():
                texts.append(piece)
            case LeftOut(kind):
                out.skipped[kind] += 1
            case Data(value) | Unknown(_, value):
                texts.append(_json_text(out, value))
            case ToolResult(inner):
                texts.append(text_of_pieces(out, inner))
            case ToolCall():
                texts.append(_json_text(out, {"name": piece.name, "arguments": piece.arguments}))
    return "\n".join(filter(None, texts))


def result_text(out: Builder, content: Any) -> str:
    """A tool's output, which may be text, content blocks or any JSON."""
    return content if isinstance(content, str) else text_of_pieces(out, result_pieces(content))


def read_blocks(out: Builder, role: str, blocks: list[Any], name: Any = None) -> None:
    """One message of blocks can become several messages: text and calls, their results, then more text."""
    if len(blocks) == 1 and type(blocks[0]) is str and role != "tool":
        return out.say(role, blocks[0], name)
    texts: list[str] = []
    calls: list[ToolCall] = []
    results: list[tuple[str, Any, Any]] = []
    before, unknown = len(out.messages), None

    def flush() -> None:
        if role == "tool" and texts:  # results with no ids: a text for each open call, or all for one call
            for text in texts if len(texts) == out.waiting else ["\n".join(texts)]:
                out.result(text, name=name)
        elif texts or (calls and role != "tool"):
            out.say(role, "\n".join(texts), name)
        for call in calls:
            out.call(call.name, call.arguments, call.id)
        for result in results:
            out.result(*result)
        texts.clear()
        calls.clear()
        results.clear()

    for piece in pieces_of(blocks):
        if results and (
            isinstance(piece, str | Data) or (isinstance(piece, ToolCall) and not piece.is_beside_result)
        ):
            flush()
        match piece:
            case str():
                texts += [piece] if piece else []
            case Data(value):
                texts.append(_json_text(out, value))
            case ToolCall():
                calls.append(piece)
            case ToolResult(inner, call_id, tool) if role == "assistant":
                results.append((text_of_pieces(out, inner), call_id, tool))
            case ToolResult(
                inner, call_id, tool
            ):  # it answers the assistant, so it goes before the user's text
                out.result(text_of_pieces(out, inner), call_id, tool)
            case NewStep():
                flush()
            case LeftOut(kind):
                out.skipped[kind] += 1
            case Unknown(kind):
                unknown = kind
                out.skipped[f"unknown {unknown!r} block"] += 1
    flush()
    if len(out.messages) > before:
        return
    if unknown is not None and out.is_strict:
        raise StatelabError(
            f"it has no text, only a block of the unknown kind {unknown!r}.",
            'Write its text as {"type": "text", "text": "..."}.',
        )
    if role != "tool":  # an image alone is still a turn
        out.say(role, "", name)
    elif out.waiting:
        out.result("", name=name)
