"""The turns that the recorder's benchmarks take."""

from statelab.conversation import Conversation
from statelab.strategies.messages import Message, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


def text(seed: int) -> str:
    """About 300 characters that no other turn has."""
    return " ".join(f"item {(seed * 7919 + n * 104729) % 99991} ok" for n in range(22))


def conversation(turns: int) -> Conversation:
    """A question and a reply each turn, with a call of the tool `look` in every fourth."""
    messages: list[Message] = []
    for turn in range(turns):
        messages.append({"role": "user", "content": text(3 * turn)})
        if turn % 4 == 0:
            messages.append({"role": "assistant", "tool_calls": [tool_call(f"c{turn}", "look", "{}")]})
            messages.append({"role": "tool", "tool_call_id": f"c{turn}", "content": text(3 * turn + 1)})
        messages.append({"role": "assistant", "content": text(3 * turn + 2)})
    return Conversation("made", messages)
