"""Adding up simulations into the rows of compare()'s table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, nan
from typing import Any, NamedTuple

import numpy as np

from statelab.compare.bills import Calibration, RealCall, assumptions, bill, calibrate
from statelab.compare.prices import Prices, prices_for
from statelab.compare.probes import MEASURES
from statelab.compare.simulate import Tally
from statelab.conversation import Conversation

_RESAMPLES = 1000
_COUNTS = ("visible", "links", "linked", "rules", "rules_kept", "offloaded", "reads", "tokens_sent")


class Priced(NamedTuple):
    """A conversation, with all that its bills need besides a strategy's tally."""

    conversation: Conversation
    calls: Sequence[RealCall]
    prices: Prices
    fit: Calibration
    summarizer: str | None


@dataclass(frozen=True)
class Pricing:
    model: str | None = None
    price: float | None = None
    cache_discount: float | None = None
    summarizer: str | None = None  # its model's name

    def apply(
        self, conversations: Sequence[Conversation], calls: Sequence[Sequence[RealCall]]
    ) -> list[Priced]:
        """Conversations with one model share a calibration. It is not used with another model's prices."""
        settings = {}
        for own in {conversation.model for conversation in conversations}:
            prices = prices_for(self.model or own, self.price, self.cache_discount)
            is_same = own is None or prices.model == prices_for(own, None, None).model
            alike = [each for c, each in zip(conversations, calls, strict=True) if c.model == own and is_same]
            settings[own] = prices, calibrate(alike, prices)
        return [
            Priced(c, each, *settings[c.model], self.summarizer)
            for c, each in zip(conversations, calls, strict=True)
        ]


def interval(kept: Sequence[int], probes: Sequence[int]) -> tuple[float, float]:
    """The 95% interval of `kept`, from resampling whole conversations. One conversation has none."""
    pairs = np.array([pair for pair in zip(kept, probes, strict=True) if pair[1]])
    if len(pairs) < 2:
        return nan, nan
    random, pieces = np.random.default_rng(0), ceil(len(pairs) / 2000)  # in pieces, to bound the memory
    drawn = (random.integers(len(pairs), size=(ceil(_RESAMPLES / pieces), len(pairs))) for _ in range(pieces))
    shares = np.concatenate([pairs[:, 0][at].sum(axis=1) / pairs[:, 1][at].sum(axis=1) for at in drawn])
    low, high = np.round(np.quantile(shares, [0.025, 0.975]) * sum(probes), 6)
    return floor(low), ceil(high)


def row_of(label: str, results: Sequence[tuple[Priced, Tally]]) -> dict[str, Any]:
    totals, measures, cost, cost_cached, billed = Counter[str](), Counter[str](), 0.0, 0.0, 0.0
    for priced, tally in results:
        totals.update(tally.totals)
        measures.update(tally.probes_by_kind)
        sent = sum(tally.sent) + sum(read.sent for read in tally.reads)
        repeated = sum(tally.cacheable) + sum(read.cacheable for read in tally.reads)
        rates = priced.prices.base
        totals.update(reads=len(tally.reads), calls=len(tally.sent), tokens_sent=sent, tokens_cached=repeated)
        whole = sent + tally.totals["tokens_overhead"]
        discounted = whole - priced.prices.discount * repeated
        billed += discounted
        cost += whole * rates.input / 1e6
        cost_cached += discounted * rates.input / 1e6
    low, high = interval(*([tally.totals[key] for _, tally in results] for key in ("kept", "probes")))
    judged = ("asked", "correct", "correct_full") if "asked" in totals else ()
    has_times = any(priced.conversation.times for priced, _ in results)
    has_tools = any(priced.conversation.tools for priced, _ in results)
    settings = dict.fromkeys((priced.prices, priced.fit) for priced, _ in results)
    return {
        "strategy": label,
        **{key: totals[key] for key in ("calls", "probes", "kept")},
        "kept_low": low,
        "kept_high": high,
        **{key: totals[key] for key in _COUNTS},
        "tokens_peak": max(max(tally.sent, default=0) for _, tally in results),
        **{key: totals[key] for key in ("tokens_cached", "tokens_overhead")},
        "tokens_billed": round(billed),
        "memo_tokens": max(tally.memo_tokens for _, tally in results),
        "cost": round(cost, 6),
        "cost_cached": round(cost_cached, 6),
        "bill": round(sum(bill(tally, *priced[1:]) for priced, tally in results), 6),
        **{key: totals[key] for key in ("no_request", "invalid", "over_budget", *judged)},
        "measured": "; ".join(MEASURES[kind] for kind in measures) or "no facts: nothing comes up again",
        "assumed": " ".join(assumptions(*each, has_times, has_tools) for each in settings),
    }
