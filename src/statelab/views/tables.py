"""The tables that the figures draw."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pandas as pd

from statelab.language import translate
from statelab.strategies.messages import Message
from statelab.views.sources import Source, as_run, query, sources

_REQUEST_COLUMNS = "thread_id turn purpose tokens messages reply error call_id wire_tokens wire".split()  # noqa: SIM905
_TURN_HAS_NO_GAP = """turn NOT IN (
    SELECT turn FROM gaps WHERE run_id = calls.run_id AND missing IN ('everything', 'calls', 'sent'))"""


def growth(*runs: Any, thread_id: str | None = None) -> pd.DataFrame:
    """A row for each turn: what was sent, held in state and stored. A run is a name, or anything that load() takes."""
    sql = "SELECT * EXCLUDE (run_id) FROM growth WHERE run_id = ? ORDER BY thread_id, turn"
    return query(sql, sources(runs, thread_id))


def requests(run: Any, *, thread_id: str | None = None) -> pd.DataFrame:
    """A row for each model call: the `messages` that the model saw, those on the `wire`, and the `reply`."""
    recorded, rows = as_run(*sources([run], thread_id)), []
    for thread in recorded.threads:
        for invocation in thread.invocations:
            for call in (call for call in invocation.calls if call.was_sent):
                messages = recorded.messages(call)
                row = {
                    "thread_id": thread.id,
                    "turn": invocation.turn,
                    "purpose": call.purpose,
                    "tokens": call.tokens,
                    "messages": messages,
                    "reply": recorded.items[call.reply_id].body if call.reply_id else None,
                    "error": call.error,
                    "call_id": call.id,
                    "wire_tokens": call.wire_tokens,
                    "wire": None if call.held is None else _without(messages, call.held),
                }
                rows.append((call.started_at or datetime.max, row))
    return pd.DataFrame([row for _, row in sorted(rows, key=lambda pair: pair[0])], columns=_REQUEST_COLUMNS)


def _without(messages: list[Message], ranges: list[list[int]]) -> list[Message]:
    rest = list(messages)
    for start, stop in reversed(ranges):
        del rest[start:stop]
    return rest


def gap_turns(runs: Sequence[Source]) -> list[int]:
    """The turns at which the recording of any of these runs has a gap."""
    return sorted(set(query("SELECT DISTINCT turn FROM gaps WHERE run_id = ?", runs)["turn"]))


def composition(run: Source) -> pd.DataFrame:
    """The parts of each turn's largest request."""
    sql = f"""
        SELECT run, turn, system_tokens, schema_tokens, summary_tokens, dialogue_tokens, tool_tokens
        FROM calls WHERE run_id = ? AND purpose = 'agent' AND {_TURN_HAS_NO_GAP}
        QUALIFY row_number() OVER (PARTITION BY turn ORDER BY tokens DESC) = 1 ORDER BY turn
    """
    return query(sql, [run])


def summaries(run: Source) -> pd.DataFrame:
    """For each turn, the largest request, and the tokens that the summarizer read and wrote."""
    sql = f"""
        SELECT run, turn, coalesce(max(tokens) FILTER (purpose = 'agent'), 0) AS sent_peak,
               coalesce(sum(tokens) FILTER (purpose = 'summary'), 0)::BIGINT AS read,
               coalesce(sum(reply_tokens) FILTER (purpose = 'summary'), 0)::BIGINT AS written,
               count(*) FILTER (purpose = 'summary') AS summaries
        FROM calls WHERE run_id = ? AND {_TURN_HAS_NO_GAP} GROUP BY run, turn ORDER BY turn
    """
    return query(sql, [run])


def trends(runs: Sequence[Source]) -> pd.DataFrame:
    """The growth table, with each thread's running total of tokens sent, the summarizer's included."""
    sql = """
        SELECT *,
               CASE WHEN count(sent_tokens) OVER so_far = count(*) OVER so_far
                    THEN sum(sent_tokens + summary_tokens) OVER so_far END AS total_tokens,
               sum(schema_tokens) OVER so_far AS schema_total, schema_tokens / nullif(calls, 0) AS schema_peak
        FROM growth WHERE run_id = ? WINDOW so_far AS (PARTITION BY thread_id ORDER BY turn) ORDER BY thread_id, turn
    """
    return query(sql, runs)


def state_fields(run: Source) -> pd.DataFrame:
    """The tokens in each field (a column) after each turn (a row), added up over the threads."""
    sql = "SELECT turn, coalesce(field, 'other fields') AS part, tokens AS size FROM state_fields WHERE run_id = ?"
    return _by_turn_and_part(query(sql, [run])).rename(columns={"other fields": translate("other fields")})


def agent_bytes(run: Source) -> pd.DataFrame:
    """The bytes that each agent (a column) has stored up to each turn (a row), added up over the threads."""
    sql = """
        SELECT turn, agent AS part, bytes AS size FROM growth JOIN agent_bytes USING (run_id, turn)
        WHERE run_id = ? AND growth.thread_id IS NOT DISTINCT FROM agent_bytes.thread_id AND stored_bytes IS NOT NULL
    """
    table = _by_turn_and_part(query(sql, [run]))
    return table if table.empty else table.reindex(range(1, table.index.max() + 1), fill_value=0).cumsum()


def _by_turn_and_part(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.pivot_table("size", index="turn", columns="part", aggfunc="sum", fill_value=0)


def tradeoffs(comparison: pd.DataFrame, cached: bool) -> pd.DataFrame:
    """Each strategy's `cost`, in money if `cached` and else in tokens, and the `share` of facts that it kept.

    A strategy is `usable` if every request is valid and has the user's message. It is `best` if no usable
    strategy is as good in both cost and share, and better in one.
    """
    cost = comparison["bill"] if cached else comparison["tokens_sent"] + comparison["tokens_overhead"]
    probes = comparison["probes"].where(comparison["probes"] > 0)
    table = pd.DataFrame({"strategy": comparison["strategy"], "cost": cost.clip(lower=1e-6 if cached else 1)})
    for column, source in {"share": "kept", "low": "kept_low", "high": "kept_high"}.items():
        table[column] = comparison[source] / probes
    table["usable"] = (comparison["invalid"] == 0) & (comparison["no_request"] == 0)
    usable = table[table["usable"] & table["share"].notna()]
    points = dict(zip(usable.index, zip(usable["cost"], usable["share"], strict=True), strict=True))
    table["best"] = [
        at in points
        and not any(
            c <= points[at][0] and s >= points[at][1] and (c, s) != points[at] for c, s in points.values()
        )
        for at in table.index
    ]
    return table
