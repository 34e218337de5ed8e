"""Reading traces and logs of a usual size and of ten times that: python benchmarks/logs.py

A log is one long session. A trace repeats the history in each request, so it grows by more conversations of 20 calls.
Time is CPU time, and memory is the peak of Python's own allocations.
"""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import statelab

Lines = Iterator[dict[str, Any]]
USAGE = {"input_tokens": 9000, "output_tokens": 40}


def text(number: int) -> str:
    return f"Parcel PK-{number} is in the north depot, and leaves tonight. " * 8


def claude_code(calls: int) -> Lines:
    for at in range(2 * calls):
        role = ("user", "assistant")[at % 2]
        message = {"role": role, "id": f"m{at}", "content": text(at), "usage": USAGE}
        yield {
            "type": role,
            "uuid": f"u{at}",
            "parentUuid": f"u{at - 1}",
            "sessionId": "s",
            "message": message,
        }


def codex(calls: int) -> Lines:
    for at in range(2 * calls):
        item = {"type": "message", "role": ("user", "assistant")[at % 2], "content": text(at)}
        yield {"type": "response_item", "payload": item}


def exchanges(calls: int) -> Iterator[tuple[int, str, list[dict[str, Any]]]]:
    """Each call's number, its thread, and its request followed by its reply."""
    for at in range(calls):
        numbers = range(at // 20 * 40, 2 * at + 2)
        yield (
            at,
            f"t{at // 20}",
            [{"role": ("user", "assistant")[n % 2], "content": text(n)} for n in numbers],
        )


def otlp(calls: int) -> Lines:
    for at, thread, messages in exchanges(calls):
        parts = [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages]
        fields = {"gen_ai.input.messages": parts[:-1], "gen_ai.output.messages": parts[-1:]}
        pairs = [{"key": key, "value": {"stringValue": json.dumps(value)}} for key, value in fields.items()]
        span = {"traceId": thread, "spanId": f"s{at}", "attributes": pairs}
        yield {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def langfuse(calls: int) -> Lines:
    for at, thread, messages in exchanges(calls):
        yield {
            "id": at,
            "traceId": thread,
            "type": "GENERATION",
            "input": messages[:-1],
            "output": messages[-1],
        }


def langsmith(calls: int) -> Lines:
    for at, thread, messages in exchanges(calls):
        sent = {"inputs": {"messages": messages[:-1]}, "outputs": messages[-1]}
        yield {"id": at, "trace_id": thread, "run_type": "llm", **sent}


def main() -> None:
    print("| Format | Calls | File, MB | Seconds | Memory, MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.jsonl"
        for write in (claude_code, codex, otlp, langfuse, langsmith):
            for calls in (1, 200, 2000):  # the first loads the tokenizer
                path.write_text("\n".join(map(json.dumps, write(calls))))
                start = time.process_time()
                assert sum(len(each.messages) for each in statelab.load(path)) == 2 * calls
                seconds = time.process_time() - start
                tracemalloc.start()
                statelab.load(path)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                if calls > 1:
                    size = path.stat().st_size / 1e6
                    print(f"| {write.__name__} | {calls:,} | {size:.1f} | {seconds:.2f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
