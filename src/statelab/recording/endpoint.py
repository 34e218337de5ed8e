"""An endpoint for any OpenAI client, which can record the calls that pass through it."""

from collections.abc import Iterator, Sequence
from typing import Any

from statelab.endpoint.backends import api
from statelab.endpoint.outcome import outcome_of
from statelab.endpoint.protocol import Asked, Backend, Json
from statelab.endpoint.script import Script
from statelab.endpoint.server import Endpoint, exempt_from_proxy, serve_api
from statelab.recording.invocation import Invocation, Request
from statelab.recording.item_cache import ItemCache
from statelab.recording.run_writer import RunWriter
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

    With `record`, every call is logged under that run name; `run_id` joins an existing run.
    Requests over `context_limit` tokens are refused as a provider would refuse them, and `script` is as in
    chat_model(). With `responses`, a provider that lacks the Responses API gives way to the offline model.
    """
    served = api(None if script is None else Script(script), context_limit, responses)
    if record is not None:
        served.backend = recorded(served.backend, served.model, RunWriter(record, "endpoint", run_id))
    exempt_from_proxy()
    return serve_api(served, port)


def recorded(answer: Backend, model: str, run: RunWriter, thread_id: str | None = None) -> Backend:
    items = ItemCache(run)
    failed: dict[str | None, list[Message]] = {}  # each thread's last message, if that request failed

    def recording(request: Json) -> Iterator[Json]:
        asked = request if isinstance(request, Asked) else Asked(request)
        (purpose, node), thread = _purpose(asked), thread_id or asked.thread
        last = [message for message in asked["messages"] if message["role"] not in SYSTEM_ROLES][-1:]
        # Seen from outside, a request that ends in tool results goes on with the same turn.
        goes_on = purpose == "summary" or node or any(message["role"] == "tool" for message in last)
        again = not goes_on and failed.pop(thread, None) == last
        context = {"user_id": asked.user} if asked.user else None
        invocation = Invocation(run, "resume" if goes_on or again else "input", thread, context=context)
        sent, replies = None, []
        failure: BaseException | None = None
        with invocation.guard("calls"):
            if asked.unreadable:
                raise asked.unreadable
            sent = Request(
                [items.message(message) for message in asked["messages"]],
                {key: value for key, value in asked.items() if key != "messages"},
                model,
                purpose,
                node,
                api="chat" if asked.route == "chat/completions" else "responses",
                held=asked.held,
                whole=asked.whole,
            )
        try:
            for reply in answer(request):
                replies.append(reply)
                yield reply
        except BaseException as error:
            failure = error
            raise
        finally:
            with invocation.guard("calls"):
                message, usage, problem = outcome_of(replies)
                failure = failure or problem
                if sent:
                    invocation.call(sent, items.message(message) if message else None, usage, failure)
            if isinstance(failure, Exception) and not goes_on:
                failed[thread] = last
            invocation.end("error" if failure else "done", failure)

    return recording


def _purpose(asked: Asked) -> tuple[str, str | None]:
    """Agno's summarizer and memory manager share the agent's client, and are known by their schemas."""
    match asked.get("response_format"):
        case {"json_schema": {"name": "SessionSummaryResponse"}}:
            return "summary", None
    match asked.get("tools"):
        case [*tools] if (
            "add_memory" in (names := {_name(tool) for tool in tools}) and names <= _MEMORY_TOOLS
        ):
            return "agent", "memory manager"
    compacts = asked.route == "responses/compact" or any(
        i["type"] == "compaction_trigger" for i in asked.given
    )
    return "summary" if compacts or asked.purpose == "summary" else "agent", None


_MEMORY_TOOLS = {"add_memory", "update_memory", "delete_memory", "clear_memory"}


def _name(tool: Any) -> str | None:
    match tool:
        case {"function": {"name": str(name)}}:
            return name
    return None
