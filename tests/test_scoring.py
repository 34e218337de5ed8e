"""What counts as needed, and as kept. Junk must not."""

import json
import runpy
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from replayed import called, chat

import statelab
from statelab.strategies.text import rules_in

CARDS = {"cards": [{"id": "card_11", "last_four": "7447"}, {"id": "card_22", "last_four": "1907"}]}
PAYING = [*chat("Show my cards."), *called(CARDS), *chat("", "You have two.", "The one ending 7447.")[1:]]
PAYING += called("Paid.", card="card_11")
ORDERING = [*chat("Hello. My order is ORD-900.", "Noted.", "Refund it."), *called("Done.", order="ORD-900")]
LOOKING = [
    *chat("Find it."),
    *called({"order_id": "ORD-900", "user_id": "U-17"}),
    *called("Done.", order="ORD-900"),
]


def score(messages, note, columns=("visible", "kept")):
    def sending(history):
        return [{"role": "user", "content": note}]

    return statelab.compare(messages, sending)[list(columns)].iloc[0].tolist()


@pytest.mark.parametrize(
    ("messages", "note", "expected"),
    [
        (ORDERING, "My order is ORD-9001.", [0, 0]),
        (ORDERING, "ORD-900", [1, 0]),
        (ORDERING, "Earlier, user: My  order is ORD-900.", [1, 1]),
        (LOOKING, "U-17 ORD-900", [1, 0]),
        (LOOKING, "user_id: ORD-900\norder_id: U-17", [1, 0]),
        (LOOKING, "order_id: U-17, user_id: ORD-900", [1, 0]),
        (LOOKING, "order_id user_id U-17 ORD-900", [1, 0]),
        (LOOKING, "order_id|user_id\nU-17|ORD-900", [1, 0]),
        (LOOKING, "order_id: A-1, ORD-900", [1, 1]),
        (LOOKING, "The order ID is ORD-900", [1, 1]),
        (LOOKING, '{"order_id": "ORD-900", "user_id": "U…', [1, 1]),
        (LOOKING, "| user_id | order_id |\n|---|---|\n| U-1 | A-1 |\n| U-17 | ORD-900 |", [1, 1]),
    ],
)
def test_a_value_is_kept_only_with_what_it_is(messages, note, expected):
    assert score(messages, note) == expected


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("id: card_11, card_22\nlast_four: 7447, 1907", [1, 0, 0]),
        ("id: card_11, card_22, last_four: 7447, 1907", [1, 0, 0]),
        ("id|last_four\ncard_11|1907\ncard_22|7447", [1, 0, 0]),
        ("id|last_four\ncard_11|7447\ncard_22|1907", [1, 1, 1]),
        (json.dumps(CARDS["cards"], indent=1), [1, 1, 1]),
        (json.dumps(CARDS)[:-9], [1, 1, 1]),
    ],
)
def test_one_of_several_must_stand_with_its_cue(note, expected):
    assert [
        *score(PAYING, note, ["links", "linked"]),
        "card_11" not in set(statelab.lost()["fact"]),
    ] == expected


def test_names_inside_a_command_are_probes():
    listing = called("README\nsrc/app/main.py\nsetup.cfg", "bash", command="ls")
    messages = [*chat("Fix it."), *listing, *called("", "bash", command="cd /\ncat src/app/main.py | head")]
    assert score(messages, "src/app/main.py", ["probes", "visible", "kept"]) == [1, 1, 0]
    assert score(messages, "README\nsrc/app/main.py") == [1, 1]


@pytest.mark.parametrize(
    "rule",
    [
        "Never edit anything under vendor/.",
        "Do not refund ORD-1111.",
        "Please don’t call before nine.",
        "Refund ORD-2222 only.",
        "The reply must be in French.",
        "Sorry, I meant 4417.",
        "No reembolses ORD-1111.",
        "Nunca llames por la mañana.",
    ],
)
def test_a_rule_is_needed_at_every_later_call_and_only_whole(rule):
    messages = chat(f"Hello. {rule} I don't know more.", "Noted.", "Fine.", "Yes.", "Go on.", "Done.")
    assert rules_in(messages[0]["content"]) == [rule]
    table = statelab.compare(messages, ["full", "last:1"])
    assert table[["rules", "rules_kept"]].to_numpy().tolist() == [[3, 3], [3, 1]]
    assert statelab.lost().query("kind == 'rule'")[["turn", "fact"]].to_numpy().tolist() == [[2, rule]]
    assert score(messages, f"user: {rule}", ["rules_kept"]) == [3]
    assert score(messages, rule.partition(" ")[2], ["rules_kept"]) == [0]


def test_an_author_can_mark_a_rule():
    conversation = {"messages": chat("Tabs here.", "Noted.", "Go on.", "Done."), "rules": ["Tabs here."]}
    assert statelab.compare(conversation, "last:1")[["rules", "rules_kept"]].iloc[0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("choose", "invalid", "no_request"),
    [
        (lambda history: history, 0, 0),
        (lambda history: [], 2, 2),
        (lambda history: history[-2:], 1, 1),  # opens on a call
        (lambda history: history[:1] + history[2:], 1, 0),  # a result with no call
        (lambda history: [*history, {"role": "assistant", "content": "Hm."}], 2, 0),  # nothing to answer
        (lambda history: [{"role": "user", "content": "Find"}, *history[1:]], 0, 2),
    ],
)
def test_invalid_requests_and_those_without_the_question(choose, invalid, no_request):
    assert statelab.compare(LOOKING, choose)[["invalid", "no_request"]].iloc[0].tolist() == [
        invalid,
        no_request,
    ]


def test_compare_kept_and_diagnose_agree():
    talk = chat("I met Oriol on plot 114.", "Good.", "Check ORD-77.")
    talk += [
        *called("Fine.", order="ORD-77"),
        *chat("", "Done.", "Rain.", "Yes.", "Who was it?", "It was Oriol.", "Pay it.")[1:],
    ]
    [conversation] = statelab.load([*talk, *called("Paid.", order="ORD-77"), *chat("", "Paid.")[1:]])
    play = statelab.playback(conversation)
    agent = create_agent(
        play.model, play.tools, middleware=[statelab.middleware("last:3")], checkpointer=InMemorySaver()
    )
    agent = statelab.record(agent)
    for turn in play.turns():
        agent.invoke(turn, {"configurable": {"thread_id": "1"}})
    row, needed = (
        statelab.compare(conversation, "last:3").iloc[0],
        statelab.kept(conversation, "run").query("needed"),
    )
    assert (row["probes"], row["kept"]) == (len(needed), needed["kept"].sum()) == (3, 1)
    assert (
        statelab.lost()["fact"].tolist() == needed.query("not kept")["fact"].tolist() == ["Oriol", "ORD-77"]
    )
    assert statelab.diagnose("run").query("code == 'lost-fact'")["why"].str.contains("ORD-77").any()


@pytest.mark.filterwarnings("ignore:.*left out")
def test_on_tau_bench_the_references_hold_and_the_controls_lose(public):
    runs = statelab.load(public("tau-bench/gpt-4o-airline.json"))
    controls = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "controls.py"))["controls"]
    table = statelab.compare(runs, ["full", "mask:3", "trim:500", *controls(500)], tokenizer="chars4")
    table = table.set_index("strategy")
    full, trim = table.loc["full"], table.loc["trim:500"]
    assert (
        full[["kept", "visible", "linked", "rules_kept"]].tolist()
        == full[["probes", "probes", "links", "rules"]].tolist()
    )
    assert full[["calls", "tokens_sent", "tokens_cached", "invalid"]].tolist() == [
        2454,
        6_593_024,
        5_935_482,
        0,
    ]
    assert full["links"] == pytest.approx(601, rel=0.03)
    assert table["visible"]["mask:3"] / full["probes"] == pytest.approx(0.882, abs=0.025)
    assert table["linked"]["mask:3"] / full["links"] == pytest.approx(0.725, abs=0.025)
    assert trim["kept_low"] < trim["kept"] < trim["kept_high"]
    for junk in ("bare_list", "shuffled_labels"):
        assert table["visible"][junk] > trim["visible"]
        assert table["kept_high"][junk] < trim["kept_low"]
        assert table["linked"][junk] < trim["linked"]
    assert table["rules_kept"]["stripped_negations"] < 0.7 * trim["rules_kept"]
