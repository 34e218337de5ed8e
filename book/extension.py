"""What the book adds to Sphinx: links as the repository has them, diagrams and the language switch."""

import json
import posixpath
import re
import shutil
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.transforms import SphinxTransform
from sphinx.util.logging import getLogger

from book.contents import LANGUAGES, ROOT, pages, words

_HTML_LINK = re.compile(r'(<(?:a|img)\s[^>]*?(?:href|src)=")([^"]+)')


def _relative(address: str, language: str, page: str) -> str:
    """An address within the site, as a page of an edition must write it."""
    return posixpath.relpath(f"/{address}", posixpath.dirname(f"/{language}/{page}"))


class RepositoryLinks(SphinxTransform):
    """Sources link to the repository's files, and to headings by the names that GitHub gives them."""

    default_priority = 500

    def apply(self, **options: Any) -> None:
        for section in self.document.findall(nodes.section):
            if section.get("slug"):
                section["ids"] = [section["slug"]]
        for link in list(self.document.findall(nodes.reference)):
            if address := self._address(link.get("refuri", "")):
                link["refuri"] = address
                edition = posixpath.normpath(f"/{self.config.language}/{self.env.docname}/../{address}")
                if edition.startswith("/en/") and self.config.language != "en":
                    link["classes"].append("in-english")
            elif address is None:
                link.replace_self(link.children)
        for image in self.document.findall(nodes.image):
            image["uri"] = "/" + self._copy(self._file(image["uri"]), Path(self.env.srcdir))
        for raw in self.document.findall(nodes.raw):
            markup = _HTML_LINK.sub(lambda link: link[1] + (self._address(link[2]) or link[2]), raw.astext())
            raw[:] = [nodes.Text(markup)]

    def _file(self, path: str) -> Path:
        [page] = [page for page in pages(self.config.language) if page.name == self.env.docname]
        return (page.source.parent / unquote(path)).resolve()

    def _address(self, link: str) -> str | None:
        """Where a link leads in the site. It is "" for one that is right as it is, and None for one to a folder."""
        parts, language = urlsplit(link), self.config.language
        if parts.scheme or not parts.path:
            return ""
        file, anchor = self._file(parts.path), f"#{parts.fragment}" if parts.fragment else ""
        for edition in (language, *LANGUAGES):
            for page in pages(edition):
                if page.source == file and page.is_translated:
                    return _relative(f"{edition}/{page.name}.html", language, self.env.docname) + anchor
        if not (file.exists() and file.is_relative_to(ROOT)):
            getLogger(__name__).warning("%s is not in the repository", link, location=self.env.docname)
        elif file.is_file():
            copy = self._copy(file, Path(self.config.book_folder))
            return _relative(f"{language}/{copy}", language, self.env.docname)
        return None

    @staticmethod
    def _copy(file: Path, folder: Path) -> str:
        """Copy a file that is not a page. Text gets a name with which a browser shows it."""
        name = "-".join(file.relative_to(ROOT).parts).lstrip(".")
        name += "" if file.suffix in (".png", ".jpg", ".gif", ".svg") else ".txt"
        (folder / "files").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / "files" / name)
        return f"files/{name}"


class Diagrams(SphinxTransform):
    """Leave each Mermaid block for the browser to draw."""

    default_priority = 500

    def apply(self, **options: Any) -> None:
        for block in list(self.document.findall(nodes.literal_block)):
            if block.get("language") == "mermaid":
                markup = f'<pre class="mermaid">{escape(block.astext())}</pre>'
                block.replace_self(nodes.raw("", markup, format="html"))


def _complete_page(app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: object) -> None:
    language = app.config.language
    switch = []
    for other, name in LANGUAGES.items():
        address = _relative(f"{other}/{page}.html", language, page)
        link = f'<a hreflang="{other}" lang="{other}" href="{address}">{name}</a>'
        switch.append(f'<b aria-current="true">{name}</b>' if other == language else link)
    context["theme_announcement"] = " ".join(switch)
    if page == "search":
        messages = json.dumps(words(language))
        app.add_js_file(None, body=f"Object.assign(Documentation.TRANSLATIONS, {messages});", priority=900)
    if '<pre class="mermaid">' in context.get("body", ""):
        app.add_js_file("mermaid.js", loading_method="defer")


def setup(app: Sphinx) -> None:
    app.add_config_value("book_folder", str(app.outdir), "")
    app.add_transform(RepositoryLinks)
    app.add_transform(Diagrams)
    app.connect("html-page-context", _complete_page)
