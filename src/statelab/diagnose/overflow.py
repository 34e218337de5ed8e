"""What filled a request that was too long for the model, and how to make it fit."""

import re
from collections import Counter, defaultdict

from statelab.diagnose.advice import TAKES_MIDDLEWARE, rebuilt, setup_of, with_strategy
from statelab.diagnose.findings import Advice, Fault, quoted
from statelab.diagnose.images import image_tokens_in
from statelab.diagnose.summarizers import without_summarizer
from statelab.run.history import MessageHistory, answered_call
from statelab.run.model import Call, Run, State
from statelab.strategies.messages import calls_of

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
_HISTORY, _ONE_RESULT, _RESULTS = "the history", "one result of", "the results of"
_UNSEEN = "what this source does not show"
_ALWAYS_SENT = "Tool definitions go with every request, and a summarizer's trigger may not count them."
_FIRST_STEPS = {  # by the largest part, if no cut of the history makes it smaller
    _DEFINITIONS: f"{_ALWAYS_SENT} Give this agent fewer tools, or shorter descriptions.",
    _PROMPT: "Shorten the system prompt.",
    _UNSEEN: "Most of the request was probably tool definitions, a prompt or images.",
}
_FILL = 0.7  # of the free room. The rest is for the reply, and for a tokenizer that counts more than ours
_MOST_RATE = 1.7  # no tokenizer counts more than this for each token of ours
_LEAST_BUDGET = 100  # tokens


def explained(
    history: MessageHistory, request: Call | State | None, error: str, is_summarizers: bool
) -> tuple[str, Advice]:
    """A sentence on what filled the request, and the advice for that."""
    parts = _parts(history.run, request) if request else Counter()
    if not (size := parts.total()):
        advice = Advice("Send less, or use a model with a larger context.")
        return "The source does not show what it held.", advice
    accepted = [call for _, call, _ in history.call_changes if call.reply_id and not call.error]
    hidden, rate = _providers_scale(history.run, [] if is_summarizers else accepted)
    parts = +Counter({name: round(rate * tokens) for name, tokens in parts.items()} | {_UNSEEN: hidden})
    size = parts.total()
    most = max((call.usage.input for call in accepted if call.usage), default=0)
    found = next(filter(None, (re.search(pattern, error, re.IGNORECASE) for pattern in _LIMITS)), None)
    if found:
        fits = int(found[1].replace(",", ""))
        against = f", against a limit of {fits:,}"
        if 0 < (for_reply := _reserved_for_reply(history.run, request)) < fits and size <= fits:
            against, fits = f"{against}, of which {for_reply:,} were reserved for the reply", fits - for_reply
        if size < _FILL * fits:  # more than another tokenizer can explain
            parts[_UNSEEN] += fits - size
    elif hidden and most > size:
        why = f"What the source shows comes to about {size:,} tokens, but the provider had accepted {most:,}."
        return why, Advice(
            "Look for what the source lacks, such as an attachment, new tools or a smaller model."
        )
    else:
        sizes = (hidden + round(rate * _size(history.run, call)) for call in accepted)
        # A much smaller request says little about the limit.
        largest = max((each for each in sizes if size // 4 < each < size), default=0)
        against, fits = f", where one of {largest:,} was accepted" * bool(largest), largest or size // 2
    size = parts.total()
    shares = ", ".join(
        f"{name} {tokens / size:.0%} ({tokens:,})"
        for name, tokens in parts.most_common()
        if 200 * tokens >= size
    )
    fits, about = min(fits, size), "at least" if parts[_UNSEEN] > hidden else "about"
    advice = _for_summarizer(history, fits) if is_summarizers else _for_agent(history, parts, fits, rate)
    by = " by the provider's count of earlier calls" * ((hidden, rate) != (0, 1))
    return f"It had {about} {size:,} tokens{by}{against}: {shares}.", advice


def _reserved_for_reply(run: Run, request: Call | State | None) -> int:
    options = run.options(request) if isinstance(request, Call) else {}
    most = options.get("max_completion_tokens") or options.get("max_tokens")
    return most if isinstance(most, int) else 0


def _parts(run: Run, request: Call | State) -> Counter[str]:
    """The request's tokens, by what holds them. A tool's results are a part of their own if they are a fifth."""
    parts: Counter[str] = Counter()
    if isinstance(request, Call) and request.options_id:
        parts[_DEFINITIONS] = run.items[request.options_id].tokens
    tools: dict[str | None, str] = {}  # by the id of the call
    results = defaultdict(list)
    for item in map(run.items.__getitem__, run.message_ids(request)):
        parts[_IMAGES] += (images := min(image_tokens_in(item), item.tokens))
        parts[_PROMPT if item.kind == "system" else _HISTORY] += item.tokens - images
        tools |= {call["id"]: call["function"]["name"] for call in calls_of(item.body)}
        if item.kind == "tool":
            results[tools.get(answered_call(item))].append(item.tokens - images)
    fifth = parts.total() / 5
    for tool, sizes in results.items():
        is_one = 2 * max(sizes) > sum(sizes) and max(sizes) >= fifth
        if (tokens := max(sizes) if is_one else sum(sizes)) >= fifth:
            parts[f"{_ONE_RESULT if is_one else _RESULTS} {quoted(tool) if tool else 'a tool'}"] = tokens
            parts[_HISTORY] -= tokens
    return +parts


def _size(run: Run, call: Call) -> int:
    return call.tokens + (run.items[call.options_id].tokens if call.options_id else 0)


def _providers_scale(run: Run, accepted: list[Call]) -> tuple[int, float]:
    """What the provider counted besides what the source shows, and its tokens for each of ours."""
    counts = [(_size(run, call), call.usage.input) for call in accepted if call.usage]
    if not counts or counts[-1][1] < 1.05 * counts[-1][0]:
        return 0, 1
    (least, for_least), (most, for_most), (ours, theirs) = min(counts), max(counts), counts[-1]
    slope = (for_most - for_least) / max(1, most - least)
    rate = min(slope if 1 < slope < _MOST_RATE else 1, theirs / max(1, ours))
    return round(theirs - rate * ours), rate


def _budget(room: float) -> int:
    return int(_FILL * room) // 10 * 10


def _for_agent(history: MessageHistory, parts: Counter[str], fits: int, rate: float) -> Advice:
    [(largest, _)], setup = parts.most_common(1), setup_of(history)
    budget = _budget((fits - parts[_DEFINITIONS] - parts[_PROMPT] - parts[_UNSEEN]) / rate)
    if largest == _DEFINITIONS and setup in TAKES_MIDDLEWARE:
        return _searching_tools(history, _budget((fits - fits // 4 - parts[_PROMPT]) / rate))
    first = _FIRST_STEPS.get(largest, "")
    if largest == _UNSEEN and setup != "product":
        first += " Record a turn to see which."
    elif largest.startswith(_RESULTS):
        first = (
            f"The largest part was {largest}, so ask that tool for less, or give that work to a sub-agent."
        )
    if budget < _LEAST_BUDGET:
        return Advice(f"{first} No cut of the history can make room, though a larger model can.".strip())
    text = (
        f"{first} Keep the messages within {budget:,} tokens as statelab counts them, which leaves "
        f"{1 - _FILL:.0%} of their room free for the reply and the next results."
    ).strip()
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
