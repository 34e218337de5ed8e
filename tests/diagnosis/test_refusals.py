"""Calls that a provider refused, failed or cut short."""

import json
from functools import partial
from itertools import cycle

import openai
import pytest
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from diagnosed import outsider, user
from fixing import (
    agno,
    calling,
    codes,
    finding,
    fixed,
    graph,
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
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

import statelab
from statelab.conversation import Usage
from statelab.strategies.tokens import count

LONG = [f"Remark {n}: " + "the hall was painted again. " * 25 for n in range(12)]  # 155 tokens each
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
GAUGES = [
    StructuredTool.from_function(
        lambda: "ok", name=f"gauge_{n}", description="Reads one boiler gauge slowly. " * 12
    )
    for n in range(25)
]


def limited(tokens, script=None):
    return partial(statelab.chat_model, script, context_limit=tokens)


def test_tool_definitions_fill_the_context():
    row = fixed(
        "context-overflow", langchain(model=limited(2800), tools=GAUGES), saying(*LONG[:5]), tools=GAUGES
    )
    assert (row.severity, row.turn) == ("error", 3)
    assert "against a limit of 2,800: tool definitions 84% (2,452), the history 16%" in row.why
    assert "3 calls, up to turn 5" in row.why


@pytest.fixture(params=["langchain", "agno"])
def agent_of(request, tmp_path, monkeypatch):
    """Gives a `build` for a model with this limit. Agno's compaction is kept from downloading a vocabulary."""
    monkeypatch.setattr("agno.utils.tokens._select_tokenizer", lambda model_id: ("none", None))

    def agent_of(limit, script=None, tools=()):
        if request.param == "langchain":
            return langchain(model=limited(limit, script), tools=tools)
        files = (str(tmp_path / name) for name in ("before.db", "after.db"))
        return lambda: agno(
            script, limit, tools=list(tools), num_history_runs=99, db=SqliteDb(db_file=next(files))
        )()

    return agent_of


def test_the_history_fills_the_context(agent_of):
    assert "the history 100%" in fixed("context-overflow", agent_of(1800), saying(*LONG)).why


def test_one_result_fills_the_context(agent_of):
    def read_log(page: int) -> str:
        """Read a log."""
        return "The pump is steady. " * 900

    build = agent_of(3000, [*reading(1), "Steady."], [read_log])
    row = fixed("context-overflow", build, saying("Read the log."), tools=[read_log])
    assert "one result of “read_log” 99%" in row.why


def test_images_fill_the_context_of_a_client():
    served = statelab.endpoint("run", context_limit=2000)
    send = partial(
        openai.OpenAI(base_url=served.base_url, api_key=served.api_key).chat.completions.create, model="m"
    )
    messages = [user([IMAGE]), said("assistant", "A box.")] * 3 + [user("Which is torn?")]
    with pytest.raises(openai.BadRequestError):
        send(messages=messages)
    row = finding("context-overflow")
    assert "images 99% (2,295)" in row.why
    assert send(messages=ran(row, messages=messages)["request"]).choices


def test_a_summarizer_overflows():
    def middleware():
        small = statelab.chat_model(context_limit=300)
        return [SummarizationMiddleware(small, trigger=("tokens", 500), keep=("messages", 1))]

    row = fixed("context-overflow", langchain(None, middleware), saying(*LONG[:4]))
    assert row.why.startswith("The provider refused the summarizer's request as too long")


def test_the_history_is_not_blamed_for_what_a_checkpoint_lacks():
    agent, _ = langchain(model=limited(2800), tools=GAUGES)()
    saying(*LONG[:3])(agent)
    assert (
        "what this source does not show 84% (2,452), the history 16%"
        in finding("context-overflow", agent).why
    )


def claude_code_overflow(reads, lines, first_extra=0):
    """A log in which the provider counts 20,000 hidden tokens, and a quarter more than we do."""
    log, sent = [], [user("Audit it.")]

    def add(role, content, usage=None, **more):
        about = {"type": role, "uuid": str(len(log)), "parentUuid": str(len(log) - 1) if log else None}
        message = {"role": role, "content": content, "id": f"m{len(log)}", "usage": usage}
        log.append(about | {"sessionId": "s", "message": message} | more)

    add("user", "Audit it.")
    for n in range(reads):
        usage = {
            "input_tokens": round(1.25 * count(sent)),
            "cache_read_input_tokens": 20_000 + first_extra * (not n),
        }
        add("assistant", [{"type": "tool_use", "id": f"c{n}", "name": "Read", "input": {}}], usage)
        add(
            "user",
            [{"type": "tool_result", "tool_use_id": f"c{n}", "content": (text := f"line {n}. " * lines)}],
        )
        sent += [calling(f"c{n}", "Read", "{}"), result(f"c{n}", text)]
    add("assistant", [{"type": "text", "text": "Prompt is too long"}], isApiErrorMessage=True)
    return finding("context-overflow", log), 20_000 + round(1.25 * count(sent[:-2]))


def test_an_overflow_follows_the_providers_count_and_names_the_tool():
    row, accepted = claude_code_overflow(10, 1600)
    assert f"by the provider's count of earlier calls, where one of {accepted:,} was accepted" in row.why
    assert "the results of “Read” 80%" in row.why and "what this source does not show 20% (20,000)" in row.why
    assert "“Read”" in row.fix and "leaves 30% of their room free" in row.fix
    row, _ = claude_code_overflow(1, 1)
    assert "It had about 20,0" in row.why and "does not show 100%" in row.why
    row, _ = claude_code_overflow(2, 1, first_extra=5000)
    assert "but the provider had accepted 25,0" in row.why and "what the source lacks" in row.fix


def test_a_summarizer_is_sent_a_call_without_its_result():
    @before_model
    def summarize(state, runtime):
        if state["messages"][-1].type == "tool":
            statelab.chat_model().invoke(
                [*state["messages"][:-1], user("Summarize.")], {"tags": ["summarization"]}
            )

    build = langchain([reading(2), "Steady."], lambda: [summarize], [read_log])
    row = fixed("unanswered-tool-call", build, saying("Read the log."), tools=[read_log])
    assert "The summarizer's request had a call to “read_log” without its result" in row.why
    assert codes() == []


@pytest.mark.parametrize(
    ("error", "code", "severity", "words"),
    [
        (
            "BadRequestError: prompt is too long: 213462 tokens > 200000 maximum",
            "context-overflow",
            "error",
            "200,000",
        ),
        (
            "ClientError: 400 The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
            "context-overflow",
            "error",
            "8,192",
        ),
        (
            "ValidationException: Input is too long for requested model.",
            "context-overflow",
            "error",
            "history 100%",
        ),
        (
            "Error code: 429 - Request too large for gpt-4o on tokens per min: Limit 30000",
            "context-overflow",
            "error",
            "30,000",
        ),
        (
            "Error code: 400 - {'error': {'message': 'Unknown parameter: timeout.', 'code': None}}",
            "refused-call",
            "error",
            "“Unknown parameter: timeout.”",
        ),
        ("Error code: 429 - insufficient_quota", "refused-call", "error", "quota"),
        ("ModelProviderError: No. (HTTP 401)", "refused-call", "error", "No."),
        (
            "ClientError: 400 Function call is missing a thought_signature",
            "parted-reasoning",
            "error",
            "signature",
        ),
        ("ThrottlingException: Too many tokens, please wait.", "failed-call", "warning", "wait"),
        ("APIConnectionError: Connection refused", "failed-call", "warning", "failed"),
        ("Error code: 529 - Overloaded", "failed-call", "warning", "Overloaded"),
        ("ZeroDivisionError: division by zero", "failed-call", "warning", "zero"),
    ],
)
def test_each_error_has_its_cause(error, code, severity, words):
    [row] = statelab.diagnose(trace(([user("Hello.")], {"error": error}))).itertuples()
    assert (row.code, row.severity) == (code, severity)
    assert words in row.why
    assert row.fix


def test_a_call_that_its_caller_cancelled_is_no_failure():
    assert codes(trace(([user("Hello.")], {"error": "CancelledError: "}))) == []


def test_a_refusal_for_an_unpaired_call_is_reported_once():
    with pytest.raises(openai.BadRequestError):
        outsider()([user("Track it."), calling(), user("Well?")])
    assert codes() == ["unanswered-tool-call"]


def provider(mock_server, answer):
    """The URL of a provider. `answer` takes a request's messages, and gives a status and a count of tokens."""

    def reply(request):
        status, tokens = answer(json.loads(request.body)["messages"])
        choice = {"index": 0, "finish_reason": "stop", "message": said("assistant", "Noted.")}
        usage = {"prompt_tokens": tokens, "completion_tokens": 2, "total_tokens": tokens + 2}
        body = (
            {"id": "1", "choices": [choice], "usage": usage}
            if status == 200
            else {"error": {"message": "Busy."}}
        )
        return status, json.dumps(body).encode(), {"Content-Type": "application/json"}

    return mock_server(reply)[0]


def test_a_retry_makes_a_passing_failure_a_note(mock_server, monkeypatch):
    monkeypatch.setattr("langchain.agents.middleware.model_retry.calculate_delay", lambda *_, **__: 0)
    statuses = iter([503, 503, 200])
    url = provider(mock_server, lambda messages: (next(statuses), 5))
    agent, model = langchain(
        model=lambda: ChatOpenAI(model="m", base_url=url, api_key="none", max_retries=0)
    )()
    saying("Hello.")(statelab.record(agent))
    row = finding("failed-call")
    assert row.severity == "warning"
    saying("Hello.")(statelab.record(ran(row, agent=agent, model=model, tools=[])["agent"]))
    assert codes() == ["failed-call"]
    assert finding("failed-call").severity == "note"


def test_a_retry_in_agno_and_in_a_graph(mock_server):
    statuses = cycle([503, 503, 200])
    client = {
        "base_url": provider(mock_server, lambda messages: (next(statuses), 5)),
        "api_key": "none",
        "max_retries": 0,
    }
    agent = Agent(model=OpenAIChat(id="m", delay_between_retries=0, **client), telemetry=False)
    statelab.record(agent).run("Hello.")
    statelab.record(ran(finding("failed-call"), agent=agent)["agent"]).run("Hello.")
    assert finding("failed-call").severity == "note"
    model = ChatOpenAI(model="m", **client)
    saying("Hello.")(graph(lambda state: model.invoke(state["messages"])))
    model = ran(finding("failed-call"), model=model)["model"]
    model.wait_exponential_jitter = False
    saying("Hello.")(graph(lambda state: model.invoke(state["messages"])))
    assert finding("failed-call").severity == "note"


def test_a_provider_cuts_the_request_in_silence(mock_server):
    url = provider(mock_server, lambda messages: (200, min(count(messages), 1024)))
    build = langchain(model=lambda: ChatOpenAI(model="m", base_url=url, api_key="none"))
    row = fixed("truncated-request", build, saying(*LONG))
    assert row.severity == "error"
    assert "at worst 1,024 of 1,8" in row.why
    assert "OLLAMA_CONTEXT_LENGTH=4096" in row.fix


def counted_as(usage, extra=()):
    requests, messages = [], [*extra]
    for text in LONG:
        messages = [*messages, user(text * 3)]
        requests.append((messages, {"usage": usage(count(messages))}))
        messages = [*messages, said("assistant", "Noted.")]
    return trace(*requests)


@pytest.mark.parametrize("window", [1500, 2048, 4500])
def test_a_count_that_stops_growing(window):
    assert codes(counted_as(lambda sent: Usage(min(sent, window)))) == ["truncated-request"]


@pytest.mark.parametrize(
    "usage",
    [
        lambda sent: Usage(int(0.6 * sent)),  # another tokenizer
        lambda sent: Usage(sent, sent - 300),  # cached tokens
        lambda sent: Usage(300, sent - 300),  # the same, left out of the input
        lambda sent: Usage(470),  # only what the cache did not have
        lambda sent: Usage(3),
    ],
)
def test_a_low_count_with_nothing_cut(usage):
    assert codes(counted_as(usage)) == []


def test_images_that_the_provider_counts_for_less():
    run = counted_as(lambda sent: Usage(sent - 8 * 700), [user([IMAGE] * 8)])
    assert "truncated-request" not in codes(run)


REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}


def responding(items):
    served = statelab.endpoint("run", responses=True)
    return openai.OpenAI(base_url=served.base_url, api_key=served.api_key).responses.create(
        model="m", input=items
    )


def test_reasoning_without_its_call_is_refused():
    call = {"type": "function_call", "call_id": "c1", "name": "track", "arguments": "{}"}
    whole = [REASONING, call, {"type": "function_call_output", "call_id": "c1", "output": "North."}]
    items = [
        user("Track it."),
        *whole,
        said("assistant", "North."),
        REASONING | {"id": "rs_2"},
        user("Well?"),
    ]
    with pytest.raises(openai.BadRequestError, match="rs_2"):
        responding(items)
    assert codes() == ["parted-reasoning"]
    request = ran(finding("parted-reasoning"), messages=items)["request"]
    assert request == [*items[:-2], items[-1]]
    responding(request)
    assert codes() == []


def test_reasoning_alone_in_a_graph():
    inputs = [user("Track it."), AIMessage([REASONING]), user("Well?")]
    assert fixed("parted-reasoning", langchain(), saying(inputs)).severity == "warning"


def test_reasoning_beside_its_call_is_healthy():
    assert codes(trace(([user("Track it."), calling() | {"content": [REASONING]}, result()], {}))) == []
