"""What filled a request that was too long for the model, and how to make it fit."""

import re
from collections import Counter

from statelab.diagnose.advice import TAKES_MIDDLEWARE, rebuilt, setup_of, with_strategy
from statelab.diagnose.findings import Advice, Fault, quoted
from statelab.diagnose.images import image_tokens_in
from statelab.diagnose.summarizers import without_summarizer
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Run, State
from statelab.strategies.pairing import call_answered_at

CONTEXT_OVERFLOW = Fault("context-overflow", "error", "10_provider_state")

# How providers and local servers say that a request is too long.
ERRORS = (
    r"context.?(?:length|window|size|overflow|limit)|(?:prompt|input) (?:is )?too long|maximum prompt length"
    r"|input tokens? (?:count )?.{0,20}exceed|too many input tokens|request.too.large|^413 "
)
_LIMITS = (
    r"> (\d[\d,]{2,})",
    r"(?:length is|length of only|limit(?: of| is)?|allowed|context size|n_ctx)\W{1,4}(\d[\d,]{2,})",
)
_DEFINITIONS, _PROMPT, _IMAGES = "tool definitions", "the system prompt", "images"
_HISTORY, _ONE_RESULT = "the history", "one result of"
_UNSEEN = "what this source does not show"
_ALWAYS_SENT = "Tool definitions go with every request, and a summarizer's trigger may not count them."
_FIRST_STEPS = {  # by the largest part, if no cut of the history makes it smaller
    _DEFINITIONS: f"{_ALWAYS_SENT} Give this agent fewer tools, or shorter descriptions.",
    _PROMPT: "Shorten the system prompt.",
    _UNSEEN: "Most of the request was probably tool definitions, a prompt or images. Record a turn to see which.",
}
_FILL = 0.7  # of the free room. The rest is for the reply, and for a tokenizer that counts more than ours
_LEAST_BUDGET = 100  # tokens


def explained(
    history: MessageHistory, request: Call | State | None, error: str, is_summarizers: bool
) -> tuple[str, Advice]:
    """A sentence on what filled the request, and the advice for that."""
    parts = _parts(history.run, request) if request else Counter()
    if not (size := parts.total()):
        advice = Advice("Send less, or use a model with a larger context.")
        return "The source does not show what it held.", advice
    found = next(filter(None, (re.search(pattern, error, re.IGNORECASE) for pattern in _LIMITS)), None)
    if found:
        fits = int(found[1].replace(",", ""))
        against = f", against a limit of {fits:,}"
        if 0 < (for_reply := _reserved_for_reply(history.run, request)) < fits and size <= fits:
            against, fits = f"{against}, of which {for_reply:,} were reserved for the reply", fits - for_reply
        if size < _FILL * fits:  # more than another tokenizer can explain
            parts[_UNSEEN] = fits - size
    else:
        against, fits = "", _largest_accepted(history, size) or size // 2
    size = parts.total()
    shares = ", ".join(
        f"{name} {tokens / size:.0%} ({tokens:,})"
        for name, tokens in parts.most_common()
        if 200 * tokens >= size
    )
    fits, about = min(fits, size), "at least" if _UNSEEN in parts else "about"
    advice = _for_summarizer(history, fits) if is_summarizers else _for_agent(history, parts, fits)
    return f"It had {about} {size:,} tokens{against}: {shares}.", advice


def _reserved_for_reply(run: Run, request: Call | State | None) -> int:
    options = run.options(request) if isinstance(request, Call) else {}
    most = options.get("max_completion_tokens") or options.get("max_tokens")
    return most if isinstance(most, int) else 0


def _parts(run: Run, request: Call | State) -> Counter[str]:
    """The request's tokens, by what holds them. A result that is a fifth of them is a part of its own."""
    parts: Counter[str] = Counter()
    if isinstance(request, Call) and request.options_id:
        parts[_DEFINITIONS] = run.items[request.options_id].tokens
    results = []
    for position, id_ in enumerate(run.message_ids(request)):
        item = run.items[id_]
        parts[_IMAGES] += (images := min(image_tokens_in(item), item.tokens))
        parts[_PROMPT if item.kind == "system" else _HISTORY] += item.tokens - images
        if item.kind == "tool":
            results.append((item.tokens - images, position))
    tokens, position = max(results, default=(0, 0))
    if tokens and 5 * tokens >= parts.total():
        tool = call_answered_at(run.messages(request), position)["name"]
        parts[f"{_ONE_RESULT} {quoted(tool) if tool else 'a tool'}"] = tokens
        parts[_HISTORY] -= tokens
    return +parts


def _largest_accepted(history: MessageHistory, refused: int) -> int:
    """The largest request that is known to fit, unless it is too small to say much about the limit."""
    sizes = (
        call.tokens + (history.items[call.options_id].tokens if call.options_id else 0)
        for _, call, _ in history.call_changes
        if call.reply_id and not call.error
    )
    return max((size for size in sizes if refused // 4 < size < refused), default=0)


def _budget(room: int) -> int:
    return int(_FILL * room) // 10 * 10


def _for_agent(history: MessageHistory, parts: Counter[str], fits: int) -> Advice:
    [(largest, _)], setup = parts.most_common(1), setup_of(history)
    budget = _budget(fits - parts[_DEFINITIONS] - parts[_PROMPT] - parts[_UNSEEN])
    if largest == _DEFINITIONS and setup in TAKES_MIDDLEWARE:
        return _searching_tools(history, _budget(fits - fits // 4 - parts[_PROMPT]))
    first = _FIRST_STEPS.get(largest, "")
    if budget < _LEAST_BUDGET:
        return Advice(f"{first} No cut of the history can make room, though a larger model can.".strip())
    text = (
        f"{first} Keep the messages within {budget:,} tokens, which is what the context has room for.".strip()
    )
    if largest.startswith(_ONE_RESULT) and setup in (*TAKES_MIDDLEWARE, "agno"):
        text = f"Send a long result as a preview, with a tool that reads the rest. {text}"
        return with_strategy(history, f"offload:{budget // 4}+compact:{budget}", text)
    return with_strategy(history, f"compact:{budget}", text)


def _searching_tools(history: MessageHistory, budget: int) -> Advice:
    imports = ["import statelab", "from langchain.agents.middleware import ToolSearchMiddleware"]
    names = 'names = [getattr(tool, "name", None) or tool.__name__ for tool in tools]'
    compact = f"statelab.middleware('compact:{max(budget, _LEAST_BUDGET)}')"
    middleware = f"middleware=[ToolSearchMiddleware(searchable_tools=names), {compact}]"
    text = f"{_ALWAYS_SENT} Let the model search for the tools that it needs, and bound the messages too."
    return Advice(text, rebuilt(setup_of(history), middleware, imports=imports, before=names))


def _for_summarizer(history: MessageHistory, fits: int) -> Advice:
    text = f"The summarizer can read about {fits:,} tokens at once, so summarize before the history is that long."
    return without_summarizer(history, max(_budget(fits), _LEAST_BUDGET), text)
