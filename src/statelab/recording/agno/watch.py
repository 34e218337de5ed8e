"""Watching one run of an Agno agent: its session before and after, and how it ended."""

from base64 import b64encode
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
from statelab.recording.invocation import Invocation
from statelab.recording.item_cache import ItemCache
from statelab.recording.run_writer import RunWriter
from statelab.strategies.messages import SYSTEM_ROLES, Message

Session = dict[str, Any]  # as the database has it, with its runs; empty if there is none
Sizes = dict[tuple[str, str], int]  # the bytes in each row, by the row's kind and id

WATCH: ContextVar["Watch | None"] = ContextVar("statelab_watch", default=None)
_JSON_COLUMNS = ("session_data", "agent_data", "metadata", "summary")
_CONFIG = ("session_id", "user_id", "metadata", "knowledge_filters", "run_id")
_MEDIA = {"images": "image", "files": "file", "audio": "audio", "videos": "video"}
_ENDINGS = {RunStatus.paused: "interrupted", RunStatus.error: "error", RunStatus.cancelled: "abandoned"}
_EVENTS = {"RunPaused": RunStatus.paused, "RunError": RunStatus.error, "RunCancelled": RunStatus.cancelled}


@contextmanager
def watching(watch: "Watch | None") -> Iterator[None]:
    before = WATCH.get()
    WATCH.set(watch)
    try:
        yield
    finally:
        WATCH.set(before)  # reset() would fail for a coroutine that is closed from another context


def to_openai(message: dict[str, Any]) -> Message:
    """One of Agno's messages, without what Agno notes about it."""
    kept = ("name", "tool_call_id", "tool_calls", "reasoning_content")
    plain, content = {key: message[key] for key in kept if message.get(key)}, message.get("content") or ""
    attached = [_part(kind, media) for key, kind in _MEDIA.items() for media in message.get(key) or ()]
    if attached and isinstance(content, str):
        content = [{"type": "text", "text": content}, *attached]
    return {"role": message["role"], "content": content, **plain}


def _part(kind: str, media: Any) -> dict[str, Any]:
    fields = media if isinstance(media, dict) else vars(media)
    data = fields.get("content")
    part = {key: str(fields[key]) for key in ("url", "filepath", "mime_type", "detail") if fields.get(key)}
    if data:
        part["base64"] = b64encode(data).decode() if isinstance(data, bytes) else str(data)
    return {"type": kind, **part}


class Recording:
    """What the runs of one recorded agent, and of its copies, have in common."""

    def __init__(self, name: str, run_id: str | None, user_field: str) -> None:
        self.run, self.shared = RunWriter(name, "agno", run_id, user_field), run_id is not None
        self.items, self.lock = ItemCache(self.run), Lock()
        self.counted: dict[str, Sizes] = {}


class Watch:
    invocation: Invocation

    def __init__(self, recording: Recording, agent: Any, kind: str, given: dict[str, Any]) -> None:
        self.recording, self.agent, self.given, self._kind = recording, agent, given, kind
        self.output: Any = None
        self.session: Any = agent.cached_session
        self._id = given["session_id"]
        # A member of a team or a workflow leaves the saving to it.
        self._db = agent.db if agent.team_id is None and agent.workflow_id is None else None
        self._ending: tuple[Any, Any] | None = None
        self._memories: dict[str, str] = {}
        self._run_ids = {given.get("run_id")}
        self._unreadable: Exception | None = None

    def _read(self) -> Any:
        if self._db is None:
            return self.session.to_dict() if self.session and self.session.session_id == self._id else {}
        return self._db.get_session(self._id, SessionType.AGENT, deserialize=False) or {}

    def stored(self) -> Session | None:
        """The session as it is now, or None if it cannot be read."""
        try:
            return None if isinstance(self._db, AsyncBaseDb) else dict(self._read())
        except Exception as error:
            self._unreadable = error
            return None

    async def astored(self) -> Session | None:
        try:
            return dict((await found if isawaitable(found := self._read()) else found) or {})
        except Exception as error:
            self._unreadable = error
            return None

    def _given(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The run's config, its context, and the part of the config that Agno saves."""
        agent, given = self.agent, self.given
        config = {key: given[key] for key in _CONFIG if given.get(key) is not None}
        if metadata := {**(agent.metadata or {}), **config.get("metadata", {})}:
            config["metadata"] = metadata
        passed = given.get("dependencies") or getattr(given.get("run_context"), "dependencies", None)
        context = {**(agent.dependencies or {}), **(passed or {}), "user_id": given["user_id"]}
        return config, context, metadata if self._db is not None else {}

    def begin(self, session: Session | None) -> None:
        about = (
            self.recording.run,
            self._kind,
            None if self._id is None else str(self._id),
            self._db is not None,
        )
        try:
            self.invocation = Invocation(*about, *self._given())
        except Exception as error:
            self.invocation = Invocation(*about)
            self.invocation.failed("config", error)
        if session is not None:
            with self.invocation.guard("state"):
                self._snapshot(0, "model", session)
            with self.invocation.guard("stored"), self.recording.lock:
                # Another process may have written, and counted, what this one has not seen.
                if self.recording.shared and self._db is not None:
                    self.recording.counted[self._id] = _sizes(session)

    def see(self, result: Any) -> Any:
        """Note the run's output, or an event that says how it ended. A stream may carry other agents' too."""
        if getattr(result, "agent_id", None) == self.agent.id:
            self._run_ids.add(result.run_id)
            if isinstance(result, RunOutput):
                self.output = result
            elif status := _EVENTS.get(result.event):
                self._ending = status, result.content
        return result

    @property
    def over(self) -> bool:
        return self.output is not None and self.output.status not in (RunStatus.pending, RunStatus.running)

    def finish(self, session: Session | None, error: BaseException | None = None) -> None:
        if not hasattr(self, "invocation"):  # it was cancelled before it began
            return
        invocation, waiting = self.invocation, []
        with invocation.guard("config"):
            if self.output:
                self._run_ids.add(self.output.run_id)
                self._ending = self._ending or (self.output.status, self.output.content)
                waiting = [
                    {"name": t.tool_name, "args": t.tool_args}
                    for t in self.output.tools_requiring_confirmation
                ]
        with invocation.guard("calls"):
            metrics = self.output and self.output.metrics
            if self._kind == "input" and not invocation.calls and metrics and metrics.input_tokens:
                invocation.gap("calls", "Agno counted tokens, but the recorder saw no model call.")
        if session is not None:
            with invocation.guard("state"):
                self._snapshot(1, None, session)
            with invocation.guard("stored"):
                self._count(session)
        if self._unreadable:
            invocation.failed("state", self._unreadable)
            invocation.failed("stored", self._unreadable)
        status, said = self._ending or (None, None)
        ending = _ENDINGS.get(status, "done")  # type: ignore[arg-type]
        if isinstance(error, GeneratorExit):  # a caller may well stop reading at a pause
            invocation.end("abandoned" if ending == "done" else ending)
        elif error or ending == "error":
            invocation.end("error", error or RunError(said))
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
            self._note_memories("put" if step else "read")
        self.invocation.snapshot(step, next_node, messages, fields)

    def _note_memories(self, op: str) -> None:
        """The user's memories are Agno's store. Those that differ from the last look are noted."""
        agent, user = self.agent, self.given["user_id"] or "default"
        remembers = agent.update_memory_on_run or agent.enable_agentic_memory or agent.add_memories_to_context
        db = getattr(agent.memory_manager, "db", None) or agent.db
        if remembers and isinstance(db, BaseDb):
            found: Any = db.get_user_memories(user_id=user)
            before, self._memories = self._memories, {memory.memory_id: memory.memory for memory in found}
            for key in before | self._memories:
                if (text := self._memories.get(key)) != before.get(key):
                    self.invocation.store_op("delete" if text is None else op, ("memories", user), key, text)

    def _count(self, session: Session) -> None:
        """Agno overwrites its rows, so a save counts what a row has gained, which may be less than nothing."""
        if self._db is None:
            return
        sizes = _sizes(session)
        with self.recording.lock:
            counted = self.recording.counted.setdefault(self._id, {})
            for row in {**counted, **sizes}:
                kind, id_ = row
                if self.recording.shared and kind == "run" and id_ not in self._run_ids:
                    continue
                if gain := sizes.get(row, 0) - counted.get(row, 0):
                    self.invocation.save(kind, "", id_, None, gain)
                    counted[row] = sizes.get(row, 0)


class RunError(Exception):
    """Agno gives a failed run a status and a message, and raises nothing."""


def _sizes(session: Session) -> Sizes:
    if not session:
        return {}
    sizes = {("run", run["run_id"]): len(json_serializer(run)) for run in session.get("runs") or ()}
    columns = sum(len(json_serializer(session.get(column))) for column in _JSON_COLUMNS)
    return {("session", session["session_id"]): columns, **sizes}
