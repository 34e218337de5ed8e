import pytest
from answers import broken
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

WRONG = [
    ("isolation-drill", "leaks", ' or "ORD-7002" in to_alice', "", "Agno, with the thread alone"),
    (
        "isolation-drill",
        "leaks",
        '"bob", "ticket-1"',
        '"bob", "ticket-2"',
        "LangGraph, with the thread alone",
    ),
    ("isolation-drill", "leaks", "ORD-7002", "ORD-9001", "LangGraph, with the user and the thread"),
    ("isolation-drill", "leaks", " or ", " and ", "Agno, with the thread alone"),
    ("hybrid-desk", "handle", "ticket is None", "False", "Checkpoints saved"),
    ("hybrid-desk", "handle", "ticket is None", "True", "second turn lacked"),
    ("hybrid-desk", "handle", "json.dumps([user, ticket])", "ticket", "Omar's ticket"),
    ("hybrid-desk", "handle", "json.dumps([user, ticket])", "user", "other ticket"),
    ("hybrid-desk", "handle", "json.dumps([user, ticket])", "user + ticket", "('u12', '3') share a thread"),
    ("hybrid-desk", "handle", "json.dumps([user, ticket])", "ticket + user", "share a thread"),
    ("hybrid-desk", "handle", "json.dumps([user, ticket])", "str(hash((user, ticket)))", "Two processes"),
    (
        "hybrid-desk",
        "handle",
        "json.dumps([user, ticket])",
        "vars(handle).setdefault(repr((user, ticket)), str(len(vars(handle))))",
        "Two processes",
    ),
    ("hybrid-desk", "handle", '("system", policy), ', "", "no ticket lacked"),
    ("hybrid-desk", "handle", "checkpointer=saver", "checkpointer=InMemorySaver()", "second turn lacked"),
    ("safe-points", "nodes_for", "name in costly", "False", "ran 'crawl' twice"),
    ("safe-points", "nodes_for", "name in costly", "True", "more often than it needs to"),
    ("safe-points", "nodes_for", "name in costly", "name not in costly", "ran 'crawl' twice"),
    ("safe-points", "nodes_for", " if node]", "]", "more often than it needs to"),
    ("safe-points", "nodes_for", "in nodes if", "in nodes[:-1] if", "in order"),
]


@pytest.mark.parametrize(("name", "variable", "old", "new", "told"), WRONG)
def test_a_wrong_answer_is_told_why(name, variable, old, new, told):
    verdict = broken(name, variable, old, new, create_agent=create_agent, InMemorySaver=InMemorySaver)
    assert verdict.status == "wrong"
    assert told in verdict.text


def test_a_separator_is_enough_between_a_user_and_a_ticket_number():
    new = 'f"{user}:{ticket}"'
    verdict = broken("hybrid-desk", "handle", "json.dumps([user, ticket])", new, create_agent=create_agent)
    assert verdict.passed, verdict
