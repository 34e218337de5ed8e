"""Traces from OpenTelemetry, Langfuse and LangSmith. All the spans here are model-written, or made by the libraries."""

import json
import random

import pandas as pd
import pytest

import statelab
from statelab import StatelabError
from statelab.conversation import Usage
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.readers.load import load_run
from statelab.readers.logs import genai_messages
from statelab.strategies.messages import text_of, tool_call

pytestmark = pytest.mark.filterwarnings("ignore::statelab.readers.load.SkippedWarning")


def talk(*texts, system=None):
    said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + said


def call(second, request, reply, **fields):
    """A Langfuse observation."""
    about = {
        "id": f"o{second}",
        "type": "GENERATION",
        "traceId": "t",
        "startTime": f"2026-01-05T10:00:{second:02}Z",
    }
    return about | {"input": request, "output": reply} | fields


def texts(source):
    return {each.id: [text_of(message) for message in each.messages] for each in statelab.load(source)}


def calls(source):
    return [each for invocation in load_run(source).invocations() for each in invocation.calls]


def otlp(attributes, **fields):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {
        "resourceSpans": [
            {"scopeSpans": [{"spans": [{"traceId": "t", "spanId": "s", "attributes": pairs, **fields}]}]}
        ]
    }


QUESTION = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Q"}]}])


def test_wrappers_sub_agents_and_side_calls_in_any_order():
    first = talk("Q1", system="Desk")
    spans = [
        call(1, first, "A1", name="wrapper"),
        call(2, first, "A1", parentObservationId="o1"),
        call(3, None, None, parentObservationId="o2"),
        call(4, None, None, type="TOOL", name="research"),
        call(5, talk("Look", system="Desk"), "Found", parentObservationId="o4"),
        call(6, talk("Name this chat", system="You write titles"), "Parcels", name="title"),
        call(7, talk("Q1", "A1", "Q2", system="Desk"), "A2"),
    ]
    for seed in range(10):
        shuffled = random.Random(seed).sample(spans * 2, 14)
        assert texts(shuffled) == {
            "t": ["Desk", "Q1", "A1", "Q2", "A2"],
            "t/research": ["Desk", "Look", "Found"],
            "t/title": ["You write titles", "Name this chat", "Parcels"],
        }
        assert len(calls(shuffled)) == 4
        assert not +load_run(shuffled).skipped


def test_traces_with_no_thread_id_join_only_where_one_goes_on_from_another():
    spans = [call(1, talk("Q1"), "A1", traceId="a"), call(2, talk("Hi"), "Hello", traceId="b")]
    spans.append(call(3, talk("Q1", "A1", "Q2"), "A2", traceId="c"))
    assert texts(spans) == {"a": ["Q1", "A1", "Q2", "A2"], "b": ["Hi", "Hello"]}


def test_an_agent_that_forgets_is_still_one_thread():
    said = ["My order is BK-48213.", "What is my order?"]
    spans = [call(at, talk(text), f"A{at}", traceId=f"t{at}", sessionId="s") for at, text in enumerate(said)]
    assert texts(spans) == {"s": [said[0], "A0", said[1], "A1"]}
    assert "lost-fact" in statelab.diagnose(spans)["code"].tolist()


def test_a_summarizer_with_no_label_is_known_by_what_it_replaces():
    spans = [
        call(1, talk("Where is parcel PK-2041?"), "A1"),
        call(2, talk("Shorten this: Where is parcel PK-2041? A1"), "They asked about a parcel."),
        call(3, [*talk("So far: They asked about a parcel."), *talk("Q2")], "A2"),
    ]
    assert texts(spans) == {"t": ["Where is parcel PK-2041?", "A1", "Q2", "A2"]}
    assert [each.purpose for each in calls(spans)] == ["agent", "summary", "agent"]
    assert statelab.growth(spans)["summaries"].tolist() == [0, 1]


def test_an_agent_whose_work_is_passed_to_another_is_no_summarizer():
    said = ["Think of three ideas.", "Here are three.", "Write the joke.", "Too many bugs, said the tester."]
    spans = [call(at, talk(*said[:at], system="You write"), said[at]) for at in (1, 3)]
    spans.append(call(5, talk(f"Rate this: {said[3]}", system="You judge"), "Good", name="critic"))
    assert {name: found[-1] for name, found in texts(spans).items()} == {"t": said[3], "t/critic": "Good"}


def test_a_refused_call_and_its_retry_are_one_turn():
    spans = [call(1, talk("Q"), None, level="ERROR", statusMessage="Too long"), call(2, talk("Q"), "A")]
    found = [(each.turn, each.status, each.calls[0].error) for each in load_run(spans).invocations()]
    assert found == [(1, "error", "Too long"), (1, "done", None)]
    assert texts(spans) == {"t": ["Q", "A"]}
    failed = otlp({"gen_ai.input.messages": QUESTION}, status={"code": 2, "message": "Too long"})
    assert calls(failed)[0].error == "Too long"


def test_a_call_that_is_missing_or_damaged_loses_no_message():
    spans = [
        call(1, talk("Q1"), "A1"),
        call(2, [{"role": 7}], "A2"),
        call(3, talk("Q1", "A1", "Q2", "A2", "Q3"), "A3"),
    ]
    assert texts(spans) == {"t": ["Q1", "A1", "Q2", "A2", "Q3", "A3"]}
    assert load_run(spans).skipped["model call that cannot be read"] == 1


def test_respelled_arguments_are_the_same_reply():
    def reply(arguments):
        return {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "f", arguments)]}

    result = {"role": "tool", "tool_call_id": "c", "content": "R"}
    run = load_run(
        [call(1, talk("Q"), reply('{"a":1}')), call(2, [*talk("Q"), reply('{"a": 1}'), result], "A")]
    )
    first, second = run.threads[0].invocations[0].calls
    assert run.message_ids(second)[1] == first.reply_id


def test_history_that_the_provider_held():
    response = {"id": "r1", "object": "response", "output": talk("", "A1")[1:]}
    spans = [call(1, {"input": "Q1"}, response), call(2, {"input": "Q2", "previous_response_id": "r1"}, "A2")]
    assert (calls(spans)[1].message_count, calls(spans)[1].held) == (3, [[0, 2]])
    assert statelab.diagnose(spans[1:])["code"].tolist() == ["recording-gap"]


@pytest.mark.parametrize(
    ("trace", "setting"),
    [
        (otlp({"gen_ai.operation.name": "chat"}), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ([call(1, None, None)], "capture_input"),
        ([{"id": "r", "run_type": "llm", "inputs": {}}], "LANGSMITH_HIDE_INPUTS"),
    ],
)
def test_a_trace_with_no_content_is_refused_with_the_setting(trace, setting):
    with pytest.raises(StatelabError, match=f"(?s)without the content.*{setting}"):
        statelab.load(trace)


def test_events_that_were_exported_as_log_records():
    body = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Q"}}]}}
    records = [{"spanId": "s", "eventName": "gen_ai.user.message", "body": body}]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    assert texts([logs, otlp({"gen_ai.operation.name": "chat"})]) == {"t": ["Q"]}


def test_an_input_count_that_lacks_the_cached_tokens():
    usage = {"gen_ai.usage.input_tokens": "4", "gen_ai.usage.cache_read.input_tokens": "900"}
    assert calls(otlp({"gen_ai.input.messages": QUESTION, **usage}))[0].usage == Usage(904, 900)


def test_an_export_that_went_through_a_spreadsheet():
    spans = [call(1, talk("Q"), "A", startTime="1/5/2026 10:00", usageDetails={"input": 9.0, "output": "2"})]
    assert calls(spans)[0].usage == Usage(9, None, 2)
    assert +load_run(spans).skipped == {"time that is not in ISO 8601": 1}


def test_a_blob_is_counted_once_and_never_read_as_text():
    parts = [{"type": "text", "content": "Q"}, {"type": "blob", "modality": "image", "content": "iVBORw0K"}]
    first = [{"role": "user", "parts": parts}]
    spans = [call(1, first, "A1"), call(2, first + talk("", "A1", "Q2")[1:], "A2")]
    assert texts(spans) == {"t": ["Q", "A1", "Q2", "A2"]}
    assert +load_run(spans).skipped == {"image": 1}


@pytest.mark.parametrize(
    "part", [{"type": "text", "text": "Q"}, {"text": "Q"}, {"type": "file", "url": "a.png"}]
)
def test_the_ai_sdks_and_geminis_parts_are_not_taken_for_opentelemetrys(part):
    assert not genai_messages.recognises([{"role": "user", "parts": [part]}])


def test_what_opentelemetrys_console_exporter_prints(tmp_path):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider = TracerProvider(shutdown_on_exit=False)
    with (path := tmp_path / "spans.txt").open("w") as file:
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
        start = provider.get_tracer("test").start_as_current_span
        with start("agent", attributes={"gen_ai.conversation.id": "s"}), start("chat") as span:
            span.set_attribute("gen_ai.input.messages", QUESTION)
    assert texts(path) == {"s": ["Q"]}


def test_the_runs_that_langchain_gives_langsmith(tmp_path):
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.load import dumpd
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langgraph.checkpoint.memory import InMemorySaver

    def flat(run):
        fields = ("id", "name", "run_type", "parent_run_id", "inputs", "outputs", "extra", "tags")
        times = {"start_time": run.start_time.isoformat(), "end_time": run.end_time.isoformat()}
        yield {name: getattr(run, name) for name in fields} | times
        for child in run.child_runs:
            yield from flat(child)

    model, collector = statelab.chat_model(), RunCollectorCallbackHandler()
    collector._schema_format = "original+chat"  # as LangChainTracer has it
    summarize = SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", 2))
    agent = create_agent(
        model, system_prompt="Be brief.", middleware=[summarize], checkpointer=InMemorySaver()
    )
    questions = [f"My parcel number {n} is PK-204{n}." for n in range(4)]
    for question in questions:
        agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "s"}, "callbacks": [collector]})
    runs = [run for root in collector.traced_runs for run in flat(root)]
    as_json = json.JSONEncoder(
        default=lambda value: dumpd(value) if hasattr(value, "content") else str(value)
    )
    (path := tmp_path / "runs.jsonl").write_text("\n".join(map(as_json.encode, reversed(runs))))
    assert texts(path)["s"][1::2] == questions
    table = statelab.growth(path)
    assert (table["calls"].tolist(), table["summaries"].tolist()) == ([1, 1, 1, 1], [0, 0, 1, 1])
    path.write_text(path.read_text().replace(OFFLINE_MODEL, "gpt-5-mini"))  # the offline model has no bill
    assert all(each.usage.input and each.model == "gpt-5-mini" for each in calls(path))


def test_langfuses_csv_is_a_trace_and_not_a_table_of_questions_and_answers(tmp_path):
    spans = [call(1, json.dumps(talk("Q1")), "A1"), call(2, json.dumps(talk("Q1", "A1", "Q2")), "A2")]
    pd.DataFrame(spans).to_csv(path := tmp_path / "observations.csv", index=False)
    assert list(texts(path).values()) == [["Q1", "A1", "Q2", "A2"]]
