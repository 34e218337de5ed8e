"""Building the notebooks from their sources: python -m statelab.course.build [LANGUAGE] [NUMBER]..."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from statelab import paths
from statelab.course.kernels import OwnKernel, scratch_course
from statelab.course.lessons import notebook, sources
from statelab.course.translation.editions import edition_folder, pages, translated_page
from statelab.language import ENGLISH, TRANSLATIONS, labels, translatable

_WIDGET = "application/vnd.jupyter.widget-view+json"
_WIDGET_NOTE = translatable("[An interactive widget: run the notebook to use it.]")


def execute(
    lesson: NotebookNode, environment: dict[str, str] | None = None, language: str = ENGLISH
) -> NotebookNode:
    """Run a notebook offline, in a fresh kernel and a fresh copy of the course."""
    with scratch_course(language) as (folder, settings):
        client = NotebookClient(
            lesson, kernel_manager_class=OwnKernel, timeout=600, record_timing=False, store_widget_state=False
        )
        return client.execute(cwd=str(folder), env=settings | (environment or {}))


def _is_progress_bar(output: NotebookNode) -> bool:
    return "%|" in output.get("data", {}).get("text/plain", "")


def _for_saving(output: NotebookNode, language: str) -> NotebookNode:
    data = output.get("data", {})
    if "image/png" in data:  # the HTML holds the same figure again
        data.pop("text/html", None)
    if _WIDGET in data:  # a saved widget has no kernel, and would show as an error
        static = {"text/html": data["text/html"]} if "text/html" in data else {}
        output.data = {"text/plain": labels(language).get(_WIDGET_NOTE, _WIDGET_NOTE), **static}
    return output


def build(source: Path, language: str) -> Path:
    lesson = notebook(source, language=language)
    metadata = lesson.metadata.copy()
    execute(lesson, language=language).metadata = metadata
    for cell in lesson.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                _for_saving(output, language) for output in cell.outputs if not _is_progress_bar(output)
            ]
    built = edition_folder(language) / f"{source.stem}.ipynb"
    paths.write_whole(built, (nbformat.writes(lesson) + "\n").encode())
    return built


def build_pages(language: str) -> None:
    for page in pages():
        paths.write_whole(edition_folder(language) / page.name, translated_page(page, language).encode())


if __name__ == "__main__":
    languages = [each for each in sys.argv[1:] if each in (ENGLISH, *TRANSLATIONS)]
    numbers = tuple(each for each in sys.argv[1:] if each not in languages)
    if not (chosen := [source for source in sources() if source.name.startswith(numbers or "")]):
        sys.exit(f"No lesson's name starts with {' or '.join(numbers)}.")
    for language in languages or (ENGLISH, *TRANSLATIONS):
        if language != ENGLISH:
            build_pages(language)
        for source in chosen:
            print(language, build(source, language).name)
