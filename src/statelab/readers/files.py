"""Reading a file, whatever its name: JSON, JSON Lines, a table, Parquet, a zipped export or a SQLite database."""

import json
import re
import zipfile
import zlib
from pathlib import Path

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.databases.opening import opened
from statelab.readers.databases.store import read_threads
from statelab.readers.documents import find_conversations, find_in
from statelab.readers.json_text import parse_json
from statelab.readers.origin import Loaded, Origin
from statelab.readers.parquet import json_rows, parse_row
from statelab.readers.table import parse_table

MAX_BYTES = 2**30
_AS_CSV = 'Save the sheet as "CSV UTF-8".'
_NOT_READ = {  # by their first bytes
    b"\xd0\xcf\x11\xe0": ("an Excel workbook (.xls), or another Office file", _AS_CSV),
    b"\x1f\x8b": ("compressed with gzip", "Unpack it first."),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", "Unpack it first."),
    b"%PDF-": ("a PDF", "Export the conversation as JSON or CSV."),
    b"ARROW1": ("an Arrow file", "Save it as Parquet or JSON Lines."),
    b"\xff\xff\xff\xff": ("an Arrow file", "Save it as Parquet or JSON Lines."),
}


def read_file(path: Path, thread_id: str | None, encoding: str | None = None) -> Loaded:
    try:
        with path.open("rb") as file:
            magic = file.read(16)
        if magic == b"SQLite format 3\0":
            with opened(path) as stores:
                return read_threads(stores, thread_id, path.name)
        if magic.startswith(b"PK\3\4"):
            return _zipped(path, thread_id, encoding)
        if magic.startswith(b"PAR1"):
            return _parquet(path, thread_id)
        _check_size(path.stat().st_size)
        return read_bytes(path.read_bytes(), path.stem, encoding, thread_id)
    except OSError as error:
        raise StatelabError(f"it cannot be read ({error.strerror or error}).") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise StatelabError(
            f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}. Split it into smaller files."
        )


def _zipped(path: Path, thread_id: str | None, encoding: str | None) -> Loaded:
    found: list[Conversation] = []
    whole = Origin()
    try:
        with zipfile.ZipFile(path) as archive:
            if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
                raise StatelabError("it is an Excel workbook (.xlsx), or another office file.", _AS_CSV)
            parts = [
                p for p in archive.infolist() if re.search(r"(^|/)conversations(-\d+)?\.json$", p.filename)
            ]
            if not parts:
                raise StatelabError(
                    "this archive has no conversations.json.", "Unpack it, and give one file."
                )
            _check_size(sum(part.file_size for part in parts))
            for part in parts:
                document, origin = parse_json(_text(archive.read(part), encoding))
                found += find_conversations(document, path.stem, origin)
                whole.problems += [f"{part.filename}, {problem}" for problem in origin.problems]
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise StatelabError(f"this archive cannot be read ({error}).") from None
    return whole.noted(found, thread_id)


def _parquet(path: Path, thread_id: str | None) -> Loaded:
    rows, size = [], 0
    for row in json_rows(path):
        _check_size(size := size + len(row))
        rows.append(parse_row(row))
    origin = Origin("row", range(1, len(rows) + 1))
    return origin.noted(find_in(rows, path.stem, origin), thread_id)


def _text(data: bytes, encoding: str | None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StatelabError(
            f"line {line} is not {encoding or 'UTF-8 or UTF-16'} text ({error.reason}).",
            'Save the file as UTF-8 (in Excel, "CSV UTF-8"), or name its encoding. For Windows-1252, which Excel '
            'uses for plain "CSV" in the Americas and western Europe, use statelab.load(path, encoding="cp1252") '
            "and pass its result on, or --encoding cp1252 on the command line.",
        ) from None
    except (LookupError, TypeError, ValueError):
        raise StatelabError(
            f"there is no text encoding named {encoding!r}.",
            'Use a name such as "cp1252", "gb18030" or "utf-8".',
        ) from None


def read_bytes(data: bytes, name: str, encoding: str | None = None, thread_id: str | None = None) -> Loaded:
    for magic, (what, fix) in _NOT_READ.items():
        if data.startswith(magic):
            raise StatelabError(f"it is {what}.", fix)
    text = _text(data, encoding)
    del data
    if not re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', text) and (table := parse_table(text)):
        return table[1].noted(find_in(table[0], name, table[1]), thread_id)
    if not re.match(r'\s*("?[\[{]|\Z)|.*\n\{"', text):  # the first line of JSON Lines may be a bad one
        raise StatelabError(
            f"line 1 does not start JSON{f' when it is read as {encoding}' if encoding else ''}, and no line near "
            "the top is a table's header.",
            "A table needs the columns role and text, or question and answer, or messages.",
        )
    document, origin = parse_json(text)
    del text
    return origin.noted(find_in(document, name, origin), thread_id)
