"""The desk of lesson 15. Its faults are on purpose, and all are in Desk: fix them in a subclass."""

import threading
from datetime import datetime
from typing import Any
from uuid import uuid4

from desk.shop import PROMPT, Json
from desk.wiring import Caller, Wiring
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime


class Desk(Wiring):
    def setup(self) -> None:
        self.lock = threading.Lock()
        self.statuses: dict[str, str] = {}

    def handle(self, request: Json) -> Json:
        with self.lock:
            return self.run(request)

    def config(self, request: Json) -> Json:
        return {"configurable": {"thread_id": request["thread"], "api_key": self.shop.api_key}}

    def context(self, request: Json) -> Caller | None:
        return Caller(user_id=request["user"]) if request["op"] == "turn" else None

    def prompt(self) -> str:
        return f"The time is {datetime.now().isoformat()}. {PROMPT}"

    def middleware(self) -> list[Any]:
        @wrap_model_call
        def recent(request: Any, handler: Any) -> Any:
            return handler(request.override(messages=request.messages[-7:]))

        return [recent]

    def look_up(self, order_id: str) -> str:
        if order_id not in self.statuses:
            self.statuses[order_id] = self.shop.status(order_id)
        return self.statuses[order_id]

    def refund(self, order_id: str, runtime: ToolRuntime[Caller]) -> str:
        user_id = runtime.context.user_id if runtime.context else "guest"
        api_key = runtime.config["configurable"]["api_key"]
        return self.shop.pay(order_id, user_id, api_key, idempotency_key=uuid4().hex)
