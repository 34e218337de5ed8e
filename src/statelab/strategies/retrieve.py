"""The `retrieve` strategy: the older messages that are most relevant to the query, and then the newest."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import pairwise
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .history import Chosen, Embeddings, History, Memo, Tools
from .messages import Message, Note, text_of
from .shortening import GAP
from .text import words
from .tokens import size_of
from .windows import least_for, newest

_NEWEST_SHARE = 0.1
_K1, _B = 1.2, 0.5  # BM25
# An answer seldom repeats the question's words, but the message before it does. So neighbours get a share of a score.
_SPREAD = {-2: 0.2, -1: 0.3, 1: 0.5, 2: 0.35}
_TOPIC_WIDTH, _TOPIC = (
    8,
    0.5,
)  # a smaller share spreads further, since nearby messages tend to share a subject
_SPEAKER_BOOST = 2.0
_EMBEDDINGS_WEIGHT = 0.7  # the weight of embeddings against words

# Indexes of the threads that this process served last, so that each call reads only the new messages.
_indexes: dict[Any, "_Index"] = {}
_THREADS_INDEXED = 64

Scores = NDArray[np.float64]


@lru_cache(maxsize=32768)
def _terms(text: str) -> Counter[str]:
    return Counter(words(text))


class _Index:
    """An inverted index of exchanges: single messages, or a tool call with its results. It only grows."""

    def __init__(self, embeddings: Embeddings | None) -> None:
        self.embeddings = embeddings  # held, so that no other object takes its id()
        self.starts = [0]
        self.texts: list[str] = []
        self.sizes = array("q")
        self.lengths = array("q")
        self.postings: dict[str, array[int]] = defaultdict(lambda: array("q"))  # exchange, count, exchange, …
        self.spoken_by: dict[str, list[int]] = defaultdict(list)
        self.user_before: list[int | None] = []  # for a tool call, the number of the user message before it
        self.digest = 0
        self._last_user: int | None = None
        self.vectors: list[NDArray[np.float32]] = []

    def extend(self, history: History, upto: int) -> None:
        while (start := self.starts[-1]) < upto:
            stop, number = history.cut_after(start + 1), len(self.texts)
            text, speaker = "\n".join(map(text_of, history[start:stop])), history[start].get("name") or ""
            for term, times in _terms(text).items():
                self.postings[term].extend((number, times))
            for term in _terms(speaker):
                self.spoken_by[term].append(number)
            self._last_user = number if history[start]["role"] == "user" else self._last_user
            self.user_before.append(self._last_user if stop > start + 1 else None)
            self.starts.append(stop)
            self.texts.append(f"{speaker}: {text}" if speaker else text)
            self.sizes.append(history.tokens(start, stop))
            self.lengths.append(_terms(text).total())
        self.digest = history.log.digest(self.starts[-1])

    def by_words(self, query: str) -> Scores:
        scores, lengths = np.zeros(len(self.texts)), np.array(self.lengths)
        length_norm = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
        for term in _terms(query):
            if term in self.postings and term not in self.spoken_by:
                where, times = np.array(self.postings[term]).reshape(-1, 2).T
                idf = log(1 + (len(scores) - len(where) + 0.5) / (len(where) + 0.5))
                scores[where] += idf * times * (_K1 + 1) / (times + length_norm[where])
        return scores

    def by_meaning(self, query: str, embeddings: Embeddings) -> Scores:
        if new := self.texts[len(self.vectors) :]:
            self.vectors += [_unit(vector) for vector in embeddings.embed_documents(new)]
        similarity = np.array(self.vectors) @ _unit(embeddings.embed_query(query))
        return np.asarray(np.maximum(similarity - np.median(similarity), 0) ** 2, dtype=float)


def _unit(vector: list[float]) -> NDArray[np.float32]:
    array = np.array(vector, dtype=np.float32)
    return array / (np.linalg.norm(array) or 1)


def _relevance(index: _Index, tools: Tools) -> Scores:
    own = index.by_words(tools.query)
    own /= own.max() or 1
    if tools.embeddings and tools.query.strip():
        alike = index.by_meaning(tools.query, tools.embeddings)
        own += _EMBEDDINGS_WEIGHT * alike / (alike.max() or 1)
    kernel = np.full(2 * _TOPIC_WIDTH + 1, _TOPIC / _TOPIC_WIDTH)
    for offset, share in {0: 1.0, **_SPREAD}.items():
        kernel[_TOPIC_WIDTH + offset] += share
    scores = np.convolve(own, kernel)[_TOPIC_WIDTH:-_TOPIC_WIDTH].astype(float)
    for term in _terms(tools.query):
        scores[index.spoken_by.get(term, [])] *= _SPEAKER_BOOST
    return scores


def _picked(index: _Index, scores: Scores, before: int, room: int, sent: set[int]) -> set[int]:
    """The best exchanges that fit, the newest first among equals. A tool call needs the user message before it."""
    sizes, picked = np.array(index.sizes), set[int]()
    order = np.argsort(scores, kind="stable")[::-1]
    order = order[order < bisect_left(index.starts, before)]
    while len(order := order[sizes[order] <= room]):
        for number in order[:64].tolist():
            needed = (
                {each for each in (number, index.user_before[number]) if each is not None} - picked - sent
            )
            is_call = index.starts[number + 1] > index.starts[number] + 1
            if is_call and index.user_before[number] is None:  # a request must not begin with a tool call
                continue
            if (size := sum(index.sizes[each] for each in needed)) <= room:
                picked |= needed
                room -= size
        order = order[64:]
    return picked


def retrieve(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    if history.fits(budget):
        return history[:], {}, 0
    # The latest exchange is always sent. So is everything since the user's message, if it fits half the budget.
    latest_user, last = history.last_user(), history.last_exchange()
    since_user = (
        history.tokens(latest_user)
        if latest_user is not None and history.cut_within(budget // 2) <= latest_user
        else 0
    )
    least = least_for(history) + (0 if since_user else history.tokens(last))
    wanted = max(int(budget * _NEWEST_SHARE), since_user, least)
    tail = newest(history, min(budget, wanted), tools.count)
    positions = [position for message in tail if (position := history.log.position_of(message)) is not None]
    if (room := budget - size_of(tail, tools.count) - tools.count(GAP)) <= 0 or not last:
        return tail, {}, 0

    key = history.log.checksum(0, 1), tools.count, id(tools.embeddings)
    index = _indexes.pop(key, None)  # taken out while in use, so that concurrent calls do not share it
    if not (index and index.starts[-1] <= last and index.digest == history.log.digest(index.starts[-1])):
        index = _Index(tools.embeddings)
    index.extend(history, last)
    gap = next((after for at, after in pairwise(positions) if after > at + 1), positions[0])
    picked = _picked(index, _relevance(index, tools), gap, room, {bisect_left(index.starts, positions[0])})
    older = {
        at: history[at] for number in picked for at in range(index.starts[number], index.starts[number + 1])
    }
    _indexes[key] = index
    for stale in list(_indexes)[:-_THREADS_INDEXED]:
        _indexes.pop(stale, None)
    sent = older | dict(zip(positions, tail, strict=True))
    # Some providers refuse a request that does not begin with a user message.
    opening: list[Message] = [] if sent[min(sent)]["role"] == "user" else [Note(GAP)]
    return [*opening, *(sent[at] for at in sorted(sent))], {}, 0
