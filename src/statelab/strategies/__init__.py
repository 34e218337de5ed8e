"""History strategies: what to send to a model, given a conversation.

This folder imports nothing else of statelab, so it is also built alone, as `statelab_strategies`.
"""

from typing import Any

from .errors import StatelabError
from .offload import READ_TOOL, read_result
from .running import apply

__all__ = ["READ_TOOL", "StatelabError", "apply", "middleware", "read_result"]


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
