"""Tools that ran a second time after a pause, a crash or time travel."""

import json
from collections.abc import Iterator

from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.run.model import Invocation, ToolRun

REPLAYED_TOOL = Fault("replayed-tool", "warning", "08_crashes_and_replay")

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
                yield Finding(REPLAYED_TOOL, invocation.turn, why, advice=_acting_once(tool, earlier.status))
            ran[tool.name, arguments] = invocation, tool.call_id
        if invocation.status != "done":
            stopped_early.add(invocation)
        elif invocation.kind != "update":
            stopped_early.clear()


def _acting_once(tool: ToolRun, status: str) -> Advice:
    """No setting stops a second run: only the tool, or the service behind it, can make that harmless."""
    ids = (
        [name for name in tool.arguments if name.lower().endswith("id")]
        if isinstance(tool.arguments, dict)
        else []
    )
    key = f"its argument {quoted(ids[0])}" if ids else "the order's id"
    move = "Call interrupt() before the tool changes anything. " * (status == "interrupted")
    return Advice(
        f"{move}If {quoted(tool.name)} changes anything, make it idempotent: give the service that it calls a key "
        f"that stays the same on every try, such as {key}. No code outside the tool can do that. "
        "It will still run twice, and act once."
    )


def _goes_back(invocation: Invocation, earlier: Invocation) -> bool:
    """Whether it continued from a checkpoint older than the earlier invocation's last."""
    if not (invocation.is_time_travel and invocation.checkpoints and earlier.checkpoints):
        return False
    return (invocation.checkpoints[0].parent_id or "") < earlier.checkpoints[-1].id
