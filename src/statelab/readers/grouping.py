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
    return _with_people(rows, found[0]) if found else None


def _other_ids(rows: Rows) -> list[str] | None:
    """Any other id names conversations if a user's messages and their replies share its values."""
    if {"kind", "parts"} <= set(rows.headings):  # one history of pydantic-ai's, with a run_id for each turn
        return None
    texts = ("question", "answer") if rows.layout == "pair" else ("role", "text")
    in_use = {each for column in texts for each in rows.columns.get(column, ())}
    found, unclear = [], None
    for heading in (each for each in other_ids(rows.headings) if each not in in_use):
        ids, is_person = _ids(rows, heading), heading in rows.columns.get("person", ())
        values = len(set(ids) - {""})
        if values < 2 or (values == len(ids) and not (is_person and rows.layout == "pair")):
            continue
        may_be_merged = rows.origin.is_table and bool(ids[0]) and "" in ids
        roles = _roles(rows, _filled_down(ids) if may_be_merged else ids)
        if not _are_dialogues(roles):
            continue
        is_one_turn_each = len(list(groupby(filter(None, ids)))) == values and all(
            each.count("user") <= 1 for each in roles
        )
        if (may_be_merged and not is_person) or (
            is_one_turn_each and plain(heading).startswith(_MAYBE_TURNS)
        ):
            unclear = heading
        else:
            found.append(ids)
    if unclear and not found:
        raise StatelabError(
            f"{unclear!r} could name whole conversations, or only parts of one.",
            "Rename it to conversation_id, or to turn_id.",
        )
    return max(found, key=lambda ids: len(set(ids)), default=None)  # the one that merges least


def _filled_down(ids: list[str]) -> list[str]:
    last = ""
    return [last := id_ or last for id_ in ids]


def _roles(rows: Rows, ids: list[str]) -> list[list[str | None]]:
    """For each id, the roles of its rows."""
    roles: dict[str, list[str | None]] = defaultdict(list)
    for at, id_ in enumerate(ids):
        if id_:
            roles[id_] += map(role_of, rows.messages([at]))
    return list(roles.values())


def _are_dialogues(roles: list[list[str | None]]) -> bool:
    asked = [each for each in roles if "user" in each]
    return 2 * len(asked) > len(roles) and any("assistant" in each for each in asked)


def _with_people(rows: Rows, ids: list[str]) -> list[str]:
    """Where each person's sessions are numbered from 1, a number alone does not name a conversation."""
    if "person" in rows.columns and all(id_.isdecimal() and len(id_) < 4 for id_ in ids):
        people = _ids(rows, rows.columns["person"][0])
        both = [f"{person}/{id_}" for person, id_ in zip(people, ids, strict=True)]
        if all(people) and len(set(both)) > len(set(ids)) and _are_dialogues(_roles(rows, both)):
            return both
    return ids


def _check_numbers(rows: Rows) -> None:
    for heading in rows.columns.get("position", ()) if rows.origin.unit else ():
        for numbers in readings(rows.cells(heading)):
            if direction(numbers) is None and len(list(groupby(numbers))) > len(set(numbers)):
                raise StatelabError(
                    f"the numbers in {heading!r} start again, so the rows may be of several conversations.",
                    "Add a conversation_id column.",
                )
