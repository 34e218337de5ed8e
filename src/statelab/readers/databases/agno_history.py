"""Agno's sessions as a run: an invocation for each of Agno's runs, and an assumed model call for each reply."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from statelab.readers.databases.items import Items
from statelab.readers.databases.store import UNREADABLE, Failures, utc_time
from statelab.readers.formats import agno
from statelab.readers.formats.agno import Fields, Session
from statelab.readers.usage import usage_in
from statelab.recording.agno.messages import to_openai
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Invocation, Run
from statelab.strategies.messages import SYSTEM_ROLES, tool_call
from statelab.words import serialized

SESSION_COLUMNS = ("session_data", "agent_data", "team_data", "workflow_data", "metadata", "summary")
_ALWAYS_WRITTEN = ("metadata", "summary")  # as "null", if the session has none
_ENDINGS = {
    "PAUSED": "interrupted",
    "ERROR": "error",
    "CANCELLED": "abandoned",
    "REGENERATED": "abandoned",
    "PENDING": "unfinished",
    "RUNNING": "unfinished",
}
_PAUSES = ("requires_confirmation", "requires_user_input", "external_execution_required")


def run_of_sessions(name: str, sessions: Sequence[Session]) -> Run:
    builder = RunBuilder(name, Contents(states=True, stored_bytes=True), "agno")
    failures, seen = Failures(len(sessions)), Counter[str]()
    for session in sessions:
        seen[session.id] += 1  # two tables may each have a session with this id
        builder.start_thread(session.id if seen[session.id] == 1 else f"{session.id} ({seen[session.id]})")
        builder.skipped.update(
            {what: n for what, n in session.skipped.items() if what.startswith(UNREADABLE)}
        )
        was_read = False
        with failures.of_thread(session.id):
            _SessionWriter(builder, session.saved).write()
            was_read = True
        if not was_read:
            builder.drop_thread()
    builder.skipped.update(failures.skipped)
    return builder.run()


def _size(value: Any) -> int:
    """Its bytes as Agno writes it to SQLite."""
    return len(json.dumps(value, default=str))


class _SessionWriter:
    def __init__(self, builder: RunBuilder, session: Fields) -> None:
        self._builder, self._session, self._items = builder, session, Items(builder)
        self._state: list[str] = []  # the messages of all runs so far
        self._history: list[str] = []  # those that Agno would send again
        self._fields: list[str] = []

    def write(self) -> None:
        session, runs = self._session, agno.runs_of(self._session)
        own = [run for run in runs if not run.get("parent_run_id")]
        invocations = [self._add_run(run, is_last=run is own[-1]) for run in own]
        if not invocations:
            return
        if inner := agno.inner_runs(session):
            self._builder.skipped["messages of a run of a team's member or a workflow's step"] += inner
        # Agno overwrites the session's own row, so only its last size is known.
        columns = [name for name in SESSION_COLUMNS if session.get(name) or name in _ALWAYS_WRITTEN]
        invocations[0].bytes_by_namespace[""] += sum(_size(session.get(name)) for name in columns)
        by_id = {run.get("run_id"): invocation for run, invocation in zip(own, invocations, strict=True)}
        parents = {run.get("run_id"): run["parent_run_id"] for run in runs if run.get("parent_run_id")}
        for run in (run for run in runs if run.get("parent_run_id")):
            outer = run["parent_run_id"]
            for _ in parents:  # teams can be members of teams
                if outer not in parents:
                    break
                outer = parents[outer]
            member = run.get("agent_name") or run.get("team_name") or run.get("agent_id") or "member"
            by_id.get(outer, invocations[-1]).bytes_by_namespace[str(member)] += _size(run)

    def _add_run(self, run: Fields, is_last: bool) -> Invocation:
        builder, items, session = self._builder, self._items, self._session
        metadata, secrets = items.settings(run.get("metadata") or session.get("metadata") or {})
        user, metrics = run.get("user_id") or session.get("user_id"), run.get("metrics") or {}
        seconds, status = metrics.get("duration"), _ENDINGS.get(agno.status_of(run), "done")
        invocation = builder.start_invocation(
            status=status,
            error=items.redactor.text(str(run.get("content")))[:2000] if status == "error" else None,
            waiting=items.redactor.plain(_waiting(run)) or None if status == "interrupted" else None,
            user_id=None if user is None else str(user),
            config={"metadata": metadata} if metadata else None,
            saved_secrets=secrets,
            checkpointed=True,
            bytes_by_namespace=Counter({"": _size(run)}),
            started_at=utc_time(run.get("created_at")),
            duration_ms=seconds * 1000 if isinstance(seconds, int | float) else None,
        )
        builder.add_state(self._state, self._fields, "model")
        said = self._add_calls(run, invocation)
        self._state += said
        if agno.status_of(run) not in agno.NOT_IN_HISTORY:
            self._history += said
        latest = (session.get("session_data") or {}).get("session_state") if is_last else None
        fields = {
            "session_state": latest or run.get("session_state"),
            "summary": (session.get("summary") or {}).get("summary")
            if is_last
            else None,  # only the last is kept
        }
        self._fields = items.fields({name: value for name, value in fields.items() if value})
        builder.add_state(self._state, self._fields)
        return invocation

    def _add_calls(self, run: Fields, invocation: Invocation) -> list[str]:
        """Unless the run has copies of its history, we assume that all of it was sent. Returns its own messages."""
        messages = agno.messages_of(run)
        ids = [self._items.message(_converted(message)) for message in messages]
        prompt = next((at for at, each in enumerate(messages) if each["role"] not in SYSTEM_ROLES), len(ids))
        has_copies = any(message.get("from_history") for message in messages)
        opening = ids[:prompt] + ([] if has_copies else self._history)
        model, said = run["model"] if isinstance(run.get("model"), str) else None, []
        for at, message in enumerate(messages):
            if message.get("from_history") or message["role"] in SYSTEM_ROLES:
                continue
            said.append(ids[at])
            if message["role"] == "assistant":
                details: Fields = {
                    "usage": usage_in(message),
                    "started_at": utc_time(message.get("created_at")),
                }
                self._builder.add_call(opening + ids[prompt:at], reply_id=ids[at], model=model, **details)
        if invocation.error and said and messages[-1]["role"] != "assistant":
            self._builder.add_call(opening + ids[prompt:], model=model, error=invocation.error)
        return said


def _converted(message: Fields) -> Fields:
    """Agno keeps a structured input as it is, and some models give no arguments for a tool that takes none."""
    plain = to_openai(message)
    if not isinstance(plain["content"], list):
        plain["content"] = serialized(plain["content"])
    if calls := [(call.get("id") or "", call["function"]) for call in plain.get("tool_calls", ())]:
        plain["tool_calls"] = [
            tool_call(id_, function["name"], serialized(function.get("arguments") or {}))
            for id_, function in calls
        ]
    if plain["role"] == "tool":
        plain.setdefault("tool_call_id", "")
    return plain


def _waiting(run: Fields) -> list[Fields]:
    paused = (tool for tool in run.get("tools") or () if any(map(tool.get, _PAUSES)))
    return [{"name": tool.get("tool_name"), "args": tool.get("tool_args")} for tool in paused]
