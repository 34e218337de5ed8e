"""Adding a database's messages, fields and settings to a run, with secrets redacted as in a recording."""

import secrets
from collections.abc import Mapping
from typing import Any

from statelab.database.secret_forms import PLACEHOLDER, is_harmless_name
from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.recording.item_cache import field_pieces
from statelab.run.builder import RunBuilder
from statelab.strategies.messages import ROLES, Message, shape_problem

_KEY = secrets.token_bytes(16)  # so that one secret has one placeholder, however often it is read


class Items:
    """One thread's items. Redacting is slow, so each is redacted only the first time it is seen."""

    def __init__(self, builder: RunBuilder) -> None:
        self._builder, self.redactor = builder, Redactor(_KEY)
        self._ids: dict[tuple[Any, ...], str] = {}
        self._fields: dict[str, tuple[Any, list[str]]] = {}  # the last value of each, and its pieces
        self._settings: dict[str, tuple[dict[str, Any], list[str]]] = {}

    def message(self, message: Message, is_summary: bool = False) -> str:
        if (key := (repr(message), is_summary)) not in self._ids:
            # LangChain allows any role, so only the rest of the shape is checked.
            if problem := shape_problem(message if message["role"] in ROLES else message | {"role": "user"}):
                raise StatelabError(f"{problem}.")
            redacted = self.redactor.plain(message)
            self._ids[key] = id_ = self._builder.message_id(redacted, is_summary)
            if PLACEHOLDER.search(repr(redacted)):
                self._builder.unredacted[id_] = message
        return self._ids[key]

    def fields(self, values: Mapping[str, Any]) -> list[str]:
        for name, value in values.items():
            if name not in self._fields or self._fields[name][0] != value:
                self._fields[name] = value, [self._piece(name, *each) for each in field_pieces(value)]
        return [id_ for name in sorted(values) for id_ in self._fields[name][1]]

    def _piece(self, name: str, shape: str, piece: Any) -> str:
        if (key := (name, shape, repr(piece))) not in self._ids:
            whole = [piece] if shape == "element" else dict([piece]) if shape == "entry" else piece
            # The name of the field, or of the entry, may show that the value is a secret.
            [self._ids[key]] = self._builder.field_ids(self.redactor.plain({name: whole}))
        return self._ids[key]

    def settings(self, saved: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The part of a config that the framework saved, redacted, and the names of the secrets in it."""
        if (key := repr(saved)) not in self._settings:
            plain = self.redactor.plain(saved)
            texts = (name for name in plain if not isinstance(saved.get(name), int | float))
            names = [n for n in texts if PLACEHOLDER.search(str(plain[n])) and not is_harmless_name(n)]
            self._settings[key] = plain, names
        return self._settings[key]
