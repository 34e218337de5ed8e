"""The commands for the course: lab, reset, grade and doctor.

Each imports its own code, so that the doctor still starts when a dependency of another is missing.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from statelab.cli.common import AsJson, check_port, printable, show_on_stderr, sigterm_as_interrupt
from statelab.errors import StatelabError

app = Typer()
_FOLDER = Path("statelab-course")


@app.command()
def lab(
    folder: Annotated[Path, Argument(metavar="DIR", help="Your copy. Your edits there are kept.")] = _FOLDER,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    port: Annotated[int | None, Option(metavar="N", help="Default: the first free port from 8888.")] = None,
    copy_only: Annotated[bool, Option("--copy-only", help="Stop after copying, as on a JupyterHub.")] = False,
) -> None:
    """Copy the lessons into a folder and open JupyterLab."""
    from statelab.course import copying, launch

    check_port(port)
    folder = folder.expanduser().resolve()
    copied = copying.copy_course(folder)
    show_on_stderr(f"The lessons are in {folder}.")
    for heading, names in {
        "New in this version": [name for name in copied.added if name.endswith(".ipynb")],
        "Kept as you left them": copied.edited,
        "These have a newer version, which `statelab reset NAME` fetches, with yours as a backup": copied.outdated,
        "Replaced, because they import names that statelab no longer has. Yours are in backups/": copied.replaced,
    }.items():
        if names:
            show_on_stderr(f"{heading}: {', '.join(names)}.")
    if not copy_only:
        launch.open_lab(folder, not no_browser, port)


@app.command()
def reset(
    lesson: Annotated[str, Argument(metavar="LESSON", help="Its number or name, or another course file.")],
    folder: Annotated[Path | None, Argument(metavar="DIR", help=f"Default: {_FOLDER}, or here.")] = None,
) -> None:
    """Start one lesson again, and keep your copy as a backup."""
    from statelab.course import copying

    folder = folder or (_FOLDER if _FOLDER.is_dir() else Path())
    fresh, backup = copying.reset(lesson, folder.expanduser().resolve())
    print(printable(f"{fresh} has been reset." + (f" Yours is kept as {backup}." if backup else "")))
    print("If it is open in JupyterLab, choose File > Reload Notebook from Disk.")


@app.command()
def grade(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Its subfolders are searched too.")],
    timeout: Annotated[float, Option(metavar="S", help="Seconds that one cell may take.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Run and grade learners' notebooks, with no sandbox."""
    from statelab.course import grading

    if not 0 < timeout < 10**6:
        raise StatelabError(f"--timeout must be a positive number of seconds, not {timeout:g}.")
    folder = folder.expanduser()
    found = grading.notebooks_in(folder)
    show_on_stderr(
        f"Running the code in {len(found)} notebooks, with your rights and no sandbox. "
        "Grade only work that you trust, or use a container."
    )
    rows = []
    with sigterm_as_interrupt():
        for number, path in enumerate(found, 1):
            name = path.relative_to(folder).as_posix()
            show_on_stderr(f"{number} of {len(found)}: {name}")
            rows.append({"notebook": name, **asdict(grading.grade(path, timeout))})
    if as_json:
        print(json.dumps(rows))
        return
    width = max(len(row["notebook"]) for row in rows)
    print(f"{'notebook':{width}}  passed  wrong  outcome")
    for row in rows:
        score = f"{len(row['passed'])} of {row['exercises']}"
        line = f"{row['notebook']:{width}}  {score:6}  {len(row['wrong']):5}  {row['outcome']}"
        print(printable(line + (f": {row['detail']}" if row["detail"] else "")))


@app.command()
def doctor(
    fetch: Annotated[bool, Option("--fetch", help="Download all that the course needs offline.")] = False,
    as_json: AsJson = False,
) -> int:
    """Check what is installed, and say how to fix what is not."""
    from statelab.course.doctor import examine

    checks = []
    for check in examine(fetch):
        checks.append(check)
        if not as_json:
            fix = f"\n{'':24}{check.mend}" if check.mend else ""
            print(printable(f"{check.status:8}{check.name:16}{check.found}{fix}"), flush=True)
    if as_json:
        print(json.dumps([asdict(check) for check in checks]))
    return int(any(check.status == "broken" for check in checks))
