"""What lesson 06 says of LangChain's ways to shorten a history."""

import ast
import json
import re
from functools import partial
from typing import get_args

import pytest
from aids.summaries import Columns, before_and_after, what_shrank, what_was_played
from anthropic.types import AnthropicBetaParam
from anthropic.types.beta import (
    BetaThinkingBlockBindingParam,
    BetaThinkingConfigAdaptiveParam,
    BetaThinkingPrefixMismatchBehavior,
)
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    before_model,
    wrap_model_call,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage, trim_messages
from langgraph.checkpoint.memory import InMemorySaver

import statelab
from statelab.course.lessons import notebook, sources


def lookups(count, size=5):
    messages = [HumanMessage("Refund ORD-9001.")]
    for n in range(count):
        messages.append(AIMessage("", tool_calls=[{"name": f"tool_{n}", "args": {}, "id": f"call_{n}"}]))
        messages.append(ToolMessage("item " * size, tool_call_id=f"call_{n}"))
    return messages


def facts(count, size=100):
    return [HumanMessage(f"Fact {n}:" + " and" * size) for n in range(1, count + 1)]


def run(messages, middleware):
    """The request that the model got, and the messages left in state."""
    sent = []

    @wrap_model_call
    def spy(request, handler):
        sent.extend(request.messages)
        return handler(request)

    agent = create_agent(statelab.chat_model(script=["Done."]), middleware=[middleware, spy])
    return sent, agent.invoke({"messages": messages})["messages"]


def summarizing(**settings):
    """The middleware, and a list of what each summary was made from."""
    shown = []

    def summarizer(messages):
        shown.append(messages)
        return f"summary {len(shown)}"

    return SummarizationMiddleware(statelab.chat_model(script=[]), summarizer=summarizer, **settings), shown


def chat(middleware, turns, **options):
    agent = create_agent(statelab.chat_model(script=["Done."] * turns), middleware=[middleware], **options)
    messages = []
    for fact in facts(turns):
        messages = agent.invoke({"messages": [*messages, fact]})["messages"]


def test_overriding_the_request_leaves_state_whole():
    trim = wrap_model_call(name="trim")(lambda r, handler: handler(r.override(messages=r.messages[-1:])))
    sent, state = run(facts(5), trim)
    assert (len(sent), len(state)) == (1, 6)


def test_remove_message_changes_both_request_and_state():
    @before_model
    def delete(state, runtime):
        return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-1]]}

    sent, state = run(facts(5), delete)
    assert (len(sent), len(state)) == (1, 2)


def test_clearing_replaces_old_results_in_the_request_only():
    edit = ClearToolUsesEdit(trigger=10, keep=1, exclude_tools=["tool_0"])
    sent, state = run(lookups(4), ContextEditingMiddleware(edits=[edit]))
    assert [m.text == "[cleared]" for m in sent if m.type == "tool"] == [False, True, True, False]
    assert "[cleared]" not in [m.text for m in state]


def test_clearing_never_shortens_dialogue():
    sent, _ = run(facts(5), ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=0)]))
    assert [m.text for m in sent] == [m.text for m in facts(5)]


def test_trim_messages_can_orphan_a_tool_result():
    assert [m.type for m in trim_messages(lookups(1), max_tokens=20, token_counter="approximate")] == ["tool"]


def test_start_on_human_returns_nothing_when_the_turn_does_not_fit():
    assert trim_messages(lookups(1), max_tokens=20, token_counter="approximate", start_on="human") == []


def test_a_summary_replaces_old_messages_in_state_with_a_user_message():
    _, state = run(facts(5), summarizing(trigger=("messages", 5), keep=("messages", 2))[0])
    assert (state[0].type, state[0].text) == (
        "human",
        "Here is a summary of the conversation to date:\n\nsummary 1",
    )
    assert [m.text[:6] for m in state[1:]] == ["Fact 4", "Fact 5", "Done."]


def test_with_no_trigger_there_is_never_a_summary():
    middleware, shown = summarizing()
    assert len(run(facts(200), middleware)[0]) == 200
    assert shown == []


def test_twenty_messages_are_kept_by_default():
    assert len(run(facts(30), summarizing(trigger=("messages", 25))[0])[0]) == 1 + 20


def test_a_summary_keeps_a_tool_call_with_its_result():
    sent, _ = run(lookups(3), summarizing(trigger=("messages", 3), keep=("messages", 1))[0])
    assert [m.type for m in sent] == ["human", "ai", "tool"]


def test_each_summary_is_made_from_the_one_before():
    middleware, shown = summarizing(trigger=("messages", 5), keep=("messages", 1))
    chat(middleware, 5)
    assert shown[1][0].text.endswith("summary 1")


def test_keeping_as_much_as_the_trigger_summarizes_before_every_call():
    counts = []
    for keep in (1, 10):
        middleware, shown = summarizing(trigger=("tokens", 500), keep=("messages", keep))
        chat(middleware, 15)
        counts.append(len(shown))
    assert counts[0] <= 4
    assert counts[1] == 15 - 5  # from the first turn that has more than 10 messages


@pytest.mark.parametrize(("settings", "whole"), [({}, False), ({"trim_tokens_to_summarize": None}, True)])
def test_by_default_the_summarizer_is_shown_only_the_last_4000_tokens(settings, whole):
    middleware, shown = summarizing(trigger=("tokens", 8000), keep=("messages", 2), **settings)
    sent, _ = run(facts(100), middleware)
    assert len(sent) == 3
    assert (len(shown[0]) == 98) == whole
    assert whole or 3900 <= middleware.token_counter(shown[0]) <= 4000


@pytest.mark.parametrize(
    ("settings", "text", "calls"),
    [({}, "too long to summarize.", 0), ({"trim_tokens_to_summarize": None}, "summary 1", 1)],
)
def test_by_default_a_long_tool_loop_becomes_a_placeholder(settings, text, calls):
    middleware, shown = summarizing(trigger=("tokens", 8000), keep=("messages", 2), **settings)
    sent, _ = run(lookups(20, size=400), middleware)
    assert sent[0].text.endswith(text)
    assert len(shown) == calls


@pytest.mark.parametrize(
    ("prompt", "fires"), [("Be kind.", False), ("Be kind. " * 400, True)], ids=["short", "long"]
)
def test_the_providers_reported_total_also_trips_the_trigger(prompt, fires):
    middleware, shown = summarizing(trigger=("tokens", 1000), keep=("messages", 1))
    chat(middleware, 2, system_prompt=prompt)
    assert bool(shown) == fires


def test_a_summary_spares_other_fields_and_older_checkpoints():
    class Noted(AgentState):
        notes: dict

    middleware, _ = summarizing(trigger=("messages", 3), keep=("messages", 1))
    model, thread = statelab.chat_model(script=["Done."]), {"configurable": {"thread_id": "1"}}
    agent = create_agent(model, middleware=[middleware], state_schema=Noted, checkpointer=InMemorySaver())
    state = agent.invoke({"messages": facts(3), "notes": {"gate code": "5836"}}, thread)
    assert state["notes"] == {"gate code": "5836"}
    assert "Fact 1" not in str(state)
    assert any("Fact 1" in str(old.values) for old in agent.get_state_history(thread))


def test_before_and_after_shows_the_requests_on_either_side_of_a_summary():
    middleware = SummarizationMiddleware(statelab.chat_model(), trigger=("messages", 5), keep=("messages", 1))
    agent = create_agent(statelab.chat_model(script=["Done."] * 3), middleware=[middleware])
    agent, messages = statelab.record(agent, name="short"), []
    for text in ["My order is ORD-9001.", "It is late.", "Any news?"]:
        messages = agent.invoke({"messages": [*messages, HumanMessage(text)]})["messages"]
    before, after = repr(before_and_after("short")).split("\n\nAfter: turn 3")
    assert "user: My order is ORD-9001." in before
    assert "[new] " in after
    assert "ORD-9001" in after


def test_a_summarys_prices_are_not_typeset_as_mathematics():
    html = Columns({"Before": [("user:", "It was $105, and is now $155. <b>")]})._repr_html_()
    assert html.startswith('<div class="tex2jax_ignore mathjax_ignore"')
    assert "It was $105, and is now $155. &lt;b&gt;" in html


SYSTEM, ASKED = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it $105?"}
ANSWERED, RESULT = (
    {"role": "assistant", "content": "Yes."},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
)
CALLED = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}],
}


@pytest.mark.parametrize(
    ("messages", "notes"),
    [
        ([ASKED, ANSWERED], []),
        ([ASKED, CALLED, RESULT], []),
        ([SYSTEM, ASKED, ANSWERED], ["Sent as the system prompt, and not kept in state: 1."]),
        ([ASKED, ANSWERED, ASKED], ["Not played, because no reply follows: 1.", "  user: Is it $105?"]),
        ([ASKED, CALLED], ["Added by playback, for tool calls that have no result: 1."]),
    ],
)
def test_every_message_of_ones_own_transcript_is_accounted_for(tmp_path, messages, notes):
    (path := tmp_path / "mine.json").write_text(json.dumps(messages))
    play = statelab.playback(conversation := statelab.load(path)[0])
    agent, state = create_agent(play.model, play.tools, system_prompt=play.system_prompt), []
    for turn in play.turns():
        state = agent.invoke({"messages": state + turn["messages"]})["messages"]
    assert what_was_played(conversation, state).splitlines()[1:] == notes


@pytest.mark.parametrize(("left", "said"), [(2, "smaller with: delete."), (4, "smaller with none")])
def test_a_strategy_is_said_to_shrink_state_only_if_it_did(left, said):
    assert said in what_shrank(facts(4), {"trim": facts(4), "delete": facts(left)})


@pytest.fixture
def claude(mock_server):
    """A ChatAnthropic for a local server, and the requests that the server got."""
    reply = {"id": "m", "role": "assistant", "model": "m", "content": [{"type": "text", "text": "Done."}]}
    reply["usage"] = {"input_tokens": 1, "output_tokens": 1}
    url, hits = mock_server(lambda _: (200, json.dumps(reply).encode(), {"Content-Type": "application/json"}))
    return partial(ChatAnthropic, model="claude-opus-4-6", base_url=url, api_key="k", max_retries=0), hits


@pytest.mark.parametrize("way", ["trim", "delete", "clear", "summarize", "statelab"])
def test_langchains_ways_send_signed_thinking_after_a_changed_history_and_statelabs_does_not(claude, way):
    middleware = {
        "trim": wrap_model_call(name="trim")(
            lambda r, handler: handler(r.override(messages=r.messages[-3:]))
        ),
        "delete": before_model(name="delete")(
            lambda state, _: {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-3]]}
        ),
        "clear": ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)]),
        "summarize": summarizing(trigger=("messages", 5), keep=("messages", 3))[0],
        "statelab": statelab.middleware("last:2"),
    }[way]
    thinking = {"type": "thinking", "thinking": "Let me see.", "signature": "SIGNED"}
    reply = AIMessage([thinking, {"type": "text", "text": "Soon."}])
    history = [*lookups(1), AIMessage("Refunded."), HumanMessage("When?"), reply, HumanMessage("Thanks.")]
    model, hits = claude
    create_agent(model(), middleware=[middleware]).invoke({"messages": history})
    sent = hits[0].body.decode()
    assert ("item item" in sent, "Soon." in sent, "SIGNED" in sent) == (False, True, way != "statelab")


def test_the_lessons_setting_for_dropping_stale_thinking_is_the_sdks_and_is_sent(claude):
    lesson = next(source for source in sources() if source.stem.startswith("06_"))
    text = "\n".join(cell.source for cell in notebook(lesson).cells)
    [code] = re.findall(r"```python\n(ChatAnthropic.*?)```", text, re.S)
    settings = {each.arg: ast.literal_eval(each.value) for each in ast.parse(code).body[0].value.keywords[1:]}
    binding, [beta] = settings["thinking"]["block_binding"], settings["betas"]
    assert "block_binding" in BetaThinkingConfigAdaptiveParam.__annotations__
    assert binding.keys() == BetaThinkingBlockBindingParam.__annotations__.keys()
    assert binding["prefix_mismatch_behavior"] in get_args(BetaThinkingPrefixMismatchBehavior)
    assert beta in get_args(get_args(AnthropicBetaParam)[1])
    model, hits = claude
    model(**settings).invoke("Hello.")
    assert json.loads(hits[0].body)["thinking"]["block_binding"] == binding
    assert beta in hits[0].headers["anthropic-beta"]
