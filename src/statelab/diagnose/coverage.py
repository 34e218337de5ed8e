"""What a diagnosis could examine, and what it could not. "No findings" means nothing without this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from statelab.diagnose.findings import Finding
from statelab.run.history import Fates
from statelab.run.model import Story
from statelab.words import counted

MISSING = {
    "everything": "what happened",
    "calls": "the model calls",
    "sent": "part of what the model saw",
    "state": "the state",
    "stored": "the bytes stored",
    "tools": "the tool calls",
    "store": "the use of the store",
    "config": "the config, the context or the ending",
}


def gaps(fates: Fates) -> Iterator[Finding]:
    """One finding for each cause, since a broken recorder fails in the same way at every turn."""
    causes: dict[str, tuple[set[int], set[str]]] = defaultdict(lambda: (set(), set()))
    for invocation in fates.thread.invocations:
        for gap in invocation.parts["gaps"]:
            causes[gap["why"]][0].add(invocation["turn"])
            causes[gap["why"]][1].add(gap["missing"])
    for why, (turns, kinds) in causes.items():
        lacks = ", ".join(words for kind, words in MISSING.items() if kind in kinds)
        when = f"{len(turns):,} turns, up to turn {max(turns):,}" if len(turns) > 1 else "this turn"
        yield Finding("recording-gap", min(turns), f"The record lacks {lacks} in {when}. {why}")


def _rows(stories: Sequence[Story], part: str) -> list[dict[str, object]]:
    invocations = (each for story in stories for thread in story.threads for each in thread.invocations)
    return [row for invocation in invocations for row in invocation.parts[part]]


def nothing_to_examine(story: Story) -> str | None:
    """Why no rule about the conversation could run, if none could."""
    if not story.threads:
        return "Nothing has been recorded in this run."
    if not _rows([story], "calls") and not any(state["messages"] for state in _rows([story], "snapshots")):
        return "The run has no model call, and no field of its state holds a list of messages."
    return None


def scope(stories: Sequence[Story]) -> str:
    """What was examined, and what could not be."""
    threads = [thread for story in stories for thread in story.threads]
    if not stories or stories[0].framework == "transcript":
        messages = sum(thread.steps[-1].call["messages"] for thread in threads if thread.steps[-1].call)
        return (
            f"Examined {counted(messages, 'message')} in {counted(len(threads), 'conversation')}. "
            "Not examined: real requests, state, storage and users, which a transcript does not have."
        )
    calls, states = _rows(stories, "calls"), _rows(stories, "snapshots")
    invocations = [each for thread in threads for each in thread.invocations]
    turns = sum(len({each["turn"] for each in thread.invocations}) for thread in threads)
    unseen = {
        "requests, as no model call was seen": not calls,
        "state and storage, which the endpoint cannot see": stories[0].framework in ("endpoint", "drill"),
        "the state's history, as no field holds messages": states and not any(s["messages"] for s in states),
        "storage, as nothing is saved": states and not any(each["checkpointed"] for each in invocations),
        "who shares a thread, as no user was named": all(each["user_id"] is None for each in invocations),
        "what is in the recording's gaps": _rows(stories, "gaps"),
    }
    told = f"Examined {counted(turns, 'turn')} in {counted(len(threads), 'thread')}: "
    told += f"{counted(len(calls), 'model call')} and {counted(len(states), 'state')}."
    return told + (
        f" Not examined: {lacks}." if (lacks := "; ".join(k for k, v in unseen.items() if v)) else ""
    )
