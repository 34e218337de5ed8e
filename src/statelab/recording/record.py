"""record(): choosing the recorder for an agent, without importing any other framework."""

from importlib import import_module
from typing import TypeVar, cast

from statelab.errors import StatelabError

Agent = TypeVar("Agent")

_AGENT_CLASSES = {
    "langgraph": "Pregel",
    "agno": "Agent",
}  # by package, which also names the recorder's folder


def record(
    agent: Agent, name: str = "run", *, run_id: str | None = None, user_field: str = "user_id"
) -> Agent:
    """A copy of the agent that is recorded under `name`. The original is not changed.

    Each call starts a new run, and a name means its newest run. Processes that pass the same `run_id`
    record into one run. `user_field` is the field of the context that says who the user is.
    """
    for kind in type(agent).__mro__:
        package = kind.__module__.partition(".")[0]
        if _AGENT_CLASSES.get(package) == kind.__name__:
            recorder = import_module(f"statelab.recording.{package}.record")
            return cast(Agent, recorder.recorded(agent, name, run_id, user_field))
    raise StatelabError(
        "record() takes what create_agent() or StateGraph.compile() returns, or an Agno Agent, "
        f"not {type(agent).__name__}.",
        "For Agno's teams and workflows, and any other client, point the model at statelab.endpoint(record=...).",
    )
