"""The drills, on real workers."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from aids.scoreboard import additions

import statelab
from statelab import StatelabError, paths
from statelab.cli import main

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded
DESK = paths.bundled("notebooks") / "desk"


def readme_table():
    """The outcome that the README gives for each worker and drill."""
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    section = readme.split("\n## Where does state live?\n")[1].split("\n## ")[0]
    lines = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    (_, *workers), _, *rows = [[cell.strip(" `*") for cell in line] for line in lines]
    return [
        (worker, drill, outcomes[column])
        for column, worker in enumerate(workers)
        for drill, *outcomes in rows
    ]


def test_the_desks_table(capsys):
    assert main(["drill", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row for row in rows if row["worker"].endswith("-hardened") and not row["passed"]] == []
    assert [(row["worker"], row["drill"], row["outcome"]) for row in rows] == readme_table()
    for worker in (
        "langgraph",
        "agno",
        "ai-sdk",
    ):  # lesson 14 shows an addition for each failure, and no other
        failed = {row["drill"] for row in rows if row["worker"] == worker and not row["passed"]}
        assert set(additions(f"{worker}-hardened")["drill"]) == failed
    evidence = {row["run"]: row["evidence"] for row in rows}
    assert "Alice's order was in Bob's" in evidence["langgraph: isolation"]
    assert "Bob's order was in Alice's" in evidence["agno: isolation"]
    assert "overtook" in evidence["agno: race"]
    assert "order id was not sent" in evidence["agno: growth"]
    recorded = statelab.sql("select count(*) filter (passed) as n from drills")["n"].item()
    assert recorded == sum(row["passed"] for row in rows)
    assert len(statelab.growth("langgraph: growth")) == 61
    kinds = statelab.sql(
        "select lane, kind from drill_events where run = 'langgraph: crash' order by happened_at"
    )
    assert kinds.query("kind in ('payment', 'kill')").to_numpy().tolist() == [
        ["A", "payment"],
        ["A", "kill"],
        ["B", "payment"],
    ]
    for row in rows:
        assert row["evidence"] in statelab.plot_drill(row["run"]).alt


@pytest.mark.parametrize(
    ("drill", "protection", "without", "evidence"),
    [
        (
            "recall",
            "checkpointer=saver",
            "checkpointer=__import__('langgraph.checkpoint.memory', fromlist='x').InMemorySaver()",
            "lacked",
        ),
        (
            "isolation",
            '[request["user"], request["thread"]]',
            'request["thread"]',
            "Alice's order was in Bob's",
        ),
        ("race", "with locked(thread_id):", "if True:", "got a reply, but"),
        ("crash", ', idempotency_key=f"refund:{order_id}"', "", "paid 2 times"),
        ("approval", 'HumanInTheLoopMiddleware({"refund_order": True}),', "", "before anyone approved"),
        (
            "approval",
            'Caller(request["user"])',
            'Caller(request["user"] if "text" in request else "admin")',
            "['admin']",
        ),
        ("growth", 'statelab.middleware("ledger:600"),', "", "1.50 times"),
        ("growth", "ledger:600", "trim:600", "order id was not sent"),
    ],
    ids=lambda value: value[:12],
)
def test_without_one_protection_the_hardened_worker_fails_that_drill(
    tmp_path, drill, protection, without, evidence
):
    source = (DESK / "langgraph_hardened.py").read_text()
    assert source.count(protection) == 1
    shutil.copy(DESK / "shop.py", tmp_path)
    (tmp_path / "my worker.py").write_text(source.replace(protection, without))
    [row] = statelab.drill(tmp_path / "my worker.py", drill).itertuples()
    assert row.outcome == "failed"
    assert evidence in row.evidence


def shell_worker(tmp_path, then):
    """A worker in another language, which leaves a child running and notes its id."""
    script = f"sleep 300 >/dev/null &\necho $! $$ >> '{tmp_path}/pids'\n"
    script += f"read start\necho '{{\"ready\": true}}'\n{then}\n"
    (tmp_path / "worker.sh").write_text(script)
    return f"sh '{tmp_path}/worker.sh'"


def running(pid):
    try:
        psutil.Process(pid).wait(2)
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass
    return False


@pytest.mark.parametrize(
    ("then", "says"),
    [
        ("sleep 300", "gave no reply to 'turn' in 3 s"),
        (
            "read turn; echo 'out of memory' >&2; exit 1",
            "(?s)ended before it replied to 'turn'.*out of memory",
        ),
        ("read turn; yes hello", "printed 'hello'"),
        ("read turn; echo '{}'; read more", "printed '{}'"),
    ],
)
def test_a_broken_worker_is_a_clear_error_and_leaves_nothing(tmp_path, then, says):
    with pytest.raises(StatelabError, match=says):
        statelab.drill(shell_worker(tmp_path, then), "approval", timeout=3)
    assert not any(running(int(pid)) for pid in (tmp_path / "pids").read_text().split())


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ('{"reply": "Sure."}', "failed"),
        ('{"error": "busy"}', "failed"),
        ('{"unsupported": true}', "not offered"),
    ],
)
def test_a_worker_that_does_nothing_passes_nothing(tmp_path, reply, outcome):
    table = statelab.drill(shell_worker(tmp_path, f"while read line; do echo '{reply}'; done"))
    assert table["outcome"].tolist() == [outcome] * 6
    assert not table["passed"].any()


def test_a_drills_name_has_no_temporary_folder_and_two_workers_never_share_one(tmp_path):
    folders = [tmp_path / "a", tmp_path / "my workers"]
    for folder in folders:
        folder.mkdir()
    workers = [shell_worker(each, "read line; echo '{\"unsupported\": true}'; read more") for each in folders]
    table = statelab.drill([*workers, ["sh", folders[0] / "worker.sh", tmp_path / "log", "-v"]], "approval")
    names = ["sh 'worker.sh': approval", "sh 'worker.sh' (2): approval", "sh worker.sh log -v: approval"]
    assert table["run"].tolist() == statelab.runs()["name"].tolist()[::-1] == names
    assert "not offered" in statelab.plot_drill(names[0]).alt


def test_bad_arguments(capsys):
    for arguments in (["no-such-worker"], ["'unclosed"], [sys.executable, "-d", "speed"], ["--timeout", "0"]):
        assert main(["drill", *arguments]) == 1
        out, error = capsys.readouterr()
        assert (out, error.splitlines()[-1][:10]) == ("", "statelab: ")
