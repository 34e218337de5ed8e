"""Making a message shorter, without losing what else it carries."""

import json
from collections.abc import Callable
from typing import Any

from .messages import Edited, Message, calls_of, content_of
from .text import is_question, parsed, rules_in, split_sentences
from .tokens import Tokenizer, message_tokens, shorten, size_of

GAP = "[…]"


def is_signed_thinking(part: object) -> bool:
    """Whether this is a thinking block of Claude's, which is valid only after the messages that it followed."""
    if not isinstance(part, dict):
        return False
    inner = part.get("value") if part.get("type") == "non_standard" else part
    kind = inner.get("type") if isinstance(inner, dict) else None
    return kind in ("thinking", "redacted_thinking") or (
        kind == "reasoning" and "signature" in part.get("extras", ())
    )


def without_thinking(message: Message) -> Message:
    parts = message.get("content")
    if not (isinstance(parts, list) and any(map(is_signed_thinking, parts))):
        return message
    return Edited(message, content=[part for part in parts if not is_signed_thinking(part)])


def with_text(message: Message, text: str, other_parts: bool = True) -> Edited:
    """The message with this text. Its last text part keeps its place and its settings, such as `cache_control`."""
    parts = message.get("content")
    if not isinstance(parts, list):
        return Edited(message, content=text)
    texts = [
        at for at, part in enumerate(parts) if isinstance(part, str) or isinstance(part.get("text"), str)
    ]
    settings = {key: value for at in texts if isinstance(parts[at], dict) for key, value in parts[at].items()}
    new, last = [{"type": "text", **settings, "text": text}] if text else [], texts[-1] if texts else 0
    others = [(at, part) for at, part in enumerate(parts) if other_parts and at not in texts]
    before, after = [p for at, p in others if at < last], [p for at, p in others if at >= last]
    return Edited(message, content=[*before, *new, *after])


def attached_tokens(message: Message, count: Tokenizer) -> int:
    """The tokens in the parts that cannot be shortened: images, files and the like."""
    return message_tokens({**with_text(message, ""), "tool_calls": None}, count)


def whole_sentences(
    text: str, budget: int, count: Tokenizer, rank: Callable[[int, str], Any] | None = None
) -> str:
    """The sentences that fit, in order, with a mark at each gap. `rank` says which go in first."""
    sentences = split_sentences(text)
    order = sorted(range(len(sentences)), key=lambda at: rank(at, sentences[at]) if rank else at)
    chosen, room = [], budget - count(GAP)
    for at in order:
        if room > 0 and len(sentences[at]) < 16 * room and (size := count(f"{sentences[at]}\n")) <= room:
            chosen.append(at)
            room -= size
    while chosen:
        kept = set(chosen)
        marked = [
            each if at in kept else GAP
            for at, each in enumerate(sentences)
            if at in kept or not at or at - 1 in kept
        ]
        if (excess := count(short := "\n".join(marked)) - budget) <= 0:
            return short
        del chosen[-max(1, excess // 20) :]
    return ""


def shortened_request(message: Message, budget: int, count: Tokenizer, cut_sentences: bool = True) -> Message:
    """A user's message within the budget: whole sentences, first its rules and questions, then from both ends.

    Its images stay even if they pass the budget. If no sentence fits, its beginning is sent, ending in "…".
    """
    text, attached = content_of(message), attached_tokens(message, count)
    room = budget - attached if attached < budget else budget
    if count(text) <= room:
        return message
    rules, last = set(rules_in(text)), len(split_sentences(text)) - 1

    def rank(at: int, sentence: str) -> tuple[bool, int]:
        return not (sentence in rules or is_question(sentence)), min(at, last - at)

    cut = shorten(text, room, count) if cut_sentences else ""
    return with_text(message, whole_sentences(text, room, count, rank) or cut or "…")


def shortened_exchange(exchange: list[Message], budget: int, count: Tokenizer) -> list[Message]:
    """A reply and its results within the budget, longest shortened first. [] if not even the calls' names fit."""
    if size_of(exchange, count) <= budget:
        return exchange
    reply = without_thinking(exchange[0])
    for longest in (None, 200, 40, 0) if calls_of(reply) else (None,):
        trial = [reply if longest is None else _with_short_arguments(reply, longest), *exchange[1:]]
        sizes = [count(content_of(message)) for message in trial]
        attached = sum(attached_tokens(message, count) for message in trial)
        calls = message_tokens({"tool_calls": calls_of(trial[0])}, count)
        limit = budget + attached if attached + calls >= budget and attached else budget
        room = limit - calls - attached
        if longest != 0 and calls > budget // 2:  # shorten the arguments more: the results matter more
            continue
        while room >= len(trial):
            cap = _fair_share(sizes, room)
            cut = [
                message
                if size <= cap
                else with_text(message, shorten(content_of(message), cap, count) or "…")
                for message, size in zip(trial, sizes, strict=True)
            ]
            if (excess := size_of(cut, count) - limit) <= 0:
                return cut
            room -= excess  # tokens can merge differently where content meets a call
    return []


def _with_short_arguments(reply: Message, longest: int) -> Message:
    def short(arguments: str) -> str:
        if not (longest and isinstance(given := parsed(arguments), dict)):
            return "{}"
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
        cut = {
            key: given[key] if len(text) <= longest else text[:longest] + "…" for key, text in texts.items()
        }
        return json.dumps(cut, ensure_ascii=False)

    calls = [
        {**c, "function": {**c["function"], "arguments": short(c["function"]["arguments"])}}
        for c in calls_of(reply)
    ]
    return Edited(reply, tool_calls=calls)


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest cap on each size that keeps their sum within the room."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes)
