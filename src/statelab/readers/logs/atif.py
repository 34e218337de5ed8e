"""The Agent Trajectory Interchange Format, which Harbor writes. A step has a reply, its calls and their results."""

from typing import Any

from statelab.readers.blocks import result_text
from statelab.readers.builder import Builder, role_named
from statelab.readers.logs.entries import (
    Entry,
    entries_of,
    object_in,
    opening,
    skipping,
    text_in,
    transcripts_run,
)
from statelab.readers.logs.payloads import tool_definitions
from statelab.readers.usage import model_in, time_in, usage_in
from statelab.run.model import Run


def recognises(document: Any) -> bool:
    return any(str(entry.get("schema_version")).startswith("ATIF") for entry in entries_of(opening(document)))


def read(document: Any, name: str) -> Run:
    conversations = []
    for entry in entries_of(document):
        out, agent = Builder(), object_in(entry.get("agent"))
        out.model, tools = model_in(agent), agent.get("tool_definitions")
        for step in entries_of(entry.get("steps") or [], out.skipped):
            with skipping(out.skipped):
                _read_step(out, step)
        out.skipped.update("sub-agent's trajectory" for _ in entries_of(entry.get("subagent_trajectories")))
        thread_id = text_in(entry, "session_id", "trajectory_id") or name
        conversations.append(out.conversation(thread_id, tools=tool_definitions(tools) or None))
    return transcripts_run(name, conversations)


def _read_step(out: Builder, step: Entry) -> None:
    start, metrics = len(out.messages), object_in(step.get("metrics"))
    out.say(role_named(step["source"]), result_text(out, step.get("message")))
    for call in step.get("tool_calls") or ():
        out.call(call["function_name"], call.get("arguments"), call.get("tool_call_id"))
    usage = usage_in({"usage": {**metrics, "cache_read_tokens": metrics.get("cached_tokens")}})
    out.add_details(start, model_in(step), usage, time_in(step))
    out.skipped["reasoning"] += bool(step.get("reasoning_content"))
    results = object_in(step.get("observation")).get("results") or ()
    for result in results:
        text = result_text(out, result.get("content"))
        if result.get("source_call_id") or out.waiting:
            out.result(text, result.get("source_call_id"))
        elif text:
            out.say("user", text)
    while results and out.waiting:  # an agent at a terminal gets one screen for several commands
        out.result("")
