"""Every private name of Agno's that statelab uses. tests/test_compat.py checks them."""

from typing import Any

from agno.agent._session import initialize_session
from agno.models.openai import OpenAIChat
from agno.run.background import _background_tasks as background_tasks

from statelab.recording.wrapping import Mixin
from statelab.strategies.messages import Message

__all__ = [
    "KeepsFinishReason",
    "background_tasks",
    "initialize_session",
    "set_cached_session",
    "wire_messages",
]


def set_cached_session(agent: Any, session: Any) -> None:
    agent._cached_session = session


def wire_messages(model: OpenAIChat, messages: list[Any], compress: bool = False) -> list[Message]:
    """Agno's messages, exactly as this model sends them."""
    return model._format_all_messages(messages, compress)


class KeepsFinishReason(Mixin):
    """Agno drops a stream's finish reason. Without it, a stream that was cut off looks complete."""

    def _parse_provider_response_delta(self, chunk: Any, *args: Any, **kwargs: Any) -> Any:
        part = self._original._parse_provider_response_delta(chunk, *args, **kwargs)
        if isinstance(self, OpenAIChat) and any(choice.finish_reason for choice in chunk.choices or ()):
            part.has_finish_reason = True
        return part
