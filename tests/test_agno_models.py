"""Agno's two OpenAI models against the endpoint, and what record() makes of the Responses API."""

import json

import httpx
import pytest
from agno.models.openai import OpenAIChat, OpenAIResponses
from openai import OpenAI
from pydantic import BaseModel
from test_agno_record import ASK, column, desk, model, way  # noqa: F401
from test_record import recorder_faults_fail  # noqa: F401

import statelab

MODELS = {
    "chat": (OpenAIChat, "gpt-5.2", {}),
    "responses": (OpenAIResponses, "gpt-4.1", {}),
    "chained": (OpenAIResponses, "gpt-5.2", {}),
    "unstored": (OpenAIResponses, "gpt-5.2", {"store": False}),
}


class Order(BaseModel):
    order_id: str


def chosen(name, **options):
    kind, id_, settings = MODELS[name]
    vars(made := model(kind, id_, **options)).update(settings)
    return made


@pytest.mark.parametrize("name", MODELS)
def test_tools_and_summaries_work_and_the_record_agrees_with_the_endpoints(name, way):  # noqa: F811
    agent = statelab.record(desk(model=chosen(name, record="wire"), enable_session_summaries=True))
    way(agent.run, agent.arun, ASK, session_id="s")
    assert "shipped" in agent.get_last_run_output("s").content
    way(agent.run, agent.arun, "Which order did I ask about?", session_id="s")
    assert "ORD-9001" in agent.get_session_summary("s").summary
    columns = ["purpose", "tokens", "wire_tokens", "messages", "wire"]
    ours, theirs = (statelab.requests(run)[columns].to_dict("records") for run in ("run", "wire"))
    assert ours == theirs
    growth = statelab.growth("run")
    assert (growth.wire_tokens < growth.sent_tokens).tolist() == [name == "chained"] * 2
    assert growth.provider_input_tokens.sum() == statelab.growth("wire").provider_input_tokens.sum()
    assert column("name", "tool_calls")[0] == "look_up_order"


@pytest.mark.parametrize("name", ["chat", "chained"])
def test_structured_output(name, way):  # noqa: F811
    agent = statelab.record(desk(model=chosen(name), tools=[], output_schema=Order))
    way(agent.run, agent.arun, "My order id is ORD-9001.", session_id="s")
    assert dict(agent.get_last_run_output("s").content) == {"order_id": "ORD-9001"}
    assert json.loads(statelab.requests("run").reply[0]["content"]) == {"order_id": "ORD-9001"}


def test_when_the_provider_forgets_both_requests_are_recorded(way):  # noqa: F811
    served = statelab.endpoint()
    agent = statelab.record(
        desk(model=OpenAIResponses("gpt-5.2", base_url=served.base_url, api_key=served.api_key))
    )
    way(agent.run, agent.arun, "I am Alice.", session_id="s")
    served.forget()
    way(agent.run, agent.arun, "What is my name?", session_id="s")
    calls = statelab.requests("run")
    assert calls.error.notna().tolist() == [False, True, False]
    assert calls.messages.map(len).tolist() == [2, 1, 4]
    assert column("status") == ["done", "done"]


def test_a_background_response_is_recorded_when_it_is_fetched():
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}]
    states = iter([("queued", []), ("in_progress", []), ("completed", output)])

    def answer(request):
        status, made = next(states)
        return httpx.Response(200, json={"id": "resp_1", "status": status, "output": made})

    client = httpx.Client(transport=httpx.MockTransport(answer))
    mock = OpenAI(base_url="http://127.0.0.1", api_key="none", http_client=client)
    slow = OpenAIResponses("gpt-5.2", client=mock, background=True, background_poll_interval=0.01)
    assert statelab.record(desk(model=slow)).run("Hello.").content == "Done."
    assert [reply["content"] for reply in statelab.requests("run").reply] == ["Done."]


def test_a_chain_runs_through_several_recordings_and_is_a_gap_if_it_began_before_them():
    agent = desk(model=chosen("chained", record="wire"))
    for name, text in {"first": "I am Alice.", "second": "What is my name?"}.items():
        statelab.record(agent, name).run(text, session_id="recorded")
    assert statelab.requests("second").messages.item() == statelab.requests("wire").messages.iloc[-1]
    assert statelab.growth("second").gaps.tolist() == [0]
    agent.run("I am Bob.", session_id="unseen")
    statelab.record(agent, "late").run("What is my name?", session_id="unseen")
    assert statelab.growth("late").sent_tokens.isna().tolist() == [True]
