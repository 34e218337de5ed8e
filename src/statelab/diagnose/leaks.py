"""One user's value in another user's request. This is the one rule that reads across threads."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from statelab.compare.message_text import plain_text
from statelab.diagnose.advice import LANGGRAPH, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory, answered_call
from statelab.run.model import Item, Step
from statelab.strategies.messages import calls_of
from statelab.strategies.text import CODE, EMAIL, fold, leaves, parsed, split_sentences

CROSS_USER_LEAK = Fault("cross-user-leak", "error", "04_threads_checkpoints_store")

# Words with which users say that a value is their own. Match it against fold(text).
_OWN = re.compile(
    r"\b(?:my|mine|our|i am|i'm|i live|call me|remember|save|mis?|soy|me llamo|vivo|recuerda|guarda)\b"
)
_FULL_NAME = re.compile(r"\b(?=([A-ZÀ-Þ][^\W\d_]+ [A-ZÀ-Þ][^\W\d_]+)\b)")
_GIVES_NAME = re.compile(r"(?i:\b(?:name is|i am|i'm|call me|soy|me llamo|nombre es)) (\w+ \w+)")
_WRITES = re.compile(r"save|set|add|update|store|remember|write|put|create|register", re.IGNORECASE)
_SPACED_NUMBER = re.compile(r"\b\d{3,6}(?: \d{3,6}){2,4}\b")  # a card or a telephone
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d.*|\d{1,4}([./-])\d\d?\1\d{1,4}|\d[\d,]*[.,:]\d+\w*|\d+0{3}")

Key = tuple[str, ...]


class Sighting(NamedTuple):
    """The first time that a message was in a request of one user's."""

    user: str
    history: MessageHistory
    step_index: int
    id: str
    is_input: bool  # whether it is what the user has just written

    @property
    def step(self) -> Step:
        return self.history.steps[self.step_index]

    @property
    def item(self) -> Item:
        return self.history.items[self.id]


class Owner(NamedTuple):
    user: str
    history: MessageHistory
    key: str | None = None  # its name in the user's context or state, if it comes from there


def identifiers(text: str) -> list[str]:
    """Values that two people are unlikely to have by chance. Dates, amounts and short numbers are not."""
    codes = (each for each in CODE.findall(EMAIL.sub(" ", text)) if not _DATE_OR_AMOUNT.fullmatch(each))
    long = [each for each in codes if len(each) >= 5 + each.isdigit() and sum(map(str.isdigit, each)) >= 3]
    return [*EMAIL.findall(text), *long, *_SPACED_NUMBER.findall(text)]


def _claimed(text: str) -> set[str]:
    """The values that a user gives as their own: "My card is ...", but not "Is ... in stock?"."""
    own = [each for each in split_sentences(text.replace("’", "'")) if _OWN.search(fold(each))]
    return {
        *EMAIL.findall(text),
        *(v for each in own for v in (*identifiers(each), *_GIVES_NAME.findall(each))),
    }


def _sightings(histories: Sequence[MessageHistory]) -> list[Sighting]:
    found: dict[tuple[str, MessageHistory, str], Sighting] = {}
    for history in histories:
        for index, _, change in history.sent_changes:
            if (user := history.steps[index].invocation.user_id) is not None:
                new = [id_ for id_ in change.inserted + change.appended if history.items[id_].kind != "field"]
                replied = max(
                    (at for at, id_ in enumerate(new) if history.items[id_].role == "assistant"), default=-1
                )
                last_user = max(
                    (at for at, id_ in enumerate(new) if history.items[id_].role == "user"), default=-1
                )
                for at, id_ in enumerate(new):
                    item = history.items[id_]
                    is_input = (
                        item.kind == "dialogue" and item.role == "user" and (at > replied or at == last_user)
                    )
                    found.setdefault((user, history, id_), Sighting(user, history, index, id_, is_input))

    def time(sighting: Sighting) -> datetime:
        step = sighting.step
        return (step.call and step.call.started_at) or step.invocation.started_at or datetime.min

    return sorted(found.values(), key=time)


class _Settings:
    """The values in each user's context and state. Two users have different values under one key."""

    def __init__(self, histories: Sequence[MessageHistory]) -> None:
        self.of_user: dict[str, dict[Key, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.holders: dict[str, dict[str, tuple[Key, MessageHistory]]] = defaultdict(
            dict
        )  # by value, then user
        for history in histories:
            for invocation in history.thread.invocations:
                self._add(
                    history, invocation.user_id, {"user": invocation.user_id, "context": invocation.context}
                )
            for index, _, change in history.state_changes:
                for item in (history.items[id_] for id_ in change.inserted + change.appended):
                    if item.kind == "field" and "element" not in item.body:
                        value = dict([item.body["entry"]]) if "entry" in item.body else item.body["value"]
                        self._add(
                            history, history.steps[index].invocation.user_id, {item.body["field"]: value}
                        )

    def _add(self, history: MessageHistory, user: str | None, settings: dict[str, Any]) -> None:
        for key, value in leaves(settings):
            if user is not None and len(text := str(value)) <= 64 and text in identifiers(text):
                self.of_user[user][key].add(text)
                self.holders[text][user] = key, history

    def swapped(self, user: str, value: str, seen: Container[str]) -> Owner | None:
        """The value's one holder, if this user has another under the same key, and was never sent that."""
        if len(holders := self.holders.get(value, {})) != 1:
            return None
        [(holder, (key, history))] = holders.items()
        own = self.of_user[user].get(key)
        return Owner(holder, history, key[-1]) if own and not any(each in seen for each in own) else None

    def is_given_to(self, user: str, value: str) -> bool:
        """A value in the state may have leaked there, so only the context counts."""
        return self.holders.get(value, {}).get(user, [("",)])[0][0] in ("user", "context")


class _Values:
    """The values in every request, and whose each one is. Call `read` on each sighting, oldest first."""

    def __init__(self, histories: Sequence[MessageHistory], sightings: list[Sighting]) -> None:
        self._settings, self._in_message = _Settings(histories), dict[str, list[str]]()
        self._seen: dict[str, set[str]] = defaultdict(set)  # by user, in any request
        for each in sightings:
            if each.id not in self._in_message:
                text = plain_text(each.item.body)
                self._in_message[each.id] = list(
                    dict.fromkeys([*identifiers(text), *_FULL_NAME.findall(text)])
                )
            self._seen[each.user].update(self._in_message[each.id])
        self._typed = {value for each in sightings if each.is_input for value in self._in_message[each.id]}
        self._typed_by: dict[str, set[str]] = defaultdict(set)  # so far
        self.saved: set[str] = set()  # the values that were given to a tool that writes
        self._writers: dict[str, str] = {}  # of each user message
        options = {step.call.options_id for history in histories for step in history.steps if step.call}
        public = (value for id_ in options if id_ for value in identifiers(histories[0].items[id_].text))
        # The owner is None if no user was the first to give the value.
        self._owners: dict[str, Owner | None] = dict.fromkeys(public)

    def read(self, each: Sighting) -> Iterator[tuple[str, Owner]]:
        """The values in this message that are another user's."""
        item, values = each.item, self._in_message[each.id]
        if item.kind == "dialogue" and item.role == "user":
            writer = (
                self._writers.setdefault(each.id, each.user) if each.is_input else self._writers.get(each.id)
            )
            if each.is_input or writer in (None, each.user):
                self._typed_by[each.user].update(values)
        if any(_WRITES.search(call["function"]["name"]) for call in calls_of(item.body)):
            self.saved.update(values)
        own = _claimed(item.text) if each.is_input else set()
        # Values that are nobody's, beside others of their shape, make a catalogue.
        listed = {_shape(v) for v in values if v not in self._typed and v not in self._settings.holders}
        for value in values:
            first = self._owners.setdefault(value, Owner(each.user, each.history) if value in own else None)
            owner = first or self._settings.swapped(each.user, value, self._seen[each.user])
            is_own = value in self._typed_by[each.user] or self._settings.is_given_to(each.user, value)
            is_listed = _shape(value) in listed and not _FULL_NAME.fullmatch(value)
            if owner and owner.user != each.user and not is_own and not is_listed:
                yield value, owner


def _shape(value: str) -> str:
    """What the ids of one list share: "SKU-1234" and "SKU-77" both give "SKU-0"."""
    return re.sub(r"\d+", "0", value)


def leaks(histories: Sequence[MessageHistory]) -> Iterator[tuple[MessageHistory, Finding]]:
    """Each finding comes with the thread that received the value."""
    users = {history: {each.user_id for each in history.thread.invocations} for history in histories}
    if len(set().union(*users.values()) - {None}) < 2:
        return
    sightings = _sightings(histories)
    values, reported = _Values(histories, sightings), set()
    for each in sightings:
        for value, owner in values.read(each):
            # A thread that both users write to has a finding of its own.
            if owner.user not in users[each.history] and (each.history, owner.user) not in reported:
                reported.add((each.history, owner.user))
                yield each.history, _finding(each, value, owner, was_saved=value in values.saved)


def _finding(each: Sighting, value: str, owner: Owner, was_saved: bool) -> Finding:
    history, item, is_sure = each.history, each.item, True
    thread = f" in thread {quoted(owner.history.thread.id)}" if owner.history.thread.id is not None else ""
    origin = (
        f"is the {quoted(owner.key)} of {quoted(owner.user)}"
        if owner.key
        else f"was first given by {quoted(owner.user)}"
    )
    if item.kind == "tool":
        calls = (call for id_ in history.said for call in calls_of(history.items[id_].body))
        tool: dict[str, str] = next(
            (call["function"] for call in calls if call["id"] == answered_call(item)), {}
        )
        place = f"a result of the tool {quoted(tool['name'])}" if tool else "a tool's result"
        is_sure = was_saved or not parsed(tool.get("arguments", ""))  # a lookup may find what anyone can see
        fix = "The tool keeps data where all users share it, such as in a global, a cache or one namespace."
    elif item.kind == "dialogue":
        place, fix = (
            "the history",
            "One list of messages serves several users. Make a new one for each conversation.",
        )
    else:
        place = "the system prompt" if item.kind == "system" else "a summary"
        fix = "Something that all users share, such as the agent object or a memory, keeps one user's data."
    why = f"{quoted(value)} {origin}{thread}, and reached the model in a request of {quoted(each.user)}, in {place}."
    if not is_sure:
        why += " It is no leak if that tool looks up what every user may see."
    setup = setup_of(history)
    home = "under the id of the user who logged in"
    if setup == "agno":
        home = "in run_context.session_state, or under run_context.user_id"
    elif setup in LANGGRAPH:
        home = "in the state, or in the store under a namespace with the user's id from runtime.context"
    advice = Advice(f"{fix} Keep a user's data {home}. Then delete it from the thread that received it.")
    return Finding(CROSS_USER_LEAK, each.step.turn, why, None if is_sure else "warning", advice=advice)
