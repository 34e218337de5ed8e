"""report(): what its page says, and what it must never do."""

import json
import os
import random
import re
import sqlite3
import stat
from html import unescape
from pathlib import Path

import pytest
from markupsafe import escape

import statelab
from statelab import StatelabError
from statelab.cli import main
from statelab.conversation import Conversation, Usage
from statelab.readers.load import SkippedWarning, load_run
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Gap
from statelab.strategies.messages import tool_call
from statelab.views.report import page as page_module
from statelab.views.report import recommendation, requests, trials
from statelab.views.report.spending import FRESH, OUTPUT, READS, WRITES, Part, spending_of
from statelab.views.report.text import dollars, percent

HOSTILE = "<img id=hostile src=x onerror=\"document.title='ran'\"></pre></title><script>document.title='ran'</script>"
WORDS = "the parcel came late and its box was torn but nothing inside it seems to be broken".split()  # noqa: SIM905


def say(role, text):
    return {"role": role, "content": text}


def filler(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words)) + "."


def exchange(number, tool, arguments, result):
    call = tool_call(f"c{number}", tool, json.dumps(arguments))
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


def reading(calls=60, back=1, words=400):
    """An agent that reads file after file. Each name comes from the result `back` calls earlier."""
    messages = [say("system", "You fix bugs."), say("user", "Find the bug. Never delete a file.")]
    for n in range(calls):
        result = f"{filler(n, words)}\nNext look in src/part_{n + back}.py and {filler(-n, 60)}"
        messages += exchange(n, "read", {"path": f"src/part_{n}.py"}, result)
    return [*messages, say("assistant", "Found it.")]


def chat(turns, words=8):
    return [say(role, filler(f"{role}{n}", words)) for n in range(turns) for role in ("user", "assistant")]


def sent_by(choose, messages, framework=None, **details):
    """A run with real requests: what `choose` makes of the messages before each reply."""
    builder = RunBuilder("mine", Contents(requests=True), framework)
    builder.start_thread("1")
    known = {id(message): builder.message_id(message) for message in messages}
    for at, message in enumerate(messages):
        if message["role"] == "user":
            builder.start_invocation()
        elif message["role"] == "assistant":
            ids = [known.get(id(each)) or builder.message_id(each) for each in choose(messages[:at])]
            builder.add_call(ids, reply_id=builder.message_id(message), **details)
    return builder.run()


FORGETFUL = [
    say("user", "My order is ORD-9001."),
    say("assistant", "Noted."),
    *chat(4),
    say("user", "Please refund it."),
    *exchange(1, "refund", {"order_id": "ORD-9001"}, "Done."),
    say("assistant", "Refunded."),
]


def last_turn(messages):
    return messages[max(at for at, message in enumerate(messages) if message["role"] == "user") :]


def applying(strategy):
    memos = [None]

    def choose(history):
        request, memos[0] = statelab.apply(strategy, history, memos[0])
        return request

    return choose


@pytest.fixture
def page(tmp_path, monkeypatch):
    """The report's HTML, without the figures, which take most of the time."""
    monkeypatch.setattr(page_module, "figures", lambda run: [])
    return lambda source, **options: statelab.report(source, tmp_path / "r.html", **options).read_text(
        "utf-8"
    )


def text(html, section=None):
    if section:
        html = re.search(rf'<section id="{section}".*?</section>', html, re.S)[0]
    return " ".join(
        unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?(a|b|bdi|code|mark)\b[^>]*>", "", html))).split()
    )


def assert_links_work(html):
    assert set(re.findall(r'href="([^"]*)"', html)) <= {
        f"#{id_}" for id_ in re.findall(r' id="([^"]*)"', html)
    }


def last_code(html):
    return unescape(re.findall(r'<pre class="code"[^>]*>(.*?)</pre>', html, re.S)[-1])


def verdicts(html):
    rows = re.findall(r"<tr[^>]*><td><code>(.*?)</code>.*?<td>([^<]*)</td></tr>", html, re.S)
    return {name: unescape(verdict) for name, verdict in rows}


# What went wrong


def test_it_opens_with_the_lost_fact_and_links_to_where_it_was_said_and_lost(page):
    html = page(sent_by(last_turn, FORGETFUL))
    assert "Lost fact" in text(html, "answer") and "ORD-9001" in text(html, "answer")
    assert '<a href="#call-1-1">Turn 1</a> · user' in html and "My order is <mark>ORD-9001</mark>." in html
    assert "At turn 2, the client left it out" in html and 'was in <a href="#call-1-2">turn 2</a>' in html
    assert "Removed: 1 message, 8 tokens. Why: the client left it out of the request." in text(
        html, "requests"
    )
    assert_links_work(html)


def test_a_removal_after_a_turns_last_call_has_the_same_turn_in_the_finding_and_its_evidence(page):
    from langchain.agents import create_agent
    from langchain.agents.middleware import after_model
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.messages import RemoveMessage
    from langgraph.checkpoint.memory import InMemorySaver

    @after_model
    def prune(state, runtime):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-2]]}

    model, saver = FakeListChatModel(responses=[f"Noted ({n})." for n in "abcd"]), InMemorySaver()
    agent = create_agent(model, middleware=[prune], checkpointer=saver)
    for said in ["My order is ORD-9001.", filler(1, 9), filler(2, 9), "What is my order?"]:
        agent.invoke({"messages": said}, {"configurable": {"thread_id": "1"}})
    findings, cause = (
        text(page(saver), "findings"),
        "turn 2, the node prune.after_model removed it from the state.",
    )
    assert f"at {cause}" in findings and f"At {cause} The first request without it was in turn 3." in findings


def test_it_shows_each_findings_advice_and_the_message_that_it_is_about(page):
    messages = [say("user", "Hello."), exchange(1, "track", {"parcel": "PK-2041"}, "")[0], *chat(1)]
    html, [finding] = page(messages), statelab.diagnose(messages).itertuples()
    assert 'assistant track({"parcel": "PK-2041"})' in text(html, "findings")
    assert finding.fix.replace("`", "") in text(html, "findings") and str(escape(finding.fix_code)) in html
    assert "Fix the requests first" in text(html, "answer")


def test_of_results_that_begin_alike_the_evidence_is_the_one_that_the_finding_is_about(page):
    opening = filler(0, 12)
    messages = [
        say("user", "Look."),
        *exchange(1, "read", {}, f"{opening} Small."),
        *chat(2)[1:],
        say("user", "More."),
    ]
    messages += [*exchange(2, "read", {}, f"{opening} Large. {filler(1, 2000)}"), *chat(5, words=4)[1:]]
    findings = text(page(messages), "findings")
    assert f"Turn 3 · tool result {opening} Large." in findings and "Small." not in findings


def test_no_findings_comes_with_what_was_not_examined(page):
    answer = text(page(chat(3)), "answer")
    assert (
        "No error or warning in what could be examined" in answer and "Not examined: real requests" in answer
    )


def test_it_says_what_was_not_read(page):
    with pytest.warns(SkippedWarning):
        html = page([say("system", ""), *chat(1), {"type": "item_reference", "id": "a"}, *chat(1)])
    assert "Not read from the source: item reference (1)." in text(html, "findings")


def test_a_checkpoint_file_that_was_never_recorded_names_the_lost_fact(tmp_path, home, capsys):
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel
    from langgraph.checkpoint.sqlite import SqliteSaver

    source, out = tmp_path / "checkpoints.sqlite", tmp_path / "out.html"
    summarizer = FakeListChatModel(responses=["The customer has a damaged parcel."])
    middleware = SummarizationMiddleware(summarizer, trigger=("messages", 8), keep=("messages", 2))
    connection = sqlite3.connect(source, check_same_thread=False)
    agent = create_agent(
        FakeListChatModel(responses=[f"Noted ({n})." for n in "abcdefghij"]),
        middleware=[middleware],
        checkpointer=SqliteSaver(connection),
    )
    for said in ["My order is ORD-9001.", *(filler(n, 12) for n in range(6)), "What is my order?"]:
        agent.invoke({"messages": said}, {"configurable": {"thread_id": "t1"}})
    connection.close()
    before = source.read_bytes()

    assert main(["report", str(source), "--out", str(out)]) == 0
    html = out.read_text("utf-8")
    assert capsys.readouterr().out == f"{out}\n"
    assert "Lost fact" in text(html, "answer") and "ORD-9001" in text(html, "answer")
    assert "What it cost At least $" in text(html, "answer")  # the summarizer's calls are not in the file
    assert "replaced it with a summary" in text(html, "findings")
    assert html.count("<picture>") >= 2 and str(tmp_path) not in html
    assert source.read_bytes() == before and not home.exists()
    assert_links_work(html)


# What it cost


def test_the_providers_usage_is_priced_and_the_cache_serves_the_oldest_messages():
    messages = reading(3, words=2000)
    whole = [call.tokens for call in load_run(messages).threads[0].invocations[0].calls]
    usage = {at: Usage(whole[n], whole[n - 1] if n else 0, 100) for n, at in enumerate((2, 4, 6, 8))}
    spent = spending_of(load_run(Conversation("c", messages, model="gpt-4o", usage=usage)), None)
    cached = sum(whole[:3])
    assert {kind: each.tokens for kind, each in spent.kinds.items()} == {
        FRESH: whole[3],
        WRITES: 0,
        READS: cached,
        OUTPUT: 400,
    }
    assert spent.total == pytest.approx((2.5 * whole[3] + 1.25 * cached + 10 * 400) / 1e6)
    assert [sent.times for _, _, sent in spent.results] == [3, 2, 1]
    for _, item, sent in spent.results:  # at the full price once, and then from the cache
        assert sent.dollars == pytest.approx(item.tokens * (2.5 + 1.25 * (sent.times - 1)) / 1e6)


@pytest.mark.parametrize("strategy", ["full", "mask:1", "trim:1500", "compact:2000"])
def test_an_estimate_is_the_bill_of_compare_and_its_parts_add_up_to_it(strategy):
    run = sent_by(applying(strategy), messages := reading(12))
    spent, [row] = spending_of(run, None), statelab.compare(messages, strategy).itertuples()
    assert sum(part.dollars for part in spent.parts.values()) == pytest.approx(spent.total)
    calls = list(spent.by_call)
    results = [
        run.items[id_] for call in calls for id_ in run.message_ids(call) if run.items[id_].kind == "tool"
    ]
    assert spent.parts[Part("Tool results", "read")].tokens == sum(item.tokens for item in results)
    assert spent.total == pytest.approx(row.bill, abs=1e-6)


def test_input_that_only_the_provider_saw_is_not_blamed_on_the_messages(page):
    messages = chat(5)
    sizes = [call.tokens for each in load_run(messages).invocations() for call in each.calls]
    usage = {2 * n + 1: Usage(sizes[n] + 9000, 0, 10) for n in range(5)}
    money = text(page(Conversation("c", messages, model="gpt-4o", usage=usage)), "money")
    assert "Input that the source does not show 45,000 $0.11" in money
    assert "From the provider's token counts, at list prices" in money


def test_an_estimate_and_a_guessed_price_say_so(page):
    guessed = text(page(Conversation("c", chat(2), model="my-own-model")), "money")
    assert "An estimate, at typical prices" in guessed and "No price is known for my-own-model" in guessed
    assert "An estimate, at list prices" in text(page(chat(2), model="gpt-4o"), "money")


def compacted_log(path):
    """A Claude Code log with two replies, and between them a summary whose call names no model."""
    entries = []

    def add(kind, **fields):
        parent = entries[-1]["uuid"] if entries else None
        entries.append(
            {"type": kind, "uuid": f"u{len(entries)}", "parentUuid": parent, "sessionId": "s"} | fields
        )

    for n in range(2):
        add("user", message=say("user", filler(n, 9)))
        usage = {"input_tokens": 2000, "output_tokens": 9}
        reply = {"id": f"m{n}", "model": "claude-sonnet-4-5", "usage": usage}
        add("assistant", message=say("assistant", [{"type": "text", "text": f"Done ({n})."}]) | reply)
        if not n:
            add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid="u1")
            add("user", message=say("user", "Summary: a parcel was late."), isCompactSummary=True)
    path.write_text("\n".join(map(json.dumps, entries)))
    return path


def test_a_call_that_names_no_model_is_priced_as_its_threads(page, tmp_path):
    money = text(page(compacted_log(tmp_path / "log.jsonl")), "money")
    assert "at list prices" in money and "For 1 call with no model's name" in money
    assert "typical" not in money.lower() and "does not name" not in money
    mixed = text(page([Conversation("a", chat(1), model="gpt-4o"), Conversation("b", chat(1))]), "money")
    assert "at list and typical prices" in mixed and "does not name the model of some threads" in mixed


def test_calls_are_numbered_as_the_header_counts_them(page, tmp_path):
    html = page(compacted_log(tmp_path / "log.jsonl"))
    assert "· 3 model calls" in text(html) and "calls 1 to 3" in text(html) and "Not shown" not in html
    assert re.findall(r"· call (\d+)", html) == ["1", "2", "3"]
    html = page([*chat(2), say("user", "Hello?")])  # the last request was never sent
    ids = re.findall(r' id="([^"]*)"', html)
    assert "calls 1 to 2" in text(html) and "Not shown" not in html and len(ids) == len(set(ids))


def test_a_cost_that_is_unknown_or_incomplete_is_not_shown_as_a_sum(page):
    answer = text(page([say("user", "Hello?")]), "answer")
    assert "What it cost Unknown" in answer and "$" not in answer
    run = sent_by(list, chat(3))
    run.threads[0].invocations[1].gaps.append(Gap("calls", "The recorder failed."))
    assert "What it cost At least $" in text(page(run), "answer")
    assert [dollars(each) for each in (0.00001, 0.004, 1234.5)] == ["under $0.0001", "$0.0040", "$1,234.50"]
    assert [percent(*each) for each in ((1, 1000), (999, 1000), (0, 0))] == ["<1%", ">99%", "–"]


def test_a_coding_run_costs_what_its_provider_charged(page, public):
    path = public("swe-bench/django__django-14349.traj.json")
    charged = json.loads(path.read_text("utf-8"))["info"]["model_stats"]["instance_cost"]
    assert spending_of(load_run(path), None).total == pytest.approx(charged, rel=0.001)
    money = text(page(path, strategies="full"), "money")
    assert "Tool results of bash" in money and "2,409 tokens, sent 88 times, from call 5 on." in money


# The recommendation


def test_a_long_run_gets_a_strategy_whose_code_works_and_whose_figures_are_those_of_compare(page):
    messages = reading()
    html = page(messages)
    [spec] = re.findall(r"Try (compact:\d+)", text(html, "answer"))
    full, best = statelab.compare(messages, ["full", spec]).itertuples()
    assert f"It would cost {dollars(best.bill)}, which is {1 - best.bill / full.bill:.0%} less" in text(html)
    assert best.bill < 0.85 * full.bill and best.kept == best.probes and verdicts(html)[spec] == "Recommended"
    names = {"messages": messages[:-1]}
    exec(last_code(html), names)
    assert messages[1] in names["request"] and len(names["request"]) < len(messages) / 2


def test_a_score_that_a_crude_strategy_also_gets_is_called_weak_evidence(page):
    easy = text(page(reading(), strategies="compact:8000"), "answer")
    assert "Try compact:8000" in easy and "Of the 59 facts" in easy
    assert "weak evidence: even a strategy that clears every tool result but the last would keep 59." in easy
    hard = text(page(reading(120, back=2, words=100), strategies="last:4"), "answer")
    assert "Use last:4" in hard and "weak" not in hard and "but the last would keep 0." in hard
    assert all("cannot show whether the agent would have acted differently" in each for each in (easy, hard))


def test_a_chat_that_needs_only_its_last_turn_is_weak_evidence_too(page):
    messages = []
    for n in range(40):
        messages.append(say("user", f"{filler(n, 500)} Is ORD-{9000 + n} late?"))
        messages.append(say("assistant", f"ORD-{9000 + n} is late. Look at ORD-{9001 + n} next."))
    answer = text(page(messages, strategies="compact:4000"), "answer")
    assert "weak evidence: even a strategy that sends only the last few messages" in answer


def test_a_function_that_hides_every_result_is_not_recommended_though_it_keeps_every_fact(page):
    def blind(history):
        return [each | {"content": "Hidden."} if each["role"] == "tool" else each for each in history]

    messages = reading()
    messages[1] = say("user", "Read " + ", ".join(f"src/part_{n}.py" for n in range(60)))
    html = page(messages, strategies=blind)
    assert verdicts(html)["blind"] == "Hides results before they are read"
    assert html.count('"Facts kept">100%') == 2 and "blind" not in text(html, "answer")


def test_the_top_card_gives_no_advice_that_competes_with_a_findings_fix(page):
    run = sent_by(last_turn, FORGETFUL)
    [fix] = statelab.diagnose(run).query("code == 'lost-fact'")["fix"]
    answer = text(page(run), "answer")
    assert "Use the fix for the lost fact" in answer and fix.split(". ")[0] in answer
    messages = [*reading(), *chat(4)]
    messages[3]["content"] += filler(1, 30_000)
    answer = text(page(messages, strategies="compact:8000"), "answer")
    assert "Oversized tool result" in answer and "The findings' fixes come first" in answer


def test_the_code_is_for_the_runs_framework(page):
    messages = reading()
    for framework, code in {
        "langgraph": "middleware=[statelab.middleware('compact:",
        "agno": "not the one that was simulated",
    }.items():
        assert code in text(page(sent_by(list, messages, framework), strategies="compact:8000"), "strategies")


def test_the_code_that_sends_the_whole_history_clears_an_agno_agents_lost_fact():
    from agno.agent import Agent
    from agno.db.in_memory import InMemoryDb
    from diagnosed import agno_model

    def lost(name, code=""):
        settings = {
            "add_history_to_context": True,
            "num_history_runs": 1,
            "session_id": "1",
            "telemetry": False,
        }
        exec(code, names := {"agent": Agent(model=agno_model(), db=InMemoryDb(), **settings)})
        agent = statelab.record(names["agent"], name=name)
        for said in ["My order is ORD-9001.", filler(1, 9), filler(2, 9), "What is my order?"]:
            agent.run(said)
        return "lost-fact" in set(statelab.diagnose(name)["code"])

    assert lost("before") and not lost("after", recommendation._TO_SEND_ALL["agno"].code)


def test_a_fault_is_never_followed_by_advice_to_change_nothing_at_all(page):
    messages = [say("user", "Look."), *exchange(1, "read", {}, filler(1, 900)), *chat(4)[1:]]
    answer = text(page(messages, strategies="full"), "answer")
    assert "Oversized tool result" in answer and "Change nothing but what the findings say" in answer


def test_an_overflow_comes_before_any_saving(page):
    run = sent_by(list, reading())
    refused = run.threads[0].invocations[-1].calls[-1]
    refused.reply_id, refused.error = (
        None,
        "Error code: 400 - This model's maximum context length is 30000 tokens.",
    )
    html = page(run, strategies="compact:8000")
    assert "Fix the overflow first" in text(html, "answer") and "Left out: 1 call that failed." in html


def test_a_short_chat_should_change_nothing(page):
    assert "Change nothing in what is sent" in text(page(chat(10)), "answer")


def test_a_saving_is_not_recommended_on_too_few_facts(page):
    answer = text(page(chat(60, words=300)), "answer")
    assert "Too little evidence to recommend a strategy" in answer and "reuse only 0 earlier facts" in answer


def test_a_cheap_strategy_is_not_recommended_if_it_is_unsafe(page):
    def orphans(history):
        return [history[0], *history[2:][-1:]]

    def no_task(history):
        return [say("user", "Go on."), *history[1:][-2:]]

    html = page(reading(back=25), strategies=[orphans, no_task, "trim:1000"])
    assert verdicts(html) == {
        "full": "Sends everything",
        "orphans": "Some of its requests would be refused",
        "no_task": "Drops or cuts the user's message",
        "trim:1000": "Loses too many facts",
    }
    assert "Change nothing in what is sent" in text(html, "answer")
    assert verdicts(page(reading(), strategies="mask:1"))["mask:1"] == "This test overrates it"


def test_an_agent_that_already_shortens_well_should_change_nothing(page):
    run = sent_by(applying("compact:8000"), reading())
    assert "Change nothing in what is sent The agent already shortens" in text(page(run), "answer")


@pytest.mark.parametrize("share", [0.1, 0.75])
def test_it_never_says_to_change_nothing_if_the_provider_counted_less_than_was_examined(page, share):
    messages = chat(6, words=20)
    sizes = [call.tokens for each in load_run(messages).invocations() for call in each.calls]
    usage = {2 * n + 1: Usage(sizes[n] if n < 5 else int(share * sizes[n]), 0, 10) for n in range(6)}
    html = page([Conversation("a", chat(2)), Conversation("b", messages, model="gpt-4o", usage=usage)])
    answer = text(html, "answer")
    assert "Find out what the model was really sent" in answer and "no lost fact" not in answer
    assert f"at worst {usage[11].input} of {sizes[5]}." in answer and "not sent" in text(html, "money")


def test_an_image_that_the_provider_counted_as_small_is_not_taken_for_a_cut():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    messages = [say("user", [{"type": "text", "text": "Look."}, image]), say("assistant", "A box.")]
    spent = spending_of(run := sent_by(list, messages, usage=Usage(20, 0, 3)), None)
    assert run.threads[0].invocations[0].calls[0].tokens > 40 and not spent.undercounts


def test_a_window_that_defeats_the_cache_gives_way_to_the_whole_history_unless_that_is_too_long(
    page, monkeypatch
):
    run = sent_by(lambda history: history[-21:], chat(24, words=200))
    assert "Send the whole history" in text(page(run, strategies="full"), "answer")
    monkeypatch.setattr(recommendation, "_LONGEST_WHOLE", 5000)
    assert "Change nothing" in text(page(run, strategies="full"), "answer")


def test_a_strategy_that_would_call_a_real_model_is_refused(page):
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel

    model = FakeListChatModel(responses=["One.", "Two."])
    with pytest.raises(StatelabError, match="A report calls no model"):
        page(
            chat(8),
            strategies=[SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 1))],
        )
    assert model.i == 0


def test_it_saves_no_comparison(page, home):
    page(chat(3))
    assert not home.exists()
    statelab.compare(FORGETFUL, "last:2")
    before = statelab.sql("FROM comparisons")
    page(FORGETFUL)
    assert statelab.sql("FROM comparisons").equals(before) and "ORD-9001" in set(statelab.lost()["fact"])


# The file


def hostile():
    messages = [
        say("user", f"{HOSTILE} {{{{ 7 * 7 }}}} \ud800 \x00 {'W' * 400}"),
        *exchange(1, HOSTILE, {"q": HOSTILE}, f"{HOSTILE} {filler(1, 900)}"),
        *chat(4)[1:],
        exchange(2, HOSTILE, {}, "")[0],
        *chat(1),
    ]
    return [Conversation(f"{HOSTILE}{'W' * 200}{n}", messages, model=HOSTILE) for n in range(2)]


def test_a_users_text_stays_text(page):
    run = load_run(hostile())
    run.name = HOSTILE
    html = page(run)
    assert not re.search("<img id|<script|\0", html) and html.count("</title>") == 1
    assert HOSTILE in text(html, "requests") and "{{ 7 * 7 }}" in html and "default-src 'none'" in html
    assert_links_work(html)


def test_secrets_and_this_machines_paths_are_left_out(page, tmp_path, monkeypatch):
    key, password = "sk-" + "a1B2" * 10, "hunter2-Xy77-qq"
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    messages = [
        say(
            "user", f"Try {password} on {tmp_path / 'notes.txt'}"
        ),  # only a later message says that it is a secret
        *exchange(
            1, "env", {}, f"{'x ' * 15}{password} {filler(1, 900)} {key}"
        ),  # a quote would cut it in two
        *chat(12)[1:],
        say("user", f"It is DB_PASSWORD={password}"),
        say("assistant", "Thanks."),
    ]
    (source := tmp_path / "chat.json").write_text(json.dumps({"id": key, "messages": messages}))
    (script := tmp_path / "mine.py").write_text("def choose(history):\n    return history\n")
    html = page(source, strategies=f"{script}:choose")
    assert "hunter2" not in html and "a1B2" not in html and str(tmp_path) not in html
    assert f"Try [redacted] on ~{os.sep}notes.txt" in html and "mine.py:choose" in verdicts(html)


def test_the_file_is_private_and_replaces_only_a_web_page(page, tmp_path):
    (source := tmp_path / "chat.html").write_text(saved := json.dumps(chat(2)))
    (other := tmp_path / "checkpoints.sqlite").write_text(saved)
    os.link(source, same := tmp_path / "same.html")
    refused = {
        source: "the source itself",
        same: "the source itself",
        other: "not a web page",
        tmp_path: "a folder",
    }
    for path, problem in {**refused, other / "r.html": "Cannot write", None: "must be a file's name"}.items():
        with pytest.raises(StatelabError, match=problem):
            statelab.report(source, path)
    assert source.read_text() == other.read_text() == saved
    for _ in range(2):
        assert statelab.report(source, out := tmp_path / "new" / "page") == out
    assert os.name == "nt" or stat.S_IMODE(out.stat().st_mode) == 0o600


def test_the_command_takes_its_options_and_explains_bad_ones(page, tmp_path, capsys):
    rows = "conversation_id,role,content\na,user,Adiós\na,assistant,Sí\nb,user,Other\nb,assistant,Yes\n"
    (source := tmp_path / "chats.csv").write_bytes(rows.encode("cp1252"))
    command = ["report", str(source), "--out", str(out := tmp_path / "r.html"), "--encoding", "cp1252"]
    for bad, problem in {"-s": "no strategy", "--model": "no model", "--thread": "'zzz'"}.items():
        assert main([*command, bad, "zzz"]) == 1 and problem in capsys.readouterr().err and not out.exists()
    assert main([*command, "--thread", "a", "-s", "last:1", "--model", "gpt-4o"]) == 0
    html = out.read_text("utf-8")
    assert "Adiós" in html and "Other" not in html and list(verdicts(html)) == ["full", "last:1"]


def test_300_turns_with_huge_results_and_images_make_a_small_page_that_says_what_it_cut(page, monkeypatch):
    monkeypatch.setattr(trials, "MOST_CALLS", 40)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 5000}}
    messages = []
    for n in range(300):
        messages.append(say("user", [{"type": "text", "text": f"Look at {n}. " + '"<>" ' * 700}, image]))
        messages += [
            *exchange(n, "read", {}, f"{n} " + "'&' " * 2000),
            say("assistant", f"{n} " + "'&' " * 900),
        ]
    html = page(sent_by(list, messages), strategies="trim:9000")
    assert len(html.encode()) < 3_000_000 and "QUJD" not in html
    assert html.count('<details class="call">') == 600 and "more characters left out]" in html
    assert "[image, not shown]" in html and "a sample, to save time: 40 model calls" in text(
        html, "strategies"
    )


def test_the_calls_of_a_finding_are_shown_when_others_are_not(page, monkeypatch):
    monkeypatch.setattr(requests, "MOST_CALLS", 8)
    html = page(sent_by(last_turn, [*chat(20, words=5), *FORGETFUL, *chat(20, words=6)]))
    assert html.count('<details class="call">') == 8 and '<a href="#call-1-21">Turn 21</a>' in html
    assert "Not shown, to keep the page small: 17 calls." in html
    assert_links_work(html)


def test_of_hundreds_of_threads_it_shows_those_with_findings_and_counts_all(page, monkeypatch):
    monkeypatch.setattr(trials, "MOST_CALLS", 40)
    threads = [Conversation(f"t{n}", chat(2)) for n in range(300)]
    threads[250] = Conversation("broken", [say("user", "Hi."), exchange(1, "track", {}, "")[0], *chat(1)])
    html = page(threads)
    assert "300 threads · 600 turns · 600 model calls" in text(html) and len(html) < 60_000
    assert text(html, "threads").count("285 more threads. Thread Turns Findings Cost broken 2 1 ") == 1
    assert_links_work(html)


@pytest.mark.slow
def test_in_a_browser_it_fetches_nothing_runs_nothing_and_fits_a_phone(tmp_path, chromium):
    from lab import browser_page

    url, fetched = statelab.report(hostile(), tmp_path / "report.html").as_uri(), []
    with browser_page(chromium) as page:
        page.route(url, lambda route: route.continue_())
        page.on("request", lambda request: fetched.append(request.url))
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(url)
        link = page.locator("#findings a").first
        link.click()
        assert page.locator(link.get_attribute("href")).is_visible()  # the link opens the call
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [660, 660]
        assert page.title().endswith("statelab report") and not page.locator("#hostile, script").count()
    assert [each for each in fetched if not each.startswith("data:")] == [url]


@pytest.mark.filterwarnings("ignore:.*[Ll]eft out")
@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex.jsonl"])
def test_it_says_why_the_simulated_bill_is_not_the_runs_cost(page, name):
    answer = text(page(Path(__file__).parent / "samples" / "logs" / name), "answer")
    assert "is not the run's cost" in answer and "cache reads for 2 requests" in answer


def test_the_bills_differ_only_if_the_agent_does_not_send_everything(page):
    assert "is not the run's cost" not in text(page(reading(12)))
    shortened = sent_by(lambda messages: messages[:2] + messages[2:][-2:], reading(12))
    assert "The agent did not send everything." in text(page(shortened), "answer")


def test_the_notes_explain_the_strategies_in_the_table_and_each_limit_on_losses(page):
    said = text(page(reading(12), strategies=["offload:300+compact:2000"]), "strategies")
    assert re.findall(r"(\w+):[TN] ", said) == ["compact", "offload"]
    assert "only a tool result held, it may lose at most 10%" in said


def test_a_request_too_short_to_be_cached_is_said_to_be_fresh_input(page):
    said = text(page(chat(3)), "money")
    assert "Fresh input" in said and "unless its request is too short to be cached" in said
