"""What can be found, how grave it is, how it is mended, and which lesson teaches it."""

from dataclasses import dataclass
from typing import NamedTuple

from statelab.database.secrets import Redactor


class Advice(NamedTuple):
    severity: str
    lesson: str
    fix: str


ADVICE = {
    "recording-gap": Advice(
        "warning",
        "05_state_growth",
        "Remove the cause and record again. Until then these turns' figures are unknown, and a fault in them "
        "may be missed. If the provider held the missing part, record the conversation from its first turn.",
    ),
    "not-examined": Advice(
        "warning",
        "05_state_growth",
        "Invoke the agent that record() returned. If it calls a model without LangChain or Agno, point that "
        "client at statelab.endpoint(record=...).",
    ),
    "orphan-tool-result": Advice(
        "error",
        "06_summarization",
        "Cut the history only between whole exchanges: give trim_messages start_on='human', or use "
        "statelab.middleware('trim:T'), which never parts a call from its results.",
    ),
    "unanswered-tool-call": Advice(
        "error",
        "08_crashes_and_replay",
        "Before taking a new message, finish the turn in hand: resume it, reject the waiting call, or send "
        "a tool result that says it was cancelled, ahead of the message in the same input.",
    ),
    "duplicated-history": Advice(
        "error",
        "04_threads_checkpoints_store",
        "Send only the new message to a thread that keeps its history, or resend messages with their ids.",
    ),
    "unread-history": Advice(
        "error",
        "06_summarization",
        "Let the summarizer read all that it replaces: SummarizationMiddleware(trim_tokens_to_summarize=None).",
    ),
    "lost-fact": Advice(
        "warning",
        "07_strategy_lab",
        "Carry such values past the cut: statelab.middleware('ledger:T') or 'retrieve:T', or a state field "
        "that goes into the prompt.",
    ),
    "replayed-tool": Advice(
        "warning",
        "08_crashes_and_replay",
        "If the tool changes anything, make it idempotent, with a key from the business such as the order id. "
        "It will still run twice, and act once.",
    ),
    "missing-context": Advice(
        "error",
        "02_runtime_lifecycle",
        "Context is not saved with the state. Pass the thread owner's context again on every resume. If someone "
        "else is to resume it, keep the owner in the state.",
    ),
    "shared-thread": Advice(
        "error",
        "04_threads_checkpoints_store",
        "Build the thread or session id on the server, from the user who logged in and the chat's own id.",
    ),
    "forked-thread": Advice(
        "error",
        "09_stateless_workers",
        "Run one turn at a time on a thread: hold a lock that all workers share, such as a Postgres advisory "
        "lock, from loading to saving.",
    ),
    "secret-in-checkpoint": Advice(
        "error",
        "01_state_config_context",
        "Pass it in context (in Agno, dependencies), which is not saved. Then replace the secret, since the "
        "old one is in the database.",
    ),
    "quadratic-storage": Advice(
        "warning",
        "05_state_growth",
        "Bound the state itself (messages with SummarizationMiddleware, a field with a capped reducer), or save "
        "only changes, with DeltaChannel. Trimming the request saves no storage, and durability='exit' only "
        "divides it.",
    ),
    "oversized-tool-result": Advice(
        "warning",
        "06_summarization",
        "Have the tool return only what the model needs, or clear old results: ContextEditingMiddleware, or "
        "statelab.middleware('mask:N').",
    ),
    "unstable-prefix": Advice(
        "warning",
        "07_strategy_lab",
        "Keep the start of each request the same: put what changes, such as the time, after the history, and "
        "shorten the history in rare large steps, as statelab.middleware('compact:T') does.",
    ),
}


@dataclass(frozen=True)
class Finding:
    code: str
    turn: int
    why: str
    severity: str | None = None  # if this case is less grave than its code's usual one
    message: int | None = None  # its place in the request or the transcript, from 0


def shown(text: object, most: int = 60) -> str:
    """A user's text, short and in quotes."""
    line = " ".join(Redactor().text(str(text)).split())
    return f"“{line if len(line) <= most else line[: most - 1] + '…'}”"
