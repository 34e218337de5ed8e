"""The language of a course folder, and the text of figures, widgets and checks in that language."""

from functools import cache
from pathlib import Path
from typing import Any

from statelab import paths

ENGLISH = "en"
TRANSLATIONS = ("es",)
LANGUAGE_FILE = ".statelab-language"  # a course folder that lacks it is in English


def language_of(folder: Path) -> str:
    try:
        saved = (folder / LANGUAGE_FILE).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ENGLISH
    return saved if saved in TRANSLATIONS else ENGLISH


@cache
def current_language() -> str:
    """That of the course folder in which this process works, or else English. It is looked up once."""
    here = Path.cwd()
    return next((found for each in [here, *here.parents] if (found := language_of(each)) != ENGLISH), ENGLISH)


def catalogue_folder(language: str) -> Path:
    return paths.bundled("notebooks") / "translations" / language


def read_catalogue(path: Path) -> dict[str, str]:
    """Each English text of a gettext catalogue that has a finished translation, with that translation."""
    from babel.messages.pofile import read_po

    if not path.exists():
        return {}
    with path.open("rb") as file:
        entries = read_po(file, abort_invalid=True)
    return {str(each.id): str(each.string) for each in entries if each.id and each.string and not each.fuzzy}


@cache
def labels(language: str) -> dict[str, str]:
    catalogues = sorted((catalogue_folder(language) / "labels").rglob("*.po"))
    return {english: text for path in catalogues for english, text in read_catalogue(path).items()}


def translate(text: str, /, **values: Any) -> str:
    """The text in the current language, with `values` in its {fields}. Text with no translation stays English."""
    found = labels(current_language()).get(text, text)
    return found.format(**values) if values else found


def translate_count(count: int, one: str, many: str, /, **values: Any) -> str:
    """Such as translate_count(3, "{count} turn", "{count:,} turns")."""
    return translate(one if count == 1 else many, count=count, **values)


def translatable(text: str) -> str:
    """Mark a text for the catalogues, and leave it in English until `translate` is called on it."""
    return text
