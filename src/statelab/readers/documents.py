"""Finding the conversations in a JSON value, by its shape."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.blocks import result_text
from statelab.readers.builder import Builder, at
from statelab.readers.chat import is_message, read_messages
from statelab.readers.chatgpt import read_tree
from statelab.readers.labels import read_locomo, written_probes, written_rules
from statelab.readers.live import agno_messages
from statelab.readers.mini_swe_agent import read_run
from statelab.readers.usage import model_in
from statelab.strategies.text import parsed

_IDS = ("id", "conversation_id", "uuid", "session_id", "sample_id", "thread_id", "chatId")


def conversations_in(document: Any, name: str) -> list[Conversation]:
    match document:
        case {"conversations": [{"messages": _} | {"mapping": _}, *_] as entries} | {"data": list(entries)}:
            document = entries  # a wrapper round the list
    many = isinstance(document, list) and document and not any(map(is_message, document))
    entries = document if many else [document]
    found = []
    for number, entry in enumerate(entries, 1):
        with at(f"conversation {number}" if len(entries) > 1 else ""):
            found.append(_conversation(entry, name if len(entries) == 1 else f"{name}-{number}"))
    return found


def _conversation(entry: Any, name: str) -> Conversation:
    out = Builder()
    if isinstance(entry, list) or is_message(entry):
        read_messages(out, entry if isinstance(entry, list) else [entry])
        return out.conversation(name)
    if isinstance(entry, dict):
        name = next((str(entry[key]) for key in _IDS if entry.get(key) is not None), name)
        if system := entry.get("system") or entry.get("instructions"):
            out.say("system", result_text(out, system))
    match entry:
        case {"traj": list(items), "task_id": task}:
            name = f"task-{task}-trial-{entry.get('trial', 0)}"
        case {"trajectory_format": str(kind), "messages": list(steps)} if kind.startswith("mini-swe-agent"):
            read_run(out, steps)
            return out.conversation(str(entry.get("instance_id") or name))
        case {"conversation": {"speaker_a": _}}:
            return read_locomo(entry, name)
        case {"mapping": dict(nodes)}:
            read_tree(out, nodes, entry.get("current_node"))
            items = []
        case {"session_id": _, "runs": list() | None}:
            items = agno_messages(entry, out)
        case (
            {"messages": list(items)}
            | {"values": {"messages": list(items)}}
            | {"conversations": list(items)}
            | {"conversation": list(items)}
            | {"chat_messages": list(items)}
        ):
            items = [*items, *(choice["message"] for choice in entry.get("choices", ())[:1])]
        case {"input": str() | list() as given}:
            items = [{"role": "user", "content": given}] if isinstance(given, str) else given
            output = entry.get("output") or []
            items = [
                *items,
                *([{"role": "assistant", "content": output}] if isinstance(output, str) else output),
            ]
            out.skipped.update(
                ["earlier history held by the provider"] if entry.get("previous_response_id") else []
            )
        case {"output": list(items)}:
            pass
        case _:
            found = (
                f"the fields {', '.join(map(repr, list(entry)[:6]))}"
                if isinstance(entry, dict)
                else repr(entry)
            )
            raise StatelabError(
                f"expected a list of messages, or an object with a 'messages' list, but found {found:.120}."
            )
    read_messages(out, items)
    if entry.get("choices") or entry.get("output"):  # a response, whose usage is that of its last reply
        out.note(entry)
    out.model, tools = out.model or model_in(entry), entry.get("tools")
    tools = parsed(tools) if isinstance(tools, str) else tools  # ShareGPT has them as text
    return out.conversation(
        name,
        probes=written_probes(entry.get("probes") or [], out),
        rules=written_rules(entry.get("rules"), out),
        tools=tools if isinstance(tools, list) else None,
    )
