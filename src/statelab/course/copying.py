"""Copying the course into a learner's folder, without ever losing their work."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from statelab import paths
from statelab.course.old_imports import with_current_imports
from statelab.course.translation.editions import edition_folder, for_course_folder, lookup_for
from statelab.course.translation.text import in_code
from statelab.errors import StatelabError
from statelab.language import ENGLISH, LANGUAGE_FILE, language_of

_DIGESTS = ".statelab-copied.json"  # the digest of each file as it was copied
BACKUPS = "backups"
_FIRST_CELL_OF_BACKUP = """\
# This is a backup. Run this cell first, because the lesson's files are in the folder above.
import os

if not os.path.isdir("aids"):
    os.chdir("..")"""


@dataclass
class Copied:
    added: list[str] = field(default_factory=list)  # new since the last copy into this folder
    edited: list[str] = field(default_factory=list)  # changed by the learner, and so left alone
    outdated: list[str] = field(default_factory=list)  # edited, and statelab has a newer version
    replaced: list[str] = field(
        default_factory=list
    )  # edited, but unable to run; the old file is in backups/


def _as_file(notebook: object) -> bytes:
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def _files(language: str) -> Iterator[tuple[str, bytes]]:
    """What a learner gets: the lessons without outputs, the code that they import, and the data."""
    notebooks, edition = paths.bundled("notebooks"), edition_folder(language)
    for path in sorted(edition.glob("*.ipynb")):
        lesson = json.loads(path.read_bytes())
        for cell in lesson["cells"]:
            if cell["cell_type"] == "code":
                cell |= {"outputs": [], "execution_count": None}
            else:
                cell["source"] = list(map(for_course_folder, cell["source"]))
        yield path.name, _as_file(lesson)
    for path in sorted(edition.glob("*.md")):
        yield path.name, for_course_folder(path.read_text(encoding="utf-8")).encode()
    for path in sorted(path for kind in ("py", "ts") for path in notebooks.glob(f"desk/*.{kind}")):
        code = path.read_text(encoding="utf-8")
        if language != ENGLISH:
            code = in_code(code, lookup_for("desk", language), path.suffix == ".ts")
        yield f"desk/{path.name}", code.encode()
    for path in [
        *sorted(notebooks.glob("aids/*.py")),
        *sorted(notebooks.glob("desk/*.json")),
        *sorted(paths.bundled("data").glob("*.*")),
    ]:
        yield f"{path.parent.name}/{path.name}", path.read_bytes()


def is_course(folder: Path) -> bool:
    return os.path.lexists(folder / _DIGESTS)


def _course_around(folder: Path) -> Path | None:
    return next(filter(is_course, [folder, *folder.parents]), None)


def default_folder() -> Path:
    """statelab-course, unless there is none here and the working directory is inside a copy of the course."""
    usual = Path("statelab-course").resolve()
    return usual if usual.is_dir() else _course_around(Path.cwd()) or usual


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _saved_digests(folder: Path) -> Iterator[dict[str, str]]:
    """The digests of the last copy. Changes to them are saved at the end of the block."""
    try:
        digests = dict(json.loads((folder / _DIGESTS).read_bytes()))
    except (OSError, ValueError, TypeError):
        digests = {}
    try:
        yield digests
        paths.write_whole(folder / _DIGESTS, json.dumps(digests, indent=1).encode())
    except OSError as error:
        problem = f"Cannot copy the course into {folder}: {error.strerror}."
        raise StatelabError(problem, "Name another folder.") from None


def copy_course(folder: Path, language: str | None = None) -> Copied:
    """Copy the missing files, and update those that the learner has not edited. The folder keeps its language."""
    copied = Copied()
    with _saved_digests(folder) as digests:
        known = set(digests)
        if language and language != language_of(folder):
            paths.write_whole(folder / LANGUAGE_FILE, f"{language}\n".encode())
        for name, data in _files(language_of(folder)):
            path, fresh = folder / name, _digest(data)
            present = _digest(path.read_bytes()) if path.exists() else None
            edited = present not in (None, digests.get(name), fresh)
            if edited and name in digests and name.endswith(".py") and not _migrate(folder, path):
                copied.replaced.append(name)
            elif edited:
                copied.edited.append(name)
                if digests.get(name, fresh) != fresh:
                    copied.outdated.append(name)
                continue
            if present != fresh:
                paths.write_whole(path, data)
            if known and name not in known:
                copied.added.append(name)
            digests[name] = fresh
    return copied


def _migrate(folder: Path, path: Path) -> bool:
    """Update an edited file's imports, after a backup. Returns False if that cannot make it run."""
    migrated = with_current_imports(own := path.read_bytes())
    if migrated != own:
        paths.write_whole(_unused_backup_path(folder / BACKUPS, path), own)
        if migrated is not None:
            paths.write_whole(path, migrated)
    return migrated is not None


def _locate(lesson: str, folder: Path | None) -> tuple[Path, str]:
    """The copy of the course that is meant, and the name within it. `lesson` may be a path into a copy."""
    name = lesson.replace("\\", "/")
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib raises on an unknown ~name)
    if "/" in name or os.path.isfile(path):
        parent = path.parent.resolve()
        if (course := _course_around(parent)) and folder in (None, course):
            return course, (parent / path.name).relative_to(course).as_posix()
    return folder or default_folder(), name.removeprefix("./")


def reset(lesson: str, folder: Path | None = None) -> tuple[Path, Path | None]:
    """Restore one lesson, or another file of the course. Returns its path, and the backup's if one was made."""
    folder, wanted = _locate(lesson, folder)
    if not is_course(folder):
        raise StatelabError(f"{folder} is not a copy of the course.", "Name the folder of `statelab lab`.")
    files = dict(_files(language_of(folder)))
    lessons = [name for name in files if name.endswith(".ipynb")]
    wanted = f"{int(wanted):02}_" if wanted.isdecimal() else wanted
    found = [wanted] if wanted in files else [name for name in lessons if name.startswith(wanted)]
    if len(found) != 1:
        names = ", ".join(name.removesuffix(".ipynb") for name in lessons)
        raise StatelabError(f"{lesson!r} does not name one lesson.", f"The lessons are: {names}.")
    [name], backup = found, None
    with _saved_digests(folder) as digests:
        if (path := folder / name).exists() and (own := path.read_bytes()) != files[name]:
            backup = _unused_backup_path(folder / BACKUPS, path)
            paths.write_whole(backup, _runnable_in_backups(own) if name in lessons else own)
        paths.write_whole(path, files[name])
        digests[name] = _digest(files[name])
    return path, backup


def _runnable_in_backups(saved: bytes) -> bytes:
    """The notebook, with a first cell that moves to the course's folder. A damaged one is kept as it is."""
    try:
        notebook = json.loads(saved)
        if any("".join(cell["source"]) == _FIRST_CELL_OF_BACKUP for cell in notebook["cells"]):
            return saved
        cell: dict[str, object] = {
            "cell_type": "code",
            "execution_count": None,
            "metadata": {},
            "outputs": [],
        }
        cell_id = {"id": _digest(saved)[:8]} if notebook["nbformat_minor"] >= 5 else {}
        notebook["cells"].insert(0, {**cell, **cell_id, "source": _FIRST_CELL_OF_BACKUP})
        return _as_file(notebook)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return saved


def _unused_backup_path(backups: Path, original: Path) -> Path:
    stem = f"{original.stem} {datetime.now():%Y-%m-%d %H.%M.%S}"
    path, number = backups / f"{stem}{original.suffix}", 0
    while path.exists():
        number += 1
        path = backups / f"{stem} ({number}){original.suffix}"
    return path
