"""Recording the Responses requests of an OpenAI client, together with what the provider adds to them."""

from collections.abc import AsyncIterator, Awaitable, Iterator
from functools import partial
from inspect import isawaitable
from typing import Any

from pydantic_core import to_jsonable_python

from statelab.endpoint.items import chat_options, messages_of, normalized_items, since_compaction
from statelab.endpoint.outcome import parse_reply
from statelab.endpoint.protocol import Json
from statelab.recording.agno.managers import purpose_of
from statelab.recording.agno.observer import CURRENT, Observer
from statelab.recording.calls import PendingCall, Stopwatch
from statelab.recording.chains import Chain, Chains
from statelab.recording.wrapping import Proxy, on_exit


class RecordedClient(Proxy):
    """Wraps a client, and also its `.responses`."""

    @property
    def responses(self) -> "RecordedClient":
        return RecordedClient(self._wrapped.responses, _model=self._model)

    def create(self, **body: Any) -> Any:
        if not (observer := CURRENT.get()):
            return self._wrapped.create(**body)
        call = _CallRecorder(observer, self._model, body)
        with on_exit(call.on_error):
            return call.follow(self._wrapped.create(**body))

    def retrieve(self, response_id: str, **options: Any) -> Any:
        result, observer = self._wrapped.retrieve(response_id, **options), CURRENT.get()
        call = observer and observer.queued_calls.pop(response_id, None)
        return call.follow(result) if call else result


class _CallRecorder:
    def __init__(self, observer: Observer, model: Any, body: Json) -> None:
        self._observer, self._model, self._body = observer, model, body
        self._timer, self._is_recorded = Stopwatch(), False

    def on_error(self, error: BaseException | None) -> None:
        if error:
            self._record(None, error)

    def follow(self, result: Any) -> Any:
        """Pass on what the client returned, and record the call once it has its response."""
        if isawaitable(result):
            return self._follow_awaitable(result)
        if hasattr(result, "__aiter__"):
            return self._follow_async_stream(result)
        if hasattr(result, "__next__"):
            return self._follow_stream(result)
        if getattr(result, "status", None) in ("queued", "in_progress"):
            self._observer.queued_calls[result.id] = self
        else:
            self._record(result)
        return result

    async def _follow_awaitable(self, result: Awaitable[Any]) -> Any:
        with on_exit(self.on_error):
            return self.follow(await result)

    def _follow_stream(self, events: Any) -> Iterator[Any]:
        with on_exit(partial(self._record, None)):
            yield from map(self._on_event, events)

    async def _follow_async_stream(self, events: Any) -> AsyncIterator[Any]:
        with on_exit(partial(self._record, None)):
            async for event in events:
                yield self._on_event(event)

    def _on_event(self, event: Any) -> Any:
        if getattr(event, "type", None) in ("response.completed", "response.incomplete", "response.failed"):
            self._record(event.response)
        return event

    def _record(self, response: Any, error: BaseException | None = None) -> None:
        if self._is_recorded:
            return
        self._is_recorded = True
        invocation, recording = self._observer.invocation, self._observer.recording
        with invocation.guard("calls"):
            body = to_jsonable_python(self._body, exclude_none=True, fallback=lambda value: None)
            sent = normalized_items(body.get("input"))
            is_lost = getattr(error, "code", None) == "previous_response_not_found"
            chain = _chain_before(body, sent, Chains() if is_lost else recording.chains)
            result = (
                {**response.to_dict(mode="json", warnings=False), "object": "response"} if response else {}
            )
            reply, usage, provider_error = parse_reply([result])
            if not provider_error and body.get("store") is not False:
                output = result.get("output") or []
                if _has_compaction(output):
                    recording.chains.add(result["id"], None, since_compaction(output))
                else:
                    recording.chains.add(result["id"], chain, [*sent, *output])
            item = recording.items.message(reply) if reply else None
            invocation.call(self._pending(body, chain, sent), item, usage, error or provider_error)

    def _pending(self, body: Json, chain: Chain, sent: list[Json]) -> PendingCall:
        """The model sees the instructions, then what the provider holds, then what was sent."""
        text, node = body.get("instructions"), self._model._node
        instructions = normalized_items([{"role": "system", "content": text}] if text else [])
        parts = (instructions, False), (chain.contents(), True), (sent, False)
        pairs = messages_of([(item, is_held) for items, is_held in parts for item in items])
        messages = [self._observer.recording.items.message(message) for message, _ in pairs]
        held = [at for at, (_, is_held) in enumerate(pairs) if is_held]
        options, model, purpose = chat_options(body), self._model.id, purpose_of(node)
        return PendingCall(
            messages, options, model, purpose, node, "responses", held, chain.complete, self._timer
        )


def _chain_before(body: Json, sent: list[Json], chains: Chains) -> Chain:
    """What the provider adds to this request. The recorder never knows what a `conversation` holds."""
    previous = body.get("previous_response_id")
    if _has_compaction(sent) or not (previous or body.get("conversation")):
        return Chain(None, [])
    return chains.get(previous or "", Chain(None, [], complete=False))


def _has_compaction(items: list[Json]) -> bool:
    """A compaction item replaces all that the provider held before it."""
    return any(item["type"] == "compaction" for item in items)
