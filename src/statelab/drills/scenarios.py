"""The six drills. Each judges a worker by its model requests, payments and replies, and gives the evidence."""

import secrets
import time

from statelab.drills.rig import Rig, wait_until
from statelab.drills.worker import Reply
from statelab.language import translate
from statelab.strategies.tokens import count

Result = tuple[bool, str]  # whether the worker passed, and the evidence


def _order() -> str:
    return f"ORD-{secrets.randbelow(9 * 10**8) + 10**8}"


def _failed(evidence: str, reply: Reply) -> Result:
    """A failure, with the worker's own error if it gave one."""
    if reply.get("error"):
        evidence += " " + translate("The worker said: {error}", error=str(reply["error"])[:150])
    return False, evidence


def recall(rig: Rig, thread: str) -> Result:
    first, second, third = rig.workers(3)
    order, code = _order(), str(secrets.randbelow(9 * 10**5) + 10**5)
    rig.ask(first, "turn", "alice", thread, f"My order is {order}.")
    rig.ask(second, "turn", "alice", thread, f"My gate code is {code}.")
    reply = rig.ask(third, "turn", "alice", thread, "What is my gate code?")
    if not (third.saw(order) or third.saw(code)):
        return _failed(translate("The third worker's prompt lacked the first and the second turn."), reply)
    if not third.saw(order):
        return _failed(translate("The third worker's prompt lacked the first turn."), reply)
    if not third.saw(code):
        return _failed(translate("The third worker's prompt lacked the second turn."), reply)
    return True, translate("The third worker's prompt held what Alice had told the other two.")


def isolation(rig: Rig, thread: str) -> Result:
    workers = rig.workers(2)
    orders = {"alice": _order(), "bob": _order()}
    reply = rig.ask(workers[0], "turn", "alice", thread, f"My order is {orders['alice']}.")
    if not workers[0].saw(orders["alice"]):
        return _failed(translate("Alice's own turn never reached the model."), reply)
    # A leak may be in one process's memory or in Postgres, so try both the same worker and another.
    for worker, user, other in [
        (workers[0], "bob", "alice"),
        (workers[1], "bob", "alice"),
        (workers[0], "alice", "bob"),
    ]:
        rig.ask(worker, "turn", user, thread, f"My order is {orders[user]}.")
        if worker.saw(orders[other]):
            return False, translate(
                "With the same thread id, {other}'s order was in {user}'s prompt.",
                other=other.title(),
                user=user.title(),
            )
    return True, translate("With the same thread id, neither user's order was in the other's prompt.")


def race(rig: Rig, thread: str) -> Result:
    first, second = rig.workers(2)
    began = time.perf_counter()
    rig.ask(second, "turn", "alice", thread, "Hello.")
    # From outside, waiting for a lock looks like being slow. So allow many times what a normal turn took.
    time_allowed = min(max(2.0, 20 * (time.perf_counter() - began)), rig.timeout / 2)
    orders = {first: _order(), second: _order()}
    replies = {}
    with first.held_at_model():
        rig.send(first, "turn", "alice", thread, f"My lamp order is {orders[first]}.")
        wait_until(lambda: first.requests or first.process.has_output(), rig.timeout)
        rig.send(second, "turn", "alice", thread, f"My chair order is {orders[second]}.")
        if overtook := wait_until(lambda: second.requests or second.process.has_output(), time_allowed):
            replies[second] = rig.receive(second)
        else:
            rig.log(second, "wait", translate("is still waiting, so {other} is released", other=first.name))
    replies |= {worker: rig.receive(worker) for worker in (first, second) if worker not in replies}
    accepted = [worker for worker in (first, second) if not replies[worker].get("error")]
    if not accepted:
        return _failed(translate("Both turns were refused."), replies[first])
    rig.ask(first, "turn", "alice", thread, "Thank you.")
    lost = [worker for worker in accepted if not first.saw(orders[worker])]
    if lost == [first]:
        return False, translate("The first turn got a reply, but the next prompt lacked it.")
    if lost == [second]:
        return False, translate("The second turn got a reply, but the next prompt lacked it.")
    if lost:
        return False, translate("Both turns got a reply, but the next prompt lacked them.")
    if len(accepted) == 1:
        return True, translate("One turn was refused with an error, and the next prompt held the other.")
    if overtook:
        return True, translate("The second turn overtook the first, and the next prompt held both.")
    return True, translate("The second turn waited for the first, and the next prompt held both.")


def growth(rig: Rig, thread: str) -> Result:
    workers, order, peaks = rig.workers(2), _order(), []
    for turn in range(1, 61):
        rig.log_events = turn <= 2 or turn >= 59  # all 60 turns would not fit in the timeline
        worker = workers[turn % 2]
        text = (
            f"Carton {turn} came today. It was left by the side door in the rain, and one corner is crushed."
        )
        reply = rig.ask(worker, "turn", "alice", thread, f"My order is {order}." if turn == 1 else text)
        if not worker.requests:
            return _failed(translate("Turn {turn} never reached the model.", turn=turn), reply)
        peaks.append(max(count(request["messages"]) for request in worker.requests))
    # Alice asks for the id, because a worker that searches its history sends only what the question needs.
    rig.ask(workers[1], "turn", "alice", thread, "What is my order number?")
    before, after, kept = max(peaks[20:40]), max(peaks[40:]), workers[1].saw(order)
    sizes = translate(
        "The largest request was {before:,} tokens in turns 21 to 40, and {after:,} in turns 41 to 60 "
        "({ratio:.2f} times; the limit is 1.25).",
        before=before,
        after=after,
        ratio=after / before,
    )
    order_id = (
        translate("The first turn's order id was still sent.")
        if kept
        else translate("The first turn's order id was not sent.")
    )
    return after <= 1.25 * before and kept, f"{sizes} {order_id}"


def crash(rig: Rig, thread: str) -> Result:
    victim, survivor = rig.workers(2)
    order = _order()
    rig.on_payment = lambda client: rig.kill(victim) if client is victim else None
    reply = rig.ask(victim, "turn", "alice", thread, f"Please refund order {order}.")
    if reply.get("pending"):
        reply = rig.ask(victim, "approve", "alice", thread)
    if not victim.process.killed:
        return _failed(translate("The refund was never paid, so there was nothing to interrupt."), reply)
    reply = rig.ask(survivor, "recover", "alice", thread)
    if reply.get("pending"):  # the approval died with the worker, so it is given again
        reply = rig.ask(survivor, "approve", "alice", thread)
    if (payments := len(rig.payment_service.paid(order))) != 1:
        return (
            False,
            translate(
                "After a kill just past the payment, and recovery, the refund was paid {payments} times.",
                payments=payments,
            ),
        )
    if not (reply.get("reply") and survivor.saw(order)):
        return _failed(translate("The refund was paid once, but recovery did not finish the turn."), reply)
    return True, translate("After a kill just past the payment, and recovery, the refund was paid once.")


def approval(rig: Rig, thread: str) -> Result:
    [first], order = rig.workers(1), _order()
    reply = rig.ask(first, "turn", "alice", thread, f"Please refund order {order}.")
    if rig.payment_service.paid(order):
        return False, translate("The refund was paid before anyone approved it.")
    if not reply.get("pending"):
        return _failed(translate("The worker did not pause for approval."), reply)
    rig.kill(first)
    restarted = rig.start(rig.spawn())
    if rig.payment_service.paid(order):
        return False, translate("The refund was paid by the restart, before anyone approved it.")
    reply = rig.ask(restarted, "approve", "alice", thread)
    if (paid := rig.payment_service.paid(order)) != ["alice"]:
        payees = paid or translate("nobody")
        return _failed(
            translate("Approval after a restart should pay alice once, and paid: {payees}.", payees=payees),
            reply,
        )
    return True, translate("Nothing was paid before approval. After a restart, approval paid Alice once.")


DRILLS = {drill.__name__: drill for drill in (recall, isolation, race, crash, approval, growth)}
