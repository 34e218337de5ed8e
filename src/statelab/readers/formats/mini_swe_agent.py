"""mini-swe-agent's trajectories. It sends each command's output back as a user message, which is read as a result."""

import re
from typing import Any

from statelab.conversation import Conversation
from statelab.readers.builder import Builder, located
from statelab.readers.chat import read_messages

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.S)


def recognises(entry: dict[str, Any]) -> bool:
    return str(entry.get("trajectory_format")).startswith("mini-swe-agent") and "messages" in entry


def read(entry: dict[str, Any], name: str) -> Conversation:
    out, items = Builder(), entry["messages"]
    for number, item in enumerate(items, 1):
        with located(f"message {number}"):
            if item["role"] == "exit":
                continue
            followed = number < len(items) and items[number]["role"] == "user"
            if item["role"] == "assistant" and followed and not item.get("tool_calls"):
                # With no command or several, the agent runs nothing, and its complaint is the result.
                commands = _COMMAND.findall(text := item["content"] or "")
                out.say("assistant", _COMMAND.sub("", text).strip() if len(commands) == 1 else text)
                out.call("bash", {"command": commands[0].strip()} if len(commands) == 1 else {})
            elif item["role"] == "user" and out.waiting and isinstance(item["content"], str):
                out.result(item["content"])
            else:
                read_messages(out, [item])
            if item["role"] == "assistant":
                out.read_details({**item, **((item.get("extra") or {}).get("response") or {})})
    return out.conversation(str(entry.get("instance_id") or name))
