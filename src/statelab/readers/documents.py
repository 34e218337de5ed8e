"""Finding the run or the conversations in a JSON value, by its shape."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located
from statelab.readers.chat import is_message, read_messages
from statelab.readers.formats import FORMATS
from statelab.readers.logs import LOGS
from statelab.run.model import Run

Loaded = Run | list[Conversation]  # a source that shows more than messages is a run

_IDS = ("id", "conversation_id", "uuid", "session_id", "sample_id", "thread_id", "chatId")


def read_document(document: Any, name: str) -> Loaded:
    if log := next((each for each in LOGS if each.recognises(document)), None):
        run: Run = log.read(document, name)
        return run
    return conversations_in(document, name)


def conversations_in(document: Any, name: str) -> list[Conversation]:
    match document:
        case {"conversations": [{"messages": _} | {"mapping": _}, *_] as entries} | {"data": list(entries)}:
            document = entries  # an object that only wraps the list
    many = isinstance(document, list) and document and not any(map(is_message, document))
    entries = document if many else [document]
    found = []
    for number, entry in enumerate(entries, 1):
        with located(f"conversation {number}" if len(entries) > 1 else ""):
            found.append(_conversation(entry, name if len(entries) == 1 else f"{name}-{number}"))
    return found


def _conversation(entry: Any, name: str) -> Conversation:
    if isinstance(entry, list) or is_message(entry):
        read_messages(out := Builder(), entry if isinstance(entry, list) else [entry])
        return out.conversation(name)
    if isinstance(entry, dict) and (
        known := next((each for each in FORMATS if each.recognises(entry)), None)
    ):
        name = next((str(entry[key]) for key in _IDS if entry.get(key) is not None), name)
        conversation: Conversation = known.read(entry, name)
        return conversation
    found = f"the fields {', '.join(map(repr, list(entry)[:6]))}" if isinstance(entry, dict) else repr(entry)
    raise StatelabError(
        f"expected a list of messages, or an object with a 'messages' list, but found {found:.120}."
    )
