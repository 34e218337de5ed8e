"""Finding the earlier sentence that a user's question is about, by the words that they share."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from statelab.diagnose.leaks import identifiers
from statelab.run.history import MessageHistory
from statelab.strategies.text import CODE, EMAIL, fold, is_correction, is_question, sentences, values, words

_ASKING = re.compile(
    r"^\W*(?:what|which|who|where|how|cual|quien|donde|cuant)"
    r"|\b(?:please|want|need|like|you|tell me|remind me|favor|quiero|necesito|puedes|dime|recuerdame)\b"
)
_OWN = re.compile(r"\b(?:my|mi) (\w+)")
_ASKS_FOR_ID = re.compile(
    r"\bmy (?!phone|telephone|mobile|cell|zip|postal)(?:(\w+) )?(?:number|id|code|reference)\b"
    r"|\bmi (?:numero|codigo|referencia)(?: de (?!telefono)(\w+)|(?! de| postal))"
)
_LABEL = re.compile(r"(\w+)(?: is| was| es|:)? $")  # the word before a value, which may say what it is
_SAYS_NAME = re.compile(r"\b(?i:i am|i['’]m|call me|soy|me llamo) [A-ZÀ-Þ]|(?i:who am i|me llamo|nombre)")
_GENERAL = frozenset(words("number id code reference numero codigo referencia find look get check show"))
_ID_LENGTH = 4  # a shorter value, such as a count, may come up again by chance
_CANDIDATES = 20  # for each word of a question, the newest sentences that have it


class Statement(NamedTuple):
    """A sentence of a user or a tool that gives values."""

    values: list[str]
    topic: frozenset[str]
    message_id: str


@lru_cache(maxsize=16384)
def _topic(sentence: str) -> frozenset[str]:
    implied = " name" * bool(_SAYS_NAME.search(sentence)) + " email" * bool(EMAIL.search(sentence))
    return frozenset(words(_SAYS_NAME.sub(" ", sentence) + implied)) - _GENERAL


class Statements:
    """What users and tools have said so far. It is indexed by word, and only as far as has been needed."""

    def __init__(self, history: MessageHistory) -> None:
        self._history, self._indexed = history, 0
        self._all: list[Statement] = []
        self._by_word: dict[str, list[int]] = defaultdict(list)
        self._from_users: dict[str, Statement] = {}  # the newest in which a user gave each value
        self._bare_ids: dict[str, Statement] = {}  # the ids that a user gave without saying what they are
        self._ids: set[str] = set()  # all that a user gave

    def asked_for(self, text: str, said: int) -> Iterator[tuple[str, Statement]]:
        """Each sentence of a user's text that asks for something in the first `said` messages, and its answer."""
        for sentence in sentences(text):
            if is_question(sentence) or _ASKING.search(fold(sentence)):
                self._index(said)
                own = [] if values(sentence) else _OWN.findall(fold(sentence))  # "Please refund my order."
                answers = (self._best(_topic(each)) for each in (sentence, *own))
                if answer := next(filter(None, answers), None) or self._bare_id(sentence):
                    yield sentence, answer

    def _bare_id(self, question: str) -> Statement | None:
        """For "What is my order number?": the user's only id, or the newest that begins as "order" does."""
        if not (asked := _ASKS_FOR_ID.search(fold(question))) or identifiers(question):
            return None
        start = (asked[1] or asked[2] or "")[:3]
        newest = islice(reversed(self._bare_ids), _CANDIDATES)
        found = (id_ for id_ in newest if len(self._ids) == 1 or (start and fold(id_).startswith(start)))
        return self._bare_ids.get(next(found, ""))

    def given_again(self, position: int) -> Iterator[tuple[str, str]]:
        """Each id that this message gives in answer to a question, though the user gave it before, and where."""
        if position < 2:
            return
        question, answer = (
            self._history.items[id_] for id_ in self._history.said[position - 1 : position + 1]
        )
        if (
            question.role == "assistant"
            and answer.role == "user"
            and any(map(is_question, sentences(question.text)))
        ):
            self._index(position)
            for value in (*EMAIL.findall(answer.text), *CODE.findall(answer.text)):
                earlier = self._from_users.get(value) if len(value) >= _ID_LENGTH else None
                if earlier and earlier.topic & _topic(question.text):
                    yield value, earlier.message_id

    def _best(self, asked: frozenset[str]) -> Statement | None:
        """The statement with most of these words, if that is over half of them. The newest wins a tie."""
        near = {at for word in asked for at in self._by_word.get(word, [])[-_CANDIDATES:]}
        shared, best = max(((len(asked & self._all[at].topic), at) for at in near), default=(0, 0))
        return self._all[best] if 2 * shared > len(asked) else None

    def _index(self, said: int) -> None:
        for id_ in self._history.said[self._indexed : said]:
            item = self._history.items[id_]
            corrects = item.role == "user" and is_correction(item.text)
            for sentence in sentences(item.text) if item.role != "assistant" else ():
                if (given := values(sentence)) and not is_question(sentence):
                    topic = _topic(sentence)
                    if (
                        corrects and self._all and len(topic) <= 3
                    ):  # "Sorry, it's 14" is about the last statement
                        topic |= (self._best(topic - set(words(" ".join(given)))) or self._all[-1]).topic
                    for word in topic:
                        self._by_word[word].append(len(self._all))
                    self._all.append(Statement(given, topic, id_))
                    if item.role == "user":
                        self._from_users |= dict.fromkeys(given, self._all[-1])
                        for value in identifiers(EMAIL.sub(" ", sentence)):
                            self._ids.add(value)
                            label = _LABEL.search(sentence.partition(value)[0][-40:])
                            if not (label and words(label[1])):
                                self._bare_ids[value] = Statement([value], topic, id_)
        self._indexed = max(self._indexed, said)
