"""A recorded copy of an Agno Agent, which gives each invocation an observer."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import aclosing, closing
from copy import copy, deepcopy
from functools import partial
from typing import Any

from statelab.recording.agno import compat
from statelab.recording.agno.managers import MANAGERS
from statelab.recording.agno.models import record_models
from statelab.recording.agno.observer import CURRENT, Observer, Recording, observing
from statelab.recording.run_writer import RunWriter
from statelab.recording.wrapping import Mixin, Proxy, on_exit, original_class, subclass, with_class

_END: Any = object()


def recorded(agent: Any, name: str, run_id: str | None, user_field: str) -> Any:
    recording = Recording(RunWriter(name, "agno", run_id, user_field), shared=run_id is not None)
    attributes = {  # what Agno changes in place must not be shared with the original
        key: copy(value) if key in MANAGERS or type(value) in (list, dict) else value
        for key, value in vars(agent).items()
    }
    result = with_class(subclass(original_class(agent), _RecordedAgent, _recording=recording), attributes)
    compat.set_cached_session(result, deepcopy(agent.cached_session))
    return result


class _RecordedAgent(Mixin):
    """print_response, AgentOS, teams and workflows all go through these methods."""

    _recording: Recording

    def run(self, input: Any, **kwargs: Any) -> Any:
        return _observe(self._run_observer(input, kwargs), partial(self._original.run, input, **kwargs))

    def arun(self, input: Any, **kwargs: Any) -> Any:
        return _aobserve(self._run_observer(input, kwargs), self._original.arun(input, **kwargs))

    def continue_run(self, run_response: Any = None, **kwargs: Any) -> Any:
        observer = Observer(self._recording, self, "resume", kwargs, run_response)
        return _observe(observer, partial(self._original.continue_run, run_response, **kwargs))

    def acontinue_run(self, run_response: Any = None, **kwargs: Any) -> Any:
        observer = Observer(self._recording, self, "resume", kwargs, run_response)
        return _aobserve(observer, self._original.acontinue_run(run_response, **kwargs))

    def _run_observer(self: Any, input: Any, arguments: dict[str, Any]) -> Observer:
        compat.initialize_session(self, arguments.get("session_id"))  # we need the id that Agno may generate
        return Observer(self._recording, self, "resume" if input is None else "input", arguments)

    def initialize_agent(self, *args: Any, **kwargs: Any) -> None:
        self._original.initialize_agent(*args, **kwargs)
        try:
            record_models(self)
        except Exception as error:
            self._recording.run.warn(error)
            if observer := CURRENT.get():
                observer.invocation.failed("calls", error)

    def get_tools(self, *args: Any, **kwargs: Any) -> Any:
        self._capture_output_and_session(kwargs)
        return self._original.get_tools(*args, **kwargs)

    async def aget_tools(self, *args: Any, **kwargs: Any) -> Any:
        self._capture_output_and_session(kwargs)
        return await self._original.aget_tools(*args, **kwargs)

    def _capture_output_and_session(self, arguments: dict[str, Any]) -> None:
        """get_tools is the only method of the agent to which Agno passes these two objects."""
        if (observer := CURRENT.get()) and observer.agent is self:
            observer.output, observer.session = arguments.get("run_response"), arguments.get("session")

    @property
    def background_executor(self) -> Executor:
        return _ObservedExecutor(self._original.background_executor)  # type: ignore[return-value]


class _ObservedExecutor(Proxy):
    """Passes the current observer to the thread in which Agno writes memories."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        executor: Executor = self._wrapped
        return executor.submit(observing(CURRENT.get())(fn), *args, **kwargs)


def _observe(observer: Observer, run: Callable[[], Any]) -> Any:
    observer.begin()
    try:
        with observing(observer):
            result = run()
    except BaseException as error:
        observer.finish(error)
        raise
    if isinstance(result, Iterator):
        return _observe_stream(observer, result)
    observer.on_result(result)
    observer.finish(None)
    return result


def _observe_stream(observer: Observer, events: Any) -> Iterator[Any]:
    """The observer is current only while Agno's code runs, because a caller may interleave two streams."""
    with on_exit(observer.finish), closing(events):
        while (event := observing(observer)(next)(events, _END)) is not _END:
            yield observer.on_result(event)


def _aobserve(observer: Observer, started: Any) -> Any:
    observe = _aobserve_stream if isinstance(started, AsyncIterator) else _aobserve_result
    return observe(observer, started)


async def _aobserve_result(observer: Observer, result: Awaitable[Any]) -> Any:
    async with observer:
        with observing(observer):
            return observer.on_result(await result)


async def _aobserve_stream(observer: Observer, events: Any) -> AsyncIterator[Any]:
    async with observer, aclosing(events):
        while True:
            with observing(observer):
                event = await anext(events, _END)
            if event is _END:
                return
            yield observer.on_result(event)
