"""A message's content blocks, as OpenAI, Anthropic, LangChain and the AI SDK write them."""

from typing import Any

from statelab.errors import StatelabError
from statelab.readers.builder import Builder
from statelab.words import serialized

_TEXT = (None, "text", "input_text", "output_text")
_REASONING = ("thinking", "redacted_thinking", "reasoning")


def _skip(out: Builder, block: dict[str, Any]) -> None:
    kind = str(block.get("type"))[:30]
    is_image = "image" in kind or str(block.get("mediaType")).startswith("image")
    out.skipped["image" if is_image else "reasoning" if kind in _REASONING else f"{kind} block"] += 1


def _text_in(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    if not isinstance(block, dict):
        raise StatelabError(f"a part of its content is {block!r:.30}, and not text or an object.")
    if block.get("type") == "refusal":
        return str(block["refusal"])
    if block.get("type") in _TEXT and "text" in block:
        if not isinstance(block["text"], str):
            raise StatelabError("the 'text' of a part of its content is not a string.")
        return block["text"]
    return None


def result_text(out: Builder, content: Any) -> str:
    """A tool's output, which may be text, content blocks or any JSON."""
    typed = (
        isinstance(content, list) and content and all(isinstance(b, dict) and "type" in b for b in content)
    )
    if not (typed and any(block["type"] in _TEXT or "image" in str(block["type"]) for block in content)):
        return "" if content is None else serialized(content)
    for block in (block for block in content if _text_in(block) is None):
        _skip(out, block)
    return "\n".join(filter(None, map(_text_in, content)))


def read_blocks(out: Builder, role: str, blocks: list[Any], name: Any = None) -> None:
    """One message of blocks can become several messages: text and calls, their results, then more text."""
    texts: list[str] = []
    calls: list[tuple[Any, Any, Any]] = []
    results: list[tuple[str, Any]] = []
    before = len(out.messages)

    def flush() -> None:
        if texts or calls:
            out.say(role, "\n".join(texts), name)
        for call in calls:
            out.call(*call)
        for result in results:
            out.result(*result)
        for pending in (texts, calls, results):
            pending.clear()

    for block in blocks:
        if (text := _text_in(block)) is not None:
            if results:
                flush()
            texts += [text] if text else []
            continue
        match block:
            case {"type": "step-start"}:
                flush()
            case {"type": "tool_use" | "tool_call" | "tool-call"}:
                if results:
                    flush()
                arguments = block.get("input", block.get("args"))
                calls.append(
                    (
                        block.get("name") or block.get("toolName"),
                        arguments,
                        block.get("id") or block.get("toolCallId"),
                    )
                )
            case {"type": "tool_result"}:
                if role != "assistant":  # results answer the assistant, so they go before the user's own text
                    out.result(result_text(out, block.get("content")), block.get("tool_use_id"))
                else:
                    results.append((result_text(out, block.get("content")), block.get("tool_use_id")))
            case {"type": "tool-result", "toolCallId": call_id, "output": {"value": value}}:
                results.append((serialized(value), call_id))
            case {"type": str(kind), "toolCallId": call_id, "state": str(state)}:
                # In the AI SDK's UI messages, one part holds a call and its result.
                if state.startswith("output"):
                    calls.append(
                        (block.get("toolName") or kind.removeprefix("tool-"), block.get("input"), call_id)
                    )
                    results.append((serialized(block.get("output", block.get("errorText", state))), call_id))
                else:
                    out.skipped["unfinished tool call"] += 1
            case _:
                _skip(out, block)
    flush()
    if len(out.messages) == before and role != "tool":  # an image alone is still a turn
        out.say(role, "", name)
