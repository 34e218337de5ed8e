"""The Responses API: building a response, or a stream of events."""

from collections.abc import Iterator
from typing import Any

from statelab.endpoint.completions import text_deltas
from statelab.endpoint.items import new_id, output_of
from statelab.endpoint.protocol import Json
from statelab.endpoint.provider_state import conversation_id_of

# The settings that a response repeats from its request, with their defaults.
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


def from_completion(body: Json, completion: Json) -> Json:
    choice, usage = completion["choices"][0], completion["usage"]
    truncated = choice["finish_reason"] == "length"
    status, conversation = "incomplete" if truncated else "completed", conversation_id_of(body)
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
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


def events(response: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_unnumbered_events(response)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _unnumbered_events(response: Json) -> Iterator[tuple[str, Json]]:
    unfinished: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": response | unfinished}
    yield "in_progress", {"response": response | unfinished}
    for index, item in enumerate(response["output"]):
        position: Json = {"item_id": item["id"], "output_index": index}
        empty: Any = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if item["type"] == "message":
            [part], position = item["content"], position | {"content_index": 0}
            yield "content_part.added", position | {"part": part | {"text": ""}}
            for piece in text_deltas(part["text"]):
                yield "output_text.delta", position | {"delta": piece, "logprobs": []}
            yield "output_text.done", position | {"text": part["text"], "logprobs": []}
            yield "content_part.done", position | {"part": part}
        else:
            name, arguments = item["name"], item["arguments"]
            yield "function_call_arguments.delta", position | {"delta": arguments}
            yield "function_call_arguments.done", position | {"name": name, "arguments": arguments}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def final_response(reply: Json) -> Json | None:
    """The response, if this is a response or the last event of its stream. Otherwise None."""
    if reply.get("type") in ("response.completed", "response.incomplete", "response.failed"):
        return reply.get("response")
    return reply if reply.get("object") in ("response", "response.compaction") else None
