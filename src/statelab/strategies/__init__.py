"""History strategies: what to send to a model, given a conversation.

This folder imports nothing else of statelab, so it is also built alone, as `statelab_strategies`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import StatelabError

if TYPE_CHECKING:
    from .offload import READ_TOOL, read_result
    from .running import apply

__all__ = ["READ_TOOL", "StatelabError", "apply", "middleware", "read_result"]

# Loaded on first use: `statelab doctor` needs the error from this folder even when a dependency is missing.
_MODULES = {"READ_TOOL": ".offload", "read_result": ".offload", "apply": ".running"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def middleware(
    strategy: Any,
    *,
    tokenizer: str = "o200k",
    summarizer: Any = None,
    embeddings: Any = None,
    name: str | None = None,
) -> Any:
    """A strategy as LangChain middleware, for create_agent(middleware=[...]).

    In a deepagents agent, give it the `name` "SummarizationMiddleware", and it replaces that agent's own.
    """
    try:
        from .langchain_middleware import StrategyMiddleware
    except ImportError as error:
        raise StatelabError(
            f"middleware() needs LangChain 1.x ({error}). Install it, or use apply()."
        ) from None
    return StrategyMiddleware(strategy, tokenizer, summarizer, embeddings, name)
