"""OpenTelemetry traces: OTLP JSON, the collector's JSON Lines, and what Python's console exporter prints.

The GenAI conventions keep the messages in a span's attributes or, in older releases, in its events.
OpenInference and OpenLLMetry, which Agno and others use, write an attribute for each field of each message.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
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
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (true in older instrumentations) and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, and trace the agent again."
)
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion", "completion", "llm")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_TOKENS = {
    "input_tokens": ("input_tokens", "prompt_tokens", "prompt"),
    "output_tokens": ("output_tokens", "completion_tokens", "completion"),
    "cache_read_tokens": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens"),
        "prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "cache_write.input_tokens",
    ),
}

Event = tuple[Any, Entry]  # its name and its fields


def recognises(document: Any) -> bool:
    return any(
        _resources(entry, "Spans") is not None or _is_printed(entry)
        for entry in entries_of(opening(document))
    )


def read(document: Any, name: str) -> Run:
    skipped: Counter[str] = Counter()
    logged = defaultdict(list)  # events can also be exported apart from their spans, as log records
    for _, record in _records(document, "Logs", "logRecords", Counter()):
        with skipping(skipped):
            fields = _attributes(record) | object_in(_value(record.get("body")))
            logged[text_in(record, "spanId")].append(
                (record.get("eventName") or fields.get("event.name"), fields)
            )
    printed = [(entry.get("resource"), entry) for entry in entries_of(document) if _is_printed(entry)]
    spans = []
    for resource, record in [*_records(document, "Spans", "spans", skipped), *printed]:
        with skipping(skipped):
            spans.append(_span(record, _attributes(object_in(resource)), logged))
    if not any(
        span.kind == "model" for span in spans
    ):  # the span of a remote agent is all that its caller sees
        for span in spans:
            span.kind = "model" if span.request else span.kind
    return run_of_spans(name, spans, skipped, _HOW_TO_RECORD)


def _is_printed(entry: Entry) -> bool:
    return isinstance(entry.get("context"), dict) and "span_id" in entry["context"] and "attributes" in entry


def _resources(entry: Entry, signal: str) -> Any:
    """Grafana Tempo calls them batches."""
    match entry:
        case {"batches": [{"scopeSpans": _} | {"instrumentationLibrarySpans": _}, *_] as batches} if (
            signal == "Spans"
        ):
            return batches
    return entry.get(f"resource{signal}")


def _records(document: Any, signal: str, key: str, skipped: Counter[str]) -> Iterator[tuple[Any, Entry]]:
    for entry in entries_of(document, skipped):
        for resource in entries_of(_resources(entry, signal) or [], skipped):
            scopes = resource.get(f"scope{signal}") or resource.get(f"instrumentationLibrary{signal}")
            for scope in entries_of(scopes or [], skipped):
                yield from (
                    (resource.get("resource"), each) for each in entries_of(scope.get(key) or [], skipped)
                )


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"arrayValue": array}:
            return [_value(each) for each in array.get("values", ())]
        case {"kvlistValue": pairs}:
            return {pair["key"]: _value(pair.get("value")) for pair in pairs.get("values", ())}
        case {"intValue": number}:
            return int(number)
        case dict():
            return next(iter(value.values()), None)
    return value


def _attributes(record: Entry) -> Entry:
    pairs = record.get("attributes") or []
    return dict(pairs if isinstance(pairs, dict) else _value({"kvlistValue": {"values": pairs}}))


def _time(record: Entry, edge: str) -> datetime | None:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        return moment(int(record[f"{edge}TimeUnixNano"]) / 1e9)
    return moment(record.get(f"{edge}_time"))


def _span(record: Entry, resource: Entry, logged: dict[str | None, list[Event]]) -> Span:
    ids = {**record, **object_in(record.get("context"))}
    span_id, fields = text_in(ids, "spanId", "span_id"), resource | _attributes(record)
    events = [(each.get("name"), _attributes(each)) for each in record.get("events") or ()]
    events += logged.get(span_id or "", ())
    for _, about in events:
        fields = {
            key: value for key, value in about.items() if key.startswith(("gen_ai.", "exception."))
        } | fields
    request, reply = _messages(fields, events)
    operation = text_in(fields, "gen_ai.operation.name", "openinference.span.kind", "llm.request.type")
    operation = (operation or ("chat" if request or "gen_ai.request.model" in fields else "")).lower()
    is_tool = operation in ("execute_tool", "tool") or fields.get("traceloop.span.kind") == "tool"
    system = fields.get("gen_ai.system_instructions")
    span = Span(
        id=span_id,
        trace_id=text_in(ids, "traceId", "trace_id"),
        parent_id=text_in(ids, "parentSpanId", "parent_id"),
        kind="tool" if is_tool else "model" if operation in _MODEL_OPERATIONS else "other",
        name=text_in(fields, "gen_ai.tool.name", "tool.name") or text_in(record, "name") or "",
        start=_time(record, "start"),
        end=_time(record, "end"),
        thread_id=text_in(fields, "gen_ai.conversation.id", "session.id"),
        user_id=text_in(fields, "user.id", "enduser.id", "gen_ai.user.id"),
        agent=text_in(fields, "gen_ai.agent.name", "agent.name"),
        request={"system": system, "messages": request} if request else None,
        reply=reply,
        tools=fields.get("gen_ai.tool.definitions")
        or [each.get("json_schema") for each in _listed(fields, "llm.tools")]
        or _listed(fields, "llm.request.functions"),
        model=text_in(fields, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
        usage=_usage(fields),
        error=_error(object_in(record.get("status")), fields),
    )
    return with_metadata(span, object_in(fields.get("metadata")))


def _error(status: Entry, fields: Entry) -> str | None:
    if status.get("code", status.get("status_code")) in (2, "STATUS_CODE_ERROR", "ERROR") or fields.get(
        "error.type"
    ):
        return error_text(
            text_in(status, "message", "description") or text_in(fields, "exception.message", "error.type")
        )
    return None


def _usage(fields: Entry) -> Usage | None:
    counts = {}
    for key, names in _TOKENS.items():
        found = (
            fields.get(prefix + name) for prefix in ("gen_ai.usage.", "llm.token_count.") for name in names
        )
        if (number := next((n for n in map(whole_number, found) if n is not None), None)) is not None:
            counts[key] = number
    # The input should include the cached tokens, but some instrumentations pass on Anthropic's count without them.
    if (cache := counts.get("cache_read_tokens", 0) + counts.pop("cache_write_tokens", 0)) > counts.get(
        "input_tokens", cache
    ):
        counts["input_tokens"] += cache
    return usage_in({"usage": counts})


def _messages(fields: Entry, events: list[Event]) -> tuple[Any, Any]:
    """The request's messages and the reply, from whichever convention the span follows."""
    request = (
        fields.get("gen_ai.input.messages")
        or fields.get("gen_ai.prompt")
        or [
            _flat_message(each)
            for each in _listed(fields, "gen_ai.prompt") or _listed(fields, "llm.input_messages")
        ]
        or [_event_message(_EVENT_ROLES[name], about) for name, about in events if name in _EVENT_ROLES]
    )
    choices = [
        about | object_in(about.get("gen_ai.event.content"))
        for name, about in events
        if name == "gen_ai.choice"
    ]
    reply = (
        fields.get("gen_ai.output.messages")
        or fields.get("gen_ai.completion")
        or [
            _flat_message(each)
            for each in _listed(fields, "gen_ai.completion") or _listed(fields, "llm.output_messages")
        ]
        or [
            _event_message("assistant", object_in(each.get("message")) or {"content": each.get("message")})
            for each in choices[:1]
        ]
    )
    return request, reply


def _event_message(role: str, about: Entry) -> Entry:
    about = about | object_in(about.get("gen_ai.event.content"))
    message = {"role": about.get("role") or role, "content": about.get("content")}
    match decoded(message["content"]):
        case [{"text": _} | {"toolUse": _} | {"toolResult": _} | {"reasoningContent": _}, *_] as blocks:
            message["content"] = blocks  # Strands writes Bedrock's blocks as JSON
    if role == "tool":
        return message | {"tool_call_id": about.get("id")}
    return message | {"tool_calls": decoded(about.get("tool_calls"))}


def _listed(fields: Entry, prefix: str) -> list[Entry]:
    """The objects of a list that was written as PREFIX.0.role, PREFIX.0.content, PREFIX.1.role and so on."""
    found: dict[int, Entry] = defaultdict(dict)
    for key in (key for key in fields if key.startswith(prefix + ".")):
        number, _, rest = key.removeprefix(prefix + ".").partition(".")
        if number.isdecimal():
            for wrapper in ("message.", "message_content.", "tool_call.", "tool.", "function."):
                rest = rest.removeprefix(wrapper)
            found[int(number)][rest] = fields[key]
    return [found[number] for number in sorted(found)]


def _flat_message(fields: Entry) -> Entry:
    message = {key: fields[key] for key in ("name", "tool_call_id") if key in fields}
    content = _listed(fields, "contents") or fields.get("content")
    calls = _listed(fields, "tool_calls")
    return message | {"role": fields.get("role") or "assistant", "content": content, "tool_calls": calls}
