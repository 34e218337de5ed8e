"""Building the notebooks from their sources: python -m statelab.course.build [NUMBER]..."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from statelab import paths
from statelab.course.kernels import OwnKernel, scratch_course
from statelab.course.lessons import notebook, sources

_WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(lesson: NotebookNode, environment: dict[str, str] | None = None) -> NotebookNode:
    """Run a notebook offline, in a fresh kernel and a fresh copy of the course."""
    with scratch_course() as (folder, settings):
        client = NotebookClient(
            lesson, kernel_manager_class=OwnKernel, timeout=600, record_timing=False, store_widget_state=False
        )
        return client.execute(cwd=str(folder), env=settings | (environment or {}))


def _is_progress_bar(output: NotebookNode) -> bool:
    return "%|" in output.get("data", {}).get("text/plain", "")


def _for_saving(output: NotebookNode) -> NotebookNode:
    data = output.get("data", {})
    if "image/png" in data:  # the HTML holds the same figure again
        data.pop("text/html", None)
    if _WIDGET in data:  # a saved widget has no kernel, and would show as an error
        static = {"text/html": data["text/html"]} if "text/html" in data else {}
        output.data = {"text/plain": "[An interactive widget: run the notebook to use it.]", **static}
    return output


def build(source: Path) -> Path:
    lesson = notebook(source)
    metadata = lesson.metadata.copy()
    execute(lesson).metadata = metadata
    for cell in lesson.cells:
        if cell.cell_type == "code":
            cell.outputs = [_for_saving(output) for output in cell.outputs if not _is_progress_bar(output)]
    built = paths.bundled("notebooks") / f"{source.stem}.ipynb"
    built.write_text(nbformat.writes(lesson) + "\n", encoding="utf-8", newline="\n")
    return built


if __name__ == "__main__":
    chosen = [source for source in sources() if source.name.startswith(tuple(sys.argv[1:]) or "")]
    if not chosen:
        sys.exit(f"No lesson's name starts with {' or '.join(sys.argv[1:])}.")
    for source in chosen:
        print(build(source).name)
