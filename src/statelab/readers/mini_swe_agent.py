"""mini-swe-agent's runs: one task, and then commands, whose output it sends back as if the user had said it."""

import re
from typing import Any

from statelab.readers.builder import Builder, at
from statelab.readers.chat import read_messages

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.S)


def read_run(out: Builder, items: list[Any]) -> None:
    for number, item in enumerate(items, 1):
        with at(f"message {number}"):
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
                out.note({**item, **((item.get("extra") or {}).get("response") or {})})
