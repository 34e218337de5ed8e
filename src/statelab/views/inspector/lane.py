"""One thread of one run as the inspector tells it: its curve, its events, and the trail of a value."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, takewhile

from statelab.run.forks import forks
from statelab.run.history import MessageHistory, ValueHistory
from statelab.run.model import MISSING, Run, Thread
from statelab.views.inspector.markup import label, long_text, text
from statelab.words import counted, serialized

_ENDINGS = {
    "unfinished": "It never ended: its process was killed, or is still running.",
    "abandoned": "It was abandoned.",
}


class Lane:
    def __init__(self, run: Run, thread: Thread) -> None:
        self.run, self.thread, self.steps, self.history = (
            run,
            thread,
            thread.steps,
            MessageHistory(run, thread),
        )
        self._forks = forks(thread)
        measured = list(takewhile(lambda each: not each.lacks("stored"), thread.invocations))
        sizes = (each.stored_bytes for each in measured)
        self._stored = dict(zip(measured, accumulate(sizes), strict=True))
        self.turns: dict[int, list[int]] = defaultdict(list)
        for index, step in enumerate(self.steps):
            self.turns[step.turn].append(index)
        self.calls = [index for index, step in enumerate(self.steps) if step.call]
        self.search, self.trail = "", ValueHistory(None, [], [])

    def _ends(self, index: int) -> bool:
        return (
            index + 1 == len(self.steps)
            or self.steps[index + 1].invocation is not self.steps[index].invocation
        )

    def events(self) -> Iterator[tuple[int, str]]:
        branching = {fork.other for fork in self._forks}
        for index, step in enumerate(self.steps):
            if step.call and step.call.purpose == "summary":
                yield index, "summary"
            if self._ends(index):
                if step.invocation.gaps:
                    yield index, "gap"
                if step.invocation in branching:
                    yield index, "fork"
                if (status := step.invocation.status) != "done":
                    yield index, "pause" if status == "interrupted" else "error"

    def matching(self, other: "Lane", index: int) -> int | None:
        """The step here that answers to the other's: the same turn and, if it is one, the same model call."""
        step = other.steps[index]
        mine, theirs = self.turns.get(step.turn), other.turns[step.turn]
        if mine and step.agents_call:
            theirs = [at for at in theirs if other.steps[at].agents_call]
            mine = [at for at in mine if self.steps[at].agents_call] or mine
        if not mine:
            return None
        return mine[-1] if index == theirs[-1] else mine[min(theirs.index(index), len(mine) - 1)]

    def heading(self, index: int) -> str:
        step = self.steps[index]
        invocation, node = step.invocation, step.state and step.state.next_node
        what = "the invocation's end" if self._ends(index) else "the invocation's start"
        if step.call:
            what = "a model call" + (
                f" by {text(step.call.node)}" if step.call.node not in (None, "model") else ""
            )
        elif node:
            what = f"before the node {text(node)}"
        kind = (
            {"resume": ", resumed", "update": ", updated by hand"}.get(invocation.kind, "")
            if step.state
            else ""
        )
        parts = [f"<b>Turn {step.turn:,}{kind}</b>", f"step {index + 1:,} of {len(self.steps):,}: {what}"]
        parts += [f"user {text(invocation.user_id)}"] if invocation.user_id is not None else []
        if invocation.checkpointed and invocation in self._stored:
            parts.append(f"{self._stored[invocation]:,} bytes stored by its end")
        return " · ".join(parts) + "".join(f"<div>{note}</div>" for note in self._notes(index))

    def _notes(self, index: int) -> Iterator[str]:
        invocation = self.steps[index].invocation
        for gap in invocation.gaps:
            yield label("gap", "removed") + f"The record lacks {MISSING[gap.missing]}. {text(gap.why)}"
        for fork in self._forks:
            how = "ran at the same time as" if fork.is_race else "went on from the same checkpoint as"
            if invocation is fork.lost:
                yield (label("fork") + f"It {how} turn {fork.other.turn:,}, and is not in the current state.")
            elif invocation is fork.other:
                yield label("fork") + f"It {how} turn {fork.lost.turn:,}, whose branch was left behind."
        if not self._ends(index):
            return
        if invocation.status == "interrupted":
            waiting = json.dumps(invocation.waiting or "a resume", ensure_ascii=False)
            yield label("paused", "pause") + "Waiting for " + long_text(waiting, self.search, 120)
        elif invocation.status != "done":
            why = _ENDINGS.get(invocation.status) or long_text(invocation.error or "", self.search)
            yield label("error", "removed") + why

    def follow(self, search: str) -> None:
        self.search, wanted = search, search.lower()
        items = self.run.items.items() if search else ()
        self._holders = {id_ for id_, item in items if item.kind != "options" and wanted in item.text.lower()}
        self.trail = self.history.follow(self._holders) if search else ValueHistory(None, [], [])

    def seen(self) -> list[tuple[int, int]]:
        """The stretches of steps in which the model's latest request held the value."""
        seen, losses = self.trail.seen, [at for at, _ in self.trail.losses]
        starts = [seen[place] for at in (-1, *losses) if (place := bisect_right(seen, at)) < len(seen)]
        return list(zip(starts, [*(at - 1 for at in losses), len(self.steps) - 1], strict=False))

    def verdict(self) -> str:
        """What became of the value searched for."""
        has_gaps = any(each.gaps for each in self.thread.invocations)
        return self._trail_told() + " The recording has gaps, which may hide more." * has_gaps

    def _trail_told(self) -> str:
        trail, value = self.trail, text(self.search, self.search)

        def place(index: int) -> str:
            return f"turn {self.steps[index].turn:,} (step {index + 1:,})"

        if not trail.seen:
            found = self._elsewhere()
            return f"The model never saw {value}" + (
                f". It is in {found}." if found else ", and it is not in this thread."
            )
        said = f"The model first saw {value} at {place(trail.seen[0])}"
        if not trail.losses:
            return f"{said}, and in every call since."
        (index, loss), again = trail.losses[0], len(trail.losses) - 1
        said += f", and <b>stopped seeing it at {place(index)}</b>: {text(loss.cause)}."
        said += (
            f" It came back, and was lost {counted(again, 'more time')}, last at {place(trail.losses[-1][0])}."
            if again
            else ""
        )
        return said + (" It is back in the last call." if trail.seen[-1] > trail.losses[-1][0] else "")

    def _elsewhere(self) -> str:
        wanted, invocations = self.search.lower(), self.thread.invocations
        changes = (change.inserted + change.appended for _, _, change in self.history.state_changes)
        places = {
            "the state": not all(map(self._holders.isdisjoint, changes)),
            "a reply": self.trail.first is not None and not self.steps[0].state,
            "the config": any(wanted in serialized(each.config or "").lower() for each in invocations),
            "the context": any(wanted in serialized(each.context or "").lower() for each in invocations),
            "the store": any(
                wanted in serialized(op[1:]).lower() for each in invocations for op in each.store_ops
            ),
        }
        return " and ".join(name for name, there in places.items() if there)
