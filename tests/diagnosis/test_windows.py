"""What the provider's counts show of the requests that a database does not hold."""

import random

import pytest
from agno.db.sqlite import SqliteDb
from diagnosed import FILLER, Fix, sending, talk
from fixing import agno, codes, finding, langchain, said, saying

import statelab
from statelab.conversation import Usage
from statelab.readers.load import load_run
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents
from statelab.strategies.tokens import message_tokens

TEXTS = ["My order is ORD-9001.", *FILLER[:5], "What is my order?"]
UNJUDGED = "lost facts in thread “1”, which could not be judged"


@pytest.mark.parametrize("settings", [{}, {"add_history_to_context": False}])
def test_agnos_default_window_and_no_history(tmp_path, settings):
    path = tmp_path / "agno.db"
    saying(*TEXTS)(agno(db=SqliteDb(db_file=str(path)), instructions="Be brief.", **settings)()[0])
    row, table = finding("lost-fact", path), statelab.growth(path)
    assert "“ORD-9001” was no longer in the request" in row.why
    assert "inferred from the provider's count" in row.why
    assert "num_history_runs, agent.num_history_messages = 6, None" in row.fix_code
    assert table["sent_tokens"].tolist() == table["provider_input_tokens"].tolist()


def test_a_trim_of_the_request_in_checkpoints():
    agent, model = langchain(
        None, lambda: [sending(lambda all_: all_[-4:])], system_prompt="Be kind. " * 40
    )()
    talk(agent, *TEXTS)
    fix = Fix("lost-fact", agent)
    assert "at turn 3, a trim or a window" in fix.why and "the newest 4 messages" in fix.why
    agent = fix.run(agent=langchain()()[0], model=model, tools=[])["agent"]
    talk(agent, *TEXTS)
    assert codes(agent) == []


def stored(usage, seed=0, answer="I do not know."):
    """A thread of 20 uneven turns. `usage` is given the tokens of each stored message."""
    builder, ids, sizes = RunBuilder("db", Contents(states=True), "agno"), [], []
    builder.start_thread("1")
    choose = random.Random(seed).randint
    texts = [TEXTS[0], *(f"{text} " * choose(5, 40) for text in FILLER[:18]), TEXTS[-1]]
    for turn, text in enumerate(texts):
        question = said("user", text)
        reply = said("assistant", answer if text == TEXTS[-1] else f"Noted {turn}. " * choose(5, 20))
        builder.start_invocation(checkpointed=True)
        builder.add_state(ids, {})
        *request, reply_id = ids = [*ids, builder.message_id(question), builder.message_id(reply)]
        sizes += [message_tokens(question), message_tokens(reply)]
        builder.add_call(request, reply_id=reply_id, usage=usage(sizes[:-1]))
    return builder.run()


def within(sizes, budget):
    return next(sizes[at:] for at in range(len(sizes)) if sum(sizes[at:]) <= budget)


@pytest.mark.parametrize(("overhead", "rate"), [(0, 1), (3000, 1.27), (150, 0.93)])
@pytest.mark.parametrize(
    "window", [lambda s: s[-1:], lambda s: s[-7:], lambda s: s[-10:], lambda s: within(s, 1200)]
)
def test_a_window_with_a_hidden_prompt_and_another_tokenizer(window, overhead, rate):
    sent = []

    def usage(sizes):
        sent.append(sum(window(sizes)))
        return Usage(overhead + round(rate * sent[-1]), overhead)

    run = stored(usage)
    assert codes(run) == ["lost-fact"]
    assert [step.call.tokens for step in run.threads[0].steps] == pytest.approx(sent, rel=0.15)


@pytest.mark.parametrize(
    "usage",
    [
        lambda sizes: Usage(sum(sizes) + 2000),
        lambda sizes: Usage(int(0.6 * sum(sizes))),  # another tokenizer
        lambda sizes: Usage(sum(sizes), sum(sizes[:-1])),  # cached tokens
        lambda sizes: Usage(sizes[-1], 2000 + sum(sizes[:-1])),  # the same, left out of the input
        lambda sizes: None,
    ],
)
def test_a_whole_history(usage):
    table = statelab.diagnose(stored(usage))
    assert table.empty and "newest messages" not in table.attrs["examined"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (lambda sizes: Usage(min(sum(sizes), 2048)), ["truncated-request"]),
        (lambda sizes: Usage(sum(within(sizes, 4096))), []),  # a server that drops whole messages
        (lambda sizes: Usage(sum(sizes) + 3000 * (len(sizes) < 20)), []),  # a prompt that was shortened
        (
            lambda sizes: Usage(
                sum(sizes) + random.Random(len(sizes)).randint(0, 4000) + 1500 * (len(sizes) < 2)
            ),
            [],
        ),
        (lambda sizes: Usage(sum(sizes[:-4]) // 2 + sum(sizes[-4:]) - 900 * (len(sizes) > 20)), []),
        (lambda sizes: Usage(10), []),
    ],
)
def test_counts_that_fit_no_window(usage, expected, seed):
    run = stored(usage, seed)
    assert codes(run) == expected
    assert UNJUDGED in statelab.diagnose(run).attrs["examined"]


def test_what_was_sent_is_unknown_if_no_window_fits():
    sent = statelab.growth(stored(lambda sizes: Usage(min(sum(sizes), 2048))))["sent_tokens"]
    assert sent.iloc[0] == message_tokens(said("user", TEXTS[0])) and sent.isna().iloc[-1]


def test_a_reply_that_has_the_value_was_sent_it():
    assert codes(stored(lambda sizes: Usage(sum(sizes[-7:])), answer="It is ORD-9001.")) == []


@pytest.mark.parametrize(("provider", "whole"), [("Anthropic", 1500), ("OpenAI", 1000)])
def test_agno_counts_anthropics_cache_apart(provider, whole):
    metrics = {"input_tokens": 1000, "cache_read_tokens": 300, "cache_write_tokens": 200}
    messages = [said("user", "Hi."), said("assistant", "Hello.") | {"metrics": metrics}]
    run = {"run_id": "r", "agent_id": "a", "model_provider": provider, "messages": messages}
    [invocation] = load_run({"session_id": "1", "runs": [run]}).invocations()
    assert invocation.calls[0].usage == Usage(whole, 300)
    assert statelab.load({"session_id": "1", "runs": [run]})[0].usage == {1: Usage(whole, 300)}
