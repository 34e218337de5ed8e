"""Traces and logs that statelab knows but does not read. Each is refused by name, with the nearest way in."""

from typing import Any, NoReturn

from statelab.errors import StatelabError
from statelab.readers.logs.entries import Entry, entries_of, opening


def _refusal(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case {"data": [{"traceID": _, "spans": _}, *_]}:
            return (
                "a trace in Jaeger's own format",
                "Export it as OTLP JSON, from Jaeger's /api/v3/traces/TRACE_ID.",
            )
        case {"type": "system", "subtype": "init", "session_id": _}:
            return (
                "Claude Code's printed output, which lacks the prompts",
                "Give the session's log: ~/.claude/projects/PROJECT/SESSION_ID.jsonl.",
            )
        case {"type": "thread.started", "thread_id": _}:
            return (
                "Codex's printed output, which lacks the prompts",
                "Give the session's rollout, from ~/.codex/sessions.",
            )
        case {"kind": "MessageEvent" | "ActionEvent" | "SystemPromptEvent", "source": _}:
            return (
                "a list of the OpenHands SDK's events",
                "Save the conversation as a list of OpenAI messages, or trace it with OpenTelemetry.",
            )
    return None


def recognises(document: Any) -> bool:
    return any(map(_refusal, entries_of(opening(document))))


def read(document: Any, name: str) -> NoReturn:
    what, fix = next(filter(None, map(_refusal, entries_of(document))))
    raise StatelabError(f"this is {what}, and statelab does not read it.", fix)
