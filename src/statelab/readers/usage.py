"""What a transcript says of each real call: the provider's count of tokens, the model, and the time."""

import re
from datetime import UTC, datetime
from typing import Any

from statelab.conversation import Usage

_TIMES = ("created", "created_at", "create_time", "createdAt", "createTime", "timestamp")
_MODELS = ("model", "model_name", "model_slug", "modelId", "modelVersion", "model_version")
_USAGES = ("usage", "usage_metadata", "usageMetadata", "metrics")
DETAILS = frozenset(_TIMES + _MODELS + _USAGES)  # every field that this module reads


def _number(fields: Any, *names: str) -> int | None:
    found = (fields[name] for name in names if name in fields) if isinstance(fields, dict) else ()
    whole = (re.fullmatch(r"(\d{1,12})(\.0)?", str(value)) for value in found)  # pandas writes 9 as 9.0
    return next((int(match[1]) for match in whole if match), None)


def usage_in(fields: dict[str, Any]) -> Usage | None:
    """From the fields that OpenAI's two APIs, Anthropic, Gemini, Bedrock, LangChain or Agno use."""
    usage = next(filter(None, map(fields.get, _USAGES)), None)
    if not isinstance(usage, dict):
        return None
    if given := _number(usage, "promptTokenCount", "prompt_token_count"):
        # Gemini counts thinking apart from the reply, and bills both as output.
        reply = _number(usage, "candidatesTokenCount", "candidates_token_count")
        thinking = _number(usage, "thoughtsTokenCount", "thoughts_token_count")
        cached = _number(usage, "cachedContentTokenCount", "cached_content_token_count")
        return Usage(given, cached, (reply or 0) + thinking if thinking else reply)
    if (given := _number(usage, "prompt_tokens", "input_tokens", "inputTokens")) is None:
        return None
    details = (
        usage.get("prompt_tokens_details")
        or usage.get("input_tokens_details")
        or usage.get("input_token_details")
    )
    cached = (
        _number(details, "cached_tokens", "cache_read") if details else _number(usage, "cache_read_tokens")
    )
    # Anthropic and Bedrock leave out of the input the tokens that were read from the cache or written to it.
    if (apart := _number(usage, "cache_read_input_tokens", "cacheReadInputTokens")) is not None:
        given, cached = given + apart, apart
    if apart is not None or "prompt_tokens" not in usage:
        given += _number(usage, "cache_creation_input_tokens", "cacheWriteInputTokens") or 0
    output = _number(usage, "completion_tokens", "output_tokens", "outputTokens")
    return Usage(given, cached, output) if given else None


def model_in(fields: dict[str, Any]) -> str | None:
    for name in _MODELS:
        if name in fields and isinstance(value := fields[name], str) and value:
            return value
    return None


def time_in(fields: dict[str, Any]) -> float | None:
    """In seconds since 1970."""
    for value in filter(None, map(fields.get, _TIMES)):
        if isinstance(value, (int, float)):
            seconds = value / 1000 if value > 1e11 else value
            return seconds if 0 < seconds < 1e11 else None
        if (time := iso_time(value)) is not None:
            return time
    return None


def iso_time(text: Any) -> float | None:
    """A time with no zone is taken as UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
