"""Our own strategies: always valid, always within budget, and what each is for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings
from replayed import requests

import statelab
from statelab.conversation import Conversation
from statelab.strategies.messages import calls_of, text_of, tool_call
from statelab.strategies.notes import HEADING
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.tokens import chars4, count, o200k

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


@pytest.mark.parametrize("name", ["trim", "summary", "ledger", "retrieve", "compact", "last", "mask"])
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


@pytest.mark.parametrize("name", ["trim", "summary", "ledger", "retrieve", "compact"])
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
    assert [message["role"] for message in sent] == ["user", "assistant", "tool"]
    assert sent[2]["content"].startswith("start xxx")


def test_last_goes_back_to_the_call_rather_than_send_nothing():
    assert len(requests(chat(looked_up("r"), filler=0), "last:1")[-1][1]) == 3


@pytest.mark.parametrize("spec", ["ledger:200", "compact:500"])
@pytest.mark.parametrize(
    ("said", "lines"),
    [
        (["Do not refund ORD-1111. Refund ORD-2222 only."], ["user: Do not refund ORD-1111.", "user: Refund ORD-2222 only."]),
        (["No reembolses ORD-1111."], ["user: No reembolses ORD-1111."]),
        (["Never edit anything under vendor/."], ["user: Never edit anything under vendor/."]),
        (["My policy number is PZ/88.41 and I am cross."], ["user: My policy number is PZ/88.41 and I am cross."]),
        (["My code is 4471.", "My seat is B7.", "Sorry, my code is 4417."], ["user: My code is 4471. Later: Sorry, my code is 4417."]),
        (["My locker code is 4471.", "Sorry, I meant 4417."], ["user: My locker code is 4471. Later: Sorry, I meant 4417."]),
        ([looked_up({"patient": {"id": "mrn:00931", "ward": "7 East", "notes": "fine " * 40}})], ["tool look patient: id|ward", "mrn:00931|7 East"]),
        ([looked_up({"vms": {"i-0a1b2c3": {"ip": "10.0.4.17"}}})], ["tool look vms: vms|ip", "i-0a1b2c3|10.0.4.17"]),
        ([looked_up({"pod_id": "brave-otter", "disks": [{"path": "/dev/sda1"}]})], ["brave-otter|/dev/sda1"]),
        ([looked_up({"paths": ["src/app/main.py", "src/b.py"]})], ["tool look: paths: src/app/main.py, src/b.py"]),
        ([looked_up("{'parcel': 'LX-0042', 'depot': 'Leeds'}")], ["LX-0042|Leeds"]),
        ([looked_up("Parcel LX-0042 is in Leeds.")], ["tool look: Parcel LX-0042 is in Leeds."]),
    ],
)  # fmt: skip
def test_a_note_quotes_whole_sentences_and_records(spec, said, lines):
    sent = requests(chat("Hello.", *said, "Thanks."), spec)[-1][1]
    [note] = [message["content"] for message in sent if message["content"].startswith(HEADING)]
    assert set(lines) <= set(note.splitlines()), note


def test_the_ledger_keeps_the_record_that_the_dialogue_picked_out():
    rooms = [
        {"room_id": f"R-{n}77", "wing": f"Wing{chr(65 + n // 26)}{chr(97 + n % 26)}"} for n in range(300)
    ]
    sent = requests(chat(looked_up(rooms), "The one in WingFk suits me.", "Book it."), "ledger:150")[-1][1]
    assert "R-14077|WingFk" in sent[0]["content"].splitlines()


@pytest.mark.parametrize("spec", ["ledger:200", "compact:500", "compact:700"])
def test_of_more_like_rules_than_fit_the_newest_are_kept(spec):
    rules = [{"role": "user", "content": f"Never send A-{n}00 by post."} for n in range(90)]
    sent = str(statelab.apply(spec, rules)[0])
    assert all(rule["content"] in sent for rule in rules[-7:])
    assert rules[40]["content"] not in sent


@pytest.mark.parametrize("with_memo", [True, False])
def test_compact_only_adds_to_its_request_between_rare_deep_cuts(with_memo):
    messages, memo, before, cuts = statelab.load("long-ticket")[0].messages, None, [], 0
    for at in (at for at, message in enumerate(messages) if message["role"] == "assistant"):
        sent, memo = statelab.apply("compact:3000", messages[:at], memo if with_memo else None)
        assert count(sent[1:]) <= 3000
        assert count(messages[1:at]) > 3000 or sent == messages[:at]
        assert sent[1] is messages[1]  # the task
        cuts += sent[: len(before)] != before
        before = sent
    assert 4 <= cuts <= sum(message["role"] == "assistant" for message in messages) // 10


@pytest.mark.filterwarnings("ignore:.*left out")
def test_the_targets_on_the_runs_that_were_not_tuned_on(public):
    support = statelab.load(public("tau-bench/gpt-4o-airline.json"))
    held_out = [run for run in support if int(run.id.split("-")[1]) % 2]
    ledger = statelab.compare(held_out, "ledger:500", tokenizer="chars4").iloc[0]
    assert ledger["linked"] >= 0.9 * ledger["links"]
    assert ledger["visible"] >= 0.92 * ledger["probes"]
    assert ledger[["no_request", "invalid", "over_budget"]].tolist() == [0, 0, 0]
    public("swe-bench")
    full, compact = statelab.compare(statelab.load("swe-bench")[1::2], ["full", "compact:8000"]).itertuples()
    assert compact.tokens_billed <= 0.65 * full.tokens_billed
    assert compact.visible >= 0.97 * compact.probes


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
    assert all(text.startswith(f"summary: S{n}\n") for n, text in enumerate(read[1:], 1))
    everything = "\n".join([*read, *map(text_of, sent)])
    assert [everything.count(f"number {n} of") for n in range(80)] == [1] * 80
