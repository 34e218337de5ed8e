"""Simulating one conversation under one strategy, without running the agent, and adding up the result.

A probe (a `Need`) is a value that a call uses, such as an order id. It is *visible* if the request has the value, and
*kept* if the request also says what the value is. A *link* is a probe that must be told from similar values, such as
one of three card ids. The *memo* is what a strategy saves between calls. docs/comparing.md has the exact definitions.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

from statelab.compare.probes import Need, Transcript
from statelab.compare.scoring import Request, Score
from statelab.conversation import Conversation
from statelab.strategies.history import History, Log, Memo, Strategy, Tools
from statelab.strategies.messages import SYSTEM_ROLES, Message, content_of
from statelab.strategies.offload import READ_TOOL, Offloaded
from statelab.strategies.pairing import exchange_at, pairing_problem
from statelab.strategies.running import System, step
from statelab.strategies.thinking import has_signed_thinking
from statelab.strategies.tokens import Tokenizer, count_schemas, message_tokens

_SMALLEST_READ = 40  # the fewest tokens that are charged for reading an offloaded result


class Call(NamedTuple):
    """One model call of the transcript."""

    position: int  # of the reply, in the transcript
    turn: int
    length: int  # how many messages are in its history, system messages apart
    system: System
    latest_user: int | None  # the position in the transcript of the user's latest message


class Case:
    """A conversation, prepared once for any number of strategies."""

    def __init__(self, conversation: Conversation, count: Tokenizer) -> None:
        self.conversation, self.transcript = conversation, Transcript(conversation)
        self.calls: list[Call] = []
        self.system: tuple[tuple[int, Message], ...] = ()  # each, after that many messages of the history
        history: list[Message] = []
        latest_user = None
        for position, message in enumerate(conversation.messages):
            if message["role"] in SYSTEM_ROLES:
                self.system += ((len(history), message),)
                continue
            if message["role"] == "assistant":
                self.calls.append(
                    Call(position, self.transcript.turns[position], len(history), self.system, latest_user)
                )
            elif message["role"] == "user":
                latest_user = position
            history.append(message)
        self.log = Log(history, count)  # the history with its token counts
        self.history = self.log.messages(0, len(history))
        self.sizes = {id(message): self.log.size(at) for at, message in enumerate(history)}
        self.sizes |= {id(message): message_tokens(message, count) for _, message in self.system}
        self.has_thinking = has_signed_thinking(history)  # if so, a shortened request must drop it


class Read(NamedTuple):
    """`offload` replaces a large result with a preview. Reading it back costs one more model call, which this is."""

    call: int  # the number of the call that needed it
    sent: int  # the tokens of the same request again, and of the text that was read
    cacheable: int


@dataclass
class Tally:
    """What one strategy did on one conversation."""

    totals: Counter[str] = field(default_factory=Counter)  # by the name of a column of compare()
    sent: list[int] = field(default_factory=list)  # each call's tokens
    cacheable: list[int] = field(default_factory=list)  # its leading tokens that the previous request had too
    spent: Counter[tuple[str | None, str]] = field(
        default_factory=Counter
    )  # tokens, by model and kind of token
    reads: list[Read] = field(default_factory=list)
    tool_tokens: int = 0  # the definitions of tools that the strategy adds
    memo_tokens: int = 0  # in the largest memo
    probes_by_kind: Counter[str] = field(default_factory=Counter)
    losses: list[dict[str, Any]] = field(default_factory=list)


class Simulation:
    """One strategy on one conversation. Simulating a call takes time in proportion to the messages that changed."""

    def __init__(self, case: Case, strategy: Strategy, tools: Tools) -> None:
        self._case, self._strategy, self.tally = case, strategy, Tally()
        self._tools = replace(tools, system=[message for _, message in case.system], spent=self.tally.spent)
        self._memo: Memo = {}
        self._largest_memo = ""
        self._cache: dict[str, Any] = {}
        # The current request, and the tokens in each of its prefixes.
        self._request, self._token_sums = Request(case.transcript), [0]
        self._first_unpaired: int | None = None  # the first call with no result, or result with no call
        self._results_read: set[int] = set()  # the offloaded results that the current call has read
        self.tally.tool_tokens = count_schemas([READ_TOOL], tools.count) if strategy.offloads else 0
        self._rules: dict[str, None] = {}  # the user's instructions so far, as an ordered set
        self._never_lost: dict[str, None] = {}  # those that no request has dropped yet

    def _build_request(self, length: int, system: System, query: str) -> tuple[list[Message], int]:
        """The messages to send, and the tokens that the strategy's own model calls took."""
        tools, before = replace(self._tools, query=query), self._memo.get("memo")
        history = History(self._case.log, length, self._cache)
        sent, self._memo, overhead_tokens = step(
            self._strategy, history, system, self._memo, tools, self._case.has_thinking
        )
        if (memo := self._memo["memo"]) and memo is not before:
            self._largest_memo = max(self._largest_memo, json.dumps(memo, ensure_ascii=False), key=len)
        return sent, overhead_tokens

    def _set_request(self, messages: list[Message]) -> int:
        """Returns how many leading messages are the same as in the previous request."""
        shared, sizes, count = self._request.change_to(messages), self._case.sizes, self._tools.count
        added = [sizes.get(id(message)) or message_tokens(message, count) for message in messages[shared:]]
        self._token_sums[shared:] = accumulate(added, initial=self._token_sums[shared])
        return shared

    def _is_invalid(self, call: Call, sent: list[Message], shared: int) -> bool:
        """Whether OpenAI, Anthropic or Gemini would refuse the request. Only its changed part is checked."""
        start = exchange_at(sent, shared - 1).start if shared else 0
        if self._first_unpaired is None or self._first_unpaired >= start:
            problem = pairing_problem(sent[start:])
            self._first_unpaired = problem and start + problem[0]
        if self._first_unpaired is not None or not call.length:
            return self._first_unpaired is not None
        first = next((message for message in sent if message["role"] not in SYSTEM_ROLES), None)
        if first is None or first.get("tool_calls"):  # Gemini refuses a history that opens on a call
            return True
        last = next(message for message in reversed(sent) if message["role"] not in SYSTEM_ROLES)
        # A request that ends with the assistant is invalid, unless the real history also ended that way.
        return last["role"] == "assistant" and self._case.log.roles[call.length - 1] != "assistant"

    def _record_loss(self, kind: str, fact: str, call: Call | None) -> None:
        where = {"turn": call.turn, "message": call.position + 1} if call else {}
        self.tally.losses.append(
            {"conversation": self._case.conversation.id, **where, "kind": kind, "fact": fact}
        )

    def _can_be_read_back(self, need: Need) -> bool:
        """Whether the fact is in an offloaded result whose preview was sent. If so, this records one read of it."""
        messages = self._case.conversation.messages
        previews = {
            id(message.original) for message in self._request.messages if isinstance(message, Offloaded)
        }
        found = [at for at in need.holders if id(messages[at]) in previews]
        if found and self._results_read.isdisjoint(found):
            self._results_read.add(found[-1])
            size, read = self.tally.sent[-1], max(_SMALLEST_READ, self._strategy.offloads or 0)
            self.tally.reads.append(Read(len(self.tally.sent) - 1, size + read, size))
        return bool(found)

    def _score(self, need: Need, call: Call) -> Score:
        score, totals = self._request.score(need), self.tally.totals
        self.tally.probes_by_kind[need.kind] += 1
        totals["probes"] += 1
        totals["visible"] += score.visible
        totals["kept"] += score.kept
        totals["links"] += bool(need.links)
        totals["linked"] += score.linked
        if not score.kept and self._strategy.offloads and self._can_be_read_back(need):
            totals["offloaded"] += 1
        elif not score.kept:
            self._record_loss("link" if need.links and score.visible else need.kind, need.fact, call)
        return score

    def _score_rules(self, since: int, call: Call) -> None:
        """Every request should have the user's earlier instructions. Record a loss the first time one is missing."""
        rules, sent_rules = self._case.transcript.rules, self._request.rules
        for rule in (rule for at in range(since, call.position) for rule in rules.get(at, ())):
            if rule not in self._rules:
                self._rules[rule] = self._never_lost[rule] = None
        self.tally.totals["rules"] += len(self._rules)
        self.tally.totals["rules_kept"] += len(sent_rules.keys() & self._rules.keys())
        if not sent_rules.keys() >= self._never_lost.keys():
            for rule in [rule for rule in self._never_lost if rule not in sent_rules]:
                del self._never_lost[rule]
                self._record_loss("rule", rule, call)

    def calls(self) -> Iterator[tuple[Call, list[Message], list[tuple[Need, Score]]]]:
        """Each model call, its whole request, and its probes' scores."""
        case, tally, totals = self._case, self.tally, self.tally.totals
        budget, since = self._strategy.budget, 0
        messages, needs, rules = case.conversation.messages, case.transcript.needs, case.transcript.rules
        for call in case.calls:
            query = "" if call.latest_user is None else content_of(messages[call.latest_user])
            sent, overhead_tokens = self._build_request(call.length, call.system, query)
            shared = self._set_request(sent)
            tally.sent.append(size := self._token_sums[-1])
            tally.cacheable.append(self._token_sums[shared])
            totals["tokens_overhead"] += overhead_tokens
            totals["invalid"] += self._is_invalid(call, sent, shared)
            totals["no_request"] += call.latest_user is not None and not self._request.holds_whole(
                call.latest_user
            )
            if budget is not None and size > budget:
                system_tokens = sum(case.sizes[id(message)] for _, message in call.system)
                totals["over_budget"] += size - system_tokens > budget
            if rules:
                self._score_rules(since, call)
            since = call.position
            self._results_read.clear()
            yield call, sent, [(need, self._score(need, call)) for need in needs.get(call.position, ())]
        tally.memo_tokens = self._tools.count(self._largest_memo)

    def questions(self) -> Iterator[tuple[int, list[Message], bool]]:
        """For each question that came with the conversation: its index, the request, and whether that can answer it.

        The questions are asked after the last message. They are not counted as calls, or added to the bill.
        """
        spent = self.tally.spent.copy()
        for number, question in enumerate(self._case.conversation.questions):
            sent, _ = self._build_request(len(self._case.history), self._case.system, question.text)
            self._set_request(sent)
            has_evidence = all(map(self._request.holds_whole, question.evidence))
            self.tally.probes_by_kind["evidence"] += 1
            self.tally.totals.update(probes=1, visible=has_evidence, kept=has_evidence)
            if not has_evidence:
                self._record_loss("evidence", question.text, None)
            yield number, sent, has_evidence
        self.tally.spent = spent
