"""The Responses wire format: how a reply is spelt, whole and as a stream of events."""

from collections.abc import Iterator
from typing import Any

from statelab.endpoint.completions import pieces
from statelab.endpoint.held import conversation_in
from statelab.endpoint.items import new_id, output_of
from statelab.endpoint.protocol import Json

_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
    "truncation": "disabled",
}


def response(body: Json, completion: Json) -> Json:
    choice, usage = completion["choices"][0], completion["usage"]
    cut = choice["finish_reason"] == "length"
    status, conversation = "incomplete" if cut else "completed", conversation_in(body)
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [item | {"status": status} for item in output_of(choice["message"])],
        "conversation": {"id": conversation} if conversation else None,
        **{key: default if body.get(key) is None else body[key] for key, default in _ECHOED.items()},
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage["total_tokens"],
        },
    }


def events(whole: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_steps(whole)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _steps(whole: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(whole["output"]):
        at: Json = {"item_id": item["id"], "output_index": index}
        empty: Any = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if item["type"] == "message":
            [part], at = item["content"], at | {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield "output_text.delta", at | {"delta": piece, "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        else:
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}


def finished(reply: Json) -> Json | None:
    """The whole response, if this is one or is the event that ends its stream."""
    if reply.get("type") in ("response.completed", "response.incomplete", "response.failed"):
        return reply.get("response")
    return reply if reply.get("object") in ("response", "response.compaction") else None
