"""Playing one conversation under one strategy, with no agent and no model, and adding up the result."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from statelab.compare.probes import Need, Transcript
from statelab.compare.scoring import Request, Score
from statelab.conversation import Conversation
from statelab.strategies.history import Embeddings, History, Log, Memo, Strategy, Tools
from statelab.strategies.messages import SYSTEM_ROLES, Message, content_of
from statelab.strategies.offload import READ_TOOL, Offloaded
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.running import System, step
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.thinking import has_signed_thinking
from statelab.strategies.tokens import Tokenizer, count_schemas, message_tokens


class Call(NamedTuple):
    position: int  # of the reply, in the transcript
    turn: int
    length: int  # of its history
    system: System
    asked_at: int | None  # the latest user message, in the transcript


class Case:
    """A conversation, prepared once for any number of strategies."""

    def __init__(self, conversation: Conversation, count: Tokenizer) -> None:
        self.conversation, self.transcript = conversation, Transcript(conversation)
        self.calls: list[Call] = []
        self.system: tuple[tuple[int, Message], ...] = ()
        history: list[Message] = []
        asked_at = None
        for position, message in enumerate(conversation.messages):
            if message["role"] in SYSTEM_ROLES:
                self.system += ((len(history), message),)
                continue
            if message["role"] == "assistant":
                self.calls.append(
                    Call(position, self.transcript.turns[position], len(history), self.system, asked_at)
                )
            elif message["role"] == "user":
                asked_at = position
            history.append(message)
        self.log = Log(history, count)
        self.history = self.log.messages(0, len(history))
        self.sizes = {id(message): self.log.size(at) for at, message in enumerate(history)}
        self.sizes |= {id(message): message_tokens(message, count) for _, message in self.system}
        self.thinks = has_signed_thinking(history)


@dataclass(frozen=True)
class Setup:
    count: Tokenizer
    summarize: Summarizer
    embeddings: Embeddings | None = None


@dataclass
class Tally:
    """What one strategy did on one conversation."""

    totals: Counter[str] = field(default_factory=Counter)
    sent: list[int] = field(default_factory=list)  # each call's tokens
    repeated: list[int] = field(default_factory=list)  # those of them that the call before began with too
    # Tokens of the strategy's own model calls, by the model's name and "read" or "written".
    spent: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    # Each read of an offloaded result: the number of the call that needed it, and its tokens.
    reads: list[tuple[int, int]] = field(default_factory=list)
    tool_tokens: int = 0  # the definitions of tools that the strategy adds
    memo_tokens: int = 0
    measures: Counter[str] = field(default_factory=Counter)
    losses: list[dict[str, Any]] = field(default_factory=list)


class Replay:
    """Each call costs time in step with what changed since the last, and not with the length of the request."""

    def __init__(self, case: Case, strategy: Strategy, setup: Setup) -> None:
        self._case, self._strategy, self._setup, self.tally = case, strategy, setup, Tally()
        self._memo: Memo = {}
        self._largest_memo = ""
        self._cache: dict[str, Any] = {
            "system": [message for _, message in case.system],
            "spent": self.tally.spent,
            "summarizer": setup.summarize,
        }
        self._request, self._running = Request(case.transcript), [0]
        self._unpaired_at: int | None = None
        self._read: set[int] = set()  # the offloaded results that the call in hand has read back
        self.tally.tool_tokens = count_schemas([READ_TOOL], setup.count) if strategy.offloads else 0
        self._rules: dict[str, None] = {}  # the user's rules so far
        self._never_lost: dict[str, None] = {}  # those that every request since has had

    def _summarize(self, messages: Any, budget: int) -> tuple[str, int]:
        text, cost = self._setup.summarize(messages, budget)
        self.tally.spent[None, "written"] += min(cost, self._setup.count(text))
        return text, cost

    def _choose(self, length: int, system: System, query: str) -> tuple[list[Message], int]:
        setup, before = self._setup, self._memo.get("memo")
        history = History(self._case.log, length, self._cache)
        tools = Tools(query, setup.count, self._summarize, setup.embeddings, setup.summarize.is_given)
        sent, self._memo, cost = step(self._strategy, history, system, self._memo, tools, self._case.thinks)
        if (memo := self._memo["memo"]) and memo is not before:
            self._largest_memo = max(self._largest_memo, json.dumps(memo, ensure_ascii=False), key=len)
        return sent, cost

    def _send(self, messages: list[Message]) -> int:
        """Make this the request in hand. Gives how many of its first messages are the last request's."""
        shared, sizes, count = self._request.change_to(messages), self._case.sizes, self._setup.count
        added = [sizes.get(id(message)) or message_tokens(message, count) for message in messages[shared:]]
        self._running[shared:] = accumulate(added, initial=self._running[shared])
        return shared

    def _is_invalid(self, call: Call, sent: list[Message], shared: int) -> bool:
        """Whether OpenAI, Anthropic or Gemini would refuse the request in hand."""
        messages, start = self._request.messages, max(shared - 1, 0)
        while start and messages[start]["role"] == "tool":
            start -= 1
        if self._unpaired_at is None or self._unpaired_at >= start:
            problem = pairing_problem(messages[start:])
            self._unpaired_at = problem and start + problem[0]
        if self._unpaired_at is not None or not call.length:
            return self._unpaired_at is not None
        first = next((message for message in sent if message["role"] not in SYSTEM_ROLES), None)
        if first is None or first.get("tool_calls"):
            return True
        last = next(message for message in reversed(sent) if message["role"] not in SYSTEM_ROLES)
        return bool(last["role"] == "assistant" != self._case.log.roles[call.length - 1])

    def _lose(self, kind: str, fact: str, call: Call | None) -> None:
        where = {"turn": call.turn, "message": call.position + 1} if call else {}
        self.tally.losses.append(
            {"conversation": self._case.conversation.id, **where, "kind": kind, "fact": fact}
        )

    def _read_back(self, need: Need) -> bool:
        """Whether a preview's handle leads to the fact. One read is charged for each result that a call needs."""
        messages = self._case.conversation.messages
        previews = {
            id(message.original) for message in self._request.messages if isinstance(message, Offloaded)
        }
        found = [at for at in need.holders if id(messages[at]) in previews]
        if found and self._read.isdisjoint(found):
            self._read.add(found[-1])
            self.tally.reads.append((len(self.tally.sent) - 1, max(40, self._strategy.offloads or 0)))
        return bool(found)

    def _score(self, need: Need, call: Call) -> Score:
        score, totals = self._request.score(need), self.tally.totals
        self.tally.measures[need.kind] += 1
        totals["probes"] += 1
        totals["visible"] += score.visible
        totals["kept"] += score.kept
        totals["links"] += bool(need.links)
        totals["linked"] += score.linked
        if not score.kept and self._strategy.offloads and self._read_back(need):
            totals["offloaded"] += 1
        elif not score.kept:
            self._lose("link" if need.links and score.visible else need.kind, need.fact, call)
        return score

    def _score_rules(self, since: int, call: Call) -> None:
        """A rule is needed at every later call, and is listed as lost at the first that lacks it."""
        rules, there = self._case.transcript.rules, self._request.rules
        for rule in (rule for at in range(since, call.position) for rule in rules.get(at, ())):
            if rule not in self._rules:
                self._rules[rule] = self._never_lost[rule] = None
        self.tally.totals["rules"] += len(self._rules)
        self.tally.totals["rules_kept"] += len(there.keys() & self._rules.keys())
        if not there.keys() >= self._never_lost.keys():
            for rule in [rule for rule in self._never_lost if rule not in there]:
                del self._never_lost[rule]
                self._lose("rule", rule, call)

    def calls(self) -> Iterator[tuple[Call, list[Message], list[tuple[Need, Score]]]]:
        """Each model call, its whole request, and its probes' scores."""
        case, tally, totals = self._case, self.tally, self.tally.totals
        budget, since = self._strategy.budget, 0
        messages, needs, has_rules = case.conversation.messages, case.transcript.needs, case.transcript.rules
        for call in case.calls:
            sent, cost = self._choose(
                call.length, call.system, "" if call.asked_at is None else content_of(messages[call.asked_at])
            )
            shared = self._send(sent)
            tally.sent.append(size := self._running[-1])
            tally.repeated.append(self._running[shared])
            totals["tokens_overhead"] += cost
            totals["invalid"] += self._is_invalid(call, sent, shared)
            totals["no_request"] += call.asked_at is not None and not self._request.holds_whole(call.asked_at)
            if budget is not None and size > budget:
                totals["over_budget"] += (
                    size - sum(case.sizes[id(message)] for _, message in call.system) > budget
                )
            if has_rules:
                self._score_rules(since, call)
            since = call.position
            self._read.clear()
            yield call, sent, [(need, self._score(need, call)) for need in needs.get(call.position, ())]
        tally.memo_tokens = self._setup.count(self._largest_memo)

    def questions(self) -> Iterator[tuple[int, list[Message], bool]]:
        """Each question that is asked after the last message, by number. They are not calls, and cost nothing."""
        spent = self.tally.spent.copy()
        for number, question in enumerate(self._case.conversation.questions):
            sent, _ = self._choose(len(self._case.history), self._case.system, question.text)
            self._send(sent)
            whole = all(map(self._request.holds_whole, question.evidence))
            self.tally.measures["evidence"] += 1
            self.tally.totals.update(probes=1, visible=whole, kept=whole)
            if not whole:
                self._lose("evidence", question.text, None)
            yield number, sent, whole
        self.tally.spent = spent
