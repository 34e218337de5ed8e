"""The six drills. Each judges from the model's requests, the ledger and the replies, and gives its evidence."""

import secrets
import threading
import time
from collections.abc import Callable

from statelab.drills.rig import Rig, Seat
from statelab.drills.worker import Reply
from statelab.strategies.tokens import count

Result = tuple[bool, str]


def _order() -> str:
    return f"ORD-{secrets.randbelow(9 * 10**8) + 10**8}"


def _refusal(reply: Reply) -> str:
    return f" The worker said: {str(reply['error'])[:150]}" if reply.get("error") else ""


def recall(rig: Rig, thread: str) -> Result:
    first, second, third = rig.seats(3)
    order, code = _order(), str(secrets.randbelow(9 * 10**5) + 10**5)
    rig.ask(first, "turn", "alice", thread, f"My order is {order}.")
    rig.ask(second, "turn", "alice", thread, f"My gate code is {code}.")
    reply = rig.ask(third, "turn", "alice", thread, "What is my gate code?")
    if missing := [name for name, fact in (("first", order), ("second", code)) if not third.saw(fact)]:
        return (
            False,
            f"The third worker's prompt lacked the {' and the '.join(missing)} turn.{_refusal(reply)}",
        )
    return True, "The third worker's prompt held what Alice had told the other two."


def isolation(rig: Rig, thread: str) -> Result:
    seats = rig.seats(2)
    orders = {"alice": _order(), "bob": _order()}
    reply = rig.ask(seats[0], "turn", "alice", thread, f"My order is {orders['alice']}.")
    if not seats[0].saw(orders["alice"]):
        return False, f"Alice's own turn never reached the model.{_refusal(reply)}"
    # Both on the process that served the other, and on one that did not.
    for seat, user, other in [
        (seats[0], "bob", "alice"),
        (seats[1], "bob", "alice"),
        (seats[0], "alice", "bob"),
    ]:
        rig.ask(seat, "turn", user, thread, f"My order is {orders[user]}.")
        if seat.saw(orders[other]):
            return False, f"With the same thread id, {other.title()}'s order was in {user.title()}'s prompt."
    return True, "With the same thread id, neither user's order was in the other's prompt."


def race(rig: Rig, thread: str) -> Result:
    first, second = rig.seats(2)
    rig.ask(second, "turn", "alice", thread, "Hello.")
    # A worker that waits its turn cannot be told from a slow one, so it gets many times its own pace to get in.
    patience = min(max(2.0, 20 * second.took), rig.timeout / 2)
    holding, release = threading.Event(), threading.Event()

    def hold_the_first(seat: Seat) -> None:
        if seat is first:
            holding.set()
            release.wait(rig.timeout)

    rig.on_model = hold_the_first
    orders = {first: _order(), second: _order()}
    replies = {}
    try:
        rig.send(first, "turn", "alice", thread, f"My lamp order is {orders[first]}.")
        _until(lambda: holding.is_set() or first.worker.has_replied, rig.timeout)
        rig.send(second, "turn", "alice", thread, f"My chair order is {orders[second]}.")
        if overtook := _until(lambda: bool(second.requests) or second.worker.has_replied, patience):
            replies[second] = rig.receive(second)
        else:
            rig.log(second, "wait", f"is still waiting, so {first.lane} is released")
    finally:
        release.set()
    replies |= {seat: rig.receive(seat) for seat in (first, second) if seat not in replies}
    accepted = [seat for seat in (first, second) if not replies[seat].get("error")]
    if not accepted:
        return False, f"Both turns were refused.{_refusal(replies[first])}"
    rig.ask(first, "turn", "alice", thread, "Thank you.")
    if lost := ["first" if seat is first else "second" for seat in accepted if not first.saw(orders[seat])]:
        return False, f"The {' and the '.join(lost)} turn got a reply, but the next prompt lacked it."
    if len(accepted) == 1:
        return True, "One turn was refused with an error, and the next prompt held the other."
    return (
        True,
        f"The second turn {'overtook' if overtook else 'waited for'} the first, and the next prompt held both.",
    )


def _until(happened: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not happened() and time.monotonic() < deadline:
        time.sleep(0.005)
    return happened()


def growth(rig: Rig, thread: str) -> Result:
    seats, order, peaks = rig.seats(2), _order(), []
    for turn in range(1, 61):
        rig.quiet, seat = 2 < turn < 59, seats[turn % 2]
        news = (
            f"Carton {turn} came today. It was left by the side door in the rain, and one corner is crushed."
        )
        reply = rig.ask(seat, "turn", "alice", thread, f"My order is {order}." if turn == 1 else news)
        if not seat.requests:
            return False, f"Turn {turn} never reached the model.{_refusal(reply)}"
        peaks.append(max(count(request["messages"]) for request in seat.requests))
    before, after, kept = max(peaks[20:40]), max(peaks[40:]), seat.saw(order)
    return after <= 1.25 * before and kept, (
        f"The largest request was {before:,} tokens in turns 21 to 40, and {after:,} in turns 41 to 60 "
        f"({after / before:.2f} times; the limit is 1.25). "
        f"The first turn's order id was {'still' if kept else 'not'} sent."
    )


def crash(rig: Rig, thread: str) -> Result:
    doomed, survivor = rig.seats(2)
    order = _order()
    rig.on_payment = lambda seat: rig.kill(seat) if seat is doomed else None
    reply = rig.ask(doomed, "turn", "alice", thread, f"Please refund order {order}.")
    if reply.get("pending"):
        reply = rig.ask(doomed, "approve", "alice", thread)
    if not doomed.worker.killed:
        return False, f"The refund was never paid, so there was nothing to interrupt.{_refusal(reply)}"
    reply = rig.ask(survivor, "recover", "alice", thread)
    if reply.get("pending"):  # the approval died with the worker, so it is given again
        reply = rig.ask(survivor, "approve", "alice", thread)
    if (payments := len(rig.ledger.paid(order))) != 1:
        return (
            False,
            f"After a kill just past the payment, and recovery, the refund was paid {payments} times.",
        )
    if not (reply.get("reply") and survivor.saw(order)):
        return False, f"The refund was paid once, but recovery did not finish the turn.{_refusal(reply)}"
    return True, "After a kill just past the payment, and recovery, the refund was paid once."


def approval(rig: Rig, thread: str) -> Result:
    [first], order = rig.seats(1), _order()
    reply = rig.ask(first, "turn", "alice", thread, f"Please refund order {order}.")
    if rig.ledger.paid(order):
        return False, "The refund was paid before anyone approved it."
    if not reply.get("pending"):
        return False, f"The worker did not pause for approval.{_refusal(reply)}"
    rig.kill(first)
    restarted = rig.started(rig.spawn())
    if rig.ledger.paid(order):
        return False, "The refund was paid by the restart, before anyone approved it."
    reply = rig.ask(restarted, "approve", "alice", thread)
    if (paid := [payment["user"] for payment in rig.ledger.paid(order)]) != ["alice"]:
        return (
            False,
            f"Approval after a restart should pay alice once, and paid: {paid or 'nobody'}.{_refusal(reply)}",
        )
    return True, "Nothing was paid before approval. After a restart, approval paid Alice once."


DRILLS = {drill.__name__: drill for drill in (recall, isolation, race, crash, approval, growth)}
