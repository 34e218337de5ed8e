"""An endpoint for any OpenAI client, which can record the calls that pass through it."""

from collections.abc import Iterator, Sequence
from typing import Any

from statelab.endpoint.backends import make_router
from statelab.endpoint.outcome import parse_reply
from statelab.endpoint.protocol import Backend, Json, ModelRequest
from statelab.endpoint.script import Script
from statelab.endpoint.server import Endpoint, exempt_from_proxy, serve_router
from statelab.recording.agno.managers import manager_behind, purpose_of
from statelab.recording.calls import PendingCall
from statelab.recording.invocation import InvocationWriter
from statelab.recording.item_cache import ItemCache
from statelab.recording.run_writer import RunWriter
from statelab.recording.wrapping import on_exit
from statelab.strategies.messages import SYSTEM_ROLES, Message


def endpoint(
    record: str | None = None,
    *,
    run_id: str | None = None,
    context_limit: int | None = None,
    script: Sequence[Any] | None = None,
    responses: bool = False,
    port: int = 0,
) -> Endpoint:
    """`.base_url`, `.api_key` and `.model` for the offline model, or the one that STATELAB_MODEL names.

    With `record`, every call is recorded under that run name; `run_id` joins an existing run.
    Requests over `context_limit` tokens are refused as a provider would refuse them, and `script` is as in
    chat_model(). With `responses`, the offline model is used if the provider lacks the Responses API.
    """
    served = make_router(None if script is None else Script(script), context_limit, responses)
    if record is not None:
        served.backend = recorded(served.backend, served.model, RunWriter(record, "endpoint", run_id))
    exempt_from_proxy()
    return serve_router(served, port)


def recorded(backend: Backend, model: str, run: RunWriter, thread_id: str | None = None) -> Backend:
    """The backend, with each request recorded as an invocation of one model call."""
    items = ItemCache(run)
    failed: dict[str | None, list[Message]] = {}  # each thread's last message, if that request failed

    def recording(body: Json) -> Iterator[Json]:
        request = body if isinstance(body, ModelRequest) else ModelRequest(body)
        (purpose, node), thread = _purpose_and_node(request), thread_id or request.thread
        last = [message for message in request["messages"] if message["role"] not in SYSTEM_ROLES][-1:]
        # The endpoint cannot see turns, so it infers whether a request starts one.
        same_turn = purpose == "summary" or node or any(message["role"] == "tool" for message in last)
        is_retry = not same_turn and failed.pop(thread, None) == last
        context = {"user_id": request.user} if request.user else None
        invocation = InvocationWriter(
            run, "resume" if same_turn or is_retry else "input", thread, context=context
        )
        call = None
        replies: list[Json] = []
        with invocation.guard("calls"):
            if request.parse_error:
                raise request.parse_error
            messages = [items.message(message) for message in request["messages"]]
            options = {key: value for key, value in request.items() if key != "messages"}
            api = "chat" if request.route == "chat/completions" else "responses"
            call = PendingCall(
                messages, options, model, purpose, node, api, request.stored_positions, request.complete
            )

        def finish(error: BaseException | None) -> None:
            with invocation.guard("calls"):
                message, usage, provider_error = parse_reply(replies)
                error = error or provider_error
                if call:
                    invocation.call(call, items.message(message) if message else None, usage, error)
            if isinstance(error, Exception) and not same_turn:
                failed[thread] = last
            invocation.end("error" if error else "done", error)

        with on_exit(finish):
            for reply in backend(body):
                replies.append(reply)
                yield reply

    return recording


def _purpose_and_node(request: ModelRequest) -> tuple[str, str | None]:
    if manager := manager_behind(request):
        return ("summary", None) if purpose_of(manager) == "summary" else ("agent", manager)
    has_trigger = any(item["type"] == "compaction_trigger" for item in request.input_items)
    is_summary = has_trigger or request.route == "responses/compact" or request.purpose == "summary"
    return "summary" if is_summary else "agent", None
