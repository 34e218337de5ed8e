"""LangChain's messages and a graph's state, as the items that the store keeps."""

import marshal
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from statelab.recording.item_cache import ItemCache
from statelab.recording.langgraph.chains import Chains
from statelab.recording.run_writer import Item, RunWriter
from statelab.strategies.langchain_messages import to_openai


class Items(ItemCache):
    def __init__(self, run: RunWriter) -> None:
        super().__init__(run)
        self.chains = Chains()

    def messages(self, messages: Iterable[BaseMessage]) -> list[Item]:
        made, items = self._made, []
        for message in messages:
            # By value: a checkpointer hands back new objects, and a node may change one in place.
            own = message.__dict__
            content, extra = own["content"], own["additional_kwargs"]
            key: tuple[Any, ...] = own["type"], content, own["name"]
            calls = own.get("tool_calls") or own.get("invalid_tool_calls")
            if (
                extra or calls or type(content) is not str or key[0] not in ("human", "ai")
            ):  # most are plainer
                key = (
                    key[0],
                    content if type(content) is str else _frozen(content),
                    key[2],
                    own.get("tool_call_id") or own.get("role"),
                    _frozen((own["tool_calls"], own["invalid_tool_calls"])) if calls else None,
                    extra.get("lc_source"),
                    extra.get("reasoning_content"),
                )
            if (item := made.get(key)) is None:
                is_summary = extra.get("lc_source") == "summarization"
                item = self._keep(key, self._run.message(to_openai(message), is_summary))
            items.append(item)
        return items

    def state(self, state: Mapping[str, Any]) -> tuple[list[Item], list[Item]]:
        """The state's messages, and its other fields."""
        fields, messages = dict(state), []
        for name in sorted(fields, key=lambda name: name != "messages"):
            if found := _messages_in(name, fields[name]):
                messages = self.messages(found)
                del fields[name]
                break
        return messages, [item for name, value in fields.items() for item in self._field(name, value)]

    def _field(self, name: str, value: Any) -> list[Item]:
        if name == "messages" and value == []:
            return []
        if isinstance(value, list) and value and all(isinstance(item, BaseMessage) for item in value):
            value = [to_openai(message) for message in value]
        return self.field(name, value)


def _frozen(value: Any) -> bytes | str:
    """A key for a nested value as it is now. marshal is several times quicker than repr."""
    try:
        return marshal.dumps(value, 2)  # later versions also depend on which objects are shared
    except ValueError:  # not plain data
        return repr(value)


def _messages_in(name: str, value: Any) -> list[BaseMessage]:
    """The messages that a field holds, whatever it is called."""
    if not isinstance(value, list | tuple):
        return []
    if all(issubclass(kind, BaseMessage) for kind in set(map(type, value))):
        return list(value)
    try:  # a reducer such as operator.add leaves dicts and tuples as they came
        return convert_to_messages(value) if name == "messages" or all(map(_is_message, value)) else []
    except (ValueError, NotImplementedError):
        return []


def _is_message(value: Any) -> bool:
    match value:
        case BaseMessage() | {"role": str(), "content": _} | {"type": "human" | "ai" | "tool", "content": _}:
            return True
        case ["user" | "human" | "assistant" | "ai" | "system", str()]:
            return True
    return False
