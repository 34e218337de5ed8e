"""Where the money went: each model call's charge, shared out over the messages that it sent."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from statelab.compare.bills import Calibration, RealCall, calibrate
from statelab.compare.prices import Prices, prices_for
from statelab.run.changes import call_changes
from statelab.run.model import Call, Item, Run, Thread
from statelab.strategies.messages import Message
from statelab.strategies.pairing import call_answered_at
from statelab.strategies.tokens import o200k

FRESH, WRITES, READS, OUTPUT = "Fresh input", "Cache writes", "Cache reads", "Output"
RESULTS, _SUMMARIES = "Tool results", "Summaries"
_REPLIES = "Writing the replies"
_DEFINITIONS = "Tool definitions"
UNSEEN = "Input that the source does not show"
_BACKGROUND = "Calls that write summaries or memories"
_PARTS = {
    "system": "System prompt",
    "summary": _SUMMARIES,
    "user": "The user's messages",
    "assistant": "The model's earlier replies, sent again",
}
# A provider's tokenizer gives at most about this many tokens for each of ours. Any more are for other text.
_MOST_SCALE = 2
_LEAST_SCALE = 0.85  # and at least this many. Any fewer, and it was not sent all the text


class Part(NamedTuple):
    name: str
    tool: str | None = None  # for tool results. It is "" if they answer no call


@dataclass
class Amount:
    tokens: float = 0
    dollars: float = 0

    def add(self, tokens: float, rate: float) -> None:
        """The rate is in dollars per million tokens."""
        self.tokens += tokens
        self.dollars += tokens * rate / 1e6


@dataclass
class Sent(Amount):
    """One message of one thread, added up over the requests that had it."""

    times: int = 0
    first: Call | None = None
    answers: dict[str, str] | None = None  # for a tool result, the `name` and `arguments` of its call


@dataclass
class Spending:
    kinds: dict[str, Amount] = field(
        default_factory=lambda: {kind: Amount() for kind in (FRESH, WRITES, READS, OUTPUT)}
    )
    parts: dict[Part, Amount] = field(default_factory=lambda: defaultdict(Amount))
    results: list[tuple[Thread, Item, Sent]] = field(default_factory=list)  # the tool results
    by_call: dict[Call, float] = field(default_factory=dict)  # dollars
    prices: dict[Prices, None] = field(default_factory=dict)  # those used, as an ordered set
    unpriced: dict[str | None, None] = field(default_factory=dict)  # the models with no known price
    # Numbers of calls: usage, cached, short_cached (under the cache's minimum), failed, background, unnamed
    counts: Counter[str] = field(default_factory=Counter)
    undercounts: list[tuple[int, int]] = field(default_factory=list)  # the provider's tokens, and ours

    @property
    def total(self) -> float:
        return sum(amount.dollars for amount in self.kinds.values())

    @property
    def lacks_summarizer(self) -> bool:
        """Whether summaries were sent, but the calls that wrote them are not in the source."""
        return Part(_SUMMARIES) in self.parts and not self.counts["background"]

    def of(self, thread: Thread) -> float | None:
        """None if no call of the thread was priced."""
        calls = (call for each in thread.invocations for call in each.calls)
        charges = [self.by_call[call] for call in calls if call in self.by_call]
        return sum(charges) if charges else None


def spending_of(run: Run, model: str | None) -> Spending:
    """`model` chooses the prices. Without it, each call has its own model's, or else its thread's."""
    found = Spending()
    threads = {thread: dict(_billed_calls(run, thread, found)) for thread in run.threads}
    by_model: dict[str | None, dict[Thread, list[RealCall]]] = defaultdict(lambda: defaultdict(list))
    models = {}
    for thread, calls in threads.items():
        found.undercounts += _undercounts(run, thread)
        usual = next((call.model for call in calls if call.model and call.is_agents), None)
        for call, real in calls.items():
            models[call] = call.model or usual
            found.counts["unnamed"] += models[call] != call.model
            by_model[models[call]][thread] += [real] * call.is_agents
    tariffs = {}
    for own, calls_by_thread in by_model.items():
        prices = prices_for(model or own, None, None)
        tariffs[own] = prices, calibrate(list(calls_by_thread.values()), prices)
        found.prices[prices] = None
        found.unpriced |= {} if prices.model else {own: None}
    for thread, calls in threads.items():
        bill = _ThreadBill(run, found)
        for call, real in calls.items():
            bill.charge(call, real, *tariffs[models[call]])
        bill.finish(thread)
    return found


def _undercounts(run: Run, thread: Thread) -> Iterator[tuple[int, int]]:
    """For each request that the provider counted as clearly smaller than its text: that count, and ours."""
    calls = (call for each in thread.invocations for call in each.calls)
    if not any(call.usage and call.usage.input < _LEAST_SCALE * call.tokens for call in calls):
        return
    size, ours = (
        cache(lambda id_: o200k(run.items[id_].text)),
        0,
    )  # images and thinking are counted in many ways
    for _, call, change in call_changes(run, thread):
        ours += sum(map(size, change.inserted + change.appended)) - sum(map(size, change.removed))
        if call.usage and 0 < call.usage.input < _LEAST_SCALE * ours:
            yield call.usage.input, ours


def _billed_calls(run: Run, thread: Thread, found: Spending) -> Iterator[tuple[Call, RealCall]]:
    """A call that failed, and for which the provider reported no usage, is taken to be free."""
    last_time = None
    for call in (call for each in thread.invocations for call in each.calls if call.was_sent):
        found.counts["background"] += not call.is_agents
        if call.error and not call.usage:
            found.counts["failed"] += 1
            continue
        tools, reply = (run.items[id_].tokens if id_ else 0 for id_ in (call.options_id, call.reply_id))
        idle = (call.started_at - last_time).total_seconds() if call.started_at and last_time else 0
        last_time = call.started_at if call.is_agents else last_time
        yield call, RealCall(call.tokens, tools, reply, idle, call.usage)


class _Totals(NamedTuple):
    """What one of our tokens would have come to, had it been in the repeated start of every request so far."""

    tokens: float = 0
    dollars: float = 0
    times: int = 0


class _ThreadBill:
    """Charges one thread's calls in order.

    A request mostly repeats the start of the last one, and all the repeated messages cost the same for each token.
    So a message is not visited at every call. When it leaves, it is charged the rise in a running total.
    """

    def __init__(self, run: Run, found: Spending) -> None:
        self._run, self._found = run, found
        self._last: Call | None = None
        self._totals = _Totals()
        self._request: list[
            tuple[str, _Totals, int]
        ] = []  # an id, the totals when it came, the tokens so far
        self._messages: list[Message] = []
        self._sent: dict[str, Sent] = {}

    def charge(self, call: Call, real: RealCall, prices: Prices, fit: Calibration) -> None:
        found, usage = self._found, call.usage
        follows = call.is_agents and self._last is not None
        if call.is_agents:
            self._keep(self._run.lists.change(self._last.id, call.id).prefix if self._last else 0)
        repeated = self._request[-1][2] if follows and self._request else 0
        given = usage.input if usage else fit.input(call.tokens, real)
        if usage and usage.cached is not None:
            read = float(min(usage.cached, given))
        else:
            read = min(given, fit.hits * fit.cacheable(repeated, real, prices)) if follows else 0
        output = usage.output if usage and usage.output is not None else fit.replies * real.reply
        found.counts.update(usage=bool(usage), cached=bool(usage and usage.cached is not None))

        rates = next(rates for start, rates in reversed(prices.tiers) if given > start)
        is_written = given >= prices.shortest_cached and fit.hits > 0 and rates.cache_write != rates.input
        found.counts["short_cached"] += read > 0 and given < prices.shortest_cached
        fresh_rate = rates.cache_write if is_written else rates.input
        found.kinds[WRITES if is_written else FRESH].add(given - read, fresh_rate)
        found.kinds[READS].add(read, rates.cache_read)
        found.kinds[OUTPUT].add(output, rates.output)
        input_cost = (given - read) * fresh_rate + read * rates.cache_read
        found.by_call[call] = (input_cost + output * rates.output) / 1e6
        found.parts[Part(_REPLIES if call.is_agents else _BACKGROUND)].add(output, rates.output)
        if not call.is_agents:
            found.parts[Part(_BACKGROUND)].add(given, input_cost / (given or 1))
            return

        ours = call.tokens + real.tools
        seen = min(max(given - fit.unseen, min(ours, given)), _MOST_SCALE * ours)
        scale, unseen = seen / (ours or 1), given - seen
        # The cache serves a request from its start, so the reads go first to what the last request had too.
        old = unseen + scale * (real.tools + repeated) if follows else 0
        saving = fresh_rate - rates.cache_read
        new_rate = fresh_rate - saving * max(0, read - old) / (given - old) if given > old else fresh_rate
        old_rate = fresh_rate - saving * min(1, read / old) if old else new_rate
        found.parts[Part(UNSEEN)].add(unseen, old_rate)
        found.parts[Part(_DEFINITIONS)].add(scale * real.tools, old_rate)
        tokens, dollars, times = self._totals
        self._totals = _Totals(tokens + scale, dollars + scale * old_rate / 1e6, times + 1)
        for id_ in self._run.message_ids(call)[len(self._request) :]:
            self._append(id_, call).add(scale * self._run.items[id_].tokens, new_rate)
        self._last = call

    def _append(self, id_: str, call: Call) -> Sent:
        item = self._run.items[id_]
        self._request.append(
            (id_, self._totals, item.tokens + (self._request[-1][2] if self._request else 0))
        )
        self._messages.append(item.body)
        if id_ not in self._sent:
            answers = (
                call_answered_at(self._messages, len(self._messages) - 1) if item.kind == "tool" else None
            )
            self._sent[id_] = Sent(first=call, answers=answers)
        self._sent[id_].times += 1
        return self._sent[id_]

    def _keep(self, count: int) -> None:
        """Keep this many messages at the start of the request, and charge the others for their time in it."""
        for id_, then, _ in self._request[count:]:
            sent, size = self._sent[id_], self._run.items[id_].tokens
            sent.tokens += size * (self._totals.tokens - then.tokens)
            sent.dollars += size * (self._totals.dollars - then.dollars)
            sent.times += self._totals.times - then.times
        del self._request[count:], self._messages[count:]

    def finish(self, thread: Thread) -> None:
        self._keep(0)
        for id_, sent in self._sent.items():
            item = self._run.items[id_]
            if sent.answers is None:
                part = Part(_PARTS.get(item.kind) or _PARTS.get(str(item.role), _PARTS["user"]))
            else:
                part = Part(RESULTS, sent.answers["name"])
                self._found.results.append((thread, item, sent))
            self._found.parts[part].tokens += sent.tokens
            self._found.parts[part].dollars += sent.dollars
