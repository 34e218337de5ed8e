"""Playing one conversation under one strategy, with no agent and no model, and adding up the result."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from statelab.analysis.scoring import Call, Case, is_met
from statelab.conversation.messages import SYSTEM_ROLES, Message, content_of, pairing_problem, text_of
from statelab.conversation.text import words
from statelab.conversation.tokens import Tokenizer, message_tokens
from statelab.frameworks.summarizers import Ask
from statelab.strategies.history import Embeddings, History, Memo, Strategy, Summarizer, Tools


@dataclass(frozen=True)
class Setup:
    count: Tokenizer
    summarize: Summarizer
    embeddings: Embeddings | None = None
    ask: Ask | None = None  # a model to put the probes' questions to


@dataclass
class Tally:
    totals: Counter[str] = field(default_factory=Counter)
    peak: int = 0
    measures: Counter[str] = field(default_factory=Counter)
    losses: list[dict[str, Any]] = field(default_factory=list)


class Replay:
    def __init__(self, case: Case, strategy: Strategy, setup: Setup, tally: Tally) -> None:
        self._case, self._strategy, self._setup, self._tally = case, strategy, setup, tally
        self._memo: Memo = {}
        self._cache: dict[str, Any] = {}
        log = case.log
        self._places = {id(message): place for place, message in enumerate(log.messages)}
        self._sizes = {key: log.totals[place + 1] - log.totals[place] for key, place in self._places.items()}

    def _choose(self, length: int, query: str) -> tuple[list[Message], int]:
        setup, history = self._setup, History(self._case.log, length, self._cache)
        tools = Tools(query, setup.count, setup.summarize, setup.embeddings)
        messages, self._memo, cost = self._strategy.choose(history, self._memo, tools)
        return messages, cost

    def _texts(self, messages: list[Message]) -> list[str]:
        places, texts = self._places, self._case.log.texts
        return [texts[places[id(m)]] if id(m) in places else text_of(m) for m in messages]

    def _score(self, kind: str, fact: str, kept: bool, call: Call | None) -> None:
        self._tally.measures[kind] += 1
        self._tally.totals.update(probes=1, kept=kept)
        if not kept:
            where = {"turn": call.turn, "message": call.position + 1} if call else {}
            self._tally.losses.append(
                {"conversation": self._case.conversation.id, **where, "kind": kind, "fact": fact}
            )

    def _put(self, request: list[Message], question: str, answer: str) -> None:
        """Ask the model. It is right if its reply has most of the answer's words, and all its numbers."""
        if self._setup.ask and question and answer:
            asking = [*request, {"role": "user", "content": question}]
            reply = "" if pairing_problem(asking) else self._setup.ask(asking)  # a provider would refuse it
            wanted, given = set(words(answer)), set(words(reply))
            numbers = {word for word in wanted if not word.isalpha()}
            right = 2 * len(wanted & given) > len(wanted) and numbers <= given
            self._tally.totals.update(asked=1, correct=right if wanted else answer.lower() in reply.lower())

    def calls(self) -> Iterator[tuple[Call, list[Message]]]:
        """Each model call, and what the strategy sent for it after the system messages."""
        log, totals, count, known = self._case.log, self._tally.totals, self._setup.count, self._sizes
        budget = self._strategy.budget
        previous: list[Message] = []
        for call in self._case.calls:
            query = "" if call.asked_at is None else content_of(log.messages[call.asked_at])
            sent, cost = self._choose(call.length, query)
            request = [*call.system, *sent]
            sizes = [known.get(id(message)) or message_tokens(message, count) for message in request]
            shared = 0
            for old, new in zip(previous, request, strict=False):
                if old is not new and old != new:
                    break
                shared += 1
            previous, size = request, sum(sizes)
            self._tally.peak = max(self._tally.peak, size)
            totals["calls"] += 1
            totals["tokens_sent"] += size
            totals["tokens_cached"] += sum(sizes[:shared])
            totals["tokens_overhead"] += cost
            totals["invalid"] += bool(call.length and not sent) or pairing_problem(sent) is not None
            totals["over_budget"] += budget is not None and size - sum(sizes[: len(call.system)]) > budget
            if call.needs:
                texts = self._texts(request)
                for need in call.needs:
                    self._score(need.kind, need.fact, is_met(need, texts, query), call)
                    if need.probe:
                        self._put(request, need.probe.question, need.probe.words[-1])
            yield call, sent

    def questions(self) -> None:
        """The questions that are asked after the last message. They are not model calls, and cost nothing."""
        log = self._case.log
        system = [message for message in self._case.conversation.messages if message["role"] in SYSTEM_ROLES]
        for question, evidence in self._case.questions:
            sent, _ = self._choose(len(log.messages), question.text)
            places = {self._places.get(id(message)) for message in sent}
            rebuilt = {text_of(message) for message in sent if id(message) not in self._places}
            whole = all(place in places or log.texts[place] in rebuilt for place in evidence)
            self._score("evidence", question.text, whole, None)
            self._put([*system, *sent], question.text, question.answer)
