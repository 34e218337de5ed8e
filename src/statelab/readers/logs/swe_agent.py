"""SWE-agent's .traj files. `history` has the messages and, in newer releases, each step's `query` its real request."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from statelab.readers.blocks import result_text
from statelab.readers.builder import Builder, located
from statelab.readers.chat import read_messages
from statelab.readers.logs.calls import MessagePool, TracedCall, add_thread
from statelab.readers.logs.entries import Entry, entries_of, object_in, skipping, text_in, transcripts_run
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Run
from statelab.strategies.messages import Message


def recognises(document: Any) -> bool:
    match document:
        case {"attempts": [{"history": list(), "trajectory": list()}, *_]}:
            return True
        case {"history": list(history)} if "messages" not in document:
            own = {"agent", "message_type", "tool_call_ids", "thought"}
            return any(
                "role" in item and ("trajectory" in document or own & item.keys())
                for item in entries_of(history)
            )
    return False


def read(document: Entry, name: str) -> Run:
    skipped: Counter[str] = Counter()
    attempts = list(entries_of(document.get("attempts") or document, skipped))
    conversations, threads = [], []
    for number, attempt in enumerate(attempts, 1):
        settings = object_in(object_in(object_in(attempt.get("replay_config")).get("agent")).get("model"))
        with located("its history"):
            out = _read(attempt["history"])
        out.model = text_in(settings, "name")
        out.skipped += skipped if number == 1 else Counter()
        conversations.append(out.conversation(f"{name}-{number}" if len(attempts) > 1 else name))
        threads.append(list(_calls(attempt, out)))
    if not (threads and all(threads)):
        return replace(transcripts_run(name, conversations), framework="swe-agent")
    builder = RunBuilder(name, Contents(requests=True), "swe-agent")
    for conversation, calls in zip(conversations, threads, strict=True):
        add_thread(builder, conversation.id, calls)
        builder.skipped.update(conversation.skipped)
    return builder.run()


def _read(history: Any) -> Builder:
    """With no function calling, a command is in the reply's text, and its output comes back as the user's message."""
    out = Builder()
    items = list(entries_of(history, out.skipped))
    for item, following in zip(items, [*items[1:], {}], strict=False):
        with skipping(out.skipped):
            role = item["role"]
            if (
                role == "assistant"
                and item.get("action")
                and not item.get("tool_calls")
                and following.get("role") == "user"
            ):
                out.say(role, result_text(out, item.get("thought")).strip())
                out.call("bash", {"command": item["action"].strip()})
            elif role == "tool" or (role == "user" and out.waiting):
                out.result(result_text(out, item["content"]), (item.get("tool_call_ids") or [None])[0])
            else:
                read_messages(out, [item])
            out.skipped["reasoning"] += len(item.get("thinking_blocks") or ())
    return out


def _calls(attempt: Entry, history: Builder) -> Iterator[TracedCall]:
    """Nothing, unless the steps have their requests. A history processor makes those differ from the history."""
    pool, steps = MessagePool(), list(entries_of(attempt.get("trajectory") or []))
    messages: list[Message] = [pool.one(message) for message in history.messages]
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"][-len(steps) :]
    requests = [[pool.one(each) for each in _read(step.get("query")).messages] for step in steps]
    if len(replies) != len(steps) or not requests or not all(requests[:-1]) or not requests[0]:
        return
    request: list[Message] = []
    for at, request in zip(replies, requests, strict=True):
        # The agent itself writes the last step if it stops at a limit, and that step has no request.
        yield TracedCall(request or messages[:at], messages[at], model=history.model, was_sent=bool(request))
    if len(messages) > replies[-1] + 1:
        yield TracedCall([*(request or messages[: replies[-1]]), *messages[replies[-1] :]], was_sent=False)
