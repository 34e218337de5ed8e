"""A transcript as the run that it implies, in which each reply was sent all that came before it."""

import json
from datetime import datetime

from statelab.conversation import Conversation
from statelab.database.deltas import Lists
from statelab.run.model import Invocation, Item, Row, Step, Story, Thread
from statelab.strategies.messages import kind_of
from statelab.strategies.tokens import message_tokens
from statelab.strategies.turns import turn_numbers


def as_story(conversation: Conversation) -> Story:
    items: dict[str, Item] = {}
    ids = []
    for message in conversation.messages:
        ids.append(spelt := json.dumps(message, sort_keys=True))
        items.setdefault(spelt, Item(kind_of(message), message_tokens(message), spelt))
    turns, thread = turn_numbers(conversation.messages), Thread(conversation.id)
    calls: list[Row] = []
    last: Row = {"id": None, "messages": 0, "tokens": 0}
    replies = [
        at for at, message in enumerate(conversation.messages) if at and message["role"] == "assistant"
    ]
    for at in [*replies, len(ids)]:  # the last stands for the request that would come next
        new = ids[last["messages"] : at]
        last = {
            "id": str(at),
            "parent_id": last["id"],
            "ops": [[0, last["messages"]], *new] if calls else new,
            "messages": at,
            "tokens": last["tokens"] + sum(items[id_].tokens for id_ in new),
            "reply_id": ids[at] if at < len(ids) else None,
            "purpose": "agent",
            "node": None,
        }
        calls.append(last)
        thread.steps.append(
            Step(Invocation({"turn": turns[min(at, len(ids) - 1)]}), datetime.min, None, last)
        )
    return Story(conversation.id, "transcript", [thread], items, Lists(conversation.id, calls))
