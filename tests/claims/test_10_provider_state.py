"""What lesson 10 says of the `openai` client, of ChatOpenAI and of statelab's endpoint. OpenAI is not called."""

import inspect
import json
import runpy
from functools import partial

import openai
import pytest
from diagnosed import sending
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai.resources.conversations import Conversations, Items
from openai.resources.responses import Responses

import statelab
from statelab import paths

AIDS = runpy.run_path(str(paths.bundled("notebooks") / "aids" / "chains.py"))
THREAD = {"configurable": {"thread_id": "alice"}}


def connect(script=("ok",) * 40, **options):
    provider = statelab.endpoint(record="provider", script=list(script), **options)
    client = openai.OpenAI(base_url=provider.base_url, api_key=provider.api_key)
    return provider, client, partial(client.responses.create, model=provider.model)


def last(column="messages", run="provider"):
    return [message["content"] for message in statelab.requests(run)[column].iloc[-1]]


def test_the_client_sends_only_what_it_is_given(mock_server):
    url, hits = mock_server(lambda request: (200, b"{}"))
    create = openai.OpenAI(base_url=url, api_key="key").responses.with_raw_response.create
    create(model="m", input="one", instructions="rule", tools=[{"type": "function", "name": "f"}])
    create(model="m", input="two", previous_response_id="resp_1")
    assert json.loads(hits[-1].body) == {"model": "m", "input": "two", "previous_response_id": "resp_1"}


def test_the_client_does_not_retry_a_forgotten_id(mock_server):
    url, hits = mock_server(lambda request: (400, b'{"error": {"code": "previous_response_not_found"}}'))
    with pytest.raises(openai.BadRequestError) as raised:
        openai.OpenAI(base_url=url, api_key="key").responses.create(
            model="m", input="hi", previous_response_id="resp_1"
        )
    assert (raised.value.code, len(hits)) == ("previous_response_not_found", 1)


def test_the_client_pages_when_looped_over_and_data_is_one_page():
    _, client, create = connect()
    chat = client.conversations.create()
    for number in range(12):
        create(input=str(number), conversation=chat.id)
    page = client.conversations.items.list(chat.id)
    assert (len(page.data), len(list(page))) == (20, 24)
    assert page.next_page_info().params == {"after": page.data[-1].id}


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        (Responses, "instructions from a previous response will not be carried over"),
        (Responses, "Cannot be used in conjunction with `conversation`"),
        (Responses, "Defaults to true when omitted"),
        (Responses, "30 days"),
        (Responses, "dropping items from the beginning of the conversation"),
        (Responses, "Deletes a model response with the given ID"),
        (Conversations, "Items in the conversation will not be deleted"),
        (Items, "the default is 20"),
    ],
)
def test_the_openai_package_documents(resource, words):
    source = inspect.getsource(inspect.getmodule(resource))  # overloads hold some of the docstrings
    assert words in " ".join(source.split())


def test_the_endpoint_gives_a_chain_the_same_context_as_a_resent_list():
    _, _, create = connect()
    chained = create(input="two", previous_response_id=create(input="one").id)
    assert (last(), last("wire")) == (["one", "ok", "two"], ["two"])
    resent = create(input=statelab.requests("provider")["messages"].iloc[-1], store=False)
    assert chained.usage.input_tokens == resent.usage.input_tokens


def test_the_endpoint_holds_system_messages_but_not_instructions():
    _, _, create = connect()
    given = [{"role": "system", "content": "message"}, {"role": "user", "content": "one"}]
    create(input="two", previous_response_id=create(input=given, instructions="instructions").id)
    assert last() == ["message", "one", "ok", "two"]


def test_system_messages_pile_up_on_the_endpoints_chain():
    (_, _, create), head = connect(), None
    for rule in ("old", "new"):
        given = [{"role": "system", "content": rule}, {"role": "user", "content": "a"}]
        head = create(input=given, previous_response_id=head).id
    assert last() == ["old", "a", "ok", "new", "a"]


def test_the_endpoint_forks_two_requests_on_one_id_and_the_figure_shows_the_same_path():
    _, _, create = connect()
    turns = {"root": create(input="root")}
    for text, parent in [("left", "root"), ("right", "root"), ("next", "left")]:
        turns[text] = create(input=text, previous_response_id=turns[parent].id)
    assert last()[::2] == ["root", "left", "next"]
    plot = AIDS["plot_branches"]
    assert plot(turns, "next").alt.endswith(": root left next")
    assert plot(turns, "right").alt.endswith(": root right")


def test_last_call_tells_a_new_message_from_a_held_one_with_the_same_text(capsys):
    _, _, create = connect()
    create(input="same", instructions="rule", previous_response_id=create(input="same").id)
    AIDS["last_call"]("provider")
    assert [line[:4] for line in capsys.readouterr().out.splitlines()] == ["wire", "held", "held", "wire"]


def test_the_ticket_totals_that_the_lesson_quotes():
    says, replies = AIDS["dialogue"](40)
    (_, _, create), head = connect(replies), None
    for text in says:
        head = create(input=text, previous_response_id=head).id
    assert list(statelab.growth("provider")[["wire_tokens", "sent_tokens"]].sum()) == [769, 41_464]


def test_the_endpoint_keeps_a_deleted_response_in_those_that_follow_it():
    _, client, create = connect()
    first = create(input="one")
    second = create(input="two", previous_response_id=first.id)
    client.responses.delete(first.id)
    create(input="three", previous_response_id=second.id)
    assert last()[::2] == ["one", "two", "three"]


def test_a_deleted_item_leaves_the_context_but_its_echo_and_its_response_stay():
    _, client, create = connect(["You said 4821.", "ok"])
    chat = client.conversations.create()
    first = create(input="PIN 4821", conversation=chat.id)
    slip = client.conversations.items.list(chat.id, order="asc").data[0]
    client.conversations.items.delete(slip.id, conversation_id=chat.id)
    create(input="thanks", conversation=chat.id)
    assert last() == ["You said 4821.", "thanks"]
    assert client.responses.input_items.list(first.id).data[0].content[0].text == "PIN 4821"


def test_the_endpoint_refuses_an_overflowing_chain_or_truncates_its_start():
    _, _, create = connect(context_limit=100)
    follow = partial(create, input="two " * 30, previous_response_id=create(input="one " * 80).id)
    with pytest.raises(openai.BadRequestError) as raised:
        follow()
    assert raised.value.code == "context_length_exceeded"
    follow(truncation="auto")
    assert last() == ["ok", "two " * 30]


@pytest.mark.parametrize("store", [True, False], ids=["forgotten", "never stored"])
def test_the_endpoint_refuses_an_id_that_it_does_not_hold(store):
    provider, _, create = connect()
    head = create(input="one", store=store).id
    if store:
        provider.forget()
    with pytest.raises(openai.BadRequestError) as raised:
        create(input="two", previous_response_id=head)
    assert raised.value.code == "previous_response_not_found"


def test_the_endpoint_refuses_to_pass_an_unanswered_call():
    _, _, create = connect([{"name": "lookup_order", "args": {}}, "done"])
    waiting = create(input="one")
    with pytest.raises(openai.BadRequestError):
        create(input="two", previous_response_id=waiting.id)
    result = {"type": "function_call_output", "call_id": waiting.output[0].call_id, "output": "shipped"}
    assert create(input=[result], previous_response_id=waiting.id).output_text == "done"


def chat_openai(**options):
    provider, _, _ = connect()
    return provider, ChatOpenAI(model="m", base_url=provider.base_url, api_key=provider.api_key, **options)


def say(agent, texts):
    return [agent.invoke({"messages": [("user", text)]}, THREAD) for text in texts][-1]["messages"]


def test_chaining_in_chat_openai_undoes_trimming():
    _, model = chat_openai(use_previous_response_id=True)
    agent = create_agent(
        model, middleware=[sending(lambda messages: messages[-3:])], checkpointer=InMemorySaver()
    )
    messages = say(statelab.record(agent, "inside"), "abcd")
    assert (last()[::2], last("wire")) == (list("abcd"), ["d"])
    assert last(run="inside")[::2] == list("abcd")
    assert messages[-1].usage_metadata["input_tokens"] == statelab.requests("provider")["tokens"].iloc[-1]


def test_chaining_in_chat_openai_never_transmits_the_summary():
    _, model = chat_openai(use_previous_response_id=True)
    writer = statelab.chat_model(script=["THE SUMMARY"] * 4)
    summarize = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 2))
    messages = say(create_agent(model, middleware=[summarize], checkpointer=InMemorySaver()), "abcd")
    assert "THE SUMMARY" in messages[0].text
    assert last() == ["a", "ok", "b", "ok", "c", "ok", "d"]


def test_chaining_in_chat_openai_keeps_the_first_system_prompt():
    (_, model), saver = chat_openai(use_previous_response_id=True), InMemorySaver()
    for prompt in ("old", "new"):
        say(create_agent(model, system_prompt=prompt, checkpointer=saver), "a")
    assert last() == ["old", "a", "ok", "a"]


def test_chaining_in_chat_openai_does_not_recover_from_the_checkpointer():
    provider, model = chat_openai(use_previous_response_id=True)
    say(agent := create_agent(model, checkpointer=InMemorySaver()), "a")
    provider.forget()
    with pytest.raises(openai.BadRequestError, match="not found"):
        say(agent, "b")
    assert [m.text for m in agent.get_state(THREAD).values["messages"]] == ["a", "ok", "b"]


def test_without_chaining_chat_openai_sends_the_trimmed_list():
    _, model = chat_openai(use_responses_api=True, store=False)
    say(
        create_agent(
            model, middleware=[sending(lambda messages: messages[-3:])], checkpointer=InMemorySaver()
        ),
        "abcd",
    )
    assert last() == last("wire") == ["c", "ok", "d"]
