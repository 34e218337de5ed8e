"""Keeping statelab's own simulations out of LangSmith, without changing how the user's agents trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langsmith import tracing_context


@contextmanager
def untraced(callback: BaseCallbackHandler | None = None) -> Iterator[None]:
    """In this block, tracing is off and outer LangChain callbacks are not called. `callback` gets the model events."""
    token = var_child_runnable_config.set({"callbacks": [callback]} if callback else None)
    try:
        with tracing_context(enabled=False, parent=False):
            yield
    finally:
        var_child_runnable_config.reset(token)
