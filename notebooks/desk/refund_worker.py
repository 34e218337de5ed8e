"""A refund worker for lesson 08, made to be killed. `aids/crashes.py` starts it.

It reads a JSON list of jobs from standard input, runs them side by side, and reports each thing it does as a
line of JSON. The checkpoints are in the Postgres that DESK_POSTGRES_URL names. So are the bank's payments,
but on a connection of their own: as with a real bank, a payment and a checkpoint never commit together.
"""

import json
import os
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from typing import Any, TypedDict
from uuid import uuid4

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command, interrupt

APPROVAL_ABOVE = 100

# Each thread is a separate experiment, so a key is unique within its thread. Two NULL keys never conflict.
CREATE_PAYMENTS = """
create table if not exists refund_payments (
    id serial primary key, thread_id text, order_id text, amount integer, key text, unique (thread_id, key)
)"""


class Refund(TypedDict, total=False):
    order_id: str
    amount: int
    tool_call_id: str
    approved: bool
    reply: str


@dataclass(frozen=True)
class Setup:
    bank: psycopg.Connection
    protection: str
    crash: str | None


def model(state: Refund) -> Refund:
    """In place of a model call: it always asks for the refund and, like a provider, makes up a new id."""
    reached("model called")
    return {"tool_call_id": f"call_{uuid4().hex[:8]}"}


def approve(state: Refund) -> Refund:
    if state["amount"] <= APPROVAL_ABOVE:
        return {"approved": True}
    reached("manager emailed")
    approved = interrupt(f"Refund {state['amount']} on {state['order_id']}?")
    reached("answer received")
    return {"approved": approved}


def refund(state: Refund, runtime: Runtime[Setup]) -> None:
    protection = runtime.context.protection
    keys = {"tool_call_id key": state["tool_call_id"], "order key": f"refund:{state['order_id']}"}
    reached("before paying")
    if protection == "@task":
        task(pay)(state["order_id"], state["amount"]).result()
    else:
        pay(state["order_id"], state["amount"], key=keys.get(protection))
    reached("after pay returns")


def pay(order_id: str, amount: int, key: str | None = None) -> None:
    added = get_runtime(Setup).context.bank.execute(
        "insert into refund_payments (thread_id, order_id, amount, key) values (%s, %s, %s, %s)"
        " on conflict (thread_id, key) do nothing",
        [get_config()["configurable"]["thread_id"], order_id, amount, key],
    )
    reached("inside pay", paid=added.rowcount == 1)


def reply(state: Refund) -> Refund:
    reached("in the next node")
    return {"reply": "Your refund is on its way."}


def build(checkpointer: Any) -> Any:
    graph = StateGraph(Refund, context_schema=Setup)
    graph.add_sequence([model, approve]).add_sequence([refund, reply]).add_edge(START, "model")
    graph.add_conditional_edges("approve", lambda state: "refund" if state["approved"] else END)
    return graph.compile(checkpointer=checkpointer)


def reached(point: str, **details: Any) -> None:
    """Report a point. If it is the one chosen for the crash, stay there until the kill comes."""
    config, stop = get_config(), point == get_runtime(Setup).context.crash
    step = config["metadata"]["langgraph_step"]
    report(config["configurable"]["thread_id"], point, step=step, last=stop, **details)
    if stop:
        threading.Event().wait()


_printing = threading.Lock()


def report(thread_id: str, point: str, **details: Any) -> None:
    with _printing:
        print(json.dumps({"thread_id": thread_id, "point": point, **details}), flush=True)


class SlowSaver(PostgresSaver):
    """PostgresSaver, with every save delayed by `delay` seconds on its way to the database."""

    delay = 0.0

    def put(self, *args: Any, **kwargs: Any) -> Any:
        time.sleep(self.delay)
        return super().put(*args, **kwargs)

    def put_writes(self, *args: Any, **kwargs: Any) -> None:
        time.sleep(self.delay)
        super().put_writes(*args, **kwargs)


def work(graph: Any, bank: psycopg.Connection, job: dict[str, Any]) -> None:
    """Start a thread, answer its question, or continue from whatever was saved of it."""
    try:
        config = {"configurable": {"thread_id": job["thread_id"]}}
        if "resume" in job:
            given = Command(resume=job["resume"])
        else:
            given = None if graph.get_state(config).created_at else job["request"]
        setup = Setup(bank, job.get("protection", "none"), job.get("crash"))
        result = graph.invoke(given, config, context=setup, durability=job.get("durability"))
        report(job["thread_id"], "paused" if "__interrupt__" in result else "finished", last=True)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def main() -> None:
    jobs, url = json.loads(sys.stdin.readline()), os.environ["DESK_POSTGRES_URL"]
    saver = SlowSaver if (delay := float(os.environ.get("DESK_SAVE_DELAY", 0))) else PostgresSaver
    SlowSaver.delay = delay
    with saver.from_conn_string(url) as checkpointer, psycopg.connect(url, autocommit=True) as bank:
        graph = build(checkpointer)
        for job in jobs:
            threading.Thread(target=work, args=(graph, bank, job), daemon=True).start()
        sys.stdin.read()  # this returns if whoever started us has died, so that no worker is left behind
        os._exit(0)


if __name__ == "__main__":
    main()
