"""The tables of LangGraph's SQLite and Postgres checkpointers."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from statelab.readers.databases.connections import Database
from statelab.readers.databases.saved import CheckpointStore, Saved, Write, time_of
from statelab.readers.databases.store import ThreadRow

if TYPE_CHECKING:
    from statelab.readers.databases.decoding import Decoder

_BATCH = 32  # checkpoints in one query. A long thread has gigabytes of them
_OUTER = "thread_id = $1 AND checkpoint_ns = ''"


def has_checkpoints(db: Database) -> bool:
    writes = "checkpoint_writes" if db.is_postgres else "writes"
    return db.has("checkpoints", "thread_id", "checkpoint_id", "checkpoint") and db.has(writes, "channel")


class CheckpointTables(CheckpointStore):
    """SQLite has each checkpoint whole. Postgres has it as JSON, with each version of a list or a dict apart."""

    def __init__(self, db: Database, serde: Any = None) -> None:
        self._db, self._serde = db, serde
        self._writes, self._value = ("checkpoint_writes", "blob") if db.is_postgres else ("writes", "value")
        self._size = f"{db.json_size('checkpoint')} + {db.json_size('metadata')}"

    def ids(self, only: str | None) -> list[str]:
        return self._db.distinct("thread_id", ["checkpoints"], only)

    def listing(self) -> list[ThreadRow]:
        others: Counter[str] = Counter()
        for table in [self._writes, *["checkpoint_blobs"] * self._db.is_postgres]:
            query = f"SELECT thread_id, coalesce(sum(length({self._value})), 0) FROM {table} GROUP BY 1"
            others.update(dict(self._db.rows(query)))
        query = (
            f"SELECT thread_id, count(*), sum({self._size}), max(checkpoint_id) FROM checkpoints GROUP BY 1"
        )
        return [
            ThreadRow(str(id_), checkpoints=count, stored_bytes=size + others[id_], updated_at=time_of(last))
            for id_, count, size, last in self._db.rows(query)
        ]

    def saved(self, thread_id: str) -> Iterator[Saved]:
        from statelab.readers.databases.decoding import Decoder

        db, decoder = self._db, Decoder(self._serde)
        query = f"""SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, {self._size}, metadata
            FROM checkpoints WHERE thread_id = $1"""
        heads = sorted(db.rows(query, thread_id), key=lambda head: head[1])
        query = f"""SELECT checkpoint_ns, checkpoint_id, coalesce(sum(length({self._value})), 0)
            FROM {self._writes} WHERE thread_id = $1 GROUP BY 1, 2"""
        written = {(namespace, id_): size for namespace, id_, size in db.rows(query, thread_id)}
        blobs = _Blobs(db, thread_id, decoder) if db.is_postgres else None
        for start in range(0, len(heads), _BATCH):
            batch = heads[start : start + _BATCH]
            outer = [id_ for namespace, id_, *_ in batch if not namespace]
            contents = self._contents(thread_id, outer, decoder) if outer else {}
            writes = self._writes_after(thread_id, outer, decoder) if outer else {}
            if blobs:
                blobs.fill(list(contents.values()))
            for namespace, id_, parent_id, size, metadata in batch:
                metadata = metadata if db.is_postgres else json.loads(metadata or "{}")
                size += blobs.sizes.pop((namespace, id_), 0) if blobs else 0
                size_of_writes = written.pop((namespace, id_), 0)
                if namespace:
                    yield Saved(namespace, size + size_of_writes, metadata=metadata)
                else:
                    yield Saved("", size, id_, parent_id, contents[id_], metadata, writes.get(id_, ()))
        for (namespace, _), size in (written | (blobs.sizes if blobs else {})).items():
            yield Saved(namespace, size)  # their checkpoint is gone

    def _among(self, ids: list[str]) -> str:
        return f"{_OUTER} AND checkpoint_id IN ({', '.join(f'${n + 2}' for n in range(len(ids)))})"

    def _contents(self, thread_id: str, ids: list[str], decoder: "Decoder") -> dict[str, Any]:
        query = f"SELECT checkpoint_id, type, checkpoint FROM checkpoints WHERE {self._among(ids)}"
        rows = self._db.rows(query, thread_id, *ids)
        return {id_: data if self._db.is_postgres else decoder.decode(kind, data) for id_, kind, data in rows}

    def _writes_after(self, thread_id: str, ids: list[str], decoder: "Decoder") -> dict[str, list[Write]]:
        path = "task_path" if self._db.has(self._writes, "task_path") else "''"
        query = f"""SELECT checkpoint_id, {path}, task_id, idx, channel, type, {self._value}
            FROM {self._writes} WHERE {self._among(ids)}"""
        found = defaultdict(list)
        # LangGraph applies them in this order, which the database's own collation may not give.
        rows = sorted(self._db.rows(query, thread_id, *ids), key=lambda row: row[:4])
        for id_, task_path, _, _, channel, kind, data in rows:
            found[id_].append(
                Write(task_path, channel, len(data or b""), partial(decoder.decode, kind, data))
            )
        return found


class _Blobs:
    """The values that Postgres keeps apart from the checkpoints of one thread."""

    def __init__(self, db: Database, thread_id: str, decoder: "Decoder") -> None:
        self._db, self._thread_id, self._decoder = db, thread_id, decoder
        self._values: dict[tuple[str, str], Any] = {}
        query = """
            SELECT checkpoint_ns, coalesce(first_id, 'none'), coalesce(sum(length(blob)), 0)
            FROM checkpoint_blobs LEFT JOIN (
                SELECT checkpoint_ns, key AS channel, value AS version, min(checkpoint_id) AS first_id
                FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions')
                WHERE thread_id = $1 GROUP BY 1, 2, 3
            ) AS used USING (checkpoint_ns, channel, version)
            WHERE thread_id = $1 GROUP BY 1, 2"""
        # By the namespace and id of the first checkpoint that uses them.
        self.sizes = {(namespace, id_): size for namespace, id_, size in db.rows(query, thread_id)}

    def fill(self, checkpoints: list[dict[str, Any]]) -> None:
        """Put the values back in these checkpoints."""
        keys = [
            [(name, str(version)) for name, version in c["channel_versions"].items()] for c in checkpoints
        ]
        wanted = {key for each in keys for key in each}
        self._values = {key: value for key, value in self._values.items() if key in wanted}
        if missing := wanted - self._values.keys():
            query = f"""SELECT channel, version, type, blob FROM checkpoint_blobs WHERE {_OUTER} AND type <> 'empty'
                AND (channel, version) IN (SELECT * FROM unnest($2::text[], $3::text[]))"""
            rows = self._db.rows(query, self._thread_id, *map(list, zip(*missing, strict=True)))
            self._values |= {(name, version): self._decoder.decode(*value) for name, version, *value in rows}
        for checkpoint, own in zip(checkpoints, keys, strict=True):
            found = {key[0]: self._values[key] for key in own if key in self._values}
            checkpoint["channel_values"] = checkpoint.get("channel_values", {}) | found
