"""Many kernels on one machine, and cells interrupted."""

import asyncio
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from lessons import assert_ended, assert_solved, guarded, kernel
from nbclient.exceptions import CellExecutionError

from statelab.course.kernels import scratch_course
from statelab.course.lessons import notebook, sources

pytestmark = pytest.mark.slow


def started_in(folder):
    """The live processes that were given this STATELAB_HOME, or started by one that was."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("STATELAB_HOME") == str(folder):
                found += [process, *process.children(recursive=True)]
    return set(found)


def solve(source, folder, environment):
    with kernel(lesson := notebook(source, solved=True, language="es"), folder, environment) as client:
        for index, cell in enumerate(lesson.cells):
            client.execute_cell(cell, index)
    assert_solved(lesson, source, "Correcto.")


def room(log, *names):
    chosen = [source for source in sources() if source.name.startswith(names or "")]
    with scratch_course("es") as (folder, environment), ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(solve, source, folder, environment | guarded(log)) for source in chosen]
        failures = [
            f"{source.stem}: {job.exception()!r}"
            for source, job in zip(chosen, jobs, strict=True)
            if job.exception()
        ]
        assert_ended(started_in(folder))
    assert not failures, "\n\n".join(failures)


@pytest.mark.alone
def test_eight_kernels_in_one_folder_run_every_spanish_lesson_on_loopback_alone(tmp_path, need, programs):
    """The guards watch Python and Node. Native code, such as DuckDB's, passes them unseen, so strace watches too."""
    strace = [need(shutil.which("strace"), "strace"), "-f", "--seccomp-bpf", "-e", "trace=connect"]
    log, calls = tmp_path / "network.log", tmp_path / "calls"
    done = subprocess.run(
        [*strace, "-o", calls, sys.executable, __file__, log], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-20_000:]
    assert set(log.read_text().splitlines()) == {"guarding", "guarding node"}
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls.read_text())
    assert "127.0.0.1" in addresses
    assert set(addresses) <= {"127.0.0.1", "::1"}
    assert "htons(53)" not in calls.read_text()  # a resolver may itself be on loopback


def interrupted(client, cell, index, program):
    """Run a cell, and interrupt it if it starts a process with this in its command. Returns that process."""
    known, caught, done = set(client.process.children()), [], threading.Event()

    def watch():
        while not caught and not done.wait(0.01):
            with suppress(psutil.Error):
                caught.extend(
                    c for c in set(client.process.children()) - known if program in " ".join(c.cmdline())
                )
        if caught:
            time.sleep(0.05)
            asyncio.run(client.km.provisioner.send_signal(signal.SIGINT))

    (watcher := threading.Thread(target=watch)).start()
    try:
        client.execute_cell(cell, index)
    except CellExecutionError as error:
        if error.ename == "KeyboardInterrupt":
            return caught
        raise
    finally:
        done.set()
        watcher.join()
    return []


@pytest.mark.parametrize(
    ("number", "program"),
    [
        ("08", "--pwfile"),
        ("08", "refund_worker"),
        ("09", "chat_worker"),
        ("13", "node_hooks"),
        ("15", "worker"),
    ],
)
def test_an_interrupted_cell_runs_again_and_leaves_nothing(number, program, programs):
    [lesson] = [notebook(source) for source in sources() if source.name.startswith(number)]
    with scratch_course() as (folder, environment):
        with kernel(lesson, folder, environment) as client:
            cells = ((cell, index) for index, cell in enumerate(lesson.cells) if cell.cell_type == "code")
            cell, index, caught = next(
                (*each, got) for each in cells if (got := interrupted(client, *each, program))
            )
            for each in [(cell, index), next(cells), next(cells)]:
                client.execute_cell(*each)
            assert_ended(caught)
        assert_ended(started_in(folder))


if __name__ == "__main__":
    room(Path(sys.argv[1]), *sys.argv[2:])
