"""A real ChatOpenAI, pointed at statelab's endpoint."""

from collections.abc import Sequence
from typing import Any, TypeVar

import httpx2
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from statelab.endpoint.backends import make_router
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
    return client_for(ChatOpenAI, make_router(None if script is None else Script(script), context_limit))


def client_for(kind: type[Model], served: Router) -> Model:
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
