"""The part of lesson 15's desk that has no faults. It builds an agent from the methods of a subclass and runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex
from typing import Any

from desk.shop import Json, answer, first_request, model_from, pay, serve
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command


@dataclass(frozen=True)
class Caller:
    user_id: str
    api_key: str | None = field(default=None, repr=False)


class Shop:
    """A stand-in for the shop's other systems: the warehouse and the payment service."""

    def __init__(self, send_payment: Callable[[str, str, str | None], str]) -> None:
        self._send_payment, self.api_key = send_payment, token_hex(16)
        self.delivered: set[str] = set()

    def status(self, order_id: str) -> str:
        return f"{order_id} {'was delivered today' if order_id in self.delivered else 'is in the warehouse'}."

    def pay(
        self, order_id: str, user_id: str, api_key: str | None, idempotency_key: str | None = None
    ) -> str:
        if api_key != self.api_key:
            raise PermissionError("The shop pays only when it is given its api_key.")
        return self._send_payment(order_id, user_id, idempotency_key)


class Wiring(ABC):
    """One worker. It serves one request at a time, and has its own connection to Postgres, `saver.conn`."""

    def __init__(self, model: ChatOpenAI, saver: PostgresSaver, shop: Shop) -> None:
        self.saver, self.shop = saver, shop
        self.setup()

        @tool
        def lookup_order(order_id: str) -> str:
            """Look up an order."""
            return self.look_up(order_id)

        @tool
        def refund_order(order_id: str, runtime: ToolRuntime[Caller]) -> str:
            """Refund an order."""
            return self.refund(order_id, runtime)

        @dynamic_prompt
        def prompt(request: Any) -> str:
            return self.prompt()

        self.agent = create_agent(
            model,
            [lookup_order, refund_order],
            middleware=[prompt, HumanInTheLoopMiddleware({"refund_order": True}), *self.middleware()],
            context_schema=Caller,
            checkpointer=saver,
        )

    def run(self, request: Json) -> Json:
        """Load the thread, run, and save."""
        config = self.config(request)
        if request["op"] != "approve" and self.agent.get_state(config).interrupts:
            return (
                {"error": "A refund is waiting for approval."}
                if request["op"] == "turn"
                else {"pending": True}
            )
        given = {
            "turn": {"messages": [{"role": "user", "content": request.get("text")}]},
            "approve": Command(resume={"decisions": [{"type": "approve"}]}),
            "recover": None,
        }
        return answer(
            self.agent.invoke(given[request["op"]], config, context=self.context(request), durability="sync")
        )

    @abstractmethod
    def setup(self) -> None:
        """Called once, when the worker starts."""

    @abstractmethod
    def handle(self, request: Json) -> Json:
        """Answer a request, by way of run()."""

    @abstractmethod
    def config(self, request: Json) -> Json:
        """The config for invoke()."""

    @abstractmethod
    def context(self, request: Json) -> Caller | None:
        """The context for invoke()."""

    @abstractmethod
    def prompt(self) -> str:
        """The system prompt, asked for at each model call."""

    @abstractmethod
    def middleware(self) -> list[Any]:
        """The policy on history."""

    @abstractmethod
    def look_up(self, order_id: str) -> str:
        """The body of the tool lookup_order."""

    @abstractmethod
    def refund(self, order_id: str, runtime: ToolRuntime[Caller]) -> str:
        """The body of the tool refund_order."""


def work(desk: type[Wiring]) -> None:
    """Be a worker for the drills."""
    start = first_request()
    with PostgresSaver.from_conn_string(start["database_url"]) as saver:
        saver.setup()
        serve(desk(model_from(start), saver, Shop(partial(pay, start))).handle)
