"""The recorder's shortcuts miss nothing."""

from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage

from statelab.database.secrets import REDACTED, Redactor
from statelab.recording.langgraph.items import LangChainItemCache
from statelab.recording.run_writer import RunWriter

PREFIXES = "sk- rk- sk_ ghp_ github_pat_ hf_ gsk_ lsv2_ npm_ whsec_ xoxb- glpat- AKIA ASIA AIza"


@pytest.mark.parametrize(
    "start", [*PREFIXES.split(), "eyJaaaaaaaa.aaaaaaaa.", "Bearer ", "-----BEGIN PRIVATE KEY-----"]
)
def test_each_shape_of_secret_is_found_on_its_own(start):
    hidden = Redactor().text(f"use {start}{'A1' * 16}")
    assert REDACTED in hidden
    assert "A1" * 16 not in hidden


@pytest.mark.parametrize("values", [(1, True, 1.0, "1"), (Decimal(1), Decimal(2))])
def test_a_change_deep_inside_a_message_is_seen(values):
    items, seen = LangChainItemCache(RunWriter("x", "test")), set()
    message = AIMessage([{"type": "text", "text": "a"}], tool_calls=[{"id": "c", "name": "f", "args": {}}])
    for value in values:
        for nested in message.tool_calls[0]["args"], message.content[0]:
            nested["n"] = value
            seen.add(items.messages([message])[0].id)
    assert len(seen) == 2 * len(values)
