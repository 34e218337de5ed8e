"""Running a learner's answer in a new process, to check what it does on another worker."""

import json
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from statelab.course.exercises import Wrong
from statelab.course.shipping import code_for
from statelab.drills.process import WorkerProcess
from statelab.errors import StatelabError
from statelab.language import translate

_TIMEOUT = 60  # seconds, for an answer that never ends
_PROGRAM = """
import json, os, sys, traceback
job = json.loads(input())
replies, sys.path[:] = os.fdopen(os.dup(1), "w"), job["path"]
os.dup2(2, 1)  # what the answer prints is not a reply
try:
    exec(compile(job["code"], "<answer>", "exec"), scope := {"__name__": "__main__"})
    reply = {"value": eval(job["expression"], {"answer": scope["your_answer"]})}
except Exception as error:
    numbers = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == "<answer>"]
    line = job["code"].split("\\n")[numbers[-1] - 1].strip()[:200] if numbers else ""
    reply = {"error": f"{type(error).__name__}: {error}", "line": line}
print(json.dumps(reply, default=repr), file=replies, flush=True)
"""


def in_new_process(answer: Any) -> Callable[[str], Any]:
    """A function that evaluates an expression about `answer` in a new process, and returns its value as JSON data.

    The answer is copied now, so the copy holds nothing that the answer learns later.
    """
    try:
        code = code_for("your_answer", answer)
    except StatelabError as error:
        raise Wrong(str(error)) from None

    def evaluate(expression: str) -> Any:
        # Even if the kernel was started with a fixed seed, hash() must differ as it does between workers.
        seed = str(1 + secrets.randbelow(2**32 - 1))
        command = [sys.executable, "-P", "-c", _PROGRAM]
        with closing(WorkerProcess(command, "B", _TIMEOUT, PYTHONHASHSEED=seed)) as process:
            process.send({"path": list(map(str, sys.path)), "code": code, "expression": expression})
            try:
                reply = json.loads(process.receive_line("the checker"))
            except StatelabError as error:
                raise Wrong(
                    translate("Your answer was run in a second process. {error}", error=error)
                ) from None
        if "error" in reply:
            raised = translate("In a second process, your answer raised {error}", error=reply["error"])
            where = "\n  " + translate("in: {line}", line=reply["line"]) if reply["line"] else ""
            raise Wrong(raised + where)
        return reply["value"]

    return evaluate


def expect_same_in_two_processes(answer: Any, calls: Sequence[tuple[Any, ...]], what: str) -> None:
    """Raise Wrong unless two new processes get the same result for each tuple of arguments.

    Give arguments that the answer has not seen. The processes take them in opposite orders, which exposes a counter.
    """
    evaluate = in_new_process(answer)
    first, second = (evaluate(f"[answer(*each) for each in {list(calls)[::step]!r}]") for step in (1, -1))
    for arguments, one, other in zip(calls, first, reversed(second), strict=True):
        if one != other:
            raise Wrong(
                translate(
                    "Two processes disagree on {what} for {arguments}.\n"
                    "  one got:   {one!r}\n  the other: {other!r}\n"
                    "Compute it from the arguments alone. Python's hash() of a string differs in each process, "
                    "and so does anything that is random, counted, or remembered in a variable.",
                    what=what,
                    arguments=", ".join(map(repr, arguments)),
                    one=one,
                    other=other,
                )
            )
