"""Copying the course into a learner's folder, without ever losing their work."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from statelab import paths
from statelab.course.old_imports import with_current_imports
from statelab.errors import StatelabError

_DIGESTS = ".statelab-copied.json"  # the digest of each file as it was copied


@dataclass
class Copied:
    added: list[str] = field(default_factory=list)  # new since the last copy into this folder
    edited: list[str] = field(default_factory=list)  # changed by the learner, and so left alone
    outdated: list[str] = field(default_factory=list)  # edited, and statelab has a newer version
    replaced: list[str] = field(
        default_factory=list
    )  # edited, but unable to run; the old file is in backups/


def _files() -> Iterator[tuple[str, bytes]]:
    """What a learner gets: the lessons without outputs, the code that they import, and the data."""
    notebooks = paths.bundled("notebooks")
    for path in sorted(notebooks.glob("*.ipynb")):
        lesson = json.loads(path.read_bytes())
        for cell in lesson["cells"]:
            if cell["cell_type"] == "code":
                cell |= {"outputs": [], "execution_count": None}
        yield path.name, (json.dumps(lesson, indent=1, ensure_ascii=False) + "\n").encode()
    yield from ((path.name, path.read_bytes()) for path in sorted(notebooks.glob("*.md")))
    for path in [
        *sorted(notebooks.glob("aids/*.py")),
        *sorted(path for kind in ("py", "ts", "json") for path in notebooks.glob(f"desk/*.{kind}")),
        *sorted(paths.bundled("data").glob("*.*")),
    ]:
        yield f"{path.parent.name}/{path.name}", path.read_bytes()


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


def copy_course(folder: Path) -> Copied:
    """Copy the missing files, and update those that the learner has not edited."""
    copied = Copied()
    with _saved_digests(folder) as digests:
        known = set(digests)
        for name, data in _files():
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
        paths.write_whole(_unused_backup_path(folder / "backups", path), own)
        if migrated is not None:
            paths.write_whole(path, migrated)
    return migrated is not None


def reset(lesson: str, folder: Path) -> tuple[Path, Path | None]:
    """Restore one lesson, or another file of the course. Returns its path, and the backup's if one was made."""
    if not (folder / _DIGESTS).exists():
        raise StatelabError(f"{folder} is not a copy of the course.", "Name the folder of `statelab lab`.")
    files = dict(_files())
    lessons = [name for name in files if name.endswith(".ipynb")]
    wanted = f"{int(lesson):02}_" if lesson.isdecimal() else lesson.replace("\\", "/")
    found = [wanted] if wanted in files else [name for name in lessons if name.startswith(wanted)]
    if len(found) != 1:
        names = ", ".join(name.removesuffix(".ipynb") for name in lessons)
        raise StatelabError(f"{lesson!r} does not name one lesson.", f"The lessons are: {names}.")
    [name], backup = found, None
    with _saved_digests(folder) as digests:
        if (path := folder / name).exists() and (own := path.read_bytes()) != files[name]:
            backup = _unused_backup_path(folder / "backups", path)
            paths.write_whole(backup, own)
        paths.write_whole(path, files[name])
        digests[name] = _digest(files[name])
    return path, backup


def _unused_backup_path(backups: Path, original: Path) -> Path:
    stem = f"{original.stem} {datetime.now():%Y-%m-%d %H.%M.%S}"
    path, number = backups / f"{stem}{original.suffix}", 0
    while path.exists():
        number += 1
        path = backups / f"{stem} ({number}){original.suffix}"
    return path
