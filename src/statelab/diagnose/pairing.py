"""Tool calls and tool results that a request has separated."""

from collections.abc import Iterator, Sequence
from typing import Any

from statelab.diagnose.advice import LANGGRAPH, code, messages_field, once_per_thread, setup_of, with_function
from statelab.diagnose.compacting import compacting
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Run
from statelab.strategies.messages import Message, calls_of
from statelab.strategies.pairing import exchange_at, exchanges

ORPHAN_RESULT = Fault("orphan-tool-result", "error", "06_summarization")
UNANSWERED_CALL = Fault("unanswered-tool-call", "error", "08_crashes_and_replay")

_DROP_ORPHANS = """
    def without_orphans(history):
        request, waiting = [], []
        for message in history:
            if message["role"] != "tool":
                waiting = [call["id"] for call in message.get("tool_calls") or []]
            elif message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                continue
            request.append(message)
        return request
"""
_ANSWER_CALLS = """
    def with_every_result(history):
        request, waiting = [], []
        for message in [*history, {"role": "end"}]:
            if message["role"] == "tool":
                waiting = [id_ for id_ in waiting if id_ != message["tool_call_id"]]
            else:
                request += [{"role": "tool", "tool_call_id": id_, "content": "Interrupted."} for id_ in waiting]
                waiting = [call["id"] for call in message.get("tool_calls") or []]
            request.append(message)
        return request[:-1]
"""
_CLOSE_TURN = """
    from langchain_core.messages import ToolMessage, convert_to_messages
    from langgraph.types import Overwrite

    saved = agent.get_state(config).values.get({field}, [])
    repaired, waiting = [], []
    for message in convert_to_messages([*saved, messages[-1]]):
        if message.type == "tool":
            waiting = [id_ for id_ in waiting if id_ != message.tool_call_id]
        else:
            repaired += [ToolMessage("Interrupted.", tool_call_id=id_) for id_ in waiting]
            waiting = [call["id"] for call in getattr(message, "tool_calls", [])]
        repaired.append(message)
    is_whole = len(repaired) == len(saved) + 1
    agent.invoke({{{field}: messages[-1:] if is_whole else Overwrite(repaired)}}, config)
"""


class _Messages(Sequence[Message]):
    """A request's messages, looked up only where they are read."""

    def __init__(self, run: Run, ids: list[str]) -> None:
        self._items, self._ids = run.items, ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, position: Any) -> Any:
        return self._items[self._ids[position]].body


def unpaired_calls(history: MessageHistory) -> Iterator[Finding]:
    """A request can have a new fault only where it differs from the last, so only those places are read."""
    run, reported = history.run, set()
    for index, call, change in history.call_changes:
        if call.api == "responses" and not call.error:
            continue  # it was accepted, and the provider may hold a part that the record lacks
        ids = run.message_ids(call)
        for position in sorted(
            {at for seam in change.seams for at in (seam - 1, seam) if 0 <= at < len(ids)}
        ):
            for fault, at, why in _faults(run, ids, position):
                if (fault, ids[at]) not in reported:
                    reported.add((fault, ids[at]))
                    advice = _advice(history, fault, ids[at], run.items[ids[-1]].role == "user")
                    yield Finding(fault, history.steps[index].turn, why, message=at, advice=advice)


@once_per_thread
def _well_paired(history: MessageHistory) -> set[str]:
    """The ids of the calls that have one result in the whole conversation. Only a bad cut can part those."""
    messages, paired, broken = _Messages(history.run, history.said), set(), set()
    for exchange in exchanges(messages):
        paired |= {call["id"] for call in exchange.results.values()}
        broken |= {call["id"] for call in exchange.unanswered} | {
            messages[at]["tool_call_id"] for at in exchange.orphans
        }
    return paired - broken


def _advice(history: MessageHistory, fault: Fault, id_: str, is_new_input: bool) -> Advice:
    message = history.items[id_].body
    call_ids = {call["id"] for call in calls_of(message)} or {message["tool_call_id"]}
    if call_ids <= _well_paired(history):
        text = "Replace the cut with one that keeps each tool call together with its results."
        return compacting(history, text)
    if fault is ORPHAN_RESULT:
        text = "Save a call and its results together. For a history that is already damaged, leave such results out."
        return with_function(history, "without_orphans", _DROP_ORPHANS, text)
    if (
        is_new_input
        and setup_of(history) in LANGGRAPH
        and any(each.checkpointed for each in history.thread.invocations)
    ):
        text = (
            "Finish the current turn before taking a new message: resume it, or send a result for each waiting "
            "call ahead of the message, as this does. It also repairs a thread that already has such a call, "
            "like this one, though its old checkpoints still show the fault."
        )
        return Advice(text, code(_CLOSE_TURN.format(field=messages_field(history))))
    text = (
        "Save a result for every call, even one that fails or is stopped. "
        "Where one is missing, send a result that says so."
    )
    return with_function(history, "with_every_result", _ANSWER_CALLS, text)


def _faults(run: Run, ids: list[str], position: int) -> Iterator[tuple[Fault, int, str]]:
    exchange = exchange_at(_Messages(run, ids), position)
    for at in exchange.orphans:
        result = quoted(run.items[ids[at]].text)
        yield (
            ORPHAN_RESULT,
            at,
            f"The tool result {result} has no call before it, so a provider refuses the request.",
        )
    following = run.items[ids[exchange.stop]] if exchange.stop < len(ids) else None
    if exchange.unanswered and (following or run.has.requests):  # a transcript may simply stop
        names = ", ".join(quoted(call["function"]["name"]) for call in exchange.unanswered)
        then = f"{following.role}'s message {quoted(following.text)}" if following else "request"
        why = f"The call to {names} had no result when the {then} came, so a provider refuses the request."
        yield UNANSWERED_CALL, exchange.start, why
