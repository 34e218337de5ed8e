"""Values that were needed after they had left the request: by a tool call, or by what the user asked."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from heapq import nlargest
from itertools import chain

from statelab.compare.probes import Need, Transcript
from statelab.compare.reading import is_visible, plain_text
from statelab.compare.scoring import Request
from statelab.conversation import Conversation
from statelab.diagnose.findings import Finding, shown
from statelab.endpoint.offline.meaning import FIND, asks, meaning, wants
from statelab.endpoint.offline.recall import Statement, recall, statements
from statelab.run.history import Fates
from statelab.run.model import Item, Row
from statelab.strategies.messages import calls_of
from statelab.strategies.text import fold, sentences, values

_OWN = re.compile(r"\b(?:my|mi) (\w+)")
_WORD = re.compile(r"[^\W\d_]{2,}")
_LOOKED_AT = 20  # for each word of a question, the newest messages that have it
_READ = 3  # of those, the ones that share most of its words


class _Earlier:
    """What users and tools have said so far, indexed by word as far as has been needed."""

    def __init__(self, fates: Fates) -> None:
        self._fates, self._read = fates, 0
        self._places: dict[str, list[int]] = defaultdict(list)
        self._words: dict[int, set[str]] = {}
        self._statements: dict[int, list[Statement]] = {}

    def _item(self, place: int) -> Item:
        return self._fates.story.items[self._fates.said[place]]

    def answering(self, question: str, upto: int) -> tuple[Statement, str] | None:
        """The statement that the offline model would quote, and its message's id."""
        for place in range(self._read, upto):
            if self._item(place).role != "assistant":
                self._words[place] = _words(self._item(place))
                for word in self._words[place]:
                    self._places[word].append(place)
        self._read = max(self._read, upto)
        asked = set(meaning(question)) - {FIND}
        near = {place for word in asked for place in self._places.get(word, [])[-_LOOKED_AT:]}
        known: list[tuple[Statement, int]] = []
        ranked = nlargest(_READ, ((len(asked & self._words[place]), place) for place in near))
        for place in sorted(place for shared, place in ranked if 2 * shared >= len(asked)):
            if place not in self._statements:
                self._statements[place] = _with_values(self._item(place))
            known += [(s, place) for s in self._statements[place] if asked & s.words]
        best = recall(question, [statement for statement, _ in known])
        return next(((s, self._fates.said[place]) for s, place in reversed(known) if s is best), None)


def _words(item: Item) -> set[str]:
    """Tool results are long and repeat their words, so they are read a word at a time, which is cached."""
    parts = set(_WORD.findall(item.text)) if item.kind == "tool" else [item.text]
    return {word for part in (*parts, "number") for word in meaning(part)}


def _with_values(item: Item) -> list[Statement]:
    if item.kind != "tool":
        return [statement for statement in statements([item.body]) if values(statement.text)]
    return [statement for sentence in sentences(item.text) if (statement := _reported(sentence))]


@lru_cache(maxsize=16384)
def _reported(sentence: str) -> Statement | None:
    return next(iter(statements([{"role": "tool", "content": sentence}])), None) if values(sentence) else None


class _ValuesUsed:
    """The values that tool calls took from the thread, found and scored as compare() does it."""

    def __init__(self, fates: Fates) -> None:
        self._fates, self._items = fates, fates.story.items

    @cached_property
    def _transcript(self) -> Transcript:
        return Transcript(Conversation("", [self._items[id_].body for id_ in self._fates.said]))

    @cached_property
    def _needs(self) -> dict[int, list[Need]]:
        needs = defaultdict(list)
        for need in self._transcript.value_needs:
            needs[need.position].append(need)
        return needs

    @cached_property
    def _request(self) -> Request:
        return Request(self._transcript)

    def at(self, said: int, reply_id: str | None) -> list[Need]:
        """Those of a reply that came after `said` messages."""
        if not (reply_id and calls_of(self._items[reply_id].body)):
            return []
        after = self._fates.said[said : said + 50]
        return self._needs.get(said + after.index(reply_id), []) if reply_id in after else []

    def loss(self, need: Need, index: int, call: Row) -> str | None:
        """Why the request at this step did not keep the value, if it did not."""
        ids = self._fates.story.messages(call)
        self._request.change_to([self._items[id_].body for id_ in ids])
        if (score := self._request.score(need)).kept:
            return None
        given = [call["options_id"], *(id_ for id_ in ids if self._items[id_].kind == "system")]
        if any(
            is_visible(need.fact, self._items[id_].text) for id_ in given
        ):  # in the prompt, or a tool's enum
            return None
        lack = "was no longer in the request"
        if score.visible:
            lack = f"stood in the request with nothing to say {'which one' if need.links else 'what'} it was"
        gone = [id_ for at in need.holders if (id_ := self._fates.said[at]) not in ids]
        cause = f": {self._fates.why_gone(gone[-1], index).cause}" if gone else ""
        return f"A tool call took a value from earlier in the conversation, but {shown(need.fact)} {lack}{cause}."


def lost_facts(fates: Fates) -> Iterator[Finding]:
    story, items, earlier = fates.story, fates.story.items, _Earlier(fates)
    reported: set[str] = set()
    incomplete, values_used = False, _ValuesUsed(fates)
    turns: dict[int, list[Row]] = defaultdict(list)
    for index, call, _ in fates.call_changes:
        turns[fates.thread.steps[index].turn].append(call)
    for index, call, change in fates.call_changes:
        said = fates.said_before(index)
        incomplete = incomplete or any(items[id_].kind != "system" for id_ in change.removed)
        if not incomplete and call["messages"] >= len(said):
            continue
        request, turn = story.messages(call), fates.thread.steps[index].turn
        for need in values_used.at(len(said), call["reply_id"]):
            if need.fact not in reported and (why := values_used.loss(need, index, call)):
                reported.add(need.fact)
                yield Finding("lost-fact", turn, why)
        for options, holder, asking in _asked_for(fates, earlier, said, request):
            # Any call of the turn may answer the user: this one may be a router's, or about to look it up.
            requests = chain([request], map(story.messages, turns[turn]))
            had = (_holder(fates, ids, value) for ids in requests for value in options)
            if reported.isdisjoint(options) and not any(had):
                offered = call["options_id"] and options[0] in items[call["options_id"]].text  # a tool's enum
                if not offered:
                    reported.update(options)
                    cause = fates.why_gone(holder, index).cause
                    why = f"{asking}, but {shown(options[0])} was no longer in the request: {cause}."
                    yield Finding("lost-fact", turn, why)


def _holder(fates: Fates, ids: list[str], value: str) -> str | None:
    items = fates.story.items
    return next(
        (
            id_
            for id_ in reversed(ids)
            if value in items[id_].text and is_visible(value, plain_text(items[id_].body))
        ),
        None,
    )


def _asked_for(
    fates: Fates, earlier: _Earlier, said: list[str], request: list[str]
) -> Iterator[tuple[list[str], str, str]]:
    """(the values of which any would do, the message that gave them, what needed them)"""
    items = fates.story.items
    if not request or (last := items[request[-1]]).role != "user":
        return
    for sentence in (sentence for sentence in sentences(last.text) if asks(sentence) or wants(sentence)):
        own = [] if values(sentence) else _OWN.findall(fold(sentence))  # "Please refund my order."
        for question in [sentence, *own]:
            found = earlier.answering(question, len(said) - 1)
            if found and (question is sentence or found[0].subject >= set(meaning(question))):
                if options := [value for value in values(found[0].text) if value not in sentence]:
                    yield options, found[1], f"The user said {shown(sentence)}"
                break
