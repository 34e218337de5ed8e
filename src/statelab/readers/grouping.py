"""Which conversation each row belongs to."""

from collections import defaultdict
from itertools import groupby

from statelab.errors import StatelabError
from statelab.readers.chat import role_of
from statelab.readers.columns import other_ids, plain
from statelab.readers.dates import readings
from statelab.readers.encoded import decoded
from statelab.readers.order import Order, direction
from statelab.readers.rows import Rows

_PEOPLE = ("user", "customer", "client", "usuario", "idusuario", "idcliente", "用户", "客户")
_MAYBE_TURNS = ("run", "trace", "request", "invocation", "exchange", "correlation")


def grouped(rows: Rows, name: str) -> dict[str, Order]:
    """The places of each conversation's rows, by its id."""
    everything = list(range(len(rows.values)))
    ids = named_ids(rows) or _other_ids(rows)
    if not ids:
        is_log = rows.columns.keys() & {"time", "date", "clock", "position"}
        if rows.layout == "pair" and len(everything) > 1 and not is_log:
            return {f"{name}-{at + 1}": [at] for at in everything}
        _check_numbers(rows)
        return {name: everything}
    if len(named := set(ids) - {""}) == 1 and not rows.origin.is_table:
        return {named.pop(): everything}
    groups, key = defaultdict(list), name
    for at, id_ in enumerate(ids):
        # A spreadsheet saves a merged cell in its first row, and leaves the rest blank.
        has_none = not (id_ or rows.origin.is_table) and role_of(rows.values[at]) == "user"
        groups[key := name if has_none else id_ or key].append(at)
    return groups


def _ids(rows: Rows, heading: str) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in rows.cells(heading)]


def named_ids(rows: Rows) -> list[str] | None:
    """Each row's value under a heading such as "session_id", if there is one. It may be in `metadata`."""
    if "conversation" not in rows.columns and "metadata" in rows.headings:
        rows = Rows(list(map(decoded, rows.cells("metadata"))), rows.origin)
    found = [ids for heading in rows.columns.get("conversation", ()) if any(ids := _ids(rows, heading))]
    if len(found) > 1 and any(len(set(zip(*found, strict=True))) != len(set(ids)) for ids in found):
        rows.heading("conversation")  # the columns disagree, and this says so
    return found[0] if found else None


def _other_ids(rows: Rows) -> list[str] | None:
    """Any other id names conversations if most of its values are shared by a user's message and a reply."""
    if {"kind", "parts"} <= set(rows.headings):  # one history of pydantic-ai's, with a run_id for each turn
        return None
    texts = ("question", "answer") if rows.layout == "pair" else ("role", "text")
    in_use = {each for column in texts for each in rows.columns.get(column, ())}
    found, unclear = [], None
    for heading in (each for each in other_ids(rows.headings) if each not in in_use):
        ids, is_person = _ids(rows, heading), plain(heading).startswith(_PEOPLE)
        values = len(set(ids) - {""})
        if values < 2 or (values == len(ids) and not (is_person and rows.layout == "pair")):
            continue
        roles: dict[str, list[str | None]] = defaultdict(list)
        last = ""
        for at, id_ in enumerate(ids):
            if last := id_ or (last if is_person and rows.origin.is_table else ""):
                roles[last] += map(role_of, rows.messages([at]))
        if 2 * sum("user" in each and "assistant" in each for each in roles.values()) < values:
            continue
        is_one_turn_each = len(list(groupby(filter(None, ids)))) == values and all(
            each.count("user") <= 1 for each in roles.values()
        )
        if is_one_turn_each and plain(heading).startswith(_MAYBE_TURNS):
            unclear = heading
        else:
            found.append(ids)
    if unclear and not found:
        raise StatelabError(
            f"{unclear!r} changes at each turn, so it could name turns or whole conversations.",
            "Rename it to turn_id or to conversation_id.",
        )
    return max(found, key=lambda ids: len(set(ids)), default=None)  # the one that merges least


def _check_numbers(rows: Rows) -> None:
    for heading in rows.columns.get("position", ()) if rows.origin.unit else ():
        for numbers in readings(rows.cells(heading)):
            if direction(numbers) is None and len(list(groupby(numbers))) > len(set(numbers)):
                raise StatelabError(
                    f"the numbers in {heading!r} start again, so the rows may be of several conversations.",
                    "Add a conversation_id column.",
                )
