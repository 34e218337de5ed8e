"""Testing the score on a real model: can it give, from the shortened request, the value that the real reply used?"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from statelab.compare.message_text import is_visible, occurrences
from statelab.compare.probes import Need
from statelab.compare.simulate import Case
from statelab.strategies.messages import Message, calls_of, content_of
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.summarizers import Ask
from statelab.strategies.text import split_sentences, words

BLANK = "____"
_AROUND = 400  # characters shown on each side of the blank in a long call


class Question(NamedTuple):
    key: Need | int  # a probe, or the number of a labelled question
    text: str
    answer: str


def _blanked(text: str, value: str) -> str:
    for at in reversed(list(occurrences(value, text))):
        text = text[:at] + BLANK + text[at + len(value) :]
    at = text.find(BLANK)
    return "" if at < 0 else text[max(0, at - _AROUND) : at + _AROUND]


def _question_text(need: Need, reply: Message) -> str:
    if need.probe:
        return need.probe.question
    if need.kind == "value":
        calls = ((call["function"]["name"], call["function"]["arguments"]) for call in calls_of(reply))
        shown = next((f"{name}({text})" for name, given in calls if (text := _blanked(given, need.fact))), "")
    else:
        blanked = (_blanked(each, need.fact) for each in split_sentences(content_of(reply)))
        shown = next(filter(None, blanked), "")
    what = "tool call" if need.kind == "value" else "sentence"
    return shown and (
        f"This is the assistant's next {what}, with one value from the conversation replaced by {BLANK}:\n\n"
        f"{shown}\n\nWhich value belongs there? Reply with that value alone."
    )


def _questions(case: Case) -> Iterator[Question]:
    for position, needs in case.transcript.needs.items():
        for need in needs:
            text = _question_text(need, case.conversation.messages[position])
            yield Question(need, text, need.probe.words[-1] if need.probe else need.fact)
    yield from (Question(number, q.text, q.answer) for number, q in enumerate(case.conversation.questions))


def sample(cases: Sequence[Case], most: int | None) -> list[dict[Need | int, Question]]:
    """For each conversation, the questions to ask. A larger sample includes a smaller one, whose answers are cached."""
    ranked = sorted(
        (hashlib.sha256(ascii((case.conversation.id, number)).encode()).digest(), at, number, question)
        for at, case in enumerate(cases)
        for number, question in enumerate(_questions(case))
        if question.text and question.answer
    )
    chosen: list[dict[Need | int, Question]] = [{} for _ in cases]
    for _, at, _, question in ranked[:most]:
        chosen[at][question.key] = question
    return chosen


def is_answered(ask: Ask, request: list[Message], question: Question) -> bool:
    """A value must be given whole, and with no rival. Other answers need most of their words, and every number."""
    asking = [*request, {"role": "user", "content": question.text}]
    reply = "" if pairing_problem(asking) else ask(asking)  # a provider would refuse unpaired calls
    if isinstance(need := question.key, Need) and not need.probe:
        rivals = (rival for link in need.links for rival in link.rivals)
        return is_visible(need.fact, reply) and not any(is_visible(rival, reply) for rival in rivals)
    wanted, given = set(words(question.answer)), set(words(reply))
    if not wanted:
        return question.answer.lower() in reply.lower()
    return 2 * len(wanted & given) > len(wanted) and {word for word in wanted if not word.isalpha()} <= given
