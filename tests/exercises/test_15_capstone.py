import inspect
import re
import threading

import answers
import jupytext
import pytest
from aids.shipping import drill_desk, program
from desk.broken_desk import Desk
from langchain.agents.middleware import wrap_model_call

import statelab
from statelab import paths
from statelab.course.kit import code_for

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded

STAGES = {"private-desk": "PrivateDesk", "attentive-desk": "AttentiveDesk", "mended-desk": "MendedDesk"}


def run_cells(*cells, **names):
    return answers.run_cells(*cells, Desk=Desk, statelab=statelab, **names)


def verdict(name, old="", new="", strategy="ledger:500"):
    """On the three solutions, with `old` replaced by `new`."""
    cells = [statelab.exercise(stage).solution().text.replace("ledger:500", strategy) for stage in STAGES]
    assert any(old in cell for cell in cells)
    scope = run_cells(
        *(cell.replace(old, new) for cell in cells), threading=threading, wrap_model_call=wrap_model_call
    )
    return statelab.exercise(name).check(scope[STAGES[name]])


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("private-desk", '[request["user"], request["thread"]]', 'request["thread"]', "Only Zoe"),
        ("private-desk", '[request["user"], request["thread"]]', 'request["user"]', "share the thread"),
        ("private-desk", '[request["user"], request["thread"]]', "uuid4().hex", "did not have her first"),
        ("private-desk", "json.dumps(", "(lambda pair: str(hash(tuple(pair))))(", "Two processes"),
        ("attentive-desk", "ledger:500", "full", "limit is 700"),
        ("attentive-desk", "def prompt", "def unused", "system prompt changes"),
        ("mended-desk", 'f"refund:{order_id}"', "uuid4().hex", "paid 2 times"),
        ("mended-desk", 'f"refund:{order_id}"', "caller.user_id", "paid nobody"),
        ("mended-desk", "pg_advisory_lock", "pg_advisory_xact_lock", "Both addresses"),
        ("mended-desk", "def look_up", "def unused", "earlier exercise"),
    ],
)
def test_a_wrong_fix_is_told_what_still_happens(name, old, new, told):
    found = verdict(name, old, new)
    assert found.status == "wrong"
    assert told in found.text


def test_the_solution_passes_six_drills_and_keeps_the_replay_warning():
    found = verdict("mended-desk")
    assert found.status == "passed", found
    assert found.text.count(" passed. ") == 6
    assert "replayed-tool (warning)" in found.text


def test_a_lock_of_one_process_fails_the_race_drill_and_retrieval_fails_no_drill():
    shared = "lock = threading.Lock()\n\n    def handle(self, request):\n        with MendedDesk.lock:\n"
    shared += "            return self.run(request)\n\n    def unused(self, request):"
    found = verdict("mended-desk", "def handle(self, request):", shared, strategy="retrieve:500")
    assert found.status == "wrong"
    assert "race      failed" in found.text
    assert "For race, look at handle" in found.text
    assert found.text.count(" passed. ") == 5


@pytest.mark.parametrize(
    ("tail", "told"),
    [
        ("3", "In turn 4 of a short chat"),
        ("max(7, len(request.messages) // 8 * 2 + 1)", "growth drill failed"),
    ],
)
def test_a_policy_that_would_fail_exercise_3_fails_exercise_2(tail, told):
    first_and_last = f"request.messages[:1] + request.messages[1:][-{tail}:]"
    sent = f"request.messages if 'look up' in request.messages[0].text else {first_and_last}"
    policy = f"wrap_model_call(lambda request, handler: handler(request.override(messages={sent})))"
    found = verdict("attentive-desk", 'statelab.middleware("ledger:500")', policy)
    assert (found.status, told in found.text) == ("wrong", True), found


def test_the_first_stub_imports_all_that_a_copied_method_uses():
    lesson = jupytext.read(paths.bundled("notebooks") / "source" / "15_capstone.py")
    [stub] = [cell.source for cell in lesson.cells if cell.metadata.get("exercise") == "private-desk"]
    copy = inspect.getsource(Desk).replace("class Desk(Wiring)", "class Copy(PrivateDesk)")
    scope = run_cells(stub, copy)
    used = set(re.findall(r"\w+", copy)) & vars(inspect.getmodule(Desk)).keys()
    assert {"Json", "uuid4"} <= used <= scope.keys()
    exec(code_for("Copy", scope["Copy"]), worker := {})
    assert worker["Copy"].prompt(None).startswith("The time is")


def test_a_program_takes_what_the_class_uses_and_nothing_else_of_its_cell():
    helper = "import json as j\nLIMIT = 3\ndef label(x):\n    return j.dumps(x)[:LIMIT]"
    cell = (
        "WORD = 'hello'\nprint('stray')\nclass Mine(Desk):\n    def prompt(self):\n        request = WORD\n"
    )
    cell += "        return label(request)"
    scope = run_cells(helper, cell, "class Empty(Mine): ...", request=object())
    code = program(scope["Empty"])
    exec(code.rsplit("import desk.wiring", 1)[0].split("\n\n", 2)[2], fresh := {})
    assert fresh["Empty"].prompt(None) == '"he'
    assert "stray" not in code


def test_a_live_object_of_the_kernel_is_refused_by_name():
    scope = run_cells(
        "class Mine(Desk):\n    def setup(self):\n        self.lock = LOCK", LOCK=threading.Lock()
    )
    with pytest.raises(statelab.StatelabError, match="uses LOCK"):
        drill_desk(scope["Mine"])
