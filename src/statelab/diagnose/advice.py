"""What the rules share to write advice: how an agent was built, and the code that changes it.

The code of an Advice imports what it needs, and takes the rest from the user. docs/diagnosis.md lists the names:

    agent, model, tools   the agent, and what it was built from. The code changes or replaces `agent`
    config, context       what the caller passes with an input
    messages              the whole conversation, in the user's own code. The code sets `request`, to send

A name from a run goes into code with repr(), so that it stays text.
"""

import json
import re
from collections.abc import Callable, Sequence
from functools import wraps
from math import ceil
from textwrap import dedent
from typing import Literal, TypeVar
from weakref import WeakKeyDictionary

from statelab.diagnose.findings import Advice
from statelab.run.history import MessageHistory
from statelab.run.model import State

Result = TypeVar("Result")

# A "graph" is a StateGraph with the user's own nodes. A "client" is any other code that calls a model.
# A "product", such as a coding agent, is a program whose code the user cannot change.
Setup = Literal["create_agent", "deepagents", "graph", "agno", "client", "product"]
TAKES_MIDDLEWARE = ("create_agent", "deepagents")
LANGGRAPH = (*TAKES_MIDDLEWARE, "graph")

_NOT_NODES = ("__start__", "(not saved)")  # the caller's input, and steps that a checkpointer did not keep
_PRODUCTS = ("claude-code", "codex", "swe-agent")
_DEEPAGENTS_NODE = "PatchToolCallsMiddleware.before_agent"
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_BUILDERS = {
    "create_agent": ("langchain.agents", "create_agent"),
    "deepagents": ("deepagents", "create_deep_agent"),
}


def once_per_thread(function: Callable[[MessageHistory], Result]) -> Callable[[MessageHistory], Result]:
    """Cache the result, for a function that reads the whole thread and is called for each finding."""
    results: WeakKeyDictionary[MessageHistory, Result] = WeakKeyDictionary()

    @wraps(function)
    def cached(history: MessageHistory) -> Result:
        if history not in results:
            results[history] = function(history)
        return results[history]

    return cached


@once_per_thread
def setup_of(history: MessageHistory) -> Setup:
    """How the agent was built, as far as that decides which code can change it."""
    framework = (history.run.framework or "").lower().replace(" ", "-")
    if framework != "langgraph":
        return "agno" if framework == "agno" else "product" if framework in _PRODUCTS else "client"
    nodes = {node_after(step.state) for step in history.steps}
    if _DEEPAGENTS_NODE in nodes:
        return "deepagents"
    own = {node for node in nodes if node and not node.endswith(_MIDDLEWARE_HOOKS)}
    return "create_agent" if own <= {"model", "tools"} else "graph"


def node_after(state: State | None) -> str | None:
    """The node that ran from this state, if it is known."""
    return state.next_node if state and state.next_node not in _NOT_NODES else None


def messages_field(history: MessageHistory) -> str:
    """The name of the state's field that holds the messages, as a string in code."""
    return json.dumps(history.thread.messages_field, ensure_ascii=False)


def code(*parts: str) -> str:
    """Blocks of code, without their common indentation, and with an empty line between them."""
    return "\n\n".join(dedent(part).strip() for part in parts if part)


def joined(*parts: Advice) -> Advice:
    """One advice with several steps. Their imports move to the top."""
    blocks = [block for part in parts if part.code for block in part.code.split("\n\n")]
    imports = [block for block in blocks if block.startswith(("import ", "from "))]
    rest = [block for block in blocks if block not in imports]
    top = _import_block([line for block in imports for line in block.splitlines()])
    return Advice(" ".join(part.text for part in parts), "\n\n".join(filter(None, [top, *rest])))


def _import_block(lines: Sequence[str]) -> str:
    return "\n".join(sorted(set(lines), key=lambda line: (line.startswith("from"), line)))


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
    given = "".join(f"    {argument},\n" for argument in ("model", "tools", *arguments))
    call = f"agent = {builder}(\n{given}    # Keep the rest of your arguments and middleware, such as system_prompt.\n)"
    return code(_import_block([f"from {module} import {builder}", *imports]), before, call)


def with_strategy(history: MessageHistory, spec: str, text: str) -> Advice:
    """Advice to send what a strategy chooses. `text` says why, and this adds where the code goes.

    For `compact` and `offload`, Agno has settings of its own.
    """
    setup = setup_of(history)
    if setup == "agno" and (stages := re.findall(r"(compact|offload):(\d+)", spec)):
        steps = (
            _agnos_compaction(history, int(tokens)) if name == "compact" else _agnos_offloading(int(tokens))
            for name, tokens in stages
        )
        return joined(Advice(text), *steps)
    replaces = ', name="SummarizationMiddleware"' * (setup == "deepagents" and "compact" in spec)
    advice = _applying(setup, repr(spec), text, replaces=replaces)
    if "offload" in spec and setup in ("graph", "client"):
        text = "Send `request_tools` as the tools, and answer the model's calls of read_result with that function."
        reading = """
            from functools import partial
            from statelab.strategies import READ_TOOL

            request_tools = [*tools, READ_TOOL]
            read_result = partial(statelab.read_result, messages)
        """
        return joined(advice, Advice(text, code(reading)))
    return advice


def with_function(history: MessageHistory, name: str, source: str, text: str) -> Advice:
    """Advice to send what a function makes of the messages. `source` defines it, for dicts in OpenAI's format."""
    if (setup := setup_of(history)) == "client":
        return Advice(
            f"{text} Send `request` in place of `messages`.", code(source, f"request = {name}(messages)")
        )
    return _applying(setup, name, text, source)


def _applying(setup: Setup, strategy: str, text: str, source: str = "", replaces: str = "") -> Advice:
    if setup == "product":
        return Advice(f"{text} This program chooses what it sends, so look for such a setting in it.")
    if setup in TAKES_MIDDLEWARE:
        middleware = f"middleware=[statelab.middleware({strategy}{replaces})]"
        return Advice(text, rebuilt(setup, middleware, imports=["import statelab"], before=source))
    if setup == "agno":
        model = f"""
            class Rewriting(type(agent.model)):
                def response(self, messages, **options):  # and the same for aresponse and the two streams
                    messages[:] = statelab.apply({strategy}, messages)[0]
                    return super().response(messages, **options)

            agent.model.__class__ = Rewriting
        """
        return Advice(text, code("import statelab", source, model))
    if setup == "graph":
        imports = "from langchain_core.messages import convert_to_messages\nimport statelab"
        whole = "convert_to_messages(messages)"
        where = "In the node that calls the model, send `request` in place of the state's `messages`."
    else:
        imports, whole = "import statelab", "messages"
        where = "Keep the whole conversation in `messages`, and send `request` in its place."
    request = f"request, _ = statelab.apply({strategy}, {whole})"
    return Advice(f"{text} {where}", code(_import_block(imports.splitlines()), source, request))


def _agnos_compaction(history: MessageHistory, budget: int) -> Advice:
    """Its threshold counts the system prompt and the tool definitions, which a strategy's budget does not."""
    _, call, _ = history.call_changes[-1]
    items = (history.items[id_] for id_ in (*history.run.message_ids(call), call.options_id) if id_)
    threshold = budget + sum(item.tokens for item in items if item.kind in ("system", "options"))
    setting = (
        f"agent.compaction = Compaction(compact_at_tokens={threshold}, uncompacted_tokens={budget // 5})"
    )
    return Advice(
        "Agno's compaction does that, in place of num_history_runs. It needs SqliteDb or PostgresDb, and it "
        "downloads tiktoken's vocabulary when it first counts.",
        code("from agno.compaction import Compaction", setting),
    )


def _agnos_offloading(tokens: int) -> Advice:
    """Agno counts characters. Dense JSON has about two and a half for each token."""
    source = f"""
        from agno.offload import ResultStore

        agent.offload_tool_results = ResultStore(threshold_chars={round_up(2.5 * tokens)}, preview_chars={tokens // 2})
        if agent.result_store is None:
            agent.max_tool_calls_from_history = 0
    """
    text = "Agno can offload results to SqliteDb or PostgresDb. With another database, send each only in its own run."
    return Advice(text, code(source))
