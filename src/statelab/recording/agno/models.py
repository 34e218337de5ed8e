"""Stand-ins for an Agno agent's models, which log their calls and their tools' to the run being watched."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses

from statelab.endpoint.outcome import CUT_SHORT, ProviderError
from statelab.recording.agno.responses import Client
from statelab.recording.agno.watch import WATCH, to_openai
from statelab.recording.invocation import Request, Stopwatch
from statelab.strategies.messages import Message

# The parts of an agent that have a model of their own, and the node that its calls are recorded under.
MANAGERS = {
    "session_summary_manager": "summary",
    "compaction": "compaction",
    "compression_manager": "compression",
    "memory_manager": "memory manager",
    "fallback_config": "fallback",
}
_SUMMARIZERS = ("summary", "compaction", "compression")


def tap_models(agent: Any) -> None:
    _tap_all(agent, None)
    for name, node in MANAGERS.items():
        if hasattr(manager := getattr(agent, name, None), "__dict__"):
            _tap_all(own := copy(manager), node)
            if any(vars(own)[key] is not value for key, value in vars(manager).items()):
                setattr(agent, name, own)


def _tap_all(owner: Any, node: str | None) -> None:
    for name, value in list(vars(owner).items()):
        if isinstance(value, Model):
            setattr(owner, name, _tapped(value, node or name.removesuffix("_model")))
        elif node and isinstance(value, list) and any(isinstance(model, Model) for model in value):
            setattr(owner, name, [_tapped(m, node) if isinstance(m, Model) else m for m in value])


def _tapped(model: Any, node: str) -> Any:
    if getattr(model, "_node", None) == node:
        return model
    base: Any = vars(type(model)).get("_untapped") or model.__class__
    twin: Any = object.__new__(_tap_class(base, node))
    twin.__dict__ = model.__dict__  # one set of settings and one client, under two classes
    return twin


@cache
def _tap_class(base: Any, node: str) -> type:
    """The node lives on the class, because the memory manager calls a deep copy of its model."""
    tap = _ResponsesTap if issubclass(base, OpenAIResponses) else _InvokeTap
    purpose = "summary" if node in _SUMMARIZERS else "agent"
    own = {"_untapped": base, "_node": node, "_purpose": purpose, "__module__": base.__module__}
    return type(base.__name__, (tap, base), own)


class _Tap:
    @property
    def _agno(self) -> Any:
        return super()

    def create_function_call_result(self, function_call: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._agno.create_function_call_result(function_call, *args, **kwargs)
        if (watch := WATCH.get()) and (timer := kwargs.get("timer")):  # a call that was refused has no timer
            with watch.invocation.guard("tools"):
                now = time.perf_counter()
                began = datetime.now(UTC) - timedelta(seconds=now - timer.start_time)
                watch.invocation.tool_call(
                    function_call.call_id,
                    function_call.function.name,
                    function_call.arguments or {},
                    Stopwatch(began.isoformat()[:-6], now - timer.elapsed),
                    watch.recording.items.message(to_openai(vars(result))),
                    ToolError(result.content) if result.tool_call_error else None,
                )
        return result


class _ResponsesTap(_Tap):
    """One invoke may make two requests: if the provider has lost the chain, Agno sends the history instead."""

    def get_client(self) -> Any:
        return Client(self._agno.get_client(), self)

    def get_async_client(self) -> Any:
        return Client(self._agno.get_async_client(), self)


class _InvokeTap(_Tap):
    def _parse_provider_response_delta(self, chunk: Any, *args: Any, **kwargs: Any) -> Any:
        """Agno drops the finish reason, which tells a whole stream from one that was cut off."""
        part = self._agno._parse_provider_response_delta(chunk, *args, **kwargs)
        if isinstance(self, OpenAIChat) and any(choice.finish_reason for choice in chunk.choices or ()):
            part.is_last = True
        return part

    def invoke(self, *args: Any, **kwargs: Any) -> Any:
        with _call(self, args, kwargs) as parts:
            parts.append(self._agno.invoke(*args, **kwargs))
            return parts[0]

    async def ainvoke(self, *args: Any, **kwargs: Any) -> Any:
        with _call(self, args, kwargs) as parts:
            parts.append(await self._agno.ainvoke(*args, **kwargs))
            return parts[0]

    def invoke_stream(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with _call(self, args, kwargs, streamed=True) as parts:
            for part in self._agno.invoke_stream(*args, **kwargs):
                parts.append(part)
                yield part

    async def ainvoke_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _call(self, args, kwargs, streamed=True) as parts:
            async for part in self._agno.ainvoke_stream(*args, **kwargs):
                parts.append(part)
                yield part


class ToolError(Exception):
    """Agno catches what a tool raises, and gives the model its text."""


@contextmanager
def _call(model: Any, args: Any, given: dict[str, Any], streamed: bool = False) -> Iterator[list[Any]]:
    """Log one call. The body adds the reply, or each piece of it, to the list."""
    parts: list[Any] = []
    request, failure = None, None
    if watch := WATCH.get():
        with watch.invocation.guard("calls"):
            messages, options = _sent(model, given.get("messages") or args[0], given)
            items = [watch.recording.items.message(message) for message in messages]
            request = Request(items, options, model.id, model._purpose, model._node)
            if isinstance(model, OpenAIChat):
                request = replace(request, api="chat", held=())
    try:
        yield parts
    except BaseException as error:
        failure = error
        raise
    finally:
        if watch and request:
            with watch.invocation.guard("calls"):
                reply = watch.recording.items.message(_reply(model, parts, streamed)) if parts else None
                usage = next((part.response_usage for part in reversed(parts) if part.response_usage), None)
                counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) if usage else ()
                if streamed and request.api == "chat" and not any(hasattr(p, "is_last") for p in parts):
                    failure = failure or ProviderError(CUT_SHORT)
                watch.invocation.call(request, reply, counts, failure)


def _sent(model: Any, messages: list[Any], given: dict[str, Any]) -> tuple[list[Message], dict[str, Any]]:
    """The messages and options: for OpenAIChat as it spells them, and otherwise as Agno hands them over."""
    compress = given.get("compress_tool_results", False)
    options = {key: given[key] for key in ("response_format", "tools", "tool_choice") if given.get(key)}
    if isinstance(model, OpenAIChat):
        return model._format_all_messages(messages, compress), model.get_request_params(
            **options, run_response=given.get("run_response")
        )
    return [to_openai(vars(m) | {"content": m.get_content(compress)}) for m in messages], options


def _reply(model: Any, parts: list[Any], streamed: bool) -> Message:
    calls = [call for part in parts for call in part.tool_calls or ()]
    return to_openai(
        {
            "role": "assistant",
            "content": "".join(str(part.content) for part in parts if part.content),
            "reasoning_content": "".join(part.reasoning_content or "" for part in parts),
            "tool_calls": model.parse_tool_calls(calls) if streamed and calls else calls,
        }
    )
