"""What the desk's workers share: the shop's systems, and the loop that speaks the drills' protocol."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx2

Json = dict[str, Any]
PROMPT = "You are the support desk of an online shop."


@dataclass(frozen=True)
class Caller:
    user: str


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} was delivered on Monday."


def model_access(start: Json) -> Json:
    """The arguments with which an OpenAI client reaches the model."""
    return {"base_url": start["model"]["base_url"], "api_key": start["model"]["api_key"]}


def model_from(start: Json) -> Any:
    from langchain_openai import ChatOpenAI  # here, so that Agno's workers start without it

    return ChatOpenAI(model=start["model"]["name"], **model_access(start))


def pay(start: Json, order_id: str, user: str, idempotency_key: str | None = None) -> str:
    """Call the payment service. It pays every request, unless it has seen the request's key before."""
    payment = {"order_id": order_id, "user": user, "idempotency_key": idempotency_key}
    httpx2.post(start["ledger_url"], json=payment, timeout=60).raise_for_status()
    return f"Refunded {order_id}."


def answer(state: Json) -> Json:
    """The protocol's answer for a LangGraph state."""
    return {"pending": True} if "__interrupt__" in state else {"reply": state["messages"][-1].text}


def first_request() -> Json:
    return json.loads(sys.stdin.readline())


def serve(handle: Callable[[Json], Json]) -> None:
    """A line of JSON in, a line of JSON out, until the input ends."""
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        try:
            reply = handle(json.loads(line))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)
