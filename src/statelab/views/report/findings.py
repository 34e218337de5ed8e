"""The report's findings, grouped by fault, each with the messages and the requests that show it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from statelab.run.history import MessageHistory
from statelab.run.model import Call, Item
from statelab.views.report.text import Cleaner, readable, speaker

_MOST_CASES, _MOST_QUOTES = 5, 2
_EXCERPT_BYTES = 420
_QUOTE = re.compile(r"“([^“”\s][^“”]{2,})”")  # what diagnose/findings.py:quoted writes


class Exit(NamedTuple):
    """Where and why a value left the request."""

    turn: int  # of the first request without it
    call: Call | None
    cause: str
    removed_at: int  # the turn of the cause, which is earlier if a node removed it after a turn's last call


class Evidence(NamedTuple):
    turn: int
    call: Call | None  # the first that was sent the message
    speaker: str
    text: tuple[str, str, str]  # what is before the quoted words, those words, and what is after them
    exit: Exit | None = None


class Case(NamedTuple):
    """One finding. `fix` and `fix_code` are empty if the case before has the same."""

    thread_id: str | None
    where: str
    why: str
    call: Call | None
    evidence: list[Evidence]
    fix: str
    fix_code: str


@dataclass(frozen=True)
class Group:
    code: str
    severity: str
    lesson: str
    cases: list[Case]
    count: int  # with the cases that are not shown

    @property
    def title(self) -> str:
        return self.code.replace("-", " ").capitalize()

    @property
    def other_values(self) -> list[str]:
        """The values that the cases after the first are about, such as more facts that were lost."""
        subjects = [next(filter(_is_value, _QUOTE.findall(case.why)), "") for case in self.cases]
        return list(filter(None, list(dict.fromkeys(subjects))[1:]))


def _is_value(quote: str) -> bool:
    return " " not in quote and not quote.endswith("…")


def grouped(
    table: pd.DataFrame, history_of: Callable[[str | None], MessageHistory | None], clean: Cleaner
) -> list[Group]:
    """The table of diagnose(), with a group for each code and severity."""
    groups = []
    known = table.astype(object).where(table.notna(), None)
    for (severity, code), rows in known.groupby(["severity", "code"], sort=False):
        cases, advised = [], set()
        for row in rows.head(_MOST_CASES).itertuples():
            history = history_of(row.thread_id) if row.turn is not None else None
            call, evidence = _evidence(history, row, clean) if history else (None, [])
            advice = clean.whole(row.fix), clean.whole(row.fix_code or "")
            fix, fix_code = ("", "") if advice in advised else advice
            advised.add(advice)
            where, why = clean.line(row.where, 160), clean.line(row.why, 1500)
            cases.append(Case(row.thread_id, where, why, call, evidence, fix, fix_code))
        groups.append(Group(code, severity, rows["lesson"].iloc[0], cases, len(rows)))
    return groups


def _evidence(history: MessageHistory, row: Any, clean: Cleaner) -> tuple[Call | None, list[Evidence]]:
    """The request that a finding is about, and the messages that it names by their position or by a quote."""
    calls = [step.call for step in history.steps if step.turn == row.turn and step.call]
    own = [call for call in calls if call.is_agents]
    found: dict[Item, Evidence] = {}
    call = next((each for each in calls if each.error), None) or next(iter(own or calls), None)
    if row.message is not None:
        later = (each for at, each, _ in history.call_changes if history.steps[at].turn >= row.turn)
        if holder := next((each for each in later if each.message_count >= row.message), None):
            call, item = holder, history.items[history.run.message_ids(holder)[int(row.message) - 1]]
            text = clean.excerpt(readable(item.body), _EXCERPT_BYTES)
            found[item] = Evidence(int(row.turn), call, speaker(item), (text, "", ""))
    for quote in _QUOTE.findall(row.why)[:_MOST_QUOTES]:
        for item, evidence in _quoted(history, quote, int(row.turn), clean):
            found.setdefault(item, evidence)
    return call, sorted(found.values(), key=lambda evidence: evidence.turn)


def _quoted(
    history: MessageHistory, quote: str, turn: int, clean: Cleaner
) -> Iterator[tuple[Item, Evidence]]:
    """For a value, the first message that has it. For a longer quote, one of the finding's turn comes before that."""
    pattern = r"\s+".join(map(re.escape, quote.removesuffix("…").split()))
    words = re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])" if _is_value(quote) else pattern)
    first_sent: dict[str, tuple[int, Call]] = {}
    for at, call, change in history.call_changes:
        for id_ in change.inserted + change.appended:
            first_sent.setdefault(id_, (history.steps[at].turn, call))
    said = {id_: history.steps[min(at, len(history.steps) - 1)].turn for id_, at in _said(history)}
    turns = {id_: at for id_, (at, _) in first_sent.items()} | said
    holders = sorted((id_ for id_ in turns if words.search(history.items[id_].text)), key=turns.__getitem__)
    of_turn = [] if _is_value(quote) else [id_ for id_ in holders if turns[id_] == turn]
    for id_ in (of_turn or holders)[:1]:
        item = history.items[id_]
        match = words.search(text := readable(item.body))
        excerpt = clean.excerpt(text, _EXCERPT_BYTES, match.start() if match else 0)
        before, shown, after = excerpt.partition(clean.whole(match[0])) if match else (excerpt, "", "")
        sent_by = first_sent[id_][1] if id_ in first_sent else None
        evidence = Evidence(turns[id_], sent_by, speaker(item), (before, shown, after))
        losses = [each for each in history.follow(set(holders)).losses if history.steps[each[0]].turn <= turn]
        if losses and not of_turn:
            index, loss = losses[-1]
            left = (at for holder in holders for at, why in history.left_state.get(holder, ()) if why == loss)
            step, removal = (
                history.steps[index],
                history.steps[max((at for at in left if at <= index), default=index)],
            )
            evidence = evidence._replace(
                exit=Exit(step.turn, step.call, clean.line(loss.cause, 200), removal.turn)
            )
        yield item, evidence


def _said(history: MessageHistory) -> Iterator[tuple[str, int]]:
    """Each message and its step, newest first, so that in a dict a repeated message has its first step."""
    return zip(reversed(history.said), reversed(history.said_at), strict=True)
