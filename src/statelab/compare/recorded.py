"""Which of a conversation's facts the model could see at each turn of a run."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from heapq import nlargest

import pandas as pd

from statelab.compare.message_text import plain_text
from statelab.compare.probes import Need, Transcript, shows_on_one_line
from statelab.compare.scoring import Request
from statelab.conversation import Conversation
from statelab.database.secret_forms import PLACEHOLDER
from statelab.errors import StatelabError
from statelab.readers.recorded import read_run
from statelab.strategies.messages import Message

_COLUMNS = ["run", "thread_id", "fact", "turn", "visible", "needed", "kept"]
_MOST_FACTS = 12


def _facts(transcript: Transcript) -> dict[str, list[Need]]:
    """Each fact's name, and the times it is needed: the author's probes, or else the facts needed longest."""
    turns, needs = transcript.turns, [need for each in transcript.needs.values() for need in each]
    names = Counter(need.fact for need in needs)
    facts: dict[str, list[Need]] = defaultdict(list)
    for need in needs:
        apart = need.probe and names[need.fact] > 1
        facts[f"{need.fact} (turn {turns[need.position]})" if apart else need.fact].append(need)

    def carried(name: str) -> int:
        return facts[name][-1].position - facts[name][-1].holders[0]

    chosen = facts if transcript.conversation.probes else nlargest(_MOST_FACTS, facts, key=carried)
    return {
        name: facts[name] for name in sorted(chosen, key=lambda name: _given_at(transcript, facts[name][0]))
    }


def _given_at(transcript: Transcript, need: Need) -> int:
    """The first turn whose opening request could have the fact."""
    holders = (
        at for at in need.holders if not need.probe or shows_on_one_line(need.probe, transcript.texts[at])
    )
    first = next(holders)
    return min(
        transcript.turns[first] + (transcript.messages[first]["role"] != "user"),
        transcript.turns[need.position],
    )


def kept(conversation: Conversation, *runs: str) -> pd.DataFrame:
    """A row for each fact at each turn since it was given, for runs that played the conversation.

    `visible` and `kept` are scored as compare() scores them: in the request that `needed` the fact or, at
    other turns, in the first. The facts are the conversation's probes, or else the 12 carried furthest.
    """
    if not isinstance(conversation, Conversation) or not runs:
        raise StatelabError("kept() takes a conversation from statelab.load(), then the names of its runs.")
    transcript = Transcript(conversation)
    facts, turns = _facts(transcript), transcript.turns
    given = {name: _given_at(transcript, needs[0]) for name, needs in facts.items()}
    replies: dict[int, list[int]] = defaultdict(list)
    for position, message in enumerate(conversation.messages):
        replies[turns[position]] += [position] * (message["role"] == "assistant")
    rows = []
    for run in runs:
        for (thread, turn), sent in _requests(conversation, run).items():
            requests = [Request(transcript, messages) for messages in sent]
            for name, needs in ((name, needs) for name, needs in facts.items() if turn >= given[name]):
                now = [
                    (need, replies[turn].index(need.position))
                    for need in needs
                    if turns[need.position] == turn
                ]
                # At other turns, nothing has yet picked the value out from its rivals.
                asked = now or [(replace(needs[-1], links=()), 0)]
                scores = [requests[min(at, len(requests) - 1)].score(need) for need, at in asked]
                visible, is_kept = all(s.visible for s in scores), all(s.kept for s in scores)
                rows.append((run, thread, name, turn, visible, bool(now), is_kept))
    kinds = {"turn": int, "visible": bool, "needed": bool, "kept": bool}
    return pd.DataFrame(rows, columns=_COLUMNS).astype(kinds)


def _requests(conversation: Conversation, run: str) -> dict[tuple[str | None, int], list[list[Message]]]:
    """Each turn's requests. A message that the recorder redacted or reformatted is replaced by its original."""
    recorded = read_run(run)
    calls = [
        ((thread.id, step.turn), recorded.messages(step.agents_call))
        for thread in recorded.threads
        for step in thread.steps
        if step.agents_call
    ]
    distinct = {id(message): message for _, messages in calls for message in messages}
    texts = {key: plain_text(message) for key, message in distinct.items()}
    restore = _restorer(conversation, texts.values())
    originals = {"".join(plain_text(message).split()): message for message in conversation.messages}
    for key, text in texts.items():
        restored = restore(text)
        rewritten = (
            distinct[key] if restored == text else {"role": distinct[key]["role"], "content": restored}
        )
        distinct[key] = originals.get("".join(restored.split()), rewritten)
    found = defaultdict(list)
    for place, messages in calls:
        found[place].append([distinct[id(message)] for message in messages])
    return found


def _restorer(conversation: Conversation, recorded: Iterable[str]) -> Callable[[str], str]:
    """A function that puts back the values which the recorder redacted, as far as the conversation has them."""
    originals = [plain_text(message) for message in conversation.messages]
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
