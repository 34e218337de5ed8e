"""An endpoint whose requests a checker can read, and which adds no run to the learner's database."""

from collections.abc import Iterator, Sequence
from typing import Any

from statelab.endpoint.backends import make_router
from statelab.endpoint.protocol import Json
from statelab.endpoint.script import Script
from statelab.endpoint.server import Endpoint, serve_router


def scripted_endpoint(script: Sequence[Any], context_limit: int | None = None) -> tuple[Endpoint, list[Json]]:
    """The endpoint, and a list that gets each request to its model."""
    served = make_router(Script(script), context_limit)
    answer, requests = served.backend, []

    def save_and_answer(request: Json) -> Iterator[Json]:
        requests.append(request)
        return answer(request)

    served.backend = save_and_answer
    return serve_router(served), requests
