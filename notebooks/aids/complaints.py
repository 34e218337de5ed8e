"""Repeating lesson 15's complaints on two recorded workers of a desk, and judging each from outside."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import cycle, product
from typing import Any
from uuid import uuid4

from desk.shop import Json, model_access, pay
from desk.wiring import Shop, Wiring
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver

import statelab
from aids.prose_table import Table, heading
from statelab.course.kit import Client, Rig, text_of, translate, wait_until

_TIME_TO_OVERTAKE = 2  # seconds for a second turn to get past a first, if no lock stops it


class Day:
    """Two workers in this process, and what was seen: `requests`, `payments` and each thread's `metadata`."""

    def __init__(self, stack: ExitStack, desk: type[Wiring], name: str) -> None:
        rig, run_id = stack.enter_context(Rig()), uuid4().hex
        self.requests: list[list[Json]] = []
        self.metadata: dict[str, Json] = {}
        self.problems: list[tuple[str, str | None]] = []
        self.payments, self.paid = rig.payment_service.payments, rig.payment_service.paid
        self.lose_reply = False  # set it to lose the payment service's next reply
        self.shop = Shop(self._pay)
        self.clients, self.workers = [Client(), Client()], []
        rig.on_model = lambda client: self.requests.append(client.requests[-1]["messages"])
        own_saver, *savers = (
            stack.enter_context(PostgresSaver.from_conn_string(statelab.postgres().url)) for _ in range(3)
        )
        own_saver.setup()
        for client, saver in zip(self.clients, savers, strict=True):
            self._start = start = rig.connect(client)
            model = ChatOpenAI(model=start["model"]["name"], **model_access(start), max_retries=0)
            saver.conn.execute("set lock_timeout = '8s'")  # a lock that is never freed gives an error
            self.workers.append(worker := desk(model, saver, self.shop))
            worker.agent = statelab.record(worker.agent, name=name, run_id=run_id)
        stack.callback(self._delete_threads, own_saver, run_id)
        self._balancer = cycle(self.workers)

    def _delete_threads(self, saver: PostgresSaver, run_id: str) -> None:
        """Keep each thread's metadata and delete the thread, so that its id can be used again."""
        query = "select distinct thread_id from invocations where run_id = ? and thread_id is not null"
        for thread_id in statelab.sql(query, [run_id])["thread_id"]:
            if saved := saver.get_tuple({"configurable": {"thread_id": thread_id}}):
                self.metadata[thread_id] = saved.metadata
            saver.delete_thread(thread_id)

    def _pay(self, order_id: str, user: str, key: str | None) -> str:
        receipt = pay(self._start, order_id, user, key)
        if self.lose_reply:
            self.lose_reply = False
            raise TimeoutError("The payment service did not answer in time.")
        return receipt

    def send(self, op: str, user: str, thread: str, text: str | None = None, to: int | None = None) -> Json:
        """Send a request to the next worker, or to worker number `to`."""
        worker = next(self._balancer) if to is None else self.workers[to]
        try:
            return worker.handle({"op": op, "user": user, "thread": thread, "text": text})
        except Exception as error:
            if not (isinstance(error, TimeoutError) or getattr(error, "status_code", None) == 400):
                raise  # a bug in the desk's code, not a lost reply or a refused request
            return {"error": str(error)}

    def saw(self, text: str) -> bool:
        """Whether the text is in the latest request to the model."""
        return any(text in text_of(message) for request in self.requests[-1:] for message in request)

    def table(self) -> Table:
        rows = [
            [
                [("b", user.title())],
                [("span", problem) if problem else ("i", translate("Nothing went wrong."))],
            ]
            for user, problem in self.problems
        ]
        return Table([heading(translate("Customer"), translate("What happened in the replay")), *rows])


# A function, and the customer, chat and order to call it with. It returns what went wrong, or None.
Case = tuple[Callable[[Day, str, str, str], str | None], str, str, str]


def long_chat(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"My order number is {order}.")
    things = ["lamp", "mirror", "shelf", "stool", "clock", "vase", "kettle"]
    for thing, fault in product(things, ["dented", "scratched", "stained", "missing a part"]):
        text = f"I have unpacked another box. The paper inside it is damp all through, and the {thing} is {fault}."
        day.send("turn", user, chat, text)
    day.send("turn", user, chat, "What is my order number?")
    if day.saw(order):
        return None
    return translate(
        "The desk was given {order} in turn 1, and could not give it back in turn 30.", order=order
    )


def same_chat(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", "zoe", chat, f"My order number is {order}.")
    reply = day.send("turn", user, chat, "What is my order number?")
    if day.saw(order):
        return translate(
            "Only Zoe had given an order number, and the desk said: {reply}", reply=_quoted(reply)
        )
    day.send("turn", "zoe", chat, "What is my order number?")
    return (
        None if day.saw(order) else translate("Nothing leaked, but Zoe's second turn did not have her first.")
    )


def approved_refund(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please refund order {order}.")
    reply = day.send("approve", user, chat)
    if day.paid(order) == [user]:
        return None
    paid = day.paid(order) or translate("nobody")
    return translate(
        "The payment service paid {paid}, and the desk said: {reply}", paid=paid, reply=_quoted(reply)
    )


def after_a_lookup(day: Day, user: str, chat: str, order: str) -> str | None:
    small_talk = ["Thank you.", "It is a present.", "It is for Friday.", "Hello."]
    texts = [f"Please look up order {order}.", *small_talk]
    replies = [day.send("turn", user, chat, text) for text in texts]
    failed = [turn for turn, reply in enumerate(replies, 1) if "error" in reply]
    return (
        translate("Turn {turn} of {total} ended in an error.", turn=failed[0], total=len(texts))
        if failed
        else None
    )


def recent_turns(day: Day, user: str, chat: str, order: str) -> str | None:
    texts = ["Hello.", f"My lamp order is {order}.", "My address is 4 Mill Lane.", "Thank you."]
    for text in texts:
        day.send("turn", user, chat, text)
    lost = [text for text in texts[1:] if not day.saw(text)]
    return (
        translate("In turn 4 of a short chat, the model was not sent “{text}”", text=lost[0])
        if lost
        else None
    )


def second_thought(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"My order number is {order}.")
    texts = ["My address is 4 Mill Lane.", "Sorry, my address is 9 Quay Street."]
    for client in day.clients:
        client.requests.clear()
    with ThreadPoolExecutor(2) as pool, day.clients[0].held_at_model():
        first = pool.submit(day.send, "turn", user, chat, texts[0], to=0)
        wait_until(lambda: day.clients[0].requests or first.done(), 60)
        second = pool.submit(day.send, "turn", user, chat, texts[1], to=1)
        if wait_until(lambda: day.clients[1].requests or second.done(), _TIME_TO_OVERTAKE):
            wait([second], 30)
    turns = zip(texts, (first, second), strict=True)
    accepted = [text for text, turn in turns if "error" not in turn.result()]
    reply = day.send("turn", user, chat, "What is my address?")
    if all(map(day.saw, accepted)):
        return None
    return translate(
        "Both addresses got a reply. Asked for the address afterwards, the desk said: {reply}",
        reply=_quoted(reply),
    )


def lost_payment_reply(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please refund order {order}.")
    day.lose_reply = True
    day.send("approve", user, chat)
    day.send("recover", user, chat)
    if (times := len(day.paid(order))) == 1:
        return None
    return translate(
        "The payment service's reply was lost, the turn was recovered, and it paid {times} times.",
        times=times,
    )


def asks_again(day: Day, user: str, chat: str, order: str) -> str | None:
    for each in (chat, f"{chat}-again"):
        day.send("turn", user, each, f"Please refund order {order}.")
        day.send("approve", user, each)
    times = len(day.paid(order))
    return (
        None
        if times == 1
        else translate("The same refund, approved in two chats, was paid {times} times.", times=times)
    )


def delivered_since(day: Day, user: str, chat: str, order: str) -> str | None:
    day.send("turn", user, chat, f"Please look up order {order}.", to=0)
    day.shop.delivered.add(order)
    reply = day.send("turn", user, chat, f"Please look up order {order} again.", to=0)
    return (
        None
        if day.saw(day.shop.status(order))
        else translate("After the delivery, the desk said: {reply}", reply=_quoted(reply))
    )


def _quoted(reply: Any) -> str:
    return f"“{reply.get('reply') or reply.get('error') or reply}”"


MONDAY: dict[str, Case] = {
    case[1]: case
    for case in [
        (long_chat, "alice", "chat-1", "ORD-9001"),
        (same_chat, "bob", "chat-2", "ORD-7002"),
        (approved_refund, "chen", "chat-3", "ORD-7003"),
        (after_a_lookup, "dara", "chat-4", "ORD-7004"),
        (second_thought, "emeka", "chat-5", "ORD-7005"),
        (lost_payment_reply, "farah", "chat-6", "ORD-7006"),
        (delivered_since, "gita", "chat-7", "ORD-7007"),
    ]
}


def act_out(desk: type[Wiring], name: str, cases: Sequence[Case]) -> Day:
    """Run the cases on two workers of the desk, recorded as a run of that name."""
    with ExitStack() as stack:
        day = Day(stack, desk, name)
        for case, user, chat, order in cases:
            day.problems.append((user, case(day, user, chat, order)))
    return day


def replay(desk: type[Wiring], name: str, *customers: str) -> Day:
    """Monday's chats, or those of some customers, recorded as a run of that name."""
    if unknown := [customer for customer in customers if customer not in MONDAY]:
        raise statelab.StatelabError(f"{unknown[0]!r} did not complain.", f"These did: {', '.join(MONDAY)}.")
    return act_out(desk, name, [MONDAY[customer] for customer in customers or MONDAY])
