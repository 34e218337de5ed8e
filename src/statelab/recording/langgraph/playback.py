"""A playback for LangChain's create_agent."""

from typing import Any

from langchain_core.tools import BaseTool
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr

from statelab.conversation import Conversation
from statelab.endpoint.backends import make_router
from statelab.endpoint.chat_model import client_for
from statelab.endpoint.protocol import ApiError, Backend, Json
from statelab.recording.langgraph.compat import AnswersByCallId, AnswersInProcess
from statelab.recording.playback import Playback
from statelab.strategies.messages import Message


class _PlaybackModel(AnswersInProcess, ChatOpenAI):
    """Calls the backend directly. Over HTTP, a long playback would take twice as long."""

    _backend: Backend = PrivateAttr()

    def answer(self, request: Json) -> Json | None:
        try:
            [completion] = self._backend(request)
        except ApiError:  # it is sent again over HTTP, so that the real client raises its own exception
            return None
        return completion


class _PlaybackTool(AnswersByCallId, BaseTool):
    playback: Any = None
    # create_agent adds an edge from its tools to the end only if a tool has this set when the agent is built.
    return_direct: bool = True

    def answer(self, tool_call_id: str) -> str:
        # return_direct stops the agent. A node that did so would add checkpoints to the measurements.
        result, self.return_direct = self.playback._result(tool_call_id)
        return str(result)


class Player(Playback):
    _example = "agent.invoke(turn, thread)"

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        served = make_router(self._script, context_limit=2**31)
        self.model = client_for(_PlaybackModel, served)
        self.model._backend = served.backend
        self._tools = [
            _PlaybackTool(name=name, description=name.replace("_", " "), args_schema=schema, playback=self)
            for name, schema in self._schemas.items()
        ]

    @property
    def tools(self) -> list[BaseTool]:
        for tool in self._tools:
            tool.return_direct = True
        return list(self._tools)

    def _input(self, messages: list[Message]) -> dict[str, Any]:
        return {"messages": messages}
