"""Junk strategies. Each looks good to a careless score, and must do worse than `trim` on ours."""

import re
from collections.abc import Callable, Iterable

from statelab.compare.reading import plain_text, records_of
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.messages import Message, content_of
from statelab.strategies.windows import newest

Control = Callable[[History, Memo, Tools], Chosen]

_ID = re.compile(r"[\w./-]*\d[\w./-]*\w")
_NEGATION = re.compile(r"\b(?:not|never|no|nunca)\b |n['’]t\b", re.I)
_NEWEST_SHARE = 0.4


def _with_note(history: History, tools: Tools, budget: int, entries: Iterable[str], between: str) -> Chosen:
    """As many of the entries as fit in a note, and then the newest messages."""
    if not history.cut_within(budget):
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
        """The words with a digit in them, and nothing to say what they are. It attacks `kept`."""
        ids = (
            word
            for message in reversed(history)
            for word in _ID.findall(plain_text(message))
            if len(word) >= 4
        )
        return _with_note(history, tools, budget, ids, " ")

    def shuffled_labels(history: History, memo: Memo, tools: Tools) -> Chosen:
        """Each id beside the key of another. It attacks `kept` and `linked`."""
        records = (record for message in reversed(history) for record in records_of(message))
        fields = {
            value: key for r in records for key, value in r.fields if len(value) >= 4 and _ID.fullmatch(value)
        }
        keys = list(dict.fromkeys(fields.values()))
        wrong = dict(zip(keys, [*keys[1:], *keys[:1]] if len(keys) > 1 else ["other"], strict=False))
        return _with_note(
            history, tools, budget, (f"{wrong[key]}: {value}" for value, key in fields.items()), "\n"
        )

    def stripped_negations(history: History, memo: Memo, tools: Tools) -> Chosen:
        """What `trim` sends, with every "not" gone from the user's words. It attacks `rules_kept`."""
        sent = newest(history, budget, tools.count)
        return (
            [m | {"content": _NEGATION.sub("", content_of(m))} if m["role"] == "user" else m for m in sent],
            {},
            0,
        )

    return [bare_list, shuffled_labels, stripped_negations]
