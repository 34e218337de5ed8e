"""Messages in the shape that OpenTelemetry's GenAI conventions give them: a `role`, and `parts` with a `type`."""

from typing import Any

from statelab.readers.blocks import read_blocks
from statelab.readers.builder import Builder, located, role_named
from statelab.readers.logs.entries import Entry, decoded, entries_of, opening, transcripts_run
from statelab.run.model import Run


def is_genai_message(item: Any) -> bool:
    """The AI SDK and Gemini also have `parts`, but they keep text under "text", and name tool calls otherwise."""
    match item:
        case {"role": _, "parts": list(parts)}:
            return any(map(_is_genai_part, parts))
    return False


def _is_genai_part(part: Any) -> bool:
    match part:
        case (
            {"type": "text" | "reasoning", "content": _}
            | {"type": "tool_call", "name": _}
            | {"type": "tool_call_response" | "server_tool_call" | "server_tool_call_response"}
            | {"type": "blob" | "uri" | "file", "modality": _}
        ):
            return "text" not in part
    return False


def recognises(document: Any) -> bool:
    return any(
        is_genai_message(entry) or "gen_ai.input.messages" in entry for entry in entries_of(opening(document))
    )


def read(document: Any, name: str) -> Run:
    """A list of messages, or an object with a span's attributes."""
    entries = document if isinstance(document, list) else [document]
    lists = [_messages_in(entry) for entry in entries_of(document) if "gen_ai.input.messages" in entry]
    conversations = []
    for number, items in enumerate(lists or [entries], 1):
        out = Builder()
        for position, item in enumerate(items, 1):
            with located(f"message {position}"):
                read_genai_message(out, item)
        conversations.append(out.conversation(f"{name}-{number}" if len(lists) > 1 else name))
    return transcripts_run(name, conversations)


def _messages_in(attributes: Entry) -> list[Any]:
    system = decoded(attributes.get("gen_ai.system_instructions"))
    with located("its messages"):
        return [
            *([{"role": "system", "parts": system}] if system else []),
            *decoded(attributes["gen_ai.input.messages"]),
            *(decoded(attributes.get("gen_ai.output.messages")) or [])[:1],
        ]


def read_genai_message(out: Builder, item: Entry) -> None:
    blocks: list[Any] = []
    for part in item["parts"] if isinstance(item["parts"], list) else [item["parts"]]:
        match part:
            case {"type": "text", "content": text}:
                blocks.append({"type": "text", "text": "" if text is None else text})
            case {"type": "tool_call"}:
                blocks.append({**part, "type": "tool_use", "input": part.get("arguments")})
            case {"type": "tool_call_response"}:
                content = part.get(
                    "response", part.get("result")
                )  # the conventions' own example has "result"
                blocks.append({"type": "tool_result", "tool_use_id": part.get("id"), "content": content})
            case {"type": "blob" | "uri" | "file"}:
                kind = part.get("modality")
                out.skipped[kind if kind in ("image", "audio", "video") else "file"] += 1
            case _:
                blocks.append(part)
    read_blocks(out, role_named(item["role"]), blocks, item.get("name"))
