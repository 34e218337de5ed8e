import openai
import pytest
from answers import broken

AS_MESSAGE = 'input=[{"role": "system", "content": rules}, {"role": "user", "content": text}]'
CHAINED = 'input=text, previous_response_id=ticket["head"]'
HEAD = 'ticket["head"] = response.id'

WRONG = {
    ("chain-turn", "chain_turn"): [
        ("instructions=rules", "instructions=None if head else rules", "after the rules changed"),
        ("input=text, instructions=rules", AS_MESSAGE, "after the rules changed"),
        ("heads[thread_id] = response.id", "heads.setdefault(thread_id, response.id)", "third turn"),
        ("heads[thread_id] = response.id", "pass", "threads in heads"),
        ("heads.get(thread_id)", "next(reversed(heads.values()), None)", "second thread"),
        ("response.output_text", "response.id", "first turn returned"),
    ],
    ("strike-from-conversation", "strike"): [
        (".list(conversation_id))", ".list(conversation_id).data)", "still hold"),
        ("list(client", "(client", "just deleted"),
        ("in item.content", "in item.content[:1]", "Use 7305"),
        ('item.type == "message"', 'item.type == "message" and item.role == "user"', "Line 1."),
        ('item.type == "message" and ', "", "AttributeError"),
        ('== "message" and', '!= "message" or', "without the secret"),
    ],
    ("survive-forgetting", "durable_turn"): [
        (CHAINED, "input=asked", "wire while the chain was alive"),
        ("input=asked", "input=text", "saw after the provider forgot"),
        ("input=asked", "input=asked[:-1]", "saw after the provider forgot"),
        ('error.code != "previous_response_not_found"', "False", "Attempts"),
        ("            raise\n", '            return "Sorry."\n', "no error was raised"),
        (HEAD, 'ticket["head"] = ticket["head"] or response.id', "after a recovery"),
        ("    try:", '    ticket["messages"] = asked\n    try:', "turn that failed"),
        (', {"role": "assistant", "content": response.output_text}', "", "Your copy"),
    ],
}


@pytest.mark.parametrize(
    ("name", "variable", "old", "new", "told"), [(*key, *case) for key in WRONG for case in WRONG[key]]
)
def test_a_wrong_answer_is_told_what_differed(name, variable, old, new, told):
    verdict = broken(name, variable, old, new, openai=openai)
    assert verdict.status == "wrong"
    assert told in verdict.text
