"""What the tests of whole lessons share."""

import json
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient

from statelab.course.kernels import OwnKernel
from statelab.course.lessons import notebook
from statelab.course.translation.editions import edition_folder

GUARD = Path(__file__).parent / "guard"
# What is new in every run: UUIDs, ids with a random part, ports and dates.
NEW_EACH_TIME = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(resp|msg|call|conv|fc)_[0-9a-zA-Z]{4,}|\b[0-9a-f]{16,}\b"
    r"|(?<=127\.0\.0\.1:)\d+|\d{4}-\d\d-\d\d[T ][\d:.]+"
)


def needs_servers(source):
    return re.search(r"statelab\.(postgres|drill)\(|aids\.(typescript|shipping)", source.read_text("utf-8"))


def guarded(log):
    preload = f"--require {json.dumps(str(GUARD / 'node.cjs'), ensure_ascii=False)}"
    return {"PYTHONPATH": str(GUARD), "NODE_OPTIONS": preload, "NETWORK_GUARD_LOG": str(log)}


def outputs(lesson):
    return [output for cell in lesson.cells for output in cell.get("outputs", ())]


def verdicts(lesson):
    checks = [
        c for c in lesson.cells if c.cell_type == "code" and re.search(r"exercise\(.*\)\.check\(", c.source)
    ]
    return [cell.outputs[-1].data["text/plain"] for cell in checks]


def exercises(source):
    return [cell.metadata.exercise for cell in notebook(source).cells if "exercise" in cell.metadata]


def built(source, language="en"):
    return nbformat.read(edition_folder(language) / f"{source.stem}.ipynb", 4)


def warnings(lesson):
    return [output.text for output in outputs(lesson) if output.get("name") == "stderr"]


def assert_solved(lesson, source, heading="Passed."):
    assert warnings(lesson) == [], source.stem
    found = verdicts(lesson)
    assert [verdict.splitlines()[0] for verdict in found] == [heading] * len(exercises(source)), found


def assert_ended(processes):
    deadline = time.monotonic() + 30
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process.cmdline()
                time.sleep(0.1)


@contextmanager
def kernel(lesson, folder, environment):
    """It is shut down as JupyterLab does it, and must then leave nothing running."""
    client = NotebookClient(lesson, kernel_manager_class=OwnKernel, timeout=1200, startup_timeout=300)
    with client.setup_kernel(cwd=str(folder), env=environment):
        client.km.shutdown_wait_time = 60
        client.process = psutil.Process(client.km.provisioner.pid)
        yield client
        children = client.process.children(recursive=True)
    assert_ended(children)
