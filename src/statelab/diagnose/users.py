"""Faults in what callers passed: a thread that two users share, a resume without context, a saved secret."""

from collections.abc import Iterator

from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Invocation, Run
from statelab.strategies.text import leaves

SHARED_THREAD = Fault(
    "shared-thread",
    "error",
    "04_threads_checkpoints_store",
    "Build the thread or session id on the server, from the user who logged in and the chat's own id.",
)
MISSING_CONTEXT = Fault(
    "missing-context",
    "error",
    "02_runtime_lifecycle",
    "Context is not saved with the state. Pass the thread owner's context again on every resume. If someone "
    "else is to resume it, keep the owner in the state.",
)
SAVED_SECRET = Fault(
    "secret-in-checkpoint",
    "error",
    "01_state_config_context",
    "Pass it in context (in Agno, dependencies), which is not saved. Then replace the secret, since the "
    "old one is in the database.",
)


def shared_thread(history: MessageHistory) -> Iterator[Finding]:
    owner: Invocation | None = None
    for invocation in history.thread.invocations if history.thread.id is not None else ():
        # With no database, a thread id is only a label, and nothing is shared through it.
        may_be_saved = invocation.checkpointed or not history.run.has.states
        if may_be_saved and invocation.kind == "input" and (user := invocation.user_id) is not None:
            if owner is None or (_began_empty(invocation) and not owner.overlaps(invocation)):
                owner = invocation
            if user != owner.user_id:
                why = f"{quoted(user)} wrote to a thread that {quoted(owner.user_id)} began: they share a history."
                yield Finding(SHARED_THREAD, invocation.turn, why)
                return


def _began_empty(invocation: Invocation) -> bool:
    """Whether it found no history, as happens after the thread was deleted."""
    if invocation.checkpoints:
        return invocation.checkpoints[0].parent_id is None
    return bool(invocation.states) and not invocation.states[0].message_count


def missing_context(history: MessageHistory) -> Iterator[Finding]:
    start = None
    for invocation in history.thread.invocations if history.run.has.context else ():
        had_work_left = len(invocation.states) != 1
        if invocation.kind == "input":
            start = invocation
        elif start and invocation.kind == "resume" and had_work_left:
            yield from _compare_contexts(history.run, start, invocation)


def _compare_contexts(run: Run, start: Invocation, resume: Invocation) -> Iterator[Finding]:
    owner, user = start.user_id, resume.user_id
    if owner is not None and user is not None and owner != user:
        why = f"A turn that {quoted(owner)} began was resumed as {quoted(user)}, and went on as that user."
        if resume.states and owner in (str(value) for _, value in leaves(run.fields(resume.states[0]))):
            why += " The state names the owner, so this is safe if the tools read the owner from there."
            yield Finding(MISSING_CONTEXT, resume.turn, why, "note")
        else:
            yield Finding(MISSING_CONTEXT, resume.turn, why)
    elif missing := _context_fields(start) - _context_fields(resume):
        why = f"The turn began with {', '.join(map(quoted, sorted(missing)))} in its context, which the resume lacked."
        # A caller may leave some fields out on purpose, but not the user, and not all of them.
        passed = _context_fields(resume) - ({"user_id"} if run.has.user_added_to_context else set())
        yield Finding(MISSING_CONTEXT, resume.turn, why, "warning" if passed and owner == user else None)


def _context_fields(invocation: Invocation) -> set[str]:
    named = invocation.context if isinstance(invocation.context, dict) else {"a value": invocation.context}
    return {name for name, value in named.items() if value is not None}


def saved_secrets(history: MessageHistory) -> Iterator[Finding]:
    reported: set[str] = set()
    for invocation in (each for each in history.thread.invocations if each.checkpointed):
        for name in sorted(set(invocation.saved_secrets) - reported):
            reported.add(name)
            why = f"The value of {quoted(name)} was passed in the config, and so saved in the database as plain text."
            yield Finding(SAVED_SECRET, invocation.turn, why)
