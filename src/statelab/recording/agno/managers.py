"""The parts of an Agno agent that call a model themselves. The endpoint uses this, so it must not import Agno."""

from typing import Any

# Each one's attribute on the agent, and the node that its calls are recorded under.
MANAGERS = {
    "session_summary_manager": "summary",
    "compaction": "compaction",
    "compression_manager": "compression",
    "memory_manager": "memory manager",
    "fallback_config": "fallback",
}
_MEMORY_TOOLS = {"add_memory", "update_memory", "delete_memory", "clear_memory"}


def purpose_of(node: str) -> str:
    return "summary" if node in ("summary", "compaction", "compression") else "agent"


def manager_behind(request: dict[str, Any]) -> str | None:
    """The node of the manager that sent this request. Managers share the agent's client, but not its schemas."""
    match request:
        case {"response_format": {"json_schema": {"name": "SessionSummaryResponse"}}}:
            return "summary"
        case {"tools": [*tools]}:
            names = set(map(_tool_name, tools))
            if "add_memory" in names and names <= _MEMORY_TOOLS:
                return "memory manager"
    return None


def _tool_name(tool: Any) -> str | None:
    match tool:
        case {"function": {"name": str(name)}}:
            return name
    return None
