"""A playback for an Agno Agent."""

from typing import Any

import httpx2
from agno.models.openai import OpenAIChat
from agno.tools.function import Function
from openai import AsyncOpenAI, OpenAI

from statelab.conversation import Conversation
from statelab.endpoint import offline
from statelab.endpoint.backends import chat_backend
from statelab.endpoint.protocol import Json
from statelab.endpoint.server import LOOPBACK_CLIENT_OPTIONS, serve
from statelab.recording.playback import Playback
from statelab.strategies.messages import Message

_FROM_MANAGER = {"playback": "aside"}


class _Model(OpenAIChat):
    """Connects without a proxy, and marks the calls of Agno's summarizer and memory manager, which share it."""

    def get_client(self) -> OpenAI:
        self.client = self.client or self._connect(OpenAI, httpx2.Client)
        return super().get_client()

    def get_async_client(self) -> AsyncOpenAI:
        self.async_client = self.async_client or self._connect(AsyncOpenAI, httpx2.AsyncClient)
        return super().get_async_client()

    def _connect(self, client: Any, http_client: Any) -> Any:
        return client(
            base_url=self.base_url, api_key=self.api_key, http_client=http_client(**LOOPBACK_CLIENT_OPTIONS)
        )

    def get_request_params(self, *args: Any, **kwargs: Any) -> Json:
        mark = {} if kwargs.get("run_response") else {"metadata": _FROM_MANAGER}
        return super().get_request_params(*args, **kwargs) | mark


class Player(Playback):
    _example = "agent.run(turn, session_id=...)"

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        endpoint = serve(*chat_backend(self._reply, context_limit=2**31))
        self.model = _Model(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)

    def _reply(self, request: Json) -> Message:
        """The transcript has no replies for a manager's calls, so the offline model answers those."""
        return offline.respond(request) if request.get("metadata") == _FROM_MANAGER else self._script(request)

    @property
    def tools(self) -> list[Function]:
        def play(fc: Any, **arguments: Any) -> str:  # Agno passes the call to a parameter named fc
            result, fc.function.stop_after_tool_call = self._result(fc.call_id)
            return result

        return [
            Function(
                name=name,
                description=name.replace("_", " "),
                parameters=schema,
                entrypoint=play,
                skip_entrypoint_processing=True,
            )
            for name, schema in self._schemas.items()
        ]

    def _input(self, messages: list[Message]) -> Any:
        match messages:
            case [{"role": "user", "content": str(text), **rest}] if text and not rest:
                return text
        return messages or None  # for an empty list, Agno would send an empty user message
