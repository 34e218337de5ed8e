"""How a thread's state and requests change from step to step. Reading only the changes takes linear time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from statelab.database.deltas import Change
from statelab.run.model import Call, Item, Run, State, Thread

Holder = TypeVar("Holder", Call, State)
StateChange = tuple[int, State, Change]  # the step's index, its state, and how that differs from the last
CallChange = tuple[int, Call, Change]
Added = Iterator[tuple[int, str]]  # the index of a step, and the id of a message that is new at that step

NOT_CONVERSATION = ("field", "system", "summary")  # kinds of item that nobody said


def _changes(run: Run, holders: Iterable[Holder | None]) -> Iterator[tuple[int, Holder, Change]]:
    before = None
    for index, holder in enumerate(holders):
        if holder and holder is not before:
            yield index, holder, run.lists.change(before.id if before else None, holder.id)
            before = holder


def state_changes(run: Run, thread: Thread) -> list[StateChange]:
    return list(_changes(run, (step.state for step in thread.steps)))


def call_changes(run: Run, thread: Thread) -> list[CallChange]:
    """Of the agent's own calls."""
    return list(_changes(run, (step.agents_call for step in thread.steps)))


def running_totals(
    run: Run, holders: Iterable[Holder], key: Callable[[Item], str]
) -> Iterator[tuple[Holder, Counter[str]]]:
    """The tokens in each request or state, added up by a key of its items."""
    totals: Counter[str] = Counter()
    for _, holder, change in _changes(run, holders):
        for sign, ids in ((-1, change.removed), (1, change.inserted + change.appended)):
            for item in map(run.items.__getitem__, ids):
                totals[key(item)] += sign * item.tokens
        yield holder, +totals


def added_to_state(run: Run, thread: Thread, changes: list[StateChange]) -> Added:
    """The messages that each state adds after those of the last."""
    for index, state, change in changes:
        invocation, ids = thread.steps[index].invocation, change.appended
        # With no checkpointer, a thread can start again with the same words as last time.
        may_restart = not invocation.checkpointed and change.removed and state is invocation.states[0]
        if may_restart and all(message["role"] != "assistant" for message in run.messages(state)):
            ids = run.message_ids(state)
        yield from ((index, id_) for id_ in ids)


def added_to_requests(run: Run, thread: Thread, changes: list[CallChange]) -> Added:
    """With no state to go by: what each request adds after its last reply, and the reply that it got."""
    first = thread.steps[0].state
    known = run.message_ids(first) if first else []
    yield from ((0, id_) for id_ in known)
    started = bool(known)
    for index, call, change in changes:
        new = change.appended
        replies = [at + 1 for at, id_ in enumerate(new) if run.items[id_].role == "assistant"]
        yield from ((index, id_) for id_ in (new[replies[-1] :] if replies and started else new))
        started = True
        if call.reply_id:
            yield index + 1, call.reply_id
