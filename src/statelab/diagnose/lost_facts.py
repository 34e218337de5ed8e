"""Values that were needed after they had left the request: by a tool call, or by the user's question."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from statelab.compare.message_text import is_visible, plain_text
from statelab.compare.probes import Need, Transcript
from statelab.compare.scoring import Request
from statelab.conversation import Conversation
from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.diagnose.questions import Statements
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Run
from statelab.strategies.messages import calls_of

LOST_FACT = Fault(
    "lost-fact",
    "warning",
    "07_strategy_lab",
    "Carry such values past the cut: statelab.middleware('ledger:T') or 'retrieve:T', or a state field "
    "that goes into the prompt.",
)

Lost = Iterator[tuple[list[str], str]]  # values of which any one would do, and why they were missed


def lost_facts(history: MessageHistory) -> Iterator[Finding]:
    by_tools, by_users = _NeededByTools(history), _NeededByUsers(history)
    reported: set[str] = set()
    shortened = False
    for index, call, change in history.call_changes:
        said = history.count_said_before(index)
        shortened = shortened or any(history.items[id_].kind != "system" for id_ in change.removed)
        if not shortened and call.message_count >= said:
            continue
        for values, why in (*by_tools.lost(index, call, said), *by_users.lost(index, call, said)):
            if reported.isdisjoint(values):
                reported.update(values)
                yield Finding(LOST_FACT, history.steps[index].turn, why)


class _NeededByTools:
    """The values that tool calls took from the thread, found and scored as compare() does it."""

    def __init__(self, history: MessageHistory) -> None:
        self._history, self._items = history, history.items

    @cached_property
    def _transcript(self) -> Transcript:
        return Transcript(Conversation("", [self._items[id_].body for id_ in self._history.said]))

    @cached_property
    def _needs(self) -> dict[int, list[Need]]:
        needs = defaultdict(list)
        for need in self._transcript.value_needs:
            needs[need.position].append(need)
        return needs

    @cached_property
    def _request(self) -> Request:
        return Request(self._transcript)

    def lost(self, index: int, call: Call, said: int) -> Lost:
        following = self._history.said[said : said + 50]
        if call.reply_id not in following or not calls_of(self._items[call.reply_id].body):
            return
        for need in self._needs.get(said + following.index(call.reply_id), []):
            if why := self._why_lost(need, index, call):
                yield [need.fact], why

    def _why_lost(self, need: Need, index: int, call: Call) -> str | None:
        history, ids = self._history, self._history.run.message_ids(call)
        self._request.change_to(history.run.messages(call))
        if (score := self._request.score(need)).kept:
            return None
        prompts = (self._items[id_].text for id_ in ids if self._items[id_].kind == "system")
        if _in_tool_definitions(history.run, call, need.fact) or any(
            is_visible(need.fact, p) for p in prompts
        ):
            return None
        lack = "was no longer in the request"
        if score.visible:
            lack = f"stood in the request with nothing to say {'which one' if need.links else 'what'} it was"
        gone = [id_ for at in need.holders if (id_ := history.said[at]) not in ids]
        cause = f": {history.why_gone(gone[-1], index).cause}" if gone else ""
        return f"A tool call took a value from earlier in the conversation, but {quoted(need.fact)} {lack}{cause}."


class _NeededByUsers:
    """The values that a user asked for."""

    def __init__(self, history: MessageHistory) -> None:
        self._history, self._statements = history, Statements(history)
        self._calls_by_turn: dict[int, list[Call]] = defaultdict(list)
        for index, call, _ in history.call_changes:
            self._calls_by_turn[history.steps[index].turn].append(call)

    def lost(self, index: int, call: Call, said: int) -> Lost:
        history, run = self._history, self._history.run
        if not call.message_count or (last := run.items[run.message_ids(call)[-1]]).role != "user":
            return
        for question, answer in self._statements.asked_for(last.text, said - 1):
            values = [value for value in answer.values if value not in question]
            # Any call of the turn may answer the user. This one may be a router's, or about to look it up.
            calls = self._calls_by_turn[history.steps[index].turn]
            sent = any(_in_request(run, each, value) for each in calls for value in values)
            if values and not sent and not _in_tool_definitions(run, call, values[0]):
                cause = history.why_gone(answer.message_id, index).cause
                lack = f"{quoted(values[0])} was no longer in the request"
                yield values, f"The user said {quoted(question)}, but {lack}: {cause}."


def _in_request(run: Run, call: Call, value: str) -> bool:
    items = (run.items[id_] for id_ in reversed(run.message_ids(call)))
    return any(value in item.text and is_visible(value, plain_text(item.body)) for item in items)


def _in_tool_definitions(run: Run, call: Call, value: str) -> bool:
    """A tool's definition may list the value as one of its choices."""
    return call.options_id is not None and is_visible(value, run.items[call.options_id].text)
