"""The cache of real models' answers, and which conversation each one is about."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from statelab.database.connection import Connection, opened
from statelab.database.secret_forms import PLACEHOLDER
from statelab.database.secrets import Redactor
from statelab.database.subset import among, first_column
from statelab.strategies.messages import SYSTEM_ROLES, Message, content_of


def _digest(text: str) -> str:
    """Ignores whitespace and placeholders, which depend on where the text was read from."""
    normalized = "".join(PLACEHOLDER.sub("", text).split())
    return hashlib.sha256(normalized.encode("utf-8", "replace")).hexdigest()[:32]


def conversation_key(messages: Sequence[Message]) -> str:
    """Identify a conversation by the digest of its longest message, which a recorded run of it also holds."""
    texts = (content_of(message) for message in messages if message["role"] not in SYSTEM_ROLES)
    return _digest(Redactor().text(max(texts, key=len, default="")))


def cached_answers(home: Path) -> dict[str, str]:
    with opened(home) as db:
        return dict(db.execute("SELECT request, answer FROM raw.answers").fetchall())


def answer_filter(db: Connection, selection: str) -> str:
    """The SQL condition for the answers about a selection's conversations, which it adds to the selection.

    Formats 1 and 2 did not store an answer's conversation, so the condition is true for all their answers.
    """
    comparisons, items = among("comparison_id", selection), among("item_id", selection)
    cached = set(first_column(db, "SELECT DISTINCT conversation FROM raw.answers")) - {None}
    found = set(first_column(db, f"SELECT conversation FROM raw.answer_uses WHERE {comparisons}"))
    if cached:
        bodies = db.execute(f"SELECT body FROM raw.items WHERE kind NOT IN ('field', 'options') AND {items}")
        while rows := bodies.fetchmany(256):
            found.update(_digest(content_of(json.loads(body))) for (body,) in rows)
    db.execute(f"INSERT INTO {selection} SELECT 'conversation', unnest(?::VARCHAR[])", [list(found & cached)])
    return f"conversation IS NULL OR {among('conversation', selection)}"
