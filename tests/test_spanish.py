"""The Spanish edition: its catalogues, its built files, and a learner's folder. test_room.py runs its lessons."""

import ast
import json
import re
import subprocess
import sys

import pytest
from lab import browser_page, launched
from lessons import NEW_EACH_TIME, built
from playwright.sync_api import expect

from statelab.cli import main
from statelab.course.copying import copy_course
from statelab.course.launch import FIRST_LESSON
from statelab.course.lessons import notebook, sources
from statelab.course.steps import read_steps, with_every_check
from statelab.course.translation import catalogues
from statelab.course.translation.editions import edition_folder, pages, translated_page
from statelab.course.translation.text import in_code, in_markdown
from statelab.language import catalogue_folder, read_catalogue

each_lesson = pytest.mark.parametrize("source", sources(), ids=lambda source: source.stem)
in_a_checkout = pytest.mark.skipif(
    "site-packages" in catalogue_folder("es").parts,
    reason="translating needs a checkout, and this is a wheel",
)


@in_a_checkout
def test_every_text_has_a_translation_with_the_same_numbers_links_and_code():
    wanted = catalogues.english_texts("es")
    assert list(catalogues.problems(wanted)) == [], "run: python -m statelab.course.translation.catalogues"
    assert set(catalogue_folder("es").rglob("*.po")) == set(wanted)


ENGLISH = "Send 1,024 tokens to `invoke`, as [{name}](a.md) does."


@pytest.mark.parametrize(
    ("english", "spanish", "told"),
    [
        (ENGLISH, "Envía 1,024 tokens a `invoke`, como hace [{name}](a.md).", []),
        (ENGLISH, "Envía 1.024 tokens a `invoke`, como hace [{name}](a.md).", ["The numbers differ"]),
        (ENGLISH, "Envía 1,024 tokens a `invocar`, como hace [{name}](a.md).", ["The code spans differ"]),
        (ENGLISH, "Envía 1,024 tokens a `invoke`, como hace [{name}](b.md).", ["The links differ"]),
        (ENGLISH, "Envía 1,024 tokens a `invoke`, como hace [{nombre}](a.md).", ["The fields differ"]),
        (ENGLISH, "", ["It has no translation"]),
        ("Send less.", "Envía menos.", ["It has no translation", "The English has changed or gone"]),
    ],
)
def test_a_translation_that_differs_is_found(english, spanish, told, tmp_path):
    catalogues.write_catalogue(path := tmp_path / "one.po", {english: spanish}, "es")
    assert [problem.split(": ")[1] for problem in catalogues.problems({path: [ENGLISH]})] == told


def test_an_update_keeps_an_old_translation_until_its_replacement_is_written(tmp_path):
    catalogues.write_catalogue(path := tmp_path / "one.po", {"Old.": "Viejo.", "Same.": "Igual."}, "es")
    catalogues.update(path, ["New.", "Same."], "es")
    assert read_catalogue(path) == {"Old.": "Viejo.", "Same.": "Igual."}
    path.write_text(path.read_text("utf-8").replace('"New."\nmsgstr ""', '"New."\nmsgstr "Nuevo."'), "utf-8")
    catalogues.update(path, ["New.", "Same."], "es")
    assert read_catalogue(path) == {"New.": "Nuevo.", "Same.": "Igual."}


def test_only_prose_and_comments_are_replaced():
    markdown = "## one\n\n- two\n  lines\n\n| ab |\n|---|\n\n```sh\nls # typed\n```\n\n```python\nab = 1  # note\n```"
    assert in_markdown(markdown, str.upper) == (
        "## ONE\n\n- TWO LINES\n\n| AB |\n|---|\n\n```sh\nls # typed\n```\n\n```python\nab = 1  # NOTE\n```"
    )
    python = '# two\n# lines\ndef say():\n    """doc"""\n    return "# text"  # noqa'
    assert in_code(python, str.upper) == '# TWO LINES\ndef say():\n    """DOC"""\n    return "# text"  # noqa'
    assert in_code('%%typescript\nget("http://host"); // why', str.upper).endswith(
        'get("http://host"); // WHY'
    )


def without_comments(code):
    if code.startswith("%%"):
        return re.sub(r"\s*(?<=\s)// .*", "", code)
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            is_tool = "tool" in [
                ast.unparse(each).partition("(")[0] for each in getattr(node, "decorator_list", ())
            ]
            if ast.get_docstring(node) and not is_tool:  # a tool's docstring is sent to the model
                del node.body[0]
    return ast.dump(tree)


@each_lesson
@pytest.mark.parametrize("solved", [False, True], ids=["unattempted", "solved"])
def test_both_editions_have_the_same_code(source, solved):
    english, spanish = (
        [
            without_comments(c.source)
            for c in notebook(source, solved, language).cells
            if c.cell_type == "code"
        ]
        for language in ("en", "es")
    )
    assert spanish == english


@each_lesson
def test_both_editions_print_the_same_numbers(source):
    def numbers(cell):
        text = "".join(
            each.get("text") or each.get("data", {}).get("text/plain", "") for each in cell.outputs
        )
        found = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", NEW_EACH_TIME.sub("", text))
        return sorted(float(each.replace(",", "")) for each in found)

    for english, spanish in zip(built(source).cells, built(source, "es").cells, strict=True):
        if english.cell_type == "code" and "varies" not in english.metadata.get("tags", ()):
            # A count of stored bytes changes a little with random ids.
            assert numbers(spanish) == pytest.approx(numbers(english), rel=0.0005), english.source


@in_a_checkout
@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_a_built_page_matches_its_catalogue(page):
    saved = (edition_folder("es") / page.name).read_text("utf-8")
    assert saved == translated_page(page, "es"), "run: python -m statelab.course.build es 00"


def first_heading(folder, lesson=FIRST_LESSON):
    return json.loads((folder / lesson).read_bytes())["cells"][0]["source"][0]


def test_a_folder_remembers_its_language_and_keeps_edits_when_it_changes(tmp_path, capsys):
    def lab(*options):
        return main(["lab", str(tmp_path), "--copy-only", *options])

    assert lab() == 0
    (edited := tmp_path / "04_threads_checkpoints_store.ipynb").write_text("my work")
    assert lab("--lang", "es-MX") == lab() == 0
    assert "Empieza aquí" in first_heading(tmp_path) and edited.read_text() == "my work"
    assert re.search(rf"the new language.*: {edited.name}", capsys.readouterr().err)
    assert main(["reset", "4", str(tmp_path)]) == 0
    assert "y el store" in first_heading(tmp_path, edited.name)
    assert lab("--lang", "fr") == 1 and "Use --lang en or --lang es" in capsys.readouterr().err
    assert lab("--lang", "en") == 0
    assert "Start here" in first_heading(tmp_path)


def test_every_link_in_a_spanish_folder_leads_to_a_file_there(tmp_path):
    copy_course(tmp_path, "es")
    texts = "\n".join(
        path.read_text("utf-8") for kind in ("md", "ipynb") for path in tmp_path.glob(f"*.{kind}")
    )
    linked = set(re.findall(r"\]\((?!http)([\w./-]+\.(?:md|ipynb|py|ts))[#)]", texts))
    assert {"reference_card.md", "desk/wiring.py"} <= linked and (tmp_path / "teaching.md").exists()
    assert [name for name in linked if not (tmp_path / name).exists()] == []


def test_checks_hints_and_solutions_follow_the_folder(tmp_path):
    copy_course(tmp_path, "es")
    program = """if True:
        import statelab
        exercise = statelab.exercise("total-sent")
        print(ascii([exercise.check(...), exercise.check(lambda *_: "{x}"), exercise.hint(), exercise.solution()]))"""
    (tmp_path / "backups").mkdir()
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "backups", text=True)
    for text in ("Aún sin intentar.", "Todavía no es correcto.", "'{x}'", "Pista 1 de", "def total_sent"):
        assert ascii(text)[1:-1] in shown
    assert not re.search(r"\b(the|For help|expected)\b", shown)


@each_lesson
def test_grading_knows_a_spanish_lessons_own_cells(source):
    steps = with_every_check(read_steps(edition_folder("es") / f"{source.stem}.ipynb"), source.stem)
    assert [step.title for step in steps if not step.unchanged] == []


@pytest.mark.slow
def test_jupyterlab_itself_is_in_spanish(tmp_path, chromium):
    copy_course(folder := tmp_path / "curso", "es")
    with launched(folder) as url, browser_page(chromium) as page:
        page.goto(url)
        expect(page.get_by_role("menuitem", name="Archivo", exact=True)).to_be_visible()
        expect(page.get_by_role("heading", name="Empieza aquí").first).to_be_visible()
