"""Any LangChain middleware object as a strategy, by calling its hooks as an agent would."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.graph import add_messages
from langgraph.runtime import Runtime

from statelab.compare.langchain_peers import converted
from statelab.compare.untraced import untraced
from statelab.errors import StatelabError
from statelab.strategies.history import Chosen, History, Memo, Strategy, Tools
from statelab.strategies.langchain_messages import to_openai
from statelab.strategies.messages import Message, content_of
from statelab.strategies.tokens import size_of


class _CallCounter(BaseCallbackHandler):
    """Counts the middleware's own model calls, and refuses those over the limit before they are sent."""

    raise_error = run_inline = True

    def __init__(self, tools: Tools, spend: Callable[[str | None], None]) -> None:
        self._spent, self._count, self._spend = tools.spent, tools.count, spend
        self._model: str | None = None
        self.tokens = 0

    def _add(self, what: str, messages: list[Any]) -> None:
        tokens = size_of(map(to_openai, messages), self._count)
        self.tokens += tokens
        self._spent[self._model, what] += tokens

    def on_chat_model_start(self, serialized: Any, messages: Any, *, metadata: Any = None, **_: Any) -> None:
        self._model = (metadata or {}).get("ls_model_name")
        try:
            self._spend(self._model)
        except StatelabError as refusal:
            raise _Stopped(refusal) from None
        self._add("read", messages[0])

    def on_llm_end(self, response: Any, **_: Any) -> None:
        self._add("written", [response.generations[0][0].message])


class _Stopped(BaseException):
    """The limit on calls was reached. It is not an Exception, so that a middleware's retries do not catch it."""


def _hook(middleware: Any, name: str, *arguments: Any) -> Any:
    """Call the middleware's hook of that name or, if it has only the async version, that one."""

    def has(hook: str) -> bool:
        return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)

    if has(name):
        return getattr(middleware, name)(*arguments)
    if not has(f"a{name}"):
        return arguments[1](arguments[0]) if name == "wrap_model_call" else None

    async def handle(request: Any) -> Any:
        return arguments[1](request)

    given = (arguments[0], handle) if name == "wrap_model_call" else arguments
    with ThreadPoolExecutor(1) as pool:  # a notebook's own event loop is already running
        return pool.submit(copy_context().run, asyncio.run, getattr(middleware, f"a{name}")(*given)).result()


def _sent(middleware: Any, history: History, tools: Tools) -> list[Any]:
    """What reaches the model. The agent's state is kept in the history's cache from call to call."""
    state, read = history.cache.setdefault("state", {"messages": []}), history.cache.get("read", 0)
    runtime: Any = Runtime()

    def update(changes: Any) -> None:
        values = changes if isinstance(changes, dict) else getattr(changes, "update", None) or {}  # a Command
        for key, value in values.items():
            state[key] = add_messages(state[key], value) if key == "messages" else value

    for at, message in enumerate(converted(history)[read:], read):
        state["messages"].append(message.model_copy(deep=True))  # a hook may change it in place
        if message.type == "ai":
            update(_hook(middleware, "after_model", state, runtime))
        elif message.type == "human" and (at + 1 == len(history) or history[at + 1]["role"] != "user"):
            # An agent is invoked once for user messages in a row, after the last of them.
            update(_hook(middleware, "before_agent", state, runtime))
    history.cache["read"] = len(history)
    update(_hook(middleware, "before_model", state, runtime))
    seen: list[ModelRequest[Any]] = []

    def handler(request: ModelRequest[Any]) -> ModelResponse[Any]:
        seen.append(request)
        return ModelResponse([AIMessage("")])

    prompt = "\n\n".join(map(content_of, tools.system))
    request = ModelRequest(
        model=FakeListChatModel(responses=[""]),
        messages=list(state["messages"]),
        system_message=SystemMessage(prompt) if prompt else None,
        state=state,
        runtime=runtime,
    )
    update(getattr(_hook(middleware, "wrap_model_call", request, handler), "command", None))
    if not seen:  # it answered without the model
        return []
    added = (seen[-1].system_prompt or "").replace(prompt, "", 1).strip()
    return [*([SystemMessage(added)] if added else []), *seen[-1].messages]


def from_middleware(middleware: Any, spend: Callable[[str | None], None]) -> Strategy:
    """`spend` is called with the model's name before each call that the middleware makes, and may refuse it."""

    def choose(history: History, memo: Memo, tools: Tools) -> Chosen:
        counter = _CallCounter(tools, spend)
        try:
            with untraced(counter):
                sent = _sent(middleware, history, tools)
        except _Stopped as stopped:
            raise stopped.args[0] from None
        except Exception as error:
            raise StatelabError(
                f"{middleware.name}, given a history of {len(history)} messages and no context or store, "
                f"raised {type(error).__name__}: {error}"
            ) from error
        originals = history.cache["langchain"]

        def plain(message: Any) -> Message:
            """The history's own message, unless the middleware changed or added this one."""
            at = int(message.id) if str(message.id).isdecimal() else len(history)
            is_unchanged = at < len(history) and vars(message) == vars(originals[at])
            return history[at] if is_unchanged else to_openai(message)

        return [plain(message) for message in sent], memo, counter.tokens

    return Strategy(middleware.name, choose, calls_models=True)
