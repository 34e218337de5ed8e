"""Listing the threads of any source. A database is listed without reading its threads."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from statelab.readers.builder import located
from statelab.readers.databases.opening import is_database, names_of, opened
from statelab.readers.databases.store import ThreadRow
from statelab.readers.load import load_run
from statelab.run.model import Run
from statelab.run.transcripts import transcript_of

_COUNTS = ("turns", "messages", "checkpoints", "stored_bytes")


def threads(source: Any, *, encoding: str | None = None) -> pd.DataFrame:
    """A row for each thread of anything that load() takes, the last one updated first.

    The columns are `thread_id`, `turns`, `messages`, `checkpoints`, `stored_bytes` and `updated_at` (in UTC).
    A figure is missing if the source lacks it, or if it would mean reading every thread of a database.
    """
    path = _sqlite_path(source)
    if path or is_database(source):
        with located(str(source) if path else names_of(source).label), opened(path or source) as stores:
            rows = [row for store in stores for row in store.listing()]
    else:
        rows = list(_rows_of(load_run(source, encoding=encoding)))
    types = dict.fromkeys(_COUNTS, "Int64") | {"updated_at": "datetime64[us]"}
    table = pd.DataFrame(rows, columns=ThreadRow._fields, dtype=object).astype(types).infer_objects()
    return table.sort_values("updated_at", ascending=False, kind="stable", ignore_index=True)


def _sqlite_path(source: Any) -> Path | None:
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError), (path := Path(source).expanduser()).open("rb") as file:
            return path if file.read(16) == b"SQLite format 3\0" else None
    return None


def _rows_of(run: Run) -> Iterator[ThreadRow]:
    for thread in run.threads:
        invocations = thread.invocations
        times = [each.started_at for each in invocations]
        times += [call.started_at for each in invocations for call in each.calls]
        is_saved = run.has.stored_bytes and any(each.checkpointed for each in invocations)
        is_known = is_saved and not any(each.lacks("stored") for each in invocations)
        yield ThreadRow(
            thread.id,
            turns=len({each.turn for each in invocations}),
            messages=sum(1 for _ in transcript_of(run, thread)),
            checkpoints=sum(len(each.checkpoints) for each in invocations) or None,
            stored_bytes=sum(each.stored_bytes for each in invocations) if is_known else None,
            updated_at=max(filter(None, times), default=None),
        )
