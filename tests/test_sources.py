"""The tables, plots and inspector take whatever load() takes."""

import json

import pytest
from aids.incident import sample_database

import statelab
from statelab.strategies.tokens import count

MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is parcel PK-2041?"},
    {
        "role": "assistant",
        "content": "In the north depot.",
        "usage": {"prompt_tokens": 31, "completion_tokens": 6},
    },
    {"role": "user", "content": "Thank you."},
    {"role": "assistant", "content": "You are welcome."},
]


@pytest.fixture
def path(tmp_path):
    entries = [{"id": "a", "messages": MESSAGES}, {"id": "b", "messages": MESSAGES[:3]}]
    (path := tmp_path / "chats.json").write_text(json.dumps(entries))
    return path


def test_growth_of_a_file_counts_each_request_and_knows_nothing_of_state(path, home):
    table = statelab.growth(path)
    assert table[["run", "thread_id", "turn", "calls"]].values.tolist() == [
        ["chats.json", "a", 1, 1],
        ["chats.json", "a", 2, 1],
        ["chats.json", "b", 1, 1],
    ]
    assert table["sent_tokens"].tolist() == [count(MESSAGES[:2]), count(MESSAGES[:4]), count(MESSAGES[:2])]
    assert table["provider_input_tokens"].dropna().tolist() == [31, 31]
    assert table[["state_tokens", "stored_bytes"]].isna().all(axis=None)
    assert not home.exists()


def test_turns_keep_their_numbers_when_one_has_no_reply():
    unanswered = [MESSAGES[1], MESSAGES[3], MESSAGES[4]]
    assert statelab.growth(unanswered)["turn"].max() == statelab.requests(unanswered)["turn"].max()


def test_every_view_takes_a_path_messages_or_conversations(path):
    for source in (path, str(path), MESSAGES, statelab.load(path), statelab.load(path)[0]):
        assert statelab.requests(source)["reply"][0]["content"] == "In the north depot."
        assert "Sent (assumed from the history)" in statelab.plot_growth(source).alt
        assert "dialogue" in statelab.plot_requests(source).alt
        assert "0 summaries" in statelab.plot_summaries(source).alt
        assert "PK-2041" in statelab.inspect(source)._repr_mimebundle_()["text/html"]


def test_thread_id_picks_one_thread(path):
    assert statelab.growth(path, thread_id="b")["thread_id"].tolist() == ["b"]
    with pytest.raises(statelab.StatelabError, match="no conversation has the id 'c'"):
        statelab.growth(path, thread_id="c")


def test_the_same_source_twice_gets_two_names(path):
    assert statelab.growth(path, path)["run"].unique().tolist() == ["chats.json", "chats.json (2)"]


def test_a_checkpoint_history_shows_its_summaries_but_not_what_they_cost(tmp_path):
    path = sample_database(str(tmp_path / "sample.sqlite"))
    table = statelab.growth(path).set_index("turn")
    shrank = table.index[table["state_tokens"].diff() < 0].tolist()
    assert table.index[table["summaries"] > 0].tolist() == shrank == [7, 12]
    assert table.index[table["summary_tokens"].isna()].tolist() == shrank
    assert table["schema_tokens"].isna().all()
    assert "2 summaries, which read an unknown number" in statelab.plot_summaries(path).alt
    assert statelab.plot_growth(path, show=["sent", "total"]).png()
