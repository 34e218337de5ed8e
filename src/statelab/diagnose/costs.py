"""Faults of cost: a result that fills each request, and a missed cache."""

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from textwrap import indent

from statelab.diagnose.advice import TAKES_MIDDLEWARE, code, joined, rebuilt, setup_of, with_strategy
from statelab.diagnose.compacting import LARGE_RESULT, OFFLOAD, compact_spec, compacting
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item
from statelab.strategies.pairing import call_answered_at

OVERSIZED_RESULT = Fault("oversized-tool-result", "warning", "06_summarization")
UNSTABLE_PREFIX = Fault("unstable-prefix", "warning", "07_strategy_lab")

_CACHEABLE = 1024  # OpenAI caches no shorter prompt
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_RARE_CUTS = "Shorten the history in rare, large steps, in place of a window that moves at every turn."


def oversized_results(history: MessageHistory) -> Iterator[Finding]:
    items, steps = history.items, history.steps
    present: list[tuple[int, str]] = []  # the large results in the request, by size
    first_turn: dict[str, int] = {}
    first_call: dict[str, Call] = {}
    shares: dict[str, list[float]] = defaultdict(list)  # of each later request that the result was most of
    fills_last = None
    for index, call, change in history.call_changes:
        for id_ in (id_ for id_ in change.removed if id_ in first_turn):
            present.remove((items[id_].tokens, id_))
        for id_ in change.inserted + change.appended:
            if items[id_].kind == "tool" and items[id_].tokens >= LARGE_RESULT:
                first_turn.setdefault(id_, steps[index].turn)
                first_call.setdefault(id_, call)
                insort(present, (items[id_].tokens, id_))
        fills_last = present[-1][1] if present and 2 * present[-1][0] > call.tokens else None
        if fills_last and steps[index].turn > first_turn[fills_last]:
            shares[fills_last].append(items[fills_last].tokens / call.tokens)
    for id_, later in shares.items():
        if len(later) >= 2:
            position = history.run.message_ids(first_call[id_]).index(id_)
            tool = call_answered_at(history.run.messages(first_call[id_]), position)["name"]
            why = (
                f"{f'A result of {quoted(tool)}' if tool else 'A tool result'}, {quoted(items[id_].text, 40)}, has "
                f"{items[id_].tokens:,} tokens. It was sent again in {len(later):,} requests of later turns, and "
                f"was at least {min(later):.0%} of each."
            )
            severity = None if len(later) >= 10 or id_ == fills_last else "note"
            yield Finding(OVERSIZED_RESULT, first_turn[id_], why, severity, advice=_offloading(history))


def _offloading(history: MessageHistory) -> Advice:
    if setup_of(history) == "product":
        return Advice(
            "Ask for less at a time, such as a range of lines, and start a new session for a new task."
        )
    text = (
        "Have the tool return only what the model needs. Or send a preview of each large result, with a tool "
        "that reads the rest."
    )
    return with_strategy(history, OFFLOAD, text)


def unstable_prefix(history: MessageHistory) -> Iterator[Finding]:
    """A provider's cache serves only the start of a request, as far as that is the same as last time."""
    misses = _cache_misses(history)
    turns = sorted({step.turn for step in history.steps})
    late = [turn for turn in turns[len(turns) // 2 :] if turn in misses]
    if len(misses) < 3 or 4 * len(late) <= len(turns):
        return
    before, call, same = misses[late[-1]]
    old, new = history.run.message_ids(before), history.run.message_ids(call)
    cached = sum(history.items[id_].tokens for id_ in old[:same])
    if 2 * cached <= before.tokens:
        cause = _what_changed(history.items[old[same]], history.items[new[min(same, len(new) - 1)]])
        why = (
            f"{cause}. That happened in {len(misses):,} of {len(turns):,} turns. In the last, a cache could serve "
            f"at most {cached:,} of {call.tokens:,} tokens."
        )
        severity = None if call.tokens >= _CACHEABLE else "note"
        yield Finding(
            UNSTABLE_PREFIX, min(misses), why, severity, advice=_stable_start(history, old, new, same)
        )


def _cache_misses(history: MessageHistory) -> dict[int, tuple[Call, Call, int]]:
    """By turn: a request, the next one whose first half differs from it, and how many messages they share."""
    run, misses = history.run, {}
    openings: set[tuple[str, ...]] = set()
    for (_, before, _), (index, call, change) in pairwise(history.call_changes if run.has.requests else ()):
        opening = tuple(run.message_ids(before)[:2])
        openings |= {opening[:1], opening}
        # Agents that take turns each come back to a beginning of their own, which the cache still has.
        if change.prefix < 2 and tuple(run.message_ids(call)[: change.prefix + 1]) in openings:
            continue
        same_conversation = change.prefix + len(change.removed) < before.message_count or any(
            run.items[id_].role == "assistant" for id_ in change.appended
        )
        if change.removed and same_conversation and 2 * change.prefix < before.message_count:
            misses[history.steps[index].turn] = before, call, change.prefix
    return misses


def _what_changed(was: Item, now: Item) -> str:
    if not was.kind == now.kind == "system":
        return "The start of the history changes, as it does under a sliding window"
    same = commonprefix([was.text, now.text])  # noqa: RUF071
    word_before = same.rfind(" ", 0, max(0, len(same) - 15)) + 1
    start = max(word_before, len(same) - 35)
    return f"The system prompt changes, from {quoted(was.text[start:], 50)} to {quoted(now.text[start:], 50)}"


def _stable_start(history: MessageHistory, old: list[str], new: list[str], same: int) -> Advice:
    """Advice for a request that differs from the last after `same` messages. A prompt and a window may both move."""
    items, setup = history.items, setup_of(history)
    was, now = items[old[same]], items[new[min(same, len(new) - 1)]]
    if not was.kind == now.kind == "system":
        return compacting(history, _RARE_CUTS)
    slides = any(items[id_].kind != "system" for id_ in set(old) - set(new))
    text = (
        "Keep the start of each request the same: send the part of the prompt that changes after the history."
    )
    if setup == "agno":
        prompt = _agnos_prompt(was.text, now.text)
        return joined(prompt, compacting(history, _RARE_CUTS)) if slides and prompt.code else prompt
    if same or setup == "product":
        return Advice(text)
    firsts = (change.inserted + change.appended for _, _, change in history.call_changes if not change.prefix)
    prompts = [items[ids[0]].text for ids in firsts if ids and items[ids[0]].kind == "system"]
    head, tail = _stable_ends([was.text, now.text, *prompts])
    split = (
        f"start, stop = {head}, len(prompt) - {tail}  # only these characters changed in this run\n"
        "stable, changing = prompt[:start] + prompt[stop:], prompt[start:stop]"
    )
    if setup in TAKES_MIDDLEWARE:
        spec = compact_spec(history) if slides else None
        return Advice(f"{text} {_RARE_CUTS}" if slides else text, _moving_middleware(history, split, spec))
    converted = "messages = convert_to_openai_messages(messages)\n" * (setup == "graph")
    moved = code(
        "from langchain_core.messages import convert_to_openai_messages" * (setup == "graph"),
        f'{converted}prompt = messages[0]["content"]\n{split}',
        'request = [{"role": "system", "content": stable}] if stable else []\n'
        'request += [*messages[1:], {"role": "system", "content": changing}]',
    )
    advice = Advice(f"{text} Where you would send `messages`, with the prompt first, send `request`.", moved)
    if not slides:
        return advice
    shortened = f"import statelab\n\nrequest, _ = statelab.apply({compact_spec(history)!r}, request)"
    return joined(advice, Advice(f"{_RARE_CUTS} So keep the whole conversation in `messages`.", shortened))


def _stable_ends(prompts: list[str]) -> tuple[int, int]:
    """How many characters, in whole sentences, all the prompts share at their start and at their end."""
    start = commonprefix(prompts)  # noqa: RUF071
    head = max((match.end() for match in _SENTENCE_END.finditer(start)), default=0)
    end = commonprefix([prompt[head:][::-1] for prompt in prompts])[::-1]  # noqa: RUF071
    match = _SENTENCE_END.search(end)
    return head, len(end) - match.end() if match else 0


def _moving_middleware(history: MessageHistory, split: str, spec: str | None) -> str:
    source = (
        "@wrap_model_call\n"
        "def stable_start(request, handler):\n"
        "    prompt = request.system_prompt\n"
        f"{indent(split, '    ')}\n"
        "    system = SystemMessage(stable) if stable else None\n"
        "    messages = [*request.messages, SystemMessage(changing)]\n"
        "    return handler(request.override(system_message=system, messages=messages))"
    )
    imports = [
        "from langchain.agents.middleware import wrap_model_call",
        "from langchain_core.messages import SystemMessage",
        *(["import statelab"] if spec else []),
    ]
    source += (
        "\n\n# `middleware` is your own list, which writes the prompt."
        + " Take the window out of it." * bool(spec)
    )
    shortening = f"statelab.middleware({spec!r}), " if spec else ""
    return rebuilt(
        setup_of(history),
        f"middleware=[*middleware, {shortening}stable_start]",
        imports=imports,
        before=source,
    )


def _agnos_prompt(was: str, now: str) -> Advice:
    """Agno's own settings put the time and the session's summary in the prompt."""
    steps = []
    if _differ(r"The current time is .*", was, now):
        text = "Give the model the date without the time, so that the prompt changes once a day."
        steps.append(Advice(text, 'agent.datetime_format = "%Y-%m-%d"'))
    if _differ(r"(?s)<summary_of_previous_interactions>.*</summary_of_previous_interactions>", was, now):
        text = (
            "Turn off the session's summary, which is written again at the top of the prompt after every run."
        )
        source = """
            agent.enable_session_summaries = agent.add_session_summary_to_context = False
            agent.session_summary_manager = None
        """
        steps.append(Advice(text, code(source)))
    own = (
        "Keep the instructions the same at every run, and put what changes at the end of the user's message."
    )
    return (
        joined(*steps)
        if steps
        else Advice(f"{own} Your own code writes that part, so no setting can move it.")
    )


def _differ(pattern: str, was: str, now: str) -> bool:
    return re.findall(pattern, was) != re.findall(pattern, now)
