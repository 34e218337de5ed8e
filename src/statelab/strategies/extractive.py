"""An extractive summary: the sentences that say the most, within a budget."""

import re
from collections.abc import Callable, Iterable, Iterator

from .greedy import best_first
from .text import is_correction, is_question, sentences, values, words
from .tokens import o200k

SUMMARY_TOKENS = 250
# What the user said cannot be looked up again; what a tool returned can.
_WEIGHT = {"user": 3.0, "assistant": 1.0, "tool": 0.5}
_SOURCE_LABEL = re.compile(r"(user|assistant|tool): ")
_FIELD = re.compile(r"[a-z][\w ]*: .*[^.!?]")  # a `key: value` line, from a tool or an earlier summary


def _specificity(value: str) -> float:
    """An id says more than a name, and a name more than a small number."""
    if not any(map(str.isdigit, value)):
        return 0.8
    return 1.5 if len(value) >= 5 and value.replace(".", "").isdigit() == value.isdigit() else 0.4


def _with_sources(role: str, text: str) -> Iterator[tuple[str, str]]:
    """Each sentence with its source. An earlier summary's lines keep their labels. A tool's labels are ignored."""
    if role == "tool" or not _SOURCE_LABEL.match(text):
        yield from ((role, sentence) for sentence in sentences(text))
        return
    for line in text.splitlines():
        label = _SOURCE_LABEL.match(line)
        yield (label[1], line[label.end() :]) if label and role != "assistant" else (role, line)


def summarize(
    said: Iterable[tuple[str, str]],
    budget: int = SUMMARY_TOKENS,
    count: Callable[[str], int] = o200k,
    marked: bool = False,
) -> str:
    """Pick sentences from (role, text) pairs, and return them in order, one on a line.

    A sentence is worth the values and words that it adds to those picked, for its length.
    If `marked`, each line begins with its source.
    """
    weights: dict[str, float] = {}
    for role, text in said:
        pairs = _with_sources(role, text) if marked else ((role, each) for each in sentences(text))
        for source, sentence in pairs:
            if len(words(sentence)) < 2 or sentence.endswith(":"):  # a list's numbering, or a heading
                continue
            weight = _WEIGHT.get("tool" if _FIELD.fullmatch(sentence) else source, 1.0)
            boost = 0.4 if is_question(sentence) else 1.5 if is_correction(sentence) else 1.0
            if marked:
                sentence = f"{source}: {' '.join(sentence.split())}"
            weights[sentence] = max(weight * boost, weights.get(sentence, 0))
    lines = list(weights)
    content = [(set(values(line)), set(words(line)), count(line + "\n")) for line in lines]
    covered: set[str] = set()

    def worth(index: int) -> float:
        named, plain, size = content[index]
        if size > budget:
            return 0
        added = min(sum(map(_specificity, named - covered)), 2) + 0.1 * len(plain - covered)
        return weights[lines[index]] * added / (size + 20)

    picked: list[int] = []
    for index in best_first(range(len(lines)), worth):
        named, plain, size = content[index]
        if size <= budget:
            picked.append(index)
            covered |= named | plain
            budget -= size
    return "\n".join(lines[index] for index in sorted(picked))
