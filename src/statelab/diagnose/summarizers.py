"""Summarizers at fault: one that is sent a split tool call, returns nothing, or runs at nearly every call."""

import re
from collections.abc import Iterator
from statistics import median

from statelab.diagnose.advice import rebuilt, round_up, setup_of, with_strategy
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.diagnose.pairing import ORPHAN_RESULT, UNANSWERED_CALL
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item, State
from statelab.strategies.pairing import exchanges
from statelab.strategies.text import parsed
from statelab.words import counted

EMPTY_SUMMARY = Fault("empty-summary", "error", "06_summarization")
CONSTANT_SUMMARIES = Fault("constant-summaries", "warning", "06_summarization")

_HEADING_ALONE = re.compile(r"\W*(?:here is a |this is a )?summary\b[^\n:]{0,80}:\s*", re.IGNORECASE)
_EMPTY_TAGS = re.compile(r"<(\w*summary\w*)>\s*</\1>")
_OF_CALLS, _SUMMARIES = 5, 4  # "nearly every call" is this many summaries within this many calls
_IMPORT = "from langchain.agents.middleware import SummarizationMiddleware"


def without_summarizer(history: MessageHistory, budget: int, text: str) -> Advice:
    """`text` says how to correct the summarizer, and this adds a way to do without it."""
    if setup_of(history) == "agno":  # its own ways to shorten a history all call a summarizer
        return Advice(text)
    return with_strategy(
        history, f"compact:{budget}", f"{text} Or replace it with this, which quotes and calls no model."
    )


def split_calls(history: MessageHistory) -> Iterator[Finding]:
    """A tool call apart from its result, in a request that is not the agent's own."""
    for step in history.steps:
        call = step.call
        if not call or call.is_agents or (call.api == "responses" and not call.error):
            continue
        messages = history.run.messages(call)
        if exchange := next((each for each in exchanges(messages) if each.orphans or each.unanswered), None):
            if exchange.orphans:
                fault, at = ORPHAN_RESULT, exchange.orphans[0]
                what = f"the tool result {quoted(messages[at].get('content'))} without its call"
            else:
                fault, at = UNANSWERED_CALL, exchange.start
                what = f"a call to {quoted(exchange.unanswered[0]['function']['name'])} without its result"
            who = "summarizer" if call.purpose == "summary" else "memory manager"
            refused = "the provider refused it" if call.error else "a provider refuses it"
            why = f"The {who}'s request had {what}, so {refused}. The history was cut inside an exchange."
            budget = round_up(max(1000, 2 * call.tokens))
            advice = without_summarizer(history, budget, "Cut the history only between whole exchanges.")
            yield Finding(fault, step.turn, why, message=at, advice=advice)
            return


def _is_blank(reply: Item) -> bool:
    """Whether a summarizer's reply has nothing in it. A provider's own compaction has no text, and is not blank."""
    fields = parsed(reply.text)
    text = fields.get("summary", reply.text) if isinstance(fields, dict) else reply.text
    parts = reply.body.get("provider_items") or ()
    return not str(text or "").strip() and all(part.get("type") == "reasoning" for part in parts)


def _says_nothing(item: Item, after_blank_reply: bool) -> bool:
    """Whether it is a summary's heading or tags, with no summary."""
    if item.kind not in ("summary", "system", "dialogue") or item.role == "assistant":
        return False
    if item.kind == "summary" or after_blank_reply:
        text = item.text.strip()
        is_heading = (
            text.endswith(":") and "\n" not in text and (item.kind == "summary" or "summar" in text.lower())
        )
        if (
            is_heading
            or _EMPTY_TAGS.search(text)
            or (item.kind == "summary" and not text and not item.tokens)
        ):
            return True
    return len(item.text) < 200 and _HEADING_ALONE.fullmatch(item.text) is not None


def empty_summaries(history: MessageHistory) -> Iterator[Finding]:
    """An empty reply is a fault only once it is used. A design may refuse it and keep the history."""
    items, steps = history.items, history.steps
    blank = [
        at
        for at, step in enumerate(steps)
        if (call := step.call) and call.purpose == "summary" and not call.error
        if call.reply_id and _is_blank(items[call.reply_id])
    ]
    blank_steps, previous = set(blank), -1
    for number, (index, holder, change) in enumerate(history.sent_changes):
        after_blank, previous = not blank_steps.isdisjoint(range(previous + 1, index)), index
        new = [items[id_] for id_ in change.inserted + change.appended]
        removed = [id_ for id_ in change.removed if items[id_].kind in ("dialogue", "tool", "summary")]
        # A summary opens the history. Later on, "Summary of the call:" is something that a user typed.
        candidates = (
            each for each in new if each.kind != "dialogue" or removed or (not number and each in new[:2])
        )
        if any(_says_nothing(each, after_blank) for each in candidates) or (
            after_blank and not change.inserted and _went_for_nothing(history, removed, holder)
        ):
            lost = (
                f"the messages from {quoted(items[removed[0]].text)} on"
                if removed
                else "the earlier messages"
            )
            why = f"A summary with nothing in it took the place of {lost}."
            if blank:
                why += f" The summarizer's reply was empty in {counted(len(blank), 'call')}."
            yield Finding(EMPTY_SUMMARY, steps[index].turn, why, advice=_never_empty(history))
            return


def _went_for_nothing(history: MessageHistory, removed: list[str], request: Call | State) -> bool:
    """Whether messages left the state for a summary, and the request has none."""
    losses = (loss for id_ in removed for _, loss in history.left_state.get(id_, ()))
    kinds = (history.items[id_].kind for id_ in history.run.message_ids(request))
    return any(loss.how == "summarized" for loss in losses) and "summary" not in kinds


def _never_empty(history: MessageHistory) -> Advice:
    trigger = round_up(max(1000, *(holder.tokens for _, holder, _ in history.sent_changes)))
    cause = "A reply can be empty when a model spends all its tokens on thinking, so check that limit."
    if (setup := setup_of(history)) != "create_agent":
        return without_summarizer(history, trigger, cause)
    before = f"""
        def summarize(old):
            summary = model.invoke("Summarize this, with every id:\\n" + get_buffer_string(old)).text.strip()
            return summary or get_buffer_string(statelab.apply("ledger:{trigger // 3}", old)[0])


        summarizing = SummarizationMiddleware(
            model,
            summarizer=summarize,
            trigger=("tokens", {trigger}),
            keep=("tokens", {trigger // 5}),
            trim_tokens_to_summarize=None,
        )
    """
    imports = ["import statelab", _IMPORT, "from langchain_core.messages import get_buffer_string"]
    text = f"{cause} Never accept an empty summary: quote the old messages in its place."
    return Advice(text, rebuilt(setup, "middleware=[summarizing]", imports=imports, before=before))


def constant_summaries(history: MessageHistory) -> Iterator[Finding]:
    calls, summarized = history.call_changes, list(_summarized_calls(history))
    spans = zip(summarized, summarized[_SUMMARIES - 1 :], strict=False)
    start = next((first for first, last in spans if last - first < _OF_CALLS), None)
    if start is None:
        return
    items, summarized = history.items, [number for number in summarized if number >= start]
    kept = int(median(calls[number][1].tokens for number in summarized))
    growth = int(median(sum(items[id_].tokens for id_ in calls[number][2].appended) for number in summarized))
    steps = history.steps[calls[start - 1][0] :]
    read = sum(step.call.tokens for step in steps if step.call and step.call.purpose == "summary")
    why = (
        f"The history was summarized before {len(summarized):,} of the last {len(calls) - start:,} calls. What a "
        f"summary keeps, about {kept:,} tokens, is over the trigger or within one step of it, so the next call "
        "summarizes again."
    ) + (f" The summarizer read {read:,} tokens for this." if read else "")
    options_id = calls[start][1].options_id
    fixed = items[options_id].tokens if options_id else 0
    advice = _room_to_grow(history, keep=round_up(max(growth, kept / 3, 50)), growth=growth, fixed=fixed)
    yield Finding(CONSTANT_SUMMARIES, history.steps[calls[start][0]].turn, why, advice=advice)


def _summarized_calls(history: MessageHistory) -> Iterator[int]:
    """The number of each call of the agent that had messages replaced with a new summary just before it."""
    items, previous = history.items, 0
    for number, (index, call, change) in enumerate(history.call_changes):
        between, previous = history.steps[previous:index], index
        if not any(items[id_].kind in ("dialogue", "tool") for id_ in change.removed):
            continue
        if history.run.has.requests:  # a note that a strategy writes with no model costs nothing
            opening = history.run.message_ids(call)[:4]
            wrote = any(step.call and _replaces_history(history, step.call) for step in between)
            if wrote and any(history.is_summary(id_, index) for id_ in opening):
                yield number
        elif any(items[id_].kind == "summary" for id_ in change.inserted + change.appended):
            yield number


def _replaces_history(history: MessageHistory, call: Call) -> bool:
    """A summary in JSON is a record of the session, as Agno's is, and is written after each turn by design."""
    return (
        call.purpose == "summary" and not call.error and not history.run.options(call).get("response_format")
    )


def _room_to_grow(history: MessageHistory, keep: int, growth: int, fixed: int) -> Advice:
    trigger = round_up(2 * keep + 8 * growth + fixed)
    text = (
        f"Keep far less than the trigger, and give both in tokens. Each call adds about {growth:,} tokens, so "
        f"keeping {keep:,} of {trigger:,} leaves room for about eight calls."
    )
    if (setup := setup_of(history)) != "create_agent":
        return with_strategy(history, f"compact:{trigger}", text)
    before = f"""
        summarizing = SummarizationMiddleware(
            model, trigger=("tokens", {trigger}), keep=("tokens", {keep}), trim_tokens_to_summarize=None
        )
    """
    return Advice(text, rebuilt(setup, "middleware=[summarizing]", imports=[_IMPORT], before=before))
