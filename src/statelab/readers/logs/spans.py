"""The model calls among a trace's spans. Each tracer's module turns its own records into `Span`s."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from statelab.conversation import Usage
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located
from statelab.readers.logs.calls import MessagePool, TracedCall, add_thread
from statelab.readers.logs.entries import Entry, decoded, object_in, text_in
from statelab.readers.logs.payloads import read_reply, read_request, tool_definitions
from statelab.readers.logs.threads import threads_of
from statelab.readers.usage import model_in, usage_in
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Run


@dataclass(eq=False)
class Span:
    id: str | None
    trace_id: str | None
    parent_id: str | None
    kind: str  # "model", "tool" or "other"
    name: str = ""
    start: datetime | None = None
    end: datetime | None = None
    has_bad_time: bool = False  # it has a start, but not in ISO 8601
    # A span that lacks one of these four has its parent's.
    thread_id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    is_summary: bool = False
    # Of a model call. The request and the reply are as the tracer wrote them.
    request: Any = None
    reply: Any = None
    tools: Any = None
    model: str | None = None
    usage: Usage | None = None
    error: str | None = None
    tool: "Span | None" = field(default=None, repr=False)  # the nearest tool span above it
    wrapper: "Span | None" = field(
        default=None, repr=False
    )  # the nearest model span above it, below that tool


def with_metadata(span: Span, metadata: Entry, tags: Any = ()) -> Span:
    """Add what LangChain and its users put in a span's metadata."""
    marks = [metadata.get("lc_source"), *(tags if isinstance(tags, list) else ())]
    return replace(
        span,
        thread_id=text_in(metadata, "thread_id", "session_id", "conversation_id") or span.thread_id,
        user_id=span.user_id or text_in(metadata, "user_id"),
        agent=span.agent or text_in(metadata, "lc_agent_name"),
        model=span.model or text_in(metadata, "ls_model_name"),
        is_summary="summarization" in marks,
    )


def run_of_spans(name: str, spans: Iterable[Span], skipped: Counter[str], how_to_record: str) -> Run:
    """`how_to_record` tells the user how to make this tracer keep the messages."""
    models = [span for span in _linked(spans) if span.kind == "model"]
    if not models:
        raise StatelabError("this trace has no model calls.", how_to_record)
    pool, calls, problems = MessagePool(), dict[Span, TracedCall](), dict[Span, str]()
    covered: set[Span] = set()  # the wrappers of a call that was read
    for span in reversed(
        models
    ):  # inner spans first, so that each call is read once, nearest to the provider
        if span not in covered and decoded(span.request):
            try:
                with located(f"the call {span.id!r:.40}"):
                    calls[span] = _call(span, pool)
            except StatelabError as error:
                problems[span] = str(error)
        if span.wrapper and (span in calls or span in covered):
            covered.add(span.wrapper)
    inside: set[Span] = set()  # a call that was read, and the spans in it
    for span in models:
        if span in calls or span.wrapper in inside:
            inside.add(span)
        elif span not in covered:
            skipped[
                "model call that cannot be read" if span in problems else "model call with no messages"
            ] += 1
    if not calls and problems:
        fix = "If the tracer joined the messages into one text, export the agent's OpenTelemetry spans as OTLP JSON."
        raise StatelabError(next(iter(problems.values())), fix)
    if not calls:
        raise StatelabError("this trace was recorded without the content of its messages.", how_to_record)
    skipped["time that is not in ISO 8601"] += sum(span.has_bad_time for span in calls)
    builder = RunBuilder(name, Contents(requests=True))
    builder.skipped.update(skipped)
    # With no times, a conversation's requests are in the order of their length.
    ordered = sorted(
        [calls[span] for span in models if span in calls],
        key=lambda call: (call.start or datetime.min, len(call.request)),
    )
    for thread_id, thread in threads_of(ordered, name):
        add_thread(builder, thread_id, thread)
    return builder.run()


def _linked(spans: Iterable[Span]) -> list[Span]:
    """Each span once, after its parent, with what it takes from the spans above it."""
    by_id = {(span.trace_id, span.id or f"span {at}"): span for at, span in enumerate(spans)}
    done: dict[Span, None] = {}
    for start in by_id.values():
        path: dict[Span, None] = {}
        above: Span | None = start
        while above and above not in done and above not in path:
            path[above] = None
            above = by_id.get((above.trace_id, above.parent_id or ""))
        parent = above if above in done else None
        for span in reversed(path):
            if parent:
                span.thread_id, span.user_id = (
                    span.thread_id or parent.thread_id,
                    span.user_id or parent.user_id,
                )
                span.agent, span.is_summary = span.agent or parent.agent, span.is_summary or parent.is_summary
                span.tool = parent if parent.kind == "tool" else parent.tool
                span.wrapper = {"model": parent, "tool": None}.get(parent.kind, parent.wrapper)
            done[span], parent = None, span
    return list(done)


def _call(span: Span, pool: MessagePool) -> TracedCall:
    out, request, response = Builder(), object_in(span.request), object_in(span.reply)
    if response.get("object") == "response" and not request:  # some tracers keep only the input's items
        request = {**response, "input": span.request}
    tools = read_request(out, request or span.request)
    if not out.messages:
        raise StatelabError("its input has no messages.")
    skipped, out.skipped = out.skipped, Counter()
    length, reply = len(out.messages), None if span.error else read_reply(out, span.reply)
    own = out.conversation("")  # a LangChain message carries its own usage and model
    usages = span.usage, usage_in(response), own.usage.get(length)
    return TracedCall(
        request=[pool.one(message) for message in out.messages],
        reply=pool.one(reply) if reply else None,
        tools=pool.tools(tool_definitions(tools or span.tools)),
        model=span.model or model_in(response) or model_in(request) or own.model,
        usage=max(filter(None, usages), key=lambda usage: usage.cached is not None, default=None),
        error=span.error,
        start=span.start,
        end=span.end,
        trace_id=span.trace_id,
        thread_id=span.thread_id,
        user_id=span.user_id,
        tool_span=span.tool.id if span.tool else None,
        agent=span.agent,
        label=span.agent or (span.tool or span).name,
        is_summary=span.is_summary,
        response_id=text_in(response, "id"),
        previous_response_id=text_in(request, "previous_response_id"),
        skipped_in_request=skipped,
        skipped_in_reply=out.skipped,
    )
