"""What a provider would charge for a simulation, calibrated on the usage that it reported for the real run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import StatisticsError, linear_regression
from typing import NamedTuple

from statelab.compare.prices import Prices, look_up_prices
from statelab.compare.simulate import Case, Tally
from statelab.conversation import Usage
from statelab.strategies.tokens import Tokenizer, count_schemas
from statelab.words import counted

_LARGEST_SCALE = 3
_READ_CALL = 25  # tokens in a call to read_result


class RealCall(NamedTuple):
    """What does not depend on the strategy about one model call. Tokens are by our count, except in `usage`."""

    whole: int  # the request, had everything been sent
    tools: int
    reply: int
    idle: float  # seconds since the call before, or 0 if that is not known
    usage: Usage | None


def real_calls(case: Case, count: Tokenizer) -> list[RealCall]:
    conversation, calls, before = case.conversation, [], None
    tools = count_schemas(conversation.tools, count)
    running = [0, *accumulate(case.sizes[id(message)] for message in conversation.messages)]
    for call in case.calls:
        whole = running[call.position]
        time = conversation.times.get(call.position, conversation.times.get(call.position - 1))
        idle = 0 if time is None or before is None else time - before
        reply = case.sizes[id(conversation.messages[call.position])]
        calls.append(RealCall(whole, tools, reply, idle, conversation.usage.get(call.position)))
        before = time
    return calls


@dataclass(frozen=True)
class Calibration:
    """How the provider's reported usage relates to our counts."""

    calls: int = 0  # the number of calls that it was fitted to
    scale: float = 1  # the provider's input tokens for each of ours
    unseen: float = 0  # tokens in every request that the transcript lacks, such as tool definitions
    hits: float = 1  # the share of cacheable tokens that were read from the cache
    replies: float = 1  # the provider's output tokens, thinking included, for each of ours

    def input(self, tokens: int, call: RealCall) -> float:
        return self.scale * (tokens + call.tools) + self.unseen

    def cacheable(self, repeated: int, call: RealCall, prices: Prices) -> float:
        tokens = self.input(repeated, call)
        return (
            tokens if tokens >= prices.shortest_cached and call.idle <= prices.cache_lifetime_seconds else 0
        )


def _unshortened_calls(calls: Sequence[RealCall]) -> Iterator[tuple[RealCall, Usage, RealCall | None]]:
    """(call, usage, previous call), up to where the usage shows that the real agent shortened a request."""
    last_input = 0
    for at, call in enumerate(calls):
        if call.usage:
            if call.usage.input < max(0.9 * last_input, 0.6 * call.whole):
                return
            last_input = call.usage.input
            yield call, call.usage, calls[at - 1] if at else None


def calibrate(conversations: Sequence[Sequence[RealCall]], prices: Prices) -> Calibration:
    known = [each for calls in conversations for each in _unshortened_calls(calls)]
    ours, theirs = [call.whole + call.tools for call, *_ in known], [usage.input for _, usage, _ in known]
    if not sum(ours):
        return Calibration()
    try:
        scale, unseen = linear_regression(ours, theirs)
    except StatisticsError:  # a single call
        scale, unseen = 1, theirs[0] - ours[0]
    if unseen < 0 or scale < 0.5:
        scale, unseen = sum(theirs) / sum(ours), 0
    if scale > _LARGEST_SCALE:  # no tokenizer differs that much, so the transcript lacks part of each request
        scale, unseen = 1, (sum(theirs) - sum(ours)) / len(ours)
    fitted = Calibration(len(known), scale, unseen)
    reported = [
        (call, usage.cached, before) for call, usage, before in known if usage.cached is not None and before
    ]
    possible = sum(fitted.cacheable(before.whole, call, prices) for call, _, before in reported)
    hits = min(1, sum(cached for _, cached, _ in reported) / possible) if possible else 1
    written = [(call.reply, usage.output) for call, usage, _ in known if usage.output is not None]
    replies = sum(theirs for _, theirs in written) / total if (total := sum(n for n, _ in written)) else scale
    return Calibration(len(known), scale, unseen, hits, replies)


def bill(
    tally: Tally, calls: Sequence[RealCall], prices: Prices, fit: Calibration, summarizer: str | None
) -> float:
    total = 0.0
    made = list(zip(tally.sent, tally.cacheable, calls, strict=True))
    made += [
        (sent, repeated, calls[at]._replace(reply=_READ_CALL, idle=0)) for at, sent, repeated in tally.reads
    ]
    for at, (sent, repeated, call) in enumerate(made):
        sent, repeated = sent + tally.tool_tokens, repeated + tally.tool_tokens
        tokens = fit.input(sent, call)
        rates = next(rates for start, rates in reversed(prices.tiers) if tokens > start)
        read = fit.hits * fit.cacheable(repeated, call, prices) if at else 0
        is_written = tokens >= prices.shortest_cached and fit.hits > 0
        uncached_rate = rates.cache_write if is_written else rates.input
        total += read * rates.cache_read + (tokens - read) * uncached_rate
        total += fit.replies * call.reply * rates.output
    # Overhead that `spent` does not account for is billed as the summarizer's input.
    spent = tally.spent.copy()
    spent[None, "read"] += max(0, tally.totals["tokens_overhead"] - spent.total())
    for (model, what), number in spent.items():
        name = model or summarizer
        rates = ((look_up_prices(name) if name else None) or prices).base
        total += number * (rates.input if what == "read" else rates.output)
    return total / 1e6


def assumptions(prices: Prices, fit: Calibration, has_times: bool, has_tools: bool) -> str:
    rates = prices.base
    text = (
        f"{prices.model or 'No known model, so typical prices'}, in dollars for a million tokens: "
        f"{rates.input:g} for plain input, {rates.cache_read:g} read from the cache, "
        f"{rates.cache_write:g} written to it, {rates.output:g} in replies. "
        f"The cache needs {prices.shortest_cached:,} tokens"
    )
    text += (
        f" and lasts {prices.cache_lifetime_seconds / 60:g} minutes." if has_times else ", and never expires."
    )
    if not fit.calls:
        return text + " It never misses." + (" Tool definitions are unknown, and left out." * (not has_tools))
    return (
        f"{text} The bill is fitted to the provider's token counts for {counted(fit.calls, 'call')}. Where "
        f"statelab counts 100 tokens, the provider counts {100 * fit.scale:,.0f} in a request and "
        f"{100 * fit.replies:,.0f} in a reply. Each request also has {fit.unseen:,.0f} tokens that the source does "
        f"not show. The cache is taken to serve {fit.hits:.0%} of what it could."
    )
