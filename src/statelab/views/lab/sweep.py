"""One conversation under many strategies, with the request of every model call."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import compress, count
from operator import is_not
from typing import Any, NamedTuple

from statelab.compare.bills import real_calls
from statelab.compare.rows import Pricing, row_of
from statelab.compare.simulate import Case, Simulation
from statelab.compare.untraced import untraced
from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.language import translate
from statelab.strategies.history import Strategy, Tools
from statelab.strategies.messages import Message
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import o200k


class Miss(NamedTuple):
    """Something that a call needed, and that its request did not keep."""

    how: str  # "gone"; "unclear" if the value is there without its meaning; "rule" for the user's instruction
    fact: str


@dataclass(frozen=True)
class Trace:
    """What one strategy did. Calls are numbered from 0, through the whole conversation."""

    rows: dict[bool, dict[str, Any]]  # its row of compare(), with the bill with and without prefix caching
    tokens: list[int]  # of each call
    misses: dict[int, list[Miss]]  # by call
    # For each call, how many leading messages the last request had too, and the rest. This keeps memory linear.
    changes: list[tuple[int, list[Message]]]

    def request(self, number: int) -> list[Message]:
        sent: list[Message] = []
        for shared, rest in self.changes[: number + 1]:
            sent[shared:] = rest
        return sent


class Sweep:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self._case = conversation, Case(conversation, o200k)
        [priced] = Pricing().apply([conversation], [real_calls(self._case, o200k)])
        self._priced = {True: priced, False: priced._replace(fit=replace(priced.fit, hits=0))}
        self._results: dict[str, Trace | str] = {}
        self.calls_by_turn: dict[int, list[int]] = {}
        for number, call in enumerate(self._case.calls):
            self.calls_by_turn.setdefault(call.turn, []).append(number)

    def history(self, number: int) -> list[Message]:
        """All the messages before this call."""
        return self.conversation.messages[: self._case.calls[number].position]

    def trace(self, strategy: Strategy) -> Trace | str:
        """What the strategy did or, if it failed, a sentence that names it and says why."""
        if (name := strategy.name) not in self._results:
            try:
                self._results[name] = self._simulate(strategy)
            except NotImplementedError:
                self._results[name] = translate("{name} is not written yet, so it is left out.", name=name)
            except Exception as error:  # a user's middleware can raise anything
                kind = "" if isinstance(error, StatelabError) else f"{type(error).__name__}: "
                failed = translate("{name} failed, so it is left out.", name=name)
                self._results[name] = f"{failed} {kind}{error}"
        return self._results[name]

    def _simulate(self, strategy: Strategy) -> Trace:
        simulation = Simulation(self._case, strategy, Tools(o200k, Summarizer(o200k)))
        tally, changes, misses = simulation.tally, [], defaultdict(list)
        before: list[Message] = []
        losses_read = 0
        with untraced():
            for number, (_, sent, scores) in enumerate(simulation.calls()):
                differences = compress(count(), map(is_not, before, sent))
                shared = next(differences, min(len(before), len(sent)))
                changes.append((shared, sent[shared:]))
                visible = {need.fact for need, score in scores if score.visible}
                for loss in tally.losses[losses_read:]:
                    how = (
                        "rule" if loss["kind"] == "rule" else "unclear" if loss["fact"] in visible else "gone"
                    )
                    misses[number].append(Miss(how, loss["fact"]))
                before, losses_read = sent, len(tally.losses)
            list(simulation.questions())
        rows = {cached: row_of(strategy.name, [(priced, tally)]) for cached, priced in self._priced.items()}
        return Trace(rows, tally.sent, dict(misses), changes)
