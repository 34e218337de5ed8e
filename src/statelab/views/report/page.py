"""report(): reading a source once, and writing its page."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from statelab.compare import prices
from statelab.diagnose.diagnose import diagnose
from statelab.errors import StatelabError
from statelab.markup import template
from statelab.paths import write_whole
from statelab.readers.load import SkippedWarning, load_run
from statelab.run.history import MessageHistory
from statelab.run.model import Run, Thread
from statelab.strategies.history import Strategy
from statelab.strategies.specs import Spec
from statelab.views.errors import nothing_recorded
from statelab.views.report import recommendation
from statelab.views.report.figures import figures
from statelab.views.report.findings import Group, grouped
from statelab.views.report.money import money_of
from statelab.views.report.requests import listings
from statelab.views.report.spending import Spending, spending_of
from statelab.views.report.text import Cleaner, dollars, percent
from statelab.views.report.trials import chosen, try_strategies

_THREADS_IN_FULL, _THREADS_IN_TABLE = 5, 15
_DOCTYPE = b"<!doctype html>"


def report(
    source: Any,
    path: str | os.PathLike[str] = "report.html",
    *,
    thread_id: str | None = None,
    strategies: Spec | Sequence[Spec] | None = None,
    model: str | None = None,
    encoding: str | None = None,
) -> Path:
    """Write one HTML file that says what went wrong in a run, what it cost and what to change. Returns its path.

    source       a recorded run's name, or anything that load() takes or returns
    thread_id    picks one thread
    strategies   those to compare, as for compare(). By default, their budgets come from the run's own sizes
    model        chooses the price list, and is not called. The default is each call's own model
    encoding     for a text file that is not Unicode, such as "cp1252"

    The page needs no kernel and no network. It has the conversation's text, with secrets redacted.
    """
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source))  # noqa: PTH111
    source_file = Path(source).expanduser() if is_file else None
    target = _target(path, source_file)
    prices.check(model, None, None)
    given = None if strategies is None else chosen(strategies)
    clean = Cleaner(source_file)
    run, skipped = _read(source, thread_id, encoding)
    if not run.threads:
        raise nothing_recorded([run.name])
    page = _page(clean.run(run), skipped, given, model, clean)
    try:
        write_whole(target.resolve(), page.encode("utf-8", "replace"), private=True)
    except OSError as error:
        raise StatelabError(f"Cannot write {target}: {error.strerror}.", "Choose another path.") from None
    return target


def _read(source: Any, thread_id: str | None, encoding: str | None) -> tuple[Run, list[str]]:
    """The run, and the warnings on what was left out of it, which those who get the page must see too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SkippedWarning)
        run = load_run(source, thread_id, encoding)
    for each in caught:
        warnings.warn(each.message, stacklevel=3)
    skipped = (str(each.message) for each in caught if issubclass(each.category, SkippedWarning))
    return run, [f"Not read from the source: {each.rpartition(': left out: ')[2]}" for each in skipped]


def _target(path: Any, source: Path | None) -> Path:
    """The path to write. Only a web page is ever replaced, so that a slip cannot destroy a database or a log."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise StatelabError(
            f"The report's path must be a file's name, such as 'report.html', not {path!r:.60}."
        )
    target = Path(path).expanduser()
    try:
        if not target.exists():
            return target
        if source and target.samefile(source):
            problem = "is the source itself"
        elif not target.is_file():
            problem = "is a folder" if target.is_dir() else "is not an ordinary file"
        else:
            with target.open("rb") as file:
                if target.suffix.lower() in (".html", ".htm") or file.read(len(_DOCTYPE)) in (_DOCTYPE, b""):
                    return target
            problem = "exists, and is not a web page"
    except OSError as error:
        problem = f"cannot be used ({error.strerror})"
    raise StatelabError(f"{target} {problem}.", "Give the report another path, such as report.html.")


def _page(
    run: Run, skipped: list[str], strategies: list[Strategy] | None, model: str | None, clean: Cleaner
) -> str:
    by_id = {thread.id: thread for thread in run.threads}

    @cache
    def history_of(thread_id: str | None) -> MessageHistory | None:
        return MessageHistory(run, by_id[thread_id]) if thread_id in by_id else None

    table, spent = diagnose(run), spending_of(run, model)
    groups, money = grouped(table, history_of, clean), money_of(run, spent, model, clean)
    ranked = _ranked(run, groups, spent)
    cases = [case for group in groups for case in group.cases]
    wanted = [
        *(case.call for case in cases),
        *(
            call
            for case in cases
            for each in case.evidence
            for call in (each.call, each.exit and each.exit.call)
        ),
        *(result.first for result in (money.results if money else ())),
    ]
    histories = [MessageHistory(run, thread) for thread in ranked[:_THREADS_IN_FULL]]
    listed = listings(histories, set(filter(None, wanted)), clean)
    requests = {request.call: request for each in listed for group in each.groups for request in group}
    trials = try_strategies(run, strategies, model) if money else None
    today = trials and recommendation.today_of(run, trials, spent, groups)
    drawn = [replace(each, id=each.id and _label(each, ranked, clean)) for each in ranked[:_THREADS_IN_FULL]]
    folder = files(__package__)
    return template(folder.joinpath("page.html").read_text(encoding="utf-8"))(
        style=Markup(folder.joinpath("page.css").read_text(encoding="utf-8")),
        version=version("statelab"),
        run=run,
        turns={thread: len({each.turn for each in thread.invocations}) for thread in run.threads},
        ranked=ranked[:_THREADS_IN_TABLE],
        groups=groups,
        findings=Counter(table["thread_id"].dropna()),
        examined=clean.whole(table.attrs["examined"]),
        skipped=skipped,
        money=money,
        spent=spent,
        images=figures(replace(run, threads=drawn)),
        trials=trials,
        today=today,
        advice=trials and today and recommendation.recommend(run, trials, today, clean),
        gap=trials and today and recommendation.why_bills_differ(trials, today, spent),
        rules=recommendation,
        listed=listed,
        requests=requests,
        clean=clean,
        dollars=dollars,
        percent=percent,
    )


def _ranked(run: Run, groups: list[Group], spent: Spending) -> list[Thread]:
    """The threads with each fault's first case, then with its others, and then the most costly."""
    serious = [group for group in groups if group.severity != "note"]
    cases = sorted(
        ((at, case) for group in serious for at, case in enumerate(group.cases)), key=lambda pair: pair[0]
    )
    places = {id_: at for at, id_ in enumerate(dict.fromkeys(case.thread_id for _, case in cases))}
    return sorted(run.threads, key=lambda each: (places.get(each.id, len(places)), -(spent.of(each) or 0)))


def _label(thread: Thread, ranked: list[Thread], clean: Cleaner) -> str:
    """A thread's name in a figure. Two ids that are the same once redacted must still be two lines."""
    name = clean.whole(thread.id)
    return name if name == thread.id else f"{ranked.index(thread) + 1}. {name}"
