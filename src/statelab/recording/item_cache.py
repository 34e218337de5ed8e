"""Plain messages and state fields, as the items that the store keeps."""

import json
from collections.abc import Hashable
from typing import Any

from statelab.recording.run_writer import Item, RunWriter
from statelab.strategies.messages import Message
from statelab.strategies.tokens import o200k

_MOST_CHARACTERS = 100_000_000


class ItemCache:
    """Makes a run's items. Each step shows the whole history again, so what was made is remembered."""

    def __init__(self, run: RunWriter) -> None:
        self._run = run
        self._made: dict[Hashable, Item] = {}
        self._size = 0

    def _keep(self, key: Hashable, item: Item) -> Item:
        self._size += item.size + 1000  # even a short one takes memory
        if self._size > _MOST_CHARACTERS:
            self._made, self._size = {}, item.size
        self._made[key] = item
        return item

    def message(self, message: Message) -> Item:
        if (item := self._made.get(key := repr(message))) is None:
            is_summary = any(part.get("type") == "compaction" for part in message.get("provider_items", ()))
            item = self._keep(key, self._run.message(message, is_summary))
        return item

    def field(self, name: str, value: Any) -> list[Item]:
        """A list or a dict is kept piece by piece, so that one which grows is not stored again each step."""
        value = next(iter(self._run.redactor.plain({name: value}).values()))
        if isinstance(value, list) and value:
            pieces = [{"element": element} for element in value]
        elif isinstance(value, dict) and value:
            pieces = [{"entry": [key, entry]} for key, entry in value.items()]
        else:
            pieces = [{"value": value}]
        items = []
        for piece in pieces:
            [(shape, content)] = piece.items()
            serialized = json.dumps(content, ensure_ascii=False)
            if (item := self._made.get(key := (name, shape, serialized))) is None:
                item = self._keep(key, self._run.item("field", o200k(serialized), {"field": name, **piece}))
            items.append(item)
        return items
