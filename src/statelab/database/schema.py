"""The layout of runs.duckdb. docs/schema.md describes it for those who query it."""

# MIGRATIONS[n] takes a database from version n to n + 1. A released entry is never edited.
# Keep the SQL to what DuckDB 1.0 can parse, because views are stored in the file.
MIGRATIONS = [
    """
CREATE SCHEMA raw;
CREATE TABLE raw.version (version INTEGER);
CREATE TABLE raw.journals (journal VARCHAR, folded_bytes BIGINT);

CREATE TABLE raw.runs (run_id VARCHAR, name VARCHAR, framework VARCHAR, started_at TIMESTAMP);
CREATE TABLE raw.invocations (
    invocation_id VARCHAR, run_id VARCHAR, thread_id VARCHAR, kind VARCHAR, checkpointed BOOLEAN,
    config JSON, context JSON, pid INTEGER, started_at TIMESTAMP);
CREATE TABLE raw.endings (invocation_id VARCHAR, status VARCHAR, error VARCHAR, duration_ms DOUBLE);
CREATE TABLE raw.items (item_id VARCHAR, kind VARCHAR, tokens INTEGER, body JSON);
CREATE TABLE raw.calls (
    call_id VARCHAR, invocation_id VARCHAR, purpose VARCHAR, node VARCHAR, model VARCHAR,
    messages INTEGER, tokens INTEGER, system_tokens INTEGER, summary_tokens INTEGER,
    dialogue_tokens INTEGER, tool_tokens INTEGER, schema_tokens INTEGER, reply_tokens INTEGER,
    provider_input_tokens INTEGER, provider_output_tokens INTEGER, provider_cached_tokens INTEGER,
    error VARCHAR, started_at TIMESTAMP, duration_ms DOUBLE,
    reply_id VARCHAR, options_id VARCHAR, parent_id VARCHAR, ops JSON);
CREATE TABLE raw.snapshots (
    snapshot_id VARCHAR, invocation_id VARCHAR, step INTEGER, next_node VARCHAR,
    messages INTEGER, state_tokens INTEGER, field_tokens INTEGER, taken_at TIMESTAMP,
    parent_id VARCHAR, ops JSON);
CREATE TABLE raw.tool_calls (
    invocation_id VARCHAR, tool_call_id VARCHAR, name VARCHAR, arguments JSON, result_tokens INTEGER,
    error VARCHAR, started_at TIMESTAMP, duration_ms DOUBLE, result_id VARCHAR);
CREATE TABLE raw.saves (
    invocation_id VARCHAR, kind VARCHAR, namespace VARCHAR, checkpoint_id VARCHAR, parent_id VARCHAR,
    bytes BIGINT, saved_at TIMESTAMP);
CREATE TABLE raw.comparisons (
    comparison_id VARCHAR, name VARCHAR, strategy VARCHAR, calls BIGINT, probes BIGINT, kept BIGINT,
    tokens_sent BIGINT, tokens_peak BIGINT, tokens_cached BIGINT, tokens_overhead BIGINT,
    tokens_billed BIGINT, cost DOUBLE, cost_cached DOUBLE, invalid BIGINT, over_budget BIGINT,
    asked BIGINT, correct BIGINT, measured VARCHAR, conversations BIGINT, tokenizer VARCHAR,
    price DOUBLE, cache_discount DOUBLE, compared_at TIMESTAMP);
CREATE TABLE raw.losses (
    comparison_id VARCHAR, strategy VARCHAR, conversation VARCHAR, turn INTEGER, message INTEGER,
    kind VARCHAR, fact VARCHAR);
CREATE TABLE raw.answers (request VARCHAR, answer VARCHAR);
CREATE TABLE raw.drills (
    run_id VARCHAR, worker VARCHAR, drill VARCHAR, passed BOOLEAN, outcome VARCHAR, evidence VARCHAR);
CREATE TABLE raw.drill_events (run_id VARCHAR, happened_at TIMESTAMP, lane VARCHAR, kind VARCHAR, text VARCHAR);

CREATE VIEW comparisons AS
SELECT CASE WHEN rank() OVER (PARTITION BY name ORDER BY compared_at DESC, comparison_id) = 1
            THEN name ELSE comparison_id END AS comparison, *
FROM raw.comparisons;

CREATE VIEW losses AS
SELECT c.comparison, l.* FROM raw.losses l JOIN comparisons c USING (comparison_id, strategy) ORDER BY l.rowid;

CREATE VIEW runs AS
SELECT CASE WHEN row_number() OVER (PARTITION BY name ORDER BY started_at DESC, run_id) = 1
            THEN name ELSE run_id END AS run, *
FROM (SELECT run_id, arg_min(name, started_at) AS name, arg_min(framework, started_at) AS framework,
             min(started_at) AS started_at
      FROM raw.runs GROUP BY run_id);

CREATE VIEW drills AS SELECT r.run, d.* FROM raw.drills d JOIN runs r USING (run_id);
CREATE VIEW drill_events AS SELECT r.run, e.* FROM raw.drill_events e JOIN runs r USING (run_id);

CREATE VIEW invocations AS
SELECT r.run, i.thread_id,
       greatest(1, count(*) FILTER (WHERE i.kind = 'input') OVER (
           PARTITION BY i.run_id, i.thread_id ORDER BY i.started_at, i.invocation_id))::INTEGER AS turn,
       i.kind, coalesce(e.status, 'unfinished') AS status, e.error, e.duration_ms,
       i.config, i.context, i.checkpointed, i.pid, i.started_at, i.run_id, i.invocation_id
FROM raw.invocations i JOIN runs r USING (run_id) LEFT JOIN raw.endings e USING (invocation_id);

CREATE VIEW messages AS
SELECT item_id AS message_id, kind, body ->> 'role' AS role, body ->> 'content' AS content, tokens, body
FROM raw.items WHERE kind NOT IN ('field', 'options');

CREATE VIEW calls AS
SELECT i.run, i.thread_id, i.turn, c.* EXCLUDE (options_id, parent_id, ops), i.run_id
FROM raw.calls c JOIN invocations i USING (invocation_id);

CREATE VIEW snapshots AS
SELECT i.run, i.thread_id, i.turn, s.* EXCLUDE (parent_id, ops), i.run_id
FROM raw.snapshots s JOIN invocations i USING (invocation_id);

CREATE VIEW tool_calls AS
SELECT i.run, i.thread_id, i.turn, t.*, i.run_id
FROM raw.tool_calls t JOIN invocations i USING (invocation_id);

CREATE VIEW saves AS
SELECT i.run, i.thread_id, i.turn, s.*, i.run_id
FROM raw.saves s JOIN invocations i USING (invocation_id);

CREATE VIEW growth AS
WITH per_call AS (
    SELECT invocation_id,
           count(*) FILTER (WHERE purpose = 'agent') AS calls,
           sum(tokens) FILTER (WHERE purpose = 'agent') AS sent,
           max(tokens) FILTER (WHERE purpose = 'agent') AS peak,
           count(*) FILTER (WHERE purpose = 'summary') AS summaries,
           sum(tokens + reply_tokens) FILTER (WHERE purpose = 'summary') AS summary,
           sum(schema_tokens) AS schemas,
           sum(provider_input_tokens) AS provider_input,
           sum(provider_output_tokens) AS provider_output
    FROM raw.calls GROUP BY invocation_id),
per_state AS (
    SELECT invocation_id, arg_max(state_tokens, step) AS state, arg_max(field_tokens, step) AS fields
    FROM raw.snapshots GROUP BY invocation_id),
per_save AS (SELECT invocation_id, sum(bytes) AS bytes FROM raw.saves GROUP BY invocation_id)
SELECT run, thread_id, turn,
       coalesce(sum(calls), 0)::BIGINT AS calls,
       coalesce(sum(sent), 0)::BIGINT AS sent_tokens,
       coalesce(max(peak), 0)::BIGINT AS sent_peak,
       coalesce(sum(summaries), 0)::BIGINT AS summaries,
       coalesce(sum(summary), 0)::BIGINT AS summary_tokens,
       coalesce(sum(schemas), 0)::BIGINT AS schema_tokens,
       arg_max(state, started_at) AS state_tokens,
       arg_max(fields, started_at) AS field_tokens,
       CASE WHEN bool_or(checkpointed) THEN
           sum(coalesce(sum(bytes), 0)) OVER (PARTITION BY run_id, thread_id ORDER BY turn)
       END::BIGINT AS stored_bytes,
       sum(duration_ms) AS duration_ms,
       sum(provider_input)::BIGINT AS provider_input_tokens,
       sum(provider_output)::BIGINT AS provider_output_tokens,
       run_id
FROM invocations LEFT JOIN per_call USING (invocation_id) LEFT JOIN per_state USING (invocation_id)
     LEFT JOIN per_save USING (invocation_id)
GROUP BY run, run_id, thread_id, turn;
""",
    """
ALTER TABLE raw.calls ADD COLUMN api VARCHAR;
ALTER TABLE raw.calls ADD COLUMN wire_tokens INTEGER;
ALTER TABLE raw.calls ADD COLUMN held JSON;
ALTER TABLE raw.invocations ADD COLUMN user_id VARCHAR;
ALTER TABLE raw.invocations ADD COLUMN saved_secrets JSON;
ALTER TABLE raw.endings ADD COLUMN waiting JSON;
CREATE TABLE raw.tool_starts (
    invocation_id VARCHAR, tool_call_id VARCHAR, name VARCHAR, arguments JSON, started_at TIMESTAMP);
CREATE TABLE raw.checks (lesson VARCHAR, exercise VARCHAR, status VARCHAR, checked_at TIMESTAMP);
CREATE VIEW checks AS SELECT * FROM raw.checks;
CREATE TABLE raw.store_ops (
    invocation_id VARCHAR, op VARCHAR, namespace JSON, key VARCHAR, value_id VARCHAR, happened_at TIMESTAMP);

CREATE OR REPLACE VIEW invocations AS
SELECT r.run, i.thread_id,
       greatest(1, count(*) FILTER (WHERE i.kind = 'input') OVER (
           PARTITION BY i.run_id, i.thread_id ORDER BY i.started_at, i.invocation_id))::INTEGER AS turn,
       i.kind, coalesce(e.status, 'unfinished') AS status, e.error, e.duration_ms,
       i.config, i.context, i.checkpointed, i.pid, i.started_at, i.run_id, i.invocation_id,
       CASE WHEN i.saved_secrets IS NULL THEN i.context ->> 'user_id' ELSE i.user_id END AS user_id,
       i.saved_secrets, e.waiting
FROM raw.invocations i JOIN runs r USING (run_id) LEFT JOIN raw.endings e USING (invocation_id);

CREATE VIEW store_ops AS
SELECT i.run, i.thread_id, i.turn, o.* EXCLUDE (value_id), v.body -> 'value' AS value, i.run_id
FROM raw.store_ops o JOIN invocations i USING (invocation_id) LEFT JOIN raw.items v ON v.item_id = o.value_id;

CREATE OR REPLACE VIEW calls AS
SELECT i.run, i.thread_id, i.turn, c.* EXCLUDE (options_id, parent_id, ops, api, wire_tokens, held), i.run_id,
       c.api, c.wire_tokens, c.held
FROM raw.calls c JOIN invocations i USING (invocation_id);

CREATE OR REPLACE VIEW growth AS
WITH per_call AS (
    SELECT invocation_id,
           count(*) FILTER (WHERE purpose = 'agent') AS calls,
           sum(tokens) FILTER (WHERE purpose = 'agent') AS sent,
           max(tokens) FILTER (WHERE purpose = 'agent') AS peak,
           count(*) FILTER (WHERE purpose = 'summary') AS summaries,
           sum(tokens + reply_tokens) FILTER (WHERE purpose = 'summary') AS summary,
           sum(wire_tokens) FILTER (WHERE purpose = 'agent') AS wire,
           sum(schema_tokens) AS schemas,
           sum(provider_input_tokens) AS provider_input,
           sum(provider_output_tokens) AS provider_output
    FROM raw.calls GROUP BY invocation_id),
per_state AS (
    SELECT invocation_id, arg_max(state_tokens, step) AS state, arg_max(field_tokens, step) AS fields
    FROM raw.snapshots GROUP BY invocation_id),
per_save AS (SELECT invocation_id, sum(bytes) AS bytes FROM raw.saves GROUP BY invocation_id)
SELECT run, thread_id, turn,
       coalesce(sum(calls), 0)::BIGINT AS calls,
       coalesce(sum(sent), 0)::BIGINT AS sent_tokens,
       coalesce(max(peak), 0)::BIGINT AS sent_peak,
       coalesce(sum(summaries), 0)::BIGINT AS summaries,
       coalesce(sum(summary), 0)::BIGINT AS summary_tokens,
       coalesce(sum(schemas), 0)::BIGINT AS schema_tokens,
       arg_max(state, started_at) AS state_tokens,
       arg_max(fields, started_at) AS field_tokens,
       CASE WHEN bool_or(checkpointed) THEN
           sum(coalesce(sum(bytes), 0)) OVER (PARTITION BY run_id, thread_id ORDER BY turn)
       END::BIGINT AS stored_bytes,
       sum(duration_ms) AS duration_ms,
       sum(provider_input)::BIGINT AS provider_input_tokens,
       sum(provider_output)::BIGINT AS provider_output_tokens,
       run_id,
       sum(wire)::BIGINT AS wire_tokens
FROM invocations LEFT JOIN per_call USING (invocation_id) LEFT JOIN per_state USING (invocation_id)
     LEFT JOIN per_save USING (invocation_id)
GROUP BY run, run_id, thread_id, turn;
""",
    """
CREATE TABLE raw.gaps (invocation_id VARCHAR, missing VARCHAR, why VARCHAR, happened_at TIMESTAMP);
ALTER TABLE raw.answers ADD COLUMN conversation VARCHAR;
CREATE TABLE raw.answer_uses (comparison_id VARCHAR, name VARCHAR, conversation VARCHAR, used_at TIMESTAMP);

ALTER TABLE raw.comparisons ADD COLUMN visible BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN kept_low BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN kept_high BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN links BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN linked BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN rules BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN rules_kept BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN no_request BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN memo_tokens BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN correct_full BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN offloaded BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN reads BIGINT;
ALTER TABLE raw.comparisons ADD COLUMN bill DOUBLE;
ALTER TABLE raw.comparisons ADD COLUMN assumed VARCHAR;

CREATE OR REPLACE VIEW comparisons AS
SELECT CASE WHEN rank() OVER (PARTITION BY name ORDER BY compared_at DESC, comparison_id) = 1
            THEN name ELSE comparison_id END AS comparison, *
FROM raw.comparisons;

CREATE VIEW gaps AS
SELECT i.run, i.thread_id, i.turn, g.*, i.run_id FROM raw.gaps g JOIN invocations i USING (invocation_id);

CREATE OR REPLACE VIEW growth AS
WITH per_call AS (
    SELECT invocation_id,
           count(*) FILTER (WHERE purpose = 'agent') AS calls,
           sum(tokens) FILTER (WHERE purpose = 'agent') AS sent,
           max(tokens) FILTER (WHERE purpose = 'agent') AS peak,
           count(*) FILTER (WHERE purpose = 'summary') AS summaries,
           sum(tokens + reply_tokens) FILTER (WHERE purpose = 'summary') AS summary,
           sum(wire_tokens) FILTER (WHERE purpose = 'agent') AS wire,
           sum(schema_tokens) AS schemas,
           sum(provider_input_tokens) AS provider_input,
           sum(provider_output_tokens) AS provider_output
    FROM raw.calls GROUP BY invocation_id),
per_state AS (
    SELECT invocation_id, arg_max(state_tokens, step) AS state, arg_max(field_tokens, step) AS fields
    FROM raw.snapshots GROUP BY invocation_id),
per_save AS (SELECT invocation_id, sum(bytes) AS bytes FROM raw.saves GROUP BY invocation_id),
per_gap AS (
    SELECT invocation_id, count(*) AS gaps,
           max((missing IN ('everything', 'calls'))::INTEGER) AS no_calls,
           max((missing IN ('everything', 'calls', 'sent'))::INTEGER) AS no_sent,
           max((missing IN ('everything', 'state'))::INTEGER) AS no_state,
           max((missing IN ('everything', 'stored'))::INTEGER) AS no_stored
    FROM raw.gaps GROUP BY invocation_id)
SELECT run, thread_id, turn,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE coalesce(sum(calls), 0) END::BIGINT AS calls,
       CASE WHEN max(no_sent) = 1 THEN NULL ELSE coalesce(sum(sent), 0) END::BIGINT AS sent_tokens,
       CASE WHEN max(no_sent) = 1 THEN NULL ELSE coalesce(max(peak), 0) END::BIGINT AS sent_peak,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE coalesce(sum(summaries), 0) END::BIGINT AS summaries,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE coalesce(sum(summary), 0) END::BIGINT AS summary_tokens,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE coalesce(sum(schemas), 0) END::BIGINT AS schema_tokens,
       CASE WHEN max(no_state) = 1 THEN NULL ELSE arg_max(state, started_at) END AS state_tokens,
       CASE WHEN max(no_state) = 1 THEN NULL ELSE arg_max(fields, started_at) END AS field_tokens,
       CASE WHEN max(max(no_stored)) OVER (PARTITION BY run_id, thread_id ORDER BY turn) = 1 THEN NULL
            WHEN bool_or(checkpointed) THEN
           sum(coalesce(sum(bytes), 0)) OVER (PARTITION BY run_id, thread_id ORDER BY turn)
       END::BIGINT AS stored_bytes,
       sum(duration_ms) AS duration_ms,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE sum(provider_input) END::BIGINT AS provider_input_tokens,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE sum(provider_output) END::BIGINT AS provider_output_tokens,
       run_id,
       CASE WHEN max(no_calls) = 1 THEN NULL ELSE sum(wire) END::BIGINT AS wire_tokens,
       coalesce(sum(gaps), 0)::BIGINT AS gaps
FROM invocations LEFT JOIN per_call USING (invocation_id) LEFT JOIN per_state USING (invocation_id)
     LEFT JOIN per_save USING (invocation_id) LEFT JOIN per_gap USING (invocation_id)
GROUP BY run, run_id, thread_id, turn;
""",
    """
ALTER TABLE raw.snapshots ADD COLUMN tokens_by_field JSON;
ALTER TABLE raw.saves ADD COLUMN agent_name VARCHAR;

CREATE OR REPLACE VIEW snapshots AS
SELECT i.run, i.thread_id, i.turn, s.* EXCLUDE (parent_id, ops, tokens_by_field), i.run_id
FROM raw.snapshots s JOIN invocations i USING (invocation_id);

CREATE OR REPLACE VIEW saves AS
SELECT i.run, i.thread_id, i.turn, s.* EXCLUDE (agent_name), i.run_id,
       CASE WHEN coalesce(namespace, '') = '' THEN 'main'
            WHEN agent_name <> coalesce(max(agent_name) FILTER (WHERE namespace = '') OVER own_invocation, '')
            THEN agent_name
            ELSE replace(regexp_replace(namespace, '(:[^|]*)?(\\|[0-9]+)?(\\||$)', '\\3', 'g'), '|', '/') END AS agent
FROM raw.saves s JOIN invocations i USING (invocation_id)
WINDOW own_invocation AS (PARTITION BY s.invocation_id);

CREATE VIEW state_fields AS
WITH last_states AS (
    SELECT i.run, i.thread_id, i.turn, s.state_tokens, s.field_tokens, s.tokens_by_field, i.run_id
    FROM raw.snapshots s JOIN invocations i USING (invocation_id)
    WHERE NOT EXISTS (
        SELECT 1 FROM gaps g WHERE g.run_id = i.run_id AND g.thread_id IS NOT DISTINCT FROM i.thread_id
                               AND g.turn = i.turn AND g.missing IN ('everything', 'state'))
    QUALIFY row_number() OVER (PARTITION BY i.run_id, i.thread_id, i.turn ORDER BY i.started_at DESC, s.step DESC) = 1)
SELECT run, thread_id, turn, 'messages' AS field, state_tokens::BIGINT AS tokens, run_id FROM last_states
UNION ALL
SELECT run, thread_id, turn, pair ->> 0, (pair ->> 1)::BIGINT, run_id
FROM (SELECT *, unnest(tokens_by_field -> '$[*]') AS pair FROM last_states)
UNION ALL
SELECT run, thread_id, turn, NULL, field_tokens, run_id FROM last_states
WHERE tokens_by_field IS NULL AND field_tokens > 0;

CREATE VIEW agent_bytes AS
SELECT run, thread_id, turn, agent, sum(bytes)::BIGINT AS bytes, run_id FROM saves
GROUP BY run, run_id, thread_id, turn, agent;
""",
]
VERSION = len(MIGRATIONS)

# Every (table, column) that refers to raw.items. `ops` holds a list of ids and ranges (see deltas.py).
ITEM_USES = (
    ("calls", "reply_id"),
    ("calls", "options_id"),
    ("calls", "ops"),
    ("snapshots", "ops"),
    ("tool_calls", "result_id"),
    ("store_ops", "value_id"),
)
_IDS_IN_OPS = "unnest(ops ->> '$[*]')"
USED_ITEMS = " UNION ALL ".join(
    f"SELECT invocation_id, {_IDS_IN_OPS if column == 'ops' else column} AS item_id FROM raw.{table}"
    for table, column in ITEM_USES
)
