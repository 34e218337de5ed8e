"""The commands for the course: lab, reset, grade and doctor.

Each imports its own code, so that the doctor still starts when a dependency of another is missing.
"""

import json
import re
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from statelab.cli.common import AsJson, check_port, printable, show_on_stderr, sigterm_as_interrupt
from statelab.errors import StatelabError

app = Typer()
_CourseFolder = Annotated[
    Path | None,
    Argument(metavar="DIR", help="Your copy. Default: statelab-course, or the copy that you are in."),
]


@app.command()
def lab(
    folder: _CourseFolder = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    port: Annotated[int | None, Option(metavar="N", help="Default: the first free port from 8888.")] = None,
    copy_only: Annotated[bool, Option("--copy-only", help="Stop after copying, as on a JupyterHub.")] = False,
    lang: Annotated[
        str | None, Option(metavar="en|es", help="The course's language. Default: the folder's, or English.")
    ] = None,
) -> None:
    """Copy the lessons into a folder and open JupyterLab. Your edits there are kept."""
    from statelab.course import copying, launch
    from statelab.language import ENGLISH, TRANSLATIONS

    check_port(port)
    language = lang and re.split("[-_.]", lang.strip().lower())[0]  # "es-MX" and "ES" are Spanish too
    if lang is not None and language not in (ENGLISH, *TRANSLATIONS):
        raise StatelabError(f"There is no edition in {lang!r}.", "Use --lang en or --lang es.")
    folder = folder.expanduser().resolve() if folder else copying.default_folder()
    copied = copying.copy_course(folder, language)
    show_on_stderr(f"The lessons are in {folder}.")
    for heading, names in {
        "New in this version": [name for name in copied.added if name.endswith(".ipynb")],
        "Kept as you left them": copied.edited,
        "For a newer version or the new language, run `statelab reset NAME` in JupyterLab's terminal": copied.outdated,
        "Replaced, because they import names that statelab no longer has. Yours are in backups/": copied.replaced,
    }.items():
        if names:
            show_on_stderr(f"{heading}: {', '.join(names)}.")
    if not copy_only:
        launch.open_lab(folder, not no_browser, port)


@app.command()
def reset(
    lesson: Annotated[
        str, Argument(metavar="LESSON", help="Its number, name or path, or another course file.")
    ],
    folder: _CourseFolder = None,
) -> None:
    """Start one lesson again, and keep your copy as a backup."""
    from statelab.course import copying

    fresh, backup = copying.reset(lesson, folder.expanduser().resolve() if folder else None)
    kept = f" Your last saved version is kept as {backup}." if backup else ""
    print(printable(f"{fresh} has been reset.{kept}"))
    print(
        "If it is open in JupyterLab, and its tab shows a dot, it has changes that are in no backup: "
        "keep them with File > Save Notebook As.\nThen close the tab, and open the file again."
    )


@app.command()
def grade(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="It has a subfolder for each learner.")],
    timeout: Annotated[float, Option(metavar="S", help="Seconds that a learner's cell may take.")] = 120,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the grid as CSV, for a spreadsheet.")] = False,
) -> int:
    """Run learners' notebooks, with no sandbox, and show who is stuck on what."""
    from statelab.course import gradebook, grading
    from statelab.course.submissions import submissions

    if not 0 < timeout < 10**6:
        raise StatelabError(f"--timeout must be a positive number of seconds, not {timeout:g}.")
    if as_json and as_csv:
        raise StatelabError("Choose one of --json and --csv.")
    folder = folder.expanduser()
    found = [(path, path.relative_to(folder).as_posix(), learner) for learner, path in submissions(folder)]
    show_on_stderr(
        f"Running the code in {sum(not path.is_dir() for path, *_ in found)} notebooks, with your rights and "
        "no sandbox. Grade only work that you trust, or use a container."
    )
    warnings.filterwarnings("ignore", "Proactor event loop")  # on Windows, pyzmq warns and then works
    grades = []
    try:
        with sigterm_as_interrupt():
            for number, (path, name, learner) in enumerate(found, 1):
                show_on_stderr(f"{number} of {len(found)}: {name}")
                grades.append(grading.grade(path, name, learner, timeout))
    except KeyboardInterrupt:
        show_on_stderr(f"Stopped after {len(grades)} of {len(found)}. These are the results so far.")
    left = found[len(grades) :]
    grades += [
        grading.Grade(name, learner, outcome="not graded", detail="grading was stopped")
        for _, name, learner in left
    ]
    if as_json:
        print(json.dumps([asdict(each) for each in grades]))
    elif as_csv:
        show_on_stderr(gradebook.as_text(grades))
        sys.stdout.buffer.write(gradebook.as_csv(grades))
    else:
        print(printable(gradebook.as_text(grades)))
    return 130 if left else 0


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
