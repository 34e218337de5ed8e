"""Keeping statelab's own replays out of LangSmith, without changing how the user's agents trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.runnables.config import var_child_runnable_config
from langsmith import tracing_context


@contextmanager
def untraced() -> Iterator[None]:
    """Inside a traced run, a model would also inherit that run's callbacks. So those are set aside too."""
    token = var_child_runnable_config.set(None)
    try:
        with tracing_context(enabled=False, parent=False):
            yield
    finally:
        var_child_runnable_config.reset(token)
