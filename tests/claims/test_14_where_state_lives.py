"""What lesson 14 says beyond the table of drills, which tests/test_drills.py holds to the README."""

import ast
import re
from contextlib import suppress
from uuid import uuid4

import pandas as pd
import psycopg
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from aids import guide, scoreboard
from aids.footprint import converse, cost_per_request, stored
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import MessagesState, StateGraph
from test_drills import readme_table

import statelab
from statelab.course.lessons import notebook, sources
from statelab.course.translation.editions import lookup_for
from statelab.course.translation.text import in_code
from statelab.language import TRANSLATIONS

slow = pytest.mark.slow  # Postgres and Node may have to be downloaded


@pytest.fixture(scope="module")
def turns():
    said = [m["content"] for m in statelab.load("long-ticket")[0].messages if m["role"] == "user"][:40]
    workers = ["langgraph", "langgraph-hardened", "agno", "agno-hardened", "ai-sdk", "ai-sdk-hardened"]
    return converse(workers, said).set_index(["worker", "turn"])


@slow
def test_plain_langgraph_and_ai_sdk_send_the_same_and_store_a_hundred_times_apart(turns):
    assert turns.loc["langgraph", "sent_tokens"].equals(turns.loc["ai-sdk", "sent_tokens"])
    assert turns["stored_bytes"]["langgraph", 40] > 100 * turns["stored_bytes"]["ai-sdk", 40]


@slow
def test_checkpoints_outgrow_the_turns_while_runs_and_a_chat_row_keep_pace(turns):
    size = turns["stored_bytes"].unstack()
    doubled = size[40] / size[20]
    assert 3 < doubled["langgraph"] < 4
    assert doubled[["agno", "ai-sdk"]].tolist() == pytest.approx([2, 2], abs=0.2)


@slow
def test_agno_adds_a_row_for_each_run_and_the_chat_stays_one_row(turns):
    assert set(turns.loc["agno", "stored_rows"].diff().dropna()) == {1}
    assert set(turns.loc["ai-sdk", "stored_rows"]) == {1}


@slow
@pytest.mark.parametrize("worker", ["langgraph", "agno", "ai-sdk"])
def test_hardening_saves_no_storage(turns, worker):
    assert turns["stored_bytes"][f"{worker}-hardened", 40] > 0.99 * turns["stored_bytes"][worker, 40]


@slow
def test_agnos_racing_turns_do_not_see_each_other_and_the_next_sees_both():
    statelab.drill("agno", "race")
    seen = [
        [order in str(sent) for order in ("lamp order", "chair order")]
        for sent in statelab.requests("agno: race")["messages"]
    ]
    assert sorted(seen[1:3]) == [[False, True], [True, False]]
    assert seen[3] == [True, True]


@slow
def test_compaction_at_a_low_threshold_costs_more_than_sending_everything(turns):
    compacted = turns.loc["agno-hardened"]
    assert (compacted["summary_tokens"].tail(10) > 0).sum() > 5
    everything = turns.loc["langgraph", "sent_tokens"].sum()
    assert (
        compacted["sent_tokens"].sum() < everything < compacted[["sent_tokens", "summary_tokens"]].sum().sum()
    )


@slow
def test_the_hardened_ai_sdk_desk_carries_only_order_ids_forward(turns):
    prompt = turns["prompt"]["ai-sdk-hardened", 40]
    assert [fact in prompt for fact in ("ORD-9001", "07700 900412", "HSF-2291")] == [True, False, False]


@slow
def test_stored_is_one_threads_payload_before_compression():
    mine, other = uuid4().hex, uuid4().hex
    with psycopg.connect(statelab.postgres().url) as db:
        db.execute('create table "odd name" (id text, blob bytea, doc jsonb, absent text)')
        for thread in (mine, mine, other):
            db.execute("""insert into "odd name" values (%s, %s, '["ñ"]')""", [thread, bytes(100_000)])
        assert stored(db, mine) == (2, 2 * (32 + 100_000 + 6))
        db.rollback()


@slow
def test_an_agent_loop_adds_no_tokens_a_thread_adds_only_storage_and_steps_add_both():
    model = statelab.chat_model(script=["Yes."] * 6)
    steps = [(name, lambda state: {"messages": [model.invoke(state["messages"])]}) for name in "abc"]
    workflow = StateGraph(MessagesState).add_sequence(steps).set_entry_point("a")
    with PostgresSaver.from_conn_string(statelab.postgres().url) as saver:
        saver.setup()
        routes = {
            "call": lambda asked, config: model.invoke(asked["messages"], config),
            "agent": create_agent(model).invoke,
            "thread": create_agent(model, checkpointer=saver).invoke,
            "workflow": workflow.compile(saver).invoke,
        }
        costs = cost_per_request(routes, "May I return it?", times=1)
    assert costs["model calls"].tolist() == [1, 1, 1, 3]
    tokens, size = costs["tokens sent"], costs["bytes stored"]
    assert tokens["call"] == tokens["agent"] == tokens["thread"] < tokens["workflow"] / 3
    assert 0 == size["call"] == size["agent"] < 1000 < size["thread"] < size["workflow"]


def test_resuming_repeats_the_node_that_failed_and_no_earlier_one():
    started = []

    def file(state):
        started.append("file")
        if started.count("file") == 1:
            raise TimeoutError

    builder = StateGraph(MessagesState).add_sequence([("search", lambda _: started.append("search")), file])
    graph, thread = builder.set_entry_point("search").compile(InMemorySaver()), {"thread_id": "job"}
    for given in ({"messages": []}, None):
        with suppress(TimeoutError):
            graph.invoke(given, {"configurable": thread})
    assert started == ["search", "file", "file"]


@pytest.mark.parametrize(("checkpoint", "saved"), [(None, [0, 0]), ("tool-batch", [0, 1])])
def test_agno_saves_within_a_run_only_if_asked_and_only_after_the_tool(checkpoint, saved):
    endpoint, db, seen = statelab.endpoint(script=[{"name": "peek"}] * 2 + ["Done."]), InMemoryDb(), []

    def peek() -> str:
        session = Agent(id="desk", db=db, telemetry=False).get_session("job")
        seen.append(len(session.runs or []) if session else 0)
        return "Seen."

    model = OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
    agent = Agent(id="desk", model=model, db=db, tools=[peek], checkpoint=checkpoint, telemetry=False)
    agent.run("Go.", session_id="job")
    assert seen == saved


@pytest.mark.parametrize(
    ("worker", "drill", "code"),
    [
        ("langgraph", "race", "def locked("),
        ("langgraph", "crash", "idempotency_key"),
        ("agno", "isolation", "session_id = "),
        ("agno", "growth", "Compaction("),
        ("ai-sdk", "race", "function locked"),
        ("ai-sdk", "growth", "function bounded"),
    ],
)
def test_an_addition_is_read_with_the_code_that_its_comment_is_about(worker, drill, code):
    found = scoreboard.additions(f"{worker}-hardened")
    assert any(code in line for line in found.loc[found["drill"] == drill, "code"])
    assert scoreboard.additions(worker).empty


@pytest.mark.parametrize("language", TRANSLATIONS)
@pytest.mark.parametrize("worker", [f"{name}-hardened" for name in scoreboard.FRAMEWORKS])
def test_a_translated_worker_has_the_same_additions_in_whole_sentences(
    worker, language, tmp_path, monkeypatch
):
    english, file = scoreboard.additions(worker), scoreboard.DESK_WORKERS[worker]
    code = (scoreboard.DESK / file).read_text("utf-8")
    (tmp_path / file).write_text(in_code(code, lookup_for("desk", language), file.endswith(".ts")), "utf-8")
    monkeypatch.setattr(scoreboard, "DESK", tmp_path)
    translated = scoreboard.additions(worker)
    assert translated[["drill", "code"]].equals(english[["drill", "code"]])
    assert (translated["why"] != english["why"]).all()
    assert translated["why"].str.endswith(".").equals(english["why"].str.endswith("."))


def test_evidence_stays_text():
    rows = [(worker, "race", "failed", "<script>") for worker in scoreboard.DESK_WORKERS]
    results = pd.DataFrame(rows, columns=["worker", "drill", "outcome", "evidence"])
    assert "<script>" not in scoreboard.gave_and_added(results, "race")._repr_html_()


@pytest.fixture(scope="module")
def results():
    table = pd.DataFrame(readme_table(), columns=["worker", "drill", "outcome"])
    return table.assign(passed=table["outcome"] == "passed")


def planned(parts, results):
    """For each part: its choice, its framework, and the drills whose rules it must add."""
    return [
        (state[0][1], framework[0][1], re.findall(r"\((\w+) drill", str(rules)))
        for _, state, framework, rules in guide.plan(parts, results).rows[1:]
    ]


def test_the_guide_follows_the_boxes_and_gives_reasons_and_lessons(results):
    *boxes, _, text = guide.decision_guide(results).children
    box = dict(zip(guide.NEEDS, boxes, strict=True))
    box["side effects"].value = True
    assert "Choose: stateless first" in text.value
    assert guide.RULES["crash"] in text.value
    box["many turns"].value = True
    assert "Choose: stateful threads" in text.value
    assert "Framework: LangGraph or Agno" in text.value
    assert "(race drill, in LangGraph)" in text.value
    assert "04 Threads" in text.value
    box["web app"].value = box["scale out"].value = True
    assert "Framework: AI SDK" in text.value
    assert "hybrid" not in text.value
    box["long tasks"].value = True
    assert "Choose: durable workflows" in text.value
    assert "Framework: LangGraph." in text.value
    assert "Also consider AI SDK" in text.value
    assert "hybrid" in text.value


@pytest.mark.parametrize("need", guide.NEEDS)
def test_one_tick_changes_the_advice_and_never_asks_for_a_hybrid(results, need):
    assert guide.advice([need], results) != guide.advice([], results)
    assert "hybrid" not in guide.advice([need], results)


@pytest.mark.parametrize(
    ("worker", "need"), [("langgraph", "long tasks"), ("agno", "many agents"), ("ai-sdk", "web app")]
)
def test_the_guide_adds_a_rule_for_exactly_the_drills_that_the_plain_worker_failed(results, worker, need):
    desk = {"desk": [need, "many turns", "approvals", "side effects"]}
    [(_, framework, drills)] = planned(desk, results)
    assert (framework, drills) == (scoreboard.FRAMEWORKS[worker], scoreboard.left_to_you(results, worker))
    assert planned(desk, results.assign(passed=True))[0][2] == []
    for unmeasured in (None, results[results["worker"] != worker]):
        assert planned(desk, unmeasured)[0][2] == list(scoreboard.DRILLS)


def test_the_drilled_desk_needs_threads_and_no_durable_workflow():
    """Two hardened workers pass every drill without saving within a turn."""
    assert guide.choose(["many turns", "approvals", "side effects", "replay", "restarts"]) == guide.THREADS


WORKED_CASES = {
    "assistant": [
        (guide.STATELESS, "none needed", []),
        (guide.STATELESS, "AI SDK", []),
        (guide.THREADS, "AI SDK", ["isolation", "race", "growth"]),
    ],
    "research": [
        (guide.STATELESS, "none needed", []),
        (guide.DURABLE, "LangGraph", ["isolation", "race", "growth"]),
        (guide.THREADS, "LangGraph", ["isolation", "race", "crash"]),
    ],
    "platform": [
        (guide.STATELESS, "none needed", []),
        (guide.THREADS, "Agno", ["isolation", "growth"]),
        (guide.THREADS, "Agno", ["isolation", "crash"]),
    ],
}


@pytest.mark.parametrize("case", WORKED_CASES)
def test_the_guide_agrees_with_the_lessons_worked_case(results, case):
    cells = notebook(next(source for source in sources() if source.stem.startswith("14_"))).cells
    at = next(at for at, cell in enumerate(cells) if cell.source.startswith(f"{case} = "))
    rows = planned(ast.literal_eval(ast.parse(cells[at].source).body[0].value), results)
    assert rows == WORKED_CASES[case]
    [framework] = {name for _, name, _ in rows} - {"none needed"}
    assert framework in cells[at + 1].source.split("**")[1]


def test_a_plan_of_ones_own_takes_one_need_or_none_and_keeps_names_as_text(results):
    parts = {"<b>pay": "side effects", "greet": []}
    assert planned(parts, results) == [
        (guide.STATELESS, "none needed", ["crash"]),
        (guide.STATELESS, "none needed", []),
    ]
    assert "<b>pay" not in guide.plan(parts, results)._repr_html_()
    assert "two parts" in repr(guide.plan({"all": ["self-contained", "many turns"]}, results))


def test_the_guide_refuses_a_need_that_it_does_not_know():
    with pytest.raises(statelab.StatelabError, match="many turns"):
        guide.plan({"chat": ["many tunrs"]})
