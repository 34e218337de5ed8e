"""Running every rule on every thread, and making a table of what they find."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from statelab.database.secrets import Redactor
from statelab.diagnose import (
    costs,
    coverage,
    duplicates,
    images,
    leaks,
    lost_facts,
    pairing,
    plans,
    prompts,
    races,
    reasoning,
    refusals,
    repeated_calls,
    replays,
    stopped_turns,
    storage,
    summaries,
    summarizers,
    truncation,
    users,
)
from statelab.diagnose.findings import SEVERITIES, Finding
from statelab.diagnose.table import Findings
from statelab.readers.load import load_run
from statelab.run.history import MessageHistory
from statelab.run.model import Run, Thread

# Each rule reads one thread, and yields its findings. docs/diagnosis.md describes them.
RULES = (
    coverage.recording_gaps,
    refusals.failed_calls,
    truncation.truncated_requests,
    pairing.unpaired_calls,
    summarizers.split_calls,
    repeated_calls.duplicated_calls,
    reasoning.parted_reasoning,
    stopped_turns.paused_runs,
    stopped_turns.unfinished_calls,
    prompts.requests_without_user,
    prompts.lost_prompts,
    prompts.piled_prompts,
    duplicates.duplicated_history,
    costs.oversized_results,
    images.resent_images,
    summaries.unread_history,
    summarizers.empty_summaries,
    summarizers.constant_summaries,
    plans.lost_plans,
    lost_facts.lost_facts,
    replays.replayed_tools,
    users.missing_context,
    users.shared_thread,
    races.forked_thread,
    users.saved_secrets,
    storage.quadratic_storage,
    storage.large_fields,
    storage.subagent_storage,
    costs.unstable_prefix,
)
# A finding is left out if the same turn has one of these, which name its cause. Where both are about one
# message, it must be the same message.
_EXPLAINED_BY = {
    "unanswered-tool-call": ("duplicated-tool-call",),
    "no-user-message": ("orphan-tool-result",),
    "refused-call": ("duplicated-tool-call", "no-user-message"),
}
# A finding is left out if its thread has one of these. A history that is resent repeats all that is in it.
_PART_OF = {"duplicated-tool-call": "duplicated-history", "repeated-system-prompt": "duplicated-history"}
_COLUMNS = ["code", "severity", "where", "why", "fix", "lesson", "thread_id", "turn", "fix_code", "message"]
_MOST_OF_ONE_CODE = 5  # in a thread


def diagnose(source: Any, *, thread_id: str | None = None) -> pd.DataFrame:
    """A row for each fault found, most serious first: its `code`, `severity`, `where`, `why`, `fix` and `lesson`.

    The source is a recorded run's name, or anything that load() takes or returns.
    The table's `attrs["examined"]`, which is shown with it, says what was examined and what could not be.
    """
    run, redactor = load_run(source, thread_id), Redactor()
    histories = [MessageHistory(run, thread) for whole in run.threads for thread in _conversations(whole)]
    leaked = defaultdict(list)
    for history, finding in leaks.leaks(histories):
        leaked[history].append(finding)
    rows = [
        _row(run, history.thread.id and redactor.text(history.thread.id), finding)
        for history in histories
        for finding in _listed([*leaked[history], *(each for rule in RULES for each in rule(history))])
    ]
    rows += [_row(run, None, finding) for finding in coverage.nothing_to_examine(run)]
    rows.sort(key=lambda row: SEVERITIES.index(row[1]))
    findings = Findings(rows, columns=_COLUMNS)
    findings.attrs["examined"] = coverage.scope(run)
    return findings


def _conversations(thread: Thread) -> list[Thread]:
    """Calls with no thread id are one thread in the run, but each user's are a conversation of their own."""
    if thread.id is not None:
        return [thread]
    by_user: dict[str | None, Thread] = defaultdict(lambda: Thread(None))
    for invocation in thread.invocations:
        by_user[invocation.user_id].invocations.append(invocation)
    for step in thread.steps:
        by_user[step.invocation.user_id].steps.append(step)
    return list(by_user.values())


def _causes(findings: list[Finding]) -> Iterator[Finding]:
    """The findings of one thread, without those that another explains better."""
    codes = {each.fault.code for each in findings}
    messages: dict[tuple[str, int | None], set[int | None]] = defaultdict(set)
    for each in findings:
        messages[each.fault.code, each.turn].add(each.message)
    for each in findings:
        others = [messages[code, each.turn] for code in _EXPLAINED_BY.get(each.fault.code, ())]
        is_explained = any(found and (each.message is None or each.message in found) for found in others)
        if not (is_explained or _PART_OF.get(each.fault.code) in codes):
            yield each


def _listed(findings: list[Finding]) -> Iterator[Finding]:
    """Identical findings are listed once, and only the most serious few of each code."""
    by_code = defaultdict(list)
    for finding, times in Counter(_causes(findings)).items():
        often = f" This happened {times:,} times." if times > 1 else ""
        by_code[finding.fault.code].append(replace(finding, why=finding.why + often))
    for found in by_code.values():
        found.sort(key=lambda each: SEVERITIES.index(each.severity or each.fault.severity))
        listed, unlisted = found[:_MOST_OF_ONE_CODE], len(found) - _MOST_OF_ONE_CODE
        if unlisted > 0:
            listed[-1] = replace(
                listed[-1], why=f"{listed[-1].why} The thread has {unlisted:,} more like this."
            )
        yield from listed


def _row(run: Run, thread_id: str | None, finding: Finding) -> tuple[Any, ...]:
    place = []
    if thread_id is not None:
        place.append(f"{'thread' if run.has.requests or run.has.states else 'conversation'} {thread_id}")
    if finding.turn is not None:
        place.append(f"turn {finding.turn}")
    if finding.message is not None:
        place.append(f"message {finding.message + 1}")
    fault, where = finding.fault, ", ".join(place) or "the whole run"
    severity = finding.severity or fault.severity
    fix, fix_code = finding.advice
    message = None if finding.message is None else finding.message + 1
    return (
        fault.code,
        severity,
        where,
        finding.why,
        fix,
        fault.lesson,
        thread_id,
        finding.turn,
        fix_code,
        message,
    )
