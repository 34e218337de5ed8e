"""The rows of a Parquet file, as JSON values."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from statelab.errors import StatelabError
from statelab.words import short


def json_rows(path: Path) -> Iterator[str]:
    import duckdb

    query = "SELECT to_json(parquet_row) FROM read_parquet(?, hive_partitioning = false) AS parquet_row"
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            db.execute(query, [glob.escape(str(path.resolve()))])  # DuckDB takes a path as a pattern
            while rows := db.fetchmany(1000):
                yield from (row for (row,) in rows)
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise StatelabError(
            f"this Parquet file cannot be read ({short(error, 120)}).", "Copy or download it again."
        ) from None


def parse_row(row: str) -> Any:
    return json.loads(row, object_hook=_without_nulls)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """In Parquet every object in a column has the same fields, so a null stands for a field that was absent."""
    return {
        key: value
        for key, value in fields.items()
        if value is not None or (key == "content" and "role" in fields)
    }
