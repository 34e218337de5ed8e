"""One conversation under many strategies, for the lab widget, which shows the request at each turn."""

from dataclasses import dataclass
from typing import Any

from statelab.compare.bills import real_calls
from statelab.compare.rows import Pricing, row_of
from statelab.compare.simulate import Case, Simulation
from statelab.compare.untraced import untraced
from statelab.conversation import Conversation
from statelab.strategies.history import Strategy, Tools
from statelab.strategies.messages import Message
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import o200k


@dataclass(frozen=True)
class Trace:
    """One strategy's row of the table, what it lost, and its requests."""

    row: dict[str, Any]
    losses: list[dict[str, Any]]
    # For the first call of each turn: the length of its history, and the messages sent.
    requests: dict[int, tuple[int, list[Message]]]


class Sweep:
    def __init__(self, conversation: Conversation) -> None:
        self._case = Case(conversation, o200k)
        [self._priced] = Pricing().apply([conversation], [real_calls(self._case, o200k)])
        self._system = {id(message) for _, message in self._case.system}
        self._traces: dict[str, Trace] = {}
        self.turns = max((call.turn for call in self._case.calls), default=1)

    def trace(self, strategy: Strategy) -> Trace:
        if strategy.name not in self._traces:
            simulation = Simulation(self._case, strategy, Tools(o200k, Summarizer(o200k)))
            requests: dict[int, tuple[int, list[Message]]] = {}
            with untraced():
                for call, sent, _ in simulation.calls():
                    shown = [message for message in sent if id(message) not in self._system]
                    requests.setdefault(call.turn, (call.length, shown))
                list(simulation.questions())
            row = row_of(strategy.name, [(self._priced, simulation.tally)])
            self._traces[strategy.name] = Trace(row, simulation.tally.losses, requests)
        return self._traces[strategy.name]

    def request(self, trace: Trace, turn: int) -> tuple[list[Message], list[Message], set[int]]:
        """The messages sent at a turn, those left out, and the id() of each that the strategy wrote or changed."""
        length, sent = trace.requests.get(turn, (0, []))
        history, sent_ids = self._case.history[:length], set(map(id, sent))
        return sent, [m for m in history if id(m) not in sent_ids], sent_ids - set(map(id, history))
