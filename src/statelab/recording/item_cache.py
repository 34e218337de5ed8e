"""Converting messages and state fields to stored items. Each step repeats the history, so they are cached."""

import json
from collections.abc import Hashable
from typing import Any

from statelab.recording.run_writer import RunWriter, StoredItem
from statelab.strategies.messages import Message
from statelab.strategies.tokens import o200k

_MAX_CHARACTERS = 100_000_000  # beyond this, the cache is emptied


class ItemCache:
    def __init__(self, run: RunWriter) -> None:
        self.run = run
        self._cache: dict[Hashable, StoredItem] = {}
        self._size = 0

    def _add(self, key: Hashable, item: StoredItem) -> StoredItem:
        self._size += item.size + 1000  # even a short item takes memory
        if self._size > _MAX_CHARACTERS:
            self._cache, self._size = {}, item.size
        self._cache[key] = item
        return item

    def message(self, message: Message) -> StoredItem:
        if (item := self._cache.get(key := repr(message))) is None:
            is_summary = any(part.get("type") == "compaction" for part in message.get("provider_items", ()))
            item = self._add(key, self.run.message(message, is_summary))
        return item

    def field(self, name: str, value: Any) -> list[StoredItem]:
        [value] = self.run.redactor.plain({name: value}).values()  # the name may show that this is a secret
        items = []
        for shape, piece in field_pieces(value):
            serialized = json.dumps(piece, ensure_ascii=False)
            if (item := self._cache.get(key := (name, shape, serialized))) is None:
                item = self._add(
                    key, self.run.item("field", o200k(serialized), {"field": name, shape: piece})
                )
            items.append(item)
        return items


def field_pieces(value: Any) -> list[tuple[str, Any]]:
    """A list or a dict is stored piece by piece, so that one which grows is not stored again each step."""
    if isinstance(value, list) and value:
        return [("element", element) for element in value]
    if isinstance(value, dict) and value:
        return [("entry", [key, entry]) for key, entry in value.items()]
    return [("value", value)]
