"""CSV and TSV with a column for the role and one for the text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.builder import Builder, located, role_named
from statelab.readers.chat import read_messages
from statelab.strategies.text import fold, parsed

# The headings that each column may have, in groups, best first. Two headings from one group are ambiguous.
_HEADINGS = {
    "role": ["role rol", "speaker sender author from hablante autor remitente"],
    "text": ["text content texto contenido", "message body utterance value mensaje"],
    "conversation": [
        "conversationid conversation conversacion idconversacion",
        "threadid thread sessionid session chatid chat ticketid ticket dialogueid dialogid",
    ],
    "tool_calls": ["toolcalls"],
    "tool_call_id": ["toolcallid"],
    "name": ["name toolname"],
}
_HEADER_WITHIN = 30  # lines


def _columns(row: list[str]) -> dict[str, list[int]]:
    cells = [re.sub(r"[\W_]", "", fold(cell)) for cell in row]
    found = {}
    for column, ranks in _HEADINGS.items():
        matches = ([at for at, cell in enumerate(cells) if cell in rank.split()] for rank in ranks)
        if best := next(filter(None, matches), None):
            found[column] = best
    return found


def _header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            row = next(
                csv.reader([line[:5000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True), []
            )
            if {"role", "text"} <= _columns(row).keys():
                return number, delimiter, row
    return None


def read_table(text: str, name: str) -> list[Conversation] | None:
    """The conversations, or None if no line near the top is such a header."""
    file = io.StringIO(text, newline="")
    if not (found := _header(list(islice(file, _HEADER_WITHIN)))):
        return None
    above, delimiter, header = found
    columns = _columns(header)
    for column, (first, *others) in columns.items():
        if others:
            raise StatelabError(
                f"line {above + 1}: both {header[first]!r} and {header[others[0]]!r} could be the {column} column. "
                "Rename one of them."
            )
    file.seek(0)
    builders: dict[str, Builder] = {}
    conversation = name
    for line, row in _rows(islice(file, above + 1, None), delimiter, above + 1):
        if not any(map(str.strip, row)) or [cell.strip() for cell in row] == [
            cell.strip() for cell in header
        ]:
            continue
        with located(f"line {line}"):
            if any(map(str.strip, row[len(header) :])):
                raise StatelabError(
                    f"it has {len(row)} cells, and the header has {len(header)}. "
                    f"Put text that holds {delimiter!r} in quotes."
                )
            cells = {column: row[at] if at < len(row) else "" for column, (at,) in columns.items()}
            # A spreadsheet saves a merged cell in its first row, and leaves the rest blank.
            conversation = cells.get("conversation", "").strip() or conversation
            _read_row(builders.setdefault(conversation, Builder()), cells)
    return [out.conversation(key) for key, out in builders.items()]


def _rows(lines: Iterator[str], delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    reader, start = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True), above + 1
    try:
        for row in reader:
            yield start, row
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise StatelabError(
            f"line {start}: its quotes do not match ({error}). "
            "Put the whole cell in quotes, and double those inside it."
        ) from None


def _read_row(out: Builder, cells: dict[str, str]) -> None:
    role, text = role_named(cells["role"]), cells["text"].replace("\r\n", "\n").replace("\r", "\n").strip()
    calls = parsed(cell) if (cell := cells.get("tool_calls", "").strip()) else []
    if calls is None:
        raise StatelabError("its tool_calls cell is not JSON.")
    if text or calls or role == "tool":
        extras = {key: cells.get(key, "").strip() for key in ("tool_call_id", "name")}
        read_messages(out, [{"role": role, "content": text, "tool_calls": calls, **extras}])
    else:
        out.skipped["row with no text"] += 1
