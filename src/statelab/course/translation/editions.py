"""The translation of a lesson, a page or one of the desk's programs."""

import os
import re
from functools import cache
from pathlib import Path

from statelab import paths
from statelab.course.translation.text import Lookup, in_code, in_markdown
from statelab.language import ENGLISH, catalogue_folder, read_catalogue

_RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)(#[^)]*)?\)")


def pages() -> list[Path]:
    """The English Markdown pages that are translated."""
    return [*sorted(paths.bundled("notebooks").glob("*.md")), paths.bundled("docs") / "teaching.md"]


def edition_folder(language: str) -> Path:
    """Where an edition's built notebooks and pages are."""
    return paths.bundled("notebooks") / ("" if language == ENGLISH else language)


def text_catalogue(name: str, language: str) -> Path:
    """`name` is that of a lesson or a page, or "desk" for the comments of the desk's programs."""
    return catalogue_folder(language) / "text" / f"{name}.po"


@cache
def lookup_for(name: str, language: str) -> Lookup:
    known = read_catalogue(text_catalogue(name, language))
    return lambda english: known.get(english, english)


def with_moved_links(markdown: str, old_folder: Path, language: str) -> str:
    """Correct the relative links of a text that moves to the edition's folder. A link prefers a translation."""
    notebooks, translated = paths.bundled("notebooks"), pages()

    def moved(link: re.Match[str]) -> str:
        target = (old_folder / link[1]).resolve()
        if not link[1]:
            return link[0]
        if target in translated or (target.parent, target.suffix) == (notebooks, ".ipynb"):
            target = edition_folder(language) / target.name
        elif target.name == "README.md" and (own := target.with_name(f"README.{language}.md")).exists():
            target = own
        return f"]({Path(os.path.relpath(target, edition_folder(language))).as_posix()}{link[2] or ''})"

    return _RELATIVE_LINK.sub(moved, markdown)


def translated_cell(text: str, cell_type: str, lesson: str, language: str) -> str:
    if language == ENGLISH:
        return text
    lookup = lookup_for(lesson, language)
    if cell_type == "code":
        return in_code(text, lookup)
    return with_moved_links(in_markdown(text, lookup), paths.bundled("notebooks"), language)


def _anchors(markdown: str) -> list[str]:
    headings = re.findall(r"^#+ (.*)", markdown, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def translated_page(page: Path, language: str) -> str:
    english = page.read_text(encoding="utf-8")
    text = in_markdown(english, lookup_for(page.stem, language))
    for old, new in zip(_anchors(english), _anchors(text), strict=True):
        text = text.replace(f"](#{old})", f"](#{new})")
    return with_moved_links(text, page.parent, language)


def for_course_folder(markdown: str) -> str:
    """In a learner's folder, desk/ is beside the lessons, and the repository's other pages are not there."""
    outside = r"\[([^\]]*)\]\(\.\./\.\./([^)#]*)[^)]*\)"
    return re.sub(outside, r"\1 (`\2`)", markdown).replace("](../", "](")
