"""LangChain's and Agno's own strategies as specs, and apply() and middleware() for statelab, which know them too."""

from collections.abc import Sequence
from typing import Any

from statelab import strategies
from statelab.strategies import specs
from statelab.strategies.history import Embeddings, Memo, Strategy
from statelab.strategies.specs import BUILT_IN, Numbered, Spec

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


def apply(
    strategy: Spec,
    messages: Sequence[Any],
    memo: Memo | None = None,
    *,
    tokenizer: str = "o200k",
    summarizer: Any = None,
    embeddings: Embeddings | None = None,
) -> tuple[list[Any], Memo]:
    return strategies.apply(
        resolve(strategy), messages, memo, tokenizer=tokenizer, summarizer=summarizer, embeddings=embeddings
    )


def middleware(
    strategy: Spec,
    *,
    tokenizer: str = "o200k",
    summarizer: Any = None,
    embeddings: Embeddings | None = None,
    name: str | None = None,
) -> Any:
    return strategies.middleware(
        resolve(strategy), tokenizer=tokenizer, summarizer=summarizer, embeddings=embeddings, name=name
    )


apply.__doc__, middleware.__doc__ = strategies.apply.__doc__, strategies.middleware.__doc__
