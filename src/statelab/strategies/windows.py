"""The strategies that choose by position: `full`, `last`, `trim` and `mask`."""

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
    user_before = history.last_user(start)
    if user_before is None or user_before == start:
        return history[start:], {}, 0
    return [history[user_before], *history[start:]], {}, 0


def trim(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    return newest(history, budget, tools.count), {}, 0


def mask(keep: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    masked: list[Message] = history.cache.setdefault("masked", [])
    uncleared: list[int] = history.cache.setdefault("whole results", [])
    uncleared += [at for at in range(len(masked), len(history)) if history.log.roles[at] == "tool"]
    masked += history[len(masked) :]
    for at in uncleared[: max(0, len(uncleared) - keep)]:
        masked[at] = with_text(masked[at], CLEARED, other_parts=False)
    del uncleared[: max(0, len(uncleared) - keep)]
    return masked[:], {}, 0


def latest_sizes(history: History) -> tuple[int, int]:
    """The tokens in the user's latest message, and in the latest exchange if that is not the same message."""
    latest_user, start = history.last_user(), history.last_exchange()
    return 0 if latest_user is None else history.log.size(
        latest_user
    ), 0 if latest_user == start else history.tokens(start)


def least_for(history: History) -> int:
    """The tokens that the user's latest message and a short form of the latest exchange need."""
    user_tokens, exchange_tokens = latest_sizes(history)
    return user_tokens + min(exchange_tokens, _LEAST_EXCHANGE)


def newest(
    history: History, budget: int, count: Tokenizer, after: int = 0, after_note: bool = False
) -> list[Message]:
    """The newest messages from `after` on that fit, as a valid request that has the user's latest message.

    It begins with a user message, unless it will be sent after a note, which has the user's role.
    """
    start, latest_user, end = history.cut_within(budget, after), history.last_user(), len(history)
    user_before = history.last_user(start) if start < end else latest_user
    if not start or (
        start < end and (user_before in (None, start) or (after_note and user_before != latest_user))
    ):
        return history[start:]
    if user_before is not None:
        later = max(history.cut_within(budget - history.log.size(user_before), after), user_before + 1)
        if later < end and history.last_user(later) == user_before:
            return [history[user_before], *history[later:]]
        if user_before != latest_user:  # no room for that user message, so begin at the next one
            return history[history.log.roles.index("user", start) :]
    return _shortened(history, latest_user, budget, count)


def _shortened(history: History, latest_user: int | None, budget: int, count: Tokenizer) -> list[Message]:
    """The user's latest message and the latest exchange. The exchange is shortened first."""
    start = history.last_exchange()
    exchange = [] if start == latest_user else history[start:]
    if latest_user is None:
        return shortened_exchange(exchange, budget, count) or exchange
    room = budget - history.log.size(latest_user)
    if exchange and (short := shortened_exchange(exchange, room, count) if room > 0 else []):
        return [history[latest_user], *short]
    # Without its latest call, the model would make that call again.
    attached = attached_tokens(history[latest_user], count)
    share = min(_LEAST_EXCHANGE, (budget - attached if attached < budget else budget) // 2)
    short = shortened_exchange(exchange, share, count) if exchange and room < 0 else []
    return [shortened_request(history[latest_user], budget - size_of(short, count), count), *short]
