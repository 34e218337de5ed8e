"""Choosing which of the offered tools a request needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from statelab.endpoint.offline.arguments import Schema, candidates, fill, resolved
from statelab.endpoint.offline.meaning import FIND, NUMBER, asks, is_request, meaning, wants
from statelab.endpoint.offline.recall import Statement, recall
from statelab.strategies.text import sentences

_AND = re.compile(r"(,? (?:and|then|y|luego) |; )")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Schema

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> "Tool":
        function = definition["function"]
        return cls(function["name"], function.get("description") or "", function.get("parameters") or {})

    @property
    def words(self) -> set[str]:
        return set(meaning(self.name) + meaning(self.description))

    def missing(self, arguments: dict[str, Any]) -> list[str]:
        properties = self.schema.get("properties", {})
        needed = (n for n in self.schema.get("required", ()) if n not in arguments)
        return [name for name in needed if not resolved(properties.get(name), self.schema).get("nullable")]


Call = tuple[Tool, dict[str, Any]]


def relevance(tool: Tool, clause: str) -> float:
    """How well the tool fits the clause, or 0 if it is not needed. Words of the tool's name count double."""
    words, name = set(meaning(clause)), set(meaning(tool.name))
    shared = words & tool.words - {FIND, NUMBER}
    verbs = {*meaning(tool.name)[:1], *meaning(tool.description)[:1]}
    is_lookup = FIND in verbs
    arguments_found = len(fill(tool.schema, clause, ()).keys() & set(tool.schema.get("required", ())))
    if is_lookup:
        is_needed = shared or (arguments_found and FIND in words)
    else:  # one shared noun is too little for an action: "Where is my order?" must not call refund_order
        is_needed = shared & verbs or len(shared) > 1 or (shared and wants(clause) and FIND not in words)
    if not is_needed:
        return 0
    right_kind = is_lookup == (FIND in words or asks(clause))
    score = len(shared) + len(shared & name)
    return score + 0.5 * right_kind + 0.2 * arguments_found - 0.1 * len(name - words)


def plan(request: str, tools: Sequence[Tool], known: Sequence[Statement]) -> list[Call]:
    """A call for each thing that the request asks for. Its arguments may be incomplete."""
    calls: list[Call] = []
    for sentence in filter(is_request, sentences(request)):
        for tool, clause in _clauses(sentence, tools):
            answer = recall(clause, known) if asks(clause) else None
            words = set(meaning(clause))
            if answer and len(words & answer.words) > len(words & tool.words):
                continue  # the conversation already answers this better than the tool would
            calls += [call for call in _calls(tool, clause, known) if call not in calls]
    return calls


def _clauses(sentence: str, tools: Sequence[Tool]) -> list[tuple[Tool, str]]:
    """Split at "and", but only before a clause that needs a tool: "Paris and Rome" stays whole."""
    parts = ["", *_AND.split(sentence)]
    found: list[tuple[Tool, str]] = []
    for conjunction, clause in zip(parts[::2], parts[1::2], strict=True):
        score, tool = max(((relevance(tool, clause), tool) for tool in tools), key=lambda pair: pair[0])
        if score > 0:
            found.append((tool, clause))
        elif found:
            found[-1] = found[-1][0], found[-1][1] + conjunction + clause
    return found


def _calls(tool: Tool, clause: str, known: Sequence[Statement]) -> list[Call]:
    """One call, or one for each value if the tool has one required argument and the clause lists several."""
    topic = meaning(tool.name)
    arguments = fill(tool.schema, clause, known, topic)
    match tool.schema.get("required"):
        case [name] if _AND.search(clause) and not isinstance(arguments.get(name), list | dict):
            expected = resolved(tool.schema.get("properties", {}).get(name), tool.schema)
            options = [o for o in candidates(name, expected, clause, topic) if o not in arguments.values()]
            return [(tool, arguments), *((tool, {**arguments, name: option}) for option in options)]
    return [(tool, arguments)]
