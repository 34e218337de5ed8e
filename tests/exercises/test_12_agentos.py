import pytest
from answers import broken, judged

pytestmark = pytest.mark.slow  # each check builds an AgentOS, which takes a second or two


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('event["event"] == "RunContent" and ', "", "What the customer was shown"),
        ('raise RuntimeError(event["content"])', "return None", "you raised no RuntimeError"),
        ('raise RuntimeError(event["content"])', "pass", "holds the RunError's content"),
        ('== "RunCompleted"', 'in ("RunContentCompleted", "RunCompleted")', "last event that you read"),
        ("in stream:", "in list(stream):", "as it arrives"),
    ],
)
def test_relay_events(old, new, told):
    verdict = broken("relay-events", "relay", old, new)
    assert (verdict.status, told in verdict.text) == ("wrong", True), verdict


HELD_BACK = """
def relay(stream, show):
    pieces = []
    for event in stream:
        if event["event"] == "RunContent" and event.get("content"):
            pieces.append(event["content"])
        if event["event"] == "RunContentCompleted":
            for piece in pieces:
                show(piece)
        if event["event"] == "RunError":
            raise RuntimeError(event["content"])
    return event["session_id"]
"""


def test_pieces_may_not_wait_for_the_end_of_the_reply():
    assert "as it arrives" in judged("relay-events", "relay", HELD_BACK).text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"authorization": authorization, ', "", "no token"),
        ('"memories:delete"', '"memories:delete", "memories:write"', "writes a memory"),
        (', "memories:delete"', "", "What is left"),
    ],
)
def test_customer_access(old, new, told):
    verdict = broken("customer-access", "customer_access", old, new)
    assert (verdict.status, told in verdict.text) == ("wrong", True), verdict


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("[guard]", "[hook(run_in_background=True)(guard)]", "is_safe rejects"),
        ("raise InputCheckError", "raise ValueError", "is_safe rejects"),
        ("safe = False", "raise", "raises TimeoutError"),
        ("except Exception", "except TimeoutError", "raises ValueError"),
    ],
)
def test_fail_closed(old, new, told):
    verdict = broken("fail-closed", "desk_hooks", old, new)
    assert (verdict.status, told in verdict.text) == ("wrong", True), verdict
