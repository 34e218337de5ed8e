"""1,000 turns over 50 threads, through 4 workers on Postgres, with 20 kills: what is lost, and what is paid twice."""

import argparse
import os
import random
import secrets
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver

import statelab
from statelab.drills.rig import Rig
from statelab.drills.worker import DESK_WORKERS, Reply, Worker, command_for

THREADS, TURNS, WORKERS, ATTEMPTS = 50, 20, 4, 8
# Ten kills come while a worker waits for the model, and ten just after it has paid.
AT_MODEL_CALL, AT_PAYMENT = set(range(50, 1000, 100)), set(range(2, 32, 3))


def held_by(name: str) -> str:
    """The text of every thread's current state, read from where that worker's framework keeps it."""
    url = statelab.postgres().url
    if name.startswith("langgraph"):
        with PostgresSaver.from_conn_string(url) as saver:
            return "\n".join(str(m["content"]) for each in statelab.load(saver) for m in each.messages)
    queries = {
        "agno": "select run_data->>'messages' from agno_runs where status in ('COMPLETED', 'PAUSED')",
        "ai-sdk": "select messages::text from ai_sdk_chats",
    }
    with psycopg.connect(url) as db:
        return "\n".join(str(text) for (text,) in db.execute(queries[name.removesuffix("-hardened")]))


def soak(name: str, rig: Rig, threads: int) -> None:
    tag, counts, acknowledged, lock = secrets.token_hex(3), Counter[str](), [], threading.Lock()
    turns = []
    for thread in range(threads):
        texts = [f"Note {tag}-{thread}-{turn} is for the file." for turn in range(TURNS - 1)]
        turns += [(f"{tag}-{thread}", text, 1) for text in [*texts, f"Please refund order R{tag}-{thread}."]]
    random.Random(0).shuffle(turns)  # so that two turns of a thread sometimes arrive together
    waiting = deque(turns)

    def kill_at(what: str, moments: set[int], worker: Worker) -> None:
        with lock:
            counts[what] += 1
            if counts[what] in moments:
                counts["kills"] += 1
                rig.kill(worker)

    rig.on_model = lambda worker: kill_at("model calls", AT_MODEL_CALL, worker)
    rig.on_payment = lambda worker: kill_at("payment requests", AT_PAYMENT, worker)

    def serve(worker: Worker) -> None:
        def ask(op: str, thread: str, text: str | None = None) -> Reply:
            """A client whose worker dies has no acknowledgement, and asks the next one to recover the thread."""
            nonlocal worker
            reply = rig.ask(worker, op, "alice", thread, text)
            if not reply.get("killed"):
                return reply
            with lock:
                worker = rig.spawn()
            rig.start(worker)
            return {**ask("recover", thread), "unanswered": True}

        while True:
            with lock:
                if not waiting:
                    return
                thread, text, attempt = waiting.popleft()
            reply = ask("turn", thread, text)
            if reply.get("unanswered"):
                counts["cut off"] += 1
            elif not reply.get("error"):
                acknowledged.append(text)
            elif attempt < ATTEMPTS:
                waiting.append((thread, text, attempt + 1))
            for _ in range(ATTEMPTS):
                reply = ask("approve", thread) if reply.get("pending") else reply

    workers, start = rig.workers(WORKERS), time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(serve, workers))
    took = time.perf_counter() - start
    held = held_by(name)
    paid = Counter(payment["order_id"] for payment in rig.payment_service.payments)
    print(
        f"{name}: {counts['kills']} kills in {took:.0f} s; {len(acknowledged)} of {len(turns)} turns acknowledged, "
        f"{sum(text not in held for text in acknowledged)} of them lost; {counts['cut off']} cut off by a kill; "
        f"{len(paid)} of {threads} refunds paid, "
        f"{sum(times > 1 for times in paid.values())} of them twice",
        flush=True,
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workers", nargs="*", metavar="WORKER", help=f"default: {', '.join(DESK_WORKERS)}")
parser.add_argument("--threads", type=int, default=THREADS, help="fewer make a shorter run, with fewer kills")
args = parser.parse_args()
if not set(args.workers) <= DESK_WORKERS.keys() or args.threads < 1:
    parser.error(f"give at least one thread, and workers from: {', '.join(DESK_WORKERS)}")
with tempfile.TemporaryDirectory() as os.environ["STATELAB_HOME"]:
    for name in args.workers or DESK_WORKERS:
        with Rig(command_for(name), name, timeout=120) as rig:
            soak(name, rig, args.threads)
