"""Dropping Claude's signed thinking once what precedes it has changed, since it would be refused.

A block's signature covers the request that it answered. The memo's checksum of the last request shows a change.
"""

from zlib import crc32

from .history import Memo
from .messages import Message, calls_of, content_of
from .shortening import is_signed_thinking, without_thinking


def has_signed_thinking(messages: list[Message]) -> bool:
    return any(
        type(parts := m.get("content")) is list and any(map(is_signed_thinking, parts)) for m in messages
    )


def _checksum(messages: list[Message]) -> int:
    text = repr([(m["role"], without_thinking(m).get("content"), m.get("tool_calls")) for m in messages])
    return crc32(text.encode("utf-8", "replace"))


def without_stale_thinking(request: list[Message], untouched: int, memo: Memo) -> tuple[list[Message], Memo]:
    """`untouched` is how many of the request's first messages are the thread's own first messages.

    Thinking stays in the messages before `start`, which have never changed, and in those from `stop` on,
    which were written since the last change.
    """
    start, stop, length = memo.get("start", untouched), memo.get("stop", 0), memo.get("length", 0)
    if not memo or _checksum(request[:length]) != memo["whole"]:
        if (
            memo
        ):  # keep the thinking in the leading messages only if they are as they were in the last request
            as_before = _checksum(request[: min(start, untouched)]) == memo["first"] or untouched < start
            start = min(start, untouched) if as_before and untouched < length else 0
        stop = len(request)
    elif start >= stop:  # nothing has been dropped so far
        start = stop = len(request)
    kept = [
        without_thinking(message) if start <= at < stop else message for at, message in enumerate(request)
    ]
    checksums = {"whole": _checksum(request), "first": _checksum(request[:start])}
    memo = {"start": start, "stop": stop, "length": len(request), **checksums}
    not_empty = [m for m, old in zip(kept, request, strict=True) if m is old or content_of(m) or calls_of(m)]
    return not_empty, memo
