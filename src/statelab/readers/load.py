"""Loading conversations from a file, a name or a live object."""

import os
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from statelab import paths
from statelab.conversation import Conversation
from statelab.database.queries import sql
from statelab.errors import StatelabError, without_passwords
from statelab.readers.builder import located
from statelab.readers.checkpointers import read_threads
from statelab.readers.documents import conversations_in
from statelab.readers.files import read_file
from statelab.readers.public import DATA_SETS, fetch
from statelab.readers.recorded import read_run
from statelab.readers.runs import conversations_of
from statelab.run.model import Run
from statelab.run.transcripts import run_of
from statelab.strategies.messages import SYSTEM_ROLES


class SkippedWarning(UserWarning):
    """Part of a source, such as its images, is not in the conversations."""


def samples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.bundled("data").glob("*.json"))}


def load(source: Any, *, thread_id: str | None = None) -> list[Conversation]:
    """The conversations in a source, whose format is recognised by its content. docs/formats.md lists them.

    A source is a file; the name of a sample, a public data set or a recorded run; a checkpointer, or an agent
    with one; an Agno session; or a list of messages. `thread_id` picks one conversation. What is left out,
    such as images, is counted in each conversation's `.skipped`, and reported in one warning.
    """
    label, found = _read(source, thread_id)
    found = [each for each in found if thread_id is None or each.id == str(thread_id)]
    whole = [each for each in found if any(message["role"] not in SYSTEM_ROLES for message in each.messages)]
    if not whole:
        missing = (
            "there are no messages" if thread_id is None else f"no conversation has the id {thread_id!r}"
        )
        raise StatelabError(f"{label}: {missing}.")
    skipped = sum(
        (Counter(each.skipped) for each in found), Counter({"empty conversation": len(found) - len(whole)})
    )
    if skipped:
        counts = ", ".join(f"{kind} ({number:,})" for kind, number in skipped.most_common())
        warnings.warn(f"{label}: left out: {counts}.", SkippedWarning, stacklevel=2)
    seen: Counter[str] = Counter()
    for index, each in enumerate(whole):
        seen[each.id] += 1
        if seen[each.id] > 1:
            whole[index] = replace(each, id=f"{each.id} ({seen[each.id]})")
    return whole


def load_run(source: Any) -> Run:
    """A recorded run by its name, or else the run that a transcript implies. It takes conversations too."""
    if is_run(source):
        return read_run(source)
    given = [source] if isinstance(source, Conversation) else source
    loaded = isinstance(given, list) and given and all(isinstance(each, Conversation) for each in given)
    return run_of("transcripts", given if loaded else load(source))


def _read(source: Any, thread_id: str | None) -> tuple[str, list[Conversation]]:
    if isinstance(source, str | os.PathLike):
        found = []
        for path in (files := _files_for(source)):
            with located(str(path)):
                found += read_file(path, thread_id)
        return str(source), found if files else _run(source)
    if hasattr(source, "checkpointer") or hasattr(source, "get_tuple"):
        return "The checkpointer", read_threads(source, thread_id)
    items = [source] if hasattr(source, "session_id") else source
    if isinstance(items, list | tuple):
        items = [item.to_dict() if hasattr(item, "to_dict") else item for item in items]
    elif not isinstance(items, dict):
        raise StatelabError(
            f"load() takes a path, a name, a checkpointer, an Agno session or messages, not {type(source).__name__}."
        )
    return "The messages", conversations_in(items, "messages")


def _files_for(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110  (Path.exists raises on a very long name)
        return [path]
    if source in DATA_SETS:
        return fetch(str(source))
    return [sample] if (sample := samples().get(str(source))) else []


def is_run(source: Any) -> bool:
    """Whether this names a recorded run, and not a file."""
    if not isinstance(source, str) or os.path.isfile(source) or not any(paths.home().glob("runs.*")):
        return False
    return not sql("SELECT 1 FROM runs WHERE ? IN (run, run_id)", [source]).empty


def _run(name: str | os.PathLike[str]) -> list[Conversation]:
    if is_run(name):
        return conversations_of(read_run(str(name)))
    problem = "is a folder" if os.path.isdir(name) else "does not exist"  # noqa: PTH112
    names = ", ".join([*samples(), *DATA_SETS])
    shown = without_passwords(str(name))[:200]
    raise StatelabError(
        f"{shown} {problem}. Give a transcript's path, a recorded run's name, or one of: {names}."
    )
