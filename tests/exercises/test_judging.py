"""What all checkers share: the line of a learner's error, and running an answer in a second process."""

import os

import psutil
import pytest
from answers import judged, run_cells

import statelab
from statelab.course import second_process
from statelab.course.kit import Wrong, in_new_process

DEFINE = "def thread_id_for(*parts):\n    return "


def verdict(*cells):
    return judged("tenant-thread-id", "thread_id_for", *cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["import urllib.parse", DEFINE + "'/'.join(urllib.parse.quote(p, safe='') for p in parts)"],
        ["from uuid import NAMESPACE_URL, uuid5", DEFINE + "str(uuid5(NAMESPACE_URL, repr(parts)))"],
        ["from json import dumps as quote", "thread_id_for = lambda *parts: quote(parts)"],
        [
            "from functools import partial\nthread_id_for = partial(lambda tag, *parts: tag + repr(parts), 'v1')"
        ],
        ["forms = {}\nforms['id'] = repr\n" + DEFINE + "print('making an id') or forms['id'](parts)"],
        ["from functools import cache\ndef hash(x):\n    return repr(x)\n@cache\n" + DEFINE + "hash(parts)"],
    ],
    ids=["a submodule", "an object", "a lambda", "a partial", "a table and a print", "a cache"],
)
def test_a_right_answer_of_any_shape_reaches_the_second_process(cells):
    found = verdict(*cells)
    assert found.passed, found


@pytest.mark.parametrize(
    "cells",
    [
        ["from uuid import uuid4\nids = {}\n" + DEFINE + "ids.setdefault(parts, uuid4().hex)"],
        ["from uuid import uuid4\nids = {}", DEFINE + "ids.setdefault(parts, uuid4().hex)"],
        ["ids = {}\n" + DEFINE + "ids.setdefault(parts, str(len(ids)))"],
        ["from uuid import uuid4\nSALT = uuid4().hex\n" + DEFINE + "SALT + repr(parts)"],
        ["def digest(x):\n    return hash(x)", DEFINE + "str(digest(parts))"],
    ],
    ids=["a dict of uuids", "that dict in another cell", "a counter", "a salt", "hash in a helper"],
)
def test_an_id_that_belongs_to_one_process_is_refused(cells, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    found = verdict(*cells)
    assert found.status == "wrong"
    assert "Two processes disagree on the thread id" in found.text


def test_an_error_in_the_second_process_shows_its_line():
    answer = run_cells("def divide(n):\n    return 1 / n")["divide"]
    with pytest.raises(Wrong, match=r"second process.*ZeroDivisionError.*\n  in: return 1 / n"):
        in_new_process(answer)("answer(0)")


def test_a_second_process_never_outlives_its_check(monkeypatch):
    before = set(psutil.Process().children())
    pid = in_new_process(run_cells("import os\ndef pid():\n    return os.getpid()")["pid"])("answer()")
    assert pid != os.getpid()
    monkeypatch.setattr(second_process, "_TIMEOUT", 0.2)
    with pytest.raises(Wrong, match="gave no reply"):
        in_new_process(run_cells("import time\ndef wait():\n    time.sleep(600)")["wait"])("answer()")
    assert set(psutil.Process().children()) <= before


def test_an_error_shows_the_learners_line_and_not_the_librarys():
    found = verdict("import json\n" + DEFINE + "json.dumps(set(parts))")
    assert "raised TypeError" in found.text
    assert "in thread_id_for, line 3: return json.dumps(set(parts))" in found.text


def test_an_answer_may_be_in_a_file_beside_the_notebook(tmp_path, monkeypatch):
    (tmp_path / "my_ids.py").write_text(DEFINE + "repr(parts)\ndef fails(*parts):\n    return parts[3]\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert verdict("from my_ids import thread_id_for").passed
    assert "in fails, line 4: return parts[3]" in verdict("from my_ids import fails as thread_id_for").text


def test_only_a_stub_counts_as_not_attempted():
    stub = run_cells("def stub(*parts):\n    raise NotImplementedError('Later')")["stub"]
    assert statelab.exercise("tenant-thread-id").check(stub).status == "not attempted"
    hook = "from langchain.agents.middleware import wrap_model_call\n@wrap_model_call\n"
    hook += "async def with_notes(request, handler):\n    return await handler(request)"
    found = judged("notes-outlive-summary", "with_notes", hook)
    assert found.status == "wrong"
    assert "raised NotImplementedError" in found.text
