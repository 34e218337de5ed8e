"""The labels that say what a conversation must remember: an author's probes, and LoCoMo's questions."""

import re
from typing import Any

from statelab.conversation import Conversation, Probe, Question
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, at
from statelab.strategies.turns import turn_numbers


def written_probes(raw: Any, out: Builder) -> tuple[Probe, ...]:
    if not isinstance(raw, list):
        raise StatelabError("'probes' must be a list.")
    turns = turn_numbers(out.messages)[-1] if raw and out.messages else 0
    return tuple(_probe(number, probe, turns) for number, probe in enumerate(raw, 1))


def written_rules(raw: Any, out: Builder) -> tuple[str, ...]:
    """A "rules" field that is not a list of texts is some other program's."""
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


def read_locomo(sample: dict[str, Any], name: str) -> Conversation:
    """The first speaker is the user. Questions of category 5 have no answer in the conversation."""
    out, chat, places = Builder(), sample["conversation"], {}
    roles = {chat["speaker_a"]: "user", chat["speaker_b"]: "assistant"}
    for session in sorted(
        (key for key in chat if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:])
    ):
        for number, turn in enumerate(chat[session], 1):
            with at(f"{session}, turn {number}"):
                if turn["speaker"] not in roles or not isinstance(turn["text"], str):
                    raise StatelabError("it needs one of the two speakers, and a text.")
                places[turn["dia_id"]] = len(out.messages)
                out.say(roles[turn["speaker"]], turn["text"], turn["speaker"])
                out.skipped.update(["image"] if turn.get("img_url") or turn.get("blip_caption") else [])
    questions = []
    for entry in sample.get("qa") or ():
        evidence = entry.get("evidence") or []
        if entry.get("category") not in (1, 2, 3, 4):
            out.skipped["unanswerable question"] += 1
        elif evidence and all(key in places for key in evidence):
            answer = str(entry.get("answer", ""))
            questions.append(Question(entry["question"], tuple(places[key] for key in evidence), answer))
        else:
            out.skipped["question with unusable evidence"] += 1
    return out.conversation(name, questions=tuple(questions))
