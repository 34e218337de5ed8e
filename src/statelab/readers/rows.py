"""The rows of a table, of JSON Lines or of a JSON list, and the messages that each row holds."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from statelab.errors import StatelabError
from statelab.readers.builder import known_role, role_named
from statelab.readers.chat import is_message
from statelab.readers.columns import columns_in, plain
from statelab.readers.encoded import decoded
from statelab.readers.origin import Origin
from statelab.words import serialized

# JSON rows with one of these pairs of fields are messages as they stand.
_MESSAGE_FIELDS = [
    *({speaker, text} for speaker in ("role", "sender", "kind") for text in ("content", "parts")),
    {"from", "value"},
    {"sender", "text"},
]


def are_messages(values: list[Any]) -> bool:
    """Whether the values are mostly messages, and not conversations. The first few decide."""
    first = list(map(decoded, values[:20]))
    lists = sum(isinstance(each, list) or (isinstance(each, dict) and "messages" in each) for each in first)
    return sum(map(is_message, first)) > lists


class Rows:
    def __init__(self, values: list[Any], origin: Origin) -> None:
        self.origin = origin
        self.values = [decoded(value) if type(value) is str else value for value in values]
        self.headings = tuple(
            dict.fromkeys(chain.from_iterable(v for v in self.values if isinstance(v, dict)))
        )
        self.columns = columns_in(self.headings)

    @cached_property
    def layout(self) -> Literal["message", "role and text", "pair", "wrapped message"] | None:
        """What a row is. A pair is a question and its answer."""
        is_table, fields = self.origin.is_table, set(self.headings)
        if not is_table and any(pair <= fields for pair in _MESSAGE_FIELDS):
            return "message"
        if any(is_message(decoded(self.cell(0, each))) for each in self.columns.get("message", ())):
            return "wrapped message"
        has_pairs = {"question", "answer"} <= self.columns.keys()
        if {"role", "text"} <= self.columns.keys() and (
            not has_pairs or known_role(self.cell(0, self.columns["role"][0]))
        ):
            return "role and text"
        return "pair" if has_pairs and (is_table or not are_messages(self.values)) else None

    def cell(self, at: int, heading: str | None) -> Any:
        row = self.values[at] if self.values else None
        return row.get(heading) if isinstance(row, dict) else None

    def cells(self, heading: str) -> list[Any]:
        return [row.get(heading) if isinstance(row, dict) else None for row in self.values]

    def heading(self, column: str) -> str | None:
        first, *others = self.columns.get(column, [None])
        if others:
            raise StatelabError(
                f"both {first!r} and {others[0]!r} could be the {column} column.", "Rename one of them."
            )
        return first

    def messages_at(self, at: int) -> list[Any]:
        """A row with no text has none."""
        row = self.values[at]
        if self.layout in ("message", None) or not isinstance(row, dict):
            return [row]
        if self.layout == "wrapped message":
            inner = (decoded(row.get(each)) for each in self.columns["message"])
            return [next(filter(is_message, inner), row)]
        if self.layout == "pair":
            return self._pair(row)
        message = {"role": self._role(row), "content": row.get(self.heading("text"))}
        message |= {key: row.get(self.heading(key)) for key in ("tool_calls", "tool_call_id", "name")}
        if isinstance(calls := decoded(message["tool_calls"] or []), str):
            raise StatelabError("its tool_calls cell is not JSON.")
        if not (message["content"] or calls or message["role"] == "tool"):
            return []
        return [({} if self.origin.is_table else row) | message | {"tool_calls": calls}]

    def messages(self, places: Iterable[int]) -> list[Any]:
        """Those of the rows that are not bad. The bad ones are reported when they are read."""
        found = []
        for at in places:
            with suppress(StatelabError, TypeError, ValueError):
                found += self.messages_at(at)
        return found

    def _role(self, row: dict[Any, Any]) -> str:
        cell = row.get(heading := self.heading("role"))
        if heading == "isCreatedByUser":  # LibreChat's CSV
            return role_named({"true": "user", "false": "assistant"}.get(str(cell).lower(), cell))
        return role_named(cell.get("role") if isinstance(cell, dict) else cell)

    @cached_property
    def _asking(self) -> list[str | None]:
        """The question's column. Alpaca and Dolly have a second, whose text goes with the question."""
        first = self.heading("question")
        return [
            first,
            *(each for each in self.headings if each != first and plain(each) in ("input", "context")),
        ]

    def _pair(self, row: dict[Any, Any]) -> list[Any]:
        """Alpaca's rows may also have a history of earlier pairs."""
        sides = [decoded(row.get(self.heading(column))) for column in ("question", "answer")]
        if all(
            isinstance(side, list) and are_messages(side) for side in sides
        ):  # as TRL's data sets have them
            return [*sides[0], *sides[1]]
        question = "\n".join(serialized(row[each]) for each in self._asking if row.get(each))
        history = earlier if isinstance(earlier := decoded(row.get("history")), list) else []
        said = [("system", row.get(self.heading("system")))]
        for asked, answered in [*history, (question, row.get(self.heading("answer")))]:
            said += [("user", asked), ("assistant", answered)]
        return [{"role": role, "content": serialized(text)} for role, text in said if text not in (None, "")]
