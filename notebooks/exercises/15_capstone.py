"""Checkers and hints for lesson 15. They import the aids inside functions, so that hints work without them."""

import json
import re
from typing import Any

import statelab
from statelab.course.kit import Wrong, count_tokens, text_of, translate

RUN = "my desk"
CEILING = 700

HINTS = {
    "private-desk": [
        translate(
            "Three methods are at fault: config, context and refund. What does context return for an approval?"
        ),
        translate(
            "Build the thread id from the user and the chat, so that no two pairs give the same one (lesson 09)."
        ),
        translate(
            "Return Caller(request['user'], self.shop.api_key) for every op, and read runtime.context in refund."
        ),
    ],
    "attentive-desk": [
        translate("Three methods are at fault: prompt, middleware and look_up."),
        translate(
            "A safer trim still loses Alice's number. Which of lesson 07's strategies can still send an old id?"
        ),
        translate(
            "Try statelab.middleware('ledger:500'), a prompt that never changes, and a look_up that keeps nothing."
        ),
    ],
    "mended-desk": [
        translate(
            "Two methods are at fault: handle and refund. Who else can see self.lock? What key does a second try send?"
        ),
        translate(
            "Around self.run(request), call self.saver.conn.execute("
            "'select pg_advisory_lock(hashtextextended(%s, 0))', "
            "[thread_id]), and pg_advisory_unlock in a `finally`."
        ),
        translate(
            "The thread id is in self.config(request). The key should name the order, and nothing else that can vary."
        ),
    ],
}

# For each drill, the methods that decide it.
_WHERE_TO_LOOK = {
    "recall": translate(
        "config, in exercise 1. Every process must make the same thread id, which hash() does not."
    ),
    "isolation": translate("config, in exercise 1."),
    "race": translate(
        "handle, in this exercise. Every process must see the lock, and give it the same number."
    ),
    "crash": translate(
        "refund, in this exercise. Every process must make the same key, which hash() does not."
    ),
    "approval": translate("config and context, in exercise 1."),
    "growth": translate(
        "middleware, in exercise 2. Requests must stop growing, and hold the order id when it is asked for."
    ),
}
_RUN_AGAIN = translate("After you change an earlier class, run the later classes' cells again.")


def private_desk(answer: Any) -> str:
    from aids.shipping import thread_id_in_a_new_process

    _attempted(answer)
    day = _check_owners(answer)
    request = {"op": "turn", "user": "noor", "thread": "t-5", "text": "Hello."}
    here = str(day.workers[0].config(request)["configurable"]["thread_id"])
    if (there := thread_id_in_a_new_process(answer, request)) != here:
        raise Wrong(
            translate(
                "Two processes give the same chat different thread ids: {here!r} and {there!r}. Build the id "
                "from the user and the chat alone. Python's hash() of a string differs in each process.",
                here=here,
                there=there,
            )
        )
    return translate(
        "Each chat stayed with its owner, the refund reached its customer, and no checkpoint holds the key."
    )


def attentive_desk(answer: Any) -> str:
    """Asks all that exercise 3 will ask of these methods, so that a pass here cannot cause a failure there."""
    from aids.shipping import drill_desk

    _attempted(answer)
    largest = max(map(count_tokens, _check_requests(answer)))
    _check_diagnosis(ignored="secret-in-checkpoint")  # that one belongs to exercise 1
    [growth] = drill_desk(answer, ["growth"]).itertuples()
    if not growth.passed:
        raise Wrong(
            translate(
                "The chat of 30 turns went well, but the growth drill failed. {evidence}",
                evidence=growth.evidence,
            )
        )
    return translate(
        "The order number lasted 30 turns, in requests of at most {largest} tokens. Every lookup was up "
        "to date, and the growth drill passed.",
        largest=largest,
    )


def mended_desk(answer: Any) -> str:
    from aids import complaints
    from aids.shipping import drill_desk

    _attempted(answer)
    _replay(
        answer,
        (complaints.lost_payment_reply, "omar", "t-7", "ORD-5107"),
        (complaints.asks_again, "omar", "t-8", "ORD-5108"),
        (complaints.approved_refund, "omar", "t-10", "ORD-5110"),
        (complaints.second_thought, "mei", "t-9", "ORD-5109"),
    )
    try:
        _check_owners(answer)
        _check_requests(answer)
    except Wrong as wrong:
        earlier = translate("That is from an earlier exercise, so fix it there.")
        raise Wrong(f"{wrong}\n\n{earlier} {_RUN_AGAIN}") from None
    _replay(answer, *complaints.MONDAY.values())
    findings = _check_diagnosis()
    results = drill_desk(answer)
    lines = [f"{row.drill:9} {translate(row.outcome)}. {row.evidence}" for row in results.itertuples()]
    if not results["passed"].all():
        failed = results.loc[~results["passed"], "drill"]
        advice = [
            translate("For {drill}, look at {place}", drill=drill, place=_WHERE_TO_LOOK[drill])
            for drill in failed
        ]
        opening = translate("The replay went well in one process. In separate processes:")
        raise Wrong("\n".join([opening, *lines, "", *advice, _RUN_AGAIN]))
    left = ", ".join(f"{f.code} ({f.severity})" for f in findings.drop_duplicates("code").itertuples())
    return "\n".join(
        [
            *lines,
            "",
            translate("Monday again: no complaint, and no error. Findings left: {left}.", left=left)
            if left
            else translate("Monday again: no complaint, and no error. Findings left: none."),
        ]
    )


def _attempted(answer: Any) -> None:
    if not (isinstance(answer, type) and hasattr(answer, "handle")):
        raise Wrong(translate("Give the check your subclass of Desk itself, without calling it."))
    own = {name for name in vars(answer) if not name.startswith("_")}
    if not own:
        raise NotImplementedError


def _replay(desk: type, *cases: Any) -> Any:
    from aids.complaints import act_out
    from psycopg.errors import LockNotAvailable

    try:
        day = act_out(desk, RUN, cases)
    except LockNotAvailable as error:
        raise Wrong(
            translate(
                "A worker waited for a lock that the other worker never released. Release it even if the turn raises."
            )
        ) from error
    if problems := [f"{user.title()}: {problem}" for user, problem in day.problems if problem]:
        raise Wrong("\n".join([*problems, translate('To see why: statelab.inspect("{run}")', run=RUN)]))
    return day


def _check_diagnosis(ignored: str = "") -> Any:
    findings = statelab.diagnose(RUN)
    errors = [f for f in findings.itertuples() if f.severity == "error" and f.code != ignored]
    if errors:
        lines = [f"{f.code}, {f.where}: {f.why}" for f in errors[:5]]
        raise Wrong("\n".join([translate('statelab.diagnose("{run}") still finds:', run=RUN), *lines]))
    return findings


def _check_owners(desk: type) -> Any:
    from aids import complaints

    day = _replay(
        desk,
        (complaints.same_chat, "mei", "t-1", "ORD-5101"),
        (complaints.approved_refund, "omar", "t-2", "ORD-5102"),
        (complaints.approved_refund, "omar", "t-3", "ORD-5103"),
    )
    if day.shop.api_key in json.dumps([day.metadata, day.requests], default=str):
        raise Wrong(translate("The shop's key is still saved with the checkpoints, or sent to the model."))
    pairs = [("omar", "1"), ("omar", "2")]
    pairs += [pair for mark in ["", *":/|-_., "] for pair in [(f"a{mark}b", "c"), ("a", f"b{mark}c")]]
    owners: dict[str, tuple[str, str]] = {}
    for user, chat in pairs:
        request = {"op": "turn", "user": user, "thread": chat, "text": "Hello."}
        thread_id = str(day.workers[0].config(request)["configurable"]["thread_id"])
        if (owner := owners.setdefault(thread_id, (user, chat))) != (user, chat):
            raise Wrong(
                translate(
                    "The user and chat {owner} share the thread {thread_id!r} with {other}.",
                    owner=owner,
                    thread_id=thread_id,
                    other=(user, chat),
                )
            )
    day = complaints.act_out(desk, RUN, [(complaints.lost_payment_reply, "mei", "t-4", "ORD-5104")])
    if set(paid := day.paid("ORD-5104")) != {"mei"}:
        raise Wrong(
            translate(
                "When Mei's refund was recovered after a failure, the payment service paid {paid}.", paid=paid
            )
        )
    return day


def _check_requests(desk: type) -> list[Any]:
    from aids import complaints

    day = _replay(
        desk,
        (complaints.long_chat, "mei", "t-4", "ORD-5104"),
        (complaints.after_a_lookup, "omar", "t-5", "ORD-5105"),
        (complaints.delivered_since, "noor", "t-6", "ORD-5106"),
        (complaints.recent_turns, "ravi", "t-11", "ORD-5111"),
    )
    if (largest := max(map(count_tokens, day.requests))) > CEILING:
        raise Wrong(
            translate(
                "The largest request was {largest} tokens, and the limit is {limit}.",
                largest=largest,
                limit=CEILING,
            )
        )
    openings = list(dict.fromkeys(text_of(r[0]) for r in day.requests if r[0]["role"] == "system"))
    if len(openings) > 1 or re.search(r"\d:\d\d", "".join(openings)):
        raise Wrong(
            "\n  ".join(
                [
                    translate("The system prompt changes from call to call, so no prefix is cached:"),
                    *openings[:2],
                ]
            )
        )
    return day.requests
