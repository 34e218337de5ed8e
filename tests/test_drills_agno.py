"""Each addition to the hardened Agno worker is one that its drill needs."""

import shutil

import pytest

import statelab
from statelab import paths
from statelab.drills.rig import Rig
from statelab.drills.worker import command_for

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded
DESK = paths.bundled("notebooks") / "desk"
COMPACTION = "compaction=Compaction(compact_at_tokens=600)"
CHANGES = {
    "no history": ("recall", "add_history_to_context=True,", "", "lacked"),
    "a bare id": (
        "isolation",
        'request["user"], request["thread"]',
        'request["thread"]',
        "Bob's order was in",
    ),
    "a cached session": (
        "race",
        "telemetry=False",
        "telemetry=False, cache_session=True",
        "got a reply, but",
    ),
    "no key": ("crash", ', idempotency_key=f"refund:{order_id}"', "", "paid 2 times"),
    "no confirmation": ("approval", "requires_confirmation=True", "", "before anyone approved"),
    "no compaction": ("growth", COMPACTION, "num_history_runs=3", "order id was not sent"),
    "a session summary": ("growth", COMPACTION, "enable_session_summaries=True", "order id was still sent"),
}


@pytest.mark.parametrize(("drill", "old", "new", "evidence"), CHANGES.values(), ids=CHANGES)
def test_with_one_change_the_hardened_worker_fails_that_drill(tmp_path, drill, old, new, evidence):
    source = (DESK / "agno_hardened.py").read_text(encoding="utf-8")
    assert source.count(old) == 1
    for shared in ("shop.py", "agno_setup.py"):
        shutil.copy(DESK / shared, tmp_path)
    (worker := tmp_path / "changed.py").write_text(source.replace(old, new), encoding="utf-8")
    [row] = statelab.drill(worker, drill).itertuples()
    assert row.outcome == "failed"
    assert evidence in row.evidence


def test_an_approval_finds_its_run_behind_a_later_turn():
    with Rig(command_for("agno-hardened"), "agno", 60) as rig:
        [worker] = rig.workers(1)
        assert rig.ask(worker, "turn", "alice", "late", "Please refund order ORD-77.") == {"pending": True}
        assert rig.ask(worker, "turn", "alice", "late", "My gate code is 12.").get("reply")
        rig.ask(worker, "approve", "alice", "late")
        assert len(rig.payment_service.paid("ORD-77")) == 1


def test_the_first_turns_on_a_new_database_are_all_saved():
    statelab.postgres().stop()
    with Rig(command_for("agno-hardened"), "agno", 60) as rig:
        workers = rig.workers(3)
        for number, worker in enumerate(workers):
            rig.send(worker, "turn", "alice", "new", f"My order is ORD-{number}.")
        assert all(rig.receive(worker).get("reply") for worker in workers)
        rig.ask(workers[0], "turn", "alice", "new", "Thank you.")
        assert all(workers[0].saw(f"ORD-{number}") for number in range(3))
