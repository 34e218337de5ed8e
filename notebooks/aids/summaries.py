"""What shortening a history did: to state, to one request, and to a whole run."""

import textwrap
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import statelab
from statelab.course.kit import (
    SENT,
    SUMMARY,
    SYSTEM_ROLES,
    Picture,
    add_key,
    draw_kept,
    picture,
    short,
    template,
    text_of,
    translatable,
    translate,
    turn_axes,
)

Message = dict[str, Any]
LANGCHAIN_HEADING = "Here is a summary of the conversation to date"
_MOST_ROWS = 12
_DROPPED, _NEW = translate("[dropped]"), translate("[new]")
_COLUMNS = template("""
<div class="tex2jax_ignore mathjax_ignore" style="display:flex;gap:2em;font-size:90%;overflow-wrap:anywhere">
{% for heading, rows in columns.items() %}
<div style="flex:1;min-width:0"><p><b>{{ heading }}</b></p>
{% for label, text in rows %}
{% set colour = summary_colour if text.startswith(summary_start) else "transparent" %}
<div style="white-space:pre-wrap;border-left:3px solid {{ colour }};padding-left:.5em;margin:.3em 0"><i>
{{- label }}</i> {% for line in text.splitlines(keepends=True) %}
{% if line.startswith(marks) %}<b>{{ line }}</b>{% else %}{{ line }}{% endif %}
{% endfor %}</div>
{% endfor %}
</div>
{% endfor %}
</div>
""")


@dataclass(frozen=True, repr=False)
class Columns:
    """Lists of (label, text) under their headings: side by side in a notebook, in sequence as text."""

    columns: dict[str, list[tuple[str, str]]]

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join([heading, *(textwrap.indent(f"{label} {text}", "  ") for label, text in rows)])
            for heading, rows in self.columns.items()
        )

    def _repr_html_(self) -> str:
        marks = (f"{_DROPPED} ", f"{_NEW} ")
        return _COLUMNS(
            columns=self.columns, marks=marks, summary_start=LANGCHAIN_HEADING, summary_colour=SUMMARY
        )


def what_was_played(conversation: Any, state: Sized) -> str:
    """How many of a transcript's messages reached state, and why the others did not."""
    messages = list(conversation.messages)
    prompt = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    unanswered = list(takewhile(lambda message: message["role"] not in ("assistant", "tool"), messages[::-1]))
    lines = [
        translate(
            "Messages in the transcript: {total}. In state at the end: {kept}.",
            total=len(messages),
            kept=len(state),
        )
    ]
    if prompt:
        lines.append(
            translate("Sent as the system prompt, and not kept in state: {count}.", count=len(prompt))
        )
    if unanswered:
        lines.append(translate("Not played, because no reply follows: {count}.", count=len(unanswered)))
        lines += [f"  {message['role']}: {short(text_of(message), 80)}" for message in unanswered[::-1]]
    if (added := len(state) + len(prompt) + len(unanswered) - len(messages)) > 0:
        lines.append(
            translate("Added by playback, for tool calls that have no result: {count}.", count=added)
        )
    return "\n".join(lines)


def what_shrank(unlimited: Sized, states: Mapping[str, Sized]) -> str:
    """The length of each run's final state, and which are shorter than that of the run with no limit."""
    lines = [
        translate("{name:6} {count:4} messages in state at the end", name=name, count=len(state))
        for name, state in states.items()
    ]
    if smaller := [name for name, state in states.items() if len(state) < len(unlimited)]:
        lines.append(translate("State got smaller with: {names}.", names=", ".join(smaller)))
    else:
        lines.append(
            translate("State got smaller with none of them. Try a lower BUDGET, and run the lesson again.")
        )
    return "\n".join(lines)


def _summary_lines(messages: list[Message]) -> list[str]:
    return next(
        (text.splitlines() for text in map(text_of, messages) if text.startswith(LANGCHAIN_HEADING)), []
    )


def _outline(messages: list[Message], other: list[Message], mark: str) -> list[tuple[str, str]]:
    """The start of each message. A summary is shown whole, with `mark` on lines that `other`'s summary lacks."""
    shared, rows = _summary_lines(other), []
    for message in (message for message in messages if message["role"] not in SYSTEM_ROLES):
        text = short(text_of(message), 60)
        if summary := _summary_lines([message]):
            lines = (line if line in shared else f"{mark} {line}" for line in summary[1:] if line)
            text = "\n".join([summary[0], *lines])
        rows.append((f"{message['role']}:", text))
    if len(rows) > _MOST_ROWS:
        rows[3:-6] = [("…", translate("{count} more messages", count=len(rows) - 9))]
    return rows


def before_and_after(run: str, number: int | None = None) -> Columns:
    """The agent's requests on either side of a run's middle summary, or the one at index `number`."""
    calls = statelab.requests(run)
    summaries, asked = calls.index[calls["purpose"] == "summary"], calls[calls["purpose"] == "agent"]
    number = len(summaries) // 2 if number is None else number
    if summaries.empty:
        return Columns({translate("No summary was written. Lower BUDGET to see one."): []})
    if not -len(summaries) <= number < len(summaries):
        problem = translate("This run's summaries are numbered 0 to {last}.", last=len(summaries) - 1)
        return Columns({problem: []})
    before, after = asked.loc[: summaries[number]].tail(1), asked.loc[summaries[number] :].head(1)
    columns = {}
    for side, mark, own, other in [
        (translatable("Before: turn {turn}, {tokens:,} tokens"), _DROPPED, before, after),
        (translatable("After: turn {turn}, {tokens:,} tokens"), _NEW, after, before),
    ]:
        for call in own.itertuples():  # none, if the summary came before the first request
            heading = translate(side, turn=call.turn, tokens=call.tokens)
            columns[heading] = _outline(call.messages, next(iter(other["messages"]), []), mark)
    return Columns(columns)


def plot_setting(conversation: Any, run: str) -> Picture:
    """A run's request sizes and bill, above its map of facts."""
    turns, facts = statelab.growth(run), statelab.kept(conversation, run)
    sent, summarizer, summaries = turns[["sent_tokens", "summary_tokens", "summaries"]].sum()
    bill = translate(
        "{sent:,} tokens sent, and {summarizer:,} for the summarizer. Summaries (▼): {summaries}",
        sent=sent,
        summarizer=summarizer,
        summaries=summaries,
    )
    needed = facts[facts["needed"]]
    alt = translate(
        "{bill}. Facts visible when needed: {visible} of {needed}.",
        bill=bill,
        visible=needed["visible"].sum(),
        needed=len(needed),
    )
    with picture(alt, 2.8 if facts.empty else 5.4) as figure:
        axes = figure.subplots(1 if facts.empty else 2, sharex=True, squeeze=False)[:, 0]
        events = turns[turns["summaries"] > 0]
        axes[0].plot(turns["turn"], turns["sent_peak"], color=SENT, linewidth=1.7)
        axes[0].plot(events["turn"], events["sent_peak"], "v", color=SUMMARY, ms=5.5)
        turn_axes(axes[0], bill, translate("largest request, tokens"))
        if not facts.empty:
            draw_kept(facts, axes[1])
            add_key(figure)
        axes[-1].set_xlabel(translate("turn"))
    return figure
