"""What each content block holds, in the spelling of each API: text, a tool call, a result, or something else."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from statelab.errors import StatelabError
from statelab.strategies.text import parsed


class Data(NamedTuple):
    """A value that the model is sent as JSON."""

    value: Any


class ToolCall(NamedTuple):
    name: Any
    arguments: Any
    id: Any = None
    is_beside_result: bool = False  # one block holds both, so a result before it does not end the step


class ToolResult(NamedTuple):
    pieces: list["Piece"]
    id: Any = None
    name: Any = None


class LeftOut(NamedTuple):
    """A block that we know, and that is not text: an image, for example."""

    kind: str


class Unknown(NamedTuple):
    kind: str
    block: dict[str, Any]


class NewStep:
    """What follows came from another model call."""


Piece = str | Data | ToolCall | ToolResult | LeftOut | Unknown | NewStep

_TEXT = ("text", "input_text", "output_text")
_REASONING = re.compile("think|reasoning")
_MEDIA = re.compile(r"image|screenshot|audio|video|document|media|binary|blob|^resource$|(^|_)file($|[-_])")
_NOT_DIALOGUE = re.compile(r"^(data|source)-|^server_tool_|_(call|tool_result)$|^(error|container_upload)$")
_PAYLOADS = {"source", "data", "base64", "image", "image_url", "input_audio", "resource", "mediaType"}
_PAYLOADS |= {"file", "file_data", "file_id", "file_url", "media_type", "mime_type", "mimeType"}
_BESIDE_TEXT = {"type", "text", "value", "annotations", "logprobs", "citations", "cache_control", "state"}
_BESIDE_TEXT |= {"id", "index", "extras", "providerOptions", "providerMetadata", "_meta", "meta"}


def pieces_of(blocks: list[Any]) -> Iterator[Piece]:
    for block in blocks:
        if isinstance(block, str):
            yield block
        elif not isinstance(block, dict):
            raise StatelabError(f"a part of its content is {block!r:.30}, and not text or an object.")
        elif block.get("type") in _TEXT and isinstance(text := block.get("text"), str):
            yield text
        else:
            fields = {key: value for key, value in block.items() if value is not None}
            yield from _typed(fields) if "type" in fields else _untyped(fields)


def is_block(value: Any) -> bool:
    """Whether this is surely a content block. Data can have a "type" too, as a list of files does."""
    match value:
        case {"type": str(kind)} if kind in _TEXT:
            return isinstance(value.get("text", value.get("value")), str) and value.keys() <= _BESIDE_TEXT
        case {"type": str(kind)} if _MEDIA.search(kind):
            return not _PAYLOADS.isdisjoint(value)
        case {"type": "tool_use", "input": _} | {"type": "tool_result", "tool_use_id": _}:
            return True
        case {"type": "thinking", "thinking": _} | {"type": str(), "toolCallId": _}:
            return True
        case {"kind": str(kind), "media_type": _}:  # pydantic-ai
            return bool(_MEDIA.search(kind))
        case {"image": {"source": dict()}} | {"document": {"source": dict()}} | {"video": {"source": dict()}}:
            return True
        case dict():
            keys = {"toolUse", "toolResult", "functionCall", "functionResponse", "inlineData", "inline_data"}
            return not keys.isdisjoint(value)
    return False


def result_pieces(output: Any) -> list[Piece]:
    """A tool's output, which may be text, content blocks or any JSON."""
    if isinstance(output, str | None):
        return [output or ""]
    blocks = output if isinstance(output, list) else [output]
    if any(map(is_block, blocks)) and all(
        isinstance(block, str) or is_block(block) or (isinstance(block, dict) and "type" in block)
        for block in blocks
    ):
        return list(pieces_of(blocks))
    return [Data(output)]


def medium_of(description: str) -> str:
    """What to call a block that has this type or MIME type."""
    found = re.search("image|audio|video", description.replace("screenshot", "image"))
    return found[0] if found else "file"


def _typed(block: dict[str, Any]) -> Iterator[Piece]:
    """OpenAI, Anthropic, MCP, LangChain, the AI SDK, LibreChat and LlamaFactory give each block a "type"."""
    kind = str(block["type"])
    match block:
        case {"text": {"value": str(text)}} | {"type": "refusal", "refusal": str(text)}:
            yield text
        case {"value": str(text)} | {"content": str(text)} if kind in _TEXT:
            yield text
        case _ if kind in _TEXT:
            raise StatelabError("the 'text' of a part of its content is missing, or is not a string.")
        case {"type": "step-start"}:
            yield NewStep()
        case {"type": "tool_call", "value": str(text)}:  # LlamaFactory
            if not isinstance(call := parsed(text), dict):
                raise StatelabError("a tool_call's value must be JSON with 'name' and 'arguments'.")
            yield ToolCall(call.get("name"), call.get("arguments"))
        case {"type": "tool_call", "tool_call": dict(call)}:  # LibreChat
            function = call.get("function") or call
            arguments = function.get("args", function.get("arguments"))
            yield ToolCall(function.get("name") or call.get("type"), arguments, call.get("id"), True)
            if function.get("output") is not None:
                yield ToolResult(result_pieces(function["output"]), call.get("id"))
        case {"type": "tool_use" | "mcp_tool_use" | "tool_call" | "tool-call"}:
            arguments = block.get("input", block.get("args", block.get("arguments")))
            name = block.get("name") or block.get("toolName")
            yield ToolCall(name, arguments, block.get("id") or block.get("toolCallId"))
        case {"type": "tool_result" | "mcp_tool_result"}:
            yield ToolResult(result_pieces(block.get("content")), block.get("tool_use_id"), block.get("name"))
        case {"type": "tool-result", "toolCallId": call_id}:
            output = block.get("output", block.get("result"))
            is_wrapped = isinstance(output, dict) and "type" in output and "value" in output
            yield ToolResult(result_pieces(output["value"] if is_wrapped else output), call_id)  # type: ignore[index]
        case {"toolCallId": _, "state": str()}:
            yield from _ui_tool(block)
        case {"toolInvocation": dict(invocation)}:
            yield from _ui_tool(invocation)
        case {"source": {"type": "text", "data": str(text)}} | {"resource": {"text": str(text)}}:
            yield text
        case {"source": {"content": list(inner)}} | {"type": "search_result", "content": list(inner)}:
            yield from pieces_of(inner)
        case {"type": "non_standard", "value": dict(inner)}:  # LangChain's wrapper for a provider's own block
            yield from pieces_of([inner])
        case _ if _REASONING.search(kind):
            yield LeftOut("reasoning")
        case _ if _MEDIA.search(kind):
            mime = (str(block.get(key, "")) for key in ("mediaType", "mime_type", "mimeType"))
            yield LeftOut(medium_of(kind + "".join(mime)))
        case _ if _NOT_DIALOGUE.search(kind):
            yield LeftOut(f"{kind:.30} block")
        case {"text": str(text)} | {"type": "compaction", "content": str(text)}:
            yield text
        case {"type": "json", "json": value}:
            yield Data(value)
        case _:
            yield Unknown(kind[:30], block)


def _ui_tool(part: dict[str, Any]) -> Iterator[Piece]:
    """In the AI SDK's UI messages, one part holds a call and, once it has finished, its result."""
    state, call_id = part["state"], part["toolCallId"]
    if state in ("input-streaming", "partial-call"):  # the SDK never sends these to a model
        yield LeftOut("tool call with unfinished arguments")
        return
    name = part.get("toolName") or part["type"].removeprefix("tool-")
    yield ToolCall(name, part.get("input", part.get("args")), call_id, True)
    if state.startswith(("output", "result")):
        output = part.get("output", part.get("result", part.get("errorText")))
        yield ToolResult(result_pieces(state if state == "output-denied" else output), call_id)


def _untyped(block: dict[str, Any]) -> Iterator[Piece]:
    """Gemini and Bedrock name a block by its one field, in camelCase or snake_case. pydantic-ai gives a "kind"."""
    match {str(key).replace("_", "").lower(): value for key, value in block.items()}:
        case {"partkind": str(kind)} | {"kind": str(kind)}:
            yield from _pydantic_ai(kind, block)
        case {"thought": True} | {"reasoningcontent": _}:
            yield LeftOut("reasoning")
        case {"functioncall": dict(call)}:
            yield ToolCall(call.get("name"), call.get("args"), call.get("id"))
        case {"functionresponse": dict(result)}:
            output: Any = result.get("response")
            match output:
                case {"result": value} | {"output": value} if len(output) == 1:
                    output = value  # Gemini takes only an object, so its SDKs wrap any other result
            pieces = [*result_pieces(output), *pieces_of(result.get("parts") or [])]
            yield ToolResult(pieces, result.get("id"), result.get("name"))
        case {"executablecode": dict(code)}:
            yield ToolCall("code_execution", {"code": code.get("code")})
        case {"codeexecutionresult": dict(result)}:
            yield ToolResult(result_pieces(result.get("output")), name="code_execution")
        case {"inlinedata": dict(file)} | {"filedata": dict(file)}:
            yield LeftOut(medium_of(str(file.get("mimeType") or file.get("mime_type"))))
        case {"toolcall": dict()} | {"toolresponse": dict()}:
            yield LeftOut("step of the provider's own tool")
        case {"tooluse": dict(call)}:
            yield ToolCall(call.get("name"), call.get("input"), call.get("toolUseId"))
        case {"toolresult": dict(result)}:
            yield ToolResult(list(pieces_of(result["content"])), result.get("toolUseId"))
        case {"json": value}:
            yield Data(value)
        case (
            {"text": str(text)}
            | {"guardcontent": {"text": {"text": str(text)}}}
            | {"document": {"source": {"text": str(text)}}}
        ):
            yield text
        case (
            {"citationscontent": {"content": list(inner)}}
            | {"searchresult": {"content": list(inner)}}
            | {"document": {"source": {"content": list(inner)}}}
        ):
            yield from pieces_of(inner)
        case {"image": _} | {"audio": _} | {"video": _} | {"document": _} | {"guardcontent": {"image": _}}:
            yield LeftOut("image" if "guardContent" in block else medium_of(" ".join(block)))
        case fields if fields.keys() - {"cachepoint", "thoughtsignature"}:  # these two are only marks
            yield Unknown(str(next(iter(block)))[:30], block)


def _pydantic_ai(kind: str, part: dict[str, Any]) -> Iterator[Piece]:
    content, call_id = part.get("content"), part.get("tool_call_id")
    if kind.endswith("tool-call"):
        yield ToolCall(part.get("tool_name"), part.get("args"), call_id)
    elif kind.endswith("tool-return") or (kind == "retry-prompt" and "tool_name" in part):
        yield ToolResult(result_pieces(content), call_id, part.get("tool_name"))
    elif kind == "thinking":
        yield LeftOut("reasoning")
    elif _MEDIA.search(kind):
        media_type = (content if isinstance(content, dict) else part).get("media_type")
        yield LeftOut(medium_of(f"{kind} {media_type}"))
    elif kind == "user-prompt" and isinstance(content, list):
        yield from pieces_of(content)
    elif content is not None:
        yield content if isinstance(content, str) else Data(content)
    elif kind != "cache-point":
        yield Unknown(kind[:30], part)
