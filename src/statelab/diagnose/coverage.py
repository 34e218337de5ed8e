"""What a diagnosis could examine, and what it could not. "No findings" means nothing without this."""

from collections import defaultdict
from collections.abc import Iterator

from statelab.diagnose.findings import Fault, Finding
from statelab.run.history import MessageHistory
from statelab.run.model import MISSING, Run
from statelab.words import counted

RECORDING_GAP = Fault(
    "recording-gap",
    "warning",
    "05_state_growth",
    "Remove the cause and record again. Until then these turns' figures are unknown, and a fault in them "
    "may be missed. If the provider held the missing part, record the conversation from its first turn.",
)
NOT_EXAMINED = Fault(
    "not-examined",
    "warning",
    "05_state_growth",
    "Invoke the agent that record() returned. If it calls a model without LangChain or Agno, point that "
    "client at statelab.endpoint(record=...).",
)


def recording_gaps(history: MessageHistory) -> Iterator[Finding]:
    """One finding for each cause, because a broken recorder fails in the same way at every turn."""
    turns_by_cause, missing_by_cause = defaultdict(set), defaultdict(set)
    for invocation in history.thread.invocations:
        for gap in invocation.gaps:
            turns_by_cause[gap.why].add(invocation.turn)
            missing_by_cause[gap.why].add(gap.missing)
    for why, turns in turns_by_cause.items():
        lacks = ", ".join(words for part, words in MISSING.items() if part in missing_by_cause[why])
        when = f"{len(turns):,} turns, up to turn {max(turns):,}" if len(turns) > 1 else "this turn"
        yield Finding(RECORDING_GAP, min(turns), f"The record lacks {lacks} in {when}. {why}")


def nothing_to_examine(run: Run) -> Iterator[Finding]:
    if not run.threads:
        yield Finding(NOT_EXAMINED, None, "Nothing has been recorded in this run.")
    elif not any(each.calls or any(s.message_count for s in each.states) for each in run.invocations()):
        why = "The run has no model call, and no field of its state holds a list of messages."
        yield Finding(NOT_EXAMINED, None, why)


def scope(run: Run) -> str:
    """A sentence on what was examined, and one on what could not be."""
    invocations = list(run.invocations())
    if not run.has.requests:
        messages = sum(thread.invocations[-1].calls[-1].message_count for thread in run.threads)
        return (
            f"Examined {counted(messages, 'message')} in {counted(len(run.threads), 'conversation')}. "
            "Not examined: real requests, state, storage and users, which a transcript does not have."
        )
    calls = sum(len(each.calls) for each in invocations)
    states = [state for each in invocations for state in each.states]
    turns = sum(len({each.turn for each in thread.invocations}) for thread in run.threads)
    unseen = {
        "requests, as no model call was seen": not calls,
        "state and storage, which the endpoint cannot see": not run.has.states,
        "the state's history, as no field holds messages": states
        and not any(s.message_count for s in states),
        "storage, as nothing is saved": states and not any(each.checkpointed for each in invocations),
        "who shares a thread, as no user was named": all(each.user_id is None for each in invocations),
        "what is in the recording's gaps": any(each.gaps for each in invocations),
    }
    examined = (
        f"Examined {counted(turns, 'turn')} in {counted(len(run.threads), 'thread')}: "
        f"{counted(calls, 'model call')} and {counted(len(states), 'state')}."
    )
    lacks = "; ".join(what for what, applies in unseen.items() if applies)
    return f"{examined} Not examined: {lacks}." if lacks else examined
