"""What a model charges, and how its prefix cache behaves."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from statelab.errors import StatelabError

PRICE, CACHE_DISCOUNT = 2.0, 0.9  # the defaults. The price is in dollars per million input tokens
# The fewest tokens that a provider caches, which genai-prices does not give. The first matching pattern is used.
_SHORTEST_CACHED = {
    r"gemini-3|claude-(opus|haiku)-4-[5-9]": 4096,
    r"gemini.*pro|claude.*haiku": 2048,
    "": 1024,
}


@dataclass(frozen=True)
class Rates:
    """Prices in dollars per million tokens."""

    input: float
    cache_read: float
    cache_write: float
    output: float


@dataclass(frozen=True)
class Prices:
    model: str | None
    tiers: tuple[tuple[int, Rates], ...]  # each for requests above that many tokens; the first has -1
    shortest_cached: int = 1024
    cache_lifetime_seconds: float = 300

    @property
    def base(self) -> Rates:
        return self.tiers[0][1]

    @property
    def discount(self) -> float:
        """The share of the price that a cached token saves."""
        return round(1 - self.base.cache_read / self.base.input, 9) if self.base.input else CACHE_DISCOUNT


# Used when no model is named. The ratios are typical of the large providers' current models.
_GENERIC = Prices(None, ((-1, Rates(PRICE, PRICE * (1 - CACHE_DISCOUNT), 1.25 * PRICE, 5 * PRICE)),))


@cache
def look_up_prices(model: str) -> Prices | None:
    """The model's prices from the data inside genai-prices, or None if it is unknown. No network is used."""
    from genai_prices import Usage, calc_price

    for name in (model, re.split("[/:]", model)[-1]):  # also without a prefix such as "openai/"
        try:
            found = calc_price(Usage(input_tokens=1), name)
        except LookupError:
            continue
        price: Any = found.model_price
        starts = [-1, *(tier.start for tier in getattr(price.input_mtok, "tiers", ()))]
        shortest = next(
            tokens for pattern, tokens in _SHORTEST_CACHED.items() if re.search(pattern, found.model.id)
        )
        return Prices(found.model.id, tuple((start, _rates(price, start)) for start in starts), shortest)
    return None


def _rates(price: Any, start: int) -> Rates:
    def rate(kind: str, otherwise: float) -> float:
        found = getattr(price, f"{kind}_mtok", None)
        tier_prices = [tier.price for tier in getattr(found, "tiers", ()) if tier.start <= start]
        if found is None:
            return otherwise
        return float(tier_prices[-1] if tier_prices else getattr(found, "base", found))

    input_rate = rate("input", 0)
    return Rates(
        input_rate, rate("cache_read", input_rate), rate("cache_write", input_rate), rate("output", 0)
    )


def check(model: Any, price: Any, cache_discount: Any) -> None:
    if not (price is None or (isinstance(price, int | float) and 0 <= price < float("inf"))):
        raise StatelabError(f"The price of a million tokens must be 0 or more, not {price!r}.")
    if not (cache_discount is None or (isinstance(cache_discount, int | float) and 0 <= cache_discount <= 1)):
        raise StatelabError(
            f"The cache discount is a share from 0 to 1, such as 0.9, not {cache_discount!r}."
        )
    if model is not None and not (isinstance(model, str) and look_up_prices(model)):
        raise StatelabError(
            f"The table of prices has no model {model!r:.60}.",
            "Use a model name such as 'gpt-5-mini', or leave it out and give the price of a million input tokens.",
        )


def prices_for(model: str | None, price: float | None, cache_discount: float | None) -> Prices:
    """`price` sets the input rate, and the others change in proportion. `cache_discount` sets the cached rate."""
    prices = (look_up_prices(model) if model else None) or _GENERIC
    if price is not None and not prices.base.input:  # a free model's rates cannot be scaled
        prices = _GENERIC

    def adjusted(rates: Rates) -> Rates:
        scale = 1 if price is None else price / prices.base.input
        rates = Rates(*(scale * rate for rate in vars(rates).values()))
        if cache_discount is None:
            return rates
        write = rates.cache_write if cache_discount else rates.input  # 0 means no cache, so no fee to write
        return replace(rates, cache_read=rates.input * (1 - cache_discount), cache_write=write)

    return replace(prices, tiers=tuple((start, adjusted(rates)) for start, rates in prices.tiers))
