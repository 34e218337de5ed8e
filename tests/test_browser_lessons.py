"""Every lesson in JupyterLab, as the learner gets it: run it all, and then work each of its widgets."""

import hashlib
import time
from urllib.parse import urlsplit

import httpx2
import pytest
from lab import browser_page, launched, run_all
from lessons import built, exercises, outputs
from playwright.sync_api import expect

from statelab.course.lessons import sources

pytestmark = pytest.mark.slow
WIDGETS = ".jp-OutputArea-output > .jupyter-widgets, .jp-OutputArea-output.jupyter-widgets"


def slide(handle):
    """A key that is pressed while JupyterLab is still activating the cell can be lost, so it is repeated."""
    before = handle.get_attribute("aria-valuenow")
    for _ in range(10):
        handle.press("ArrowRight" if before == handle.get_attribute("aria-valuemin") else "ArrowLeft")
        handle.page.wait_for_timeout(500)
        if handle.get_attribute("aria-valuenow") != before:
            return
    pytest.fail("The slider does not move with the arrow keys.")


def choose(select):
    select.select_option(index=select.evaluate("select => select.selectedIndex ? 0 : 1"))


CONTROLS = {
    ".noUi-handle": slide,
    "input[type=radio]:not(:checked)": lambda radio: radio.click(),
    "select:has(option + option)": choose,
    "input[type=checkbox]": lambda box: box.click(),
    ".widget-toggle-button:not(.mod-active)": lambda button: button.click(),
}


def shown(widget):
    parts = widget.locator(".widget-html-content, img.widget-image")
    return hashlib.sha256(
        str(parts.evaluate_all("all => all.map(e => e.src ?? e.innerHTML)")).encode()
    ).digest()


@pytest.fixture(scope="module")
def url(tmp_path_factory, programs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STATELAB_MODEL", "")
        with launched(tmp_path_factory.mktemp("lab") / "course") as address:
            yield address


@pytest.fixture
def page(url, chromium):
    with browser_page(chromium) as opened:
        yield opened
    address = urlsplit(url)
    sessions = f"http://{address.netloc}/api/sessions"
    for session in httpx2.get(f"{sessions}?{address.query}", timeout=60).json():
        httpx2.delete(f"{sessions}/{session['id']}?{address.query}", timeout=60)


@pytest.mark.parametrize("source", sources(), ids=lambda source: source.stem)
def test_it_runs_and_renders_and_its_widgets_answer(source, url, page):
    run_all(page, url, source.stem)
    saved = outputs(built(source))
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_text_contents() == []
    expect(page.locator(".jp-OutputArea-output", has_text="Not attempted yet.")).to_have_count(
        len(exercises(source))
    )
    expect(page.locator(".jp-RenderedMermaid img")).to_have_count(
        source.read_text("utf-8").count("```mermaid")
    )
    widgets = page.locator(WIDGETS).locator("visible=true")
    expect(widgets).to_have_count(
        sum("An interactive widget" in o.get("data", {}).get("text/plain", "") for o in saved)
    )
    expect(page.locator(".jupyter-widgets-error-widget, .jupyter-widgets-disconnected")).to_have_count(0)
    for widget in widgets.all():
        widget.scroll_into_view_if_needed()
        worked = 0
        for kind, work in CONTROLS.items():
            for control in widget.locator(kind).locator("visible=true").all()[:1]:
                before, deadline = shown(widget), time.monotonic() + 120
                work(control)
                while shown(widget) == before:
                    assert time.monotonic() < deadline, (
                        f"{kind} changed nothing in: {widget.inner_text()[:300]}"
                    )
                    page.wait_for_timeout(100)
                expect(widget).not_to_contain_text("Working…")
                worked += 1
        assert worked, widget.inner_text()
