"""Observing one invocation of an Agno agent: its session before and after, and how it ended."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import isawaitable
from typing import Any

from agno.db.base import AsyncBaseDb, BaseDb, SessionType
from agno.db.utils import json_serializer
from agno.run.agent import RunOutput
from agno.run.base import RunStatus

from statelab.locks import Lock
from statelab.recording.agno import compat
from statelab.recording.agno.messages import to_openai
from statelab.recording.chains import Chains
from statelab.recording.invocation import InvocationWriter
from statelab.recording.item_cache import ItemCache
from statelab.recording.run_writer import RunWriter
from statelab.strategies.messages import SYSTEM_ROLES

Session = dict[str, Any]  # as Agno's database has it, with its runs; empty if there is none
RowSizes = dict[tuple[str, str], int]  # the bytes in each row, by the row's kind and id

CURRENT: ContextVar["Observer | None"] = ContextVar("statelab_observer", default=None)
_JSON_COLUMNS = ("session_data", "agent_data", "metadata", "summary")
_CONFIG = ("session_id", "user_id", "metadata", "knowledge_filters", "run_id")
_ENDINGS = {RunStatus.paused: "interrupted", RunStatus.error: "error", RunStatus.cancelled: "abandoned"}
_EVENTS = {"RunPaused": RunStatus.paused, "RunError": RunStatus.error, "RunCancelled": RunStatus.cancelled}
_finishing: set[asyncio.Task[None]] = set()  # asyncio itself keeps only weak references to tasks


@contextmanager
def observing(observer: "Observer | None") -> Iterator[None]:
    """Make this the observer that models and tools report to."""
    before = CURRENT.get()
    CURRENT.set(observer)
    try:
        yield
    finally:
        CURRENT.set(before)  # reset() would fail for a coroutine that is closed from another context


class Recording:
    """What all the invocations of one recorded agent, and of its copies, share."""

    # All recordings in the process share this, because a session's chain may run through several of them.
    # So it holds the API's own items, and each recording redacts them with its own key.
    chains = Chains()

    def __init__(self, run: RunWriter, shared: bool) -> None:
        """`shared` means that other processes may record into the same run."""
        self.run, self.shared, self.items, self.lock = run, shared, ItemCache(run), Lock()
        self.counted: dict[str, RowSizes] = {}  # the sizes that have been recorded, by session id


class RunError(Exception):
    """Stands for the failure that Agno reports with a status and a message, without raising."""


class Observer:
    """Call begin() and finish() around a sync invocation, and use `async with` around an async one."""

    invocation: InvocationWriter

    def __init__(
        self, recording: Recording, agent: Any, kind: str, arguments: dict[str, Any], paused: Any = None
    ) -> None:
        """`arguments` are the keyword arguments of the call, and `paused` is the output that it continues."""
        self.recording, self.agent, self._kind = recording, agent, kind
        self._session_id = (
            getattr(paused, "session_id", None) or arguments.get("session_id") or agent.session_id
        )
        self._user_id = arguments.get("user_id") or agent.user_id or getattr(paused, "user_id", None)
        self._arguments = arguments | {"session_id": self._session_id, "user_id": self._user_id}
        self.output: Any = None
        self.session: Any = agent.cached_session
        self.queued_calls: dict[str, Any] = {}  # Responses calls with background=True, by response id
        # A member of a team or a workflow does not save its own session.
        self._db = agent.db if agent.team_id is None and agent.workflow_id is None else None
        self._ending: tuple[Any, Any] | None = None  # Agno's status and message
        self._memories: dict[str, str] = {}
        self._own_run_ids = {arguments.get("run_id")}
        self._read_error: Exception | None = None

    def begin(self) -> None:
        self._begin(self._read_session())

    def finish(self, error: BaseException | None) -> None:
        self._finish(self._read_session(), error)

    async def __aenter__(self) -> None:
        self._earlier_tasks = set(compat.background_tasks)
        self._begin(await self._aread_session())

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self._arguments.get("background") and (tasks := compat.background_tasks - self._earlier_tasks):
            _finishing.add(task := asyncio.create_task(self._finish_after(tasks)))
            task.add_done_callback(_finishing.discard)
        else:
            self._finish(await self._aread_session(), error)

    async def _finish_after(self, tasks: set[asyncio.Task[None]]) -> None:
        """With background=True, the work goes on after the call returns, in one of these tasks."""
        while tasks and (self.output is None or self.output.status in (RunStatus.pending, RunStatus.running)):
            _, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self._finish(await self._aread_session(), None)

    def on_result(self, result: Any) -> Any:
        """Keep the output, or an event that says how the invocation ended. Ignore those of other agents."""
        if getattr(result, "agent_id", None) == self.agent.id:
            self._own_run_ids.add(result.run_id)
            if isinstance(result, RunOutput):
                self.output = result
            elif status := _EVENTS.get(result.event):
                self._ending = status, result.content
        return result

    def _get_session(self) -> Any:
        if self._db is not None:
            return self._db.get_session(self._session_id, SessionType.AGENT, deserialize=False) or {}
        return self.session.to_dict() if self.session and self.session.session_id == self._session_id else {}

    def _read_session(self) -> Session | None:
        """The session as it is now, or None if it cannot be read."""
        try:
            return None if isinstance(self._db, AsyncBaseDb) else dict(self._get_session())
        except Exception as error:
            self._read_error = error
            return None

    async def _aread_session(self) -> Session | None:
        try:
            return dict((await found if isawaitable(found := self._get_session()) else found) or {})
        except Exception as error:
            self._read_error = error
            return None

    def _settings(self) -> dict[str, Any]:
        """The invocation's config, its context, and the part of the config that Agno saves."""
        agent, arguments = self.agent, self._arguments
        config = {key: arguments[key] for key in _CONFIG if arguments.get(key) is not None}
        if metadata := {**(agent.metadata or {}), **(config.get("metadata") or {})}:
            config["metadata"] = metadata
        passed = arguments.get("dependencies") or getattr(arguments.get("run_context"), "dependencies", None)
        context = {**(agent.dependencies or {}), **(passed or {}), "user_id": self._user_id}
        return {"config": config, "context": context, "saved": metadata if self._db is not None else {}}

    def _begin(self, session: Session | None) -> None:
        run, has_db = self.recording.run, self._db is not None
        thread_id = None if self._session_id is None else str(self._session_id)
        try:
            self.invocation = InvocationWriter(run, self._kind, thread_id, has_db, **self._settings())
        except Exception as error:
            self.invocation = InvocationWriter(run, self._kind, thread_id, has_db)
            self.invocation.failed("config", error)
        if session is not None:
            with self.invocation.guard("state"):
                self._snapshot(0, "model", session)
            with self.invocation.guard("stored"), self.recording.lock:
                if self.recording.shared and has_db:  # other processes have recorded what they wrote
                    self.recording.counted[self._session_id] = _row_sizes(session)

    def _finish(self, session: Session | None, error: BaseException | None) -> None:
        invocation, output, waiting = self.invocation, self.output, []
        with invocation.guard("config"):
            if output:
                self._own_run_ids.add(output.run_id)
                self._ending = self._ending or (output.status, output.content)
                paused = output.tools_requiring_confirmation
                waiting = [{"name": tool.tool_name, "args": tool.tool_args} for tool in paused]
        with invocation.guard("calls"):
            metrics = output and output.metrics
            if self._kind == "input" and not invocation.calls and metrics and metrics.input_tokens:
                invocation.gap("calls", "Agno counted tokens, but the recorder saw no model call.")
        if session is not None:
            with invocation.guard("state"):
                self._snapshot(1, None, session)
            with invocation.guard("stored"):
                if self._db is not None:
                    self._record_saves(_row_sizes(session))
        if self._read_error:
            invocation.failed("state", self._read_error)
            invocation.failed("stored", self._read_error)
        status, message = self._ending or (None, None)
        ending = _ENDINGS.get(status, "done")  # type: ignore[arg-type]
        if isinstance(error, GeneratorExit):  # a caller that stops reading at a pause has not abandoned it
            invocation.end("abandoned" if ending == "done" else ending)
        elif error or ending == "error":
            invocation.end("error", error or RunError(message))
        else:
            invocation.end(ending, waiting=waiting)

    def _snapshot(self, step: int, next_node: str | None, session: Session) -> None:
        items = self.recording.items
        messages = [
            items.message(to_openai(message))
            for run in session.get("runs") or ()
            for message in run.get("messages") or ()
            if message["role"] not in SYSTEM_ROLES and not message.get("from_history")
        ]
        state = {
            "session_state": (session.get("session_data") or {}).get("session_state"),
            "summary": (session.get("summary") or {}).get("summary"),
        }
        fields = [item for name, value in state.items() if value for item in items.field(name, value)]
        with self.invocation.guard("store"):
            self._record_memories("put" if step else "read")
        self.invocation.snapshot(step, next_node, messages, fields)

    def _record_memories(self, op: str) -> None:
        """Record the user's memories that changed since they were last read, as operations on a store."""
        agent, user = self.agent, self._user_id or "default"
        remembers = agent.update_memory_on_run or agent.enable_agentic_memory or agent.add_memories_to_context
        db = getattr(agent.memory_manager, "db", None) or agent.db
        if remembers and isinstance(db, BaseDb):
            found: Any = db.get_user_memories(user_id=user)
            before, self._memories = self._memories, {memory.memory_id: memory.memory for memory in found}
            for key in before | self._memories:
                if (text := self._memories.get(key)) != before.get(key):
                    self.invocation.store_op("delete" if text is None else op, ("memories", user), key, text)

    def _record_saves(self, sizes: RowSizes) -> None:
        """Agno overwrites its rows, so a save is the change in a row's size, which may be negative."""
        with self.recording.lock:
            counted = self.recording.counted.setdefault(self._session_id, {})
            for row in counted | sizes:
                kind, id_ = row
                if self.recording.shared and kind == "run" and id_ not in self._own_run_ids:
                    continue  # the process that wrote this row records it
                if change := sizes.get(row, 0) - counted.get(row, 0):
                    self.invocation.save(kind, "", id_, None, change)
                    counted[row] = sizes.get(row, 0)


def _row_sizes(session: Session) -> RowSizes:
    if not session:
        return {}
    sizes = {("run", run["run_id"]): len(json_serializer(run)) for run in session.get("runs") or ()}
    columns = sum(len(json_serializer(session.get(column))) for column in _JSON_COLUMNS)
    return {("session", session["session_id"]): columns, **sizes}
