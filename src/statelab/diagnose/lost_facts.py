"""Values that were needed after they had left the request: by a tool call, or by the user's question."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from statelab.compare.message_text import is_visible, plain_text
from statelab.compare.probes import Need, Transcript
from statelab.compare.scoring import Request
from statelab.conversation import Conversation
from statelab.diagnose.advice import once_per_thread
from statelab.diagnose.compacting import Check
from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.diagnose.keeping_facts import Lost, advice_for
from statelab.diagnose.questions import Statements
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Run
from statelab.strategies.messages import Message, calls_of
from statelab.strategies.text import leaves
from statelab.words import counted

LOST_FACT = Fault("lost-fact", "warning", "07_strategy_lab")


class _Needed(NamedTuple):
    values: list[str]  # any one of them would do
    check: Check
    is_users: bool  # whether the user gave it or asked for it
    lack: str | None = None  # if the request lacked it: the start of a sentence that says so
    message_id: str | None = None  # a message that had it, and that the request lacked


def lost_facts(history: MessageHistory) -> Iterator[Finding]:
    by_tools, by_users = _NeededByTools(history), _NeededByUsers(history)
    reported: set[str] = set()
    lost: list[tuple[int, _Needed]] = []
    others: list[Check] = []  # advice must keep these too
    shortened = False
    for index, call, change in history.call_changes:
        said = history.count_said_before(index)
        shortened = shortened or any(history.items[id_].kind != "system" for id_ in change.removed)
        if not shortened and call.message_count >= said:
            continue
        for needed in (*by_tools.needed(call, said), *by_users.needed(index, call, said)):
            if needed.lack and reported.isdisjoint(needed.values):
                reported.update(needed.values)
                lost.append((index, needed))
            else:
                others.append(needed.check)
    lost.sort(key=lambda pair: not pair[1].is_users)  # only the first few are listed
    checks = [needed.check for _, needed in lost] + others
    advice = advice_for(history, [Lost(index, needed.message_id) for index, needed in lost], checks)
    for (index, needed), fix in zip(lost, advice, strict=True):
        why = f"{needed.lack}{_cause(history, index, needed.message_id)}"
        if (sent := history.steps[index].call) and sent.is_inferred and sent.usage:
            why += (
                f" This is inferred from the provider's count, {sent.usage.input:,} tokens, which fits only the "
                f"newest {counted(sum(m['role'] != 'system' for m in history.run.messages(sent)), 'message')}."
            )
        if field := _field_with(history, index, needed.values[0]):
            why += (
                f" The field {quoted(field)} still has it, so this is safe if your prompt shows that field."
            )
        yield Finding(LOST_FACT, history.steps[index].turn, why, field and "note", advice=fix)


def _cause(history: MessageHistory, index: int, id_: str | None) -> str:
    """What removed the message, and at which turn."""
    if id_ is None:
        return "."
    steps = [at for at, _ in history.left_state.get(id_, ())] or _left_requests(history).get(id_, [])
    earlier = bisect_right(steps, index)
    when = f"at turn {history.steps[steps[earlier - 1]].turn}, " if earlier else ""
    return f": {when}{history.why_gone(id_, index).cause}."


@once_per_thread
def _left_requests(history: MessageHistory) -> dict[str, list[int]]:
    """For each message, the steps whose request lacked it after one that had it."""
    left = defaultdict(list)
    for index, _, change in history.call_changes:
        for id_ in change.removed:
            left[id_].append(index)
    return left


def _field_with(history: MessageHistory, index: int, value: str) -> str | None:
    """Without the real requests, we cannot tell whether a prompt showed a field of the state."""
    state = history.steps[index].state
    fields = history.run.fields(state) if state and not history.run.has.requests else {}
    return next((path[0] for path, leaf in leaves(fields) if is_visible(value, str(leaf))), None)


def _place(run: Run, call: Call) -> str:
    return "the state" if run.has.states and not (run.has.requests or call.is_inferred) else "the request"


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

    def needed(self, call: Call, said: int) -> Iterator[_Needed]:
        following = self._history.said[said : said + 50]
        if call.reply_id not in following or not calls_of(self._items[call.reply_id].body):
            return
        for need in self._needs.get(said + following.index(call.reply_id), []):
            is_users = any(self._transcript.messages[at]["role"] == "user" for at in need.holders)
            check = Check(need.position, partial(self._keeps, need))
            yield _Needed([need.fact], check, is_users, *self._lack(need, call))

    def _keeps(self, need: Need, request: list[Message]) -> bool:
        self._request.change_to(request)
        return self._request.score(need).kept

    def _lack(self, need: Need, call: Call) -> tuple[str | None, str | None]:
        history, ids = self._history, self._history.run.message_ids(call)
        if self._keeps(need, history.run.messages(call)):
            return None, None
        prompts = (self._items[id_].text for id_ in ids if self._items[id_].kind == "system")
        if _in_tool_definitions(history.run, call, need.fact) or any(
            is_visible(need.fact, p) for p in prompts
        ):
            return None, None
        place = _place(history.run, call)
        lack = f"was no longer in {place}"
        if self._request.score(need).visible:
            lack = f"stood in {place} with nothing to say {'which one' if need.links else 'what'} it was"
        gone = [id_ for at in need.holders if (id_ := history.said[at]) not in ids]
        why = f"A tool call took a value from earlier in the conversation, but {quoted(need.fact)} {lack}"
        return why, gone[-1] if gone else None


class _NeededByUsers:
    """The values that a user asked for, or had to give a second time."""

    def __init__(self, history: MessageHistory) -> None:
        self._history, self._statements = history, Statements(history)
        self._calls_by_turn: dict[int, list[Call]] = defaultdict(list)
        for index, call, _ in history.call_changes:
            self._calls_by_turn[history.steps[index].turn].append(call)

    def needed(self, index: int, call: Call, said: int) -> Iterator[_Needed]:
        history, run = self._history, self._history.run
        ends = [id_ for id_ in run.message_ids(call)[-3:] if run.items[id_].kind != "system"]
        if not ends or (last := run.items[ends[-1]]).role != "user":
            return
        turn, gone = history.steps[index].turn, f"was no longer in {_place(run, call)}"
        for question, answer in self._statements.asked_for(last.text, said - 1):
            if values := [value for value in answer.values if value not in question]:
                # Any call of the turn may answer the user. This one may be a router's, or about to look it up.
                shown = next((value for value in values if len(value) > 3), values[0])  # not a house number
                lack = f"The user said {quoted(question)}, but {quoted(shown)} {gone}"
                yield self._checked(values, said, self._calls_by_turn[turn], lack, answer.message_id)
        for value, message_id in self._statements.given_again(said - 1):
            lack = f"The model asked, and the user had to give {quoted(value)} a second time. It {gone}"
            if calls := self._calls_by_turn.get(turn - 1):
                yield self._checked([value], said - 2, calls, lack, message_id)

    def _checked(
        self, values: list[str], said: int, calls: list[Call], lack: str, message_id: str
    ) -> _Needed:
        run = self._history.run
        sent = any(_in_request(run, call, value) for call in calls for value in values)
        # If the reply gives the value, an inferred request had it, perhaps in a summary that was not saved.
        replies = [run.items[call.reply_id].body for call in calls if call.is_inferred and call.reply_id]
        is_lost = not (sent or _shows_any(values, replies)) and not _in_tool_definitions(
            run, calls[0], values[0]
        )
        return _Needed(
            values, Check(said, partial(_shows_any, values)), True, lack if is_lost else None, message_id
        )


def _shows_any(values: list[str], request: list[Message]) -> bool:
    return any(is_visible(value, text) for text in map(plain_text, reversed(request)) for value in values)


def _in_request(run: Run, call: Call, value: str) -> bool:
    items = (run.items[id_] for id_ in reversed(run.message_ids(call)))
    return any(value in item.text and is_visible(value, plain_text(item.body)) for item in items)


def _in_tool_definitions(run: Run, call: Call, value: str) -> bool:
    """A tool's definition may list the value as one of its choices."""
    return call.options_id is not None and is_visible(value, run.items[call.options_id].text)
