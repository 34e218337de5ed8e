"""An Agno session: an agent's, a team's or a workflow's, as Agno 1, 2 or 3 saves it."""

from dataclasses import dataclass, field, fields
from typing import Any

from statelab.conversation import Conversation
from statelab.readers.chat import read_messages
from statelab.readers.labels import builder_for, labelled
from statelab.recording.agno.usage import whole_input
from statelab.strategies.messages import SYSTEM_ROLES
from statelab.words import serialized

Fields = dict[str, Any]

NOT_IN_HISTORY = (
    "PAUSED",
    "CANCELLED",
    "ERROR",
    "REGENERATED",
)  # Agno sends no later run these runs' messages


@dataclass(frozen=True, repr=False)
class Session(Conversation):
    """A session's conversation, with the session itself, which also shows its runs' users, endings and sizes."""

    saved: Fields = field(default_factory=dict)

    def conversation(self) -> Conversation:
        return Conversation(**{each.name: getattr(self, each.name) for each in fields(Conversation)})


def recognises(entry: Fields) -> bool:
    is_agno_1 = isinstance(entry.get("memory"), dict) and "runs" in entry["memory"]
    return "session_id" in entry and (is_agno_1 or isinstance(entry.get("runs", False), list | None))


def read(entry: Fields, name: str) -> Session:
    """The messages, once each, as Agno itself would give them as history."""
    out, messages, has_prompt = builder_for(entry), [], False
    for run in runs_of(entry):
        own = [message for message in messages_of(run) if not message.get("from_history")]
        said = [message for message in own if message["role"] not in SYSTEM_ROLES]
        if run.get("parent_run_id"):
            continue
        if status_of(run) in NOT_IN_HISTORY:
            out.skipped["message of a run that did not complete"] += len(said)
            continue
        messages += said if has_prompt else own
        has_prompt = has_prompt or len(own) > len(said)
        out.model = run["model"] if isinstance(run.get("model"), str) else out.model
    if inner := inner_runs(entry):
        out.skipped["run of a team's member or a workflow's step"] += inner
    read_messages(out, messages)
    return Session(**vars(labelled(out, entry, name)), saved=entry)


def runs_of(session: Fields) -> list[Fields]:
    """Agno 1 keeps them in `memory`, and at first wrapped each one's output in `response`."""
    runs = session.get("runs") or (session.get("memory") or {}).get("runs") or ()
    return [run | run["response"] if isinstance(run.get("response"), dict) else run for run in runs]


def inner_runs(session: Fields) -> int:
    """How many runs a team's members or a workflow's steps made. Each has a conversation of its own."""
    found = set()
    for run in runs_of(session):
        inner = [*(run.get("member_responses") or ()), *(run.get("step_executor_runs") or ())]
        found |= {each.get("run_id") or id(each) for each in inner + [run] * bool(run.get("parent_run_id"))}
    return len(found)


def status_of(run: Fields) -> str:
    status = run.get("status") or "COMPLETED"
    return str(getattr(status, "value", status)).upper()


def messages_of(run: Fields) -> list[Fields]:
    """The run's messages, with any copies of its history. A workflow's run has only its input and its output."""
    if run.get("workflow_id") and not (run.get("messages") or run.get("agent_id") or run.get("team_id")):
        ends = ("user", run.get("input")), ("assistant", run.get("content"))
        time = run.get("created_at")
        return [
            {"role": role, "content": serialized(text), "created_at": time} for role, text in ends if text
        ]
    messages = run.get("messages") or []
    if "response" in run and not any("from_history" in message for message in messages):
        # Early releases did not mark the copies. They come before the run's own user message.
        start = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
        messages = [
            message | {"from_history": at < start and message["role"] not in SYSTEM_ROLES}
            for at, message in enumerate(messages)
        ]
    # The Responses API gives a call two ids. Agno 2 answers its `call_id`, and Agno 3 its `id`.
    answered = {message.get("tool_call_id") for message in messages} - {None}
    return [_with_whole_input(_with_answered_ids(message, answered), run) for message in messages]


def _with_whole_input(message: Fields, run: Fields) -> Fields:
    if not isinstance(metrics := message.get("metrics"), dict):
        return message
    return message | {"metrics": metrics | {"input_tokens": whole_input(run.get("model_provider"), metrics)}}


def _with_answered_ids(message: Fields, answered: set[str]) -> Fields:
    if not (calls := message.get("tool_calls")):
        return message
    calls = [call | {"id": call["call_id"]} if call.get("call_id") in answered else call for call in calls]
    return message | {"tool_calls": calls}
