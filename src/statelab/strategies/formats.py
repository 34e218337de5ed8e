"""The kinds of object that a message can come as, and how each is read and written."""

from collections.abc import Sequence
from typing import Any

from .errors import StatelabError
from .messages import Message, original_of, shape_problem

_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content")


class Format:
    """Dicts in OpenAI's format, and Pydantic models with the same fields, as the `openai` client and Agno have."""

    def __init__(self, model: Any = None) -> None:
        self._model = model  # the class of new messages, if they are not to be dicts

    def roles(self, sources: Sequence[Any]) -> list[str]:
        try:
            return [source["role"] if isinstance(source, dict) else source.role for source in sources]
        except (KeyError, AttributeError):
            raise StatelabError(
                "Each message must be a dict or an object with a 'role' and a 'content'."
            ) from None

    def texts(self, sources: Sequence[Any]) -> list[str]:
        """Each message as text for a checksum. A shortened copy gives its original's text: it is not an edit."""
        fields = (original_of(source) if isinstance(source, dict) else vars(source) for source in sources)
        return [f"{m['role']}{m.get('content')}{m.get('tool_calls') or ''}" for m in fields]

    def id(self, source: Any) -> str | None:
        return source.get("id") if isinstance(source, dict) else getattr(source, "id", None)

    def read(self, source: Any) -> Message:
        """The message as a dict in OpenAI's format."""
        message: Message = source
        if not isinstance(source, dict):
            message = source.model_dump(include=set(_FIELDS), exclude_none=True)
        if problem := shape_problem(message):
            raise StatelabError(f"A message is not in OpenAI's Chat Completions format: {problem}.")
        parts = content if isinstance(content := message.get("content"), list) else ()
        if any(isinstance(part, dict) and part.get("type") == "tool_result" for part in parts):
            raise StatelabError(
                "A message has Anthropic's 'tool_result' block. Give results the role 'tool'."
            )
        return message

    def changed(self, source: Any, message: Message) -> Any:
        """The source, with the content and the calls that a strategy has given it."""
        if isinstance(source, dict):
            return message
        update = {key: message[key] for key in ("content", "tool_calls") if key in message}
        return source.model_copy(update=update)

    def new(self, message: Message) -> Any:
        return self._model(**message) if self._model else message


DICTS = Format()


def format_of(messages: Sequence[Any]) -> Format:
    kinds = set(map(type, messages))
    if any(hasattr(kind, "get_lc_namespace") for kind in kinds):
        from .langchain_messages import LangChainFormat

        if not all(hasattr(kind, "get_lc_namespace") for kind in kinds):
            raise StatelabError(
                "Some messages are LangChain's and some are not. Use convert_to_messages() first."
            )
        return LangChainFormat()
    return Format(*kinds) if len(kinds) == 1 and hasattr(messages[0], "model_copy") else DICTS
