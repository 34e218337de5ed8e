"""Driving `statelab lab` from Chromium."""

import os
import re
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import nbformat
from playwright.sync_api import expect, sync_playwright


@contextmanager
def launched(folder, command=(sys.executable, "-m", "statelab")):
    """Run the command until the block ends. Gives the address that it printed, token and all."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    log = folder.with_name(f"lab-{secrets.token_hex(3)}.log")
    private = {
        f"JUPYTER_{kind}_DIR": str(folder.with_name(f"jupyter-{kind}")) for kind in ("CONFIG", "RUNTIME")
    }
    environment = {k: v for k, v in os.environ.items() if k != "STATELAB_HOME"} | private
    with log.open("w") as file:
        server = subprocess.Popen(
            [*command, "lab", folder, "--no-browser", "--port", str(port)],
            stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=environment, cwd=folder.parent,
        )  # fmt: skip
    try:
        deadline = time.monotonic() + 180
        while not (
            found := re.search(rf"http://127\.0\.0\.1:{port}/\S*token=\w+", log.read_text(errors="replace"))
        ):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
            time.sleep(0.1)
        assert httpx2.get(f"http://127.0.0.1:{port}/api/contents", timeout=60).status_code == 403
        yield found[0]
    finally:
        server.terminate()
        server.wait(60)


@contextmanager
def browser_page(chromium):
    """A page that may fetch from loopback only, and that fails if it tried anything else."""
    beyond = []

    def refuse(route):
        beyond.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1300, "height": 1100})
        page.set_default_timeout(30_000)
        expect.set_options(timeout=120_000)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
        yield page
        browser.close()
    assert beyond == []


def run_all(page, url, lesson):
    """Open a lesson alone in a workspace, choose Run All Cells, and wait for the last cell to finish."""
    page.goto(re.sub(r"/lab\S*\?", f"/lab/workspaces/w{secrets.token_hex(3)}/tree/{lesson}.ipynb?", url))
    expect(page.locator(".jp-StatusBar-TextItem", has_text="| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator("[data-command='runmenu:run-all']").click()
    expect(page.locator(".jp-StatusBar-TextItem", has_text="| Busy")).to_be_visible()
    prompts = page.locator(".jp-CodeCell .jp-InputPrompt")
    expect(prompts.last).to_have_text(re.compile(r"\[\d+\]"), timeout=900_000)
    expect(prompts.filter(has_text="*")).to_have_count(0)


def write_notebook(folder, *cells):
    """Write mine.ipynb, with these code cells."""
    folder.mkdir(exist_ok=True)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
    nbformat.write(notebook, folder / "mine.ipynb")


def use_dark_theme(page):
    page.get_by_role("menuitem", name="Settings", exact=True).click()
    page.locator(".lm-Menu-itemLabel", has_text=re.compile("^Theme$")).click()
    page.locator("[data-command='apputils:change-theme']", has_text=re.compile("Dark$")).click()


def save_and_reopen(page, url):
    """Save the notebook, end its kernel, and load the page again. It waits until a widget's model is missed."""
    with page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        page.locator(".jp-Toolbar [data-command='docmanager:save']").first.click()
    address, opened = urlsplit(url), page.url
    page.goto("about:blank")
    sessions = f"http://{address.netloc}/api/sessions"
    for session in httpx2.get(f"{sessions}?{address.query}", timeout=60).json():
        httpx2.delete(f"{sessions}/{session['id']}?{address.query}", timeout=60)
    page.goto(opened)
    expect(page.get_by_text("model not found").first).to_be_attached()
