"""Choosing what answers at an endpoint: the offline model, a script or a real provider."""

from collections.abc import Callable, Iterator

from statelab.endpoint import offline
from statelab.endpoint.completions import check_content, check_size, chunks, completion
from statelab.endpoint.items import check_reasoning
from statelab.endpoint.protocol import ApiError, Backend, Json, ModelRequest
from statelab.endpoint.provider import chosen_provider
from statelab.endpoint.routes import Router
from statelab.errors import StatelabError
from statelab.strategies.messages import Message

OFFLINE_MODEL = "statelab-offline"
CONTEXT_LIMIT = 128_000


def chat_backend(
    script: Callable[[Json], Message] | None = None, context_limit: int | None = None
) -> tuple[str, Backend]:
    """A model's name and its backend, for a client that speaks Chat Completions."""
    chosen = make_router(script, context_limit)
    return chosen.model, chosen.backend


def make_router(
    script: Callable[[Json], Message] | None = None, context_limit: int | None = None, responses: bool = False
) -> Router:
    """The script if there is one, else the model that STATELAB_MODEL names, else the offline model.

    With `responses`, the offline model also replaces a provider that lacks the Responses API.
    """
    if context_limit is not None and (not isinstance(context_limit, int) or context_limit < 1):
        raise StatelabError(f"context_limit must be a positive number of tokens, not {context_limit!r}.")
    provider = None if script else chosen_provider()
    if provider and responses and not provider.keeps_state():
        print(
            f"The provider of {provider.model} lacks the Responses API, so this endpoint is the offline model."
        )
        provider = None

    def forward(request: Json) -> Iterator[Json]:
        assert provider
        if context_limit and request.get("truncation") != "auto":
            check_size(request, context_limit)
        yield from provider(request)

    def answer(request: Json) -> Iterator[Json]:
        try:
            check_reasoning(request.input_items if isinstance(request, ModelRequest) else ())
            check_content(request, context_limit or CONTEXT_LIMIT)
            reply = completion(request, (script or offline.respond)(request), OFFLINE_MODEL)
            with_usage = bool((request.get("stream_options") or {}).get("include_usage"))
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ApiError(
                f"The offline model cannot read this request's tools or options: {error!r}"
            ) from error
        yield from chunks(reply, with_usage) if request.get("stream") else [reply]

    if provider:
        return Router(provider.model, forward, provider)
    return Router(OFFLINE_MODEL, answer, context_limit=context_limit or CONTEXT_LIMIT)
