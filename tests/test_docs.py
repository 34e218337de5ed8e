"""The manual: its examples run, its links work, and it names all that is public."""

import re
import shlex
from base64 import b64decode
from pathlib import Path

import nbformat
import pytest
from lessons import outputs

import statelab
from statelab.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for pattern in ("README*.md", "docs/*.md", "notebooks/*.md", "notebooks/es/*.md")
    for page in sorted(ROOT.glob(pattern))
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [
        name for name in statelab.__all__ if not callable(getattr(statelab, name)) or f"`{name}" not in page
    ] == []


def test_every_command_and_option_is_documented(capsys):
    def helped(*words):
        assert main([*words, "--help"]) == 0
        return capsys.readouterr().out

    page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    commands = re.findall(r"^  (\w+)  ", helped(), re.M)
    assert len(commands) > 10
    for command in commands:
        assert f"`statelab {command}" in page
        options = set(re.findall(r"^  (-[\w-]+)", helped(command), re.M))
        assert {option for option in options if option not in page} <= {"-h"} <= options


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/diagnosis.md", "docs/strategies.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert statelab.runs()["turns"].max() >= 2


def test_the_commands_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("docs/cli.md", "console")).splitlines():
        assert main(shlex.split(line.removeprefix("$ statelab "))) == 0, line
    assert {path.name for path in tmp_path.iterdir()} >= {"my-course", "tradeoff.png", "tables"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                name
            )


def test_the_readmes_figure_is_lesson_06s():
    saved = outputs(nbformat.read(ROOT / "notebooks" / "06_summarization.ipynb", 4))
    figures = [
        b64decode(output.data["image/png"]) for output in saved if "image/png" in output.get("data", {})
    ]
    assert (ROOT / "docs" / "kept.png").read_bytes() in figures


@pytest.mark.parametrize(("guide", "lessons"), [("docs", "notebooks"), ("notebooks/es", "notebooks/es")])
def test_the_sections_that_an_agenda_cuts_exist(guide, lessons):
    text = " ".join((ROOT / guide / "teaching.md").read_text(encoding="utf-8").replace("\n\n", "¶").split())
    advice = re.findall(r"\*\*(?:When late|Si vas tarde),\*\*[^¶]*", text)
    named = re.findall(r'["«](.+?)["»]', " ".join(advice))
    cells = [cell for path in (ROOT / lessons).glob("*.ipynb") for cell in nbformat.read(path, 4).cells]
    headings = [found for cell in cells for found in re.findall(r"^##+ (.*)", cell.source, re.M)]
    assert len(named) > 5
    assert [name for name in named if not any(each.startswith(name) for each in headings)] == []
