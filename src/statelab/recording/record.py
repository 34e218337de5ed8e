"""Recording an agent of any framework, without importing the others."""

from importlib import import_module
from typing import TypeVar, cast

from statelab.errors import StatelabError

Agent = TypeVar("Agent")

_FRAMEWORKS = {("langgraph", "Pregel"): "langgraph", ("agno", "Agent"): "agno"}


def record(
    agent: Agent, name: str = "run", *, run_id: str | None = None, user_field: str = "user_id"
) -> Agent:
    """The same agent, now recorded under `name`. The one passed in is left as it was.

    Each call starts a new run, and a name means its newest run. Processes that pass the same `run_id`
    record into one run. `user_field` is the field of the context that says who the user is.
    """
    for kind in type(agent).__mro__:
        if framework := _FRAMEWORKS.get((kind.__module__.partition(".")[0], kind.__name__)):
            glue = import_module(f"statelab.recording.{framework}.record")
            return cast(Agent, glue.recorded(agent, name, run_id, user_field))
    raise StatelabError(
        "record() takes what create_agent() or StateGraph.compile() returns, or an Agno Agent, "
        f"not {type(agent).__name__}. For Agno's teams and workflows, and any other client, "
        "point the model at statelab.endpoint(record=...)."
    )
