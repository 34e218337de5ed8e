"""Starting refund workers, killing them at a chosen point, and drawing what each one did."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import product
from typing import Any
from uuid import uuid4

import ipywidgets
import pandas as pd
import psycopg
from desk import refund_worker
from langgraph.checkpoint.postgres import PostgresSaver

import statelab
from aids.widgets import explore
from statelab import StatelabError
from statelab.course.kit import (
    GREY,
    INK,
    STATE,
    STORED,
    Picture,
    WorkerProcess,
    picture,
    translatable,
    translate,
    wait_until,
)

POINTS = [
    translatable("before paying"),
    translatable("inside pay"),
    translatable("after pay returns"),
    translatable("in the next node"),
]
PROTECTIONS = ["none", "@task", "tool_call_id key", "order key"]
DURABILITIES = ["sync", "async", "exit"]
_TIMEOUT = 90  # seconds

Json = dict[str, Any]


@contextmanager
def _worker(jobs: list[Json], save_delay: float = 0) -> Iterator[list[Json]]:
    """Start a worker, and yield its events once each job has ended or reached its crash point. Then kill it."""
    url = statelab.postgres().url
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        saver.conn.execute(refund_worker.CREATE_PAYMENTS)
    command = [sys.executable, refund_worker.__file__]
    settings = {"DESK_POSTGRES_URL": url, "DESK_SAVE_DELAY": str(save_delay)}
    with closing(WorkerProcess(command, "refund_worker.py", _TIMEOUT, **settings)) as process:
        process.send(jobs)
        events: list[Json] = []
        while sum(event["last"] for event in events) < len(jobs):
            events.append(json.loads(process.receive_line("its jobs")))
        yield events


def run_worker(thread_id: str, **job: Any) -> list[str]:
    """Give one job to a new process, end the process, and list what it did."""
    with _worker([{"thread_id": thread_id, **job}]) as events:
        return [event["point"] for event in events]


def payments(thread_id: str) -> pd.DataFrame:
    """The payments that the bank made for a thread."""
    query = "select order_id, amount, coalesce(key, '') from refund_payments where thread_id = %s order by id"
    with psycopg.connect(statelab.postgres().url) as bank:
        rows = bank.execute(query, [thread_id]).fetchall()
    return pd.DataFrame(rows, columns=["order_id", "amount", "key"], index=range(1, len(rows) + 1))


ledger = payments  # learners' edited copies of lesson 08 import this name


def _wait_for_saves(jobs: list[Json], events: list[Json]) -> None:
    """Wait for the background saves, so that a busy machine gives the same result as an idle one."""
    time.sleep(0.3)
    steps = {event["thread_id"]: event["step"] for event in events}

    def is_saved(job: Json) -> bool:
        saved = saver.get_tuple({"configurable": {"thread_id": job["thread_id"]}})
        has_task_result = (job["protection"], job["crash"]) == ("@task", "after pay returns")
        is_current = saved is not None and saved.metadata["step"] == steps[job["thread_id"]] - 1
        return is_current and (not has_task_result or bool(saved.pending_writes))

    saving = [job for job in jobs if job["durability"] != "exit"]
    with PostgresSaver.from_conn_string(statelab.postgres().url) as saver:
        if not wait_until(lambda: all(map(is_saved, saving)), _TIMEOUT, interval=0.02):
            raise StatelabError(f"The worker's saves did not reach Postgres in {_TIMEOUT} s.")


def _choices(given: str | list[str], known: list[str]) -> list[str]:
    chosen = [given] if isinstance(given, str) else given
    if not chosen or set(chosen) - set(known):
        raise StatelabError(f"Choose from {known}, not {given!r}.")
    return chosen


def crash(
    point: str | list[str],
    protection: str | list[str] = "none",
    durability: str | list[str] = "async",
    save_delay: float = 0,
) -> pd.DataFrame:
    """Kill a worker at the point, and recover in another. With lists, each combination gets a thread and a row.

    The kill waits for saves that are under way, unless `save_delay` slows them: then it comes at once.
    """
    cases = product(
        _choices(point, POINTS), _choices(protection, PROTECTIONS), _choices(durability, DURABILITIES)
    )
    request = {"order_id": "ORD-9001", "amount": 40}
    jobs = [
        {
            "thread_id": f"refund-{uuid4().hex}",
            "request": request,
            "crash": c,
            "protection": p,
            "durability": d,
        }
        for c, p, d in cases
    ]
    with _worker(jobs, save_delay) as killed:
        if not save_delay:
            _wait_for_saves(jobs, killed)
    with _worker([{**job, "crash": None} for job in jobs]) as recovered:
        rows = pd.DataFrame(jobs).drop(columns="request")
    rows["payments"] = [len(payments(thread)) for thread in rows["thread_id"]]
    for name, events in [("killed", killed), ("recovered", recovered)]:
        rows[name] = [[e for e in events if e["thread_id"] == thread] for thread in rows["thread_id"]]
    return rows


def payments_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Payments by protection and durability, for a kill just after the money has moved."""
    wanted = {
        "none": ("none", "after pay returns"),
        "@task, killed after it": ("@task", "after pay returns"),
        "@task, killed inside it": ("@task", "inside pay"),
        "key on tool_call_id": ("tool_call_id key", "inside pay"),
        "key on the order id": ("order key", "inside pay"),
    }
    table = rows.pivot_table(index=["protection", "crash"], columns="durability", values="payments")
    return table.loc[list(wanted.values()), DURABILITIES].set_axis(list(wanted)).astype(int)


def plot_replay(rows: pd.DataFrame) -> Picture:
    """The points that each of the two workers passed, for the first row of `crash`."""
    case, points = rows.iloc[0], [translatable("model called"), *POINTS, translatable("finished")]
    title = translate(
        "Killed {point} (protection: {protection}; durability: {durability}). Payments: {payments}",
        point=translate(case.crash),
        protection=case.protection,
        durability=case.durability,
        payments=case.payments,
    )
    alt = translate(
        "{title}. The second worker's first report is '{point}'.",
        title=title,
        point=translate(case.recovered[0]["point"]),
    )
    caption = {"ha": "center", "va": "top", "weight": "bold"}
    with picture(alt, 2.9) as figure:
        ax = figure.subplots()
        for y, events in [(1, case.killed), (0, case.recovered)]:
            xs = [points.index(event["point"]) for event in events]
            ax.plot(xs, [y] * len(xs), "-o", color=GREY)
            for x, event in zip(xs, events, strict=True):
                if "paid" in event:
                    text = translate("bank pays") if event["paid"] else translate("known key: not paid")
                    colour = STORED if event["paid"] else STATE
                    ax.plot(x, y, "o", color=colour, markersize=17)
                    ax.text(x, y - 0.22, text, color=colour, **caption)
        end, start = points.index(case.crash), points.index(case.recovered[0]["point"])
        ax.plot(end, 1, "x", color=INK, markersize=12, markeredgewidth=2.5)
        if start < points.index("inside pay") and not any("paid" in event for event in case.recovered):
            ax.text(
                points.index("inside pay"), -0.22, translate("saved result reused"), color=STATE, **caption
            )
        ax.text(end, 1.2, translate("killed"), ha="center")
        ax.text(start, 0.2, translate("starts here"), ha="center")
        for left, right, node in [(-0.45, 0.45, "model"), (0.55, 3.45, "refund"), (3.55, 4.45, "reply")]:
            ax.axvspan(left, right, color="#F2F2F2", zorder=0)
            ax.text(
                (left + right) / 2, 1.62, translate("node: {node}", node=node), ha="center", color="#555555"
            )
        ax.set_xticks(range(len(points)), [translate(point) for point in points], fontsize=9)
        ax.set_yticks([1, 0], ["worker 1", "worker 2"])
        ax.set(title=title, xlim=(-0.55, 5.4), ylim=(-0.6, 1.9))
    return figure


def crash_explorer(rows: pd.DataFrame) -> ipywidgets.VBox:
    """Choose among the crashes that `crash` has made."""

    def draw(**chosen: str) -> Picture:
        return plot_replay(rows[(rows[list(chosen)] == pd.Series(chosen)).all(axis=1)])

    def buttons(column: str, label: str) -> ipywidgets.ToggleButtons:
        options = [(translate(each) if each in POINTS else each, each) for each in rows[column].unique()]
        return ipywidgets.ToggleButtons(options=options, description=label)

    return explore(
        draw,
        crash=buttons("crash", translatable("Killed")),
        protection=buttons("protection", translatable("Protection")),
        durability=buttons("durability", translatable("Durability")),
    )
