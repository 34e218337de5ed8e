"""A call's input tokens, from Agno's metrics."""

from collections.abc import Mapping
from typing import Any

# For these providers, Agno's input_tokens leaves out what was read from the cache or written to it.
_CACHE_APART = ("Anthropic", "AwsBedrock", "AzureFoundry", "VertexAI")


def whole_input(provider: Any, metrics: Mapping[str, Any]) -> Any:
    """The input tokens with the cached ones included, as OpenAI counts them."""
    if provider not in _CACHE_APART:
        return metrics.get("input_tokens")
    return sum(metrics.get(f"{kind}_tokens") or 0 for kind in ("input", "cache_read", "cache_write"))
