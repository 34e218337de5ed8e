"""Keeping the catalogues in step with the English: python -m statelab.course.translation.catalogues

It gives each new English text an empty entry, and lists what a translator has still to do.
"""

import ast
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import jinja2
from babel.messages.catalog import Catalog
from babel.messages.pofile import write_po

from statelab import paths
from statelab.course.lessons import cells_of, sources
from statelab.course.translation.editions import pages, text_catalogue
from statelab.course.translation.text import Lookup, in_code, in_markdown
from statelab.language import TRANSLATIONS, catalogue_folder, read_catalogue

_MARKS = ("translate", "translate_count", "translatable", "translated_html")
_SAME_IN_BOTH = {
    "numbers": r"\d+(?:[.,]\d+)*",
    "links": r"\]\([^)]*\)|https?://[^\s)]+",
    "code spans": r"``.+?``|`[^`\n]+`",
    "fields": r"\{[^{}\s]*\}",
    "table bars, tags and dollar signs": r"\||</?[a-z]+>|\\?\$",
}


def _looked_up(translate_all: Callable[[Lookup], object]) -> list[str]:
    seen: dict[str, str] = {}
    translate_all(lambda english: seen.setdefault(english, english))
    return list(seen)


def _lesson_texts(source: Path) -> list[str]:
    cells = [
        (in_markdown if cell.cell_type == "markdown" else in_code, cell.source) for cell in cells_of(source)
    ]
    return _looked_up(lambda lookup: [translated(text, lookup) for translated, text in cells])


def _page_texts(page: Path) -> list[str]:
    return _looked_up(lambda lookup: in_markdown(page.read_text(encoding="utf-8"), lookup))


def _desk_texts() -> list[str]:
    files = sorted(
        path for kind in ("py", "ts") for path in paths.bundled("notebooks").glob(f"desk/*.{kind}")
    )
    return _looked_up(
        lambda lookup: [in_code(f.read_text("utf-8"), lookup, f.suffix == ".ts") for f in files]
    )


def _labels(path: Path) -> Iterator[str]:
    """The texts that a Python file marks, in its code and its templates, and the labels of a lesson's controls."""
    nodes = [
        node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call | ast.Constant)
    ]
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and re.search(r"\{[{%][^}]*\btranslate", node.value):
                for call in jinja2.Environment().parse(node.value).find_all(jinja2.nodes.Call):
                    if getattr(call.node, "name", None) in _MARKS:
                        yield from (each.value for each in call.args if isinstance(each, jinja2.nodes.Const))
            continue
        name, found = getattr(node.func, "id", None), []
        if name in _MARKS:
            found = node.args
            if any(isinstance(each, ast.JoinedStr) for each in found):
                raise ValueError(f"{path}, line {node.lineno}: give {name}() a plain text with {{fields}}.")
        elif name == "slider":
            found = [node.args[0], *(each.elts[0] for each in ast.walk(node) if isinstance(each, ast.Tuple))]
        elif name == "Dropdown":
            found = [each.value for each in node.keywords if each.arg == "description"]
        yield from (
            each.value for each in found if isinstance(each, ast.Constant) and isinstance(each.value, str)
        )


def english_texts(language: str) -> dict[Path, list[str]]:
    """Each catalogue that the language needs, with the English texts that it must have, in order."""
    wanted = {text_catalogue(source.stem, language): _lesson_texts(source) for source in sources()}
    wanted |= {text_catalogue(page.stem, language): _page_texts(page) for page in pages()}
    wanted[text_catalogue("desk", language)] = _desk_texts()
    for root in (paths.bundled("notebooks"), Path(paths.__file__).parent):
        for path in sorted(root.rglob("*.py")):
            if labels := list(dict.fromkeys(_labels(path))):
                name = path.relative_to(root).with_suffix(".po")
                wanted[catalogue_folder(language) / "labels" / name] = labels
    return wanted


def differences(english: str, translation: str) -> Iterator[str]:
    """What a translation has lost or gained of the parts that must be the same in every language."""
    for kind, pattern in _SAME_IN_BOTH.items():
        before, after = (Counter(re.findall(pattern, text)) for text in (english, translation))
        if before != after:
            yield f"The {kind} differ: it lacks {list(before - after)} and adds {list(after - before)}"


def problems(wanted: dict[Path, list[str]]) -> Iterator[str]:
    """Texts with no translation, translations that differ from their English, and entries that nothing uses."""
    labels: dict[str, str] = {}
    for path, texts in wanted.items():
        known = read_catalogue(path)
        for english in dict.fromkeys([*texts, *known]):
            if english not in known:
                found = ["It has no translation"]
            elif english not in texts:
                found = ["The English has changed or gone"]
            else:
                found = list(differences(english, known[english]))
                if "labels" in path.parts and labels.setdefault(english, known[english]) != known[english]:
                    found.append(f"Another catalogue of labels translates it as {labels[english]!r}")
            yield from (f"{path.parent.name}/{path.name}: {problem}: {english[:100]!r}" for problem in found)


def write_catalogue(path: Path, translations: dict[str, str], language: str) -> None:
    catalogue = Catalog(language)
    for english, text in translations.items():
        catalogue.add(english, text).flags.clear()  # Babel takes any % or { for a format
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        # Babel's own header has the time of writing, which would change every file at every update.
        file.write(b'# Model-translated.\nmsgid ""\nmsgstr "Content-Type: text/plain; charset=utf-8\\n"\n\n')
        write_po(file, catalogue, width=110, omit_header=True)


def update(path: Path, texts: list[str], language: str) -> None:
    """An entry whose English has gone stays, last, while the catalogue has an empty one: it may need only an edit."""
    known = read_catalogue(path)
    entries = {english: known.get(english, "") for english in texts}
    write_catalogue(path, entries if all(entries.values()) else entries | known, language)


if __name__ == "__main__":
    left: list[str] = []
    for each in TRANSLATIONS:
        needed = english_texts(each)
        for catalogue_path, its_texts in needed.items():
            update(catalogue_path, its_texts, each)
        left += problems(needed)
    sys.exit("\n".join(left) or None)
