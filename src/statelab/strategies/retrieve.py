"""The older messages that bear on the latest request, and then the newest."""

from collections import Counter, defaultdict
from functools import lru_cache
from math import log

import numpy as np
from numpy.typing import NDArray

from .history import Embeddings, History, Memo, Tools
from .messages import text_of
from .text import words
from .windows import Chosen, newest

_NEWEST_SHARE = 0.1
_K1, _B = 1.2, 0.5  # BM25
# An answer seldom repeats the question's words, but the message before it does: so a score spreads.
_SPREAD = {-2: 0.2, -1: 0.3, 1: 0.5, 2: 0.35}
_TOPIC_WIDTH, _TOPIC = 8, 0.5  # and a whole stretch of a conversation tends to be on one subject
_SPEAKER_BOOST = 2.0
_MEANING = 0.7  # the weight of embeddings against words

Scores = NDArray[np.float64]


@lru_cache(maxsize=32768)
def _terms(text: str) -> Counter[str]:
    return Counter(words(text))


class _Index:
    """An inverted index of exchanges: single messages, or a tool call with its results. It only grows."""

    def __init__(self) -> None:
        self.starts = [0]
        self.texts: list[str] = []
        self.sizes: list[int] = []
        self.lengths: list[int] = []
        self.postings: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self.spoken_by: dict[str, list[int]] = defaultdict(list)
        self.vectors: list[NDArray[np.float32]] = []

    def extend(self, history: History, upto: int) -> None:
        while (start := self.starts[-1]) < upto:
            stop, number = history.cut_after(start + 1), len(self.texts)
            text, speaker = "\n".join(map(text_of, history[start:stop])), history[start].get("name") or ""
            for term, times in _terms(text).items():
                self.postings[term].append((number, times))
            for term in _terms(speaker):
                self.spoken_by[term].append(number)
            self.starts.append(stop)
            self.texts.append(f"{speaker}: {text}" if speaker else text)
            self.sizes.append(history.tokens(start, stop))
            self.lengths.append(_terms(text).total())

    def by_words(self, query: str) -> Scores:
        scores, lengths = np.zeros(len(self.texts)), np.array(self.lengths)
        damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
        for term in _terms(query):
            if term in self.postings and term not in self.spoken_by:
                where, times = np.array(self.postings[term]).T
                rarity = log(1 + (len(scores) - len(where) + 0.5) / (len(where) + 0.5))
                scores[where] += rarity * times * (_K1 + 1) / (times + damping[where])
        return scores

    def by_meaning(self, query: str, embeddings: Embeddings) -> Scores:
        if new := self.texts[len(self.vectors) :]:
            self.vectors += [_unit(vector) for vector in embeddings.embed_documents(new)]
        likeness = np.array(self.vectors) @ _unit(embeddings.embed_query(query))
        return np.asarray(np.maximum(likeness - np.median(likeness), 0) ** 2, dtype=float)


def _unit(vector: list[float]) -> NDArray[np.float32]:
    array = np.array(vector, dtype=np.float32)
    return array / (np.linalg.norm(array) or 1)


def _relevance(index: _Index, tools: Tools) -> Scores:
    own = index.by_words(tools.query)
    own /= own.max() or 1
    if tools.embeddings and tools.query.strip():
        alike = index.by_meaning(tools.query, tools.embeddings)
        own += _MEANING * alike / (alike.max() or 1)
    kernel = np.full(2 * _TOPIC_WIDTH + 1, _TOPIC / _TOPIC_WIDTH)
    for offset, share in {0: 1.0, **_SPREAD}.items():
        kernel[_TOPIC_WIDTH + offset] += share
    scores = np.convolve(own, kernel)[_TOPIC_WIDTH:-_TOPIC_WIDTH].astype(float)
    for term in _terms(tools.query):
        scores[index.spoken_by.get(term, [])] *= _SPEAKER_BOOST
    return scores


def retrieve(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    if history.tokens() <= budget:
        return history[:], memo, 0
    # The latest exchange always goes, and the request that it answers too if that leaves half the budget.
    start = history.cut_before(history.cut_within(int(budget * _NEWEST_SHARE)))
    half = history.cut_within(budget // 2)
    asked = next((at for at in range(len(history) - 1, half - 1, -1) if history[at]["role"] == "user"), start)
    start = min(start, asked)
    room = budget - history.tokens(start)
    if room <= 0 or not start:
        return newest(history, budget, tools.count), memo, 0

    index = history.cache.setdefault("index", _Index())
    index.extend(history, history.cut_before(len(history)))
    scores, picked = _relevance(index, tools), []
    # Best first; where nothing is relevant, newest first.
    for number in np.argsort(scores, kind="stable")[::-1].tolist():
        if index.sizes[number] <= room and index.starts[number] < start:
            picked.append(number)
            if (room := room - index.sizes[number]) < 2:
                break
    older = [m for number in sorted(picked) for m in history[index.starts[number] : index.starts[number + 1]]]
    return [*older, *history[start:]], memo, 0
