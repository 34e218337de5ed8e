"""What an entry may have beside its messages: a system prompt, a model, tools, and its author's probes and rules."""

from typing import Any

from statelab.conversation import Conversation, Probe
from statelab.errors import StatelabError
from statelab.readers.blocks import text_of_pieces
from statelab.readers.builder import Builder
from statelab.readers.pieces import pieces_of
from statelab.readers.usage import model_in
from statelab.strategies.text import parsed
from statelab.strategies.turns import turn_numbers


def builder_for(entry: dict[str, Any]) -> Builder:
    """A builder that starts with the entry's system prompt, if that stands apart from its messages."""
    out = Builder(is_strict=True)
    if system := entry.get("system") or entry.get("instructions") or entry.get("system_prompt"):
        out.say("system", text_of_pieces(out, pieces_of(system if isinstance(system, list) else [system])))
    return out


def labelled(out: Builder, entry: dict[str, Any], name: str) -> Conversation:
    out.model, tools = out.model or model_in(entry), entry.get("tools")
    tools = parsed(tools) if isinstance(tools, str) else tools  # ShareGPT has them as text
    return out.conversation(
        name,
        probes=_probes(entry.get("probes") or [], out),
        rules=_rules(entry.get("rules"), out),
        tools=tools if isinstance(tools, list) else None,
    )


def _probes(raw: Any, out: Builder) -> tuple[Probe, ...]:
    if not isinstance(raw, list):
        raise StatelabError("'probes' must be a list.")
    turns = turn_numbers(out.messages)[-1] if raw and out.messages else 0
    return tuple(_probe(number, probe, turns) for number, probe in enumerate(raw, 1))


def _rules(raw: Any, out: Builder) -> tuple[str, ...]:
    """A "rules" field that is not a list of texts belongs to some other program."""
    if not (isinstance(raw, list) and all(isinstance(rule, str) and rule for rule in raw)):
        return ()
    said = [message["content"] or "" for message in out.messages if message["role"] == "user"]
    found = tuple(rule for rule in raw if any(rule in text for text in said))
    out.skipped.update(["rule that no user message has word for word"] * (len(raw) - len(found)))
    return found


def _probe(number: int, raw: Any, turns: int) -> Probe:
    match raw:
        case {"question": str(question), "turn": int(turn), "words": [*words]} if (
            words and all(isinstance(word, str) and word for word in words) and 1 <= turn <= turns
        ):
            return Probe(str(raw.get("name") or words[0]), question, turn, tuple(words), raw.get("replaces"))
    raise StatelabError(
        f"probe {number} needs a 'question', a list of 'words' and a 'turn' from 1 to {turns}."
    )
