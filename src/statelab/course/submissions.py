"""Finding the work that learners handed in, and whose it is."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from statelab import paths
from statelab.course.copying import BACKUPS, is_course
from statelab.course.exercises import solutions
from statelab.database.journal import journal_folder
from statelab.errors import StatelabError

_NOT_WORK = (BACKUPS, "__pycache__", "__MACOSX", "node_modules")
_LARGEST_FILE = 50_000_000  # bytes


def _is_work(path: Path) -> bool:
    """False for hidden files, backups, caches and virtual environments."""
    return not (path.name.startswith(".") or path.name in _NOT_WORK or os.path.lexists(path / "pyvenv.cfg"))


def _files_under(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _is_work(Path(parent, name))]
        found += [Path(parent, name) for name in files if _is_work(Path(parent, name))]
    return sorted(found)


def _notebooks_under(folder: Path) -> list[Path]:
    return [path for path in _files_under(folder) if path.suffix == ".ipynb"]


def submissions(folder: Path) -> list[tuple[str, Path]]:
    """Each notebook, with its learner. A learner who has no notebook is listed with their folder.

    A learner is a subfolder, or a notebook that is in none. A copy of the course is all one learner's.
    """
    try:
        entries = sorted(filter(_is_work, folder.iterdir()))
    except OSError as error:
        problem = f"Cannot read the folder {folder}: {error.strerror}."
        raise StatelabError(problem, "Name the folder that holds the learners' notebooks.") from None
    owner, found = folder.resolve().name, []
    if is_course(folder):
        found = [(owner, path) for path in _notebooks_under(folder)]
    else:
        for entry in entries:
            if entry.is_dir():
                found += [(entry.name, path) for path in _notebooks_under(entry) or [entry]]
            elif entry.suffix == ".ipynb":
                found.append((owner if entry.stem in solutions() else entry.stem, entry))
    if all(path.is_dir() for _, path in found):
        problem = f"There are no notebooks in {folder}."
        raise StatelabError(problem, "Name the folder that holds the learners' notebooks.")
    return found


def copy_files_beside(notebook: Path, course: Path) -> None:
    """Copy what a notebook might import or read. The course's own files, and saved results, stay fresh."""
    files = _files_under(notebook.parent)
    of_others = {path.parent for path in files if path.suffix == ".ipynb"} - {notebook.parent}
    for path in files:
        target = course / path.relative_to(notebook.parent)
        is_result = (
            target.name.startswith(paths.database(course).name) or journal_folder(course) in target.parents
        )
        if is_result or path.suffix == ".ipynb" or not of_others.isdisjoint(path.parents):
            continue
        with suppress(OSError):  # the cell that needs the file will report it
            if path.is_file() and path.stat().st_size <= _LARGEST_FILE and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
