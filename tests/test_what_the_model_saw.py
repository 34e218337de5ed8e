"""Requests are recorded as the model saw them: chains, attachments, and results inside commands."""

import base64
import io

import pytest
from agno.media import Image as AgnoImage
from diagnosed import agno_desk, desk, outsider, sending, talk, thread, user
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.types import Command
from PIL import Image

import statelab
from statelab.strategies.tokens import message_tokens, o200k


def chained(**settings):
    served = statelab.endpoint("provider")
    return ChatOpenAI(
        model="m", base_url=served.base_url, api_key=served.api_key, use_responses_api=True, **settings
    )


@pytest.mark.parametrize("streaming", [False, True])
def test_a_chain_is_recorded_as_the_provider_saw_it(streaming):
    model, trim = (
        chained(use_previous_response_id=True, streaming=streaming),
        sending(lambda messages: messages[-3:]),
    )
    agent = create_agent(model, system_prompt="Be brief.", middleware=[trim], checkpointer=InMemorySaver())
    talk(statelab.record(agent), *(f"Message number {n}." for n in range(6)))
    ours, theirs = statelab.growth("run"), statelab.growth("provider")
    assert (
        ours["sent_tokens"].tolist()
        == theirs["sent_tokens"].tolist()
        == ours["provider_input_tokens"].tolist()
    )
    assert ours["wire_tokens"].tolist() == theirs["wire_tokens"].tolist()


def test_a_chain_that_began_before_the_recording_is_unknown():
    agent = create_agent(chained(use_previous_response_id=True), checkpointer=InMemorySaver())
    talk(agent, "One.")
    talk(statelab.record(agent), "Two.", "Three.")
    growth = statelab.growth("run")
    assert (growth["calls"].tolist(), growth["sent_tokens"].isna().all()) == ([1, 1], True)


def picture(width, height, format="png"):
    Image.new("RGB", (width, height)).save(file := io.BytesIO(), format)
    return base64.b64encode(file.getvalue()).decode()


def as_url(data, **more):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}", **more}}


PDF = base64.b64encode(b"%PDF-1.4 /Type /Pages" + b" /Type /Page " * 3).decode()


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        (as_url(picture(1024, 1024)), 765),
        (as_url(picture(2048, 4096, "jpeg")), 1105),
        (as_url(picture(200, 200, "webp")), 255),
        (as_url(picture(2000, 2000), detail="low"), 85),
        (as_url("not an image"), 765),
        ({"type": "input_image", "image_url": "https://example.com/a.png"}, 765),
        ({"type": "image", "base64": picture(512, 512), "mime_type": "image/png"}, 255),
        ({"type": "image", "source": {"type": "base64", "data": picture(1000, 1000)}}, 1334),
        ({"type": "image", "source": {"type": "base64", "data": picture(4000, 3000)}}, 1600),
        ({"type": "media", "mime_type": "image/png", "data": picture(1920, 1080)}, 1548),
        ({"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF}"}}, 6000),
        ({"type": "document", "source": {"type": "text", "data": "one two three"}}, 3),
        ({"type": "input_audio", "input_audio": {"data": "A" * 64_000, "format": "mp3"}}, 30),
        ({"type": "thinking", "thinking": "one two three", "signature": "A" * 400}, 3),
        ({"type": "reasoning", "summary": [{"type": "summary_text", "text": "one two"}]}, 2),
        ({"type": "redacted_thinking", "data": "A" * 160}, 30),
        ({"type": "tool_use", "id": "c", "name": "counted_in_tool_calls", "input": {}}, 0),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else value,
)
def test_tokens_of_each_kind_of_part(part, tokens):
    assert message_tokens({"role": "user", "content": [{"type": "text", "text": "Look"}, part]}) == 1 + tokens


def test_every_recorder_and_the_strategies_count_an_image():
    data = picture(1024, 1024)
    parts = [{"type": "text", "text": "Look"}, as_url(data)]
    recorders = [
        lambda: talk(desk(system_prompt=None), [user(parts)]),
        lambda: agno_desk().run("Look", images=[AgnoImage(content=base64.b64decode(data), format="png")]),
        lambda: outsider()([user(parts)]),
    ]
    for number, record in enumerate(recorders):
        record()
        growth = statelab.growth("run")
        assert growth["sent_tokens"].item() == 766
        assert number == 2 or growth["state_tokens"].item() > 766
    talk(desk(None, statelab.middleware("trim:2000"), system_prompt=None), *[[user(parts)]] * 5)
    assert 1532 < statelab.growth("run")["sent_peak"].max() <= 2000


@pytest.mark.parametrize("wrap", [lambda command: command, lambda command: [Command(), command]])
def test_a_result_inside_a_command(wrap):
    @tool
    def pay(runtime: ToolRuntime):
        """Pay."""
        return wrap(Command(update={"messages": [ToolMessage("Paid.", tool_call_id=runtime.tool_call_id)]}))

    talk(desk([{"name": "pay"}, "Done."], tools=[pay]), "Pay.")
    assert statelab.sql("select content from tool_calls join messages on result_id = message_id")[
        "content"
    ].tolist() == ["Paid."]


@pytest.mark.parametrize("saved", [lambda messages: messages, lambda messages: {"chat": messages, "n": 1}])
def test_an_entrypoints_state_is_what_it_saves(saved):
    @entrypoint(checkpointer=InMemorySaver())
    def chat(text, previous=None):
        earlier = previous["chat"] if isinstance(previous, dict) else previous or []
        return entrypoint.final(
            value="Noted.", save=saved([*earlier, HumanMessage(text), AIMessage("Noted.")])
        )

    agent = statelab.record(chat)
    for _ in range(2):
        agent.invoke("One two three.", thread())
    turn = o200k("One two three.") + o200k("Noted.")
    assert statelab.growth("run")["state_tokens"].tolist() == [turn, 2 * turn]
