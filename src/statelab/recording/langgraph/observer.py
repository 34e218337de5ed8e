"""The callback handler that watches one invocation of a graph."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from uuid import UUID

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langgraph.callbacks import GraphCallbackHandler
from langgraph.channels import BaseChannel
from langgraph.types import Command

from statelab.endpoint.outcome import CUT_SHORT, ProviderError
from statelab.recording.invocation import Invocation, Missing, Request, Stopwatch
from statelab.recording.langgraph.chains import Chain
from statelab.recording.langgraph.items import Items

_PREVIOUS = "__previous__"  # the channel in which an @entrypoint keeps its state between calls
_Method = TypeVar("_Method", bound=Callable[..., None])


def _guarded(missing: Missing) -> Callable[[_Method], _Method]:
    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def guarded(self: "Observer", *args: Any, **kwargs: Any) -> None:
            with self.invocation.guard(missing):
                method(self, *args, **kwargs)

        return cast(_Method, guarded)

    return decorate


class _WatchedChannel:
    """Stands in for a channel's blueprint, to learn which live channel an invocation makes from it.

    Checkpoints cannot tell the state at each step: there may be none, or only deltas. Nor can a
    node's input or the graph's output, which may show only some of the fields.
    """

    def __init__(self, blueprint: BaseChannel[Any, Any, Any], name: str, live: dict[str, Any]) -> None:
        self._blueprint, self._name, self._live = blueprint, name, live

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._blueprint)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._blueprint, name)

    def from_checkpoint(self, checkpoint: Any) -> Any:
        channel = self._live[self._name] = self._blueprint.from_checkpoint(checkpoint)
        return channel


class Observer(GraphCallbackHandler):
    run_inline = True  # in order, and before the next step changes the state

    def __init__(self, invocation: Invocation, items: Items) -> None:
        self.invocation, self._items = invocation, items
        self._live: dict[str, Any] = {}
        self._requests: dict[UUID, tuple[Request, Chain | None, bool]] = {}
        self._tools: dict[UUID, tuple[str | None, str, Any, Stopwatch]] = {}
        self._root: UUID | None = None
        self._step: int | None = None
        self._stepping = threading.Lock()
        self._status = "done"
        self._waiting: list[Any] = []

    def watch(self, channels: dict[str, Any], names: list[str]) -> dict[str, Any]:
        """The graph's channels, with those that hold its state watched."""
        names = [_PREVIOUS] if _PREVIOUS in channels else names
        watched = (name for name in names if isinstance(channels.get(name), BaseChannel))
        return channels | {name: _WatchedChannel(channels[name], name, self._live) for name in watched}

    def _snapshot(self, step: int, next_node: str | None) -> None:
        state = {name: channel.get() for name, channel in self._live.items() if channel.is_available()}
        if _PREVIOUS in state:
            saved = state[_PREVIOUS]
            state = {str(k): v for k, v in saved.items()} if isinstance(saved, dict) else {"previous": saved}
        self.invocation.snapshot(step, next_node, *self._items.state(state))

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if self._root is None:
            self._root = run_id
        elif parent_run_id == self._root and metadata and "langgraph_step" in metadata:
            with self.invocation.guard("state"), self._stepping:
                if metadata["langgraph_step"] != self._step:  # a step may run several nodes at once
                    self._step = metadata["langgraph_step"]
                    self._snapshot(metadata["langgraph_step"] - 1, metadata.get("langgraph_node"))

    @_guarded("config")
    def on_interrupt(self, event: Any) -> None:
        self._status = "interrupted"
        self._waiting = [interrupt.value for interrupt in event.interrupts]

    @_guarded("calls")
    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        metadata = metadata or {}
        summarizing = metadata.get("lc_source") == "summarization" or "summarization" in (tags or ())
        options = kwargs.get("invocation_params") or {}
        settings = {**((serialized or {}).get("kwargs") or {}), **options}
        chain, sent = self._items.chains.split(messages[0], self._items.messages(messages[0]), settings)
        held = chain.items() if chain else []
        request = Request(
            [*held, *sent],
            options,
            metadata.get("ls_model_name"),
            "summary" if summarizing else "agent",
            metadata.get("langgraph_node"),
            api="responses" if chain or settings.get("use_previous_response_id") else None,
            held=range(len(held)) if chain or settings.get("use_previous_response_id") else None,
            whole=not chain or chain.whole,
        )
        self._requests[run_id] = request, chain, metadata.get("ls_provider") == "openai"

    @_guarded("calls")
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._requests:
            request, chain, is_openai = self._requests.pop(run_id)
            generation: Any = response.generations[0][0]
            reply, [item] = generation.message, self._items.messages([generation.message])
            usage = getattr(reply, "usage_metadata", None) or {}
            cached = usage.get("input_token_details", {}).get("cache_read")
            counts = usage.get("input_tokens"), usage.get("output_tokens"), cached
            about = {**reply.response_metadata, **(generation.generation_info or {})}
            # ChatOpenAI returns a stream that was cut off as if it were a whole reply.
            cut = is_openai and not (usage or about.get("finish_reason") or about.get("status"))
            self._items.chains.remember(reply, chain, [*request.messages[len(request.held or ()) :], item])
            self.invocation.call(request, item, counts, ProviderError(CUT_SHORT) if cut else None)

    @_guarded("calls")
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._requests:
            self.invocation.call(self._requests.pop(run_id)[0], None, error=error)

    @_guarded("tools")
    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = input_str if inputs is None else inputs
        self._tools[run_id] = kwargs.get("tool_call_id"), serialized["name"], arguments, Stopwatch()
        self.invocation.tool_start(*self._tools[run_id][:3])

    @_guarded("tools")
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        started = self._tools.pop(run_id)
        parts = output if isinstance(output, list) else [output]
        if parts and all(isinstance(part, Command | ToolMessage) for part in parts):
            results = [result for part in parts for result in _results_in(part)]
            own = [result for result in results if result.tool_call_id == started[0]] or results
            output = own[0] if own else ""
        if not isinstance(output, ToolMessage):
            plain = self.invocation.run.redactor.plain(output)
            output = ToolMessage(str(plain), tool_call_id=started[0] or "")
        self.invocation.tool_call(*started, self._items.messages([output])[0], None)

    @_guarded("tools")
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.invocation.tool_call(*self._tools.pop(run_id), None, error)

    def finish(self, error: BaseException | None, runs_nodes: bool) -> None:
        for run_id in list(self._requests):  # sent, but cancelled before the reply
            self.on_llm_error(error or RuntimeError("no reply"), run_id=run_id)
        with self.invocation.guard("state"):
            if self._live:
                self._snapshot(self._step or 0, None)
        if runs_nodes and not error and self._root is None:
            self.invocation.gap("everything", "LangGraph never called the recorder's callbacks.")
        elif runs_nodes and not error and not self._live:
            self.invocation.gap("state", "The recorder found none of the graph's state.")
        if isinstance(error, GeneratorExit):
            self.invocation.end("abandoned")
        else:
            self.invocation.end("error" if error else self._status, error, self._waiting)


def _results_in(value: Any) -> list[Any]:
    """The tool results that a Command's update carries, in whichever field."""
    match value:
        case ToolMessage():
            return [value]
        case {"role": "tool", "tool_call_id": _} | {"type": "tool", "tool_call_id": _}:
            return convert_to_messages([value])
        case Command():
            return _results_in(getattr(value.update, "__dict__", value.update))
        case dict() | list() | tuple():
            inner = value.values() if isinstance(value, dict) else value
            return [result for each in inner for result in _results_in(each)]
    return []
