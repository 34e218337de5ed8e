"""Two turns that ran at once on one thread, so that one of them was lost."""

from collections.abc import Iterator

from statelab.diagnose.advice import LANGGRAPH, code, messages_field, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding
from statelab.run.forks import forks
from statelab.run.history import MessageHistory

FORKED_THREAD = Fault("forked-thread", "error", "09_stateless_workers")

_LOCK = """
    from hashlib import sha256
    from pathlib import Path
    from filelock import FileLock

    def thread_lock(thread_id):
        return FileLock(Path("locks", sha256(str(thread_id).encode()).hexdigest()))
"""


def forked_thread(history: MessageHistory) -> Iterator[Finding]:
    if history.run.has.states:
        yield from _in_checkpoints(history)
    elif history.thread.id is not None:
        yield from _in_requests(history)


def _in_checkpoints(history: MessageHistory) -> Iterator[Finding]:
    for fork in (fork for fork in forks(history.thread) if fork.is_race):
        lost, other = fork.lost.turn, fork.other.turn
        why = (
            f"Turn {lost} ran at the same time as turn {other}, and each saved a history without the other's "
            f"outcome. The outcome of turn {lost} is not in the current state."
            if lost != other
            else f"Turn {lost} was run twice at once, as by two resumes. One outcome is not in the current state."
        )
        yield Finding(FORKED_THREAD, lost, why, advice=_locking(history, is_resume=lost == other))


def _in_requests(history: MessageHistory) -> Iterator[Finding]:
    """Two requests that lack each other's message, and a next one that continues only one of them."""
    steps = history.steps
    inputs = [
        (steps[at].invocation, call)
        for at, call, _ in history.call_changes
        if steps[at].invocation.kind == "input"
    ]
    for (first, one), (second, two), (_, three) in zip(inputs, inputs[1:], inputs[2:], strict=False):
        if not first.overlaps(second) or one.error or two.error:
            continue
        first_ids, second_ids, next_ids = map(history.run.message_ids, (one, two, three))
        # A request that begins differently is another agent's, such as a guardrail that runs alongside.
        same_agent = first_ids[:-1][:1] == second_ids[:-1][:1]
        first_kept, second_kept = first_ids[-1] in next_ids, second_ids[-1] in next_ids
        if same_agent and first_kept != second_kept:
            why = (
                f"Turns {first.turn} and {second.turn} reached the model at once, and the next request holds "
                "only one of them. The other is lost, unless the application refused it."
            )
            turn = second.turn if first_kept else first.turn
            yield Finding(FORKED_THREAD, turn, why, "warning", advice=_locking(history))


def _locking(history: MessageHistory, is_resume: bool = False) -> Advice:
    text = (
        "Run one turn at a time on a thread: hold its lock from loading the history to saving it. A file lock "
        "serves the workers of one machine. For several machines, use a Postgres advisory lock."
    )
    if (setup := setup_of(history)) == "product":
        return Advice("Keep a session open in only one place at a time.")
    if setup not in LANGGRAPH:
        return Advice(f"{text} Put each turn inside `with thread_lock(thread_id):`.", code(_LOCK))
    given = "resume" if is_resume else f"{{{messages_field(history)}: messages[-1:]}}"
    turn = f"""
        with thread_lock(config["configurable"]["thread_id"]):
            agent.invoke({given}, config){"  # `resume` is your Command(resume=...)" * is_resume}
    """
    return Advice(text, code(_LOCK, turn))
