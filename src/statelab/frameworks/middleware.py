"""Any strategy as LangChain middleware."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Annotated, Any, NotRequired

from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command

from statelab.frameworks.specs import Spec, strategy
from statelab.frameworks.summarizers import asking, summarizer_for
from statelab.strategies import ledger, rolling
from statelab.strategies.history import Embeddings, History, Log, Memo, Tools
from statelab.strategies.langchain_messages import from_openai, to_openai
from statelab.strategies.messages import SYSTEM_ROLES, content_of, latest_request
from statelab.strategies.tokens import tokenizer_named

LANGCHAIN_HEADING = "Here is a summary of the conversation to date"
_NOTES = (ledger.HEADING, rolling.HEADING, LANGCHAIN_HEADING)


class _State(AgentState[Any]):
    statelab_memo: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class StrategyMiddleware(AgentMiddleware[Any, Any]):
    """Changes only the request. It holds nothing between calls: the memo is in the thread's state."""

    state_schema = _State

    def __init__(self, spec: Spec, tokenizer: str, summarizer: Any, embeddings: Embeddings | None) -> None:
        self._strategy, self._count, self._embeddings = strategy(spec), tokenizer_named(tokenizer), embeddings
        tags = ["summarization", TAG_NOSTREAM]  # recorded as the summarizer's, and not streamed to the user
        self._summarize = summarizer_for(summarizer, self._count, lambda model: asking(model, tags))

    def _chosen(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], Command[Any] | None]:
        pairs = [(to_openai(message), message) for message in request.messages]
        system = [message for plain, message in pairs if plain["role"] in SYSTEM_ROLES]
        pairs = [(plain, message) for plain, message in pairs if plain["role"] not in SYSTEM_ROLES]
        log = Log([plain for plain, _ in pairs], self._count, [str(message.id) for _, message in pairs])
        state: Any = request.state
        before = state.get("statelab_memo") or {}
        memo: Memo = {}
        if before.get("strategy") == self._strategy.name:  # another strategy's memo would mean nothing
            memo = deepcopy(before["memo"])
        tools = Tools(latest_request(log.messages), self._count, self._summarize, self._embeddings)
        chosen, memo, _ = self._strategy.choose(
            History(log, len(pairs), {"summarizer": self._summarize, "spent": Counter()}), memo, tools
        )

        originals = {id(plain): message for plain, message in pairs}
        messages = [originals.get(id(plain)) or from_openai(plain) for plain in chosen]
        if chosen and id(chosen[0]) not in originals and content_of(chosen[0]).startswith(_NOTES):
            messages[0].additional_kwargs["lc_source"] = "summarization"
        after = {"strategy": self._strategy.name, "memo": json.loads(json.dumps(memo))}
        update: Command[Any] | None = (
            Command(update={"statelab_memo": after}) if (memo or before) and after != before else None
        )
        return request.override(messages=[*system, *messages]), update

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        request, update = self._chosen(request)
        return ExtendedModelResponse(handler(request), update)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        request, update = await asyncio.to_thread(self._chosen, request)
        return ExtendedModelResponse(await handler(request), update)


def middleware(
    strategy: Spec, *, tokenizer: str = "o200k", summarizer: Any = None, embeddings: Embeddings | None = None
) -> AgentMiddleware[Any, Any]:
    """A strategy, as compare() takes it, for create_agent(middleware=[...])."""
    return StrategyMiddleware(strategy, tokenizer, summarizer, embeddings)
