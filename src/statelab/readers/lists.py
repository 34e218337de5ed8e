"""Reading rows of messages as conversations, each oldest first."""

from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located
from statelab.readers.chat import read_message, read_messages, role_of
from statelab.readers.encoded import with_blocks
from statelab.readers.grouping import grouped
from statelab.readers.order import Order, last_branch
from statelab.readers.origin import Origin
from statelab.readers.row_order import RowOrder
from statelab.readers.rows import Rows

_PLAIN = ({"role", "content"}, {"from", "value"})


def read_list(out: Builder, items: list[Any]) -> None:
    """Read the messages of one conversation."""
    if (
        items
        and type(items[0]) is dict
        and items[0].keys() in _PLAIN
        and role_of(items[0]) in ("user", "system")
    ):
        read_messages(out, with_blocks(items))  # it starts well, and has no times or ids to look at
        return
    rows = Rows(items, Origin())
    [order] = RowOrder(rows, may_sort=False).oldest_first([list(range(len(items)))])
    _read(out, rows, order)


def read_rows(values: list[Any], name: str, origin: Origin) -> list[Conversation]:
    """Read messages that may be of several conversations."""
    rows, found, bad_before = Rows(values, origin), [], len(origin.problems)
    groups = grouped(rows, name)
    orders = RowOrder(rows, may_sort=bool(origin.unit) or len(groups) > 1).oldest_first(list(groups.values()))
    for key, order in zip(groups, orders, strict=True):
        _read(out := Builder(is_strict=True), rows, order)
        found.append(out.conversation(key))
    origin.check(len(values) - (len(origin.problems) - bad_before))
    return found


def _read(out: Builder, rows: Rows, order: Order) -> None:
    places, items, prompt = [], [], None
    for at in _branch(out, rows, order):
        try:
            said = rows.messages_at(at)
        except Exception as error:
            _skip_or_raise(rows.origin, at, error)
            continue
        if not said:
            out.skipped["row with no text"] += 1
        elif rows.layout == "pair" and role_of(said[0]) == "system":
            said, prompt = said[1:] if said[0] == prompt else said, said[0]  # each row repeats it
        places += [at] * len(said)
        items += said
    for at, item in zip(places, with_blocks(items, rows.origin.is_table), strict=True):
        start = len(out.messages)
        try:
            read_message(out, item)
        except Exception as error:
            del out.messages[start:]
            _skip_or_raise(rows.origin, at, error)


def _skip_or_raise(origin: Origin, at: int, error: Exception) -> None:
    """Only a line of JSON Lines or a row of Parquet is skipped."""
    try:
        with located(origin.place(at, "message")):
            raise error
    except StatelabError as placed:
        if origin.is_table or not origin.unit:
            raise
        origin.problems.append(str(placed))


def _branch(out: Builder, rows: Rows, order: Order) -> Order:
    """Rows that name their parents may form a tree, in which a reply that was written again is a branch."""
    if not {"id", "parent"} <= rows.columns.keys():
        return order
    ids, parents = ([rows.cell(at, rows.columns[key][0]) for at in order] for key in ("id", "parent"))
    if sum(parent in (None, "") for parent in parents) > 1 or (branch := last_branch(ids, parents)) is None:
        return order  # a parent only says what a message replies to
    out.skipped.update(["message on another branch"] * (len(order) - len(branch)))
    return [order[at] for at in branch]
