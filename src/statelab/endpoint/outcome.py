"""Reading the message, the usage and any error from a provider's reply or stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statelab.endpoint.completions import as_function_call
from statelab.endpoint.items import reply_of
from statelab.endpoint.protocol import Json, assistant_message
from statelab.endpoint.responses import final_response
from statelab.strategies.messages import Message, calls_of, content_of, tool_call

INCOMPLETE_REPLY = "The reply ended before the provider had finished it."


class ProviderError(Exception):
    """A failure that the provider reported in a reply with HTTP status 200."""


class Outcome(NamedTuple):
    reply: Message | None
    usage: tuple[int | None, ...]  # the provider's count of input, output and cached tokens
    error: ProviderError | None


def parse_reply(replies: Sequence[Json]) -> Outcome:
    """`replies` is one completion or response, or the chunks or events of one stream."""
    if any("choices" in each for each in replies):
        results = [choice for each in replies for choice in each.get("choices") or ()]
        reply = _joined_message(results)
        usage: Json = next((each["usage"] for each in reversed(replies) if each.get("usage")), {})
        input_key, output_key = "prompt_tokens", "completion_tokens"
        ended = any(c.get("finish_reason") not in (None, "", "error") or "message" in c for c in results)
    else:
        response = next(filter(None, map(final_response, reversed(replies))), {})
        results, reply, usage = [response], reply_of(response), response.get("usage") or {}
        input_key, output_key = "input_tokens", "output_tokens"
        ended = bool(response) and response.get("status") not in ("failed", "cancelled")
    problem = next(filter(None, map(_error_in, [*replies, *results])), None if ended else INCOMPLETE_REPLY)
    cached = (usage.get(f"{input_key}_details") or {}).get("cached_tokens")
    return Outcome(
        None if problem and reply == assistant_message("") else reply,
        (usage.get(input_key), usage.get(output_key), cached),
        ProviderError(problem) if problem else None,
    )


def _error_in(reply: Json) -> str | None:
    error: Any = reply.get("error") or (reply if reply.get("type") == "error" else None)
    return error and str(error.get("message") or error if isinstance(error, dict) else error)


def _joined_message(choices: Sequence[Json]) -> Message:
    """The message of choice 0, joined from its deltas if it was streamed."""
    content = reasoning = ""
    calls: list[Json] = []
    by_index: dict[int | None, Json] = {}
    for choice in (choice for choice in choices if not choice.get("index")):
        delta = choice.get("delta") or choice.get("message") or {}
        content += content_of(delta)
        reasoning += delta.get("reasoning_content") or ""
        for part in map(as_function_call, calls_of(delta)):
            # Some providers give parallel calls no index, or the same index. Then only their ids differ.
            index, id_, function = part.get("index"), part.get("id"), part.get("function") or {}
            call = next((c for c in calls if id_ and c["id"] == id_), None) if index is None else None
            call = call or by_index.get(index)
            is_complete = "message" in choice or (index is None and not id_ and function.get("name"))
            if call is None or is_complete or (id_ and call["id"] not in ("", id_)):
                calls.append(call := tool_call("", "", ""))
            by_index[index], call["id"] = call, id_ or call["id"]
            for key in ("name", "arguments"):
                call["function"][key] += function.get(key) or ""
    return assistant_message(content, calls) | ({"reasoning_content": reasoning} if reasoning else {})
