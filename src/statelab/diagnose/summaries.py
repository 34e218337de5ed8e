"""Summaries that replaced messages which the summarizer never read."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache

from statelab.diagnose.advice import once_per_thread, rebuilt, round_up, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory, letters_and_digits
from statelab.run.model import Call, Item
from statelab.strategies.messages import content_of

UNREAD_HISTORY = Fault("unread-history", "error", "06_summarization")

_PLACEHOLDER = "too long to summarize"  # what SummarizationMiddleware writes when it calls no model
_RECENT_CALLS = 8  # some designs summarize messages a few turns before they remove them


def unread_history(history: MessageHistory) -> Iterator[Finding]:
    items, steps = history.items, history.steps
    summarizing = [
        (at, step.call) for at, step in enumerate(steps) if step.call and step.call.purpose == "summary"
    ]

    @cache
    def text_read(call: Call) -> str:
        return letters_and_digits("".join(items[id_].text for id_ in history.run.message_ids(call)))

    def unread(messages: list[Item], calls: list[Call]) -> list[Item]:
        read = "".join(map(text_read, calls)) if messages else ""
        return [item for item in messages if not _is_mostly_in(content_of(item.body), read)]

    for index, _, change in history.state_changes:
        removed = [items[id_] for id_ in change.removed if items[id_].kind in ("dialogue", "tool", "summary")]
        if not removed:
            continue
        calls, new = (
            history.summary_calls_before(index),
            (items[id_] for id_ in change.inserted + change.appended),
        )
        if not calls and not any(item.kind == "summary" and _PLACEHOLDER in item.text for item in new):
            continue
        earlier = bisect_left(summarizing, index, key=lambda pair: pair[0])
        recent = [call for _, call in summarizing[max(0, earlier - _RECENT_CALLS) : earlier]]
        if missed := unread(unread(removed, calls), recent):
            what = (
                f"for a summary, and the summarizer was never shown {len(missed):,} of them"
                if calls
                else "for a placeholder, and no summarizer read them"
            )
            who, first = history.changed_by(index), quoted(missed[0].text)
            why = (
                f"{who[0].upper()}{who[1:]} removed {len(removed):,} messages {what}, starting with {first}."
            )
            yield Finding(UNREAD_HISTORY, steps[index].turn, why, advice=_reading_all(history, index))


def _reading_all(history: MessageHistory, index: int) -> Advice:
    text = "Let the summarizer read all that it replaces."
    before, after = history.steps[index - 1].state, history.steps[index].state
    assert before and after
    if setup_of(history) != "create_agent" or not (before.next_node or "").startswith(
        "SummarizationMiddleware"
    ):
        return Advice(
            f"{text} Your own code chooses what it is shown, so the change is in {history.changed_by(index)}."
        )
    trigger, keep = _summary_settings(history)
    summarizing = f"""
        summarizing = SummarizationMiddleware(
            model, trigger=("tokens", {trigger}), keep=("messages", {keep}), trim_tokens_to_summarize=None
        )
    """
    imports = ["from langchain.agents.middleware import SummarizationMiddleware"]
    return Advice(
        f"{text} By default, SummarizationMiddleware shows it only the newest 4,000 tokens.",
        rebuilt("create_agent", "middleware=[summarizing]", imports=imports, before=summarizing),
    )


@once_per_thread
def _summary_settings(history: MessageHistory) -> tuple[int, int]:
    """The largest request that the thread was allowed, and the fewest messages that a summary left."""
    kept = (
        state.message_count - 1
        for _, state, change in history.state_changes
        if any(history.items[id_].kind == "summary" for id_ in change.inserted + change.appended)
    )
    largest = max((call.tokens for _, call, _ in history.call_changes), default=1)
    return round_up(largest), max(1, min(kept, default=1))


def _is_mostly_in(text: str, read: str) -> bool:
    """Most is enough, because a summarizer's prompt may reformat a line, or cut the ends off."""
    lines = [line for line in map(letters_and_digits, text.splitlines()) if line]
    return 2 * sum(len(line) for line in lines if line in read) >= sum(map(len, lines))
