"""Reading a lesson's source as the notebook that a learner gets, or as the one with its solutions."""

from pathlib import Path
from typing import TYPE_CHECKING

from statelab import paths

if TYPE_CHECKING:
    from nbformat import NotebookNode

_TAKEN_AFTER = {"16": "07"}  # a new lesson gets the next free number, so that no file is renamed
_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def sources() -> list[Path]:
    """In the order in which the lessons are taken."""
    found = (paths.bundled("notebooks") / "source").glob("*.py")
    return sorted(found, key=lambda path: (_TAKEN_AFTER.get(path.name[:2], path.name[:2]), path.name))


def notebook(source: Path, solved: bool = False) -> "NotebookNode":
    """An exercise is two cells, marked `exercise="name"` and `solution="name"`. One of them is kept."""
    import jupytext  # it takes seconds to import, and checking an exercise does not need it
    from nbformat import from_dict

    lesson: NotebookNode = jupytext.reads(source.read_text(encoding="utf-8"), fmt="py:percent")
    lesson.cells = [
        cell for cell in lesson.cells if ("exercise" if solved else "solution") not in cell.metadata
    ]
    lesson.metadata = from_dict(_METADATA)
    for number, cell in enumerate(lesson.cells, 1):
        cell.id = f"cell-{number}"
        cell.metadata = from_dict(
            {k: v for k, v in cell.metadata.items() if k in ("exercise", "solution", "tags")}
        )
    return lesson
