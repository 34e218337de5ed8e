"""The endpoint, through real clients."""

import json
import socket

import httpx2
import openai
import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import statelab
from statelab import StatelabError
from statelab.strategies.messages import tool_call

HELLO = [{"role": "user", "content": "I am Ines. What's my name?"}]
CALL = {"role": "assistant", "content": None, "tool_calls": [tool_call("c1", "f", "{}")]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}


def create(endpoint, messages=HELLO, **options):
    client = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key, max_retries=0)
    return client.chat.completions.create(model=endpoint.model, messages=messages, **options)


def post(endpoint, body, path="/chat/completions"):
    headers = {"Authorization": f"Bearer {endpoint.api_key}"}
    return httpx2.post(endpoint.base_url + path, content=body, headers=headers)


def get_stock(sku: str) -> str:
    """Get the stock level of a product."""
    return f"{sku}: 4 left"


def test_replies_fit_the_openai_packages_types():
    endpoint = statelab.endpoint()
    whole = ChatCompletion.model_validate(post(endpoint, json.dumps({"messages": HELLO})).json())
    streaming = {"messages": HELLO, "stream": True, "stream_options": {"include_usage": True}}
    *events, done = post(endpoint, json.dumps(streaming)).text.strip().split("\n\n")
    chunks = [ChatCompletionChunk.model_validate_json(event.removeprefix("data: ")) for event in events]
    assert done == "data: [DONE]"
    assert "".join(c.choices[0].delta.content or "" for c in chunks[:-1]) == whole.choices[0].message.content
    assert chunks[-1].usage == whole.usage
    assert whole.usage.prompt_tokens == 9


def test_parallel_calls_stream():
    model = list(statelab.chat_model().bind_tools([get_stock]).stream("Get stock of A-1 and B-2"))
    whole = sum(model[1:], model[0])
    assert [call["args"] for call in whole.tool_calls] == [{"sku": "A-1"}, {"sku": "B-2"}]
    assert whole.usage_metadata["output_tokens"] > 0


def test_agno_can_use_it():
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    endpoint = statelab.endpoint(record="agno")
    model = OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
    assert "4 left" in Agent(model=model, tools=[get_stock], telemetry=False).run("Get stock of A-1").content
    assert statelab.growth("agno")[["turn", "calls"]].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("messages", "says"),
    [
        ([*HELLO, RESULT], "must answer a preceding message"),
        ([*HELLO, CALL], "there is none for c1"),
        ([*HELLO, CALL, *HELLO, RESULT], "there is none for c1"),
        ([*HELLO, CALL, RESULT, RESULT], "must answer a preceding message"),
        ([], "at least one message"),
        ([{"role": "robot", "content": "x"}], "'robot'"),
    ],
)
def test_refuses_what_a_provider_refuses(messages, says):
    with pytest.raises(openai.BadRequestError, match=says) as refusal:
        create(statelab.endpoint(), messages)
    assert refusal.value.type == "invalid_request_error"


def test_context_limit():
    assert create(statelab.endpoint(context_limit=9)).choices
    with pytest.raises(ContextOverflowError):
        statelab.chat_model(context_limit=8).invoke(HELLO)


def test_max_tokens_cuts_the_reply():
    cut = create(statelab.endpoint(), max_tokens=2).choices[0]
    assert (cut.message.content, cut.finish_reason) == ("I found", "length")


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        json.dumps({"messages": HELLO, "tools": [1]}),
        json.dumps({"messages": HELLO, "tool_choice": {}, "tools": 3}),
    ],
)
def test_nonsense_is_a_400(body):
    assert post(statelab.endpoint(), body).status_code == 400


def test_demands_its_own_key_on_loopback():
    endpoint = statelab.endpoint()
    assert endpoint.base_url.startswith("http://127.0.0.1:")
    assert endpoint.api_key not in repr(endpoint)
    assert httpx2.post(endpoint.base_url + "/chat/completions", json={"messages": HELLO}).status_code == 401
    assert post(endpoint, "{}", "/images").status_code == 404


def test_a_script_is_followed_and_then_runs_out():
    two = [{"name": "get_stock", "args": {"sku": sku}} for sku in "AB"]
    agent = create_agent(statelab.chat_model(script=[two, "Done."]), [get_stock])
    assert [m.text for m in agent.invoke({"messages": "x"})["messages"][2:]] == [
        "A: 4 left",
        "B: 4 left",
        "Done.",
    ]
    with pytest.raises(openai.BadRequestError, match="run out after 2"):
        agent.invoke({"messages": "x"})


@pytest.mark.parametrize("script", ["hello", [3], [[]], [{"name": "f", "arguments": {}}]])
def test_a_bad_script_is_refused_at_once(script):
    with pytest.raises(StatelabError, match="step"):
        statelab.chat_model(script=script)


def test_records_calls_streams_and_refusals():
    endpoint = statelab.endpoint(record="wire")
    create(endpoint)
    list(create(endpoint, stream=True))
    with pytest.raises(openai.BadRequestError):
        create(endpoint, [*HELLO, CALL])
    sent = statelab.requests("wire")
    assert sent["messages"].tolist() == [HELLO, HELLO, [*HELLO, CALL]]
    assert sent["reply"][0] == sent["reply"][1]
    assert sent["error"].notna().tolist() == [False, False, True]


def test_a_failed_request_and_its_retries_are_one_turn():
    endpoint = statelab.endpoint(record="retried", context_limit=100)
    long = [{"role": "user", "content": "word " * 200}, *HELLO]
    for _ in range(2):
        with pytest.raises(openai.BadRequestError):
            create(endpoint, long)
    create(endpoint, extra_headers={"X-Thread-Id": "another"})
    create(endpoint)  # trimmed to fit
    create(endpoint)  # the same words, said again
    with pytest.raises(openai.BadRequestError):
        create(endpoint, long)
    create(endpoint, [{"role": "user", "content": "Never mind."}])
    calls = statelab.sql("select turn from calls where thread_id is null order by started_at")
    assert calls["turn"].tolist() == [1, 1, 1, 2, 3, 4]


def choose(monkeypatch, base_url, key):
    monkeypatch.setenv("STATELAB_MODEL", "big-model")
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    monkeypatch.setenv("OPENAI_API_KEY", key)


def test_statelab_model_forwards_and_still_records(monkeypatch, home):
    provider = statelab.endpoint(record="provider")
    choose(monkeypatch, provider.base_url, provider.api_key)
    endpoint = statelab.endpoint(record="mine")
    assert (endpoint.model, endpoint.api_key != provider.api_key) == ("big-model", True)
    assert "Ines" in create(endpoint).choices[0].message.content
    assert "Ines" in "".join(chunk.text for chunk in statelab.chat_model().stream(HELLO))
    assert statelab.chat_model(script=["mine"]).invoke("x").text == "mine"
    assert (len(statelab.requests("provider")), len(statelab.requests("mine"))) == (2, 1)
    assert not any(provider.api_key.encode() in f.read_bytes() for f in home.rglob("*") if f.is_file())


def test_a_key_alone_spends_nothing(monkeypatch, mock_server):
    url, hits = mock_server(lambda request: (200, b"{}"))
    choose(monkeypatch, url, "key")
    monkeypatch.delenv("STATELAB_MODEL")
    assert "Ines" in statelab.chat_model().invoke(HELLO).text
    assert hits == []


def test_a_wrong_key_is_one_clear_message(monkeypatch, mock_server):
    url, _ = mock_server(lambda request: (401, b'{"error": {"message": "Bad key hunter2-hunter2"}}'))
    choose(monkeypatch, url, "hunter2-hunter2")
    with pytest.raises(StatelabError, match="did not accept the key in OPENAI_API_KEY") as error:
        statelab.chat_model()
    assert error.value._render_traceback_() == [f"StatelabError: {error.value}"]
    assert error.value.fix.startswith("Set a valid one")
    assert "hunter2" not in str(error.value)


def test_a_providers_later_error_is_passed_on_without_the_key(monkeypatch, mock_server):
    body = b'{"error": {"message": "No such model for hunter2-hunter2", "code": "model_not_found"}}'
    choose(monkeypatch, mock_server(lambda request: (404, body))[0], "hunter2-hunter2")
    with pytest.raises(openai.NotFoundError, match=r"No such model for \[redacted\]"):
        create(statelab.endpoint())


def test_an_unreachable_provider_is_one_clear_message(monkeypatch):
    with socket.socket() as ours:  # bound, but not listening
        ours.bind(("127.0.0.1", 0))
        choose(monkeypatch, f"http://127.0.0.1:{ours.getsockname()[1]}/v1", "key")
        with pytest.raises(StatelabError, match=r"cannot be reached.*OPENAI_BASE_URL"):
            statelab.endpoint()


def test_a_missing_key_is_one_clear_message(monkeypatch):
    monkeypatch.setenv("STATELAB_MODEL", "big-model")
    with pytest.raises(StatelabError, match="OPENAI_API_KEY is not set"):
        statelab.chat_model()
