"""Junk strategies that test the scorer. Each would fool a naive score, and must do worse than `trim` on ours."""

import re
from collections.abc import Callable, Iterable

from statelab.compare.message_text import plain_text, records_of
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.messages import Message, content_of
from statelab.strategies.windows import newest

Control = Callable[[History, Memo, Tools], Chosen]

_ID = re.compile(r"[\w./-]*\d[\w./-]*\w")
_NEGATION = re.compile(r"\b(?:not|never|no|nunca)\b |n['’]t\b", re.I)
_NEWEST_SHARE = 0.4


def _with_note(history: History, tools: Tools, budget: int, entries: Iterable[str], between: str) -> Chosen:
    """As many of the entries as fit in a note, and then the newest messages."""
    if history.fits(budget):
        return history[:], {}, 0
    start = history.cut_within(int(budget * _NEWEST_SHARE))
    room, chosen = budget - history.tokens(start), []
    for entry in dict.fromkeys(entries):
        if (room := room - tools.count(entry + between)) < 0:
            break
        chosen.append(entry)
    note: Message = {"role": "user", "content": between.join(sorted(chosen))}
    return [note, *history[start:]], {}, 0


def controls(budget: int) -> list[Control]:
    def bare_list(history: History, memo: Memo, tools: Tools) -> Chosen:
        """The words with a digit in them, and nothing to say what they are. It tests `kept`."""
        ids = (word for message in reversed(history) for word in _ID.findall(plain_text(message)))
        return _with_note(history, tools, budget, (word for word in ids if len(word) >= 4), " ")

    def shuffled_labels(history: History, memo: Memo, tools: Tools) -> Chosen:
        """Each id beside the key of another. It tests `kept` and `linked`."""
        records = (record for message in reversed(history) for record in records_of(message))
        fields = {
            value: key for r in records for key, value in r.fields if len(value) >= 4 and _ID.fullmatch(value)
        }
        keys = list(dict.fromkeys(fields.values()))
        wrong = dict(zip(keys, [*keys[1:], *keys[:1]] if len(keys) > 1 else ["other"], strict=False))
        lines = (f"{wrong[key]}: {value}" for value, key in fields.items())
        return _with_note(history, tools, budget, lines, "\n")

    def stripped_negations(history: History, memo: Memo, tools: Tools) -> Chosen:
        """What `trim` sends, with every "not" gone from the user's words. It tests `rules_kept`."""
        sent = newest(history, budget, tools.count)
        sent = [m | {"content": _NEGATION.sub("", content_of(m))} if m["role"] == "user" else m for m in sent]
        return sent, {}, 0

    return [bare_list, shuffled_labels, stripped_negations]
