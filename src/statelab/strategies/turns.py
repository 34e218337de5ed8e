"""Which turn each message of a transcript belongs to."""

from collections.abc import Sequence

from .messages import Message


def turn_numbers(messages: Sequence[Message]) -> list[int]:
    """The turn of each message, from 1. User messages in a row are one input."""
    turn, answered, turns = 0, True, []
    for message in messages:
        if message["role"] == "user" and answered:
            turn, answered = turn + 1, False
        answered = answered or message["role"] == "assistant"
        turns.append(max(turn, 1))
    return turns
