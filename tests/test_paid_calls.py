"""The cache of real models' answers."""

import json

import pytest
from diagnosed import desk, talk
from langchain_openai import ChatOpenAI

import statelab

pytestmark = pytest.mark.filterwarnings("ignore:Deleted, but")


@pytest.fixture
def provider(mock_server):
    def start(answers):
        def answer(request):
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": answers[0]},
            }
            return 200, json.dumps({"id": "c", "model": "m", "choices": [choice]}).encode()

        url, hits = mock_server(answer)
        return ChatOpenAI(model="m", base_url=url, api_key="k", max_retries=0), hits

    return start


def paid(model, hits, source="short-ticket", **options):
    before = sum(hit.command == "POST" for hit in hits)
    statelab.compare(source, "summary:200", summarizer=model, **{"max_calls": 99} | options)
    return sum(hit.command == "POST" for hit in hits) - before


def test_an_answer_is_reused_only_for_the_same_server_and_settings(provider):
    (one, hits), other = provider(["One."]), provider(["One."])
    first = paid(one, hits)
    assert first > 0
    assert [paid(one, hits), paid(*other), paid(one.bind(temperature=0.5), hits)] == [0, first, first]


def test_chat_model_is_known_by_the_server_behind_it(provider, monkeypatch):
    monkeypatch.setenv("STATELAB_MODEL", "m")
    for model, hits in (provider(["One."]), provider(["One."])):
        monkeypatch.setenv("OPENAI_BASE_URL", model.openai_api_base)
        assert paid(statelab.chat_model(), hits) > 0
        assert paid(statelab.chat_model(), hits) == 0


@pytest.mark.parametrize("answer", ["", " \n", "Her login is password=Hunter22"])
def test_an_empty_answer_or_one_with_a_secret_is_not_kept(provider, answer):
    assert paid(*provider([answer])) > 0
    assert statelab.sql("from raw.answers").empty


def test_delete_takes_only_the_answers_about_its_conversation(provider):
    model = provider(["A summary."])
    talk(desk(), *(f"Parcel {number} came with a torn box and a wet label. " * 5 for number in range(6)))
    costs = {
        source: paid(*model, source, name=f"on {source}") for source in ("run", "short-ticket", "ticket-es")
    }
    assert min(costs.values()) > 0
    statelab.delete("run")
    statelab.delete("on ticket-es")
    assert len(statelab.sql("from raw.answers")) == costs["short-ticket"]
    assert (paid(*model, "short-ticket"), paid(*model, "ticket-es")) == (0, costs["ticket-es"])
