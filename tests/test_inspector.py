"""The inspector, driven through its controls in the kernel."""

import html
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Barrier

import openai
import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    before_model,
    wrap_model_call,
)
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import statelab
from statelab import StatelabError
from statelab.run.alignment import aligned_request
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents
from statelab.strategies.messages import content_of, tool_call
from statelab.views.inspector.request import ROWS_PER_PAGE

THREAD = {"configurable": {"thread_id": "t"}}
LOOK = {"name": "lookup", "args": {}}


@tool
def lookup() -> str:
    """Look the order up."""
    return "The order is ORD-9001. " + "It is on its way to you. " * 8


def shown_text(widget):
    """The text that the inspector shows."""
    page = widget.still().partition("</style>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?mark>|<wbr>", "", page))).split())


def chat(name, middleware=(), turns=5, **options):
    model = statelab.chat_model(script=[LOOK, "Found.", LOOK, *["Noted."] * turns])
    options = {"checkpointer": InMemorySaver(), **options}
    agent = statelab.record(create_agent(model, [lookup], middleware=middleware, **options), name)
    for turn in range(turns):
        agent.invoke({"messages": f"Gate code {turn}{turn}{turn}."}, THREAD)


@before_model
def prune(state, runtime):
    if len(state["messages"]) > 8:
        return {"messages": [RemoveMessage(m.id) for m in state["messages"][:8]]}
    return None


@pytest.mark.parametrize(
    ("middleware", "value", "turn", "mark", "cause"),
    [
        (
            lambda: statelab.middleware("last:5"),
            "code 000",
            3,
            "dropped",
            "left it out of the request, though",
        ),
        (lambda: statelab.middleware("mask:0"), None, 1, "cleared", "cleared from the request"),
        (lambda: prune, "ord-9001", 3, "dropped", "the node prune.before_model removed it from the state"),
        (
            lambda: SummarizationMiddleware(
                statelab.chat_model(["Gist."] * 3), trigger=("messages", 9), keep=("messages", 1)
            ),
            "ORD-9001",
            3,
            "summarized",
            "SummarizationMiddleware.before_model replaced it with a summary",
        ),
    ],
)
def test_it_marks_what_is_gone_and_finds_where_and_why(middleware, value, turn, mark, cause):
    chat("run", [middleware()])
    shown = shown_text(statelab.inspect("run", search=value or "", turn=None if value else 2))
    assert re.search(
        rf"{mark} This request lacks \d+ messages?\. [^:]*is missing because [^:]*{cause}", shown
    )
    if value:
        assert re.search(
            rf"stopped seeing it at turn {turn} \(step (\d+)\) : [^:]*{cause}.* step \1 of", shown
        )
    else:
        assert "never saw ORD-9001. It is in the state" in shown_text(
            statelab.inspect("run", search="ORD-9001")
        )


def test_with_no_checkpointer_it_says_so():
    chat("run", checkpointer=None)
    assert "there is no checkpointer" in shown_text(statelab.inspect("run", search="code 000"))


@pytest.mark.parametrize("spec", ["full", "last:7", "mask:2", "summary:800", "retrieve:800"])
def test_every_step_shows_exactly_what_was_sent_and_accounts_for_the_rest(spec):
    play = statelab.playback(statelab.load("long-ticket")[0])
    options = {"system_prompt": play.system_prompt, "checkpointer": InMemorySaver()}
    agent = statelab.record(
        create_agent(play.model, play.tools, middleware=[statelab.middleware(spec)], **options)
    )
    for turn in play.turns(12):
        agent.invoke(turn, THREAD)
    widget = statelab.inspect("run")
    history, calls = widget._main.history, statelab.requests("run")["messages"]
    for index, sent in zip(widget._main.calls, calls, strict=True):
        marked = aligned_request(history, index)
        assert [history.items[id_].body for id_, loss in marked if not loss] == sent
        assert set(history.run.message_ids(history.steps[index].state)) <= {id_ for id_, _ in marked}
        widget.step.value = index + 1
        assert " ".join(content_of(sent[-1]).split())[:100] in shown_text(widget)
    assert any(loss for _, loss in marked) == (spec != "full")


def test_it_opens_on_the_page_that_marks_the_loss():
    chat("run", [statelab.middleware(f"last:{ROWS_PER_PAGE + 10}")], turns=ROWS_PER_PAGE)
    assert "One of them has code 000." in shown_text(statelab.inspect("run", search="code 000"))


def test_pages_reach_every_message():
    chat("run", turns=ROWS_PER_PAGE + 5)
    widget, shown = statelab.inspect("run"), ""
    assert "Gate code 000" not in shown_text(widget).partition("request")[2]
    for page in range(1, widget.page.max + 1):
        widget.page.value = page
        shown += shown_text(widget).partition("request")[2]
    assert all(f"Gate code {turn}{turn}{turn}." in shown for turn in range(ROWS_PER_PAGE + 5))


@dataclass
class Caller:
    user_id: str
    api_key: str = "hunter2-hunter2"


class Desk(AgentState):
    mood: str


def test_the_four_panels_and_a_pause():
    store = InMemoryStore()
    store.put(("people", "bob"), "door", {"is": "never read"})

    @tool
    def note(runtime: ToolRuntime[Caller]) -> str:
        """Note a door."""
        assert isinstance(runtime.store, InMemoryStore) and runtime.store == store
        runtime.store.put(("people", "alice"), "door", {"is": "side"})
        return runtime.store.get(("people", "alice"), "door").value["is"]

    model = statelab.chat_model([{"name": "note"}, "Done."])
    options = {
        "state_schema": Desk,
        "context_schema": Caller,
        "store": store,
        "checkpointer": InMemorySaver(),
    }
    agent = statelab.record(
        create_agent(model, [note], middleware=[HumanInTheLoopMiddleware({"note": True})], **options)
    )
    agent.invoke({"messages": "Hi", "mood": "cross"}, THREAD | {"tags": ["web"]}, context=Caller("alice"))
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD, context=Caller("sam"))
    widget, steps = statelab.inspect("run"), []
    for step in range(1, widget.step.max + 1):
        widget.step.value = step
        steps.append(shown_text(widget))
    for words in [
        "added user Hi added mood cross",
        'paused Waiting for [{"action_requests": [{"name": "note"',
        "changed user_id sam was alice",
        'removed tags ["web"]',
        "Tools run: note",
        'written people/alice/door {"is": "side"}',
    ]:
        assert sum(words in step for step in steps) == 1, words
    assert not re.search("hunter2|never read", "".join(steps))
    assert "never saw sam. It is in the context" in shown_text(statelab.inspect("run", search="sam"))


def test_threads_and_forks():
    both = Barrier(2, timeout=30)

    @wrap_model_call
    def together(request, handler):
        if "race" in request.messages[-1].text:
            both.wait()
        return handler(request)

    agent = statelab.record(
        create_agent(statelab.chat_model(), middleware=[together], checkpointer=InMemorySaver())
    )
    agent.invoke({"messages": "Elsewhere."}, {"configurable": {"thread_id": "other"}})
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda text: agent.invoke({"messages": text}, THREAD), ["race 1", "race 2"]))
    widget = statelab.inspect("run")
    assert [name for name, _ in widget.thread.options] == ["other (1 turn)", "t (2 turns)"]
    assert "fork" not in shown_text(widget)
    widget.thread.index = 1
    assert "fork It ran at the same time as turn 1" in shown_text(widget)
    assert shown_text(statelab.inspect("run", thread_id="t")) == shown_text(widget)
    assert max(map(ord, widget._curve.value)) < 128  # the marks are drawn, and need no font


def test_a_search_opens_the_thread_that_has_the_value_and_names_the_others():
    trim = [statelab.middleware("last:3")]
    agent = statelab.record(
        create_agent(statelab.chat_model(), middleware=trim, checkpointer=InMemorySaver())
    )
    threads = {"a": ["Hello."], "b": ["I have ORD-1.", "And ORD-2."], "c": ["I have ORD-1.", "Yes.", "No."]}
    for name, texts in threads.items():
        for text in texts:
            agent.invoke({"messages": text}, {"configurable": {"thread_id": name, "shop": f"shop-{name}"}})
    for options, opened in [
        ({"search": "ord-2"}, "b"),
        ({"search": "ORD-1"}, "c"),  # where it was lost
        ({"search": "I have", "turn": 3}, "c"),
        ({"search": "shop-b"}, "b"),
        ({"search": "nowhere"}, "a"),
    ]:
        assert statelab.inspect("run", **options).thread.value.id == opened
    widget = statelab.inspect("run", thread_id="a", search="ORD-2")
    assert "ORD-2 is not in this thread. It is in 1 other thread: b." in shown_text(widget)
    widget.search.value = "ORD-1"
    assert "It is in 2 other threads: b, c." in shown_text(widget) and "never saw" not in shown_text(widget)
    widget.next_thread.click()
    assert "in every call since. It is also in 1 other thread: c." in shown_text(widget)


def test_a_value_in_a_tool_definition_is_not_said_to_be_unseen():
    chat("run", turns=1)
    shown = shown_text(statelab.inspect("run", search="Look the order up"))
    assert "is only in a request's settings or tool definitions" in shown and "never saw" not in shown


def test_a_list_that_was_cut_short_can_be_opened():
    chat("run", [statelab.middleware("last:1")], turns=17)
    widget = statelab.inspect("run")
    assert "And 24 more messages: press “List everything”" in shown_text(widget)
    assert "Gate code 000" not in shown_text(widget) and widget.list_all.layout.display is None
    widget.list_all.click()
    assert shown_text(widget).count("Gate code 000") == 2  # in the state, and missing from the request
    assert "List everything" not in shown_text(widget) and widget.list_all.layout.display == "none"


def counting(history, memo, tools):
    return history, {"calls": memo.get("calls", 0) + 1}, 0


@pytest.mark.parametrize(
    ("specs", "words"),
    [
        (["summary:100"], r"summary:100 saves between calls. It covers the first \d+ messages. Its summary"),
        (["compact:150+mask:1"], r"mask:1 saves between calls. It covers the first \d+ messages."),
        (["compact:100", counting], r'counting saves between calls. The strategy.s own data: {"calls": 7}'),
    ],
)
def test_the_memo_is_described_in_words(specs, words):
    chat("run", [statelab.middleware(spec) for spec in specs])
    widget = statelab.inspect("run")
    widget.step.value = widget.step.max
    assert re.search(words, shown_text(widget))
    assert not re.search("checksums|upto|places|quoted", shown_text(widget))


def test_a_transcripts_requests_are_labelled_as_assumed_and_its_end_as_never_sent():
    messages = [{"role": "user", "content": "Fix the bug."}]
    for number in range(100):
        call = tool_call(f"c{number}", "open", json.dumps({"path": f"file-{number}.py"}))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"Result {number}."})
    widget = statelab.inspect(messages)
    for words in (
        "model call 100 of 100 in this turn",
        "request, assumed: 199 messages",
        "sent (assumed)",
        "From Message Tokens",
        "a transcript or a log has only",
    ):
        assert words in shown_text(widget)
    widget.step.value = widget.step.max
    assert "the end of the conversation" in shown_text(widget) and "Never sent." in shown_text(widget)
    assert "model's request" not in shown_text(widget)
    widget.search.value = "file-41.py"
    assert "first appears at turn 1 (step 42). This source lacks the real requests" in shown_text(widget)
    assert widget.step.value == 42 and "first saw" not in shown_text(widget)


def test_in_a_checkpoint_history_a_search_says_where_the_value_left_the_state(tmp_path):
    summarize = SummarizationMiddleware(
        statelab.chat_model(["Gist."] * 3), trigger=("messages", 5), keep=("messages", 1)
    )
    with SqliteSaver.from_conn_string(str(path := tmp_path / "saved.sqlite")) as saver:
        agent = create_agent(
            statelab.chat_model(), middleware=[summarize], state_schema=Desk, checkpointer=saver
        )
        for thread in ("before", "t", "after"):
            said = ["I have ORD-9001 and LAMP-7.", "It is late.", "Very late."] if thread == "t" else ["Hi."]
            for text, mood in zip(said, ["calm", "LAMP-7", "LAMP-7"], strict=False):
                agent.invoke({"messages": text, "mood": mood}, {"configurable": {"thread_id": thread}})
    widget = statelab.inspect(path, search="ORD-9001")
    assert re.search(
        r"ORD-9001 entered the state's messages at turn 1 \(step \d\), and left at turn 3 \(step (\d+)\) : "
        r"the node SummarizationMiddleware.before_model replaced it with a summary. This source lacks the real"
        r".* step \1 of .* removed user I have ORD-9001.* request, assumed: 2 messages",
        shown_text(widget),
    )
    assert "Context Unknown" in shown_text(widget) and "model saw it" not in shown_text(widget)
    widget.search.value = "lamp-7"
    assert "The last state still has it, in the field mood." in shown_text(widget)
    widget.search.value = "calm"
    assert re.search(
        "entered the state's fields at turn 1 .* left at turn 2 .* the caller's input", shown_text(widget)
    )


@pytest.mark.parametrize(
    ("is_real", "is_summary", "words"),
    [
        (False, True, "left the conversation at turn 1 (step 2) : a summary took its place"),
        (False, False, "left the conversation at turn 1 (step 2) : the source shows that the agent went on"),
        (True, False, "stopped seeing it at turn 1 (step 2) : the client left it out"),
    ],
)
def test_only_a_real_request_can_blame_the_client(is_real, is_summary, words):
    builder = RunBuilder("log", Contents(requests=is_real))
    builder.start_thread("t")
    builder.start_invocation()
    builder.add_call([builder.message_id({"role": "user", "content": "Fix BUG-12."})])
    builder.add_call([builder.message_id({"role": "user", "content": "Go on."}, is_summary)])
    shown = shown_text(statelab.inspect(builder.run(), search="BUG-12"))
    assert words in shown
    assert ("the client" in shown, "assumed" in shown) == (is_real, not is_real)


@pytest.mark.parametrize("name", ["otlp.jsonl", "langsmith.json", "claude-code.jsonl", "codex.jsonl"])
def test_every_step_of_a_trace_or_a_log_says_whether_its_request_is_real(name):
    widget = statelab.inspect(Path(__file__).parent / "samples" / "logs" / name)
    is_log = name.startswith(("claude", "codex"))
    for thread in range(len(widget.thread.options)):
        widget.thread.index = thread
        for index, step in enumerate(widget.thread.value.steps):
            widget.step.value = index + 1
            words = "request, assumed:" if is_log else "'s request:"
            assert (words if step.call.was_sent else "Never sent.") in shown_text(widget)
            assert "State, config, context and store cannot be shown" in shown_text(widget)


KEY, PASSWORD = "sk-proj-" + "a1B2" * 10, "hunter2-hunter2"


def test_secrets_in_a_source_that_was_not_recorded_are_hidden():
    builder = RunBuilder("file", Contents(requests=True, states=True))
    builder.start_thread("t")
    builder.start_invocation(status="error", error=f"Bad key {KEY}", config={"token": "t0ken-t0ken"})
    texts = [f"Try {PASSWORD} first.", "word " * 29 + KEY]  # a preview would cut the key in two
    ids = [builder.message_id({"role": "user", "content": text}) for text in texts]
    builder.add_state(ids, {"api_key": "k3y-k3y-k3y", "login": {"password": PASSWORD, "name": "ana"}})
    builder.add_call(ids, error=f"Refused {KEY}")
    widget = statelab.inspect(run := builder.run())
    assert not re.search("a1B2|hunter2|k3y|t0ken", widget.still())
    assert "Try [redacted] first." in shown_text(widget) and "login.name ana" in shown_text(widget)
    assert shown_text(widget).count("Unknown: this source does not have it.") == 2
    widget.search.value = KEY
    assert "looks like a secret" in shown_text(widget) and "a1B2" not in widget.still()
    assert KEY in run.items[ids[1]].text  # the caller's run is not changed


def test_two_runs_are_shown_side_by_side_at_the_same_turn():
    chat("short", turns=3)
    chat("trimmed", [statelab.middleware("last:1"), prune], turns=5)
    shown = shown_text(statelab.inspect("short", "trimmed", turn=3, search="ORD-9001"))
    assert re.search(
        "short : The model first saw .* every call since. trimmed : The model first saw .* stopped", shown
    )
    assert re.search("short : Turn 3 .* trimmed : Turn 3 .* request: 9 messages.* request: 1 message,", shown)
    assert "short : It has no such turn" in shown_text(statelab.inspect("short", "trimmed", turn=5))


def test_an_agno_run():
    from agno.agent import Agent
    from agno.db.in_memory import InMemoryDb
    from agno.db.schemas import UserMemory
    from agno.models.openai import OpenAIChat

    endpoint, db = statelab.endpoint(), InMemoryDb()
    db.upsert_user_memory(UserMemory("Likes tea.", memory_id="m1", user_id="alice"))
    model = OpenAIChat(base_url=endpoint.base_url, api_key=endpoint.api_key)
    settings = {"add_history_to_context": True, "num_history_runs": 1, "add_memories_to_context": True}
    agent = statelab.record(
        Agent(model=model, db=db, enable_session_summaries=True, telemetry=False, **settings)
    )
    for text in ["My order is ORD-9001.", "It is late.", "It is very late."]:
        agent.run(
            text, session_id="s", user_id="alice", session_state={"stage": 1}, dependencies={"shop": "north"}
        )
    shown = shown_text(statelab.inspect("run"))
    for words in ["session_state.stage 1", "session_id s", "shop north", "read memories/alice/m1 Likes tea."]:
        assert words in shown
    assert (
        "summarized This request lacks 2 messages. Each is missing because a summary took its place" in shown
    )


def test_a_run_at_the_endpoint():
    endpoint = statelab.endpoint("run")
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    create(
        model="any", input="Thanks.", previous_response_id=create(model="any", input="I have ORD-9001.").id
    )
    create(model="any", input="Where is it?")
    shown = shown_text(statelab.inspect("run", turn=2))
    assert "user held by provider I have ORD-9001." in shown
    assert "on the wire" in shown and "recorded at the model's endpoint" in shown
    assert "turn 3 (step 3) : the client left it out" in shown_text(
        statelab.inspect("run", search="ORD-9001")
    )


def test_what_the_provider_truncates_is_not_blamed_on_the_client():
    endpoint, head = statelab.endpoint("run", context_limit=20), None
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    for text in ["I have ORD-9001.", "It is a lamp.", "It is very late indeed."]:
        head = create(model="any", input=text, previous_response_id=head, truncation="auto").id
    assert "(step 3) : the provider truncated it" in shown_text(statelab.inspect("run", search="ORD-9001"))


def test_an_equal_reply_is_marked_as_dropped_if_its_question_was_dropped():
    endpoint, turns = statelab.endpoint("run"), ["One.", "Two.", "Three.", "Four."]
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    for chosen in ([0], [0, 1], [0, 1, 2], [0, 2, 3]):
        pairs = [
            ({"role": "user", "content": turns[n]}, {"role": "assistant", "content": "Noted."})
            for n in chosen
        ]
        create(model="any", input=[message for pair in pairs for message in pair][:-1])
    assert re.search(
        r"One\. 2 assistant Noted\. \d dropped This request lacks 2 .* user Two\. assistant Noted",
        shown_text(statelab.inspect("run")),
    )


def test_no_text_from_a_run_becomes_markup():
    markup = '<i x="1">&lt;'

    @tool(markup)
    def fail(runtime: ToolRuntime[dict], text: str) -> str:
        """Fail."""
        runtime.store.put((markup,), markup, {markup: markup})
        raise RuntimeError(markup)

    model = statelab.chat_model([markup, {"name": markup, "args": {"text": markup}}])
    options = {
        "system_prompt": markup,
        "state_schema": Desk,
        "store": InMemoryStore(),
        "checkpointer": InMemorySaver(),
    }
    agent = statelab.record(
        create_agent(model, [fail], middleware=[statelab.middleware("last:1")], **options), markup
    )
    given = (
        {"messages": markup + "x" * 300, "mood": markup},
        {"configurable": {"thread_id": markup, markup: markup}},
    )
    agent.invoke(*given, context={"user_id": markup})
    with pytest.raises(RuntimeError):
        agent.invoke(*given, context={"user_id": markup, markup: markup})
    for search in ("", markup, "<", "amp"):
        widget = statelab.inspect(markup, markup, search=search)
        for step in range(1, widget.step.max + 1):
            widget.step.value = step
            assert not re.search('<i\\b|x="1"', widget.still())
        assert f"RuntimeError: {markup}" in shown_text(widget)


def test_bad_arguments():
    chat("run", turns=2)
    statelab.endpoint("empty")
    for arguments, options, says in [
        (["nothing"], {}, "no run named 'nothing'"),
        ([None], {}, "not NoneType"),
        (["run", "empty"], {}, "Nothing has been recorded in 'empty'"),
        (["run"], {"turn": 9}, "turns 1 to 2"),
        (["run"], {"thread_id": "x"}, "Its threads: 't'"),
    ]:
        with pytest.raises(StatelabError, match=says):
            statelab.inspect(*arguments, **options)
