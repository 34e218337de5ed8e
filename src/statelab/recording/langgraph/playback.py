"""A playback for LangChain's create_agent."""

from typing import Any

from langchain_core.tools import BaseTool

from statelab.conversation import Conversation
from statelab.endpoint.chat_model import replay_model
from statelab.recording.playback import Playback
from statelab.strategies.messages import Message


class _RecordedTool(BaseTool):
    playback: Any = None
    # create_agent builds an edge from its tools to the end only if one of them starts out like this.
    return_direct: bool = True

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        return (tool_call_id,), {}

    def _run(self, tool_call_id: str) -> str:
        # A node to stop the agent would add checkpoints.
        result, self.return_direct = self.playback._result(tool_call_id)
        return str(result)


class Player(Playback):
    _usage = "agent.invoke(turn, thread)"

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self.model = replay_model(self._script)
        self._tools = [
            _RecordedTool(name=name, description=name.replace("_", " "), args_schema=schema, playback=self)
            for name, schema in self._schemas.items()
        ]

    @property
    def tools(self) -> list[BaseTool]:
        for tool in self._tools:
            tool.return_direct = True
        return list(self._tools)

    def _input(self, messages: list[Message]) -> dict[str, Any]:
        return {"messages": messages}
