"""A LangGraph checkpointer as a store. Those that we know are read directly, and the others through `list`."""

import asyncio
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from statelab.database.secrets import Redactor
from statelab.errors import StatelabError
from statelab.readers.databases import connections
from statelab.readers.databases.checkpoint_tables import CheckpointTables, has_checkpoints
from statelab.readers.databases.connections import Database, wait_for
from statelab.readers.databases.decoding import Decoder, TranscriptRef
from statelab.readers.databases.saved import CheckpointStore, Saved, Write, time_of
from statelab.readers.databases.store import Store, ThreadRow


@contextmanager
def checkpointer_stores(source: Any) -> Iterator[list[Store]]:
    """The source is a checkpointer, or an agent that has one."""
    saver = getattr(source, "checkpointer", source)
    if not hasattr(saver, "get_tuple"):
        raise StatelabError("this agent has no checkpointer, so it holds no conversation.")
    with ExitStack() as stack:
        if isinstance(saver, InMemorySaver):
            yield [_Memory(saver)]
        elif (db := _database_of(saver, stack)) and has_checkpoints(db):
            yield [CheckpointTables(db, saver.serde)]
        elif db and not db.has("checkpoints", "thread_id"):  # its own `list` would create the tables
            yield []
        else:
            yield [_AnySaver(saver)]


def _database_of(saver: Any, stack: ExitStack) -> Database | None:
    modules = {kind.__module__ for kind in type(saver).__mro__}
    if "langgraph.checkpoint.sqlite" in modules:
        stack.enter_context(connections.sqlite_errors())
        return Database(partial(_sqlite_rows, saver))
    if "langgraph.checkpoint.sqlite.aio" in modules:
        stack.enter_context(connections.sqlite_errors())
        return Database(partial(_async_sqlite_rows, saver))
    if "langgraph.checkpoint.postgres" in modules:
        stack.enter_context(connections.postgres_errors())
        is_pool = hasattr(saver.conn, "getconn")
        return connections.postgres_database(
            stack.enter_context(saver.conn.connection()) if is_pool else saver.conn
        )
    if "langgraph.checkpoint.postgres.aio" in modules:  # its connection belongs to an event loop
        with connections.postgres_errors():
            settings = _postgres_settings(saver.conn)
        return stack.enter_context(connections.postgres_connection(settings))
    return None


def _sqlite_rows(saver: Any, query: str, parameters: Any) -> Any:
    with saver.lock, closing(saver.conn.cursor()) as cursor:
        cursor.row_factory = None
        return cursor.execute(query, parameters).fetchall()


def _async_sqlite_rows(saver: Any, query: str, parameters: Any) -> Any:
    """aiosqlite works in a thread of its own, so any event loop may ask it."""
    try:
        return wait_for(partial(saver.conn.execute_fetchall, query, parameters))
    except ValueError:
        raise sqlite3.Error("its connection is not open, so give the path of its file") from None


def _postgres_settings(connection: Any) -> dict[str, Any]:
    from psycopg.conninfo import conninfo_to_dict

    if hasattr(connection, "getconn"):  # a pool
        url, options = (
            wait_for(each) if callable(each) else each for each in (connection.conninfo, connection.kwargs)
        )
        plain = {k: v for k, v in (options or {}).items() if k not in ("autocommit", "prepare_threshold")}
        return conninfo_to_dict(url) | plain
    return {**connection.info.get_parameters(), "password": connection.info.password or None}


class _Transcripts:
    """A TranscriptChannel's checkpoints hold only a pointer to their messages."""

    def __init__(self, saver: Any, thread_id: Any, decoder: Decoder) -> None:
        self._saver, self._decoder = saver, decoder
        self._config = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        self._known: dict[str, list[Any]] = {}

    def resolved(self, value: Any, longest: int = 0) -> Any:
        """Asking for the `longest` that the transcript will be saves reading it again for each checkpoint."""
        if not isinstance(value, TranscriptRef):
            return value
        if len(self._known.get(value.transcript_id, ())) < value.head:
            ref = value._replace(head=max(value.head, longest))
            entries = self._saver.get_transcript(config=self._config, ref=ref).entries
            self._known[value.transcript_id] = self._decoder.from_objects([entry.value for entry in entries])
        return self._known.get(value.transcript_id, [])[: value.head]


class _Memory(CheckpointStore):
    """InMemorySaver's dicts. Many are defaultdicts, so asking for a missing key would change them."""

    def __init__(self, saver: Any) -> None:
        self._saver = saver
        self._keys = {str(key): key for key, spaces in list(saver.storage.items()) if any(spaces.values())}

    def ids(self, only: str | None) -> list[str]:
        return sorted(id_ for id_ in self._keys if only in (None, id_))

    def listing(self) -> list[ThreadRow]:
        saver, sizes, rows = self._saver, Counter[Any](), []
        for (thread, *_), (_, data) in list(saver.blobs.items()):
            sizes[thread] += len(data)
        for (thread, *_), writes in list(saver.writes.items()):
            sizes[thread] += sum(len(write[2][1]) for write in writes.values())
        for (thread, *_), entries in list(saver.transcript_entries.items()):
            sizes[thread] += sum(len(entry[1][1]) for entry in entries.values())
        for id_, key in self._keys.items():
            saved = self._checkpoints(key)
            size = sizes[key] + sum(
                len(checkpoint[1]) + len(meta[1]) for _, _, (checkpoint, meta, _) in saved
            )
            rows.append(
                ThreadRow(id_, checkpoints=len(saved), stored_bytes=size, updated_at=time_of(saved[-1][0]))
            )
        return rows

    def _checkpoints(self, key: Any) -> list[tuple[str, str, Any]]:
        spaces = list(self._saver.storage[key].items())
        return sorted((id_, name, row) for name, rows in spaces for id_, row in list(rows.items()))

    def saved(self, thread_id: str) -> Iterator[Saved]:
        saver, key, decoder = self._saver, self._keys[thread_id], Decoder(self._saver.serde)
        transcripts = _Transcripts(saver, key, decoder)
        counted: set[Any] = set()
        heads: dict[Any, int] = {}  # of each transcript, as far as its bytes have been counted
        latest: dict[tuple[str, str], tuple[Any, Any]] = {}  # the version and value of each channel
        for id_, namespace, (data, metadata, parent_id) in self._checkpoints(key):
            checkpoint, size, values = decoder.decode(*data), len(data[1]) + len(metadata[1]), {}
            for channel, version in checkpoint["channel_versions"].items():
                blob = saver.blobs.get(place := (key, namespace, channel, version), ("empty", b""))
                if blob[0] == "empty":
                    continue
                size += 0 if place in counted else len(blob[1])
                counted.add(place)
                if latest.get((namespace, channel), (None,))[0] != version:
                    latest[namespace, channel] = version, decoder.decode(*blob)
                values[channel] = value = latest[namespace, channel][1]
                if isinstance(value, TranscriptRef):
                    entries = saver.transcript_entries.get(
                        transcript := (key, namespace, value.transcript_id), {}
                    )
                    new = range(heads.get(transcript, 0) + 1, value.head + 1)
                    size += sum(len(entries[at][1][1]) for at in new if at in entries)
                    heads[transcript] = max(heads.get(transcript, 0), value.head)
                    if not namespace:
                        values[channel] = transcripts.resolved(value, next(reversed(entries), 0))
            rows = saver.writes.get((key, namespace, id_), {})
            writes = [
                Write(path, channel, len(value[1]), partial(decoder.decode, *value))
                for _, (_, channel, value, path) in sorted(rows.items(), key=lambda row: (row[1][3], row[0]))
            ]
            if namespace:
                yield Saved(
                    namespace, size + sum(write.size for write in writes), metadata=decoder.decode(*metadata)
                )
            else:
                whole = checkpoint | {"channel_values": values}
                yield Saved("", size, id_, parent_id, whole, decoder.decode(*metadata), writes)


class _AnySaver(CheckpointStore):
    knows_bytes = False  # `list` does not show how the checkpointer stores what it returns

    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def _listed(self, thread_id: Any, keep: Any = lambda each: each, **options: Any) -> list[Any]:
        """What `keep` takes from each checkpoint of one thread, or of all."""
        config = None if thread_id is None else {"configurable": {"thread_id": thread_id}}

        async def collect() -> list[Any]:
            return [keep(each) async for each in self._saver.alist(config, **options)]

        try:
            # With a `loop`, the sync methods wait for that loop, which may be the one that we are blocking.
            loop = getattr(self._saver, "loop", None)
            if loop is None or (loop.is_running() and loop is not _running_loop()):
                with suppress(NotImplementedError):
                    return [keep(each) for each in self._saver.list(config, **options)]
                if loop:
                    return asyncio.run_coroutine_threadsafe(collect(), loop).result()
            return list(wait_for(collect))
        except Exception as error:  # it is another library's, and may raise anything
            raise StatelabError(
                f"its checkpoints could not be listed ({type(error).__name__}: {Redactor().text(str(error))}).",
                "If it is async, try: await asyncio.to_thread(statelab.load, checkpointer)",
            ) from None

    @cached_property
    def _checkpoint_ids(self) -> dict[Any, list[str]]:
        found = defaultdict(list)
        for where in self._listed(None, lambda each: each.config["configurable"]):
            found[where["thread_id"]].append(where["checkpoint_id"])
        return found

    def ids(self, only: str | None) -> list[str]:
        if only is not None:
            return [only] if self._listed(only, limit=1) else []
        return sorted(map(str, self._checkpoint_ids))

    def listing(self) -> list[ThreadRow]:
        return [
            ThreadRow(str(thread_id), checkpoints=len(ids), updated_at=time_of(max(ids)))
            for thread_id, ids in self._checkpoint_ids.items()
        ]

    def saved(self, thread_id: str) -> Iterator[Saved]:
        decoder = Decoder()
        transcripts = _Transcripts(self._saver, thread_id, decoder)

        def converted(each: Any) -> Saved | None:
            if each.config["configurable"].get("checkpoint_ns"):
                return None
            parent_id = each.parent_config and each.parent_config["configurable"]["checkpoint_id"]
            writes = [
                Write("", channel, 0, partial(decoder.from_objects, value))
                for _, channel, value in each.pending_writes or ()
            ]
            checkpoint = decoder.from_objects(each.checkpoint)
            return Saved("", 0, checkpoint["id"], parent_id, checkpoint, each.metadata or {}, writes)

        found = sorted(filter(None, self._listed(thread_id, converted)), key=lambda each: each.id)
        for each in reversed(found):
            values = each.checkpoint["channel_values"]
            values.update({name: transcripts.resolved(value) for name, value in values.items()})
        yield from found


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None
