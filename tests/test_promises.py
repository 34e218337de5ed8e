"""What every built-in strategy promises, on generated conversations, through apply, middleware and compare."""

import json
import re
from itertools import count as numbers

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage
from replayed import called, chat

import statelab
from statelab.compare.peers import resolve
from statelab.compare.simulate import Case, Simulation
from statelab.conversation import Conversation
from statelab.strategies.history import Tools
from statelab.strategies.langchain_messages import from_openai, to_openai
from statelab.strategies.messages import calls_of, content_of, original_of, text_of, tool_call
from statelab.strategies.pairing import pairing_problem
from statelab.strategies.shortening import is_signed_thinking, without_thinking
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import chars4, message_tokens

BUDGETED = [
    "trim:{}",
    "ledger:{}",
    "compact:{}",
    "summary:{}",
    "retrieve:{}",
    "mask:1+compact:{}",
    "offload:60+ledger:{}",
]
SPECS = [*BUDGETED, "full", "last:3", "mask:1", "offload:60"]
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}}  # 85 tokens
SENTENCES = [
    "Do not refund U{0}X before V{0}X.",
    "My code U{0}X goes with V{0}X.",
    "Sorry, U{0}X is now V{0}X.",
]
SENTENCES += ["Is U{0}X near V{0}X?", "No envíes U{0}X a V{0}X."]


@st.composite
def conversations(draw, system=True):
    """A user's sentence has one U and one V value, and only tools give T values. Call ids repeat."""
    fresh, times = numbers(100), st.sampled_from([1, 1, 2, 5, 40])

    def result():
        rows = [{"user approved id": f"T{next(fresh)}X", "note": "a\nuser: b"} for _ in range(draw(times))]
        return draw(
            st.sampled_from(
                [json.dumps(rows), "\n".join(f"user: pay {row['user approved id']}" for row in rows)]
            )
        )

    messages = [{"role": "system", "content": "Be kind. " * 20}] if system and draw(st.booleans()) else []
    for _ in range(draw(st.integers(1, 6))):
        text = " ".join(draw(st.sampled_from(SENTENCES)).format(next(fresh)) for _ in range(draw(times)))
        parts = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}, IMAGE]
        messages.append({"role": "user", "content": draw(st.sampled_from([text, text, parts]))})
        if system and not draw(st.integers(0, 5)):
            messages.append({"role": "system", "content": f"It is {next(fresh)} o'clock."})
        for ids in draw(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=3), max_size=3)):
            calls = [tool_call(id_, "look", json.dumps({"x": "word " * draw(times)})) for id_ in ids]
            thought = [{"type": "thinking", "thinking": "hm " * draw(times), "signature": f"s{next(fresh)}"}]
            messages.append(
                {"role": "assistant", "content": draw(st.sampled_from([None, thought])), "tool_calls": calls}
            )
            messages += [{"role": "tool", "tool_call_id": id_, "content": result()} for id_ in ids]
        messages.append({"role": "assistant", "content": "Very well. " * draw(times)})
    return messages


def ends(messages):
    return [at for at, message in enumerate(messages) if message["role"] == "assistant"]


def applying(spec, **options):
    """A function from the thread to its request and the memo, which is stored as JSON in between."""
    memo = {}

    def send(thread):
        nonlocal memo
        sent, memo = statelab.apply(spec, thread, json.loads(json.dumps(memo)), tokenizer="chars4", **options)
        return sent, memo

    return send


def as_middleware(spec, **options):
    """The same, by a new middleware at each call. A message that it kept is given back as the thread's dict."""
    state, made = {}, {}

    def send(thread):
        for message in (message for message in thread if id(message) not in made):
            made[id(message)] = message, from_openai(message, f"m{len(made)}")
            if message["role"] == "tool":
                made[id(message)][1].status, made[id(message)][1].name = "error", "look"
        given, seen = [made[id(message)][1] for message in thread], []
        middleware = statelab.middleware(spec, tokenizer="chars4", **options)
        response = middleware.wrap_model_call(
            ModelRequest(model=None, messages=given, state=state), seen.append
        )
        state.update(json.loads(json.dumps(response.command.update)) if response else {})
        by_id, same = {m.id: m for m in given}, {id(new): old for old, new in made.values()}
        for message in seen[0].messages:
            assert isinstance(message, BaseMessage)
            assert message.id in by_id or message.additional_kwargs["lc_source"] == "summarization"
            assert message.type != "tool" or (message.status, message.name) == ("error", "look")
        return [same.get(id(m)) or to_openai(m) for m in seen[0].messages], state.get("statelab_memo", {})

    return send


def by_compare(spec, messages):
    simulation = Simulation(
        Case(Conversation("x", messages), chars4), resolve(spec), Tools(chars4, Summarizer(chars4))
    )
    return [request for _, request, _ in simulation.calls()]


def size(messages):
    return sum(message_tokens(message, chars4) for message in messages if message["role"] != "system")


def check_valid(thread, sent, budget):
    talk = [message for message in sent if message["role"] != "system"]
    assert pairing_problem(sent) is None
    assert talk[-1]["role"] != "assistant"
    for before, message in zip([{"role": None}, *talk], talk, strict=False):
        assert not calls_of(message) or before["role"] in ("user", "tool")
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls_of(message))
    latest = next(message for message in reversed(thread) if message["role"] == "user")
    if budget is None or size([latest]) <= budget:
        assert any(message is latest for message in sent)
    else:
        assert set(re.findall(r"U\d+X", content_of(latest))) & set(re.findall(r"U\d+X", json.dumps(sent)))


def check_quotes(thread, sent):
    said = " ".join(content_of(message) for message in thread if message["role"] == "user")
    whole = " ".join(map(text_of, sent))
    for number in set(re.findall(r"[UV](\d+)X", whole)):
        assert next(sentence for form in SENTENCES if (sentence := form.format(number)) in said) in whole


def check_sources(sent):
    for message in (message for message in sent if message["role"] == "user"):
        source = "user"
        for line in content_of(message).splitlines():
            source = found[1] if (found := re.match(r"(user|assistant|tool|call)\b[^:|]*:", line)) else source
            assert not re.search(r"T\d+X", line) or source == "tool" or "-> tool:" in line, message


def check_objects(thread, sent):
    """What is kept is the same object, in its order. What is shortened keeps its other parts."""
    places = {id(message): at for at, message in enumerate(thread)}
    order = [places[id(message)] for message in sent if id(message) in places]
    assert order == sorted(set(order))
    assert [m for m in sent if m["role"] == "system"] == [m for m in thread if m["role"] == "system"]
    for message in (message for message in sent if message["role"] == "user" and id(message) not in places):
        assert message not in thread
        if isinstance(message["content"], list) or isinstance(original_of(message)["content"], list):
            assert (message["content"][0]["cache_control"], message["content"][1]) == (
                {"type": "ephemeral"},
                IMAGE,
            )


def check_thinking(messages, requests):
    """A block may be sent only after just what the model was sent when it wrote the block."""
    written_after = {}
    for at, sent in zip(ends(messages), requests, strict=True):
        for place, message in enumerate(sent):
            if without_thinking(message) is not message:
                assert sent[:place] == written_after[message["content"][0]["signature"]]
        for part in filter(is_signed_thinking, messages[at]["content"] or ()):
            written_after[part["signature"]] = sent


@pytest.mark.parametrize("spec", SPECS)
@settings(max_examples=40)
@given(conversations(), st.integers(130, 300) | st.integers(300, 2000))
def test_each_request(spec, messages, number):
    budget, spec, before = number if spec in BUDGETED else None, spec.format(number), json.dumps(messages)
    predicted = by_compare(spec, messages)
    for route in (applying(spec), as_middleware(spec)):
        requests = []
        for at in ends(messages):
            sent, memo = route(thread := messages[:at])
            requests.append(sent)
            check_valid(thread, sent, budget)
            check_quotes(thread, sent)
            check_sources(sent)
            check_objects(thread, sent)
            assert budget is None or size(sent) <= budget
            assert chars4(json.dumps(memo)) <= 100 + (budget or 0)
        check_thinking(messages, requests)
        assert [[*map(text_of, sent)] for sent in requests] == [[*map(text_of, sent)] for sent in predicted]
    assert json.dumps(messages) == before


@pytest.mark.parametrize("spec", BUDGETED)
@settings(max_examples=25)
@given(conversations(), st.integers(1, 130))
def test_even_a_tiny_budget_gives_a_valid_request(spec, messages, budget):
    for sent in by_compare(spec.format(budget), messages):
        talk = [message for message in sent if message["role"] != "system"]
        assert (pairing_problem(sent), talk[0]["role"]) == (None, "user")
        assert size(sent) <= budget + 85 * json.dumps(sent).count(
            '"detail"'
        )  # the latest message keeps its image


def quoting(text):
    return " ".join(f"There is {value}." for value in dict.fromkeys(re.findall(r"[UVT]\d+X", text)))


@pytest.mark.parametrize("route", [applying, as_middleware])
@pytest.mark.parametrize("spec", BUDGETED[1:6])
@settings(max_examples=20)
@given(conversations(system=False), st.integers(200, 900), st.sampled_from([None, quoting]), st.data())
def test_what_is_edited_or_removed_is_gone(route, spec, messages, budget, summarizer, data):
    send = route(spec.format(budget), summarizer=summarizer)
    for at in ends(messages):
        send(messages[:at])
    users = [at for at, message in enumerate(messages) if message["role"] == "user"]
    at, how = data.draw(st.sampled_from(users)), data.draw(st.sampled_from(["edit", "remove", "prune"]))
    stop = next((later for later in users if later > at), len(messages))
    changed = {
        "edit": [*messages[:at], {"role": "user", "content": "[removed]"}, *messages[at + 1 :]],
        "remove": messages[:at] + messages[stop:],
        "prune": messages[stop:],
    }[how] + chat("And now?")
    gone = set(re.findall(r"[UVT]\d+X", json.dumps(messages))) - set(
        re.findall(r"[UVT]\d+X", json.dumps(changed))
    )
    after = json.dumps(send(changed)).upper()
    assert gone
    assert [value for value in gone if value in after] == []


def long_chat(turns):
    return chat(*(f"Turn U{n}X. " + "Some small talk about the weather. " * 3 for n in range(2 * turns + 1)))


@pytest.mark.parametrize("route", [applying, as_middleware])
@pytest.mark.parametrize("spec", ["summary:500", "compact:1000", "mask:1+summary:500"])
def test_dropping_the_oldest_messages_pays_for_no_summary_again(route, spec):
    def paid(keep):
        read, messages = [], long_chat(60)
        send = route(spec, summarizer=lambda text: read.append(text) or "A summary.")
        for end in range(1, len(messages) + 1, 2):
            send(messages[max(0, end - keep) : end])
        return len(read)

    assert 3 < paid(41) <= paid(1000) + 1


@pytest.mark.filterwarnings("ignore:The summarizer raised")
@pytest.mark.parametrize("route", [applying, as_middleware])
@pytest.mark.parametrize("spec", ["summary:600", "compact:1000"])
@settings(max_examples=10)
@given(st.lists(st.sampled_from(["", " ", TimeoutError, None]), min_size=2, max_size=5))
def test_a_failed_summary_loses_nothing(route, spec, failures):
    script, read = [None, *failures], []

    def summarizer(text):
        if (failure := script.pop(0) if script else None) is TimeoutError:
            raise TimeoutError
        if failure is None:
            read.append(text)
        return f"Summary {len(read)}." if failure is None else failure

    send, messages = route(spec, summarizer=summarizer), long_chat(120)
    for end in range(1, len(messages) + 1, 2):
        sent, _ = send(messages[:end])
        assert not read or f"Summary {len(read)}." in json.dumps(sent)
    assert all(f"Summary {n}." in text for n, text in enumerate(read[1:], 1))
    assert re.findall(r"U(\d+)X", " ".join(read)) == [str(n) for n in range(" ".join(read).count("Turn U"))]
    assert not script


@pytest.mark.parametrize("spec", BUDGETED[:5])
def test_an_old_thread_has_no_more_counted_and_no_larger_a_memo(spec, monkeypatch):
    """Counting tokens is the costly step. How long a call takes is in benchmarks/calls.py."""

    counted = []

    def counting(text):
        counted.append(text)
        return chars4(text)

    def work(turns):
        messages = [m for n in range(turns) for m in (*chat(f"Order A-{n}00."), *called({"id": f"B-{n}00"}))]
        _, memo = statelab.apply(spec.format(400), messages[:-3])
        counted.clear()
        _, memo = statelab.apply(spec.format(400), messages, memo)
        return len(counted), len(json.dumps(memo))

    monkeypatch.setattr("statelab.strategies.running.tokenizer_named", lambda name: counting)
    (young, _), (old, memo) = work(300), work(1500)
    assert old <= 1.5 * young + 50
    assert memo < 4 * 400
