"""Faults in who used a thread, and when: users, resumes, races, replays and saved secrets."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from statelab.database.secrets import REDACTED
from statelab.diagnose.findings import Finding, shown
from statelab.run.forks import forks
from statelab.run.history import Fates
from statelab.run.model import Invocation
from statelab.strategies.text import leaves

_AFTER = {
    "interrupted": "a pause, because a resume starts the interrupted step again",
    "unfinished": "a crash",
    "error": "an error",
    "abandoned": "a cancelled run",
    "done": "going back to an earlier checkpoint",
}


def sharing(fates: Fates) -> Iterator[Finding]:
    owner: Invocation | None = None
    for invocation in fates.thread.invocations if fates.thread.id is not None else ():
        # Without a database, an id on the call is only a label: nothing is shared through it.
        keeps = invocation["checkpointed"] or fates.story.framework == "endpoint"
        if keeps and invocation["kind"] == "input" and (user := invocation["user_id"]) is not None:
            if owner is None or (_began_empty(invocation) and not owner.overlaps(invocation)):
                owner = invocation
            if user != owner["user_id"]:
                why = f"{shown(user)} wrote to a thread that {shown(owner['user_id'])} began: they share a history."
                yield Finding("shared-thread", invocation["turn"], why)
                return


def _began_empty(invocation: Invocation) -> bool:
    """Whether it found no thread, as it does after the thread was deleted."""
    if checkpoints := invocation.parts["checkpoints"]:
        return checkpoints[0]["parent_id"] is None
    return any(not state["messages"] for state in invocation.parts["snapshots"][:1])


def resumes(fates: Fates) -> Iterator[Finding]:
    began, agno = None, fates.story.framework == "agno"
    for invocation in fates.thread.invocations if fates.story.framework != "endpoint" else ():
        states = invocation.parts["snapshots"]
        if invocation["kind"] == "input":
            began = invocation
        elif (
            began and invocation["kind"] == "resume" and len(states) != 1
        ):  # one state: nothing was left to run
            owner, user, severity = began["user_id"], invocation["user_id"], None
            if owner is not None and user is not None and owner != user:
                why = f"A turn that {shown(owner)} began was resumed as {shown(user)}, and went on as that user."
                if states and owner in (str(value) for _, value in leaves(fates.story.fields(states[0]))):
                    why += (
                        " The state names the owner, so this is safe if the tools read the owner from there."
                    )
                    severity = "note"
            elif missing := _given(began) - _given(invocation):
                names = ", ".join(map(shown, sorted(missing)))
                why = f"The turn began with {names} in its context, which the resume lacked."
                # Other fields may be left out on purpose, but not the user, or all that the application passed.
                passed = _given(invocation) - (
                    {"user_id"} if agno else set()
                )  # Agno finds the user by itself
                severity = "warning" if passed and owner == user else None
            else:
                continue
            yield Finding("missing-context", invocation["turn"], why, severity)


def _given(invocation: Invocation) -> set[str]:
    context = invocation.json("context")
    named: dict[str, Any] = context if isinstance(context, dict) else {"a value": context}
    return {name for name, value in named.items() if value is not None}


def races(fates: Fates) -> Iterator[Finding]:
    for fork in forks(fates.thread):
        if fork.is_race:
            lost, other = fork.lost["turn"], fork.other["turn"]
            why = (
                f"Turn {lost} ran at the same time as turn {other}, and each saved a history without the other's "
                f"outcome. Turn {lost}'s is not in the current state."
                if lost != other
                else f"Turn {lost} was run twice at once, as by two resumes. One outcome is not in the current state."
            )
            yield Finding("forked-thread", lost, why)
    if fates.story.framework == "endpoint" and fates.thread.id is not None:
        yield from _seen_from_outside(fates)


def _seen_from_outside(fates: Fates) -> Iterator[Finding]:
    """Two requests that lack each other's message, and a next one that goes on from only one of them."""
    story, steps = fates.story, fates.thread.steps
    opening = [
        (steps[i], call) for i, call, _ in fates.call_changes if steps[i].invocation["kind"] == "input"
    ]
    for number, ((first, one), (second, two)) in enumerate(pairwise(opening[:-1])):
        if first.invocation.overlaps(second.invocation) and not (one["error"] or two["error"]):
            later, requests = (
                story.messages(opening[number + 2][1]),
                [story.messages(one), story.messages(two)],
            )
            there = [ids[-1] in later for ids in requests]
            # A request with another beginning is another agent's, such as a guard that runs alongside.
            if there[0] != there[1] and requests[0][:-1][:1] == requests[1][:-1][:1]:
                why = (
                    f"Turns {first.turn} and {second.turn} reached the model at once, and the next request holds "
                    "only one of them. The other is lost, unless the application refused it."
                )
                yield Finding("forked-thread", second.turn if there[0] else first.turn, why, "warning")


def replays(fates: Fates) -> Iterator[Finding]:
    """The same tool with the same arguments, in the invocation that takes up where another left off."""
    ran: dict[tuple[str, str], tuple[Invocation, str | None]] = {}
    unsettled: set[Invocation] = set()  # those since the last that came to its end
    for invocation in fates.thread.invocations:
        for tool in invocation.parts["tools"]:
            key = (
                tool["name"],
                json.dumps(json.loads(tool["arguments"] or "null"), sort_keys=True, ensure_ascii=False),
            )
            earlier, call_id = ran.get(key, (invocation, None))
            same_call = call_id == tool["tool_call_id"]
            died = earlier in unsettled and earlier["status"] != "interrupted"
            resumed = invocation["kind"] == "resume" and (
                (same_call and earlier in unsettled) or _goes_back(invocation, earlier)
            )
            if earlier is not invocation and not earlier.overlaps(invocation) and (died or resumed):
                why = f"The tool {shown(key[0])} ran again, with {shown(key[1])}, after {_AFTER[earlier['status']]}."
                yield Finding("replayed-tool", invocation["turn"], why)
            ran[key] = invocation, tool["tool_call_id"]
        if invocation["status"] != "done":
            unsettled.add(invocation)
        elif invocation["kind"] != "update":
            unsettled.clear()


def _goes_back(invocation: Invocation, earlier: Invocation) -> bool:
    """Whether it went on from a checkpoint older than the earlier one's last. Ids sort by time."""
    own, theirs = invocation.parts["checkpoints"], earlier.parts["checkpoints"]
    return bool(
        invocation.travels and own and theirs and (own[0]["parent_id"] or "") < theirs[-1]["checkpoint_id"]
    )


def secrets(fates: Fates) -> Iterator[Finding]:
    reported: set[str] = set()
    for invocation in (each for each in fates.thread.invocations if each["checkpointed"]):
        names = invocation.json("saved_secrets")
        if names is None:  # recorded in format 1, which kept only the config
            given = (invocation.json("config") or {}).get("configurable") or {}
            names = [name for name, value in given.items() if value == REDACTED]
        for name in sorted(set(names) - reported):
            reported.add(name)
            why = f"The value of {shown(name)} was passed in the config, and so saved in the database as plain text."
            yield Finding("secret-in-checkpoint", invocation["turn"], why)
