"""The strategy lab's widget, from the kernel's side."""

import datetime
import json

import statelab
from statelab.views import lab as lab_module


def upload(lab, name, text):
    file = {"name": name, "type": "", "size": len(text), "content": memoryview(text.encode())}
    lab.upload.value = [file | {"last_modified": datetime.datetime.now(datetime.UTC)}]


def test_the_controls_change_what_is_shown():
    lab = statelab.strategy_lab("ticket-es", ["trim", "ledger", "last:4"])
    before = lab.figure.value
    lab.budget.value = 250
    assert lab.figure.value != before
    row = statelab.compare("ticket-es", "ledger:250").iloc[0]
    assert f"<td>{row['tokens_sent']}</td>" in lab.scores.value

    lab.shown.value = "trim"
    statelab.compare("ticket-es", "trim:250")
    loss = statelab.lost().iloc[0]
    lab.turn.value = int(loss["turn"])
    assert f"gone:</b> {loss['fact']}" in lab.request.value
    lab.strategies.value = ()
    assert "Choose a strategy" in lab.status.value


def test_a_strategy_keeps_its_colour_and_marker_when_the_selection_changes(monkeypatch):
    styles, draw = [], lab_module.draw_tradeoff

    def draw_and_record(table, ax, *rest):
        draw(table, ax, *rest)
        styles.append({line.get_label(): (line.get_color(), line.get_marker()) for line in ax.lines})

    monkeypatch.setattr(lab_module, "draw_tradeoff", draw_and_record)
    statelab.strategy_lab("short-ticket", ["full", "trim", "ledger"]).strategies.value = ("ledger",)
    before, after = styles
    assert after["ledger"] == before["ledger"] != before["trim"]


def test_an_upload_is_shown_as_text_and_a_bad_one_is_explained():
    lab = statelab.strategy_lab("short-ticket", ["trim"])
    messages = [{"role": "user", "content": [{"type": "text", "text": "<img src=x>"}, {"type": "image_url"}]}]
    upload(lab, "mine.json", json.dumps([*messages, {"role": "assistant", "content": "ok"}]))
    assert "&lt;img src=x&gt;" in lab.request.value
    assert "image (1)" in lab.status.value
    upload(lab, "<b>.csv", "nothing here")
    assert lab.status.value.startswith("&lt;b&gt;.csv: line 1")
