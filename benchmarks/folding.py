"""Memory and time to fold a journal that nobody read while it grew. Usage: folding.py [MB]"""

import base64
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import statelab
from statelab.recording.calls import PendingCall
from statelab.recording.invocation import InvocationWriter
from statelab.recording.run_writer import RunWriter


def write(kind: str, size: int) -> None:
    run, numbers, written = RunWriter("big", "test"), random.Random(0), 0
    while written < size:
        text = f"What is this? 🙂 {numbers.randbytes(150).hex(' ')}"
        url = (
            "data:image/png;base64,"
            + base64.b64encode(numbers.randbytes(1_500_000 * (kind == "images"))).decode()
        )
        image = [{"type": "image_url", "image_url": {"url": url}}] if kind == "images" else []
        message = run.message({"role": "user", "content": [{"type": "text", "text": text}, *image]})
        invocation = InvocationWriter(run, "input", str(numbers.randrange(1000)))
        invocation.call(PendingCall([message], {}, "m"), None)
        invocation.end("done")
        written = (
            sum(path.stat().st_size for path in Path("runs.journals").glob("*.jsonl")) if image else written
        )
        written += 0 if image else 1420
    small = RunWriter("small", "test")
    InvocationWriter(small, "input").end("done")
    os._exit(0)  # as a kill would: an ordinary exit folds the journal


def measure(step: str) -> None:
    start = time.perf_counter()
    if step == "reopen":  # a file that has changed since statelab closed it is scanned for damage
        os.utime("runs.duckdb")
    statelab.delete("small") if step == "delete" else statelab.runs()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"  {step:8} {time.perf_counter() - start:6.1f} s, peak {peak:,} MB")


if sys.argv[1:2] == ["write"]:
    write(sys.argv[2], int(sys.argv[3]))
elif sys.argv[1:2] == ["measure"]:
    measure(sys.argv[2])
else:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 1000
    for kind in sys.argv[2:] or ("images", "messages"):
        with tempfile.TemporaryDirectory() as home:
            command, options = [sys.executable, Path(__file__).resolve()], {"cwd": home, "check": True}
            os.environ["STATELAB_HOME"] = home
            subprocess.run([*command, "write", kind, str(megabytes * 10**6)], **options)
            size = sum(path.stat().st_size for path in Path(home).rglob("*.jsonl"))
            print(f"A journal of {size / 1e6:,.0f} MB of {kind}", flush=True)
            for step in ("fold", "reopen", "delete"):
                subprocess.run([*command, "measure", step], **options)
