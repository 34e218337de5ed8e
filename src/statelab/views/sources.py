"""Running the database's own queries on any source, so that each measure has one definition."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

import duckdb
import pandas as pd

from statelab.database.queries import of_runs, run_exists
from statelab.database.schema import MIGRATIONS
from statelab.errors import StatelabError
from statelab.readers.load import load_run
from statelab.readers.recorded import read_run
from statelab.run.changes import running_totals
from statelab.run.model import Call, Item, Run, Thread

Source = str | Run  # the name of a run in the database, or a run that was read from anywhere
Rows = Iterator[tuple[str, dict[str, Any]]]
_kind = attrgetter("kind")


def sources(given: Sequence[Any], thread_id: str | None = None) -> list[Source]:
    """Each run's name as it is, and anything else loaded, under a name that no other has."""
    if not given:
        raise StatelabError("Name at least one run or file.", "statelab.runs() lists the runs.")
    found: list[Source] = []
    names: Counter[str] = Counter()
    for each in given:
        if run_exists(each):
            source = each if thread_id is None else read_run(each).only(thread_id)
        else:
            source = load_run(each, thread_id)
        names[name := name_of(source)] += 1
        found.append(source if names[name] == 1 else replace(as_run(source), name=f"{name} ({names[name]})"))
    return found


def name_of(source: Source) -> str:
    return source if isinstance(source, str) else source.name


def as_run(source: Source) -> Run:
    return read_run(source) if isinstance(source, str) else source


def query(sql: str, found: Sequence[Source]) -> pd.DataFrame:
    """A query's rows for each source in turn. The query's one `?` is the run's id."""
    tables = [
        of_runs(sql, [each]) if isinstance(each, str) else _query_in_memory(sql, each) for each in found
    ]
    return pd.concat(tables, ignore_index=True)


def _query_in_memory(sql: str, run: Run) -> pd.DataFrame:
    tables = defaultdict(list, runs=[{"run_id": "run", "name": run.name, "framework": run.framework}])
    for number, thread in enumerate(run.threads):
        for table, row in _rows(run, thread, number):
            tables[table].append(row)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("".join(MIGRATIONS))
        for table, rows in tables.items():
            db.register("new_rows", pd.DataFrame(rows))
            db.execute(f"INSERT INTO raw.{table} BY NAME FROM new_rows")
        db.execute("UPDATE raw.runs SET started_at = now()::TIMESTAMP")
        table = db.execute(sql, ["run"]).df()
    if not run.has.requests and "summaries" in table:  # the views give 0 for what was never recorded
        for column in {"summary_tokens", "read"} & set(table):
            table[column] = table[column].astype("Int64").mask(table["summaries"] > 0)
        if "schema_tokens" in table and not table["schema_tokens"].any():
            table["schema_tokens"] = pd.Series(dtype="Int64")
    return table


def _field(item: Item) -> str:
    """The name of the state field that this item is a piece of. Empty for a message."""
    return item.body["field"] if item.kind == "field" else ""


def _new_summaries(run: Run, calls: list[Call]) -> dict[Call, int]:
    """The tokens of each summary, by the first call that had it. A source may show these, but not who wrote them."""
    found, seen = {}, {""}
    for call, tokens in running_totals(run, calls, lambda item: item.text if item.kind == "summary" else ""):
        if new := tokens.keys() - seen:
            found[call] = sum(tokens[text] for text in new)
            seen |= new
    return found


def _rows(run: Run, thread: Thread, number: int) -> Rows:
    """What the recorder would have written of this thread."""
    calls = [call for invocation in thread.invocations for call in invocation.calls if call.was_sent]
    states = [state for invocation in thread.invocations for state in invocation.states]
    state_tokens = dict(running_totals(run, states, _field))
    call_tokens = dict(running_totals(run, (call for call in calls if call.is_agents), _kind))
    call_tokens |= running_totals(run, (call for call in calls if not call.is_agents), _kind)
    has_summary_calls = run.has.requests or any(call.purpose == "summary" for call in calls)
    new_summaries = {} if has_summary_calls else _new_summaries(run, calls)
    for position, invocation in enumerate(thread.invocations):
        key = {"invocation_id": f"{number}-{position}"}
        # The views order invocations by time, and many sources have only their order.
        order = datetime(1970, 1, 1) + timedelta(seconds=position)
        has_bytes = invocation.checkpointed and run.has.stored_bytes
        about = {"thread_id": thread.id, "kind": invocation.kind, "checkpointed": has_bytes}
        yield "invocations", {**key, **about, "run_id": "run", "started_at": order}
        yield "endings", {**key, "status": invocation.status, "duration_ms": invocation.duration_ms}
        for namespace, size in invocation.bytes_by_namespace.items():
            yield "saves", {**key, "namespace": namespace, "bytes": size}
        for gap in invocation.gaps:
            yield "gaps", key | gap._asdict()
        for step, state in enumerate(invocation.states):
            fields = [(name, tokens) for name, tokens in state_tokens[state].items() if name]
            sizes = {"state_tokens": state.tokens, "field_tokens": sum(tokens for _, tokens in fields)}
            yield "snapshots", {**key, **sizes, "step": step, "tokens_by_field": json.dumps(fields)}
        for call in (call for call in invocation.calls if call.was_sent):
            if call in new_summaries:
                yield "calls", {**key, "purpose": "summary", "reply_tokens": new_summaries[call]}
            row = {
                f"{kind}_tokens": call_tokens[call][kind]
                for kind in ("system", "summary", "dialogue", "tool")
            }
            row["schema_tokens"] = run.items[call.options_id].tokens if call.options_id else 0
            row["reply_tokens"] = run.items[call.reply_id].tokens if call.reply_id else 0
            usage = (
                {f"provider_{name}_tokens": n for name, n in call.usage._asdict().items()}
                if call.usage
                else {}
            )
            sent = {"purpose": call.purpose, "tokens": call.tokens, "wire_tokens": call.wire_tokens}
            yield "calls", {**key, **row, **usage, **sent}
