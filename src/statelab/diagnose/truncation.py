"""A provider that counted far fewer tokens than it was sent, because it cut the request and gave no error."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from statelab.diagnose.advice import with_strategy
from statelab.diagnose.findings import Advice, Fault, Finding
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item
from statelab.run.windows import fills_a_context
from statelab.strategies.tokens import o200k
from statelab.words import counted

TRUNCATED_REQUEST = Fault("truncated-request", "error", "10_provider_state")

_SMALLEST_WINDOW = 200  # tokens. A smaller count is of what a cache did not serve
_CACHEABLE = 1024  # tokens in the shortest prompt that most providers cache
_LEAST_GAP = 200  # tokens
_ANY_TOKENIZER, _USUAL_TOKENIZER = 0.5, 0.85  # the least that they count, for each token that we count


class Count(NamedTuple):
    """One call's tokens. Providers count images, thinking and tool definitions in many ways, so those are apart."""

    turn: int
    call: Call
    text: int  # in the text of all its messages
    system: int
    new: int  # in the text that the last request lacked
    providers: int


def _text_tokens(item: Item) -> int:
    is_plain = isinstance(item.body.get("content"), str | None) and not item.body.keys() & {
        "provider_items",
        "reasoning_content",
    }
    return item.tokens if is_plain else o200k(item.text)


def _counts(history: MessageHistory) -> Iterator[Count]:
    items, text, system = history.items, 0, 0
    for index, call, change in history.call_changes:
        for sign, ids in ((-1, change.removed), (1, change.inserted + change.appended)):
            text += sign * sum(_text_tokens(items[id_]) for id_ in ids)
            system += sign * sum(_text_tokens(items[id_]) for id_ in ids if items[id_].kind == "system")
        options = history.run.options(call)
        if (
            call.usage
            and not call.error
            and options.get("truncation") != "auto"
            and not options.get("context_management")
        ):
            new = sum(_text_tokens(items[id_]) for id_ in change.appended) if change.prefix else 0
            # Some clients leave cached tokens out of the input, so add them. It can only hide a cut, not invent one.
            providers = call.usage.input + (call.usage.cached or 0)
            yield Count(history.steps[index].turn, call, text, system, new, providers)


def _is_short(count: Count) -> bool:
    """Whether the count is low, and is not just that of the part which a cache did not have."""
    if not _SMALLEST_WINDOW <= count.providers < min(_USUAL_TOKENIZER * count.text, count.text - _LEAST_GAP):
        return False
    uncached = [count.new, count.text - count.system] if count.system >= _CACHEABLE else [count.new]
    return not any(0.9 * part <= count.providers <= 1.3 * part + 20 for part in uncached)


def _stopped_growing(earlier: Count, count: Count) -> bool:
    """With another tokenizer the count is lower too, but it still grows with the request."""
    added = count.text - earlier.text
    same_extras = earlier.call.tokens - earlier.text <= count.call.tokens - count.text
    return same_extras and added >= _LEAST_GAP and count.providers - earlier.providers < added / 4


def truncated_requests(history: MessageHistory) -> Iterator[Finding]:
    if not any(call.usage for _, call, _ in history.call_changes):
        return
    real = history.run.has.requests
    fullest: dict[
        tuple[str | None, str | None], Count
    ] = {}  # of the calls with one model and one set of tools
    cut: dict[str | None, list[Count]] = defaultdict(list)
    for count in _counts(history):
        earlier = fullest.setdefault(key := (count.call.model, count.call.options_id), count)
        far_fewer = count.providers < _ANY_TOKENIZER * count.text or _stopped_growing(earlier, count)
        # Without real requests, a low count usually means that the agent itself sent less than it stored.
        assert count.call.usage
        if _is_short(count) and (fills_a_context(count.call.usage.input) or (real and far_fewer)):
            cut[count.call.model].append(count)
        elif count.providers > earlier.providers:
            fullest[key] = count
    for counts in cut.values():
        if real or len(counts) > 1:
            worst = max(counts, key=lambda count: count.text - count.providers)
            why = (
                f"In {counted(len(counts), 'call')}, the provider counted far fewer tokens than it was sent: at worst "
                f"{worst.providers:,} of {worst.text:,}. It probably cut the request to its context window, as Ollama "
                "does with no error, and the model never saw the rest."
            )
            window = max(each.providers for each in counts)
            severity = None if real and len(counts) > 1 else "warning"
            yield Finding(
                TRUNCATED_REQUEST, counts[0].turn, why, severity, advice=_advice(history, worst, window)
            )


def _advice(history: MessageHistory, worst: Count, window: int) -> Advice:
    definitions = history.items[worst.call.options_id].tokens if worst.call.options_id else 0
    needed = 1 << (3 * (worst.call.tokens + definitions) // 2).bit_length()
    text = (
        f"Give the model a context window of {needed:,} tokens. For Ollama, set OLLAMA_CONTEXT_LENGTH={needed} on "
        f"the server, or num_ctx={needed} in its own API."
    )
    if (budget := int(0.75 * (window - definitions - worst.system)) // 10 * 10) < 100:
        return Advice(text)
    return with_strategy(
        history, f"compact:{budget}", f"{text} Or choose for yourself what fits, as this does."
    )
