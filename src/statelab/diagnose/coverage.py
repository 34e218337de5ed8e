"""What a diagnosis could examine, and what it could not. "No findings" means nothing without this."""

from collections import defaultdict
from collections.abc import Iterator

from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import MISSING, Run, Thread
from statelab.run.transcripts import transcript_of
from statelab.run.windows import UNEXPLAINED
from statelab.strategies.pairing import exchange_at
from statelab.words import counted

RECORDING_GAP = Fault("recording-gap", "warning", "05_state_growth")
NOT_EXAMINED = Fault("not-examined", "warning", "05_state_growth")
_MOST_NAMED = 3
_RECORD_AGAIN = Advice(
    "Remove the cause and record again. Until then these turns' figures are unknown, and a fault in them "
    "may be missed. If the provider held the missing part, record the conversation from its first turn."
)
_RECORD_CALLS = Advice(
    "Invoke the agent that record() returned. If it calls a model without LangChain or Agno, point that "
    "client at statelab.endpoint(record=...)."
)


def recording_gaps(history: MessageHistory) -> Iterator[Finding]:
    """One finding for each cause, because a broken recorder fails in the same way at every turn."""
    turns_by_cause, missing_by_cause = defaultdict(set), defaultdict(set)
    for invocation in history.thread.invocations if history.run.has.requests else ():
        for gap in invocation.gaps:
            turns_by_cause[gap.why].add(invocation.turn)
            missing_by_cause[gap.why].add(gap.missing)
    for why, turns in turns_by_cause.items():
        lacks = ", ".join(words for part, words in MISSING.items() if part in missing_by_cause[why])
        when = f"{len(turns):,} turns, up to turn {max(turns):,}" if len(turns) > 1 else "this turn"
        yield Finding(
            RECORDING_GAP, min(turns), f"The record lacks {lacks} in {when}. {why}", advice=_RECORD_AGAIN
        )


def nothing_to_examine(run: Run) -> Iterator[Finding]:
    if not run.threads:
        yield Finding(NOT_EXAMINED, None, "Nothing has been recorded in this run.", advice=_RECORD_CALLS)
    elif not any(each.calls or any(s.message_count for s in each.states) for each in run.invocations()):
        why = "The run has no model call, and no field of its state holds a list of messages."
        yield Finding(NOT_EXAMINED, None, why, advice=_RECORD_CALLS)


def scope(run: Run) -> str:
    """What was examined, which threads are paused, and what could not be examined."""
    has, invocations = run.has, list(run.invocations())
    calls = [call for each in invocations for call in each.calls]
    if not (has.requests or has.states):
        messages = sum(1 for thread in run.threads for _ in transcript_of(run, thread))
        return (
            f"Examined {counted(messages, 'message')} in {counted(len(run.threads), 'conversation')}. "
            "Not examined: real requests, state, storage and users, which a transcript does not have; "
            "images and reasoning, which are left out in reading."
        )
    states = [state for each in invocations for state in each.states]
    turns = sum(len({each.turn for each in thread.invocations}) for thread in run.threads)
    users = {each.user_id for each in invocations} - {None}
    has_messages, is_saved = (
        any(s.message_count for s in states),
        any(each.checkpointed for each in invocations),
    )
    has_usage = any(call.usage for call in calls)
    cut = [thread for thread in run.threads if any(UNEXPLAINED in each.gaps for each in thread.invocations)]
    unseen = {
        "the real requests, which were not saved and may differ from the stored messages": not has.requests,
        f"lost facts in {_named(cut)}, which could not be judged, as the provider counted less than the stored "
        "history and no window of the newest messages fits its counts": cut,
        "requests, as no model call was seen": has.requests and not calls,
        "state and storage, as this source has only requests": not has.states,
        "the state's history, as no field holds messages": states and not has_messages,
        "storage, as nothing is saved": states and not is_saved,
        "storage, as this source does not give its size": has.states and not has.stored_bytes,
        "who shares a thread or sees another's values, as no user was named": not users,
        "values that reach another user, as only one user was named": len(users) == 1,
        "context, the store and replayed tools, which were not saved": has.states and not has.context,
        "whether the provider cut a request, as it gave no count of tokens": calls and not has_usage,
        "images, which were left out in reading": run.skipped["image"],
        "reasoning, which was left out in reading": run.skipped["reasoning"],
        "what is in the recording's gaps": has.requests and any(each.gaps for each in invocations),
    }
    parts = [counted(len(calls), "model call")] * has.requests + [counted(len(states), "state")] * has.states
    examined = (
        f"Examined {counted(turns, 'turn')} in {counted(len(run.threads), 'thread')}: {' and '.join(parts)}."
    )
    lacks = "; ".join(what for what, applies in unseen.items() if applies)
    if windowed := [each for each in run.threads if any(s.call and s.call.is_inferred for s in each.steps)]:
        examined += (
            f" The provider's counts show that only the newest messages were sent in {_named(windowed)}."
        )
    paused = [each for each in run.threads if each.invocations[-1].status == "interrupted"]
    if paused:
        tools = ", ".join(
            sorted({name for each in paused for name in _waiting_tools(run, each)})[:_MOST_NAMED]
        )
        examined += (
            f" A turn is still paused in {_named(paused)}{f', on a call to {tools}' if tools else ''}."
        )
    return f"{examined} Not examined: {lacks}." if lacks else examined


def _named(threads: list[Thread]) -> str:
    names = ", ".join(quoted(each.id) for each in threads[:_MOST_NAMED] if each.id is not None)
    more = f" and {len(threads) - _MOST_NAMED:,} more" * (len(threads) > _MOST_NAMED)
    return f"thread{'s' * (len(threads) > 1)} {names}{more}" if names else "the thread"


def _waiting_tools(run: Run, thread: Thread) -> list[str]:
    states = thread.invocations[-1].states
    messages = run.messages(states[-1]) if states else []
    calls = exchange_at(messages, len(messages) - 1).unanswered if messages else []
    return [quoted(call["function"]["name"]) for call in calls]
