"""Every private name of Agno's that statelab uses. tests/test_compat.py checks them."""

from contextvars import ContextVar
from typing import Any

from agno.agent._session import initialize_session
from agno.models.openai import OpenAIChat
from agno.run.background import _background_tasks as background_tasks

from statelab.recording.wrapping import Mixin
from statelab.strategies.messages import Message

__all__ = [
    "FORMATTED",
    "KeepsFinishReason",
    "KeepsWireMessages",
    "background_tasks",
    "initialize_session",
    "set_cached_session",
    "wire_messages",
]

# Holds the request that the current model call formatted last, which is the one that it sent.
FORMATTED: ContextVar[list[list[Message]]] = ContextVar("statelab_formatted")


def set_cached_session(agent: Any, session: Any) -> None:
    agent._cached_session = session


def wire_messages(model: OpenAIChat, messages: list[Any], compress: bool = False) -> list[Message]:
    """Agno's messages, exactly as this model sends them."""
    return model._format_all_messages(messages, compress)


class KeepsWireMessages(Mixin):
    """A user's subclass may change the messages in invoke(), after the recorder has seen them."""

    def _format_all_messages(self, *args: Any, **kwargs: Any) -> Any:
        formatted = self._original._format_all_messages(*args, **kwargs)
        FORMATTED.get([])[:] = [formatted]
        return formatted


class KeepsFinishReason(Mixin):
    """Agno drops a stream's finish reason. Without it, a stream that was cut off looks complete."""

    def _parse_provider_response_delta(self, chunk: Any, *args: Any, **kwargs: Any) -> Any:
        part = self._original._parse_provider_response_delta(chunk, *args, **kwargs)
        if isinstance(self, OpenAIChat) and any(choice.finish_reason for choice in chunk.choices or ()):
            part.has_finish_reason = True
        return part
