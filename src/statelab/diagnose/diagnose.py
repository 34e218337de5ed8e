"""Running every rule on every thread, and tabling what they find."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from statelab.conversation import Conversation
from statelab.database.secrets import Redactor
from statelab.diagnose import coverage, lost, messages, threads, waste
from statelab.diagnose.findings import ADVICE, Finding
from statelab.diagnose.report import Findings
from statelab.diagnose.transcripts import as_story
from statelab.readers.load import is_run, load
from statelab.run.history import Fates
from statelab.run.model import Story, Thread, story

_ON_TRANSCRIPTS = (messages.pairing, messages.duplicates, waste.large_results)
_ON_RUNS = (
    coverage.gaps,
    *_ON_TRANSCRIPTS,
    messages.unread,
    lost.lost_facts,
    threads.replays,
    threads.resumes,
    threads.sharing,
    threads.races,
    threads.secrets,
    waste.storage,
    waste.prefixes,
)
_COLUMNS = ["code", "severity", "where", "why", "fix", "lesson", "thread_id", "turn"]
_SEVERITIES = ("error", "warning", "note")
_MOST_ALIKE = 5


def diagnose(source: Any) -> pd.DataFrame:
    """A row for each fault found, gravest first: its `code`, `severity`, `where`, `why`, `fix` and `lesson`.

    The source is a recorded run's name, or a transcript: anything that load() takes or returns.
    The table's `attrs["examined"]`, which is shown with it, says what was examined and what could not be.
    """
    if recorded := is_run(source):
        stories = [story(source)]
    else:
        given = [source] if isinstance(source, Conversation) else source
        loaded = isinstance(given, list) and given and all(isinstance(each, Conversation) for each in given)
        stories = [as_story(each) for each in (given if loaded else load(source)) if each.messages]
    rows = [row for each in stories for row in _rows(each)]
    if recorded and (why := coverage.nothing_to_examine(stories[0])):
        severity, lesson, fix = ADVICE["not-examined"]
        rows.append(("not-examined", severity, "the whole run", why, fix, lesson, None, None))
    rows.sort(key=lambda row: _SEVERITIES.index(row[1]))
    findings = Findings(rows, columns=_COLUMNS)
    findings.attrs["examined"] = coverage.scope(stories)
    return findings


def _conversations(story: Story, thread: Thread) -> list[Thread]:
    """Calls with no thread id are filed together, but those of different users are not one conversation."""
    if thread.id is not None or story.framework == "transcript":
        return [thread]
    by_user: dict[str | None, Thread] = defaultdict(lambda: Thread(None))
    for invocation in thread.invocations:
        by_user[invocation["user_id"]].invocations.append(invocation)
    for step in thread.steps:
        by_user[step.invocation["user_id"]].steps.append(step)
    return list(by_user.values())


def _rows(story: Story) -> Iterator[tuple[Any, ...]]:
    transcript, hide = story.framework == "transcript", Redactor().text
    for thread in (part for whole in story.threads for part in _conversations(story, whole)):
        fates, found = Fates(story, thread), defaultdict[str, list[Finding]](list)
        for rule in _ON_TRANSCRIPTS if transcript else _ON_RUNS:
            for finding, times in Counter(rule(fates)).items():
                often = f" This happened {times:,} times." if times > 1 else ""
                found[finding.code].append(replace(finding, why=finding.why + often))
        name = None if thread.id is None else hide(thread.id)
        for code, alike in found.items():
            advice = ADVICE[code]
            alike.sort(key=lambda each: _SEVERITIES.index(each.severity or advice.severity))
            for number, finding in enumerate(alike[:_MOST_ALIKE], 1):
                place = [f"{'conversation' if transcript else 'thread'} {name}"] if name is not None else []
                place += [f"turn {finding.turn}"]
                place += [] if finding.message is None else [f"message {finding.message + 1}"]
                unlisted = len(alike) - number if number == _MOST_ALIKE else 0
                why = finding.why + (f" The thread has {unlisted:,} more like this." if unlisted else "")
                severity = finding.severity or advice.severity
                yield code, severity, ", ".join(place), why, advice.fix, advice.lesson, name, finding.turn
