"""Recording an Agno Agent."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import aclosing, closing
from copy import copy, deepcopy
from functools import partial
from typing import Any

from agno.agent._session import initialize_session
from agno.run.background import _background_tasks

from statelab.recording.agno.models import MANAGERS, tap_models
from statelab.recording.agno.watch import WATCH, Recording, Watch, watching

_END: Any = object()


def recorded(agent: Any, name: str, run_id: str | None, user_field: str) -> Any:
    base = getattr(agent, "_unrecorded", type(agent))  # recording again replaces the recording
    # The recording lives on the class, because deep_copy() rebuilds an agent from its class.
    own = {
        "_unrecorded": base,
        "_recording": Recording(name, run_id, user_field),
        "__module__": base.__module__,
    }
    twin: Any = object.__new__(type(base.__name__, (_Recorded, base), own))
    for key, value in vars(agent).items():  # what Agno changes in place is not shared
        vars(twin)[key] = copy(value) if key in MANAGERS or type(value) in (list, dict) else value
    twin._cached_session = deepcopy(agent.cached_session)
    return twin


class _Recorded:
    """print_response, AgentOS, teams and workflows all go through these methods."""

    _recording: Recording

    @property
    def _agno(self) -> Any:
        return super()

    def run(self, input: Any, **kwargs: Any) -> Any:
        return _watched(self._start(input, kwargs), partial(self._agno.run, input, **kwargs))

    def arun(self, input: Any, **kwargs: Any) -> Any:
        return _awatched(self._start(input, kwargs), self._agno.arun(input, **kwargs))

    def continue_run(self, run_response: Any = None, **kwargs: Any) -> Any:
        watch = self._watch(kwargs, "resume", run_response)
        return _watched(watch, partial(self._agno.continue_run, run_response, **kwargs))

    def acontinue_run(self, run_response: Any = None, **kwargs: Any) -> Any:
        watch = self._watch(kwargs, "resume", run_response)
        return _awatched(watch, self._agno.acontinue_run(run_response, **kwargs))

    def _start(self: Any, input: Any, given: dict[str, Any]) -> Any:
        initialize_session(self, given.get("session_id"))  # Agno is about to, and may make an id up
        return self._watch(given, "resume" if input is None else "input")

    def _watch(self: Any, given: dict[str, Any], kind: str, paused: Any = None) -> Watch:
        session_id = getattr(paused, "session_id", None) or given.get("session_id")
        user_id = given.get("user_id") or self.user_id or getattr(paused, "user_id", None)
        ids = {"session_id": session_id or self.session_id, "user_id": user_id}
        return Watch(self._recording, self, kind, given | ids)

    def initialize_agent(self, *args: Any, **kwargs: Any) -> None:
        self._agno.initialize_agent(*args, **kwargs)
        try:
            tap_models(self)
        except Exception as error:
            self._recording.run.warn(error)
            if watch := WATCH.get():
                watch.invocation.failed("calls", error)

    def get_tools(self, *args: Any, **kwargs: Any) -> Any:
        self._meet(kwargs)
        return self._agno.get_tools(*args, **kwargs)

    async def aget_tools(self, *args: Any, **kwargs: Any) -> Any:
        self._meet(kwargs)
        return await self._agno.aget_tools(*args, **kwargs)

    def _meet(self, given: dict[str, Any]) -> None:
        """Asking for its tools is the one time that a run shows the agent its output and its session."""
        if (watch := WATCH.get()) and watch.agent is self:
            watch.output, watch.session = given.get("run_response"), given.get("session")

    @property
    def background_executor(self) -> Executor:
        return _Carrying(self._agno.background_executor)


class _Carrying(Executor):
    """Takes the watch along to the thread in which Agno writes memories."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(watching(WATCH.get())(fn), *args, **kwargs)

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        self._executor.shutdown(*args, **kwargs)


def _watched(watch: Watch, start: Callable[[], Any]) -> Any:
    watch.begin(watch.stored())
    try:
        with watching(watch):
            result = start()
    except BaseException as error:
        watch.finish(watch.stored(), error)
        raise
    if isinstance(result, Iterator):
        return _stream(watch, result)
    watch.see(result)
    watch.finish(watch.stored())
    return result


def _stream(watch: Watch, events: Any) -> Iterator[Any]:
    """The watch is on only while Agno's code runs, since a caller may read two streams by turns."""
    failure = None
    try:
        with closing(events):
            while (event := watching(watch)(next)(events, _END)) is not _END:
                yield watch.see(event)
    except BaseException as error:
        failure = error
        raise
    finally:
        watch.finish(watch.stored(), failure)


def _awatched(watch: Watch, started: Any) -> Any:
    return _astream(watch, started) if isinstance(started, AsyncIterator) else _awaited(watch, started)


async def _awaited(watch: Watch, result: Awaitable[Any]) -> Any:
    failure, others = None, set(_background_tasks)
    try:
        watch.begin(await watch.astored())
        with watching(watch):
            return watch.see(await result)
    except BaseException as error:
        failure = error
        raise
    finally:
        await _afinish(watch, failure, _background_tasks - others)


async def _astream(watch: Watch, events: Any) -> AsyncIterator[Any]:
    failure, others = None, set(_background_tasks)
    try:
        watch.begin(await watch.astored())
        async with aclosing(events):
            while True:
                with watching(watch):
                    event = await anext(events, _END)
                if event is _END:
                    return
                yield watch.see(event)
    except BaseException as error:
        failure = error
        raise
    finally:
        await _afinish(watch, failure, _background_tasks - others)


_waiting: set[asyncio.Task[None]] = set()


async def _afinish(watch: Watch, failure: BaseException | None, tasks: set[asyncio.Task[None]]) -> None:
    """A run with background=True outlives its call, in one of the `tasks` that Agno has started since."""

    async def outlive(tasks: set[asyncio.Task[None]]) -> None:
        while tasks and not watch.over:
            _, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        watch.finish(await watch.astored())

    if tasks and watch.given.get("background"):
        _waiting.add(waiter := asyncio.create_task(outlive(tasks)))
        waiter.add_done_callback(_waiting.discard)
    else:
        watch.finish(await watch.astored(), failure)
