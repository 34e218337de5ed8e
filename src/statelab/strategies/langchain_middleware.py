"""Any strategy as LangChain middleware."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime
from langchain_core.tools import StructuredTool
from langgraph.types import Command

from .errors import StatelabError
from .history import Embeddings, Memo
from .langchain_messages import LangChainFormat
from .offload import READ_TOOL, read_result
from .running import Runner
from .specs import Spec

_MEMOS = "statelab_memos_of_this_call"  # a key of the request's state, never saved: see _shortened


class _State(AgentState[Any]):
    statelab_memo: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


def _read_tool(tokens: int) -> StructuredTool:
    def read(handle: str, runtime: ToolRuntime[Any, Any], start: int = 0, find: str = "") -> str:
        return read_result(runtime.state["messages"], handle, start, find, tokens=tokens)

    about = READ_TOOL["function"]
    details = " ".join(
        f"{name}: {each['description']}" for name, each in about["parameters"]["properties"].items()
    )
    return StructuredTool.from_function(
        read, name=about["name"], description=f"{about['description']} {details}"
    )


def _without_chaining(request: ModelRequest[Any]) -> Any:
    """The request's model, with response chaining off. With it on, the provider would add the whole history."""
    model: Any = request.model
    bound = {**getattr(model, "model_kwargs", {}), **getattr(model, "kwargs", {})}
    settings = bound | request.model_settings
    if setting := next((key for key in ("previous_response_id", "conversation") if settings.get(key)), None):
        raise StatelabError(
            f"With {setting!r} the provider supplies the history, so a strategy cannot work. Remove it."
        )
    inner = getattr(model, "bound", model)
    if not getattr(inner, "use_previous_response_id", False):
        return model
    changed = inner.model_copy(update={"use_previous_response_id": False})
    return changed if inner is model else model.model_copy(update={"bound": changed})


class StrategyMiddleware(AgentMiddleware[Any, Any]):
    """Changes only the request. It holds nothing between calls: the memo is in the thread's state."""

    state_schema = _State

    def __init__(
        self, spec: Spec, tokenizer: str, summarizer: Any, embeddings: Embeddings | None, name: str | None
    ) -> None:
        self._run = Runner(spec, tokenizer, summarizer, embeddings)
        self.strategy = self._run.strategy
        self._name = name or f"statelab {self.strategy.name}"
        self.tools = [_read_tool(self.strategy.offloads)] if self.strategy.offloads else []

    @property
    def name(self) -> str:
        return self._name

    def _shortened(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], list[Memo] | None]:
        """The new request, and the memos to save.

        An agent may have several of these middlewares, and all share one state key. So each adds its memo to a
        list that is passed inwards with the request. The outermost saves the list, and the others get None.
        """
        state: Any = request.state
        # A retry calls this again, so the memos of the failed attempt are dropped.
        memos, depth = state.get(_MEMOS, ([], 0))
        del memos[depth:]
        stored = state.get("statelab_memo") or {}
        earlier = [stored, *stored.get("later", ())][len(memos) :] or [{}]
        format = LangChainFormat(state.get("messages", ()) if memos else ())
        messages, memo = self._run(request.messages, earlier[0], format)
        memos.append(memo)
        model = request.model if self.strategy.name == "full" else _without_chaining(request)
        shared: Any = {**state, _MEMOS: (memos, depth + 1)}
        is_outermost = _MEMOS not in state
        return request.override(messages=messages, model=model, state=shared), memos if is_outermost else None

    def _with_memo(self, request: ModelRequest[Any], response: Any, memos: list[Memo] | None) -> Any:
        state: Any = request.state
        before = state.get("statelab_memo")
        if memos is None or not (before or any(memo["memo"] or "thinking" in memo for memo in memos)):
            return response
        after = memos[0] | ({"later": memos[1:]} if memos[1:] else {})
        if after == before:
            return response
        return ExtendedModelResponse(response, Command(update={"statelab_memo": after}))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Any:
        shortened, memos = self._shortened(request)
        return self._with_memo(request, handler(shortened), memos)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Any:
        shortened, memos = await asyncio.to_thread(self._shortened, request)
        return self._with_memo(request, await handler(shortened), memos)
