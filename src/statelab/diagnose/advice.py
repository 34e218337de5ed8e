"""What the rules share to write advice: how an agent was built, and the code that changes it.

The code of an Advice uses only these names of the user's, and imports the rest:

    agent, model, tools   the agent, and what it was built from. The code changes or replaces `agent`
    config, context       what the caller passes with an input
    messages              the whole conversation, in the user's own code. The code sets `request`, to send

A name from a run goes into code with repr(), so that it stays text.
"""

from collections.abc import Sequence
from math import ceil
from textwrap import dedent
from typing import Literal

from statelab.diagnose.findings import Advice
from statelab.run.history import MessageHistory

# A "graph" is a StateGraph with the user's own nodes. A "client" is any other code that calls a model.
# A "product", such as a coding agent, is a program whose code the user cannot change.
Setup = Literal["create_agent", "deepagents", "graph", "agno", "client", "product"]
TAKES_MIDDLEWARE = ("create_agent", "deepagents")
LANGGRAPH = (*TAKES_MIDDLEWARE, "graph")

_PRODUCTS = ("claude-code", "codex", "swe-agent")
_DEEPAGENTS_NODE = "PatchToolCallsMiddleware.before_agent"
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_BUILDERS = {
    "create_agent": ("langchain.agents", "create_agent"),
    "deepagents": ("deepagents", "create_deep_agent"),
}


def setup_of(history: MessageHistory) -> Setup:
    """How the agent was built, as far as that decides which code can change it."""
    framework = (history.run.framework or "").lower().replace(" ", "-")
    if framework != "langgraph":
        return "agno" if framework == "agno" else "product" if framework in _PRODUCTS else "client"
    nodes = {step.state.next_node for step in history.steps if step.state}
    if _DEEPAGENTS_NODE in nodes:
        return "deepagents"
    own = {node for node in nodes if node and not node.endswith(_MIDDLEWARE_HOOKS)}
    return "create_agent" if own <= {"__start__", "model", "tools"} else "graph"


def code(*parts: str) -> str:
    """Blocks of code, without their common indentation, and with an empty line between them."""
    return "\n\n".join(dedent(part).strip() for part in parts if part)


def round_up(number: float) -> int:
    """To two significant digits, so that 1,234 gives 1,300."""
    step = 10 ** max(0, len(str(ceil(number))) - 2)
    return int(ceil(number / step) * step)


def rebuilt(setup: Setup, *arguments: str, imports: Sequence[str] = (), before: str = "") -> str:
    """Code that builds a LangChain or deepagents agent again, with arguments such as "middleware=[clock]".

    `before` is code that defines what the arguments name. The agent keeps its checkpointer, unless one is given.
    """
    module, builder = _BUILDERS[setup]
    if not any(argument.startswith("checkpointer=") for argument in arguments):
        arguments = (*arguments, "checkpointer=agent.checkpointer")
    lines = sorted(
        {f"from {module} import {builder}", *imports}, key=lambda line: (line.startswith("from"), line)
    )
    given = "".join(f"    {argument},\n" for argument in ("model", "tools", *arguments))
    call = f"agent = {builder}(\n{given}    # and your other arguments, such as system_prompt\n)"
    return code("\n".join(lines), before, call)


def with_strategy(history: MessageHistory, spec: str, text: str) -> Advice:
    """Advice to send what a strategy chooses. `text` says why, and this adds where the code goes.

    Agno has settings of its own, so prefer those. This is for what they cannot do.
    """
    setup = setup_of(history)
    if setup == "product":
        return Advice(f"{text} This program chooses what it sends, so look for such a setting in it.")
    if setup in TAKES_MIDDLEWARE:
        replaces = ', name="SummarizationMiddleware"' * (setup == "deepagents" and "compact" in spec)
        middleware = f"middleware=[statelab.middleware({spec!r}{replaces})]"
        return Advice(text, rebuilt(setup, middleware, imports=["import statelab"]))
    if setup == "agno":
        return Advice(text, _agno_strategy(spec))
    if setup == "graph":
        imports, whole = (
            "import statelab\nfrom langchain_core.messages import convert_to_messages",
            "convert_to_messages(messages)",
        )
        where = "In the node that calls the model, send `request` in place of the state's `messages`."
    else:
        imports, whole = "import statelab", "messages"
        where = "Keep the whole conversation in `messages`, and send `request` in its place."
    return Advice(f"{text} {where}", code(imports, f"request, _ = statelab.apply({spec!r}, {whole})"))


def _agno_strategy(spec: str) -> str:
    return code(
        "import statelab",
        f"""
        class Shortening(type(agent.model)):
            def invoke(self, messages, **options):  # and the same for ainvoke and the two streams
                return super().invoke(statelab.apply({spec!r}, messages)[0], **options)
        """,
        """
        agent.model.__class__ = Shortening
        agent.num_history_runs, agent.num_history_messages = 10_000, None  # the strategy needs them all
        """,
    )
