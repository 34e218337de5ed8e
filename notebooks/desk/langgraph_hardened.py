"""The same desk, with what it needs to pass every drill. Each addition names its drill."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command
from shop import PROMPT, Caller, Json, answer, first_request, lookup_order, model_from, pay, serve

import statelab

start = first_request()


@tool
def refund_order(order_id: str, runtime: ToolRuntime[Caller]) -> str:
    """Refund an order."""
    # crash: the key comes from the business, so it is the same however often the step or the model runs again.
    return pay(start, order_id, runtime.context.user, idempotency_key=f"refund:{order_id}")


@contextmanager
def locked(thread_id: str) -> Iterator[None]:
    """race: one request at a time on a thread, across all workers. Postgres unlocks if this one is killed.

    The lock belongs to the connection, so a worker that serves requests at once needs a connection for each.
    """
    saver.conn.execute("select pg_advisory_lock(hashtextextended(%s, 0))", [thread_id])
    try:
        yield
    finally:
        saver.conn.execute("select pg_advisory_unlock(hashtextextended(%s, 0))", [thread_id])


def handle(request: Json) -> Json:
    thread_id = json.dumps([request["user"], request["thread"]])  # isolation: a thread id is only its owner's
    thread = {"configurable": {"thread_id": thread_id}}
    run = partial(agent.invoke, config=thread, context=Caller(request["user"]), durability="sync")
    with locked(thread_id):
        state = agent.get_state(thread)
        if state.tasks and not state.interrupts:  # crash: first finish what a dead worker left
            run(None)
            state = agent.get_state(thread)
        if request["op"] == "turn":
            if state.interrupts:  # a new message now would leave the refund's tool call unanswered
                return {"error": "A refund is waiting for approval."}
            return answer(run({"messages": [{"role": "user", "content": request["text"]}]}))
        if not state.interrupts:
            return answer(state.values) if state.values else {"error": "There is no such thread."}
        if request["op"] == "recover":
            return {"pending": True}
        waiting = state.interrupts[0].value["action_requests"]
        return answer(run(Command(resume={"decisions": [{"type": "approve"} for _ in waiting]})))


with PostgresSaver.from_conn_string(start["database_url"]) as saver:
    saver.setup()
    agent = create_agent(
        model_from(start),
        [lookup_order, refund_order],
        system_prompt=PROMPT,
        middleware=[
            HumanInTheLoopMiddleware({"refund_order": True}),
            statelab.middleware("ledger:600"),  # growth: a limit on each request, with the ids kept
        ],
        context_schema=Caller,
        checkpointer=saver,
    )
    serve(handle)
