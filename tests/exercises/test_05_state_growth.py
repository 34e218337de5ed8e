import json

import pytest
from answers import broken
from langchain.messages import RemoveMessage


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (" join calls c on c.run = t.run and c.started_at > t.started_at", "", "Each tool's tokens"),
        ("c.started_at > t.started_at", "c.turn > t.turn", "Each tool's tokens"),
        ("c.started_at > t.started_at", "c.turn >= t.turn", "Each tool's tokens"),
        ("c.run = t.run and ", "", "one of several"),
        ("billed desc", "billed", "largest first"),
        ("billed", "tokens", "columns"),
        ("?", "'whole ticket'", "one ?"),
    ],
)
def test_tool_bill_sql(old, new, told):
    verdict = broken("tool-bill-sql", "tool_bill", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("return pages", "return pages[-3:]", "four small pages"),
        ("size(page) <= 500", "True", "one enormous page"),
        (
            'else {"url": page["url"]} for page in new',
            "else 0 for page in new if size(page) <= 500",
            "enormous",
        ),
        ("while size", "if size", "the room of two"),
        ("pages[1:]", "pages[:-1]", "the room of two"),
        ("size(pages)", "sum(map(size, pages))", "brackets and commas"),
        ("pages = old + [", "pages = old; pages += [", "changed `old` or `new`"),
        ('{"url": page["url"]}', '(page.pop("shown") and page)', "changed `old` or `new`"),
    ],
)
def test_pages_within_budget(old, new, told):
    verdict = broken(
        "pages-within-budget", "within_budget", old, new, size=lambda value: len(json.dumps(value))
    )
    assert verdict.status == "wrong"
    assert told in verdict.text


DELETE = 'agent.checkpointer.delete_thread(thread["configurable"]["thread_id"])'


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (DELETE, "clean = [RemoveMessage(id=m.id) for m in messages if text in m.text]", "still hold"),
        (DELETE, 'agent.checkpointer.delete_thread("ticket")', "still hold"),
        ("text not in message.text", 'message.type == "ai" or text not in message.text', "still hold"),
        (DELETE, 'agent.checkpointer.conn.executescript("delete from checkpoints")', "still hold"),
        (
            DELETE,
            'agent.checkpointer.conn.executescript("delete from checkpoints; delete from writes")',
            "Bob's thread",
        ),
        ('agent.update_state(thread, {"messages": clean})', "", "messages left"),
        ("[message for", "[message.text for", "Who said what"),
    ],
)
def test_erase_from_thread(old, new, told):
    verdict = broken("erase-from-thread", "erase", old, new, RemoveMessage=RemoveMessage)
    assert verdict.status == "wrong"
    assert told in verdict.text


def test_an_erase_that_looks_only_at_the_current_state():
    early = "    if len(clean) == len(messages):\n        return\n    agent.checkpointer"
    verdict = broken("erase-from-thread", "erase", "    agent.checkpointer", early)
    assert "had already left the state" in verdict.text
