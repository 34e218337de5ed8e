"""Reading a lesson's source as the notebook that a learner gets, or as the one with its solutions."""

from pathlib import Path
from typing import TYPE_CHECKING

from statelab import paths
from statelab.course.translation.editions import translated_cell
from statelab.language import ENGLISH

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


def cells_of(source: Path) -> list["NotebookNode"]:
    """All the cells of a source, with both the stub and the solution of each exercise."""
    import jupytext  # it takes seconds to import, and checking an exercise does not need it

    return list(jupytext.reads(source.read_text(encoding="utf-8"), fmt="py:percent").cells)


def notebook(source: Path, solved: bool = False, language: str = ENGLISH) -> "NotebookNode":
    """An exercise is two cells, marked `exercise="name"` and `solution="name"`. One of them is kept."""
    from nbformat import from_dict
    from nbformat.v4 import new_notebook

    cells = [cell for cell in cells_of(source) if ("exercise" if solved else "solution") not in cell.metadata]
    for number, cell in enumerate(cells, 1):
        cell.id = f"cell-{number}"
        cell.metadata = from_dict(
            {k: v for k, v in cell.metadata.items() if k in ("exercise", "solution", "tags")}
        )
        cell.source = translated_cell(cell.source, cell.cell_type, source.stem, language)
    lesson: NotebookNode = new_notebook(cells=cells, metadata=from_dict(_METADATA))
    return lesson
