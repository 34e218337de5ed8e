"""A saved notebook as a page, with each exercise's hints and solution. No cell is run."""

import re
import runpy
from collections.abc import Iterator
from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from book import myst
from book.contents import ROOT, say
from statelab.course.lessons import notebook
from statelab.language import labels

_CHECK = re.compile(r'exercise\("([\w-]+)"\)\.check\(')


def lesson_page(path: Path, language: str) -> str:
    solved = notebook(ROOT / "notebooks" / "source" / f"{path.stem}.py", solved=True, language=language)
    solutions = {cell.metadata.solution: cell.source for cell in solved.cells if "solution" in cell.metadata}
    blocks = []
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type != "code":
            blocks.append(cell.source)
        elif check := _CHECK.search(cell.source):  # its last output only says that nobody has answered
            blocks += [_code(cell.source), *_outputs(cell.outputs[:-1])]
            blocks += _folded_hints(_hints(path.stem)[check[1]], language)
            blocks.append(myst.folded(say("Solution", language), "solution", _code(solutions[check[1]])))
        else:
            blocks += [_code(cell.source), *_outputs(cell.outputs)]
    return "\n\n".join(blocks)


def _code(source: str) -> str:
    return myst.fenced("typescript" if source.startswith("%%typescript") else "python", source)


@cache
def _hints(lesson: str) -> dict[str, list[str]]:
    return dict(runpy.run_path(str(ROOT / "notebooks" / "exercises" / f"{lesson}.py"))["HINTS"])


def _folded_hints(hints: list[str], language: str) -> Iterator[str]:
    for number, hint in enumerate(hints, 1):
        text = re.sub("`([^`]+)`", r"<code>\1</code>", escape(labels(language).get(hint, hint)))
        summary = say("Hint {number}", language).format(number=number)
        yield myst.folded(summary, "clue", myst.html(f"<p>{text}</p>"))


def _outputs(outputs: list[NotebookNode]) -> Iterator[str]:
    """A widget is saved as a note and then a still, and only the still is shown."""
    notes = {
        n - 1 for n, each in enumerate(outputs) if "sl-still" in each.get("data", {}).get("text/html", "")
    }
    shown = [each for n, each in enumerate(outputs) if n not in notes]
    for is_printed, group in groupby(shown, lambda output: output.output_type == "stream"):
        alike = list(group)
        blocks = [_text("".join(each.text for each in alike))] if is_printed else map(_result, alike)
        yield from (myst.fenced("{container} output", f"\n{block}") for block in blocks)


def _text(text: str) -> str:
    return myst.html(f"<pre>{escape(text.rstrip())}</pre>")


def _result(output: NotebookNode) -> str:
    data = output.data
    if "image/png" in data:
        alt = escape(output.metadata["image/png"]["alt"])
        return myst.html(f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"].strip()}">')
    if "text/html" in data:
        return myst.html(data["text/html"])
    return str(data.get("text/markdown") or _text(data["text/plain"]))
