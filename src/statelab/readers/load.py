"""Loading a source: a file, a named sample or run, or a Python object such as a checkpointer."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from statelab import paths
from statelab.conversation import Conversation
from statelab.database.queries import run_exists, run_names
from statelab.errors import StatelabError, without_passwords
from statelab.readers.builder import located
from statelab.readers.databases.agno_history import run_of_sessions
from statelab.readers.databases.opening import is_database, names_of, opened
from statelab.readers.databases.store import read_threads
from statelab.readers.documents import Loaded, read_document
from statelab.readers.files import read_file
from statelab.readers.formats.agno import Session
from statelab.readers.public import DATA_SETS, fetch
from statelab.readers.recorded import read_run
from statelab.readers.runs import conversations_of
from statelab.run.model import Run
from statelab.run.transcripts import run_of
from statelab.strategies.messages import SYSTEM_ROLES
from statelab.words import serialized


class SkippedWarning(UserWarning):
    """Part of a source, such as its images, was not loaded."""


def samples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.bundled("data").glob("*.json"))}


def load(source: Any, *, thread_id: str | None = None, encoding: str | None = None) -> list[Conversation]:
    """The conversations in a source, whose format is recognised by its content. docs/formats.md lists the formats.

    A source is one of these:
    - the path of a transcript, a trace, an agent's log or a database
    - the name of a sample, a public data set or a recorded run
    - a Postgres URL, a checkpointer, an Agno db, an agent that has one of those, or an Agno session
    - a list of messages

    `thread_id` picks one conversation. `encoding` is for a text file that is not Unicode, such as "cp1252".
    What is left out, such as images, is counted in each conversation's `.skipped`, and reported in one warning.
    """
    label, loaded = _read(source, thread_id, encoding)
    if isinstance(loaded, Run):
        with located(label):
            found = conversations_of(_with_secrets(loaded))
        return _checked(label, found, thread_id, loaded.skipped)
    found = [each.conversation() if isinstance(each, Session) else each for each in loaded]
    return _checked(label, found, thread_id, Counter())


def load_run(source: Any, thread_id: str | None = None, encoding: str | None = None) -> Run:
    """Whatever load() takes or returns, as a Run. For a transcript, the Run is built from the messages."""
    if isinstance(source, Run):
        return source.only(thread_id)
    if run_exists(source) and not os.path.isfile(source):  # here a run comes before a sample of the same name
        return read_run(source).only(thread_id)
    label, loaded = _read(source, thread_id, encoding)
    if not isinstance(loaded, Run) and loaded and all(isinstance(each, Session) for each in loaded):
        wanted = [each for each in loaded if isinstance(each, Session) and _is_wanted(each, thread_id)]
        with located(label):
            run = run_of_sessions(_run_name(source, wanted), wanted)
        if run.threads:
            _warn(label, run.skipped)
            return run
    if isinstance(loaded, Run):
        _warn(label, loaded.skipped)
        return loaded.only(thread_id)
    found = _checked(label, loaded, thread_id, Counter())
    return run_of(_run_name(source, found), found)


def _with_secrets(run: Run) -> Run:
    """A conversation is played and scored, so it needs the text that the agent really had."""
    items = {
        id_: replace(run.items[id_], serialized=serialized(body)) for id_, body in run.unredacted.items()
    }
    return replace(run, items=run.items | items)


def _run_name(source: Any, found: Sequence[Conversation]) -> str:
    if is_database(source):
        return names_of(source).name
    if isinstance(source, str | os.PathLike):
        return Path(source).name
    return found[0].id if len(found) == 1 else "conversations"


def _is_wanted(conversation: Conversation, thread_id: str | None) -> bool:
    return thread_id is None or conversation.id == str(thread_id)


def _checked(
    label: str, found: list[Conversation], thread_id: str | None, skipped: Counter[str]
) -> list[Conversation]:
    """The wanted conversations that are not empty, each with an id of its own."""
    found = [each for each in found if _is_wanted(each, thread_id)]
    kept = [each for each in found if any(message["role"] not in SYSTEM_ROLES for message in each.messages)]
    if not kept:
        missing = (
            "there are no messages" if thread_id is None else f"no conversation has the id {thread_id!r}"
        )
        raise StatelabError(f"{label}: {missing}.")
    skipped = skipped + Counter({"empty conversation": len(found) - len(kept)})
    for each in found:
        skipped.update(each.skipped)
    _warn(label, skipped)
    seen: Counter[str] = Counter()
    for index, each in enumerate(kept):
        seen[each.id] += 1
        if seen[each.id] > 1:
            kept[index] = replace(each, id=f"{each.id} ({seen[each.id]})")
    return kept


def _warn(label: str, skipped: Counter[str]) -> None:
    if skipped := +skipped:
        counts = ", ".join(f"{kind} ({number:,})" for kind, number in skipped.most_common())
        warnings.warn(f"{label}: left out: {counts}.", SkippedWarning, stacklevel=4)


def _read(source: Any, thread_id: str | None, encoding: str | None) -> tuple[str, Loaded]:
    """What is in the source, and the source's name for errors and warnings."""
    if is_database(source):
        label, name = names_of(source)
        with located(label), opened(source) as stores:
            return label, read_threads(stores, thread_id, name)
    if isinstance(source, str | os.PathLike):
        return str(source), _read_named(source, thread_id, encoding)
    items = [source] if isinstance(source, Conversation) or hasattr(source, "session_id") else source
    if isinstance(items, list | tuple):
        if items and all(isinstance(item, Conversation) for item in items):
            return "The conversations", [replace(item, skipped={}) for item in items]  # load() has warned
        items = [item.to_dict() if hasattr(item, "to_dict") else item for item in items]  # Agno's objects
    elif not isinstance(items, dict):
        raise StatelabError(
            f"load() takes a path, a name, a checkpointer, a db, a session or messages, not {type(source).__name__}."
        )
    return "The messages", read_document(items, "messages")


def _read_named(name: str | os.PathLike[str], thread_id: str | None, encoding: str | None) -> Loaded:
    """A name is tried as a file, then as a data set or a sample, then as a recorded run."""
    files, conversations = _find_or_download(name), []
    for path in files:
        with located(str(path)):
            loaded = read_file(path, thread_id, encoding)
        if isinstance(loaded, Run):
            return loaded
        conversations += loaded
    if files:
        return conversations
    if run_exists(name):
        return read_run(str(name))
    problem = "is a folder" if os.path.isdir(name) else "does not exist"  # noqa: PTH112
    shown, runs = without_passwords(str(name))[:200], ", ".join(map(repr, run_names()[:12])) or "none yet"
    raise StatelabError(
        f"{shown} {problem}, and there is no run named {shown!r} in {paths.home() / 'runs.duckdb'}.",
        f"Give a file's path, a run's name ({runs}), or one of: {', '.join([*samples(), *DATA_SETS])}.",
    )


def _find_or_download(name: str | os.PathLike[str]) -> list[Path]:
    """The files of a path, a data set or a sample. Empty if the name is none of these."""
    path = Path(name).expanduser()
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110  (Path.exists raises on a very long name)
        return [path]
    if name in DATA_SETS:
        return fetch(str(name))
    return [sample] if (sample := samples().get(str(name))) else []
