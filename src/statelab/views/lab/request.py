"""One model call in the lab: the messages that a strategy sent, beside those that it left out."""

from markupsafe import Markup

from statelab.database.secrets import Redactor
from statelab.language import translate
from statelab.markup import template
from statelab.strategies.messages import Message
from statelab.views.inspector.fragments import (
    MAX_CHARACTERS,
    count_of_messages,
    count_of_tokens,
    expandable,
    highlighted,
    note,
    text_and_calls,
)
from statelab.views.lab.sweep import Sweep, Trace

_NEWEST = 60  # older messages are folded away
_PREVIEW = 150
_PAGE_CHARACTERS = 1_000_000  # shared among the messages, so that a long transcript does not freeze the page
_MISS_HEADINGS = {
    "gone": translate("Needed by this call, and gone:"),
    "unclear": translate("Sent, but no longer with the words that say what it is:"),
    "rule": translate("The user's instruction, dropped at this call:"),
}

_REQUEST = template("""
<div class="sl-heading" role="status">
<b>{{ translate("Turn {turn:,}, call {call:,} of {calls:,}.", turn=turn, call=call, calls=calls) }}</b>
{% if others %}
{{ translate("Other calls of this turn that lack something: {calls}.", calls=others | join(", ")) }}
{% endif %}
{% for heading, facts in misses if facts %}
<div><b>{{ heading }}</b> {{ facts | join(", ") }}</div>
{% endfor %}
</div>
<div class="sl-requests">
{% for kind, name, heading, earlier, rows in columns %}
<div><b class="sl-title">{{ heading }}</b>
<div class="sl-messages sl-{{ kind }}-messages" tabindex="0" role="region" aria-label="{{ name }}">
{% if earlier %}
{% set title = translate_count(earlier | length, "{count} earlier message", "{count:,} earlier messages") %}
<details><summary>{{ title }}</summary>{{ earlier | join }}</details>
{% endif %}
{{ rows | join }}
</div></div>
{% endfor %}
</div>
<p class="sl-quiet">{{ translate("A blue bar marks a message that was sent as it is, "
    "and a pink bar one that the strategy wrote or shortened.") }}</p>
""")
_MESSAGE = template(
    '<div class="sl-message{{ " sl-written" if written }}"><b>{{ role }}</b> {{ text }}</div>'
)


class RequestView:
    """It draws each message of the transcript once, and hides any secret in it."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._redactor = sweep, Redactor()
        messages = sweep.conversation.messages
        self._texts = dict(
            zip(map(id, messages), map(text_and_calls, self._redactor.plain(messages)), strict=True)
        )
        self._most = min(MAX_CHARACTERS, max(_PREVIEW, _PAGE_CHARACTERS // max(1, len(messages))))
        self._drawn: dict[tuple[int, str], Markup] = {}

    def html(self, trace: Trace, turn: int, call: int) -> Markup:
        """`call` counts from 1 in its turn."""
        if not (numbers := self._sweep.calls_by_turn.get(turn)):
            return note(translate("Turn {turn:,} has no model call.", turn=turn))
        number = numbers[call - 1]
        sent, misses = trace.request(number), trace.misses.get(number, [])
        sent_ids = set(map(id, sent))
        gone = [message for message in self._sweep.history(number) if id(message) not in sent_ids]
        facts = {miss.fact: self._redactor.text(miss.fact) for miss in misses}
        by_heading = [
            (heading, [highlighted(facts[miss.fact], facts[miss.fact]) for miss in misses if miss.how == how])
            for how, heading in _MISS_HEADINGS.items()
        ]
        size = f"{count_of_messages(len(sent))}, {count_of_tokens(trace.tokens[number])}"
        gone_heading = translate("Gone or shortened: {size}", size=count_of_messages(len(gone)))
        marked = list(facts.values())
        return _REQUEST(
            turn=turn,
            call=call,
            calls=len(numbers),
            others=[at for at, each in enumerate(numbers, 1) if each in trace.misses and each != number],
            misses=by_heading,
            columns=[
                ("sent", translate("Sent"), translate("Sent: {size}", size=size), *self._rows(sent, marked)),
                ("gone", translate("Gone"), gone_heading, *self._rows(gone, marked)),
            ],
        )

    def _rows(self, messages: list[Message], facts: list[str]) -> tuple[list[Markup], list[Markup]]:
        """Those that are folded away, and the rest: the newest, what the strategy wrote, and what has a fact."""
        earlier: list[Markup] = []
        rows: list[Markup] = []
        for at, message in enumerate(messages):
            written = id(message) not in self._texts
            text = text_and_calls(self._redactor.plain(message)) if written else self._texts[id(message)]
            fact = next((fact for fact in facts if fact in text), "")
            is_shown = written or fact or at >= len(messages) - _NEWEST
            (rows if is_shown else earlier).append(self._row(message, text, fact, written))
        return earlier, rows

    def _row(self, message: Message, text: str, fact: str, written: bool) -> Markup:
        if written:  # such as a summary, which is what the user came to read
            return _MESSAGE(role=message["role"], text=expandable(text, fact, 4000), written=True)
        if (key := (id(message), fact)) not in self._drawn:
            shown = expandable(text, fact, _PREVIEW, self._most)
            self._drawn[key] = _MESSAGE(role=message["role"], text=shown, written=False)
        return self._drawn[key]
