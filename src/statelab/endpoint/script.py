"""A model that gives prepared replies in order."""

import json
from collections.abc import Sequence
from typing import Any

from statelab.endpoint.completions import new_call
from statelab.endpoint.protocol import ApiError, assistant_message
from statelab.errors import StatelabError
from statelab.locks import Lock
from statelab.strategies.messages import Message, shape_problem


class Script:
    """A step is a reply's text, a tool call `{"name", "args"}`, a list of calls, or a whole message."""

    def __init__(self, steps: Sequence[Any] = ()) -> None:
        self._lock = Lock()
        self.reset(steps)

    def reset(self, steps: Sequence[Any]) -> None:
        """Start again, with these steps."""
        if not isinstance(steps, list | tuple):
            raise StatelabError(f"A script is a list of steps, not {type(steps).__name__}.")
        replies = [_reply(number, step) for number, step in enumerate(steps, 1)]
        with self._lock:
            self._replies = replies
            self.used = 0  # how many replies have been used

    def __call__(self, request: dict[str, Any]) -> Message:
        with self._lock:
            if self.used == len(self._replies):
                raise ApiError(
                    f"The script has run out after {self.used} replies. Add a step for each model call, "
                    "make the model again to start over, and give a summarizer a model of its own.",
                    code="script_exhausted",
                )
            self.used += 1
            return self._replies[self.used - 1]


def _reply(number: int, step: Any) -> Message:
    if isinstance(step, str):
        return assistant_message(step)
    if shape_problem(step) is None and step["role"] == "assistant":
        return dict(step)
    calls = step if isinstance(step, list) else [step]
    if calls and all(_is_call(call) for call in calls):
        return assistant_message("", [new_call(call["name"], call.get("args", {})) for call in calls])
    raise StatelabError(
        f"Step {number} of the script is {step!r}.",
        "A step must be a reply's text, a list of tool calls, or one tool call such as "
        '{"name": "lookup_order", "args": {"order_id": "A-1"}}.',
    )


def _is_call(call: Any) -> bool:
    if not (isinstance(call, dict) and isinstance(call.get("name"), str) and call.keys() <= {"name", "args"}):
        return False
    try:
        return json.dumps(call.get("args", {})).startswith("{")
    except TypeError:
        return False
