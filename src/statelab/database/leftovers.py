"""Finding the text that stays in the database after a delete, because something that is kept also has it.

These queries need the two selections that deleting.py makes: "deleted", and "selected" for what stays.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from statelab.database.connection import Connection, quoted, tables_in
from statelab.database.schema import USED_ITEMS
from statelab.database.subset import among, first_column
from statelab.strategies.messages import text_of
from statelab.words import counted, serialized, short

_MAX_PLACES, _MAX_QUOTES = 5, 3
_SHORTEST = 4  # characters. Shorter text, such as "[]" or "1", is in any run by chance
_NO_TEXT = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DATE|TIME[A-Z_ ]*|INTERVAL")

_DELETED_ITEMS = f"FROM raw.items WHERE {among('item_id', 'deleted')} AND kind <> 'options'"
_SHARED_ITEMS = f"""
    SELECT body, kind, list(DISTINCT run ORDER BY run)
    FROM ({_DELETED_ITEMS}) JOIN ({USED_ITEMS}) USING (item_id)
    JOIN (SELECT invocation_id, run_id FROM raw.invocations) USING (invocation_id) JOIN runs USING (run_id)
    WHERE {among("run_id")} GROUP BY body, kind
    ORDER BY (body ->> 'role') IS DISTINCT FROM 'user', kind = 'system', body"""
_LISTED_FACTS = f"""
    SELECT comparison, list(fact ORDER BY fact) FROM (
        SELECT DISTINCT comparison, fact FROM losses
        WHERE {among("comparison_id")} AND length(fact) >= {_SHORTEST})
    SEMI JOIN ({_DELETED_ITEMS}) ON contains(body::VARCHAR, fact) GROUP BY 1 ORDER BY 1"""


def leftovers_in(db: Connection) -> list[str]:
    """A sentence for each place, which says what text it has."""
    texts_by_run = defaultdict(list)
    for body, kind, runs in db.execute(_SHARED_ITEMS).fetchall():
        if text := _text_of_item(body, kind):
            for run in runs:
                texts_by_run[run].append(text)
    return [
        *_described("run", "also has", list(texts_by_run.items())),
        *_described("comparison", "lists as lost", db.execute(_LISTED_FACTS).fetchall()),
        *_users_tables(db),
    ]


def _text_of_item(body: str, kind: str) -> str:
    """Empty for what says nothing about anyone: a flag, an empty value, or a reply of one word such as "Noted."."""
    item = json.loads(body)
    if kind == "field":
        value = [*item.values()][-1] if isinstance(item, dict) else item
        text = "" if isinstance(value, bool | None) else serialized(value)
    else:
        text = text_of(item) or serialized(item.get("content") or "")  # an image has no text
        if item.get("role") == "assistant" and re.fullmatch(r"[A-Za-z]+[.!]?", text):
            return ""
    return text if len(text) >= _SHORTEST else ""


def _described(noun: str, verb: str, places: list[tuple[str, list[str]]]) -> Iterator[str]:
    for name, texts in places[:_MAX_PLACES]:
        quotes = ", ".join(repr(short(text[:500], 50)) for text in texts[:_MAX_QUOTES])
        more = f", and {len(texts) - _MAX_QUOTES:,} more" if len(texts) > _MAX_QUOTES else ""
        yield f"The {noun} {name!r} {verb}: {quotes}{more}"
    if others := [repr(name) for name, _ in places[_MAX_PLACES:]]:
        yield f"Some of it is also in {counted(len(others), f'other {noun}')}: {short(', '.join(others), 300)}"


def _users_tables(db: Connection) -> Iterator[str]:
    """Those that can hold text. A user's query may have copied any part of a message, so they are not searched."""
    for schema, table in tables_in(db):
        if schema != "raw" and first_column(db, f"SELECT 1 FROM {quoted(schema, table)} LIMIT 1"):
            rows = db.sql(f"FROM {quoted(schema, table)}")
            typed = zip(rows.columns, map(str, rows.types), strict=True)
            if columns := [name for name, kind in typed if not _NO_TEXT.fullmatch(kind)]:
                yield f"Your table {schema}.{table} was kept whole. Check its columns: {', '.join(columns)}"
