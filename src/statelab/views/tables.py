"""What requests are made of, and what summaries cost, turn by turn."""

import pandas as pd

from statelab.database.queries import of_runs

_TURN_HAS_NO_GAP = """turn NOT IN (
    SELECT turn FROM gaps WHERE run_id = calls.run_id AND missing IN ('everything', 'calls', 'sent'))"""


def gap_turns(*runs: str) -> list[int]:
    """The turns at which the recording of any of these runs has a gap."""
    return sorted(set(of_runs("SELECT DISTINCT turn FROM gaps WHERE run_id = ?", runs)["turn"]))


def composition(run: str) -> pd.DataFrame:
    """The parts of each turn's largest request."""
    query = f"""
        SELECT run, turn, system_tokens, schema_tokens, summary_tokens, dialogue_tokens, tool_tokens
        FROM calls WHERE run_id = ? AND purpose = 'agent' AND {_TURN_HAS_NO_GAP}
        QUALIFY row_number() OVER (PARTITION BY turn ORDER BY tokens DESC) = 1 ORDER BY turn
    """
    return of_runs(query, [run])


def summaries(run: str) -> pd.DataFrame:
    """For each turn, the largest request, and the tokens that the summarizer read and wrote."""
    query = f"""
        SELECT run, turn, coalesce(max(tokens) FILTER (purpose = 'agent'), 0) AS sent_peak,
               coalesce(sum(tokens) FILTER (purpose = 'summary'), 0)::BIGINT AS read,
               coalesce(sum(reply_tokens) FILTER (purpose = 'summary'), 0)::BIGINT AS written,
               count(*) FILTER (purpose = 'summary') AS summaries
        FROM calls WHERE run_id = ? AND {_TURN_HAS_NO_GAP} GROUP BY run, turn ORDER BY turn
    """
    return of_runs(query, [run])


def trends(*runs: str) -> pd.DataFrame:
    """The growth table, with each thread's running total of tokens sent, the summarizer's included."""
    query = """
        SELECT *,
               CASE WHEN count(sent_tokens) OVER so_far = count(*) OVER so_far
                    THEN sum(sent_tokens + summary_tokens) OVER so_far END AS total_tokens
        FROM growth WHERE run_id = ? WINDOW so_far AS (PARTITION BY thread_id ORDER BY turn) ORDER BY thread_id, turn
    """
    return of_runs(query, runs)


def tradeoffs(comparison: pd.DataFrame, cached: bool) -> pd.DataFrame:
    """Each strategy's `cost`, in money if `cached` and else in tokens, and the `share` of facts that it kept.

    It is `usable` if every request is valid and has the user's message, and `best` if no usable one beats it.
    """
    cost = comparison["bill"] if cached else comparison["tokens_sent"] + comparison["tokens_overhead"]
    probes = comparison["probes"].where(comparison["probes"] > 0)
    table = pd.DataFrame({"strategy": comparison["strategy"], "cost": cost.clip(lower=1e-6 if cached else 1)})
    for column, source in {"share": "kept", "low": "kept_low", "high": "kept_high"}.items():
        table[column] = comparison[source] / probes
    table["usable"] = (comparison["invalid"] == 0) & (comparison["no_request"] == 0)
    rivals = table[table["usable"] & table["share"].notna()]
    points = dict(zip(rivals.index, zip(rivals["cost"], rivals["share"], strict=True), strict=True))
    table["best"] = [
        at in points
        and not any(
            c <= points[at][0] and s >= points[at][1] and (c, s) != points[at] for c, s in points.values()
        )
        for at in table.index
    ]
    return table
