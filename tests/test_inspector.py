"""The inspector, driven through its controls in the kernel."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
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
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import statelab
from statelab import StatelabError
from statelab.strategies.messages import content_of
from statelab.views.inspector import request

THREAD = {"configurable": {"thread_id": "t"}}
LOOK = {"name": "lookup", "args": {}}


@tool
def lookup() -> str:
    """Look the order up."""
    return "The order is ORD-9001. " + "It is on its way to you. " * 8


def said(widget):
    """The text that the inspector shows."""
    page = widget._repr_mimebundle_()["text/html"].partition("</style>")[2]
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
    shown = said(statelab.inspect("run", search=value or "", turn=None if value else 2))
    assert re.search(rf"{mark} \d+ message(s. For each,|:) [^:]*{cause}", shown)
    if value:
        assert re.search(
            rf"stopped seeing it at turn {turn} \(step (\d+)\) : [^:]*{cause}.* step \1 of", shown
        )
    else:
        assert "never saw ORD-9001. It is in the state" in said(statelab.inspect("run", search="ORD-9001"))


def test_with_no_checkpointer_it_says_so():
    chat("run", checkpointer=None)
    assert "there is no checkpointer" in said(statelab.inspect("run", search="code 000"))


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
    fates, calls = widget._lead.fates, statelab.requests("run")["messages"]
    for index, sent in zip(widget._lead.calls, calls, strict=True):
        marked = fates.marked(index)
        assert [fates.story.items[id_].body for id_, loss in marked if not loss] == sent
        assert set(fates.story.messages(fates.thread.steps[index].state)) <= {id_ for id_, _ in marked}
        widget.step.value = index + 1
        assert " ".join(content_of(sent[-1]).split())[:100] in said(widget)
    assert any(loss for _, loss in marked) == (spec != "full")


def test_it_opens_on_the_page_that_marks_the_loss():
    chat("run", [statelab.middleware(f"last:{request.PAGE + 10}")], turns=request.PAGE)
    assert "1 with code 000" in said(statelab.inspect("run", search="code 000"))


def test_pages_reach_every_message():
    chat("run", turns=request.PAGE + 5)
    widget, shown = statelab.inspect("run"), ""
    assert "Gate code 000" not in said(widget).partition("request")[2]
    for page in range(1, widget.page.max + 1):
        widget.page.value = page
        shown += said(widget).partition("request")[2]
    assert all(f"Gate code {turn}{turn}{turn}." in shown for turn in range(request.PAGE + 5))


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
        steps.append(said(widget))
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
    assert "never saw sam. It is in the context" in said(statelab.inspect("run", search="sam"))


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
    assert "fork" not in said(widget)
    widget.thread.index = 1
    assert "fork It ran at the same time as turn 1" in said(widget)
    assert said(statelab.inspect("run", thread_id="t")) == said(widget)


def test_two_runs_are_set_turn_against_turn():
    chat("short", turns=3)
    chat("trimmed", [statelab.middleware("last:1"), prune], turns=5)
    shown = said(statelab.inspect("short", "trimmed", turn=3, search="ORD-9001"))
    assert re.search(
        "short : The model first saw .* every call since. trimmed : The model first saw .* stopped", shown
    )
    assert re.search("short : Turn 3 .* trimmed : Turn 3 .* request: 9 messages.* request: 1 message,", shown)
    assert "short : It has no such turn" in said(statelab.inspect("short", "trimmed", turn=5))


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
    shown = said(statelab.inspect("run"))
    for words in ["session_state.stage 1", "session_id s", "shop north", "read memories/alice/m1 Likes tea."]:
        assert words in shown
    assert "summarized 2 messages. For each, a summary took its place in the request" in shown


def test_a_run_at_the_endpoint():
    endpoint = statelab.endpoint("run")
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    create(
        model="any", input="Thanks.", previous_response_id=create(model="any", input="I have ORD-9001.").id
    )
    create(model="any", input="Where is it?")
    shown = said(statelab.inspect("run", turn=2))
    assert "user held by provider I have ORD-9001." in shown
    assert "on the wire" in shown and "recorded at the model's endpoint" in shown
    assert "turn 3 (step 3) : the client left it out" in said(statelab.inspect("run", search="ORD-9001"))


def test_what_the_provider_truncates_is_not_blamed_on_the_client():
    endpoint, head = statelab.endpoint("run", context_limit=20), None
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    for text in ["I have ORD-9001.", "It is a lamp.", "It is very late indeed."]:
        head = create(model="any", input=text, previous_response_id=head, truncation="auto").id
    assert "(step 3) : the provider truncated it" in said(statelab.inspect("run", search="ORD-9001"))


def test_of_equal_replies_the_one_whose_question_is_gone_is_marked():
    endpoint, turns = statelab.endpoint("run"), ["One.", "Two.", "Three.", "Four."]
    create = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key).responses.create
    for chosen in ([0], [0, 1], [0, 1, 2], [0, 2, 3]):
        pairs = [
            ({"role": "user", "content": turns[n]}, {"role": "assistant", "content": "Noted."})
            for n in chosen
        ]
        create(model="any", input=[message for pair in pairs for message in pair][:-1])
    assert re.search(
        r"One\. 2 assistant Noted\. \d dropped 2 .* user Two\. assistant Noted", said(statelab.inspect("run"))
    )


def test_no_text_from_a_run_becomes_markup():
    evil = '<i x="1">&lt;'

    @tool(evil)
    def fail(runtime: ToolRuntime[dict], text: str) -> str:
        """Fail."""
        runtime.store.put((evil,), evil, {evil: evil})
        raise RuntimeError(evil)

    model = statelab.chat_model([evil, {"name": evil, "args": {"text": evil}}])
    options = {
        "system_prompt": evil,
        "state_schema": Desk,
        "store": InMemoryStore(),
        "checkpointer": InMemorySaver(),
    }
    agent = statelab.record(
        create_agent(model, [fail], middleware=[statelab.middleware("last:1")], **options), evil
    )
    given = {"messages": evil + "x" * 300, "mood": evil}, {"configurable": {"thread_id": evil, evil: evil}}
    agent.invoke(*given, context={"user_id": evil})
    with pytest.raises(RuntimeError):
        agent.invoke(*given, context={"user_id": evil, evil: evil})
    for search in ("", evil, "<", "amp"):
        widget = statelab.inspect(evil, evil, search=search)
        for step in range(1, widget.step.max + 1):
            widget.step.value = step
            assert not re.search('<i\\b|x="1"', widget._repr_mimebundle_()["text/html"])
        assert f"RuntimeError: {evil}" in said(widget)


def test_bad_arguments():
    chat("run", turns=2)
    statelab.endpoint("empty")
    for arguments, options, says in [
        (["nothing"], {}, "no run named 'nothing'"),
        ([None], {}, "no run named None"),
        (["run", "empty"], {}, "Nothing has been recorded in 'empty'"),
        (["run"], {"turn": 9}, "turns 1 to 2"),
        (["run"], {"thread_id": "x"}, "Its threads: 't'"),
    ]:
        with pytest.raises(StatelabError, match=says):
            statelab.inspect(*arguments, **options)
