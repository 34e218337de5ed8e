"""compare(), in Python and on the command line."""

import json
import re
from functools import partial
from math import ceil, floor

import duckdb
import joblib
import pytest
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_core.language_models import FakeListChatModel, SimpleChatModel
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI
from replayed import called, chat

import statelab
from statelab import StatelabError
from statelab.cli import main
from statelab.views.tables import tradeoffs

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


def test_locomo_matches_the_reference_figures(public):
    conversations = statelab.load(public("locomo/locomo10.json"))
    assert sum(each.skipped.get("question with unusable evidence", 0) for each in conversations) == 13
    specs = ["full", "last:20", "last:50", "last:100", "last:200"]
    assert statelab.compare(conversations, specs, tokenizer="chars4")["kept"].tolist() == [
        1527,
        34,  # each is one more than the plain window keeps, because of the message that opens its turn
        107,
        227,
        447,
    ]
    [row] = statelab.compare(conversations[:5], "retrieve:2000", tokenizer="chars4").itertuples()
    assert row.kept >= 0.75 * row.probes


def test_a_small_case_by_hand():
    messages = [{"role": "system", "content": "s" * 8}, *chat("a" * 4, "b" * 8, "c" * 12, "d", "e" * 4, "f")]
    table = statelab.compare(messages, ["full", "last:1"], tokenizer="chars4", price=1e6, cache_discount=0.5)
    columns = ["tokens_sent", "tokens_peak", "tokens_cached", "cost", "cost_cached"]
    assert table[columns].to_numpy().tolist() == [
        [3 + 8 + 10, 10, 3 + 8, 21, 15.5],
        [3 + 5 + 3, 5, 2 + 2, 11, 9],
    ]


def test_without_tools_or_labels_it_mines_mentions_and_says_so(home):
    messages = chat(
        "I met Oriol on plot 114.", "Good.", "Rain.", "Yes.", "Did Oriol call?", "About plot 114? No."
    )
    table = statelab.compare(messages, ["full", "last:1"], name="plot")
    assert table[["probes", "kept"]].to_numpy().tolist() == [[2, 2], [2, 0]]
    assert table["measured"][0] == "names, numbers and ids that come up again later"
    lost = statelab.lost("plot")[["strategy", "turn", "message", "fact"]].to_numpy().tolist()
    assert lost == [["last:1", 3, 6, "Oriol"], ["last:1", 3, 6, "114"]]
    with duckdb.connect(home / "runs.duckdb") as db:
        assert db.execute("select kept from comparisons order by strategy").fetchall() == [(2,), (0,)]
    statelab.compare(messages, "full", name="plot")
    assert statelab.lost("plot").empty


def test_each_form_of_a_users_function():
    def newest(history, n=99):
        return history[-n:]

    def vandal(history):
        for message in history:
            message["content"] = "x"
            message.get("tool_calls", []).clear()
        return history

    def asked(history, query):
        return [{"role": "user", "content": query}]

    def counting(history, memo, tools):
        assert history.tokens(-1) == tools.count(history[-1]["content"])
        return [] + (history + []), {"calls": memo.get("calls", 0) + 1}, memo.get("calls", 0)  # noqa: RUF005

    specs = ["full", vandal, "full", newest, partial(newest, n=1), asked, counting]
    table = statelab.compare("short-ticket", specs).set_index("strategy")
    assert table.loc["full"].equals(table.loc["full (2)"].rename("full"))
    assert (table["invalid"]["newest"], table["invalid"]["newest (2)"]) == (0, 3)
    assert table["tokens_overhead"]["counting"] == sum(range(table["calls"]["full"]))
    assert table["tokens_cached"]["counting"] == table["tokens_cached"]["full"]


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ("trim", "no strategy 'trim'"),
        ("trim:0", "whole number of tokens"),
        ("last:ten", "whole number of messages"),
        ("missing.py:f", "does not exist"),
        (7, "no strategy 7"),
        ([], "at least one"),
        (lambda: [], "must take"),
        (lambda history: None, "must return a list of messages"),
        (lambda history: ["text"], "not a message"),
        (lambda history: history[99], "history of 1 messages, raised IndexError"),
        (lambda history, memo, tools: (history[:], {"seen": {1}}, 0), "not plain JSON"),
    ],
)
def test_a_bad_strategy_is_explained(spec, says):
    with pytest.raises(StatelabError, match=says):
        statelab.compare("short-ticket", spec)


@pytest.fixture
def paid():
    """A model that is not the offline one by name, and the count of its calls."""
    provider = statelab.endpoint(record="provider")
    model = ChatOpenAI(model="dear", base_url=provider.base_url, api_key=provider.api_key)
    return model, lambda: len(statelab.requests("provider"))


@pytest.mark.parametrize("spec", ["summary:1000", "langchain-summary:3000"])
def test_paid_summaries_need_a_go_ahead_and_are_cached(paid, spec):
    model, calls = paid
    with pytest.raises(StatelabError, match=r"about \d+ calls.*max_calls=(\d+)") as refusal:
        statelab.compare("ticket-es", spec, summarizer=model, max_calls=0)
    assert calls() == 0
    first = statelab.compare("ticket-es", spec, summarizer=model, max_calls=100)
    assert f"about {(made := calls())} calls" in str(refusal.value)
    assert statelab.compare("ticket-es", spec, summarizer=model, max_calls=0).equals(first)
    assert calls() == made
    assert first["tokens_overhead"].item() > 0


def test_spending_stops_at_the_limit_even_if_the_estimate_was_low():
    wordy = FakeListChatModel(responses=[f"{n} " + "word " * 400 for n in range(99)])
    with pytest.raises(StatelabError, match="Stopped after the 4 model calls"):
        statelab.compare(chat(*["so it is " * 8] * 150), "summary:300", summarizer=wordy, max_calls=4)
    assert wordy.i == 4


def test_asking_the_probes(paid):
    conversation = {
        "messages": chat("My locker is 114.", "Noted.", "Rain.", "Yes.", "Remind me.", "114."),
        "probes": [{"question": "What is my locker?", "turn": 3, "words": ["locker", "114"]}],
    }
    table = statelab.compare(conversation, ["full", "last:1"], ask=paid[0])
    assert table[["asked", "correct"]].to_numpy().tolist() == [[1, 1], [1, 0]]
    assert paid[1]() == 2


def test_the_best_tradeoffs_are_usable_and_unbeaten():
    def unasked(history):
        return statelab.apply("ledger:500", history)[0][:1]

    table = statelab.compare(
        "long-ticket", ["full", "trim:500", "ledger:500", "trim:4000", lambda h: [], unasked]
    )
    assert tradeoffs(table, cached=False).query("best")["strategy"].tolist() == [
        "full",
        "trim:500",
        "ledger:500",
    ]
    assert table["kept"].iloc[-1] > table["kept"][1]  # it would have been ringed, but it drops the question
    assert "ledger:500 keeps" in statelab.plot_tradeoff(table).alt


def test_the_command_prints_only_json(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def noisy(history):\n    print('hello')\n    return history[-1:]\n")
    spec = f"{tmp_path / 'mine.py'}:noisy"
    arguments = [
        "compare",
        "short-ticket",
        "ticket-es",
        "-s",
        "full",
        "-s",
        spec,
        "--tokenizer",
        "chars4",
        "--json",
    ]
    assert main([*arguments, "--plot", str(tmp_path / "plot.png")]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["strategy"], row["probes"]) for row in rows] == [("full", 10), (spec, 10)]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert main([*arguments, "--lost"]) == 0
    assert (
        sum(loss["kind"] != "rule" for loss in json.loads(capsys.readouterr().out))
        == 10 - rows[1]["kept"]
        > 0
    )


def test_the_commands_table_and_errors(capsys):
    assert main(["compare", "short-ticket"]) == 0
    assert "ledger:2000" in capsys.readouterr().out
    for arguments in (
        ["nowhere.json"],
        ["short-ticket", "-s", "best"],
        ["short-ticket", "--cache-discount", "90"],
    ):
        assert main(["compare", *arguments]) == 1
        out, error = capsys.readouterr()
        assert (out, error.count("\n")) == ("", 1)


def test_it_asks_about_an_ordinary_transcript_within_the_limit(paid):
    talk = [
        m
        for n in range(9)
        for m in (*chat(f"Order ORD-{n}00.", "Noted.", "Go."), *called("Ok.", id=f"ORD-{n}00"))
    ]
    table = statelab.compare(talk, "last:1", ask=paid[0], max_calls=7)
    assert (table["asked"].item(), paid[1]()) == (3, 4)  # last:1 sends the same for all three
    assert all(
        'look({"id": "____"})' in sent[-1]["content"] for sent in statelab.requests("provider")["messages"]
    )
    assert statelab.compare(talk, "last:1", ask=paid[0], max_calls=7).equals(table)
    assert paid[1]() == 4


def test_an_answer_is_right_only_with_the_real_value():
    class Quoting(SimpleChatModel):
        _llm_type = "quoting"

        def _call(self, messages, *args, **kwargs):
            return " ".join(re.findall(r"ORD-\d+", messages[0].text)) or "ORD-1001"

    talk = [*chat("Order ORD-100.", "Noted.", "Go."), *called("Ok.", id="ORD-100")]
    table = statelab.compare(talk, "last:1", ask=Quoting())
    assert table[["asked", "correct", "correct_full"]].iloc[0].tolist() == [1, 0, 1]
    with pytest.warns(UserWarning, match="nothing to ask"):
        statelab.compare(chat("Hi.", "Hello."), "full", ask=Quoting())


def test_with_no_probes_no_share_is_drawn():
    table = statelab.compare(chat("Hi.", "Hello."), ["full", "last:1"])
    assert tradeoffs(table, cached=False)["share"].isna().all()
    assert not tradeoffs(table, cached=False)["best"].any()
    assert statelab.plot_tradeoff(table).axes[0].get_ylabel() == ""


def test_a_row_for_each_conversation_and_an_interval_over_them():
    samples = ["short-ticket", "ticket-es", "long-ticket"]
    whole, each = (statelab.compare(samples, "trim:1000", per_conversation=flag) for flag in (False, True))
    assert each["conversation"].tolist() == samples
    assert each[["kept", "bill"]].sum().tolist() == pytest.approx(
        whole[["kept", "bill"]].iloc[0].tolist(), abs=1e-5
    )
    assert each["kept_low"].isna().all()
    shares = each["kept"] / each["probes"] * whole["probes"].item()
    assert (whole["kept_low"].item(), whole["kept_high"].item()) == (floor(shares.min()), ceil(shares.max()))


def test_memo_tokens_is_the_largest_memo():
    def hoarding(history, memo, tools):
        return history[:], {"a": "x" * (392 if len(history) == 3 else 1)}, 0

    assert statelab.compare(chat(*"abcdef"), ["full", hoarding], tokenizer="chars4")[
        "memo_tokens"
    ].tolist() == [0, 101]


def test_langchains_middleware_and_messages_are_strategies():
    @wrap_model_call
    async def newest(request, handler):
        return await handler(request.override(messages=request.messages[-1:]))

    def converted(history):
        return convert_to_messages(history[-1:])

    given = [
        *("langchain-clear:1500", ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1500)])),
        *("langchain-summary:3000", SummarizationMiddleware(statelab.chat_model(), trigger=("tokens", 3000))),
        *("summary:600", statelab.middleware("summary:600")),
        *(converted, newest),
    ]
    rows = (
        statelab.compare("ticket-es", given, max_calls=0)[["kept", "tokens_sent", "invalid"]]
        .to_numpy()
        .tolist()
    )
    assert rows[::2] == rows[1::2]
    assert len(set(map(tuple, rows))) == 4


def test_a_middlewares_calls_are_counted_and_limited(paid):
    summarizing = SummarizationMiddleware(paid[0], trigger=("tokens", 500), keep=("messages", 2))
    with pytest.raises(StatelabError, match="Stopped after the 2 model calls"):
        statelab.compare("ticket-es", summarizing, max_calls=2)
    assert paid[1]() == 2
    overhead = statelab.compare("ticket-es", summarizing, max_calls=99)["tokens_overhead"].item()
    assert (
        overhead
        == statelab.sql("select tokens + reply_tokens as n from calls order by started_at")["n"][2:].sum()
    )


def test_the_baseline_is_a_gate(tmp_path, capsys):
    mine, baseline = tmp_path / "mine.py", tmp_path / "baseline.json"
    arguments = ["compare", "short-ticket", "-s", f"{mine}:choose"]

    def gate(code, *more):
        mine.write_text(f"def choose(history):\n    return {code}\n")
        return main([*arguments, *more]), capsys.readouterr()

    baseline.write_text(gate("history", "--json")[1].out, encoding="utf-16")  # as PowerShell's > writes it
    for code, status, says in [
        ("history", 0, ""),
        ("history[-1:]", 1, "kept was 4"),
        ("history * 2", 1, "bill was"),
    ]:
        got, printed = gate(code, "--baseline", str(baseline))
        assert (got, says in printed.err) == (status, True)
        assert max(len(line) for line in printed.out.splitlines() if "mine.py" not in line) < 80
    arguments[1] = "ticket-es"
    assert "other conversations" in gate("history", "--baseline", str(baseline))[1].err
    baseline.write_text("{")
    assert "not a JSON list" in gate("history", "--baseline", str(baseline))[1].err


SPREAD = ["short-ticket", "ticket-es"], ["full", "summary:300", lambda history: history[-3:]]


def test_jobs_give_the_same_result():
    assert statelab.compare(*SPREAD, jobs=2).equals(statelab.compare(*SPREAD))


def test_jobs_work_for_a_user_whose_temporary_folder_has_an_accent(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "JOBLIB_TEMP_FOLDER", str(tmp_path / "Zoë")
    )  # on Linux, joblib prefers /dev/shm to TMPDIR
    assert statelab.compare(SPREAD[0], "full", jobs=2)["strategy"].tolist() == ["full"]


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        assert statelab.compare(*SPREAD, jobs=-1).equals(statelab.compare(*SPREAD))
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
