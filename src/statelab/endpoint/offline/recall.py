"""Finding the statement in a request that answers a question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import fsum, log

from statelab.endpoint.offline.meaning import FIND, INTRODUCTION, NUMBER, meaning
from statelab.endpoint.offline.subjects import asks_for_fact, contradicts, fit, introduction_in
from statelab.strategies.messages import Message, content_of
from statelab.strategies.text import (
    CODE,
    CORRECTION,
    EMAIL,
    fold,
    is_correction,
    is_question,
    sentences,
    values,
)

_QUOTED = re.compile(r"“(.*?)”")
_SHORT_FOR_NUMBER = re.compile(r"(?<=[a-z] )(no|nro|num)\.(?= #?\d{3})")  # this dot ends no sentence
_IS_OR_COLON = re.compile(r"\b(?:is|are|was|es|son|era)\b|: ")
_KIND_OF_ANSWER = re.compile(r"\b(?:what|which|que)\s+(\w+)(?=\s+\w)")


@dataclass(frozen=True)
class Statement:
    text: str
    words: frozenset[str]
    subject: frozenset[str]  # the words before "is" or a colon: what it is about
    role: str
    corrects: str = ""  # the text of the statement that this one replaces


def statements(messages: Sequence[Message]) -> list[Statement]:
    """Every sentence that is not a question, oldest first."""
    found: list[Statement] = []
    for message in messages:
        text, role = content_of(message), message["role"]
        if role == "assistant" and (quoted := _QUOTED.findall(text)):
            text = "\n".join(quoted)
        if role == "user":
            text = _SHORT_FOR_NUMBER.sub(r"\1", text)
        correcting = False
        for sentence in sentences(text):
            correcting = correcting or (role == "user" and is_correction(sentence))
            if role == "user" and asks_for_fact(sentence):
                sentence = introduction_in(sentence)
            if is_question(sentence) or not meaning(sentence):
                continue
            statement = _statement(sentence, role)
            found.append(_as_correction(statement, found) if correcting else statement)
            # In "Sorry! It's 14.", the correction continues into the next sentence.
            correcting = correcting and not values(sentence) and not statement.subject
    return found


@lru_cache(maxsize=16384)
def _statement(sentence: str, role: str) -> Statement:
    implied = ("number " if CODE.search(sentence) else "") + ("email" if EMAIL.search(sentence) else "")
    before, *after = _IS_OR_COLON.split(INTRODUCTION.sub("name is ", sentence), maxsplit=1)
    subject = meaning(CORRECTION.sub("", fold(before.rpartition(",")[2]))) if after else ()
    return Statement(sentence, frozenset(meaning(sentence) + meaning(implied)), frozenset(subject), role)


def _as_correction(new: Statement, earlier: list[Statement]) -> Statement:
    """Add to a correction ("Sorry, it's 14") the words of the most similar, or else the latest, statement."""
    if not new.subject and len(new.words) > 6:  # a long sentence with "sorry" in it is about something new
        return new
    candidates = [old for old in earlier if old.role == "user" and new.subject <= old.words]

    def similarity(old: Statement) -> tuple[bool, int]:
        return bool(new.subject) and old.subject == new.subject, len(old.words & new.words - {NUMBER})

    old = max(reversed(candidates), key=similarity, default=new)
    return Statement(
        new.text, new.words | old.words, old.subject or new.subject, new.role, f"{old.corrects} {old.text}"
    )


def recall(question: str, known: Sequence[Statement]) -> Statement | None:
    """The best answer among the statements that have more than half of the question's words.

    Rare words count for more. In a tie, "my name is" beats "my dog's name is", and then the latest wins.
    """
    words = set(meaning(question)) - {FIND}
    # In "What food am I allergic to?", the answer need not say "food".
    kind = set(meaning(" ".join(_KIND_OF_ANSWER.findall(fold(question)))))
    needed = words - kind or words
    answers = [s for s in known if 2 * len(needed & s.words) > len(needed)]

    rarity = {word: log(2 + len(known) / (1 + sum(word in s.words for s in known))) for word in words}

    def score(statement: Statement) -> tuple[float, bool, bool]:
        shared = fsum(rarity[word] for word in words & statement.words)
        return shared, statement.subject <= words | {NUMBER}, statement.subject >= needed - {NUMBER}

    return max(reversed(answers), key=score, default=None)


def answer_to(question: str, known: Sequence[Statement]) -> Statement | None:
    """The statement that shares the question's words, or else the user's latest one on the same subject."""

    def text(statement: Statement) -> str:
        return f"{statement.corrects} {statement.text}".strip()

    remaining = list(known)
    while found := recall(question, remaining):
        if found.role not in ("user", "assistant") or not contradicts(question, text(found)):
            return found
        remaining.remove(found)
    fitting = [s for s in known if s.role == "user" and fit(question, text(s))]
    return max(reversed(fitting), key=lambda statement: fit(question, text(statement)), default=None)
