"""Measuring from outside what a design sends to the model and leaves in Postgres."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any
from uuid import uuid4

import pandas as pd
import psycopg
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from psycopg.sql import SQL, Identifier

import statelab
from statelab.course.kit import Rig, command_for, count_tokens, text_of

_COLUMNS = """
    select table_name::text, array_agg(array[column_name::text, data_type::text]) from information_schema.columns
    where table_schema = current_schema() group by table_name
"""


def stored(db: psycopg.Connection[Any], thread: str) -> tuple[int, int]:
    """The rows, in any table, that have the thread's id in a text column, and the bytes of all their values."""
    rows = size = 0
    for table, columns in db.execute(_COLUMNS).fetchall():
        texts = [Identifier(name) for name, kind in columns if kind in ("text", "character varying")]
        lengths = [
            SQL(
                "coalesce(octet_length({}), 0)" if kind == "bytea" else "coalesce(octet_length({}::text), 0)"
            ).format(Identifier(name))
            for name, kind in columns
        ]
        if texts:
            query = SQL(
                "select count(*), coalesce(sum({}), 0) from {} where strpos(concat({}), %s) > 0"
            ).format(SQL(" + ").join(lengths), Identifier(table), SQL(", ").join(texts))
            found, length = db.execute(query, [thread]).fetchone()
            rows, size = rows + found, size + length
    return rows, size


def converse(workers: Iterable[str], texts: Sequence[str]) -> pd.DataFrame:
    """Send the same messages to each of the desk's workers, on a new thread. A row for each worker and turn."""
    with psycopg.connect(statelab.postgres().url, autocommit=True) as db:
        return pd.DataFrame([row for worker in workers for row in _turns(db, worker, texts)])


def _turns(db: psycopg.Connection[Any], name: str, texts: Sequence[str]) -> list[dict[str, Any]]:
    thread, turns = uuid4().hex, []
    with Rig(command_for(name), name, timeout=120) as rig:
        [worker] = rig.workers(1)
        for turn, text in enumerate(texts, 1):
            if "reply" not in (reply := rig.ask(worker, "turn", "alice", thread, text)):
                raise statelab.StatelabError(f"{name} did not finish turn {turn}. It answered {reply}.")
            # The agent is always offered its tools, and a summarizer never is.
            agent = [request["messages"] for request in worker.requests if request.get("tools")]
            summarizer = [request["messages"] for request in worker.requests if not request.get("tools")]
            rows, size = stored(db, thread)
            turns.append(
                {
                    "worker": name,
                    "turn": turn,
                    "sent_tokens": sum(map(count_tokens, agent)),
                    "sent_peak": max(map(count_tokens, agent)),
                    "summary_tokens": sum(map(count_tokens, summarizer)),
                    "stored_rows": rows,
                    "stored_bytes": size,
                    "prompt": "\n".join(map(text_of, agent[0])),
                }
            )
    return turns


class _TokenCounter(BaseCallbackHandler):
    def __init__(self) -> None:
        self.tokens: list[int] = []

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        self.tokens.append(response.generations[0][0].message.usage_metadata["input_tokens"])


def cost_per_request(routes: Mapping[str, Callable[..., Any]], question: str, times: int) -> pd.DataFrame:
    """The medians of asking each route `times` times, each on a new thread.

    A route is called as a graph's `invoke` is. The routes take turns, so that a busy moment slows them alike.
    """
    costs = []
    with psycopg.connect(statelab.postgres().url, autocommit=True) as db:
        for name, route in [*routes.items()] * times:
            thread, counter, start = uuid4().hex, _TokenCounter(), perf_counter()
            route(
                {"messages": [("user", question)]},
                {"configurable": {"thread_id": thread}, "callbacks": [counter]},
            )
            took = 1000 * (perf_counter() - start)
            costs.append((name, len(counter.tokens), sum(counter.tokens), *stored(db, thread), took))
    columns = ["route", "model calls", "tokens sent", "rows stored", "bytes stored", "milliseconds"]
    return pd.DataFrame(costs, columns=columns).groupby("route", sort=False).median().round().astype(int)
