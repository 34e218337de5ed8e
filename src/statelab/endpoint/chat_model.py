"""A real ChatOpenAI, pointed at statelab's endpoint."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr, SecretStr

from statelab.endpoint.backends import make_router
from statelab.endpoint.protocol import ApiError, Backend
from statelab.endpoint.routes import Router
from statelab.endpoint.script import Script
from statelab.endpoint.server import LOOPBACK_CLIENT_OPTIONS, serve_router

Model = TypeVar("Model", bound=ChatOpenAI)


def chat_model(script: Sequence[Any] | None = None, *, context_limit: int | None = None) -> ChatOpenAI:
    """The offline model, or the one that STATELAB_MODEL names.

    With `script`, it gives exactly those replies in turn, whatever STATELAB_MODEL says. A step is a
    reply's text, a tool call `{"name": ..., "args": {...}}`, or a list of calls to make at once.
    Requests over `context_limit` tokens are refused as a provider would refuse them.
    """
    return _client(ChatOpenAI, make_router(None if script is None else Script(script), context_limit))


class _InProcessModel(ChatOpenAI):
    """Calls the backend directly when it can. Over HTTP, a long playback would take twice as long."""

    _backend: Backend = PrivateAttr()

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        with suppress(ApiError):  # send a refused request over HTTP, to get the real client's exception
            if "response_format" not in kwargs:
                [completion] = self._backend(self._get_request_payload(messages, stop=stop, **kwargs))
                return self._create_chat_result(completion)
        return super()._generate(messages, stop, run_manager, **kwargs)


def playback_model(script: Script) -> ChatOpenAI:
    """The model of a playback: it follows the script, and has no context limit."""
    served = make_router(script, context_limit=2**31)
    model = _client(_InProcessModel, served)
    model._backend = served.backend
    return model


def _client(kind: type[Model], served: Router) -> Model:
    endpoint = serve_router(served)
    return kind(
        model=endpoint.model,
        base_url=endpoint.base_url,
        api_key=SecretStr(endpoint.api_key),
        stream_usage=True,
        use_responses_api=False,
        openai_proxy=None,
        http_client=httpx2.Client(**LOOPBACK_CLIENT_OPTIONS),
        http_async_client=httpx2.AsyncClient(**LOOPBACK_CLIENT_OPTIONS),
    )
