"""Reading a file, whatever its name: JSON, JSON Lines, a table, a zipped export or a SQLite database."""

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.readers.documents import Loaded, conversations_in, read_document
from statelab.readers.sqlite import read_sqlite
from statelab.readers.table import read_table

MAX_BYTES = 2**30
MAX_DEPTH = 100


def read_file(path: Path, thread_id: str | None, encoding: str | None = None) -> Loaded:
    try:
        with path.open("rb") as file:
            magic = file.read(16)
        if magic == b"SQLite format 3\0":
            return read_sqlite(path, thread_id)
        if magic.startswith(b"PK\3\4"):
            return _zipped(path)
        _check_size(path.stat().st_size)
        return read_bytes(path.read_bytes(), path.stem, encoding)
    except OSError as error:
        raise StatelabError(f"it cannot be read ({error.strerror}).") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise StatelabError(
            f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}. Split it into smaller files."
        )


def _zipped(path: Path) -> list[Conversation]:
    try:
        with zipfile.ZipFile(path) as archive:
            parts = [
                p for p in archive.infolist() if re.search(r"(^|/)conversations(-\d+)?\.json$", p.filename)
            ]
            if not parts:
                raise StatelabError(
                    "this archive has no conversations.json. Save a spreadsheet as CSV first."
                )
            _check_size(sum(part.file_size for part in parts))
            documents = (_document(_text(archive.read(part), None)) for part in parts)
            return [found for document in documents for found in conversations_in(document, path.stem)]
    except (zipfile.BadZipFile, RuntimeError, zlib.error) as error:
        raise StatelabError(f"this archive cannot be read ({error}).") from None


def _text(data: bytes, encoding: str | None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StatelabError(f"line {line} is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None


def read_bytes(data: bytes, name: str, encoding: str | None = None) -> Loaded:
    text = _text(data, encoding)
    del data
    if not re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', text):
        if (table := read_table(text, name)) is not None:
            return table
        if not re.match(r"\s*([\[{]|\Z)", text):
            raise StatelabError(
                "line 1 does not start JSON, and no line near the top is a table's header with a role column "
                "(role, speaker) and a text column (text, content, message)."
            )
    document = _document(text)
    del text
    return read_document(document, name)


def _document(text: str) -> Any:
    """The file's one JSON value, or the list of its values if it has several, as JSON Lines does."""
    decoder, found, at = json.JSONDecoder(), [], 0
    too_deep = StatelabError(f"its JSON is nested too deeply: the limit is {MAX_DEPTH} levels.")
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            value, at = decoder.raw_decode(text, at)
            found.append(value)
    except json.JSONDecodeError as error:
        raise StatelabError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})."
        ) from None
    except RecursionError:
        raise too_deep from None
    if not found:
        raise StatelabError("it is empty.")
    level = found
    for _ in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) in (dict, list)
        ]
    if level:
        raise too_deep
    return found[0] if len(found) == 1 else found
