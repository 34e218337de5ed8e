"""History that was added to a thread a second time."""

from collections import Counter
from collections.abc import Iterator

from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Call

DUPLICATED_HISTORY = Fault(
    "duplicated-history",
    "error",
    "04_threads_checkpoints_store",
    "Send only the new message to a thread that keeps its history, or resend messages with their ids.",
)


def duplicated_history(history: MessageHistory) -> Iterator[Finding]:
    finding = _resent_in_one_input(history)
    if not finding and not history.run.has.requests:
        finding = _opening_said_again(history)
    if finding:
        yield finding


def _resent_in_one_input(history: MessageHistory) -> Finding | None:
    """An input that brings, before its new message, a dialogue that the thread already has."""
    run, items = history.run, history.items
    known: set[str] = set()
    after_reply = False
    for index, holder, change in history.state_changes if run.has.every_state else history.call_changes:
        new = [id_ for id_ in change.appended if items[id_].kind in ("dialogue", "tool")]
        if after_reply and new and items[new[0]].role == "assistant":  # the last call's own reply
            known.add(new.pop(0))
        last_user = max((at for at, id_ in enumerate(new) if items[id_].role == "user"), default=0)
        resent = new[:last_user]
        if len(resent) >= 2 and _input_could_hold(history, index, len(resent)):
            already_there = Counter(run.message_ids(holder)) - Counter(change.inserted + new)
            again = [id_ for id_ in resent if id_ in known and already_there[id_]]
            if 2 * len(again) > len(resent) and any(items[id_].role == "user" for id_ in again):
                return _finding(history, index, resent)
        known.update(new)
        after_reply = isinstance(holder, Call) and holder.reply_id is not None
    return None


def _input_could_hold(history: MessageHistory, index: int, count: int) -> bool:
    """A request also gains what other callers added. The states before and after show what this one added."""
    states = history.steps[index].invocation.states
    if history.run.has.every_state or len(states) < 2:
        return True
    return states[-1].message_count - states[0].message_count > count


def _opening_said_again(history: MessageHistory) -> Finding | None:
    """A transcript does not show which messages came together. So look for a repeat of everything so far."""
    items, whole = history.items, history.run.message_ids(history.call_changes[-1][1])
    positions = [at for at, id_ in enumerate(whole) if items[id_].kind != "system"]
    ids = [whole[at] for at in positions]
    for at in (at for at in range(2, (len(ids) + 1) // 2) if ids[at] == ids[0]):
        if ids[2 * at] != ids[0] and ids[at : 2 * at] == ids[:at]:
            # People do say "Hi", "Hello", "Hi", "Hello", so one short repeat is only a warning.
            sure = sum(items[id_].tokens for id_ in ids[:at]) >= 8 or ids[0] in ids[2 * at :]
            index = next(
                index for index, call, _ in history.call_changes if call.message_count > positions[at]
            )
            return _finding(history, index, ids[:at], positions[at], sure)
    return None


def _finding(
    history: MessageHistory, index: int, ids: list[str], position: int | None = None, sure: bool = True
) -> Finding:
    why = (
        f"{len(ids)} messages that the conversation already had, from {quoted(history.items[ids[0]].text)} "
        "on, were added to it again. A client that resends its history makes the thread grow with the square "
        "of the turns."
    )
    return Finding(DUPLICATED_HISTORY, history.steps[index].turn, why, None if sure else "warning", position)
