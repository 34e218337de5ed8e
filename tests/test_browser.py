"""The launch, the strategy lab and the inspector, as a learner meets them."""

import json

import pytest
from lab import browser_page, launched, run_all, save_and_reopen, use_dark_theme, write_notebook
from playwright.sync_api import expect

pytestmark = pytest.mark.slow
LIVE_INSPECTOR, LIVE_LAB = ".sl-inspector.jupyter-widgets", ".sl-lab.jupyter-widgets"


def test_the_course_opens_on_lesson_00(tmp_path, chromium):
    with launched(tmp_path / "course") as url, browser_page(chromium) as page:
        page.goto(url)
        expect(page.get_by_role("heading", name="00 · Start here")).to_be_visible()
        run_all(page, url, "00_start_here")
        expect(page.get_by_text("exercises passed.")).to_have_count(1)
        expect(page.get_by_text("Jupyter news")).to_have_count(0)
    assert (tmp_path / "course" / "runs.duckdb").exists()


def upload(page, path):
    with page.expect_file_chooser() as chooser:
        page.locator(LIVE_LAB).get_by_role("button", name="Upload").click()
    chooser.value.set_files(path)


def test_the_lab_takes_an_upload_as_text_and_a_large_file_by_its_path(tmp_path, chromium):
    write_notebook(tmp_path / "course", 'import statelab\nstatelab.strategy_lab("short-ticket", ["full"])')
    (small := tmp_path / "mine.csv").write_text("role,text\nuser,<b id=bold>hello</b>\nassistant,hi\n")
    messages = [{"role": "user", "content": "From the large file."}, {"role": "assistant", "content": "Yes."}]
    (large := tmp_path / "course" / "large.json").write_text(json.dumps(messages) + " " * 13_000_000)
    with launched(tmp_path / "course") as url, browser_page(chromium) as page:
        run_all(page, url, "mine")
        lab = page.locator(LIVE_LAB)
        for _ in range(2):  # the button must work again after the connection was dropped
            upload(page, large)
            expect(lab.get_by_role("alert")).to_contain_text("large.json has 13.0 MB")
            expect(lab.get_by_role("region", name="Scores")).to_have_count(0)
            upload(page, small)
            expect(lab.get_by_text("<b id=bold>hello</b>")).to_have_count(1)
        expect(page.locator("#bold")).to_have_count(0)
        lab.get_by_role("textbox").fill("large.json")
        page.keyboard.press("Enter")
        expect(lab.get_by_role("region", name="Sent")).to_contain_text("From the large file.")

        save_and_reopen(page, url)
        expect(page.locator(".sl-still").get_by_role("region", name="Scores")).to_be_visible()
        expect(page.get_by_text("model not found")).to_be_hidden()


INSPECTED = """
import statelab
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

agent = create_agent(statelab.chat_model(), middleware=[statelab.middleware("last:3")], checkpointer=InMemorySaver())
agent = statelab.record(agent, name="<u id=name>run</u>")
for text in ["My order is ORD-9001.", "Hello.", "<img id=picture src=x> <b id=bold>$x^2$</b>", "Bye."]:
    agent.invoke({"messages": text}, {"configurable": {"thread_id": "1"}})
statelab.inspect("<u id=name>run</u>")
"""


def test_the_inspector_steps_and_searches_from_the_keyboard_and_shows_markup_as_text(tmp_path, chromium):
    write_notebook(tmp_path / "course", INSPECTED)
    with launched(tmp_path / "course") as url, browser_page(chromium) as page:
        run_all(page, url, "mine")
        inspector = page.locator(LIVE_INSPECTOR)
        heading, request = inspector.locator(".sl-heading"), inspector.get_by_role("region", name="Request")
        expect(heading).to_contain_text("Turn 4 · step 7 of 8")
        expect(request).to_contain_text("<img id=picture src=x> <b id=bold>$x^2$</b>")
        expect(page.locator("#picture, #bold, #name, .sl-inspector mjx-container")).to_have_count(0)

        inspector.get_by_role("textbox").focus()
        page.keyboard.type("ord-9001\n")
        expect(inspector.locator(".sl-verdict")).to_contain_text(
            "stopped seeing it at turn 3 (step 5): a trim"
        )
        expect(heading).to_contain_text("step 5 of 8")
        expect(request).to_contain_text("dropped")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")  # Previous call
        expect(heading).to_contain_text("step 3 of 8")
        expect(request.locator("mark")).to_have_text("ORD-9001")
        for key in ("Tab", "Tab", "Tab", "ArrowRight"):
            page.keyboard.press(key)
        expect(heading).to_contain_text("step 4 of 8")

        expect(heading).to_have_css("color", "rgba(0, 0, 0, 0.87)")
        use_dark_theme(page)
        expect(heading).to_have_css("color", "rgb(255, 255, 255)")

        page.set_viewport_size({"width": 760, "height": 1100})
        state, config = (inspector.get_by_role("region", name=name) for name in ("State", "Config"))
        page.wait_for_function("panel => panel.offsetWidth > 300", arg=config.element_handle())
        assert state.bounding_box()["x"] == config.bounding_box()["x"]

        expect(page.locator(".sl-still")).to_be_hidden()
        save_and_reopen(page, url)
        expect(page.locator(".sl-still").get_by_text("step 7 of 8")).to_be_visible()
        expect(page.get_by_text("model not found")).to_be_hidden()
