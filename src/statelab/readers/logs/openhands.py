"""OpenHands' trajectories: a list of actions, and of the observations that they caused."""

from typing import Any

from statelab.readers.blocks import result_text
from statelab.readers.builder import Builder, role_named
from statelab.readers.chat import read_messages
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
    return any(
        _is_action(event) for _, events in _trajectories(opening(document)) for event in entries_of(events)
    )


def _is_action(event: Entry) -> bool:
    return "action" in event and "args" in event and event.get("source") in ("user", "agent")


def _trajectories(document: Any) -> list[tuple[str | None, Any]]:
    """An evaluation's output has a line for each task, with the events under "history"."""
    tasks = [entry for entry in entries_of(document) if isinstance(entry.get("history"), list)]
    return [(text_in(task, "instance_id"), task["history"]) for task in tasks] or [(None, document)]


def read(document: Any, name: str) -> Run:
    conversations = []
    for task, events in _trajectories(document):
        out, tools = Builder(), None
        seen: set[str | None] = set()
        for event in entries_of(events, out.skipped):
            with skipping(out.skipped):
                _read_event(out, event, seen)
                if event.get("action") == "system":
                    tools = tool_definitions(event["args"].get("tools")) or None
        conversations.append(out.conversation(task or name, tools=tools))
    return transcripts_run(name, conversations)


def _read_event(out: Builder, event: Entry, seen: set[str | None]) -> None:
    """`seen` has the ids of the responses so far. Each of a response's parallel calls repeats all of it."""
    call, start = object_in(event.get("tool_call_metadata")), len(out.messages)
    response = object_in(call.get("model_response"))
    match event:
        case {"action": "system", "args": args}:
            out.say("system", result_text(out, args["content"]))
        case {"action": "message", "args": args}:
            out.say(role_named(event["source"]), result_text(out, args["content"]))
            out.skipped["image"] += len(args.get("image_urls") or ())
        case {"action": "finish", "args": args}:  # it has no result, and is sent back as a plain reply
            out.say("assistant", text_in(args, "final_thought", "thought") or text_in(event, "message") or "")
        case {"action": _} if response.get("choices"):
            if (response_id := text_in(response, "id") or text_in(call, "tool_call_id")) not in seen:
                seen.add(response_id)
                read_messages(out, [response["choices"][0]["message"]])
        case {"action": _, "args": args} if call:
            if not out.waiting:
                out.say("assistant", text_in(args, "thought") or "")
            arguments = {key: value for key, value in args.items() if key != "thought"}
            out.call(call["function_name"], arguments, call.get("tool_call_id"))
        case {"observation": _} if call:
            out.result(result_text(out, event["content"]), call.get("tool_call_id"))
        case {"action": "change_agent_state" | "null"} | {"observation": "agent_state_changed" | "null"}:
            pass
        case _:
            out.skipped[f"{text_in(event, 'action', 'observation') or 'unknown':.30} event"] += 1
    out.add_details(start, model_in(response), usage_in(response), time_in(event))
