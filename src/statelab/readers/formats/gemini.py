"""A request to Gemini's generateContent, its response, or both in one object, in camelCase or snake_case."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.chat import is_message, read_messages
from statelab.readers.labels import builder_for, labelled
from statelab.readers.lists import read_list


def recognises(entry: dict[str, Any]) -> bool:
    match entry:
        case {"messages": _}:
            return False
        case {"contents": list() | {"parts": _}} | {"candidates": [dict(), *_]}:
            return True
    return isinstance(entry.get("contents"), str) and bool(entry.keys() & {"model", "config"})


def joined(chunks: list[Any]) -> dict[str, Any] | None:
    """The one response that these are the chunks of, if they are a saved stream."""
    if not (chunks and all(isinstance(each, dict) and "contents" not in each for each in chunks)):
        return None
    parts: list[Any] = []
    for chunk in chunks:
        match chunk:
            case {"candidates": [{"content": {"parts": list(more)}} as candidate]} if chunk is chunks[
                -1
            ] or not (candidate.get("finishReason") or candidate.get("finish_reason")):
                for part in more:
                    if parts and _is_text(part) and _is_text(parts[-1]):
                        parts[-1] = {"text": parts[-1]["text"] + part["text"]}
                    else:
                        parts.append(part)
            case _:
                return None
    return {**chunks[-1], "candidates": [{"content": {"parts": parts}}]}


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str) and not part.get("thought")


def read(entry: dict[str, Any], name: str) -> Conversation:
    given = (entry.get("config") or {}) | entry  # the SDKs take the system prompt and the tools in `config`
    system = given.get("systemInstruction") or given.get("system_instruction")
    out = builder_for({"system": system.get("parts", system) if isinstance(system, dict) else system})
    history = entry.get("automatic_function_calling_history") or entry.get("automaticFunctionCallingHistory")
    contents = history or entry.get("contents") or []
    contents = contents if isinstance(contents, list) else [contents]
    if contents and not any(map(is_message, contents)):  # only the parts of one message
        contents = [{"role": "user", "parts": contents}]
    read_list(out, contents)
    if given.get("cachedContent") or given.get("cached_content"):
        out.skipped["earlier history held by the provider"] += 1
    if candidates := entry.get("candidates"):
        start = len(out.messages)
        if parts := (candidates[0].get("content") or {}).get("parts"):
            read_messages(out, [{"role": "model", "parts": parts}])
        elif not start:
            raise StatelabError("this response of Gemini's has no content.")
        else:
            out.skipped["empty reply"] += 1
        out.read_details(entry, start)
        out.skipped.update(["other candidate"] * (len(candidates) - 1))
    return labelled(out, given, name)
