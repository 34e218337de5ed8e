"""The value of a DeltaChannel at each checkpoint. Most checkpoints hold only the writes that led to it.

A database does not hold the reducers, so the usual ones are assumed: messages are added, replaced and removed
by id, a list is extended, and a dict is updated, with None removing a key.
"""

from collections import Counter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from statelab.readers.databases.decoding import as_message
from statelab.readers.databases.saved import Saved, Write

_REMOVE_ALL = "__remove_all__"
_UNKNOWN = object()


class _Link(NamedTuple):
    parent_id: str | None
    versions: dict[str, Any]
    whole: dict[str, Any]  # the values that the checkpoint itself holds
    writes: list[Write]


class DeltaChannels:
    """Give it the checkpoints of one thread, oldest first."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped, self._warned = skipped, set[str]()
        self._names: set[str] = set()
        self._links: dict[str, _Link] = {}
        self._last: tuple[str | None, dict[str, Any]] = None, {}  # the last checkpoint, and its values
        self._previous: Saved | None = None

    def values(self, saved: Saved) -> dict[str, Any]:
        """The checkpoint's values, with those that it lacks put back."""
        assert saved.checkpoint is not None
        if new := set(saved.metadata.get("counters_since_delta_snapshot") or ()) - self._names:
            self._names |= new
            if self._previous:  # it may hold the value from which they start
                self._link(self._previous)
        self._link(saved)
        self._previous = saved
        values = {name: self._value(name, saved.id) for name in sorted(self._links[saved.id].versions)}
        self._last = saved.id, values
        known = {name: value for name, value in values.items() if value is not _UNKNOWN and value is not None}
        return dict(saved.checkpoint["channel_values"]) | known

    def _link(self, saved: Saved) -> None:
        assert saved.checkpoint is not None
        versions, values = (
            {name: value for name, value in saved.checkpoint[part].items() if name in self._names}
            for part in ("channel_versions", "channel_values")
        )
        writes = [write for write in saved.writes if write.channel in self._names]
        self._links[saved.id] = _Link(saved.parent_id, versions, values, writes)

    def _value(self, name: str, id_: str) -> Any:
        """Go back to the nearest known value, then apply the writes since."""
        steps: list[list[Write]] = []
        link, value = self._links[id_], None
        while name in link.versions:
            if name in link.whole or (id_ == self._last[0] and name in self._last[1]):
                value = link.whole[name] if name in link.whole else self._last[1][name]
                break
            if link.parent_id not in self._links or link.parent_id >= id_:
                self._warn(f"start of the field {name!r}, whose older checkpoints were deleted")
                break
            id_, child, link = link.parent_id, link, self._links[link.parent_id]
            if child.versions[name] != link.versions.get(name):
                steps.append([write for write in link.writes if write.channel == name])
        for write in (write for step in reversed(steps) for write in step):
            value = _reduce(name, value, write.value())
        if value is _UNKNOWN:
            self._warn(f"value of the field {name!r}, whose reducer is unknown")
        return value

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            self._skipped[what] += 1


def _reduce(name: str, old: Any, write: Any) -> Any:
    match write:
        case {"__overwrite__": value} | {"type": "__overwrite__", "value": value}:
            return value
    if old is _UNKNOWN:
        return old
    items = write if isinstance(write, list) else [write]
    if name == "messages" or any(isinstance(item, BaseMessage) for item in items):
        return _Messages.of(old).updated(list(map(as_message, items)))
    if isinstance(write, dict) and isinstance(old, dict | None):
        return {k: v for k, v in ((old or {}) | write).items() if v is not None or k not in write}
    return [*(old or ()), *write] if isinstance(write, list) and isinstance(old, list | None) else _UNKNOWN


class _Messages(list[BaseMessage]):
    """A list of messages that knows which ids it may hold, so that adding one needs no search."""

    ids: set[str | None]  # shared with the lists that are made from this one

    @classmethod
    def of(cls, value: Any) -> "_Messages":
        if isinstance(value, _Messages):
            return value
        made = cls(map(as_message, value or ()))
        made.ids = {message.id for message in made}
        return made

    def updated(self, changes: list[BaseMessage]) -> "_Messages":
        if not any(each.type == "remove" or (each.id and each.id in self.ids) for each in changes):
            made = _Messages(self)
            made += changes
            made.ids = self.ids
            made.ids.update(each.id for each in changes)
            return made
        by_id = {message.id or object(): message for message in self}
        for change in changes:
            if change.type != "remove":
                by_id[change.id or object()] = change
            elif change.id == _REMOVE_ALL:
                by_id.clear()
            else:
                by_id.pop(change.id, None)
        return _Messages.of(by_id.values())
