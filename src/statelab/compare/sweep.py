"""One conversation under many strategies, with every request kept so that it can be looked at."""

from dataclasses import dataclass
from typing import Any

from statelab.compare.bills import real_calls
from statelab.compare.replay import Case, Replay, Setup
from statelab.compare.rows import Pricing, row_of
from statelab.compare.untraced import untraced
from statelab.conversation import Conversation
from statelab.strategies.history import Strategy
from statelab.strategies.messages import Message
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import o200k


@dataclass(frozen=True)
class Trace:
    row: dict[str, Any]
    losses: list[dict[str, Any]]
    requests: dict[
        int, tuple[int, list[Message]]
    ]  # by turn: its first call's history length, and what was sent


class Sweep:
    def __init__(self, conversation: Conversation) -> None:
        self._case = Case(conversation, o200k)
        [self._priced] = Pricing().apply([conversation], [real_calls(self._case, o200k)])
        self._system = {id(message) for _, message in self._case.system}
        self._traces: dict[str, Trace] = {}
        self.turns = max((call.turn for call in self._case.calls), default=1)

    def trace(self, strategy: Strategy) -> Trace:
        if strategy.name not in self._traces:
            replay = Replay(self._case, strategy, Setup(o200k, Summarizer(o200k)))
            requests: dict[int, tuple[int, list[Message]]] = {}
            with untraced():
                for call, sent, _ in replay.calls():
                    requests.setdefault(
                        call.turn, (call.length, [m for m in sent if id(m) not in self._system])
                    )
                list(replay.questions())
            row = row_of(strategy.name, [(self._priced, replay.tally)])
            self._traces[strategy.name] = Trace(row, replay.tally.losses, requests)
        return self._traces[strategy.name]

    def request(self, trace: Trace, turn: int) -> tuple[list[Message], list[Message], set[int]]:
        """What was sent at a turn, what of the history was not, and the ids of what the strategy wrote itself."""
        length, sent = trace.requests.get(turn, (0, []))
        history, sent_ids = self._case.history[:length], set(map(id, sent))
        return sent, [m for m in history if id(m) not in sent_ids], sent_ids - set(map(id, history))
