"""Which of a conversation's facts the model could see at each turn of a run."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from statelab.conversation.messages import Conversation, text_of
from statelab.conversation.probes import probes_of, turn_numbers
from statelab.errors import StatelabError
from statelab.store.queries import is_agents, replayed
from statelab.store.secret_forms import PLACEHOLDER

_COLUMNS = ["run", "thread_id", "fact", "turn", "visible", "needed"]


def kept(conversation: Conversation, *runs: str) -> pd.DataFrame:
    """A row for each fact at each turn since it was given, for runs that played the conversation.

    `visible`: its words are on one line of the turn's first request. `needed`: it is asked for at this turn.
    The facts are the conversation's probes or, if it has none, values that it uses again in a later turn.
    """
    if not isinstance(conversation, Conversation) or not runs:
        raise StatelabError("kept() takes a conversation from statelab.load(), then the names of its runs.")
    probes, turns = probes_of(conversation), turn_numbers(conversation.messages)
    given: dict[int, int] = {}
    for message, turn in zip(conversation.messages, turns, strict=True):
        for number, probe in enumerate(probes):
            if number not in given and probe.visible_in(text_of(message)):
                given[number] = turn + (message["role"] in ("assistant", "tool"))
    names = [probe.name for probe in probes]
    names = [f"{p.name} (turn {p.turn})" if names.count(p.name) > 1 else p.name for p in probes]
    rows = []
    for run in runs:
        shown: dict[int, set[int]] = {}  # by message: most of them are sent again and again
        seen = set()
        calls = list(replayed(run))
        restore = _restorer(
            conversation, {id(m): text_of(m) for _, messages in calls for m in messages}.values()
        )
        for call, messages in calls:
            if not is_agents(call) or (place := (call["thread_id"], call["turn"])) in seen:
                continue
            seen.add(place)
            for message in (message for message in messages if id(message) not in shown):
                text = restore(text_of(message))
                shown[id(message)] = {n for n, probe in enumerate(probes) if probe.visible_in(text)}
            visible = set[int]().union(*(shown[id(message)] for message in messages))
            rows += [
                (run, call["thread_id"], names[n], call["turn"], n in visible, call["turn"] == probes[n].turn)
                for n in sorted(range(len(probes)), key=lambda n: given.get(n, probes[n].turn))
                if call["turn"] >= given.get(n, probes[n].turn)
            ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"turn": int, "visible": bool, "needed": bool})


def _restorer(conversation: Conversation, recorded: Iterable[str]) -> Callable[[str], str]:
    """A function that puts back the values which the recorder redacted, as far as the conversation has them."""
    originals = [text_of(message) for message in conversation.messages]
    values: dict[str, str] = {}
    for text in recorded:
        if set(found := PLACEHOLDER.findall(text)) - values.keys():
            # Redacted JSON is written again, perhaps with other spaces.
            first, *rest = (r"\s*".join(map(re.escape, part.split())) for part in PLACEHOLDER.split(text))
            rest[-1] += r"\Z"
            pattern = re.compile(first + "".join(rf"\s*(?>(.+?)\s*{part})" for part in rest), re.S)
            if match := next(filter(None, map(pattern.match, originals)), None):
                values |= zip(found, match.groups(), strict=True)
    return lambda text: PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), text)
