"""What a provider's reply or stream adds up to: a message, its usage, and whether it failed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statelab.endpoint.completions import as_function_call
from statelab.endpoint.items import reply_of
from statelab.endpoint.protocol import Json
from statelab.endpoint.responses import finished
from statelab.strategies.messages import Message, calls_of, content_of, tool_call

CUT_SHORT = "The reply ended before the provider had finished it."


class ProviderError(Exception):
    """A failure that came with the status 200."""


class Outcome(NamedTuple):
    reply: Message | None
    usage: tuple[int | None, ...]  # the provider's count of input, output and cached tokens
    error: ProviderError | None


def outcome_of(replies: Sequence[Json]) -> Outcome:
    if any("choices" in each for each in replies):
        (reply, usage), (read, written) = _assembled(replies), ("prompt", "completion")
        choices = [choice for each in replies for choice in each.get("choices") or ()]
        ended = any(c.get("finish_reason") not in (None, "", "error") or "message" in c for c in choices)
    else:
        whole = next(filter(None, map(finished, reversed(replies))), {})
        reply, usage, (read, written) = reply_of(whole), whole.get("usage") or {}, ("input", "output")
        ended, choices = bool(whole) and whole.get("status") not in ("failed", "cancelled"), [whole]
    problem = next(filter(None, map(_error_in, [*replies, *choices])), None)
    if not (problem or ended):
        problem = CUT_SHORT
    cached = (usage.get(f"{read}_tokens_details") or {}).get("cached_tokens")
    said = reply["content"] or len(reply) > 2
    return Outcome(
        reply if said or not problem else None,
        (usage.get(f"{read}_tokens"), usage.get(f"{written}_tokens"), cached),
        ProviderError(problem) if problem else None,
    )


def _error_in(reply: Json) -> str | None:
    error: Any = reply.get("error") or (reply if reply.get("type") == "error" else None)
    return error and str(error.get("message") or error if isinstance(error, dict) else error)


def _assembled(stream: Sequence[Json]) -> tuple[Message, Json]:
    """The first choice's message, and the usage, that a completion or its chunks add up to."""
    content = thinking = ""
    usage: Json = {}
    calls: list[Json] = []
    by_index: dict[int | None, Json] = {}
    for chunk in stream:
        usage = chunk.get("usage") or usage
        for choice in (c for c in chunk.get("choices") or () if not c.get("index")):
            delta = choice.get("delta") or choice.get("message") or {}
            content += content_of(delta)
            thinking += delta.get("reasoning_content") or ""
            for part in map(as_function_call, calls_of(delta)):
                # Some providers give parallel calls no index, or all the same one. Then only ids part them.
                index, id_, function = part.get("index"), part.get("id"), part.get("function") or {}
                call = next((c for c in calls if id_ and c["id"] == id_), None) if index is None else None
                call = call or by_index.get(index)
                is_whole = "message" in choice or (index is None and not id_ and function.get("name"))
                if call is None or is_whole or (id_ and call["id"] not in ("", id_)):
                    calls.append(call := tool_call("", "", ""))
                by_index[index], call["id"] = call, id_ or call["id"]
                for key in ("name", "arguments"):
                    call["function"][key] += function.get(key) or ""
    message: Message = {"role": "assistant", "content": content}
    if calls:
        message |= {"content": content or None, "tool_calls": calls}
    return message | ({"reasoning_content": thinking} if thinking else {}), usage
