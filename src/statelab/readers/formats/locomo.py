"""LoCoMo's conversations, with the questions that its authors labelled."""

import re
from typing import Any

from statelab.conversation import Conversation, Question
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("conversation"), dict) and "speaker_a" in entry["conversation"]


def read(sample: dict[str, Any], name: str) -> Conversation:
    """The first speaker is the user. Questions of category 5 have no answer in the conversation."""
    out, chat, places = Builder(), sample["conversation"], {}
    roles = {chat["speaker_a"]: "user", chat["speaker_b"]: "assistant"}
    for session in sorted(
        (key for key in chat if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:])
    ):
        for number, turn in enumerate(chat[session], 1):
            with located(f"{session}, turn {number}"):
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
