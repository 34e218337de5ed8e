"""The pages of each edition, in order, and the book's own words."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from statelab.course.lessons import sources
from statelab.course.translation import editions
from statelab.language import ENGLISH, read_catalogue

BOOK = Path(__file__).resolve().parent
ROOT = BOOK.parent
LANGUAGES = {ENGLISH: "English", "es": "Español"}
MERMAID = BOOK / "node_modules" / "@mermaid-js" / "tiny"
DESK = "notebooks/desk/index"  # the page that lists the desk's programs


@dataclass(frozen=True)
class Page:
    name: str  # its address within an edition, without ".html". It is the same in every edition.
    source: Path
    is_translated: bool = True  # if not, `source` is English, and this edition only points to it


@cache
def words(language: str) -> dict[str, str]:
    return read_catalogue(BOOK / "locale" / language / "LC_MESSAGES" / "sphinx.po")


def say(text: str, language: str) -> str:
    return text if language == ENGLISH else words(language)[text]


def _page(english: Path, language: str) -> Page:
    name = english.relative_to(ROOT).with_suffix("").as_posix()
    if language == ENGLISH:
        return Page(name, english)
    if english.suffix == ".ipynb" or english in editions.pages():
        return Page(name, editions.edition_folder(language) / english.name)
    return Page(name, english, is_translated=False)


def home(language: str) -> Page:
    return Page("index", ROOT / ("README.md" if language == ENGLISH else f"README.{language}.md"))


def parts(language: str) -> dict[str, list[Page]]:
    """The navigation. The documentation is in the order of the README's last link to each page."""
    readme = home(ENGLISH).source.read_text(encoding="utf-8")
    guides = editions.pages()
    docs = [path for path in sorted(ROOT.glob("docs/*.md")) if path not in guides]
    docs.sort(key=lambda path: readme.rfind(f"docs/{path.name}"))
    files = {
        "Lessons": [ROOT / "notebooks" / f"{source.stem}.ipynb" for source in sources()],
        "Guides": guides,
        "Documentation": [*docs, ROOT / "data" / "README.md", ROOT / "CHANGELOG.md"],
    }
    return {part: [_page(path, language) for path in paths] for part, paths in files.items()}


def programs() -> list[Page]:
    found = sorted(path for path in ROOT.glob("notebooks/desk/*") if path.suffix in (".py", ".ts"))
    return [Page(path.relative_to(ROOT).as_posix(), path) for path in found]


@cache
def pages(language: str) -> list[Page]:
    return [home(language), *(page for part in parts(language).values() for page in part), *programs()]
