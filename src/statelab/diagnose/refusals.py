"""Model calls that a provider refused, or that failed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from statelab.diagnose import overflow, reasoning
from statelab.diagnose.advice import TAKES_MIDDLEWARE, code, rebuilt, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.endpoint.outcome import INCOMPLETE_REPLY
from statelab.run.history import MessageHistory
from statelab.run.model import Call, State
from statelab.strategies.pairing import pairing_problem

REFUSED_CALL = Fault("refused-call", "error", "10_provider_state")
FAILED_CALL = Fault("failed-call", "warning", "08_crashes_and_replay")

_STATUS = re.compile(r"(?:\bcode|\bstatus|\bHTTP|Error|^)(?:_code)?\W{0,4}([45]\d\d)\b")
_STOPPED_BY_CALLER = ("GeneratorExit", "CancelledError", "KeyboardInterrupt")
# An error has the first of these causes that its text matches. Its HTTP status is part of that text.
_CAUSES = {
    "script": r"The script has run out",
    "overflow": overflow.ERRORS,
    "reasoning": reasoning.ERRORS,
    "account": r"^40[123] |insufficient.quota|credit balance|authenticat|permission.?denied"
    r"|(?:invalid|incorrect).api.key",
    "forgotten": r"previous.response.{0,80}not.found|(?:item|conversation) with id .{0,80}not found",
    "transient": r"^(?:408|409|429|5\d\d) ",
    "refused": r"^4\d\d ",
    "transient, by its words": r"rate.?limit|throttl|timed?.?out|connect|overloaded|unavailable"
    rf"|server.?error|{INCOMPLETE_REPLY}",
    "refused, by its words": r"invalid|bad.?request|validation|not.?found|content.?(?:filter|policy)|refus",
}
_FIXES = {
    "script": "Add a step to the script for each model call, and give a summarizer a model of its own.",
    "account": "Check the API key, its permissions and the account's credit. A retry cannot help.",
    "forgotten": "The provider no longer has the part of the conversation that the request refers to. Keep "
    "the messages yourself and send them whole, with store=False.",
    "refused": "Correct what the provider's message names. The same request will be refused again, so if "
    "the cause is a stored message, remove it from the thread. statelab.inspect shows the request.",
    "unknown": "Find the cause in the error's text. statelab.inspect shows the request.",
}


class Failure(NamedTuple):
    turn: int
    error: str
    request: Call | State | None  # or the state that it was made from, if the source has no requests
    overcome: bool  # whether a later call of the turn succeeded in its place


def _cause_of(error: str) -> str:
    status = _STATUS.search(error)
    text = f"{status[1] if status else ''} {error}"
    found = (name for name, pattern in _CAUSES.items() if re.search(pattern, text, re.IGNORECASE))
    return next(found, "unknown").partition(",")[0]


def failed_calls(history: MessageHistory) -> Iterator[Finding]:
    """One finding for each cause, because a thread that is refused once is usually refused at every turn."""
    groups: dict[tuple[str, str, bool], list[Failure]] = defaultdict(list)
    for who, failure in _failures(history):
        cause = _cause_of(failure.error)
        if not (cause == "refused" and _is_unpaired(history, failure)):
            groups[cause, who, failure.overcome].append(failure)
    for (cause, who, _), failures in groups.items():
        yield _finding(history, cause, who, failures)


def _failures(history: MessageHistory) -> Iterator[tuple[str, Failure]]:
    """Each failure, with whose call it was."""
    calls = [(at, step.turn, step.call) for at, step in enumerate(history.steps) if step.call]
    last_success = {(turn, _caller(call)): at for at, turn, call in calls if call.reply_id and not call.error}
    for at, turn, call in calls:
        if call.error and not call.error.startswith(_STOPPED_BY_CALLER):
            overcome = last_success.get((turn, _caller(call)), -1) > at
            yield _caller(call), Failure(turn, call.error, call, overcome)
    # Without real requests, only the turn has the error. It may be a tool's, so it must read as a provider's.
    for each in () if history.run.has.requests else history.thread.invocations:
        if each.error and not any(call.error for call in each.calls) and _is_providers(each.error):
            held = each.states[-1] if each.states else each.calls[-1] if each.calls else None
            yield "agent", Failure(each.turn, each.error, held, overcome=False)


def _is_providers(error: str) -> bool:
    return _cause_of(error) in ("overflow", "reasoning", "forgotten")


def _caller(call: Call) -> str:
    return "agent" if call.is_agents else "summarizer" if call.purpose == "summary" else "memory manager"


def _is_unpaired(history: MessageHistory, failure: Failure) -> bool:
    """Whether it was refused for a tool call apart from its result, which has a finding of its own."""
    if not isinstance(failure.request, Call) or not re.search("tool|function", failure.error):
        return False
    return pairing_problem(history.run.messages(failure.request)) is not None


def _finding(history: MessageHistory, cause: str, who: str, failures: list[Failure]) -> Finding:
    first, last = failures[0], failures[-1]
    then = " A later call of the turn succeeded." * first.overcome
    if len(failures) > 1:
        then += f" This happened to {len(failures):,} calls, up to turn {last.turn:,}."
    error = quoted(_providers_words(first.error), 200)
    refused, severity = f"The provider refused the {who}'s request", "warning" if first.overcome else None
    if cause == "overflow":
        filled, advice = overflow.explained(history, first.request, first.error, who == "summarizer")
        why = f"{refused} as too long. {filled}{then}"
        return Finding(overflow.CONTEXT_OVERFLOW, first.turn, why, severity, advice=advice)
    if cause == "reasoning":
        why = f"{refused}, because the model's reasoning was parted from what it led to: {error}.{then}"
        advice = reasoning.advice_for(history, first.error)
        return Finding(reasoning.PARTED_REASONING, first.turn, why, severity, advice=advice)
    advice = _retrying(history, first.overcome) if cause == "transient" else Advice(_FIXES[cause])
    if cause in ("account", "forgotten", "refused"):
        return Finding(REFUSED_CALL, first.turn, f"{refused}: {error}.{then}", severity, advice=advice)
    why = f"The {who}'s model call failed: {error}.{then}"
    return Finding(FAILED_CALL, first.turn, why, "note" if first.overcome else None, advice=advice)


def _providers_words(error: str) -> str:
    """The message in an error, if a client has wrapped it in the reply's whole body."""
    inner = re.search(r"""["']message["']: ?(["'])(.+?)\1[,}]""", error)
    return inner[2] if inner else error


def _retrying(history: MessageHistory, overcome: bool) -> Advice:
    if overcome:
        return Advice(
            "Nothing was lost. If this is frequent, send fewer requests at once, or ask for a higher limit."
        )
    setup, text = setup_of(history), "This kind of failure passes, so wait and try the call again."
    if setup in TAKES_MIDDLEWARE:
        retry = 'middleware=[ModelRetryMiddleware(max_retries=3, on_failure="error")]'
        imports = ["from langchain.agents.middleware import ModelRetryMiddleware"]
        return Advice(text, rebuilt(setup, retry, imports=imports))
    if setup == "agno":
        return Advice(text, code("agent.model.retries, agent.model.exponential_backoff = 3, True"))
    if setup == "graph":
        return Advice(
            f"{text} Do this after bind_tools.", code("model = model.with_retry(stop_after_attempt=4)")
        )
    return Advice(f"{text} Most clients have a setting for it, such as max_retries.")
