"""Specs for LangChain's and Agno's own strategies, and versions of apply() and middleware() that accept them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from statelab import strategies
from statelab.strategies import specs
from statelab.strategies.history import Strategy
from statelab.strategies.specs import BUILT_IN, Numbered, Spec

F = TypeVar("F", bound=Callable[..., Any])

KNOWN = BUILT_IN | {
    "langchain-trim": Numbered("statelab.compare.langchain_peers", "trim", "tokens"),
    "langchain-summary": Numbered("statelab.compare.langchain_peers", "summary", "tokens"),
    "langchain-clear": Numbered("statelab.compare.langchain_peers", "clear", "tokens"),
    "agno-history": Numbered("statelab.compare.agno_peers", "last_runs", "runs"),
    "agno-summary": Numbered("statelab.compare.agno_peers", "summary", "runs"),
}
BUDGETED = [name for name, each in KNOWN.items() if each.unit == "tokens"]


def resolve(spec: Spec) -> Strategy:
    return specs.strategy(spec, KNOWN)


def _accepting_peers(function: F) -> F:
    @wraps(function)
    def wrapped(strategy: Spec, *args: Any, **options: Any) -> Any:
        return function(resolve(strategy), *args, **options)

    return cast(F, wrapped)


apply = _accepting_peers(strategies.apply)
middleware = _accepting_peers(strategies.middleware)
