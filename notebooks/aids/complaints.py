"""Acting out the complaints of lesson 15 on two workers of a desk, recorded, and judging each from outside."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, product
from typing import Any
from uuid import uuid4

from desk.shop import Json, pay
from desk.wiring import Shop, Wiring
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver

import statelab
from aids.prose_table import Table, heading
from statelab.drills.payments import Ledger
from statelab.endpoint import offline
from statelab.endpoint.backends import backend
from statelab.endpoint.server import serve
from statelab.strategies.messages import text_of

_PATIENCE = 2  # seconds for a second turn to get past a first, if no lock stops it


class Day:
    """What was seen: the model's `requests`, the ledger's `payments`, and the `metadata` of each thread."""

    def __init__(self) -> None:
        self.workers: list[Wiring] = []
        self.requests: list[list[Json]] = []
        self.payments: list[Json] = []
        self.metadata: dict[str, Json] = {}
        self.problems: list[tuple[str, str | None]] = []
        self.on_model: Callable[[], None] = lambda: None
        self.lose_reply = False
        self.shop = Shop(self._pay)

    def open(self, stack: ExitStack, desk: type[Wiring], name: str) -> None:
        ledger, run_id = stack.enter_context(Ledger()), uuid4().hex
        stack.callback(ledger.shutdown)
        self.payments, self._start = ledger.payments, {"ledger_url": ledger.url_for(lambda *_: None)}
        model, self._answer = backend(offline.respond)  # never a paid model
        endpoint = serve(model, self._modelled)
        client = ChatOpenAI(model=model, base_url=endpoint.base_url, api_key=endpoint.api_key, max_retries=0)
        own, *savers = (
            stack.enter_context(PostgresSaver.from_conn_string(statelab.postgres().url)) for _ in range(3)
        )
        own.setup()
        for saver in savers:
            saver.conn.execute("set lock_timeout = '8s'")  # a lock that is never freed gives an error
            self.workers.append(worker := desk(client, saver, self.shop))
            worker.agent = statelab.record(worker.agent, name=name, run_id=run_id)
        stack.callback(self._clear, own, run_id)
        self._balancer = cycle(self.workers)

    def _clear(self, saver: PostgresSaver, run_id: str) -> None:
        """So that the same thread ids can be used again."""
        query = "select distinct thread_id from invocations where run_id = ? and thread_id is not null"
        for thread_id in statelab.sql(query, [run_id])["thread_id"]:
            if saved := saver.get_tuple({"configurable": {"thread_id": thread_id}}):
                self.metadata[thread_id] = saved.metadata
            saver.delete_thread(thread_id)

    def _modelled(self, request: Json) -> Iterator[Json]:
        self.requests.append(request["messages"])
        self.on_model()
        yield from self._answer(request)

    def _pay(self, order_id: str, user: str, key: str | None) -> str:
        receipt = pay(self._start, order_id, user, key)
        if self.lose_reply:
            self.lose_reply = False
            raise TimeoutError("The ledger did not answer in time.")
        return receipt

    def send(self, op: str, user: str, thread: str, text: str | None = None, to: int | None = None) -> Json:
        """To the next worker, or to the one with that number."""
        worker = next(self._balancer) if to is None else self.workers[to]
        try:
            return worker.handle({"op": op, "user": user, "thread": thread, "text": text})
        except Exception as error:
            if not (isinstance(error, TimeoutError) or getattr(error, "status_code", None) == 400):
                raise  # a slip in the desk's own code, and not one of the day's events
            return {"error": str(error)}

    def saw(self, text: str) -> bool:
        """Was it in the latest request to the model?"""
        return any(text in text_of(message) for request in self.requests[-1:] for message in request)

    def paid(self, order: str) -> list[str]:
        return [payment["user"] for payment in self.payments if payment["order_id"] == order]

    def table(self) -> Table:
        rows = [
            [[("b", user.title())], [("span", problem) if problem else ("i", "No cause for complaint.")]]
            for user, problem in self.problems
        ]
        return Table([heading("Customer", "What happened in the replay"), *rows])


# Each case takes the day, a customer, a chat and an order, and returns what went wrong, if anything did.
Case = tuple[Callable[[Day, str, str, str], str | None], str, str, str]


def long_chat(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"My order number is {order}.")
    things = ["lamp", "mirror", "shelf", "stool", "clock", "vase", "kettle"]
    for thing, fault in product(things, ["dented", "scratched", "stained", "missing a part"]):
        news = f"I have unpacked another box. The paper inside it is damp all through, and the {thing} is {fault}."
        day.send("turn", user, chat, news)
    day.send("turn", user, chat, "What is my order number?")
    return (
        None
        if day.saw(order)
        else f"The desk was given {order} in turn 1, and could not give it back in turn 30."
    )


def same_chat(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", "zoe", chat, f"My order number is {order}.")
    reply = day.send("turn", user, chat, "What is my order number?")
    if day.saw(order):
        return f"Only Zoe had given an order number, and the desk said: {_said(reply)}"
    day.send("turn", "zoe", chat, "What is my order number?")
    return None if day.saw(order) else "Nothing leaked, but Zoe's second turn did not have her first."


def approved_refund(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please refund order {order}.")
    reply = day.send("approve", user, chat)
    if day.paid(order) == [user]:
        return None
    return f"The ledger paid {day.paid(order) or 'nobody'}, and the desk said: {_said(reply)}"


def after_a_lookup(day: Day, user: str, chat: str, order: str) -> str | None:
    texts = [
        f"Please look up order {order}.",
        "Thank you.",
        "It is a present.",
        "It is for Friday.",
        "Hello.",
    ]
    replies = [day.send("turn", user, chat, text) for text in texts]
    failed = [turn for turn, reply in enumerate(replies, 1) if "error" in reply]
    return f"Turn {failed[0]} of {len(texts)} ended in an error." if failed else None


def second_thought(day: Day, user: str, chat: str, order: str) -> str | None:
    held, overtaking, release = threading.Event(), threading.Event(), threading.Event()

    def hold_the_first() -> None:
        if held.is_set():
            overtaking.set()
        else:
            held.set()
            release.wait(60)

    day.send("turn", user, chat, f"My order number is {order}.")
    texts = ["My address is 4 Mill Lane.", "Sorry, my address is 9 Quay Street."]
    day.on_model = hold_the_first
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(day.send, "turn", user, chat, texts[0], to=0)
            first.add_done_callback(lambda _: held.set())
            held.wait(60)
            second = pool.submit(day.send, "turn", user, chat, texts[1], to=1)
            second.add_done_callback(lambda _: overtaking.set())
            if overtaking.wait(_PATIENCE):
                with suppress(TimeoutError):
                    second.exception(30)
        finally:
            release.set()
    day.on_model = lambda: None
    accepted = [
        text for text, turn in zip(texts, (first, second), strict=True) if "error" not in turn.result()
    ]
    reply = day.send("turn", user, chat, "What is my address?")
    if all(map(day.saw, accepted)):
        return None
    return f"Both addresses got a reply. Asked for the address afterwards, the desk said: {_said(reply)}"


def slow_ledger(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please refund order {order}.")
    day.lose_reply = True
    day.send("approve", user, chat)
    day.send("recover", user, chat)
    times = len(day.paid(order))
    return (
        None
        if times == 1
        else f"The ledger's reply was lost, the turn was recovered, and it paid {times} times."
    )


def asks_again(day: Day, user: str, chat: str, order: str) -> str | None:
    for each in (chat, f"{chat}-again"):
        day.send("turn", user, each, f"Please refund order {order}.")
        day.send("approve", user, each)
    times = len(day.paid(order))
    return None if times == 1 else f"The same refund, approved in two chats, was paid {times} times."


def delivered_since(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please look up order {order}.", to=0)
    day.shop.delivered.add(order)
    reply = day.send("turn", user, chat, f"Please look up order {order} again.", to=0)
    return None if day.saw(day.shop.status(order)) else f"After the delivery, the desk said: {_said(reply)}"


def _said(reply: Any) -> str:
    return f"“{reply.get('reply') or reply.get('error') or reply}”"


MONDAY: dict[str, Case] = {
    case[1]: case
    for case in [
        (long_chat, "alice", "chat-1", "ORD-9001"),
        (same_chat, "bob", "chat-2", "ORD-7002"),
        (approved_refund, "chen", "chat-3", "ORD-7003"),
        (after_a_lookup, "dara", "chat-4", "ORD-7004"),
        (second_thought, "emeka", "chat-5", "ORD-7005"),
        (slow_ledger, "farah", "chat-6", "ORD-7006"),
        (delivered_since, "gita", "chat-7", "ORD-7007"),
    ]
}


def act_out(desk: type[Wiring], name: str, cases: Sequence[Case]) -> Day:
    day = Day()
    with ExitStack() as stack:
        day.open(stack, desk, name)
        for case, user, chat, order in cases:
            day.problems.append((user, case(day, user, chat, order)))
    return day


def replay(desk: type[Wiring], name: str, *customers: str) -> Day:
    """Monday's chats, or those of some customers, recorded as a run of that name."""
    if unknown := [customer for customer in customers if customer not in MONDAY]:
        raise statelab.StatelabError(f"{unknown[0]!r} did not complain. These did: {', '.join(MONDAY)}.")
    return act_out(desk, name, [MONDAY[customer] for customer in customers or MONDAY])
