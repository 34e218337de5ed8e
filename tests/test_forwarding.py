"""The endpoint in front of a provider that fails, or that speaks more of the API than the offline model does."""

import json
import typing
from contextlib import suppress

import openai
import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from diagnosed import user
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai.types.conversations import ConversationItem
from openai.types.responses import ResponseInputItem, ResponseItem, ResponseOutputItem

import statelab
from statelab.endpoint.items import CALLS, RESULTS, STEPS, message_of
from statelab.strategies.messages import tool_call

# Items that the application sends to the model. Like items of an unknown type, they become developer messages.
NOTES = {"additional_tools", "configuration_update", "reasoning_deadline", "current_time_reminder"}
OTHERS = {"message", "item_reference", "compaction", "compaction_trigger"}


@pytest.fixture
def forwarding(mock_server, monkeypatch):
    """A client of a recording endpoint whose provider gives these replies in turn, and what the provider got."""

    def start(*replies):
        waiting = list(replies)

        def answer(request):
            reply = waiting.pop(0) if request.command == "POST" else {}
            return reply if isinstance(reply, tuple) else (200, encoded(reply))

        url, hits = mock_server(answer)
        monkeypatch.setenv("STATELAB_MODEL", "m")
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        served = statelab.endpoint("run")
        return openai.OpenAI(base_url=served.base_url, api_key=served.api_key, max_retries=0), hits

    return start


def encoded(reply):
    events = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
    return (events if isinstance(reply, list) else json.dumps(reply)).encode()


def chunk(finish=None, **delta):
    return {"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def completion(**message):
    return {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}]}


def response(id, *output, **more):
    return {"id": id, "object": "response", "status": "completed", "output": list(output), **more}


def said(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


BEGUN = chunk(role="assistant", content="Your refund is ")
FAILED = response("resp_1", status="failed", error={"message": "overloaded"})
CREATED = {"type": "response.created", "response": response("resp_1", status="in_progress")}


@pytest.mark.parametrize(
    ("api", "reply", "error"),
    [
        ("chat", [BEGUN, {"error": {"message": "overloaded"}}], "overloaded"),
        ("chat", [BEGUN], "ended before"),
        ("chat", [BEGUN, chunk("error")], "ended before"),
        ("chat", {"error": {"message": "overloaded"}}, "overloaded"),
        ("responses", [CREATED, {"type": "response.failed", "response": FAILED}], "overloaded"),
        ("responses", [CREATED, {"type": "error", "message": "overloaded"}], "overloaded"),
        ("responses", [CREATED], "ended before"),
        ("responses", FAILED, "overloaded"),
    ],
)
def test_a_failure_with_status_200_is_recorded_as_one(forwarding, api, reply, error):
    (client, _), stream = forwarding(reply), isinstance(reply, list)
    with suppress(openai.APIError):
        if api == "chat":
            list(client.chat.completions.create(model="m", messages=[user("Hi.")], stream=stream))
        else:
            list(client.responses.create(model="m", input="Hi.", stream=stream))
    wait_for_the_ending()
    assert statelab.sql("from invocations")["status"].item() == "error"
    assert error in statelab.requests("run")["error"].item()


def wait_for_the_ending():
    """A client stops reading at an error, which may be before the endpoint has finished."""
    assert any(statelab.sql("from invocations")["status"].item() != "unfinished" for _ in range(100))


@pytest.mark.parametrize(("ending", "failed"), [([], True), ([chunk("stop")], False)])
def test_the_other_recorders_see_a_stream_that_was_cut_off(mock_server, ending, failed):
    url, _ = mock_server(lambda request: (200, encoded([BEGUN, *ending])))
    model = ChatOpenAI(model="m", base_url=url, api_key="k", streaming=True)
    statelab.record(create_agent(model), "langgraph").invoke({"messages": "Hi."})
    agent = Agent(model=OpenAIChat(base_url=url, api_key="k"), telemetry=False)
    list(statelab.record(agent, "agno").run("Hi.", stream=True))
    assert [statelab.requests(run)["error"].notna().item() for run in ("langgraph", "agno")] == [failed] * 2


def test_headers_pass_both_ways(forwarding):
    refusal = encoded({"error": {"message": "Slow down.", "type": "rate_limit_error"}})
    client, hits = forwarding(
        (429, refusal, {"Retry-After": "3", "x-request-id": "req_1"}),
        (200, encoded(completion(content="Hi.")), {"x-request-id": "req_2", "Set-Cookie": "a=b"}),
    )
    own = {"OpenAI-Project": "p", "OpenAI-Organization": "o", "OpenAI-Beta": "b"}
    create = client.with_options(
        default_headers=own | {"X-User-Id": "bob"}
    ).chat.completions.with_raw_response.create
    with pytest.raises(openai.RateLimitError) as error:
        create(model="m", messages=[user("Hi.")])
    assert (error.value.response.headers["retry-after"], error.value.request_id) == ("3", "req_1")
    assert error.value.type == "rate_limit_error"
    headers = create(model="m", messages=[user("Hi.")]).headers
    assert (headers["x-request-id"], headers.get("set-cookie")) == ("req_2", None)
    assert {name: hits[-1].headers[name] for name in own} == own
    assert [hits[-1].headers[name] for name in ("X-User-Id", "Authorization")] == [None, None]


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_parallel_calls_are_told_apart_by_their_ids(forwarding, index):
    parts = [
        part
        for id_ in "ab"
        for part in (
            {"id": id_, "function": {"name": "f", "arguments": "{"}},
            {"function": {"arguments": "}"}},
        )
    ]
    client, _ = forwarding([*(chunk(tool_calls=[part | index]) for part in parts), chunk("tool_calls")])
    list(client.chat.completions.create(model="m", messages=[user("Hi.")], stream=True))
    calls = statelab.requests("run")["reply"].item()["tool_calls"]
    assert [(call["id"], *call["function"].values()) for call in calls] == [
        ("a", "f", "{}"),
        ("b", "f", "{}"),
    ]


def test_a_custom_call_is_forwarded_as_it_came_and_counted(forwarding):
    call = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select one two"}}
    messages = [user("Hi."), {"role": "assistant", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "c", "content": "1"})
    asked = {"model": "m", "messages": messages, "tools": [{"type": "custom", "custom": {"name": "sql"}}]}
    offline = statelab.endpoint()
    assert (
        openai.OpenAI(base_url=offline.base_url, api_key=offline.api_key)
        .chat.completions.create(**asked)
        .choices
    )
    client, hits = forwarding(completion(tool_calls=[call]))
    client.chat.completions.create(**asked)
    assert json.loads(hits[-1].body) == asked
    assert statelab.sql("select tokens, reply_tokens from calls").to_numpy().tolist() == [[7, 4]]


def test_a_request_that_statelab_cannot_read_is_forwarded_and_is_a_gap(forwarding):
    client, _ = forwarding(completion(content="Hi."))
    with pytest.warns(RuntimeWarning, match="could not record"):
        assert client.chat.completions.create(
            model="m", messages=[{"role": "function", "content": "1"}]
        ).choices
    assert statelab.growth("run")["calls"].isna().item()


def types_in(union):
    if hasattr(union, "model_fields"):
        return types_in(union.model_fields["type"].annotation)
    return (
        {union}
        if isinstance(union, str)
        else {t for inner in typing.get_args(union) for t in types_in(inner)}
    )


def test_every_item_type_of_the_sdk_is_known():
    unions = ResponseInputItem, ResponseOutputItem, ResponseItem, ConversationItem
    assert {"message"} < set().union(*map(types_in, unions)) <= {*CALLS, *RESULTS, *STEPS, *NOTES, *OTHERS}


def test_one_item_becomes_one_message():
    call = message_of({"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"})
    assert call == {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "sql", "select 1")]}
    result = message_of({"type": "function_call_output", "output": [{"type": "input_text", "text": "1"}]})
    assert result == {"role": "tool", "content": "1", "tool_call_id": ""}
    assert message_of(said("Hi.")) == {"role": "assistant", "content": "Hi."}
    assert message_of({"type": "reasoning", "summary": []}) is None


WORDS = "word " * 100


def test_every_call_and_its_result_count_and_stay_in_their_turn(forwarding):
    results = {"mcp_approval_request": "mcp_approval_response", "tool_search_call": "tool_search_output"}
    calls = [
        {"type": kind, "id": "i", "call_id": "c", field or "action": WORDS} for kind, field in CALLS.items()
    ]
    client, _ = forwarding(
        *(reply for call in calls for reply in (response("resp_1", call), response("resp_2")))
    )
    for kind in CALLS:
        client.responses.create(model="m", input="Hi.")
        result = {"type": results.get(kind, f"{kind}_output"), "call_id": "c", "output": WORDS}
        client.responses.create(model="m", input=[result], previous_response_id="resp_1")
    growth = statelab.growth("run")
    assert growth["calls"].tolist() == [2] * len(CALLS)
    assert growth["sent_peak"].between(200, 230).all()


def test_every_other_item_counts_even_of_an_unknown_type(forwarding):
    kinds = sorted({*STEPS, *NOTES, "type_from_the_future"})
    client, _ = forwarding(*[response("resp_1")] * len(kinds))
    for kind in kinds:
        client.responses.create(model="m", input=[{"type": kind, "content": WORDS}, user("Hi.")])
    assert (statelab.growth("run")["sent_tokens"] > 100).tolist() == [True] * len(kinds)


COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "A" * 160}


def test_a_compaction_replaces_the_chain(forwarding):
    client, _ = forwarding(
        response("resp_1", COMPACTION, said("One")), *(response(f"resp_{n}") for n in (2, 3))
    )
    client.responses.create(model="m", input=WORDS)
    for previous in ("resp_1", "resp_2"):
        client.responses.create(model="m", input="Two", previous_response_id=previous)
    calls = statelab.sql("select tokens, summary_tokens from calls order by started_at")
    assert calls.to_numpy().tolist() == [[101, 0], [32, 30], [33, 30]]


def test_the_compact_route_is_recorded_as_a_summary(forwarding):
    kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "One"}]}
    compacted = {"id": "resp_c", "object": "response.compaction", "output": [kept, COMPACTION]}
    client, _ = forwarding(response("resp_1", said(WORDS)), compacted, response("resp_2"), response("resp_3"))
    client.responses.create(model="m", input="One")
    client.responses.compact(model="m", previous_response_id="resp_1")
    client.responses.create(model="m", input=[kept, COMPACTION, user("Two")])
    client.responses.create(model="m", input="Three", previous_response_id="resp_2")
    growth = statelab.growth("run")[["summaries", "summary_tokens", "sent_tokens"]]
    assert growth.to_numpy().tolist() == [[1, 132, 1], [0, 0, 32], [0, 0, 33]]
