"""The strategy lab's widget, from the kernel's side."""

import datetime
import html
import json
import os
import re
from dataclasses import replace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import statelab
from statelab.compare.peers import resolve
from statelab.conversation import Conversation
from statelab.strategies.messages import tool_call
from statelab.strategies.tokens import count
from statelab.views.lab import scores
from statelab.views.lab.sweep import Sweep
from statelab.views.lab.upload import MAX_BYTES

HELLO = [{"role": "user", "content": "Hello there."}, {"role": "assistant", "content": "Hi."}]


def text_of(widget):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", widget.value)).split())


def column(lab, name):
    return lab.request.value.split(f'aria-label="{name}"')[1].split('class="sl-title"')[0]


def upload(lab, name, text):
    file = {"name": name, "type": "", "size": len(text), "content": memoryview(text.encode())}
    lab.upload.value = [file | {"last_modified": datetime.datetime.now(datetime.UTC)}]


def chat(turns):
    pairs = [({"role": "user", "content": f"Question {n}."}, dict(HELLO[1])) for n in range(turns)]
    return [message for pair in pairs for message in pair]


@pytest.fixture
def drawn(monkeypatch):
    """The table and the axes of each figure that the lab draws."""
    figures, draw = [], scores.draw_tradeoff

    def draw_and_record(table, ax, *rest):
        draw(table, ax, *rest)
        figures.append((table, ax))

    monkeypatch.setattr(scores, "draw_tradeoff", draw_and_record)
    return figures


def test_the_controls_change_what_is_shown():
    lab = statelab.strategy_lab("ticket-es", ["trim", "ledger", "last:4"])
    before = lab.figure.value
    lab.budget.value = 250
    assert lab.figure.value != before
    row = statelab.compare("ticket-es", "ledger:250").iloc[0]
    facts = f"{row['kept']} of {row['probes']} {row['visible']} of {row['probes']}"
    assert f"ledger:250 {facts} {row['tokens_sent']:,} $" in text_of(lab.scores)
    for explained in ("A fact , or probe , is", "An invalid call is"):
        assert explained in text_of(lab.scores)

    lab.shown.value = "trim"
    statelab.compare("ticket-es", "trim:250")
    loss = statelab.lost().query("kind != 'rule'").iloc[0]
    lab.turn.value = int(loss["turn"])
    assert f"and gone: {loss['fact']}" in text_of(lab.request)
    lab.strategies.value = ()
    assert "Choose a strategy" in lab.status.value and not lab.scores.value


def test_each_call_of_a_turn_is_shown_with_what_that_call_lacked():
    def calls(name, arguments):
        return {"role": "assistant", "content": None, "tool_calls": [tool_call(name, name, arguments)]}

    messages = [
        {"role": "user", "content": "My order is ORD-9001."},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": "Read the policy, and refund it."},
        calls("policy", "{}"),
        {"role": "tool", "tool_call_id": "policy", "content": "Refunds take a week. " * 300},
        calls("refund", '{"order": "ORD-9001"}'),
    ]
    lab = statelab.strategy_lab(messages, ["trim"])
    assert "Turn 2, call 2 of 2. Needed by this call, and gone: ORD-9001" in text_of(lab.request)
    assert "ORD-9001" in column(lab, "Gone") and "ORD-9001" not in column(lab, "Sent")
    lab.call.value = 1
    assert "Turn 2, call 1 of 2. Other calls of this turn that lack something: 2. Sent" in text_of(
        lab.request
    )
    assert "ORD-9001" in column(lab, "Sent") and "ORD-9001" not in column(lab, "Gone")
    lab.turn.value = 1
    assert (lab.call.max, lab.call.disabled) == (1, True)


def test_a_value_that_was_sent_without_its_meaning_is_not_called_gone():
    def bare(history):
        return [{"role": "user", "content": "ORD-9001"}, history[-1]]

    call = {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "f", '{"id": "ORD-9001"}')]}
    lab = statelab.strategy_lab(
        [{"role": "user", "content": "My order is ORD-9001."}, *chat(2)[1:3], call], [bare]
    )
    assert "no longer with the words that say what it is: ORD-9001" in text_of(lab.request)
    assert "and gone" not in text_of(lab.request)


@pytest.mark.parametrize("spec", ["full", "mask:1", "compact:500"])
def test_every_request_is_rebuilt_with_the_size_that_was_scored(spec):
    trace = Sweep(statelab.load("short-ticket")[0]).trace(resolve(spec))
    assert [count(trace.request(number)) for number in range(len(trace.tokens))] == trace.tokens


def test_the_requests_take_linear_memory():
    trace = Sweep(Conversation("long", chat(200))).trace(resolve("full"))
    assert sum(len(rest) for _, rest in trace.changes) == 399


def test_the_table_and_the_figure_have_the_same_bill_with_and_without_caching(drawn):
    [ticket] = statelab.load("long-ticket")
    lab, bills = statelab.strategy_lab(replace(ticket, model=None), ["full"]), []
    for heading in ("Bill, without caching", "Bill, with prefix caching"):
        table, ax = drawn[-1]
        bills.append(table["cost"].item())
        assert heading in text_of(lab.scores) and f"${bills[-1]:.4f}" in text_of(lab.scores)
        assert heading.removeprefix("Bill, ") in ax.get_xlabel()
        lab.cached.value = True
    assert bills[0] > 2 * bills[1]
    assert bills[1] == statelab.compare(replace(ticket, model=None), "full")["bill"].item()
    assert drawn[0][1].get_xlim() == drawn[1][1].get_xlim()


def test_a_strategy_keeps_its_colour_and_marker_when_the_selection_changes(drawn):
    statelab.strategy_lab("short-ticket", ["full", "trim", "ledger"]).strategies.value = ("ledger",)
    before, after = (
        {line.get_label(): (line.get_color(), line.get_marker()) for line in ax.lines} for _, ax in drawn
    )
    assert after["ledger"] == before["ledger"] != before["trim"]


def test_a_strategy_that_fails_is_named_and_the_others_stay(drawn):
    def unwritten(history):
        raise NotImplementedError

    def raises(history):
        return history[1000]

    def returns_nothing(history):
        pass

    lab = statelab.strategy_lab("short-ticket", [unwritten, "full", raises, returns_nothing])
    for words in ("unwritten is not written yet", "raises failed", "IndexError", "returns_nothing failed"):
        assert words in text_of(lab.status)
    assert drawn[-1][0]["strategy"].tolist() == ["full"] == list(lab.shown.options)
    lab.strategies.value = ("unwritten",)
    assert text_of(lab.status) == "unwritten is not written yet, so it is left out." and not lab.scores.value
    lab.strategies.value = ("full",)
    assert not lab.status.value and "Sent:" in lab.request.value


def test_earlier_messages_can_be_opened_and_no_secret_is_shown():
    key = "sk-proj-" + "a1B2" * 10
    lab = statelab.strategy_lab([{"role": "user", "content": f"Use {key}."}, *chat(100)[1:]], ["full"])
    folded = (
        column(lab, "Sent").partition("<summary>139 earlier messages</summary>")[2].partition("</details>")[0]
    )
    assert "Use [redacted]." in folded and "Question 69." in folded and "Question 70." not in folded
    assert key not in lab.request.value


def test_an_upload_is_shown_as_text_and_a_bad_one_leaves_no_results():
    lab = statelab.strategy_lab(HELLO, ["full"])
    content = [{"type": "text", "text": "<img src=x>"}, {"type": "image_url"}]
    upload(lab, "mine.json", json.dumps([{"role": "user", "content": content}, HELLO[1]]))
    assert "&lt;img src=x&gt;" in lab.request.value
    assert text_of(lab.status).startswith("mine.json: ") and "image (1)" in lab.status.value
    name = "&lt.csv" if os.name == "nt" else "<b>.csv"  # no file on Windows has < in its name
    upload(lab, name, "nothing here")
    assert f"{html.escape(name)}: " in lab.status.value
    assert (lab.transcript.value, lab.scores.value, lab.request.value) == (None, "", "")
    lab.transcript.index = 1
    assert "Hello there." in lab.request.value and not lab.status.value
    upload(lab, "unanswered.json", json.dumps(HELLO[:1]))
    assert "no model call" in lab.status.value and not lab.scores.value


def test_a_file_too_large_to_upload_is_explained_and_loads_from_its_path(tmp_path):
    lab = statelab.strategy_lab(chat(2), ["full"])
    stuck = lab.upload
    lab._uploader.announced.files = [{"name": "fits.json", "size": MAX_BYTES}]
    assert lab.upload is stuck and lab.scores.value
    lab._uploader.announced.files = [{"name": "big.json", "size": 13_000_000}]
    assert re.match("big.json has 13.0 MB.* 10.5 MB.*Type its path", text_of(lab.status))
    assert lab.upload is not stuck and not lab.scores.value

    lab.path.value = f'"{tmp_path / "big.json"}"'
    assert "does not exist" in lab.status.value
    (tmp_path / "big.json").write_text(json.dumps(HELLO))
    lab.path.value = str(tmp_path / "big.json")
    assert lab.transcript.label == "big (2 messages)" and "Hello there." in lab.request.value


def test_the_still_is_an_output_of_its_own_with_the_scores_and_no_message():
    lab = statelab.strategy_lab(HELLO, ["full"])
    InteractiveShell.instance()
    try:
        with capture_output() as captured:
            lab._ipython_display_()
    finally:
        InteractiveShell.clear_instance()
    live, still = (output.data for output in captured.outputs)
    assert set(live) == {"text/plain", "application/vnd.jupyter.widget-view+json"}
    assert "Tokens sent" in still["text/html"] and "<img alt=" in still["text/html"]
    assert "Hello there." not in still["text/html"]


def test_a_file_given_twice_is_listed_once_and_claims_no_probes(tmp_path):
    chat = tmp_path / "chat.json"
    chat.write_text('[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]')
    lab = statelab.strategy_lab("short-ticket", ["full"])
    for _ in range(2):
        lab.path.value = str(chat)
    [(_, mine), _] = lab.transcript.options
    assert repr(mine) == "<Conversation 'chat': 2 messages>"
