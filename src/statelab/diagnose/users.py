"""Faults in what callers passed: a thread that two users share, a resume without context, a saved secret."""

from collections.abc import Iterator

from statelab.diagnose.advice import LANGGRAPH, code, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Invocation
from statelab.strategies.text import leaves

SHARED_THREAD = Fault("shared-thread", "error", "04_threads_checkpoints_store")
MISSING_CONTEXT = Fault("missing-context", "error", "02_runtime_lifecycle")
SAVED_SECRET = Fault("secret-in-checkpoint", "error", "01_state_config_context")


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
                yield Finding(SHARED_THREAD, invocation.turn, why, advice=_own_thread(history))
                return


def _own_thread(history: MessageHistory) -> Advice:
    text = "Build the id on the server, from the chat's own id and the `user_id` of the user who logged in."
    if (setup := setup_of(history)) in LANGGRAPH:
        source = """
            thread_id = json.dumps([user_id, config["configurable"]["thread_id"]])
            config = {**config, "configurable": {**config["configurable"], "thread_id": thread_id}}
        """
    else:
        name = "session_id" if setup == "agno" else "thread_id"
        source = f"{name} = json.dumps([user_id, {name}])"
    return Advice(text, code("import json", source))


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
            yield from _compare_contexts(history, start, invocation)


def _compare_contexts(history: MessageHistory, start: Invocation, resume: Invocation) -> Iterator[Finding]:
    run, owner, user = history.run, start.user_id, resume.user_id
    advice = _same_context(history)
    if owner is not None and user is not None and owner != user:
        why = f"A turn that {quoted(owner)} began was resumed as {quoted(user)}, and went on as that user."
        if resume.states and owner in (str(value) for _, value in leaves(run.fields(resume.states[0]))):
            why += " The state names the owner, so this is safe if the tools read the owner from there."
            check = Advice("Check that every tool reads the owner from the state, and not from the context.")
            yield Finding(MISSING_CONTEXT, resume.turn, why, "note", advice=check)
        else:
            yield Finding(MISSING_CONTEXT, resume.turn, why, advice=advice)
    elif missing := _context_fields(start) - _context_fields(resume):
        why = f"The turn began with {', '.join(map(quoted, sorted(missing)))} in its context, which the resume lacked."
        # A caller may leave some fields out on purpose, but not the user, and not all of them.
        passed = _context_fields(resume) - ({"user_id"} if run.has.user_added_to_context else set())
        severity = "warning" if passed and owner == user else None
        yield Finding(MISSING_CONTEXT, resume.turn, why, severity, advice=advice)


def _same_context(history: MessageHistory) -> Advice:
    if setup_of(history) == "agno":
        return Advice(
            "Dependencies are not saved with a run. "
            "Pass them again when you continue the `paused` run, as its own user.",
            "agent.continue_run(paused, user_id=paused.user_id, dependencies=dependencies)",
        )
    return Advice(
        "Context is not saved with the state. On every resume, pass the `context` with which the owner began the "
        "turn. If someone else is to resume it, keep the owner in the state.",
        "agent.invoke(resume, config, context=context)  # `resume` is your Command(resume=...), or None after a crash",
    )


def _context_fields(invocation: Invocation) -> set[str]:
    named = invocation.context if isinstance(invocation.context, dict) else {"a value": invocation.context}
    return {name for name, value in named.items() if value is not None}


def saved_secrets(history: MessageHistory) -> Iterator[Finding]:
    reported: set[str] = set()
    for invocation in (each for each in history.thread.invocations if each.checkpointed):
        for name in sorted(set(invocation.saved_secrets) - reported):
            reported.add(name)
            place = "`metadata`" if setup_of(history) == "agno" else "the config"
            why = f"The value of {quoted(name)} was passed in {place}, and so saved in the database as plain text."
            yield Finding(SAVED_SECRET, invocation.turn, why, advice=_unsaved(history, invocation, name))


def _unsaved(history: MessageHistory, invocation: Invocation, name: str) -> Advice:
    replace = "Then replace the secret, since the old one is in the database."
    if setup_of(history) == "agno":
        source = f"""
            old = vars().get("dependencies") or {{}}  # those that you pass now, if any
            dependencies = {{**old, {name!r}: metadata.pop({name!r})}}
            agent.resolve_in_context = False  # or a user could have it put in the prompt, by typing its name in braces
        """
        return Advice(
            f"Pass it in `dependencies`, which are not saved, and not in `metadata`. {replace}", code(source)
        )
    config = invocation.config or {}
    part = next((part for part in ("configurable", "metadata") if name in (config.get(part) or {})), None)
    value = f"config{f'[{part!r}]' if part else ''}.pop({name!r})"
    lines, old = [f"secret = {value}"], "context" if invocation.context else ""
    secrets = {each for turn in history.thread.invocations for each in turn.saved_secrets}
    if not old and (len(secrets) > 1 or not history.run.has.context):
        old = "old"
        lines.append('old = vars().get("context") or {}  # the context that you pass now, if any')
    others = f"**({old} if isinstance({old}, dict) else vars({old})), " * bool(old)
    lines.append(f"context = {{{others}{name!r}: secret}}")
    return Advice(
        f"Pass it in `context`, which is not saved. "
        f"Add it to your context_schema, and read it from runtime.context. {replace}",
        "\n".join(lines),
    )
