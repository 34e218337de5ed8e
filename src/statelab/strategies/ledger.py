"""The labelled facts of the older messages, and then the newest."""

from functools import lru_cache
from typing import NamedTuple

from .facts import KEY, STATED, Fact, facts_in, kind_of
from .history import History, Memo, Tools, reach, reaching
from .messages import Message, calls_of, content_of, text_of
from .text import is_question, sentences, words
from .tokens import Tokenizer
from .windows import Chosen, newest

HEADING = "Facts from earlier:"
_LEDGER_SHARE = 0.6  # of the budget, at most; the newest messages get the rest
# What a user chose to say, or an assistant to act on, matters more than all that a tool happened to return.
_SPEAKER = {"user": 6.0, "assistant": 2.5, "tool": 1.0}
_ASKED = 8  # how much more a fact is worth when the latest request names its label
_RETIRED_KEPT = 100


class Entry(NamedTuple):
    label: str
    trust: int
    worth: float
    seen: int  # the last message that mentioned it
    by_user: bool
    by_tool: bool


def ledger(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    upto = reach(history, memo)
    entries = {value: Entry._make(rest) for value, rest in memo["facts"].items()} if upto else {}
    retired: list[str] = list(memo["retired"]) if upto else []
    for index in range(upto, len(history)):
        _take_in(history, index, entries, retired)
    # The memo is bounded too, at a few times what could be shown.
    priority = {value: _priority(value, entry, len(history)) for value, entry in entries.items()}
    ranked = sorted(entries, key=lambda value: -priority[value])[: 300 + budget // 8]
    entries = {value: entries[value] for value in ranked}
    memo = {**reaching(history, len(history)), "facts": entries, "retired": retired[-_RETIRED_KEPT:]}
    if history.tokens() <= budget:
        return history[:], memo, 0

    tail = newest(history, max(1, budget - int(budget * _LEDGER_SHARE)), tools.count)
    asked = _label_words(tools.query)
    if relevant := {value for value, entry in entries.items() if asked & _label_words(entry.label)}:
        ranked.sort(key=lambda value: -priority[value] * (_ASKED if value in relevant else 1))
        entries = {value: entries[value] for value in ranked}
    note = _written(entries, tail, budget - sum(tools.count(text_of(m)) for m in tail), tools.count)
    if not note:
        return newest(history, budget, tools.count), memo, 0
    # A short ledger leaves room for more messages.
    return (
        [{"role": "user", "content": note}, *newest(history, budget - tools.count(note), tools.count)],
        memo,
        0,
    )


def _take_in(history: History, index: int, entries: dict[str, Entry], retired: list[str]) -> None:
    message = history[index]
    role, question = message["role"], ""
    if index and {role, history[index - 1]["role"]} == {"user", "assistant"}:
        question = next(filter(is_question, reversed(sentences(content_of(history[index - 1])))), "")
    found = list(facts_in(content_of(message), role == "user", question))
    for call in calls_of(message):
        found += facts_in(call["function"]["arguments"])
    settled: set[str] = set()
    for fact in found:
        if (
            role == "user"
            and fact.value in retired
            and fact.value not in settled
            and (fact.trust == STATED or fact.corrects)
        ):
            retired.remove(fact.value)
        if any(_same(old, fact.value) for old in retired):
            continue
        if role == "user":
            fact = _supersede(fact, index, entries, retired)
            settled.update(retired)
        worth = fact.worth * _SPEAKER.get(role, 1.0)
        old = entries.get(fact.value, Entry(fact.label, fact.trust, 0, index, False, False))
        label, trust = (fact.label, fact.trust) if fact.trust > old.trust else (old.label, old.trust)
        by_user, by_tool = old.by_user or role == "user", old.by_tool or fact.trust == KEY
        entries[fact.value] = Entry(label, trust, max(worth, old.worth), index, by_user, by_tool)


@lru_cache(maxsize=8192)
def _label_words(label: str) -> frozenset[str]:
    return frozenset(words(label)) - {"id"}


def _same(retired: str, value: str) -> bool:
    return value == retired or (len(retired) >= 6 and retired in value and kind_of(retired) != "word")


def _supersede(fact: Fact, index: int, entries: dict[str, Entry], retired: list[str]) -> Fact:
    """Strike out what the user's new fact replaces, and give the fact that one's label."""
    label = _label_words(fact.label)
    earlier = [
        (value, e) for value, e in entries.items() if e.by_user and e.seen < index and value != fact.value
    ]
    same_label = [(value, e) for value, e in earlier if label and _label_words(e.label) == label]
    if (
        fact.trust == STATED and not fact.corrects
    ):  # with no word of a change, a second order is a second order
        rivals = [(v, e) for v, e in same_label if e.trust == STATED and not e.by_tool]
    elif fact.trust == STATED:
        related = ((v, e, _label_words(e.label)) for v, e in earlier if _shape(v) == _shape(fact.value))
        rivals = same_label or [(v, e) for v, e, old in related if old and (label <= old or old <= label)]
    elif (
        fact.corrects and fact.value not in entries and kind_of(fact.value) != "name"
    ):  # "Sorry, I meant A-2"
        recent = [(v, e) for v, e in earlier if index - e.seen <= 4]
        rivals = [(v, e) for v, e in same_label or recent if _shape(v) == _shape(fact.value)]
    else:
        rivals = []
    if not rivals:
        return fact
    value, entry = max(rivals, key=lambda rival: rival[1].seen)
    for stale in [other for other in entries if _same(value, other) and other not in fact.value]:
        del entries[stale]
    if fact.corrects and value not in fact.value:  # a tool or the assistant may repeat the old value
        retired.append(value)
    return fact if fact.trust > entry.trust else fact._replace(label=entry.label, trust=entry.trust)


def _shape(value: str) -> tuple[bool, bool, bool]:
    return any(map(str.isdigit, value)), any(map(str.isalpha, value)), "@" in value


def _priority(value: str, entry: Entry, now: int) -> float:
    """Worth for its length. It fades with age, but hardly at all if the user stated it."""
    fading = 0.1 if entry.trust == STATED else 0.5
    return float(entry.worth / (len(value) + 20) / (1 + (now - entry.seen) / 8) ** fading)


def _written(entries: dict[str, Entry], tail: list[Message], budget: int, count: Tokenizer) -> str:
    """A line for each label, with the best values that the newest messages do not already show."""
    visible = "\n".join(map(text_of, tail))
    chosen: list[str] = []
    labels: set[str] = set()
    # Counting four copies spares a rounding for every value. The true count is checked below.
    room = 4 * (budget - count(HEADING))
    for value, entry in entries.items():
        if room < 4:
            break
        if value not in visible:
            piece = f", {value}" if entry.label in labels else f"\n{entry.label}: {value}"
            if (cost := count(piece * 4)) <= room:
                room -= cost
                chosen.append(value)
                labels.add(entry.label)
    while chosen:
        lines: dict[str, list[str]] = {}
        for value in sorted(chosen, key=lambda value: entries[value].seen):
            lines.setdefault(entries[value].label, []).append(value)
        note = "\n".join([HEADING, *(f"{label}: {', '.join(values)}" for label, values in lines.items())])
        if (excess := count(note) - budget) <= 0:
            return note
        del chosen[-max(1, excess // 6) :]
    return ""
