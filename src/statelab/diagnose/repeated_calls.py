"""A tool call that the history holds twice."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from statelab.diagnose.advice import with_function
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory, answered_call
from statelab.run.model import Call, Item, State
from statelab.strategies.messages import calls_of

DUPLICATED_CALL = Fault("duplicated-tool-call", "error", "08_crashes_and_replay")

_RANDOM_ID = re.compile(
    r"(?=[^\W_]*\d)[^\W_]{9,}"
)  # some providers number the calls of each reply from the start
_MOST_LOOKED_AT = 50  # in a thread, because each is looked for in the whole request
_EACH_CALL_ONCE = """
    def each_call_once(entries):
        kept = []
        for entry in entries:
            if entry.get("tool_calls"):
                entry = {**entry, "tool_calls": each_call_once(entry["tool_calls"])}
            is_of_a_tool = any(entry.get(key) for key in ("tool_calls", "function", "call_id", "tool_call_id"))
            if not (is_of_a_tool and entry in kept):
                kept.append(entry)
        return kept
"""
_FIX = (
    "Find the two places that store it, such as a stream's handler and the code after the run, and keep one. "
    "For the threads that already have copies, send each call and result once."
)


class _Made(NamedTuple):
    id: str
    name: str
    arguments: str


def _calls_in(item: Item) -> list[_Made]:
    calls = calls_of(item.body) if item.kind == "dialogue" else ()
    return [
        _Made(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in calls
        if call["id"]
    ]


def duplicated_calls(history: MessageHistory) -> Iterator[Finding]:
    """Real transcripts reuse ids, so a copy must have the same tool and arguments too."""
    items = history.items
    present: Counter[_Made] = Counter()
    repeated: dict[_Made, tuple[int, Call | State]] = {}
    for index, holder, change in history.sent_changes:
        present.subtract(call for id_ in change.removed for call in _calls_in(items[id_]))
        present.update(
            added := [call for id_ in change.inserted + change.appended for call in _calls_in(items[id_])]
        )
        for call in (call for call in added if present[call] > 1):
            repeated.setdefault(call, (index, holder))
    ids_are_unique = len({call.id for call in present}) == len(present)
    for call, (index, holder) in islice(repeated.items(), _MOST_LOOKED_AT):
        request = [items[id_] for id_ in history.run.message_ids(holder)]
        first, second, *_ = (
            at for at, item in enumerate(request) for each in _calls_in(item) if each == call
        )
        stored, turn = (
            f"The call {quoted(call.id)} to {quoted(call.name)} is stored twice",
            history.steps[index].turn,
        )
        if call.id not in map(answered_call, request[first:second]):
            why = f"{stored}, with no result between the copies, so a provider refuses the request."
            yield Finding(DUPLICATED_CALL, turn, why, None, first, advice=_advice(history))
        elif ids_are_unique and _RANDOM_ID.search(call.id):
            why = f"{stored}, with its result between, so the model reads that the tool ran twice."
            yield Finding(DUPLICATED_CALL, turn, why, "warning", second, advice=_advice(history))


def _advice(history: MessageHistory) -> Advice:
    return with_function(history, "each_call_once", _EACH_CALL_ONCE, _FIX)
