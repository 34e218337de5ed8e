"""What a history holds that it should not, or lacks: copies of a call, old images, and turns that stopped."""

import pytest
from agno.media import Image
from agno.tools import tool
from diagnosed import FILLER, REFUND, outsider, refund_order, thread, user
from fixing import agno, calling, codes, finding, fixed, langchain, ran, result, said, saying

import statelab

ASK, REPLY = user("Where is parcel PK-2041?"), said("assistant", "It is in the north depot.")
ITEM = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "track", "arguments": "{}"}
URL = "https://example.com/box.png"
PICTURE = user([{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": URL}}])


@pytest.mark.parametrize(
    ("middle", "severity", "words"),
    [
        (
            [ITEM, ITEM, {"type": "function_call_output", "call_id": "c1", "output": "North."}],
            "error",
            "no result between",
        ),
        ([calling(), calling(), result()], "error", "The call “c1” to “track” is stored twice"),
        (
            [calling() | {"tool_calls": calling()["tool_calls"] * 2}, result(), result()],
            "error",
            "stored twice",
        ),
        ([calling("call_Xy7Qm2Lp9"), result("call_Xy7Qm2Lp9")] * 2, "warning", "ran twice"),
    ],
)
def test_a_call_is_stored_twice(middle, severity, words):
    [row] = statelab.diagnose(messages := [ASK, *middle, REPLY]).itertuples()
    assert (row.code, row.severity) == ("duplicated-tool-call", severity)
    assert words in row.why
    request = ran(row, messages=messages)["request"]
    assert len(request) == 4
    assert codes(request) == []


def test_a_graph_holds_a_call_twice():
    fixed("duplicated-tool-call", langchain(), saying([ASK, calling(), calling(), result()]))
    assert codes() == []


@pytest.mark.parametrize(
    "middle",
    [
        [calling(), result(), calling(arguments="{}"), result()],
        [calling("call_0"), result("call_0")] * 2,
        [calling(), result(), calling("c2"), result("c2")],
    ],
)
def test_an_id_or_a_lookup_that_is_used_again(middle):
    assert codes([ASK, *middle, REPLY]) == []


def test_a_call_that_never_finished():
    def refund_order(order_id: str) -> str:
        """Refund an order."""
        raise ConnectionError

    agent = statelab.record(langchain([REFUND, "Sorry."], tools=[refund_order])()[0])
    with pytest.raises(ConnectionError):
        saying("Refund ORD-9001.")(agent)
    assert codes() == ["unfinished-tool-call"]
    ran(finding("unfinished-tool-call"), agent=agent, config=thread())
    saying("Hello?")(agent)
    assert codes() == []


def test_an_image_is_sent_at_every_turn():
    row = fixed("resent-image", langchain(), saying([PICTURE], *FILLER[:4]))
    assert (
        "1 image stayed in the history, and was sent again in 4 later requests: about 3,060 tokens" in row.why
    )
    assert [URL in str(each) for each in statelab.requests("run")["messages"]] == [True] + [False] * 4


def test_an_image_in_agnos_history():
    def converse(agent):
        agent.run("Look.", images=[Image(url=URL)])
        saying(*FILLER[:3])(agent)

    fixed("resent-image", agno(), converse)


def test_an_image_in_a_clients_history():
    def chat(prepare, texts):
        send, messages = outsider(), []
        for message in [PICTURE, *map(user, texts)]:
            messages += [message, send(prepare([*messages, message]))]

    chat(list, ["Is it torn?", "Is it wet?"])
    assert codes() == []
    chat(list, FILLER[:4])
    row = finding("resent-image")
    chat(lambda messages: ran(row, messages=messages)["request"], FILLER[:4])
    assert codes() == []


@pytest.mark.parametrize("pause", ["external_execution", "requires_confirmation"])
def test_a_paused_run_is_left_out(pause):
    build = agno([REFUND, "Cancelled.", "ORD-9001."], tools=[tool(**{pause: True})(refund_order)])
    saying("My order is ORD-9001. Refund it.", "What is my order?")(statelab.record(build()[0]))
    assert codes() == ["lost-fact", "paused-run-left-out"]
    assert "a paused run is left out" in finding("lost-fact").why
    row = finding("paused-run-left-out")
    assert row.turn == 2
    assert "“My order is ORD-9001. Refund it.”" in row.why
    agent = statelab.record(build()[0])
    for text in ["My order is ORD-9001. Refund it.", "What is my order?"]:
        ran(row, agent=agent)
        agent.run(text)
    assert codes() == []
    assert "Refund it." in str(statelab.requests("run").iloc[-1]["messages"])


@pytest.mark.parametrize(("history", "found"), [(True, ["paused-run-left-out"]), (False, [])])
def test_a_pause_in_a_session_that_began_before_the_recording(history, found):
    tools = [tool(requires_confirmation=True)(refund_order)]
    agent, _ = agno(["Hi.", REFUND, "With what?"], tools=tools, add_history_to_context=history)()
    agent.run("Hello.")
    saying("Refund ORD-9001.", "Go on.")(statelab.record(agent))
    assert codes() == found


def test_a_run_that_is_still_paused():
    build = agno([REFUND], tools=[tool(requires_confirmation=True)(refund_order)])
    saying("Refund ORD-9001.")(statelab.record(build()[0]))
    assert codes() == []
