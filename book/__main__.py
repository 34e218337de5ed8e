"""Building the book: python -m book [FOLDER]"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from book import myst
from book.contents import BOOK, DESK, LANGUAGES, MERMAID, ROOT, Page, home, pages, parts, programs, say
from book.lessons import lesson_page
from statelab.course.translation.editions import lookup_for
from statelab.course.translation.text import in_code


def _text_of(page: Page, language: str) -> str:
    if page.source.suffix == ".ipynb":
        return lesson_page(page.source, language)
    text = page.source.read_text(encoding="utf-8")
    if page.source.suffix != ".md":
        is_typescript = page.source.suffix == ".ts"
        code = in_code(text, lookup_for("desk", language), is_typescript)
        return f"# `{page.source.name}`\n\n{myst.fenced('typescript' if is_typescript else 'python', code)}"
    if not page.is_translated:
        title = re.findall(r"^# .*", text, re.M)[0]
        note = say("This page is in English only. [Read it]({link}).", language)
        return f"{title}\n\n{note.format(link=page.source.name)}"
    return text


def write_sources(folder: Path, language: str) -> None:
    """Write an edition as the MyST files that Sphinx reads."""
    texts = {page.name: _text_of(page, language) for page in pages(language)}
    for part, listed in parts(language).items():
        names = [page.name for page in listed] + [DESK] * (part == "Guides")
        texts[home(language).name] += "\n\n" + myst.navigation(
            names, ":hidden:", f":caption: {say(part, language)}"
        )
    title = say("The desk's programs", language)
    texts[DESK] = f"# {title}\n\n{myst.navigation([page.name for page in programs()])}"
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")
    shutil.copytree(BOOK / "locale", folder / "locale")  # Sphinx compiles the catalogues where they are


def build(site: Path) -> None:
    if not MERMAID.exists():
        sys.exit("Mermaid, which draws the diagrams, is not installed. Run: npm ci --prefix book")
    marker = site / ".statelab-book"
    if marker.exists():
        shutil.rmtree(site)
    elif site.is_file() or (site.exists() and any(site.iterdir())):
        sys.exit(f"{site} holds something other than the book. Name a new or empty folder.")
    site.mkdir(parents=True, exist_ok=True)
    marker.touch()
    shutil.copy(BOOK / "root.html", site / "index.html")
    for language in LANGUAGES:
        with TemporaryDirectory() as scratch:
            write_sources(sources := Path(scratch, "sources"), language)
            options = [
                "-q",
                "--fail-on-warning",
                "-c",
                str(BOOK),
                "-d",
                scratch,
                "-D",
                f"language={language}",
            ]
            # Sphinx keeps one language for a whole process.
            command = [sys.executable, "-m", "sphinx", *options, str(sources), str(site / language)]
            if subprocess.run(command, cwd=ROOT).returncode:
                sys.exit(f"The edition {language!r} has the faults above.")
        shutil.copy(MERMAID / "dist" / "mermaid.tiny.js", site / language / "_static" / "mermaid.js")
        shutil.copy(MERMAID / "LICENSE", site / language / "_static" / "mermaid-LICENSE.txt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m book", description="Build the book as a static site.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "site", help="default: site")
    build(folder := parser.parse_args().folder.resolve())
    print(f"The book is in {folder}. Open its index.html.")
