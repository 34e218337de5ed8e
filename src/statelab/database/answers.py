"""The cache of real models' answers, and which conversation each one is about."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from statelab.database.connection import Connection, opened
from statelab.database.secret_forms import PLACEHOLDER
from statelab.database.secrets import Redactor
from statelab.database.subset import among
from statelab.strategies.messages import SYSTEM_ROLES, Message, content_of


def _digest(text: str) -> str:
    same_everywhere = "".join(PLACEHOLDER.sub("", text).split())
    return hashlib.sha256(same_everywhere.encode("utf-8", "replace")).hexdigest()[:32]


def conversation_key(messages: Sequence[Message]) -> str:
    """A conversation is known by its longest message, wherever it was read from. A run may hold that too."""
    texts = (content_of(message) for message in messages if message["role"] not in SYSTEM_ROLES)
    return _digest(Redactor().text(max(texts, key=len, default="")))


def cached_answers(home: Path) -> dict[str, str]:
    with opened(home) as db:
        return dict(db.execute("SELECT request, answer FROM raw.answers").fetchall())


def choose_answers(db: Connection, name: str) -> str:
    """Add to a table of choose()'s the conversations of its runs and comparisons. Gives the SQL for their answers.

    Formats 1 and 2 did not note an answer's conversation, so those answers may be about any.
    """
    comparisons, items = among("comparison_id", name), among("item_id", name)
    cached = {key for (key,) in db.execute("SELECT DISTINCT conversation FROM raw.answers").fetchall()} - {
        None
    }
    found = {
        key
        for (key,) in db.execute(f"SELECT conversation FROM raw.answer_uses WHERE {comparisons}").fetchall()
    }
    if cached:
        bodies = db.execute(f"SELECT body FROM raw.items WHERE kind NOT IN ('field', 'options') AND {items}")
        while rows := bodies.fetchmany(256):
            found.update(_digest(content_of(json.loads(body))) for (body,) in rows)
    db.execute(f"INSERT INTO {name} SELECT 'conversation', unnest(?::VARCHAR[])", [list(found & cached)])
    return f"conversation IS NULL OR {among('conversation', name)}"
