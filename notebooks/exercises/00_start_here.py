"""Checkers and hints for lesson 00."""

from copy import deepcopy
from typing import Any

from statelab.course.kit import expect, translate

HINTS = {
    "chat": [
        translate("A turn adds two messages to the list: one before the model is called, and one after."),
        translate(
            'A message looks like {"role": "user", "content": text}. Use history.append: the caller keeps the list.'
        ),
    ],
    "total-sent": [
        translate(
            "Turn 1 sends `asked` tokens. Turn 2 sends turn 1's message, its reply and the new message."
        ),
        translate(
            "A turn with n turns before it sends n * (asked + answered) + asked. Add that up for n in range(turns)."
        ),
    ],
}


def chat(answer: Any) -> str:
    requests, history = [], []

    def send(messages: list[dict[str, str]]) -> str:
        requests.append(deepcopy(messages))
        return f"reply {len(requests)}"

    replies = [answer(history, "I am Mei.", send), answer(history, "Who am I?", send)]
    whole = [
        {"role": "user", "content": "I am Mei."},
        {"role": "assistant", "content": "reply 1"},
        {"role": "user", "content": "Who am I?"},
        {"role": "assistant", "content": "reply 2"},
    ]
    expect(len(requests), 2, translate("The number of calls to send() in two turns:"))
    expect(requests[0], whole[:1], translate("What the model was sent on the first turn:"))
    expect(requests[1], whole[:3], translate("What the model was sent on the second turn:"))
    expect(history, whole, translate("The caller's history after two turns:"))
    expect(replies, ["reply 1", "reply 2"], translate("What chat() returned:"))
    return translate("The second request held the first exchange and the new question.")


def total_sent(answer: Any) -> str:
    for turns, asked, answered in [(1, 10, 50), (2, 10, 50), (3, 7, 0), (10, 20, 80), (100, 20, 80)]:
        held = sent = 0
        for _ in range(turns):
            sent += held + asked
            held += asked + answered
        rule = translate(
            "Add up all the requests. Each holds the earlier messages and replies, and its own user message."
        )
        expect(answer(turns, asked, answered), sent, f"{rule}\ntotal_sent({turns}, {asked}, {answered}):")
    return translate(
        "Ten times the turns cost {ratio:.0f} times the tokens.",
        ratio=answer(100, 20, 80) / answer(10, 20, 80),
    )
