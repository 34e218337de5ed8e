"""ChatGPT's export. Each conversation is a tree, and the branch that the user last saw is read."""

from typing import Any

from statelab.conversation import Conversation
from statelab.readers.builder import Builder, located, role_named
from statelab.readers.labels import builder_for, labelled
from statelab.readers.order import branch_to
from statelab.readers.pieces import medium_of
from statelab.words import serialized


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("mapping"), dict)


def read(entry: dict[str, Any], name: str) -> Conversation:
    out = builder_for(entry)
    _read_branch(out, entry["mapping"], entry.get("current_node"))
    return labelled(out, entry, name)


def _read_branch(out: Builder, nodes: dict[str, Any], current: Any) -> None:
    if current not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        leaves = [key for key in nodes if key not in parents]
        current = max(
            leaves, key=lambda key: (nodes[key].get("message") or {}).get("create_time") or 0, default=None
        )
    keys = branch_to(current, {key: node.get("parent") for key, node in nodes.items()})
    branch = {key: nodes[key].get("message") for key in keys}
    if others := sum(bool(node.get("message")) for key, node in nodes.items() if key not in branch):
        out.skipped["message on another branch"] += others
    for key, message in branch.items():
        if message:
            with located(f"node {key}"):
                start = len(out.messages)
                _read(out, message)
                out.read_details(
                    {**(message.get("metadata") or {}), "create_time": message.get("create_time")}, start
                )


def _read(out: Builder, message: dict[str, Any]) -> None:
    role, content = role_named(message["author"]["role"]), message["content"]
    kind, parts = content.get("content_type"), content.get("parts") or []
    texts = [part if isinstance(part, str) else part.get("text") for part in parts if part]
    texts += [content.get(key) for key in ("text", "result", "user_profile", "user_instructions")]
    text = "\n".join(filter(None, texts))
    media = [part for part in parts if isinstance(part, dict) and not part.get("text")]
    for part in media:
        out.skipped[medium_of(str(part.get("content_type")))] += 1
    if kind in ("thoughts", "reasoning_recap"):
        out.skipped["reasoning"] += 1
    elif role == "tool":
        # One call can be answered by several messages, and by none.
        if not out.waiting and out.messages and out.messages[-1]["role"] == "tool":
            out.messages[-1]["content"] += "\n" + text
        else:
            out.result(text, name=message["author"].get("name"))
    elif text or media:
        while out.waiting:
            out.result("")
        if role == "assistant" and (recipient := message.get("recipient")) not in (None, "all"):
            out.call(recipient, serialized({"input": text}))
        else:
            out.say("system" if kind == "user_editable_context" else role, text)
    elif "parts" not in content and sum(map(bool, content.values())) > 1:  # more than its type
        out.skipped[f"unknown {kind!r:.30} block"] += 1
