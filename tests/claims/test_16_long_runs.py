"""What lesson 16 says of its sample, of the real runs in the docs, and of a learner's own log."""

import re
from pathlib import Path

import pytest
from aids.long_runs import against_full, cache_use, edits_in_view, with_pauses
from answers import run_cells

import statelab
from statelab.course.kit import count_tokens
from statelab.course.lessons import notebook

ROOT = Path(__file__).parents[2]
CELLS = notebook(ROOT / "notebooks" / "source" / "16_long_runs.py").cells
PROSE = " ".join(" ".join(cell.source for cell in CELLS if cell.cell_type == "markdown").split())
WAYS = ["full", "trim:8000", "mask:3", "offload:500", "compact:8000"]


@pytest.fixture(scope="module")
def run():
    return statelab.load("one-long-task")[0]


def compared(conversation, strategies=WAYS, **options):
    return statelab.compare(conversation, strategies, **options).set_index("strategy")


def dollars(amount):
    return rf"\${amount:.2f}"


def test_the_sample_is_one_task_with_two_rules_and_a_hundred_calls(run):
    roles = [message["role"] for message in run.messages]
    assert (roles.count("user"), roles.count("tool"), roles.count("assistant")) == (1, 100, 101)
    assert compared(run, ["full"])["rules"].item() == 2 * 101
    holders = [at for at, message in enumerate(run.messages) if "stl-0312-m9" in str(message)]
    assert {roles[at] for at in holders[:-1]} == {"tool"}
    assert holders[-2] < 30 and holders[-1] > 180


def test_trimming_and_clearing_can_cost_more_than_sending_everything(run):
    table = compared(run, ["full", "trim:4000", "trim:8000", "trim:16000", "mask:10"])
    full, trim, bills = table.loc["full"], table.loc["trim:8000"], table["bill"]
    assert bills.idxmin() == "full"
    assert f"from {dollars(full.bill)} to {dollars(trim.bill)}" in PROSE
    assert f"`mask:10` costs {dollars(bills['mask:10'])}" in PROSE
    assert f"has {full.tokens_peak:,} tokens, but it sends {full.tokens_sent / 1e6:.1f} million" in PROSE
    system = count_tokens(run.messages[:1])
    assert f"system prompt, of {system} tokens" in PROSE and trim.tokens_peak <= 8000 + system
    assert trim.tokens_sent < full.tokens_sent / 2
    assert round((trim.tokens_sent - trim.tokens_cached) / (full.tokens_sent - full.tokens_cached)) == 8


@pytest.mark.parametrize("spec", ["full", "trim:8000", "mask:3", "compact:8000"])
def test_the_figure_has_the_tokens_that_compare_prices(run, spec):
    calls, row = cache_use(run, spec), compared(run, [spec]).iloc[0]
    assert calls["cached"].sum() == row.tokens_cached
    assert calls["uncached"].sum() == row.tokens_sent - row.tokens_cached


def test_offloading_changes_no_request_compacting_few_and_clearing_nearly_all(run):
    specs = ["offload:500", "offload:500+compact:8000", "compact:8000", "mask:3"]
    assert [cache_use(run, spec)["changed"].sum() for spec in specs] == [0, 2, 3, 97]


def test_the_figure_and_the_bill_agree_on_when_the_cache_expires(run):
    calls, steady = cache_use(with_pauses(run, 20), "full"), cache_use(run, "full")
    assert calls.index[calls["expired"]].tolist() == [21, 41, 61, 81, 101]
    extra = compared(with_pauses(run, 20), ["full"])["bill"] - compared(run, ["full"])["bill"]
    missed = steady["cached"].sum() - calls["cached"].sum()
    assert extra.item() == pytest.approx(missed * (2.5 - 0.2) / 1e6, rel=0.05)  # the bill has the tools too


def test_what_each_forgets(run):
    table = compared(run, [*WAYS, "langchain-trim:8000", "mask:0"])
    junk = table.loc["mask:0"]
    assert f"keeps {junk.kept} of the sample's {junk.probes} values" in PROSE
    assert table["bill"].idxmin() == "mask:0"
    assert table.query("no_request > 0")["no_request"].to_dict() == {"langchain-trim:8000": 76}
    losing = set(statelab.lost().query("fact == 'stl-0312-m9'")["strategy"])
    assert losing == set(table.index) - {"full", "offload:500"}
    assert [edits_in_view(run, way) for way in [*WAYS, "mask:0"]] == [30, 26, 16, 30, 21, 6]


def test_when_trimming_does_save_money(run):
    usual, no_cache = compared(run), compared(run, cache_discount=0)["bill"]
    assert (
        "dollars for a million tokens: 2 for plain input, 0.2 read from the cache, 2.5 written to it, 10 in"
        in usual["assumed"].iloc[0]
    )
    no_charge = usual["bill"] - 0.5 * (usual["tokens_sent"] - usual["tokens_cached"]) / 1e6
    expiring = compared(with_pauses(run, 5))["bill"]
    cases = [usual["bill"], no_cache, no_charge, expiring]
    assert [bills["trim:8000"] < bills["full"] for bills in cases] == [False, True, False, True]
    assert no_cache.idxmin() == "mask:3" and round(no_cache["full"] / no_cache["trim:8000"]) == 2
    assert usual["bill"]["offload:500"] < usual["bill"]["mask:3"]
    assert no_charge["mask:3"] < no_charge["offload:500"]
    assert f"`full` costs {dollars(no_cache['full'])}" in PROSE
    assert f"`full` rises to {dollars(expiring['full'])}" in PROSE


def test_clearing_in_batches_is_cheaper_than_mask_and_than_full(run):
    in_batches = run_cells(statelab.exercise("clear-in-batches").solution().text)["in_batches"]
    bills = compared(run, ["full", "mask:3", in_batches])["bill"]
    assert bills.idxmin() == "in_batches"
    assert f"costs {dollars(bills['in_batches'])}, against {dollars(bills['mask:3'])} for" in PROSE
    assert f"only {edits_in_view(run, in_batches)} of the 30 edits" in PROSE


def test_the_answers_to_the_widgets_questions(run):
    bills = compared(run, ["trim:4000", "trim:8000", "trim:16000", "full"])["bill"]
    assert "they cost {}, {} and {}, against {}".format(*map(dollars, bills)) in PROSE
    bills = compared(with_pauses(run, 10), ["trim:8000", "full"])["bill"]
    assert "still costs {}, against {}".format(*map(dollars, bills)) in PROSE
    assert f"So `full` costs {dollars(compared(with_pauses(run, 1), ['full'])['bill'].item())}" in PROSE


def test_what_the_report_recommends_for_the_sample(run, tmp_path, monkeypatch):
    monkeypatch.setattr("statelab.views.report.page.figures", lambda run: [])
    page = statelab.report("one-long-task", tmp_path / "r.html").read_text("utf-8")
    assert re.search(r"Use compact:\d+", page)[0] in PROSE
    assert "33% less" in page and "it would lose 3." in page and "offload:" not in page
    assert max(count_tokens([m]) for m in run.messages if m["role"] == "tool") <= 4000


def test_the_figures_for_real_runs_are_those_of_the_docs():
    page = (ROOT / "docs" / "strategies.md").read_text("utf-8")
    coding = page.partition("### Coding")[2].partition("### Support")[0]
    rows = re.findall(r"^\| `(.+?)` \| ([\d.]+)%.*\| \$([\d.]+) \|$", coding, re.M)
    real = {spec: (bill, kept) for spec, kept, bill in rows}
    quoted = re.findall(r"\| `([\w:]+)`[\w ,]* \| \\\$([\d.]+) \| ([\d.]+)% \|", PROSE)
    assert quoted == [(spec, *real[spec]) for spec in [*WAYS, "mask:0"]]
    tight, usual = real["compact:4000"][0], real["compact:8000"][0]
    assert rf"`compact:4000` costs \${tight}, and `compact:8000` \${usual}" in PROSE
    for in_docs, in_lesson in [
        (r"(\d+) runs, ([\d,]+) calls", "for {} real coding runs on SWE-bench tasks, with {} model calls"),
        (r"Of the (\d+) probes that only a result held", "Of the {} values that only a tool result held"),
        (r"(`compact:8000` loses \d+, `trim:8000` \d+), (`mask:3` \d+)", "{} and {}."),
        (r"minimum for caching,\s([\d,]+) tokens", "under {} tokens"),
    ]:
        assert in_lesson.format(*re.search(in_docs, coding).groups()) in PROSE


@pytest.mark.parametrize(
    ("in_docs", "in_lesson"),
    [
        (r"on the (\d+) swe-bench runs", "on {} real runs"),
        (r"the provider charged \$(\d+\.\d+)", r"the provider charged \${}"),
        (r"total within (\d+)%.*median run within (\d+)%", "total within {}%, and the median run within {}%"),
        (r"With no usage it says \$(\d+\.\d+)", r"Without those counts it says \${}"),
    ],
)
def test_the_check_against_real_bills_is_that_of_the_docs(in_docs, in_lesson):
    page = (ROOT / "docs" / "comparing.md").read_text("utf-8")
    assert in_lesson.format(*re.search(in_docs, page).groups()) in PROSE


def test_no_dollar_sign_starts_a_formula():
    assert re.findall(r"(?<!\\)\$\S*", PROSE) == []


def test_the_sentences_about_a_log_follow_its_table(run):
    table = statelab.compare(run, ["full", "trim:8000", "compact:8000", "trim:90000"])
    assert against_full(table).splitlines() == [
        "Sending everything: $0.45 for 101 model calls.",
        "trim:8000 costs 79% more, and keeps 158 of 163 needed values.",
        "compact:8000 costs 48% less, and keeps 152 of 163 needed values.",
        "Nothing in this run is shortened by trim:90000.",
        "Its largest request has 27,716 tokens. Try a longer run, or smaller limits.",
    ]


@pytest.mark.filterwarnings("ignore:.*[Ll]eft out")
@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex.jsonl"])
def test_the_last_cells_work_on_an_agents_log(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = ROOT / "tests" / "samples" / "logs" / name
    code = "\n".join([cell.source for cell in CELLS if cell.cell_type == "code"][-2:])
    run_cells(code.replace("MY_LOG = None", f"MY_LOG = {str(log)!r}"), statelab=statelab)
    [conversation] = statelab.load(log)
    calls = sum(message["role"] == "assistant" for message in conversation.messages)
    said = capsys.readouterr().out
    assert (
        f"under $0.01 for {calls} model calls.\nNothing in this run is shortened by trim:8000, mask:3" in said
    )
    assert conversation.id in (tmp_path / "long-run.html").read_text("utf-8")


def test_a_log_is_priced_in_the_cell_that_loads_it_so_a_wrong_path_prices_nothing():
    [cell] = [cell for cell in CELLS if cell.cell_type == "code" and re.search(r"\bmine\b", cell.source)]
    assert "MY_LOG = " in cell.source and "statelab.compare(mine" in cell.source
