"""Strategies that choose by position."""

from .history import Chosen, History, Memo, Tools
from .messages import Message
from .shortening import attached_tokens, shortened_exchange, shortened_request, with_text
from .tokens import Tokenizer, size_of

CLEARED = "[cleared]"
# Tokens for the latest call and its result, when the user's message has to be shortened too.
_LEAST_EXCHANGE = 60


def full(history: History, memo: Memo, tools: Tools) -> Chosen:
    return history[:], {}, 0


def last(number: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    start = history.cut_after(max(0, len(history) - number)) if len(history) > number else 0
    start = start if start < len(history) else history.cut_before(start)
    opener = history.last_user(start)
    return (
        history[start:] if opener is None or opener == start else [history[opener], *history[start:]],
        {},
        0,
    )


def trim(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    return newest(history, budget, tools.count), {}, 0


def mask(keep: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    masked: list[Message] = history.cache.setdefault("masked", [])
    whole: list[int] = history.cache.setdefault("whole results", [])
    whole += [at for at in range(len(masked), len(history)) if history.log.roles[at] == "tool"]
    masked += history[len(masked) :]
    for at in whole[: max(0, len(whole) - keep)]:
        masked[at] = with_text(masked[at], CLEARED, other_parts=False)
    del whole[: max(0, len(whole) - keep)]
    return masked[:], {}, 0


def least_for(history: History) -> int:
    """The tokens that the user's latest message and a short form of the latest exchange need."""
    asked, start = history.last_user(), history.cut_before(len(history))
    own = 0 if asked is None else history.log.size(asked)
    return own + (0 if asked == start else min(history.tokens(start), _LEAST_EXCHANGE))


def newest(
    history: History, budget: int, count: Tokenizer, after: int = 0, noted: bool = False
) -> list[Message]:
    """The newest messages from `after` on that fit, as a valid request that has the user's latest message.

    It opens on a user message, unless it is `noted`: then a note will go before it.
    """
    start, asked, end = history.cut_within(budget, after), history.last_user(), len(history)
    opener = history.last_user(start) if start < end else asked
    if not start or (start < end and (opener in (None, start) or (noted and opener != asked))):
        return history[start:]
    if opener is not None:
        later = max(history.cut_within(budget - history.log.size(opener), after), opener + 1)
        if later < end and history.last_user(later) == opener:
            return [history[opener], *history[later:]]
        if opener != asked:  # its turn is left out whole
            return history[history.log.roles.index("user", start) :]
    return _shortened(history, asked, budget, count)


def _shortened(history: History, asked: int | None, budget: int, count: Tokenizer) -> list[Message]:
    """The user's latest message and the latest exchange. The exchange gives way first."""
    start = history.cut_before(len(history))
    exchange = [] if start == asked else history[start:]
    if asked is None:
        return shortened_exchange(exchange, budget, count) or exchange
    room = budget - history.log.size(asked)
    if exchange and (short := shortened_exchange(exchange, room, count) if room > 0 else []):
        return [history[asked], *short]
    # Without its latest call, the model would make that call again.
    attached = attached_tokens(history[asked], count)
    share = min(_LEAST_EXCHANGE, (budget - attached if attached < budget else budget) // 2)
    short = shortened_exchange(exchange, share, count) if exchange and room < 0 else []
    return [shortened_request(history[asked], budget - size_of(short, count), count), *short]
