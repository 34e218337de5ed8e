"""The book: it builds with no network, its links lead somewhere, and it works in a browser."""

import os
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from filelock import FileLock
from lab import browser_page
from lessons import guarded, outputs
from playwright.sync_api import expect

from statelab.course.lessons import notebook, sources
from statelab.course.translation.editions import edition_folder
from statelab.language import labels

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
editions = pytest.mark.parametrize("language", ["en", "es"])


def python(*arguments, environment=os.environ):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module", autouse=True)
def tools(need):
    need(find_spec("sphinx"), "uv sync --group book")
    need((ROOT / "book" / "node_modules").exists(), "npm ci --prefix book")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It is built over an earlier book, and into a subfolder, as GitHub Pages serves it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # one build for all the workers
    folder, log = shared / "served" / "mi guía", shared / "book-network.log"
    with FileLock(shared / "book.lock"):
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".statelab-book").touch(), (folder / "removed.html").touch()
            done = python("book", folder, environment=os.environ | guarded(log))
            assert (done.returncode, done.stderr) == (0, "")
    assert set(log.read_text().splitlines()) == {"guarding"}
    assert not (folder / "removed.html").exists()
    return folder


@pytest.fixture(scope="module")
def pages(site):
    return {
        path.relative_to(site).as_posix(): BeautifulSoup(path.read_bytes(), "html.parser")
        for path in sorted(site.rglob("*.html"))
    }


def target(name, link):
    """The file and the anchor that a page's link leads to. The file starts with / if it is outside the book."""
    parts = urlsplit(urljoin(f"/book/{name}", link))
    return unquote(parts.path).removeprefix("/book/"), unquote(parts.fragment)


def test_every_link_and_anchor_leads_somewhere(site, pages):
    files = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    anchors = {name: {"", *(tag["id"] for tag in page.select("[id]"))} for name, page in pages.items()}
    links = {
        (name, *target(name, link))
        for name, page in pages.items()
        for tag in page.select("[href], [src], form[action]")
        if not urlsplit(link := tag.get("href", tag.get("src", tag.get("action")))).scheme
    }
    assert [link for link in links if link[1] not in files or link[2] not in anchors.get(link[1], {""})] == []
    assert links >= {
        ("en/index.html", "en/docs/strategies.html", "results"),
        ("en/index.html", "es/index.html", ""),
        ("es/notebooks/08_crashes_and_replay.html", "es/notebooks/desk/refund_worker.py.html", ""),
        ("es/docs/api.html", "en/docs/api.html", ""),
    }


def test_no_page_names_a_file_on_another_host(site, pages):
    for name, page in pages.items():
        for tag in page.select("[src], [srcset], [data], :not(a)[href]"):
            for key in ("src", "srcset", "data", "href"):
                assert "//" not in tag.get(key, "") or tag[key].startswith("data:"), (name, tag[key])
    styles = [path.read_text(encoding="utf-8") for path in site.rglob("*.css")]
    styles += [tag.string for page in pages.values() for tag in page.select("style")]
    assert re.findall(r"""(?:url\(|@import)\s*["']?(?:https?:)?//.{,60}""", "\n".join(styles)) == []


def test_each_page_has_its_language_and_leads_to_itself_in_the_other(pages):
    for name, page in pages.items():
        if name != "index.html":
            language, rest = name.split("/", 1)
            [switch] = page.select(".announcement a")
            assert page.html["lang"] == language
            assert target(name, switch["href"])[0] == f"{'es' if language == 'en' else 'en'}/{rest}"


@editions
def test_the_navigation_has_the_lessons_in_order_and_all_the_docs(pages, language):
    links = [tag["href"] for tag in pages[f"{language}/index.html"].select(".sidebar-tree a")]
    assert links[: len(sources())] == [f"notebooks/{source.stem}.html" for source in sources()]
    assert set(links) > {f"docs/{path.stem}.html" for path in ROOT.glob("docs/*.md")}


@editions
def test_a_lesson_has_its_figures_stills_and_folded_solutions(pages, language):
    unanswered = labels(language).get("Not attempted yet.", "Not attempted yet.")
    for source in sources():
        page = pages[f"{language}/notebooks/{source.stem}.html"].article
        solved = notebook(source, solved=True, language=language)
        solutions = page.select("details.solution:not([open])")
        assert [each.pre.text.strip() for each in solutions] == [
            cell.source.strip() for cell in solved.cells if "solution" in cell.metadata
        ]
        assert {each.summary.text for each in solutions} <= {{"en": "Solution", "es": "Solución"}[language]}
        assert all("clue" in each.find_previous_sibling()["class"] for each in solutions)
        assert unanswered not in page.text

        saved = [
            o.get("data", {})
            for o in outputs(nbformat.read(edition_folder(language) / f"{source.stem}.ipynb", 4))
        ]
        assert len(page.select(".output > img")) == sum("image/png" in data for data in saved)
        assert all(image["alt"] for image in page.select("img"))
        assert len(page.select(".sl-still")) == sum("sl-still" in data.get("text/html", "") for data in saved)
        # A still has more than its first line, which says that it is one.
        assert all(each.text.strip() != each.p.text for each in page.select(".sl-still")), source.name
        assert not any("widget" in each.text for each in page.select(".output > pre")), source.name


def test_the_hints_and_the_words_around_a_lesson_are_translated(pages):
    around = ".clue > *, .skip-to-content, .back-to-top, .context, .toc-title, .caption-text"
    for source in sources():
        english, spanish = (
            {tag.text.strip() for tag in pages[f"{language}/notebooks/{source.stem}.html"].select(around)}
            for language in ("en", "es")
        )
        assert "Next" in english and english & spanish == set()


def test_dollars_are_not_mathematics(pages):
    assert any(
        re.search(r"\$\d.*\$\d", tag.text, re.S) for page in pages.values() for tag in page.select("p")
    )
    assert [name for name, page in pages.items() if page.select(".math")] == []


def test_a_link_to_a_missing_file_is_a_fault(tmp_path):
    (tmp_path / "index.md").write_text(
        "# Title\n\n[Here](LICENSE), [a folder](docs) and [gone](docs/gone.md)."
    )
    done = python("sphinx", "-q", "--fail-on-warning", "-c", "book", tmp_path, tmp_path / "en")
    assert done.returncode and re.findall(r"(\S+) is not in the repository", done.stderr) == ["docs/gone.md"]
    assert (tmp_path / "en" / "files" / "LICENSE.txt").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (mine := tmp_path / "index.html").write_text("mine")
    done = python("book", tmp_path)
    assert done.returncode and "Name a new or empty folder" in done.stderr
    assert mine.read_text() == "mine"


@pytest.fixture(scope="module")
def address(site):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}/{site.name}"
    server.shutdown()
    server.server_close()


@pytest.fixture
def phone(chromium):
    faults = []
    with browser_page(chromium) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.on("pageerror", lambda error: faults.append((page.url, error.message)))
        yield page
    assert faults == []


def test_in_chromium_diagrams_are_drawn_and_no_page_scrolls_sideways(phone, address, pages):
    drawn = 0
    for name, page in pages.items():
        phone.goto(f"{address}/{name}")
        if diagrams := len(page.select(".mermaid")):
            expect(phone.locator(".mermaid > svg")).to_have_count(diagrams)
            assert phone.locator(".mermaid .error-icon").count() == 0, name
            drawn += diagrams
        phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, name
    assert (
        drawn >= 2 * sum(source.read_text(encoding="utf-8").count("```mermaid") for source in sources()) > 0
    )


@pytest.mark.parametrize(
    ("language", "query", "found"),
    [
        ("en", "idempotent refunds", "notebooks/08_crashes_and_replay"),
        ("es", "reembolsó caida", "notebooks/08_crashes_and_replay"),
    ],
)
def test_in_chromium_search_finds_other_forms_of_a_word(phone, address, language, query, found):
    phone.goto(f"{address}/index.html")
    phone.locator(f"a[hreflang={language}]").click()
    phone.locator(".nav-overlay-icon").click()
    phone.locator("input[name=q]").fill(query)
    phone.keyboard.press("Enter")
    phone.locator(f"#search-results a[href*='{found}']").first.click()
    expect(phone).to_have_url(re.compile(f"/{language}/{found}.html"))
