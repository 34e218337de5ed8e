"""Our own strategies: always valid, always within budget, and what each is for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings
from replayed import requests

import statelab
from statelab.conversation import Conversation
from statelab.strategies.ledger import HEADING
from statelab.strategies.messages import calls_of, pairing_problem, text_of, tool_call
from statelab.strategies.tokens import chars4, o200k

texts = st.one_of(
    st.text(max_size=30),
    st.sampled_from(
        ["My code is AB-1234.", "Sorry, my code is now AB-9.", '{"id": "Z9-77", "who": "Ana Ruiz"}', "Why?"]
    ),
    st.builds(
        lambda unit, times: unit * times,
        st.sampled_from(["word ", "9f3a-", "語🙂", "K-17 ok. "]),
        st.integers(1, 700),
    ),
)
results = st.lists(
    st.tuples(st.sampled_from(["a", "b"]), st.sampled_from(["f", "a_long_tool_name" * 3]), texts, texts),
    min_size=1,
    max_size=4,
)


@st.composite
def conversations(draw):
    """With parallel calls, repeated call ids, and oversized arguments and results."""
    messages = [{"role": "system", "content": "Be kind. " * 50}] if draw(st.booleans()) else []
    for _ in range(draw(st.integers(1, 6))):
        messages.append({"role": "user", "content": draw(texts)})
        for calls in draw(st.lists(results, max_size=2)):
            made = [tool_call(id_, name, json.dumps({"x": argument})) for id_, name, argument, _ in calls]
            messages.append({"role": "assistant", "content": draw(st.none() | texts), "tool_calls": made})
            messages += [
                {"role": "tool", "tool_call_id": id_, "content": result} for id_, *_, result in calls
            ]
        messages.append({"role": "assistant", "content": draw(texts)})
    return Conversation("made", messages)


@pytest.mark.parametrize("name", ["trim", "summary", "ledger", "retrieve", "last", "mask"])
@settings(max_examples=60)
@given(
    conversations(),
    st.integers(1, 40) | st.integers(40, 900),
    st.sampled_from([chars4, o200k]),
    st.booleans(),
)
def test_valid_and_within_budget(name, conversation, number, count, wordy):
    before = json.dumps(conversation.messages)
    for _, sent in requests(
        conversation, f"{name}:{number}", count, (lambda text: "and on " * 2000) if wordy else None
    ):
        assert sent
        assert pairing_problem(sent) is None
        assert all(
            json.loads(call["function"]["arguments"]) is not None for m in sent for call in calls_of(m)
        )
        assert name in ("last", "mask") or sum(count(text_of(message)) for message in sent) <= number
    assert json.dumps(conversation.messages) == before


@pytest.mark.parametrize("name", ["trim", "summary", "ledger", "retrieve"])
@settings(max_examples=20)
@given(conversations())
def test_what_comes_later_changes_nothing(name, conversation):
    end = [at for at, message in enumerate(conversation.messages) if message["role"] == "assistant"]
    early = requests(Conversation("cut", conversation.messages[: end[len(end) // 2] + 1]), f"{name}:80")
    assert [sent for _, sent in early] == [sent for _, sent in requests(conversation, f"{name}:80")][
        : len(early)
    ]


def chat(*said, filler=40):
    """The user says these things, much else, and then the last one."""
    messages = []
    for text in [
        *said[:-1],
        *["Well, that is all very interesting, and I shall think it over."] * filler,
        said[-1],
    ]:
        messages += text if isinstance(text, list) else [{"role": "user", "content": text}]
        messages.append({"role": "assistant", "content": "Understood."})
    return Conversation("chat", messages)


def looked_up(result):
    return [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": None, "tool_calls": [tool_call("c", "look", "{}")]},
        {
            "role": "tool",
            "tool_call_id": "c",
            "content": result if isinstance(result, str) else json.dumps(result),
        },
    ]


def test_an_oversized_result_is_shortened_and_keeps_its_call():
    _, sent = requests(chat(looked_up("start " + "x" * 4000), filler=0), "trim:50")[-1]
    assert [message["role"] for message in sent] == ["assistant", "tool"]
    assert sent[1]["content"].startswith("start xxx")


def test_last_goes_back_to_the_call_rather_than_send_nothing():
    assert len(requests(chat(looked_up("r"), filler=0), "last:1")[-1][1]) == 2


@pytest.mark.parametrize(
    ("said", "lines", "gone"),
    [
        (["My policy number is PZ/88.41 and I am cross."], ["policy number: PZ/88.41"], None),
        (["Ticket 550e8400-e29b-41d4-a716-446655440000 again."], ["Ticket: 550e8400-e29b-41d4-a716-446655440000"], None),
        (["I'm Noor Haddad.", "I am allergic to sesame."], ["name: Noor Haddad", "allergic to: sesame"], None),
        (["My bay is K-7.", "Actually, my bay is K-9, not K-7."], ["bay: K-9"], "K-7"),
        (["My locker code is 4471.", "Sorry, I meant 4417."], ["locker code: 4417"], "4471"),
        (["My seat is 4A.", "My seat is 9C."], ["seat: 9C"], "4A"),
        (["My seat is 4A.", "Sorry, my gate is B7."], ["seat: 4A", "gate: B7"], None),
        (["My seat is 4A.", "My seat is now 9C.", "Sorry, my seat is 4A."], ["seat: 4A"], "9C"),
        (["Mi dirección es Calle Olmo 12.", "Perdón, mi dirección es Calle Pino 3."], ["dirección: Calle Pino 3"], "Olmo"),
        ([looked_up({"patient": {"id": "mrn:00931", "ward": "7 East"}})], ["patient id: mrn:00931", "ward: 7 East"], None),
        ([looked_up({"vms": {"i-0a1b2c3": {"ip": "10.0.4.17"}}})], ["vms: i-0a1b2c3", "ip: 10.0.4.17"], None),
        ([looked_up({"pod_id": "brave-otter", "account": "acct_xkqzv"})], ["pod_id: brave-otter", "account: acct_xkqzv"], None),
        ([looked_up({"paths": ["src/app/main.py"], "host": "db.internal"})], ["paths: src/app/main.py", "host: db.internal"], None),
        ([looked_up("{'parcel': 'LX-0042', 'depot': 'Leeds'}")], ["parcel: LX-0042"], None),
        (["My dock is D-14.", "My dock is now D-41.", looked_up({"dock": "D-14"})], ["dock: D-41"], "D-14"),
    ],
)  # fmt: skip
def test_the_ledger_labels_values_and_applies_corrections(said, lines, gone):
    note = requests(chat(*said, "Thanks."), "ledger:200")[-1][1][0]["content"]
    assert set(lines) <= set(note.splitlines()), note
    assert gone is None or gone not in note


@pytest.mark.parametrize("sample", ["long-ticket", "ticket-es", "short-ticket"])
def test_the_ledger_on_the_written_probes(sample):
    [conversation] = statelab.load(sample)
    by_user = [m["content"] for m in conversation.messages if m["role"] == "user"]
    for call, sent in requests(conversation, "ledger:500"):
        for probe in (need.probe for need in call.needs if any(map(need.probe.visible_in, by_user))):
            assert any(probe.visible_in(text_of(message)) for message in sent), probe
            assert sent[0]["content"].startswith(HEADING)
            assert not probe.replaces or probe.replaces not in sent[0]["content"]
    assert statelab.compare(conversation, "ledger:1000", tokenizer="chars4")["kept"].item() == len(
        conversation.probes
    )


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("We painted the kitchens ochre.", "Which paint was in the kitchen?"),
        ("Las facturas llegan los lunes.", "¿Cuándo llega la factura?"),
    ],
)
def test_retrieve_finds_other_forms_of_a_word(fact, question):
    sent = [message["content"] for message in requests(chat(fact, question), "retrieve:100")[-1][1]]
    assert (sent[0], sent[-1]) == (fact, question)


def test_retrieve_takes_embeddings():
    class Pets(Embeddings):
        def embed_query(self, text):
            return [1.0, 0.0] if "spaniel" in text or "dog" in text else [0.0, 1.0]

        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

    conversation = chat("Our spaniel answers to Bo.", "And the dog?")
    found = [
        requests(conversation, "retrieve:100", embeddings=e)[-1][1][0]["content"] for e in (None, Pets())
    ]
    assert ["spaniel" in text for text in found] == [False, True]


def test_a_summary_rolls_and_every_message_is_read_once():
    read = []
    conversation = chat(*(f"Point number {n} of many." for n in range(80)), filler=0)
    _, sent = requests(
        conversation, "summary:120", function=lambda text: read.append(text) or f"S{len(read)}"
    )[-1]
    assert all(text.startswith(f"user: S{n}\n") for n, text in enumerate(read[1:], 1))
    everything = "\n".join([*read, *map(text_of, sent)])
    assert [everything.count(f"number {n} of") for n in range(80)] == [1] * 80
