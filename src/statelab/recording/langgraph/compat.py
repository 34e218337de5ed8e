"""Every private name of LangGraph's and LangChain's that statelab uses. tests/test_compat.py checks them."""

from typing import Any

from langgraph._internal._config import ensure_config
from langgraph._internal._constants import PREVIOUS  # the channel that holds an @entrypoint's state

from statelab.recording.wrapping import Mixin

__all__ = ["PREVIOUS", "AnswersByCallId", "AnswersInProcess", "ensure_config"]


class AnswersByCallId:
    """A mixin for a tool that defines `answer(tool_call_id)`, and ignores its arguments."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        return (tool_call_id,), {}

    def _run(self: Any, tool_call_id: str) -> Any:
        return self.answer(tool_call_id)


class AnswersInProcess(Mixin):
    """A mixin for a ChatOpenAI that defines `answer(request)`. If that returns None, it uses HTTP as usual."""

    def _generate(self: Any, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        if "response_format" not in kwargs:  # only the real client can parse structured output
            request = self._get_request_payload(messages, stop=stop, **kwargs)
            if completion := self.answer(request):
                return self._create_chat_result(completion)
        return self._original._generate(messages, stop, run_manager, **kwargs)
