"""Langfuse's exports: a trace's download, a page of its API, and observations as JSON or JSON Lines."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statelab.conversation import Usage
from statelab.readers.logs.entries import (
    Entry,
    decoded,
    entries_of,
    error_text,
    moment,
    object_in,
    opening,
    skipping,
    text_in,
    whole_number,
)
from statelab.readers.logs.spans import Span, run_of_spans, with_metadata
from statelab.readers.usage import usage_in
from statelab.run.model import Run

_HOW_TO_RECORD = (
    "Export the observations of type GENERATION with their input and output (the API's field group 'io'). "
    "If those are empty in Langfuse too, trace again with capture_input=True and capture_output=True."
)
_TYPES = (
    "GENERATION",
    "SPAN",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EMBEDDING",
    "EVALUATOR",
    "GUARDRAIL",
)


def recognises(document: Any) -> bool:
    return any(_is_observation(entry) or _is_trace(entry) for entry in _entries(opening(document), None))


def read(document: Any, name: str) -> Run:
    skipped: Counter[str] = Counter()
    spans = []
    for entry in _entries(document, skipped):
        trace = object_in(entry.get("trace")) or entry
        if is_trace := _is_trace(entry):
            listed = entry.get("observations") or trace.get("observations")
        for observation in entries_of(listed or [], skipped) if is_trace else [entry]:
            with skipping(skipped):
                spans.append(_span(observation, trace if is_trace else {}))
    return run_of_spans(name, spans, skipped, _HOW_TO_RECORD)


def _entries(document: Any, skipped: Counter[str] | None) -> Iterator[Entry]:
    for entry in entries_of(document, skipped):
        inner = entry.get("data", entry.get("traces"))  # a page of the API, or a session's download
        yield from entries_of(inner, skipped) if isinstance(inner, list) else [entry]


def _is_observation(entry: Entry) -> bool:
    return entry.get("type") in _TYPES and any(key in entry for key in ("traceId", "trace_id", "startTime"))


def _is_trace(entry: Entry) -> bool:
    match entry:
        case {"trace": dict(), "observations": list()} | {"trace": {"observations": list()}}:
            return True
        case {"observations": list(listed)} if any(map(_is_observation, entries_of(listed))):
            return True
    return "htmlPath" in entry or entry.keys() >= {"bookmarked", "public", "timestamp"}


def _span(observation: Entry, trace: Entry) -> Span:
    # The API and the downloads write startTime, and the SDK and the scheduled exports start_time.
    fields = {key.replace("_", "").lower(): value for key, value in observation.items()}
    metadata, kind = object_in(fields.get("metadata")), fields["type"].strip().upper()
    if kind not in _TYPES and (fields.get("model") or fields.get("providedmodelname")):
        raise ValueError("it names a model, but its type is unknown")
    tools = [
        {"type": "function", "name": name, **object_in(definition)}
        for name, definition in object_in(fields.get("tooldefinitions")).items()
    ]
    span = Span(
        id=text_in(fields, "id"),
        trace_id=text_in(fields, "traceid") or text_in(trace, "id"),
        parent_id=text_in(fields, "parentobservationid"),
        kind={"GENERATION": "model", "TOOL": "tool"}.get(kind, "other"),
        name=text_in(fields, "name") or "",
        start=(start := moment(decoded(fields.get("starttime")))),
        has_bad_time=bool(fields.get("starttime")) and not start,
        end=moment(decoded(fields.get("endtime"))),
        thread_id=text_in(fields, "sessionid") or text_in(trace, "sessionId", "session_id"),
        user_id=text_in(fields, "userid") or text_in(trace, "userId", "user_id"),
        agent=text_in(fields, "name") if kind == "AGENT" else None,
        request=fields.get("input"),
        reply=fields.get("output"),
        tools=tools
        or metadata.get("tools")
        or object_in(metadata.get("attributes")).get("gen_ai.tool.definitions"),
        model=text_in(fields, "model", "providedmodelname"),
        usage=_usage(object_in(fields.get("usagedetails")) or object_in(fields.get("usage"))),
        error=error_text(fields.get("statusmessage")) if fields.get("level") == "ERROR" else None,
    )
    return with_metadata(span, metadata, metadata.get("tags"))


def _usage(details: Entry) -> Usage | None:
    """Langfuse counts each token under one key. So `input` lacks those of `input_cached_tokens` and the like."""
    counts = {key: number for key, value in details.items() if (number := whole_number(value)) is not None}
    if "input" not in counts:
        return usage_in({"usage": details})
    inputs, outputs = (sum(n for key, n in counts.items() if side in key) for side in ("input", "output"))
    if inputs + outputs > counts.get("total", inputs + outputs) == counts["input"] + counts.get("output", 0):
        inputs, outputs = counts["input"], counts.get("output", 0)  # older clients did not subtract them
    cached = next((n for key, n in counts.items() if "cache_read" in key or "cached" in key), None)
    return Usage(inputs, cached, outputs if "output" in counts else None) if inputs else None
