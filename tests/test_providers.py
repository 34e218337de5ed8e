"""Anthropic's and Google's real clients, against local servers that refuse what those providers document."""

import hashlib
import json

import pytest
from diagnosed import sending
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langgraph.checkpoint.memory import InMemorySaver

import statelab

THREAD = {"configurable": {"thread_id": "1"}}


class Refused(Exception):
    pass


def demand(condition, why):
    if not condition:
        raise Refused(why)


def signature(messages):
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()


def anthropic(body, number):
    messages = [
        m | {"content": [{"type": "text", "text": m["content"]}]} if isinstance(m["content"], str) else m
        for m in body["messages"]
    ]
    demand(messages[0]["role"] == messages[-1]["role"] == "user", "must begin and end with the user")
    asked = []
    for at, message in enumerate(messages):
        blocks = message["content"]
        demand(blocks and all(block.get("text") != "" for block in blocks), "empty content")
        demand([b["tool_use_id"] for b in blocks if b["type"] == "tool_result"] == asked, "unpaired tool_use")
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in (block for block in blocks if block["type"] == "thinking"):
            demand(
                block["signature"] == signature(messages[:at]), "the messages before a thinking block changed"
            )
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": signature(messages)}]
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "look", "input": {"page": number}}
    content.append(call if number % 3 else {"type": "text", "text": "Done."})
    usage, reason = {"input_tokens": 1, "output_tokens": 1}, "tool_use" if number % 3 else "end_turn"
    return {
        "id": f"m{number}",
        "role": "assistant",
        "model": "m",
        "content": content,
        "stop_reason": reason,
        "usage": usage,
    }


def gemini(body, number):
    before, asked = None, 0
    for content in body["contents"]:
        calls = [part for part in content["parts"] if "functionCall" in part]
        demand(
            not calls or before == "user", "a function call must follow a user turn or a function response"
        )
        demand(
            sum("functionResponse" in part for part in content["parts"]) == asked, "unpaired function call"
        )
        demand(
            not calls or calls[0].get("thoughtSignature") == "c2lnbmVk", "a call lacks its thought signature"
        )
        before, asked = content["role"], len(calls)
    demand(before == "user", "nothing to answer")
    call = {"functionCall": {"name": "look", "args": {"page": number}}, "thoughtSignature": "c2lnbmVk"}
    part = call if number % 3 else {"text": "Done."}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def look(page: int) -> str:
    """Look at a page."""
    return json.dumps([{"id": f"P-{page}-{row}", "status": "fine"} for row in range(page % 4 * 25)])


@pytest.fixture
def talk(mock_server):
    """Six turns, each with two calls. Gives the bodies of the requests."""

    def talk(provider, *middleware):
        def answer(request):
            try:
                return 200, json.dumps(provider(json.loads(request.body), len(hits))).encode(), JSON
            except Refused as why:
                return 400, json.dumps({"error": {"code": 400, "message": str(why)}}).encode(), JSON

        JSON = {"Content-Type": "application/json"}
        url, hits = mock_server(answer)
        if provider is anthropic:
            model = ChatAnthropic(model="claude-sonnet-4-5", base_url=url, api_key="k", max_retries=0)
        else:
            model = ChatGoogleGenerativeAI(
                model="gemini-3-pro-preview", base_url=url, api_key="k", max_retries=1
            )
        agent = create_agent(model, [look], middleware=middleware, checkpointer=InMemorySaver())
        for turn in range(6):
            assert (
                agent.invoke({"messages": f"Check order A-{turn}00."}, THREAD)["messages"][-1].text == "Done."
            )
        return [hit.body.decode() for hit in hits]

    return talk


SPECS = [
    "full",
    "last:2",
    "mask:1",
    "trim:300",
    "summary:600",
    "ledger:400",
    "retrieve:600",
    "compact:1500",
    "offload:100",
]


@pytest.mark.parametrize("provider", [anthropic, gemini])
@pytest.mark.parametrize(
    "specs", [*([spec] for spec in SPECS), ["mask:2+compact:900"], ["mask:2", "compact:900"]], ids=str
)
def test_no_request_is_refused(talk, provider, specs):
    bodies = talk(provider, *map(statelab.middleware, specs))
    assert [f"A-{number // 3}00" in body for number, body in enumerate(bodies)] == [True] * 18


@pytest.mark.parametrize(
    ("provider", "choose", "why"),
    [
        (
            anthropic,
            lambda messages: messages[6:] if len(messages) > 7 else messages,
            "before a thinking block",
        ),
        (gemini, lambda messages: messages[-2:], "must follow a user turn"),
    ],
)
def test_the_servers_refuse_a_careless_cut(talk, provider, choose, why):
    with pytest.raises(Exception, match=why):
        talk(provider, sending(choose))


def test_thinking_that_is_still_valid_is_sent(talk):
    assert talk(anthropic, statelab.middleware("full"))[-1].count('"signature"') == 17
    counts = [body.count('"signature"') for body in talk(anthropic, statelab.middleware("compact:3000"))]
    cut = counts.index(0, 1)
    assert counts[: cut + 2] == [*range(cut), 0, 1]
