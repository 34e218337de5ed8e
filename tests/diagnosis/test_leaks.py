"""One user's value in another user's request."""

import pytest
from diagnosed import agno_desk, desk, outsider, talk, thread, user
from fixing import calling, codes, finding, result, said

import statelab

CARD = "My card is CARD-1111."


def ana_then_ben(anas, bens, second="ben"):
    send = outsider()
    send(anas, "a", "ana")
    send(bens, "b", second)


def told(text, asks="What do you have?"):
    return [user(asks), calling(), result(text=text)]


def test_a_tool_keeps_one_card_for_everyone():
    cards = []

    def save_card(card: str):
        """Save a card."""
        cards.append(card)
        return "Saved."

    def read_card():
        """Read the card."""
        return cards[-1]

    script = [{"name": "save_card", "args": {"card": "CARD-1111"}}, "Saved.", {"name": "read_card"}, "Here."]
    agent = agno_desk(script, tools=[save_card, read_card])
    agent.run(CARD, session_id="a", user_id="ana")
    agent.run("Which card do I have?", session_id="b", user_id="ben")
    row = finding("cross-user-leak")
    assert (row.severity, row.thread_id) == ("error", "b")
    assert "“CARD-1111” was first given by “ana” in thread “a”" in row.why
    assert "a request of “ben”, in a result of the tool “read_card”" in row.why
    assert "run_context.session_state" in row.fix


@pytest.mark.parametrize(
    ("anas", "bens", "place"),
    [
        (CARD, [user(CARD), said("assistant", "Noted."), user("Hello.")], "the history"),
        (
            "Write to ana@example.com.",
            [said("system", "Email: ana@example.com"), user("Hi.")],
            "the system prompt",
        ),
        ("Me llamo Ana Torres.", told('{"name": "Ana Torres"}'), "the tool “track”"),
        ("Save 4111 1111 1111 1111 for me.", told("4111 1111 1111 1111"), "the tool “track”"),
    ],
)
def test_the_ways_that_a_value_travels(anas, bens, place):
    ana_then_ben([user(anas)], bens)
    assert place in finding("cross-user-leak").why


def test_a_lookup_that_finds_the_value_may_be_of_a_catalogue():
    ana_then_ben([user("My kettle is SKU-1234.")], told("SKU-1234 is a kettle."))
    assert finding("cross-user-leak").severity == "warning"
    saving = [
        user(CARD),
        said("assistant", "Noted."),
        user("Go on."),
        calling("c2", "save", '{"card": "CARD-1111"}'),
    ]
    send = outsider()
    send(saving[:1], "a", "ana")
    send([*saving, result("c2")], "a", "ana")
    send(told("CARD-1111"), "b", "ben")
    assert finding("cross-user-leak").severity == "error"


def test_a_prompt_filled_in_once_from_the_first_users_context():
    agent = desk(system_prompt="The account is AC-1001.", tools=[])
    for name, account in [("ana", "AC-1001"), ("ben", "AC-2002")]:
        talk(agent, "Hello.", config=thread(name), context={"user_id": name, "account": account})
    assert "“AC-1001” is the “account” of “ana”" in finding("cross-user-leak").why


@pytest.mark.parametrize(
    ("anas", "bens"),
    [
        (
            [said("system", "Quote HELP-2024."), user("My code is HELP-2024.")],
            [said("system", "Quote HELP-2024."), user("Hi.")],
        ),
        ([user("Is SKU-1234 in stock?")], told("SKU-1234 is a kettle.")),
        ([user("My kettle is SKU-1234.")], told("SKU-1234, SKU-5678")),
        (
            [*told("SKU-1234"), said("assistant", "SKU-1234."), user("My choice is SKU-1234.")],
            told("SKU-1234"),
        ),
        ([user(CARD)], told("CARD-1111 is valid.", asks="Is CARD-1111 valid?")),
        ([user(CARD)], told("CARD-11112")),
        ([user("My flight is on 2024-05-17, for 1,250.00.")], told("2024-05-17: 1,250.00")),
    ],
)
def test_values_that_both_may_have(anas, bens):
    ana_then_ben(anas, bens)
    assert codes() == []


def test_one_users_memory_across_threads():
    ana_then_ben([user(CARD)], told("CARD-1111"), second="ana")
    assert codes() == []
    assert "as only one user was named" in statelab.diagnose("run").attrs["examined"]


def test_a_shared_thread_is_reported_as_that():
    agent = desk(tools=[])
    for name, text in [("ana", CARD), ("ben", "Hello.")]:
        talk(agent, text, context={"user_id": name})
    assert codes() == ["shared-thread"]
