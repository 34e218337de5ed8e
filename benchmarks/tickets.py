"""A support ticket of any length."""

import json
import re

import statelab
from statelab.conversation import Conversation
from statelab.strategies.turns import turn_numbers


def ticket(turns: int) -> Conversation:
    """The long sample again and again, with new ids and no message repeated."""
    system, *sample = statelab.load("long-ticket")[0].messages
    messages = [system]
    for lap in range(turns // 100 + 1):
        for message in json.loads(re.sub(r"(?<=[A-Z]-)(?=\d)", str(lap), json.dumps(sample))):
            if message["role"] != "tool" and message["content"]:
                message["content"] += " ." * lap
            messages.append(message)
    return Conversation("long", messages[: turn_numbers(messages).index(turns + 1)])
