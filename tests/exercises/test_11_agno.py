import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIResponses
from agno.run import RunContext
from answers import broken


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("use_previous_response_id=False, ", "", "['lamp', 'chair', 'kettle', 'rug', 'clock']"),
        ("use_previous_response_id=False", "store=False", "did not keep"),
        ("add_history_to_context=True", "add_history_to_context=False", "['clock']"),
        ("db=db", "db=None", "['clock']"),
        ("num_history_runs=2", "num_history_messages=2", "['rug', 'clock']"),
        ('"gpt-5.2", use_previous_response_id=False', '"gpt-4o"', "The model"),
        ("telemetry=False", "", "Pass telemetry=False"),
    ],
)
def test_two_run_desk(old, new, told):
    verdict = broken("two-run-desk", "two_run_desk", old, new, Agent=Agent, OpenAIResponses=OpenAIResponses)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("session_state.setdefault", "dependencies.setdefault", "Mei looks up her order"),
        ('.setdefault("seen", [])', '.get("seen", [])', "Mei looks up her order"),
        ('.setdefault("seen", [])', '["seen"] = []', "on a new worker"),
        ("order_id not in seen", "True", "the first again"),
        ("!= run_context.user_id", "is None", "Omar's order"),
        (
            ".get(order_id)",
            "[order_id]",
            "does not exist. The tool raised KeyError: 'ORD-4'\n  in find_order, line",
        ),
    ],
)
def test_order_trail(old, new, told):
    verdict = broken("order-trail", "find_order", old, new, RunContext=RunContext)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("json.dumps([tenant, customer])", "customer", "birch"),
        ("json.dumps([tenant, customer])", "tenant", "omar"),
        ("json.dumps([tenant, customer])", 'f"{tenant}:{customer}"', "acme:eu"),
        ("json.dumps([tenant, customer])", 'f"{tenant}|{customer}"', "both get the user_id"),
        ("json.dumps([tenant, customer, ticket])", '"/".join([tenant, customer, ticket])', "the session_id"),
        ("[tenant, customer])", "[tenant, customer, ticket])", "her next ticket"),
        ("[tenant, customer, ticket]", "[tenant, customer]", "her next ticket"),
        ("json.dumps([tenant, customer])", "str(hash((tenant, customer)))", "Two processes disagree"),
        ("[tenant, customer, ticket]", "[tenant, ticket]", "share a session"),
        ("json.dumps([tenant, customer])", "(tenant, customer)", "their types"),
    ],
)
def test_agno_tenant_ids(old, new, told):
    verdict = broken("agno-tenant-ids", "ids_for", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text
