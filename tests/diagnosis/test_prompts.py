"""System prompts that pile up or go missing, and requests with no user message."""

import pytest
from diagnosed import FILLER, outsider, sending, user
from fixing import (
    agno,
    calling,
    codes,
    finding,
    fixed,
    langchain,
    ran,
    read_log,
    reading,
    result,
    said,
    saying,
    trace,
)
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain_core.messages import SystemMessage, trim_messages

import statelab

PROMPT = said("system", "Never give refunds.")
NOTED = said("assistant", "Noted.")


def test_a_prompt_given_at_every_turn_of_a_thread():
    inputs = [[said("system", f"You run a desk. It is 10:0{n}."), user(FILLER[n])] for n in range(4)]
    saying(*inputs)(statelab.record(langchain()()[0]))
    row = finding("repeated-system-prompt")
    assert "4 copies" in row.why
    assert row.turn == 2
    inputs = [[PROMPT, each[1]] for each in inputs]
    saying(*(ran(row, messages=each)["messages"] for each in inputs))(statelab.record(langchain()()[0]))
    assert codes() == []


def chat(prepare, before_each=()):
    send, messages = outsider(), []
    for text in FILLER[:3]:
        messages += [*before_each, user(text)]
        messages.append(send(prepare(messages)))
    return messages


def test_a_client_adds_the_prompt_to_its_history():
    assert codes(chat(list, [PROMPT])) == codes() == ["repeated-system-prompt"]
    row = finding("repeated-system-prompt")
    chat(lambda messages: ran(row, messages=messages)["request"], [PROMPT])
    assert codes() == []


def test_reminders_and_documents_are_no_pile():
    reminder = said("system", "Be brief.")
    assert codes([PROMPT, user("One."), reminder, NOTED, user("Two."), reminder, NOTED]) == []
    assert (
        codes([said("system", "Order 1 has shipped."), said("system", "Order 2 has shipped."), user("Hi.")])
        == []
    )


def test_a_client_sends_the_prompt_only_at_first():
    chat(lambda messages: messages if messages[1:] else [PROMPT, *messages])
    row = finding("lost-system-prompt")
    assert (row.severity, row.turn) == ("error", 2)
    assert "“Never give refunds.”" in row.why
    chat(lambda messages: ran(row, messages=messages)["request"])
    assert codes() == []


def test_a_summary_swallows_the_prompt():
    def middleware():
        return [SummarizationMiddleware(statelab.chat_model(), trigger=("messages", 6), keep=("messages", 1))]

    agent, model = langchain(None, middleware)()
    saying([PROMPT, user("Hello.")], *FILLER[:3])(statelab.record(agent))
    row = finding("lost-system-prompt")
    assert "replaced it with a summary" in row.why
    agent = ran(row, agent=langchain()()[0], model=model, tools=[])["agent"]
    saying("Hello.", *FILLER[:3])(statelab.record(agent))
    assert codes() == []
    assert statelab.requests("run").iloc[-1]["messages"][0] == PROMPT


def test_agno_loses_a_prompt_that_was_given_as_a_message():
    saying([PROMPT, user("Hello.")], *FILLER[:2])(statelab.record(agno()()[0]))
    saying("Hello.", *FILLER[:2])(
        statelab.record(ran(finding("lost-system-prompt"), agent=agno()()[0])["agent"])
    )
    assert codes() == []
    assert "Never give refunds." in str(statelab.requests("run").iloc[-1]["messages"])


@pytest.mark.parametrize("second", [[said("system", "You review.")], []])
def test_agents_that_take_turns(second):
    send, shared = outsider(), []
    for text in FILLER[:3]:
        shared.append(user(text))
        shared.append(send([PROMPT, *shared]))
        send([*second, *shared, user("Give this chat a title.")])
    assert not {"lost-system-prompt", "repeated-system-prompt"} & set(codes())


def test_a_trim_that_leaves_nothing():
    def trim(messages):
        return trim_messages(messages, max_tokens=200, token_counter="approximate", start_on="human")

    build = langchain(
        [*reading(1), "Steady."], lambda: [sending(trim)], [read_log], system_prompt="Be brief."
    )
    row = fixed("no-user-message", build, saying("Read the log."), tools=[read_log])
    assert row.severity == "error"
    assert "lacked “Read the log.”: a trim or a window left it out" in row.why


def test_a_summary_in_a_system_message_is_all_that_is_sent():
    summary = said("system", "Summary of the conversation so far: Track it.")
    assert codes(trace(([PROMPT, user("Track it.")], {}), ([PROMPT, summary], {}))) == ["no-user-message"]


def test_a_saved_history_that_lost_its_request():
    assert finding("no-user-message", [PROMPT, calling(), result(), NOTED]).severity == "warning"


def test_calls_that_need_no_user_message():
    @before_model
    def route(state, runtime):
        statelab.chat_model().invoke([SystemMessage(f"Name the team for: {state['messages'][-1].text}")])
        statelab.chat_model(["Hello."]).invoke([SystemMessage("Write a greeting.")])

    saying(*FILLER[:2])(statelab.record(langchain(None, lambda: [route])()[0]))
    assert codes() == codes([PROMPT, said("assistant", "Welcome."), user("Hi."), NOTED]) == []
