"""The callback handler that observes one invocation of a graph."""

import threading
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langgraph.callbacks import GraphCallbackHandler
from langgraph.channels import BaseChannel
from langgraph.types import Command

from statelab.endpoint.outcome import INCOMPLETE_REPLY, ProviderError
from statelab.recording.calls import PendingCall, Stopwatch
from statelab.recording.chains import Chain, Chains
from statelab.recording.invocation import InvocationWriter
from statelab.recording.langgraph.compat import PREVIOUS
from statelab.recording.langgraph.items import LangChainItemCache
from statelab.recording.run_writer import StoredItem
from statelab.recording.wrapping import Proxy


class _ObservedChannel(Proxy):
    """Wraps a graph's channel, to get the live copy that an invocation makes of it.

    Only live channels show the whole state at each step. Checkpoints may be absent or hold only deltas, and
    a node's input or the graph's output may have only some of the fields.
    """

    def from_checkpoint(self, checkpoint: Any) -> Any:
        channel = self._live[self._name] = self._wrapped.from_checkpoint(checkpoint)
        return channel


class Observer(GraphCallbackHandler):
    run_inline = True  # so callbacks run in order, and before the next step changes the state

    def __init__(
        self, invocation: InvocationWriter, items: LangChainItemCache, chains: Chains, runs_nodes: bool
    ) -> None:
        self._invocation, self._items, self._chains, self._runs_nodes = invocation, items, chains, runs_nodes
        self._live: dict[str, Any] = {}  # the channels that hold this invocation's state
        self._calls: dict[UUID, tuple[PendingCall, Chain | None, str | None]] = {}  # with each one's provider
        self._tools: dict[UUID, tuple[str | None, str, Any, Stopwatch]] = {}
        self._root: UUID | None = None  # LangChain's id for the invocation itself
        self._step: int | None = None
        self._step_lock = threading.Lock()
        self._status = "done"
        self._waiting: list[Any] = []

    def observed_channels(self, channels: dict[str, Any], names: list[str]) -> dict[str, Any]:
        """The graph's channels, with those that hold its state wrapped."""
        names = [PREVIOUS] if PREVIOUS in channels else names
        names = [name for name in names if isinstance(channels.get(name), BaseChannel)]
        return channels | {
            name: _ObservedChannel(channels[name], _name=name, _live=self._live) for name in names
        }

    def _snapshot(self, step: int, next_node: str | None) -> None:
        state = {name: channel.get() for name, channel in self._live.items() if channel.is_available()}
        if PREVIOUS in state:
            saved = state[PREVIOUS]
            state = {str(k): v for k, v in saved.items()} if isinstance(saved, dict) else {"previous": saved}
        self._invocation.snapshot(step, next_node, *self._items.state(state))

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        if self._root is None:
            self._root = run_id
        elif kwargs.get("parent_run_id") == self._root and "langgraph_step" in metadata:
            with self._invocation.guard("state"), self._step_lock:
                if metadata["langgraph_step"] != self._step:  # a step may run several nodes at once
                    self._step = metadata["langgraph_step"]
                    self._snapshot(metadata["langgraph_step"] - 1, metadata.get("langgraph_node"))

    def on_interrupt(self, event: Any) -> None:
        with self._invocation.guard("config"):
            self._status = "interrupted"
            self._waiting = [interrupt.value for interrupt in event.interrupts]

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._invocation.guard("calls"):
            metadata, options = kwargs.get("metadata") or {}, kwargs.get("invocation_params") or {}
            is_summary = "summarization" in (metadata.get("lc_source"), *(kwargs.get("tags") or ()))
            settings = {**((serialized or {}).get("kwargs") or {}), **options}
            chain, sent = self._held_and_sent(messages[0], settings)
            held = chain.contents() if chain else []
            is_chained = chain or settings.get("use_previous_response_id")
            call = PendingCall(
                [*held, *sent],
                options,
                metadata.get("ls_model_name"),
                "summary" if is_summary else "agent",
                metadata.get("langgraph_node"),
                api="responses" if is_chained else None,
                held=range(len(held)) if is_chained else None,
                complete=not chain or chain.complete,
            )
            self._calls[run_id] = call, chain, metadata.get("ls_provider")

    def _held_and_sent(
        self, messages: list[BaseMessage], settings: dict[str, Any]
    ) -> tuple[Chain | None, list[StoredItem]]:
        """With use_previous_response_id, ChatOpenAI sends only the messages after the last response."""
        items, previous, start = self._items.messages(messages), settings.get("previous_response_id"), 0
        if settings.get("use_previous_response_id"):
            start = next((at for at in range(len(messages), 0, -1) if _response_id(messages[at - 1])), 0)
            previous = _response_id(messages[start - 1]) if start else previous
        if not (previous or settings.get("conversation")):
            return None, items
        return self._chains.get(previous or "") or Chain(None, items[:start], complete=False), items[start:]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id not in self._calls:
            return
        with self._invocation.guard("calls"):
            call, chain, provider = self._calls.pop(run_id)
            generation: Any = response.generations[0][0]
            reply, [item] = generation.message, self._items.messages([generation.message])
            if response_id := _response_id(reply):
                if any(isinstance(part, dict) and part.get("type") == "compaction" for part in reply.content):
                    self._chains.add(response_id, None, [item])  # it replaces all that the provider held
                else:
                    self._chains.add(response_id, chain, [*call.messages[len(call.held or ()) :], item])
            usage = getattr(reply, "usage_metadata", None) or {}
            cached = usage.get("input_token_details", {}).get("cache_read")
            counts = usage.get("input_tokens"), usage.get("output_tokens"), cached
            details = {**reply.response_metadata, **(generation.generation_info or {})}
            # ChatOpenAI returns a stream that was cut off as if it were a whole reply.
            is_cut = provider == "openai" and not (
                usage or details.get("finish_reason") or details.get("status")
            )
            self._invocation.call(call, item, counts, ProviderError(INCOMPLETE_REPLY) if is_cut else None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._invocation.guard("calls"):
            if run_id in self._calls:
                self._invocation.call(self._calls.pop(run_id)[0], None, error=error)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        with self._invocation.guard("tools"):
            arguments = input_str if kwargs.get("inputs") is None else kwargs["inputs"]
            self._tools[run_id] = kwargs.get("tool_call_id"), serialized["name"], arguments, Stopwatch()
            self._invocation.tool_start(*self._tools[run_id][:3])

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._invocation.guard("tools"):
            call_id, *_ = started = self._tools.pop(run_id)
            parts = output if isinstance(output, list) else [output]
            if parts and all(isinstance(part, Command | ToolMessage) for part in parts):
                results = _results_in(parts)
                own = [result for result in results if result.tool_call_id == call_id] or results
                output = own[0] if own else ""
            if not isinstance(output, ToolMessage):
                output = ToolMessage(str(self._items.run.redactor.plain(output)), tool_call_id=call_id or "")
            self._invocation.tool_call(*started, self._items.messages([output])[0], None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._invocation.guard("tools"):
            self._invocation.tool_call(*self._tools.pop(run_id), None, error)

    def finish(self, error: BaseException | None) -> None:
        for run_id in list(self._calls):  # sent, but cancelled before the reply
            self.on_llm_error(error or RuntimeError("no reply"), run_id=run_id)
        with self._invocation.guard("state"):
            if self._live:
                self._snapshot(self._step or 0, None)
        if self._runs_nodes and not error and self._root is None:
            self._invocation.gap("everything", "LangGraph never called the recorder's callbacks.")
        elif self._runs_nodes and not error and not self._live:
            self._invocation.gap("state", "The recorder found none of the graph's state.")
        if isinstance(error, GeneratorExit):
            self._invocation.end("abandoned")
        else:
            self._invocation.end("error" if error else self._status, error, self._waiting)


def _response_id(message: BaseMessage) -> str | None:
    found = message.response_metadata.get("id") if isinstance(message, AIMessage) else None
    return found if isinstance(found, str) and found.startswith("resp_") else None


def _results_in(value: Any) -> list[Any]:
    """The tool results in a tool's output. They may be in any field of a Command's update."""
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
