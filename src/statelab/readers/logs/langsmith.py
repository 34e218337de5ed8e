"""LangSmith's runs as JSON or JSON Lines: a flat list, or each with its `child_runs`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statelab.readers.logs.entries import (
    Entry,
    entries_of,
    error_text,
    moment,
    object_in,
    opening,
    skipping,
    text_in,
)
from statelab.readers.logs.spans import Span, run_of_spans, with_metadata
from statelab.readers.usage import model_in, usage_in
from statelab.run.model import Run

_HOW_TO_RECORD = (
    "Export the child runs too, as Client().list_runs(trace_id=...) does. If their inputs are empty in "
    "LangSmith too, trace again without LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS."
)


def recognises(document: Any) -> bool:
    own = {"inputs", "child_runs", "dotted_order", "start_time"}
    return any("run_type" in entry and own & entry.keys() for entry in _top_runs(opening(document), None))


def read(document: Any, name: str) -> Run:
    skipped: Counter[str] = Counter()
    spans: list[Span] = []
    waiting: list[tuple[Entry, Span | None]] = [(run, None) for run in _top_runs(document, skipped)]
    for run, parent in waiting:  # it grows as children are found
        with skipping(skipped):
            spans.append(span := _span(run, parent, f"run {len(spans)}"))
            waiting += [(child, span) for child in entries_of(run.get("child_runs") or [], skipped)]
    # Some exports have no trace_id, but a run's id is unique, so the trace can be found through its parents.
    by_id = {span.id: span for span in spans}
    for span in spans:
        path: dict[Span, None] = {}
        while not span.trace_id and span not in path and span.parent_id in by_id:
            path[span], span = None, by_id[span.parent_id]
        for each in (*path, span):
            each.trace_id = span.trace_id or span.parent_id or span.id
    return run_of_spans(name, spans, skipped, _HOW_TO_RECORD)


def _top_runs(document: Any, skipped: Counter[str] | None) -> Iterator[Entry]:
    for entry in entries_of(document, skipped):
        yield from entries_of(entry["runs"], skipped) if isinstance(entry.get("runs"), list) else [entry]


def _span(run: Entry, parent: Span | None, default_id: str) -> Span:
    """A run's own `session_id` is its project. The thread's id is in its metadata."""
    extra = object_in(run.get("extra"))
    metadata = object_in(extra.get("metadata")) or object_in(run.get("metadata"))
    settings = object_in(extra.get("invocation_params"))
    totals = {**run, "prompt_tokens_details": run.get("prompt_token_details")}
    span = Span(
        id=text_in(run, "id", "run_id") or default_id,
        trace_id=text_in(run, "trace_id"),
        parent_id=parent.id if parent else text_in(run, "parent_run_id"),
        kind={"llm": "model", "chat_model": "model", "tool": "tool"}.get(run["run_type"], "other"),
        name=text_in(run, "name") or "",
        start=(start := moment(run.get("start_time"))),
        has_bad_time=bool(run.get("start_time")) and not start,
        end=moment(run.get("end_time")),
        request=run.get("inputs"),
        reply=run.get("outputs"),
        tools=settings.get("tools"),
        model=model_in(settings),
        usage=usage_in(metadata) or usage_in({"usage": totals}),
        error=error_text(run["error"]) if run.get("error") else None,
    )
    return with_metadata(span, metadata, run.get("tags"))
