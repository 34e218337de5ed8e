"""The commands for the database of runs: delete and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import statelab
from statelab.cli.common import printable

app = Typer()


@app.command()
def delete(
    names: Annotated[list[str], Argument(metavar="NAME", help="An id, or a name for all that have it.")],
) -> None:
    """Delete runs and comparisons, with their text."""
    print(printable(f"Deleted: {', '.join(statelab.delete(*names))}."))


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where the files go.")],
    runs: Annotated[list[str] | None, Argument(metavar="RUN", help="Default: all.")] = None,
    csv: Annotated[bool, Option("--csv", help="Write CSV, with spreadsheet formulas escaped.")] = False,
) -> None:
    """Write the database's tables as Parquet or CSV files."""
    for path in statelab.export(folder, *runs or (), format="csv" if csv else "parquet"):
        print(printable(str(path)))
