"""The time and memory that reading a checkpoint file takes: many threads, and one thread at ten times the size.

The checkpoints are made here, three for each turn as a graph of one node saves them, since running a graph
for 1,000 turns takes minutes. It needs about 1 GB of temporary disk space.
"""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

import statelab
from statelab.readers.load import load_run

SNAPSHOT_EVERY = 100  # updates, which is DeltaChannel's default


def write_thread(saver: SqliteSaver, turns: int, deltas: bool) -> None:
    config, messages = {"configurable": {"thread_id": "0", "checkpoint_ns": ""}}, []
    for step in range(3 * turns):
        turn, phase = divmod(step, 3)
        if phase:
            message = [HumanMessage, AIMessage][phase - 1](f"About order ORD-{turn}.", id=str(step))
            # Serialize each message only once.
            messages.append(ormsgpack.unpackb(saver.serde.dumps_typed(message)[1], ext_hook=ormsgpack.Ext))
            saver.put_writes(config, [("messages", messages[-1:])], "task")
        values = [{"__start__": {}}, {"branch:to:model": None}, {}][phase]
        metadata = {"source": "loop" if phase else "input", "step": step - 1}
        if deltas and not (phase and len(messages) % SNAPSHOT_EVERY == 0):
            metadata["counters_since_delta_snapshot"] = {"messages": [1, 1]}
        else:
            values["messages"] = messages
        versions = {"messages": len(messages)} if messages else {}
        checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
        config = saver.put(config, checkpoint, metadata, {})


def make(path: Path, turns: int, deltas: bool = False, threads: int = 1) -> Path:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        write_thread(saver, turns, deltas)
        for table in ("checkpoints", "writes"):
            _, *columns = (column[1] for column in saver.conn.execute(f"PRAGMA table_info({table})"))
            saver.conn.execute(f"""
                WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {threads})
                INSERT INTO {table} SELECT i, {", ".join(columns)} FROM n, {table} WHERE i > 0""")
        saver.conn.commit()
    return path


def measure(label: str, path: Path, read: Callable[[Path], object]) -> None:
    start = time.process_time()
    read(path)
    seconds = time.process_time() - start
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{label:<44}{path.stat().st_size / 1e6:>9.1f}{seconds:>9.2f}{peak / 1e6:>12.1f}", flush=True)


with TemporaryDirectory() as folder:
    small = make(Path(folder, "small.db"), 1)
    statelab.threads(small), load_run(small)  # so that the imports are not timed
    print(f"{'':<44}{'file, MB':>9}{'CPU, s':>9}{'memory, MB':>12}")
    for threads in (1000, 10_000):
        path = make(Path(folder, f"{threads}.db"), 3, threads=threads)
        measure(f"list {threads:,} threads", path, statelab.threads)
        measure(f"read one of {threads:,} threads", path, lambda path: load_run(path, "7"))
    for deltas in (True, False):
        for turns in (100, 1000):
            path = make(Path(folder, f"{deltas}-{turns}.db"), turns, deltas)
            measure(
                f"read {turns:,} turns, {'DeltaChannel' if deltas else 'whole checkpoints'}", path, load_run
            )
