"""Tools that ran a second time after a pause, a crash or time travel."""

import json
from collections.abc import Iterator

from statelab.diagnose.findings import Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Invocation

REPLAYED_TOOL = Fault(
    "replayed-tool",
    "warning",
    "08_crashes_and_replay",
    "If the tool changes anything, make it idempotent, with a key from the business such as the order id. "
    "It will still run twice, and act once.",
)

_AFTER = {  # by the status of the invocation in which the tool first ran
    "interrupted": "a pause, because a resume starts the interrupted step again",
    "unfinished": "a crash",
    "error": "an error",
    "abandoned": "a cancelled run",
    "done": "going back to an earlier checkpoint",
}


def replayed_tools(history: MessageHistory) -> Iterator[Finding]:
    """The same tool with the same arguments, in an invocation that continues where another stopped."""
    ran: dict[tuple[str, str], tuple[Invocation, str | None]] = {}
    stopped_early: set[Invocation] = set()  # since the last invocation that ran to its end
    for invocation in history.thread.invocations:
        for tool in invocation.tools:
            arguments = json.dumps(tool.arguments, sort_keys=True, ensure_ascii=False)
            earlier, call_id = ran.get((tool.name, arguments), (invocation, None))
            failed = earlier in stopped_early and earlier.status != "interrupted"
            resumed = invocation.kind == "resume" and (
                (call_id == tool.call_id and earlier in stopped_early) or _goes_back(invocation, earlier)
            )
            if earlier is not invocation and not earlier.overlaps(invocation) and (failed or resumed):
                event = _AFTER[earlier.status]
                why = f"The tool {quoted(tool.name)} ran again, with {quoted(arguments)}, after {event}."
                yield Finding(REPLAYED_TOOL, invocation.turn, why)
            ran[tool.name, arguments] = invocation, tool.call_id
        if invocation.status != "done":
            stopped_early.add(invocation)
        elif invocation.kind != "update":
            stopped_early.clear()


def _goes_back(invocation: Invocation, earlier: Invocation) -> bool:
    """Whether it continued from a checkpoint older than the earlier invocation's last."""
    if not (invocation.is_time_travel and invocation.checkpoints and earlier.checkpoints):
        return False
    return (invocation.checkpoints[0].parent_id or "") < earlier.checkpoints[-1].id
