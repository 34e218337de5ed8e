"""An Agno session."""

from copy import deepcopy
from typing import Any

from statelab.conversation import Conversation
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.readers.labels import builder_for, labelled


def recognises(entry: dict[str, Any]) -> bool:
    return "session_id" in entry and isinstance(entry.get("runs", False), list | None)


def read(entry: dict[str, Any], name: str) -> Conversation:
    out = builder_for(entry)
    read_messages(out, _messages(entry, out))
    return labelled(out, entry, name)


def _messages(session: dict[str, Any], out: Builder) -> list[dict[str, Any]]:
    """A session's messages, once each, as Agno itself would give them as history."""
    from agno.session import AgentSession

    runs = [run for run in session["runs"] or () if not run.get("parent_run_id")]
    saved = sum(
        m.get("role") != "system" and not m.get("from_history") for r in runs for m in r.get("messages") or ()
    )
    # Agno takes only the runs that say whose they are, and an export may not.
    owned = [deepcopy(run) if "team_id" in run else {"agent_id": "agent", **deepcopy(run)} for run in runs]
    loaded = AgentSession.from_dict({"session_id": session["session_id"], "runs": owned})
    messages = [message.to_dict() for message in loaded.get_messages()] if loaded else []
    out.model = next((run["model"] for run in reversed(runs) if isinstance(run.get("model"), str)), None)
    if missing := saved - sum(message["role"] != "system" for message in messages):
        out.skipped["message of a run that did not complete"] += missing
    return messages
