"""Recorded copies of an Agno agent's models, which report model calls and tool calls to the current observer."""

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

from statelab.endpoint.outcome import INCOMPLETE_REPLY, ProviderError
from statelab.recording.agno import compat
from statelab.recording.agno.managers import MANAGERS, purpose_of
from statelab.recording.agno.messages import to_openai
from statelab.recording.agno.observer import CURRENT
from statelab.recording.agno.responses import RecordedClient
from statelab.recording.agno.usage import whole_input
from statelab.recording.calls import PendingCall, Stopwatch
from statelab.recording.item_cache import ItemCache
from statelab.recording.wrapping import Mixin, on_exit, original_class, subclass, with_class
from statelab.strategies.messages import Message


def record_models(agent: Any) -> None:
    """Replace the models of the agent and its managers. A manager is copied first: other agents may share it."""
    _replace_models(agent, None)
    for name, node in MANAGERS.items():
        if hasattr(manager := getattr(agent, name, None), "__dict__"):
            _replace_models(own := copy(manager), node)
            if any(vars(own)[key] is not value for key, value in vars(manager).items()):
                setattr(agent, name, own)


def _replace_models(owner: Any, node: str | None) -> None:
    for name, value in list(vars(owner).items()):
        if isinstance(value, Model):
            setattr(owner, name, _recorded(value, node or name.removesuffix("_model")))
        elif node and isinstance(value, list) and any(isinstance(model, Model) for model in value):
            setattr(owner, name, [_recorded(m, node) if isinstance(m, Model) else m for m in value])


def _recorded(model: Any, node: str) -> Any:
    """The result shares the original's attributes, so the two have the same settings and client."""
    if getattr(model, "_node", None) == node:
        return model
    return with_class(_recorded_class(original_class(model), node), vars(model))


@cache
def _recorded_class(original: type, node: str) -> type:
    mixin = _RecordsAtClient if issubclass(original, OpenAIResponses) else _RecordsAtInvoke
    return subclass(original, mixin, _node=node)


class ToolError(Exception):
    """Stands for what a tool raised. Agno catches that, and keeps only its text."""


class _RecordsTools(Mixin):
    def create_function_call_result(self, function_call: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._original.create_function_call_result(function_call, *args, **kwargs)
        if (observer := CURRENT.get()) and (timer := kwargs.get("timer")):  # a refused call has no timer
            with observer.invocation.guard("tools"):
                now = time.perf_counter()
                began = datetime.now(UTC) - timedelta(seconds=now - timer.start_time)
                observer.invocation.tool_call(
                    function_call.call_id,
                    function_call.function.name,
                    function_call.arguments or {},
                    Stopwatch(began.isoformat().removesuffix("+00:00"), now - timer.elapsed),
                    observer.recording.items.message(to_openai(vars(result))),
                    ToolError(result.content) if result.tool_call_error else None,
                )
        return result


class _RecordsAtClient(_RecordsTools):
    """One invoke may make two requests: if the provider has lost the chain, Agno sends the history instead."""

    def get_client(self) -> Any:
        return RecordedClient(self._original.get_client(), _model=self)

    def get_async_client(self) -> Any:
        return RecordedClient(self._original.get_async_client(), _model=self)


class _RecordsAtInvoke(_RecordsTools, compat.KeepsFinishReason, compat.KeepsWireMessages):
    def invoke(self, *args: Any, **kwargs: Any) -> Any:
        with _recorded_call(self, args, kwargs) as parts:
            parts.append(self._original.invoke(*args, **kwargs))
            return parts[0]

    async def ainvoke(self, *args: Any, **kwargs: Any) -> Any:
        with _recorded_call(self, args, kwargs) as parts:
            parts.append(await self._original.ainvoke(*args, **kwargs))
            return parts[0]

    def invoke_stream(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with _recorded_call(self, args, kwargs, streamed=True) as parts:
            for part in self._original.invoke_stream(*args, **kwargs):
                parts.append(part)
                yield part

    async def ainvoke_stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _recorded_call(self, args, kwargs, streamed=True) as parts:
            async for part in self._original.ainvoke_stream(*args, **kwargs):
                parts.append(part)
                yield part


@contextmanager
def _recorded_call(
    model: Any, args: Any, kwargs: dict[str, Any], streamed: bool = False
) -> Iterator[list[Any]]:
    """Record one call. The block adds the reply, or each streamed part of it, to the list."""
    parts: list[Any] = []
    call = None
    compat.FORMATTED.set(formatted := list[list[Message]]())
    if observer := CURRENT.get():
        with observer.invocation.guard("calls"):
            call = _pending(model, kwargs.get("messages") or args[0], kwargs, observer.recording.items)

    def finish(error: BaseException | None) -> None:
        if observer and call:
            with observer.invocation.guard("calls"):
                items, sent = observer.recording.items, call
                if call.api == "chat":
                    sent = replace(call, messages=[items.message(message) for message in formatted[0]])
                reply = items.message(_reply(model, parts, streamed)) if parts else None
                usage = next((part.response_usage for part in reversed(parts) if part.response_usage), None)
                counts = (
                    (whole_input(model.provider, vars(usage)), usage.output_tokens, usage.cache_read_tokens)
                    if usage
                    else ()
                )
                if (
                    streamed
                    and call.api == "chat"
                    and not any(hasattr(p, "has_finish_reason") for p in parts)
                ):
                    error = error or ProviderError(INCOMPLETE_REPLY)
                observer.invocation.call(sent, reply, counts, error)

    with on_exit(finish):
        yield parts


def _pending(model: Any, messages: list[Any], kwargs: dict[str, Any], items: ItemCache) -> PendingCall:
    """OpenAIChat's request gets its messages at the end, as they were sent. Any other has those that Agno gave."""
    compress, node = kwargs.get("compress_tool_results", False), model._node
    options = {key: kwargs[key] for key in ("response_format", "tools", "tool_choice") if kwargs.get(key)}
    if isinstance(model, OpenAIChat):
        compat.wire_messages(model, messages, compress)  # in case the call fails before it formats them
        options = model.get_request_params(**options, run_response=kwargs.get("run_response"))
        return PendingCall([], options, model.id, purpose_of(node), node, api="chat", held=())
    sent = [items.message(to_openai(vars(m) | {"content": m.get_content(compress)})) for m in messages]
    return PendingCall(sent, options, model.id, purpose_of(node), node)


def _reply(model: Any, parts: list[Any], streamed: bool) -> Message:
    calls = [call for part in parts for call in part.tool_calls or ()]
    message = {
        "role": "assistant",
        "content": "".join(str(part.content) for part in parts if part.content),
        "reasoning_content": "".join(part.reasoning_content or "" for part in parts),
        "tool_calls": model.parse_tool_calls(calls) if streamed and calls else calls,
    }
    return to_openai(message)
