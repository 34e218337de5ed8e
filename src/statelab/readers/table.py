"""Parsing CSV and TSV, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from statelab.errors import StatelabError
from statelab.readers.columns import columns_in
from statelab.readers.origin import Origin

_HEADER_WITHIN = 30  # lines
_LAYOUTS = (("role", "text"), ("question", "answer"))


def _header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The header's place, its delimiter and its cells."""
    found = []
    for number, line in enumerate(lines):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            cells = csv.reader([line[:5000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True)
            columns = columns_in(tuple(row := [cell.strip() for cell in next(cells, [])])).keys()
            if any(columns >= set(layout) for layout in _LAYOUTS):
                return number, delimiter, row
            # One such heading could be a title, so the next row must have JSON.
            below = next(filter(lambda text: text.strip(",;\t| \r\n"), lines[number + 1 :]), "")
            if columns & {"messages", "message"} and '":' not in line and ("[" in below or "{" in below):
                found.append((number, delimiter, row))
    return found[0] if found else None


def parse_table(text: str) -> tuple[list[dict[str, str]], Origin] | None:
    """The rows, each by its headings. None if no line near the top is a header that we know."""
    file = io.StringIO(text, newline="")
    if not (found := _header(list(islice(file, _HEADER_WITHIN)))):
        return None
    above, delimiter, header = found
    columns = columns_in(tuple(header))
    for column in next((layout for layout in _LAYOUTS if columns.keys() >= set(layout)), ()):
        if len(same := columns[column]) > 1:
            raise StatelabError(
                f"line {above + 1}: both {same[0]!r} and {same[1]!r} could be the {column} column.",
                "Rename one of them.",
            )
    file.seek(0)
    rows, lines = [], []
    for line, row in _rows(islice(file, above + 1, None), delimiter, above + 1):
        cells = [cell.replace("\r\n", "\n").replace("\r", "\n").strip() for cell in row]
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise StatelabError(
                f"line {line}: it has {len(row)} cells, and the header has {len(header)}.",
                f"Put text that holds {delimiter!r} in quotes.",
            )
        rows.append(dict(zip(header, cells + [""] * len(header), strict=False)))
        lines.append(line)
    return rows, Origin("line", lines, is_table=True)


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
