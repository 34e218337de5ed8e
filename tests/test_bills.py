"""What a simulation would be billed."""

from dataclasses import replace

import pytest
from diagnosed import desk, talk
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from replayed import chat

import statelab
from statelab.compare.bills import RealCall, calibrate
from statelab.compare.prices import prices_for
from statelab.conversation import Conversation, Usage


def sized(*tokens, **known):
    return Conversation(
        "x", chat(*(letter * 4 * n for letter, n in zip("abcdef", tokens, strict=False))), **known
    )


def bill(conversation, spec="full", **options):
    return statelab.compare(conversation, spec, tokenizer="chars4", **options)["bill"].item() * 1e6


SONNET = {"model": "claude-sonnet-4-5"}  # 3 to send, 0.3 to read, 3.75 to write, 15 for replies


@pytest.mark.parametrize(
    ("conversation", "options", "expected"),
    [
        (sized(100, 10, 90, 10), SONNET, 300 * 3 + 20 * 15),  # too short to cache
        (sized(2000, 10, 90, 10), SONNET, 2100 * 3.75 + 2000 * 0.3 + 20 * 15),
        (sized(2000, 10, 90, 10, times={1: 0, 3: 600}), SONNET, 4100 * 3.75 + 20 * 15),  # it expired
        (
            sized(2000, 10, 90, 10, model="anthropic/claude-sonnet-4-5"),
            {},
            2100 * 3.75 + 2000 * 0.3 + 20 * 15,
        ),
        (sized(100, 10, tools=["x" * 396]), SONNET, 200 * 3 + 10 * 15),
        (sized(250_000, 10), SONNET, 250_000 * 7.5 + 10 * 22.5),  # the price of a long request
        (sized(2000, 10, 90, 10), {"price": 1, "cache_discount": 0.5}, 2100 * 1.25 + 2000 * 0.5 + 20 * 5),
        (sized(2000, 10, 90, 10), {"price": 1, "cache_discount": 0}, 4100 + 20 * 5),
    ],
)
def test_by_hand(conversation, options, expected):
    assert bill(conversation, **options) == pytest.approx(expected, abs=1)


def test_usage_calibrates_tokens_hits_and_replies():
    usage = {1: Usage(4000, 0, 30), 3: Usage(4200, 2000, 30)}
    real = sized(2000, 10, 90, 10, usage=usage, model="gpt-5-mini")
    assert bill(real) == pytest.approx(6200 * 0.25 + 2000 * 0.025 + 60 * 2, abs=1)
    assert "counts 200 in a request" in statelab.compare(real, "full", tokenizer="chars4")["assumed"].item()
    assert bill(real, **SONNET) == bill(sized(2000, 10, 90, 10), **SONNET)  # another model counts otherwise


def test_the_usage_of_requests_that_the_real_agent_shortened_is_not_used():
    usage = {1: Usage(2000), 3: Usage(100)}
    assert bill(sized(2000, 10, 90, 10, usage=usage)) == bill(sized(2000, 10, 90, 10))


def test_the_summarizer_is_billed_at_its_own_price():
    class Named(FakeListChatModel):
        model_name: str

    cheap, dear = (
        statelab.compare(
            "short-ticket", "summary:200", summarizer=Named(responses=["x"], model_name=name)
        ).iloc[0]
        for name in ("gpt-5-mini", "claude-sonnet-4-5")
    )
    assert dear["bill"] - cheap["bill"] == pytest.approx(2.75e-6 * dear["tokens_overhead"], rel=0.03)


def test_an_unknown_model_is_refused():
    with pytest.raises(statelab.StatelabError, match="no model 'mystery'"):
        statelab.compare("short-ticket", "full", model="mystery")


REPLY = {"role": "assistant", "content": "Hi.", "model": "m", "created_at": "1970-01-01T00:01:00Z"}


@pytest.mark.parametrize(
    "source",
    [
        [
            *chat("Hi."),
            REPLY | {"usage": {"input_tokens": 3, "cache_read_input_tokens": 6, "output_tokens": 2}},
        ],
        [*chat("Hi."), REPLY | {"metrics": {"input_tokens": 9, "cache_read_tokens": 6, "output_tokens": 2}}],
        [
            *chat("Hi."),
            REPLY | {"usage": {"input_tokens": 9.0, "cache_read_tokens": "6", "output_tokens": 2}},
        ],
        {
            "messages": chat("Hi."),
            "choices": [{"message": REPLY}],
            "usage": {
                "prompt_tokens": 9,
                "completion_tokens": 2,
                "prompt_tokens_details": {"cached_tokens": 6},
            },
        },
        [
            HumanMessage("Hi."),
            AIMessage(
                "Hi.",
                response_metadata={"model_name": "m", "created_at": 60},
                usage_metadata={"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}
                | {"input_token_details": {"cache_read": 6}},
            ),
        ],
    ],
)
def test_readers_keep_usage_model_and_time(source):
    [conversation] = statelab.load(source)
    assert (conversation.usage, conversation.model, conversation.times) == ({1: Usage(9, 6, 2)}, "m", {1: 60})


def test_a_recorded_run_keeps_its_tools_and_times():
    talk(desk(), "One.", "Two.")
    [conversation] = statelab.load("run")
    assert [tool["function"]["name"] for tool in conversation.tools] == ["lookup_order", "refund_order"]
    assert conversation.times[2] < conversation.times[4]


def test_the_coding_runs_cost_what_the_provider_charged(public):
    public("swe-bench")
    runs = statelab.load("swe-bench")
    assert all([m["role"] for m in run.messages].count("user") == 1 for run in runs)
    row = statelab.compare(runs, "full").iloc[0]
    assert (len(runs), row["calls"], row["kept"], row["invalid"]) == (50, 2001, row["probes"], 0)
    assert row["bill"] == pytest.approx(22.36, rel=0.05)
    hidden = [run if number % 2 else replace(run, usage={}) for number, run in enumerate(runs)]
    assert statelab.compare(hidden, "full")["bill"].item() == pytest.approx(22.36, rel=0.05)


def test_a_large_hidden_prompt_is_not_taken_for_another_tokenizer():
    calls = [RealCall(10, 0, 5, 0, Usage(20_000)), RealCall(50, 0, 5, 0, Usage(25_000))]
    fitted = calibrate([calls], prices_for(None, None, None))
    assert (fitted.scale, fitted.unseen) == (1, 22_470)
