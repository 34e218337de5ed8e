"""A stand-in for an OpenAI client, which logs Responses requests with what the provider adds to them."""

from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any

from pydantic_core import to_jsonable_python

from statelab.endpoint.held import Held
from statelab.endpoint.outcome import outcome_of
from statelab.endpoint.protocol import Json
from statelab.recording.agno.watch import WATCH, Watch
from statelab.recording.invocation import Request, Stopwatch

_held = Held()  # one for the process, since a chain may run through several recordings
_queued: dict[str, "_Call"] = {}  # calls made with background=True, by their response's id


class Client:
    """It stands for the client's `.responses` too."""

    def __init__(self, real: Any, model: Any) -> None:
        self._real, self._model = real, model

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        return Client(found, self._model) if name == "responses" else found

    def create(self, **body: Any) -> Any:
        if not (watch := WATCH.get()):
            return self._real.create(**body)
        with (call := _Call(watch, self._model, body)).failing():
            return call.follow(self._real.create(**body))

    def retrieve(self, response_id: str, **options: Any) -> Any:
        result = self._real.retrieve(response_id, **options)
        return call.follow(result) if (call := _queued.pop(response_id, None)) else result


class _Call:
    def __init__(self, watch: Watch, model: Any, body: Json) -> None:
        self._watch, self._model, self._body = watch, model, body
        self._stopwatch, self._logged = Stopwatch(), False

    @contextmanager
    def failing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._log(None, error)
            raise

    def follow(self, result: Any) -> Any:
        """Pass on what the client returned, and log the call once it has its response."""
        if isawaitable(result):
            return self._awaited(result)
        if hasattr(result, "__aiter__"):
            return self._astream(result)
        if hasattr(result, "__next__"):
            return self._stream(result)
        if getattr(result, "status", None) in ("queued", "in_progress"):
            _queued[result.id] = self
        else:
            self._log(result)
        return result

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        with self.failing():
            return self.follow(await result)

    def _stream(self, events: Any) -> Iterator[Any]:
        with self.failing():
            yield from map(self._see, events)
        self._log(None)

    async def _astream(self, events: Any) -> AsyncIterator[Any]:
        with self.failing():
            async for event in events:
                yield self._see(event)
        self._log(None)

    def _see(self, event: Any) -> Any:
        if getattr(event, "type", None) in ("response.completed", "response.incomplete", "response.failed"):
            self._log(event.response)
        return event

    def _log(self, response: Any, error: BaseException | None = None) -> None:
        if self._logged:
            return
        self._logged, model, items = True, self._model, self._watch.recording.items
        with self._watch.invocation.guard("calls"):
            lost = getattr(error, "code", None) == "previous_response_not_found"
            body = to_jsonable_python(self._body, exclude_none=True, fallback=lambda value: None)
            asked = (Held() if lost else _held).resolve(body, strict=False)
            request = Request(
                [items.message(message) for message in asked["messages"]],
                {key: value for key, value in asked.items() if key != "messages"},
                model.id,
                model._purpose,
                model._node,
                self._stopwatch,
                "responses",
                asked.held,
                asked.whole,
            )
            replies = (
                [{**response.to_dict(mode="json", warnings=False), "object": "response"}] if response else []
            )
            reply, usage, failure = outcome_of(replies)
            if not failure:
                _held.remember(asked, replies[0])
            self._watch.invocation.call(
                request, items.message(reply) if reply else None, usage, error or failure
            )
