"""Finding the run or the conversations in a JSON value, by its shape."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located
from statelab.readers.columns import columns_in
from statelab.readers.encoded import decoded
from statelab.readers.formats import FORMATS, gemini, pages
from statelab.readers.grouping import named_ids
from statelab.readers.lists import read_list, read_rows
from statelab.readers.logs import LOGS
from statelab.readers.origin import Loaded, Origin
from statelab.readers.rows import Rows, are_messages
from statelab.run.model import Run

__all__ = ["Loaded", "conversations_in", "find_conversations", "find_in", "read_document"]

_IDS = ("id", "conversation_id", "uuid", "session_id", "sample_id", "thread_id", "chatId")


def read_document(document: Any, name: str) -> Loaded:
    return (origin := Origin()).noted(find_in(document, name, origin))


def conversations_in(document: Any, name: str) -> list[Conversation]:
    found = (origin := Origin()).noted(find_conversations(document, name, origin))
    assert isinstance(found, list)
    return found


def find_in(document: Any, name: str, origin: Origin) -> Loaded:
    """Bad entries are skipped, and added to the origin's problems."""
    # Each kind of log searches all that it is given, which is slow for a long list of plain messages.
    start = document[:1000] if isinstance(document, list) and are_messages(document) else document
    if log := next((each for each in LOGS if each.recognises(start)), None):
        run: Run = log.read(document, name)
        return run
    return find_conversations(document, name, origin)


def find_conversations(document: Any, name: str, origin: Origin) -> list[Conversation]:
    entries = _entries(decoded(document))
    if origin.unit and len(entries) != len(origin.numbers):  # they are not the file's lines any more
        origin.unit = None
    first = [_unpacked(entry) for entry in entries[:20]]
    if (are_messages(first) and not origin.is_table) or (
        not any(isinstance(entry, list) or _format_of(entry, origin) for entry in first)
        and Rows(entries[:20], origin).layout
    ):
        return read_rows(entries, name, origin)
    found = []
    for at, entry in enumerate(entries):
        try:
            with located(origin.place(at, "conversation") if len(entries) > 1 or origin.unit else ""):
                found.append(_conversation(entry, name if len(entries) == 1 else f"{name}-{at + 1}", origin))
        except StatelabError as error:
            if len(entries) == 1:
                raise
            origin.problems.append(str(error))
    origin.check(len(found))
    return found


def _entries(document: Any) -> list[Any]:
    """The conversations, or else the messages, without any object that only wraps them."""
    match document:
        case {"conversations": [{"messages": _} | {"mapping": _} | {"chat_messages": _}, *_] as entries}:
            return list(entries)
        case {"data": list(entries)} if not pages.recognises(document):
            return entries
        case {"messages": list(entries)} if len(set(named_ids(Rows(entries, Origin())) or ()) - {""}) > 1:
            return entries
        case list() if joined := pages.joined(document) or gemini.joined(document):
            return [joined]
    return document if isinstance(document, list) else [document]


def _unpacked(entry: Any) -> Any:
    """The entry with its request and response side by side, and with real lists for lists in strings."""
    entry = decoded(entry)
    if not isinstance(entry, dict):
        return entry
    for key in ("request", "response"):
        if isinstance(inner := entry.get(key), dict):
            entry = entry | inner
    for heading in columns_in(tuple(entry)).get("messages", ()):
        match entry[heading]:
            case str(text) if isinstance(items := decoded(text), list):
                entry = entry | {"contents" if heading == "contents" else "messages": items}
            case str(text) if text.lstrip()[:2] in ("[{", "[\n"):
                entry = entry | {"messages": text}  # so that the error names it
    return entry


def _format_of(entry: Any, origin: Origin) -> Any:
    if not isinstance(entry, dict) or (origin.is_table and not entry.keys() & {"messages", "contents"}):
        return None
    for each in FORMATS:
        if each.recognises(entry):
            return each
    return None


def _conversation(entry: Any, name: str, origin: Origin) -> Conversation:
    entry = _unpacked(entry)
    if isinstance(entry, list):
        read_list(out := Builder(is_strict=True), entry)
        return out.conversation(name)
    if known := _format_of(entry, origin):
        conversation: Conversation = known.read(entry, _id_of(entry) or name)
        return conversation
    if isinstance(entry, dict) and isinstance(entry.get("messages"), str):
        raise StatelabError("its 'messages' is text that is not a whole JSON list.")
    found = f"the fields {', '.join(map(repr, list(entry)[:6]))}" if isinstance(entry, dict) else repr(entry)
    raise StatelabError(
        f"expected a list of messages, or an object with a 'messages' list, but found {found:.120}."
    )


def _id_of(entry: dict[str, Any]) -> str | None:
    for key in (*_IDS, *columns_in(tuple(entry)).get("conversation", ())):
        if isinstance(id_ := entry.get(key), (str, int)) and str(id_)[:1] not in "[{":
            return str(id_)
    return None
