"""A SQLite file that an agent keeps its threads in."""

from pathlib import Path

from statelab.readers.databases.opening import opened
from statelab.readers.databases.store import read_threads
from statelab.readers.documents import Loaded


def read_sqlite(path: Path, thread_id: str | None) -> Loaded:
    with opened(path) as stores:
        return read_threads(stores, thread_id, path.name)
