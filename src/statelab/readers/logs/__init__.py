"""Traces and agents' logs: the files that show each real request, and so become a run rather than a transcript.

Each is a module with `recognises(document)` and `read(document, name)`, which returns a Run. The document is
the file's JSON value, or the list of its lines' values. The first module that recognises it reads it.
"""

from statelab.readers.logs import (
    atif,
    claude_code,
    codex,
    genai_messages,
    langfuse,
    langsmith,
    openhands,
    opentelemetry,
    swe_agent,
    unsupported,
)

LOGS = (
    claude_code,
    codex,
    opentelemetry,
    langfuse,
    langsmith,
    genai_messages,
    swe_agent,
    atif,
    openhands,
    unsupported,
)
