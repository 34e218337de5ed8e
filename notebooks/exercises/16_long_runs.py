"""Checkers and hints for lesson 16."""

import json
from copy import deepcopy
from itertools import count
from typing import Any

import statelab
from statelab.course.kit import Wrong, expect, short, text_of, translate

HINTS = {
    "shared-start": [
        translate("Compare the two lists from their beginning, one pair of messages at a time, with ==."),
        translate(
            "Stop at the first pair that differs, or when either list ends. Equal messages after that do not count."
        ),
    ],
    "cut-pays-back": [
        translate("Write two totals for n calls. Without the cut, every call costs before * read."),
        translate(
            "With the cut, the first call costs after * write, and each of the other n - 1 costs after * read. "
            "Try n = 1, 2, 3 and so on, until that total is the smaller one."
        ),
    ],
    "clear-in-batches": [
        translate(
            "List the positions of the tool results. From their number alone, decide how many of the oldest to clear."
        ),
        translate(
            "All but the newest 3 may be cleared. Round that number down to a multiple of 10, so that it stays the "
            "same for many calls. Early in a run it is negative, and nothing should be cleared."
        ),
    ],
}

Message = dict[str, Any]
NEWEST, MOST_WHOLE, RESULTS_PER_CHANGE, CLEARED_UNDER = 3, 15, 8, 100


def _run(replies: int, calls_at_once: list[int], user_writes_at: int | None = None) -> list[Message]:
    """An agent reads files of uneven sizes. The replies take their numbers of calls from the list, in turn."""
    messages: list[Message] = [{"role": "user", "content": "Find the slow query. Do not change the schema."}]
    numbers = count(1)
    for reply in range(replies):
        files = [next(numbers) for _ in range(calls_at_once[reply % len(calls_at_once)])]
        calls = [
            {
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": "read_file", "arguments": json.dumps({"path": f"app/part_{n}.py"})},
            }
            for n in files
        ]
        messages.append({"role": "assistant", "content": f"Step {reply + 1}.", "tool_calls": calls})
        for n in files:
            lines = [f"rows_{line} = fetch(table_{n}, limit={line})" for line in range(6 + n * 7 % 11 * 5)]
            messages.append({"role": "tool", "tool_call_id": f"call_{n}", "content": "\n".join(lines)})
        if reply == user_writes_at:
            messages.append({"role": "assistant", "content": "Shall I read the reports too?"})
            messages.append({"role": "user", "content": "Yes, read them all."})
    return [*messages, {"role": "assistant", "content": "The slow query is in app/part_7.py."}]


def shared_start(answer: Any) -> str:
    run = _run(6, [1])
    cleared = [*run[:4], {**run[4], "content": "[cleared]"}, *run[5:11]]
    other_call, other_id = deepcopy(run[:7]), deepcopy(run[:7])
    other_call[3]["tool_calls"][0]["function"]["arguments"] = json.dumps({"path": "app/main.py"})
    other_id[2]["tool_call_id"] = "call_0"
    cases = [
        (translate("adds 2 messages to the previous 5"), run[:5], run[:7], 5),
        (translate("has its fifth message cleared, and the others as before"), run[:9], cleared, 4),
        (translate("keeps the task, and drops the 2 messages after it"), run[:9], [run[0], *run[3:11]], 1),
        (translate("has other arguments in the tool call of its fourth message"), run[:5], other_call, 3),
        (translate("has another tool_call_id in its third message"), run[:5], other_id, 2),
        (translate("drops the task"), run[:7], run[1:9], 0),
        (translate("is the same 7 messages again"), run[:7], run[:7], 7),
        (translate("is the first 3 of the previous 9 messages"), run[:9], run[:3], 3),
        (translate("is the first of the run"), [], run[:1], 0),
    ]
    for case, previous, request, wanted in cases:
        got = answer(deepcopy(previous), deepcopy(request))
        expect(got, wanted, translate("The number of cached messages when the request {case}:", case=case))
    return translate("One changed message loses the cache for every message after it.")


def cut_pays_back(answer: Any) -> str:
    deep, slight = (20_000, 3_000, 0.2, 2.5), (20_000, 19_300, 0.2, 2.5)
    others = [(9_000, 4_100, 0.5, 2.0), (50_000, 1_000, 0.3, 3.75), (7_000, 6_000, 2.0, 2.5)]
    found = {}
    for case in [deep, slight, *others, (30_000, 11_000, 0.125, 1.25)]:
        before, after, read, write = case
        found[case] = int(after * (write - read) / ((before - after) * read)) + 1
        told = translate("calls_to_repay{case}, counting the call that cuts:", case=case)
        expect(answer(*case), found[case], told)
    for case, tie in [((2_000, 1_000, 1, 3), 2), ((3_000, 1_000, 0.5, 1.5), 1)]:
        told = translate(
            "calls_to_repay{case}, where both totals are equal at call {tie}, and equal is not less:",
            case=case,
            tie=tie,
        )
        expect(answer(*case), tie + 1, told)
    return translate(
        "A cut from {before:,} tokens to {deep:,} pays for itself in {deep_calls} calls. "
        "A cut to {slight:,}, as trim makes, needs {slight_calls}, and trim cuts again long before that.",
        before=deep[0],
        deep=deep[1],
        deep_calls=found[deep],
        slight=slight[1],
        slight_calls=found[slight],
    )


def _check_request(request: list[Message], history: list[Message], when: str) -> None:
    if len(request) != len(history):
        raise Wrong(
            translate(
                "{when}, the history has {given} messages, and you sent {sent}. Send every message: "
                "a provider refuses a call without its result, so a cleared result must stay in its place.",
                when=when,
                given=len(history),
                sent=len(request),
            )
        )
    whole = []
    for number, (sent, given) in enumerate(zip(request, history, strict=True), 1):
        for key in ["role", "tool_call_id", "tool_calls", *(["content"] if given["role"] != "tool" else [])]:
            what = translate(
                "{when}, the {key!r} of message {number} must not change:", when=when, key=key, number=number
            )
            expect(sent.get(key), given.get(key), what)
        if given["role"] == "tool":
            whole.append(text_of(sent) == text_of(given))
            if not whole[-1] and (sent.get("content") is None or len(text_of(sent)) >= CLEARED_UNDER):
                raise Wrong(
                    translate(
                        "{when}, result {number} is neither whole nor a text of under {limit} characters: {found}",
                        when=when,
                        number=len(whole),
                        limit=CLEARED_UNDER,
                        found=short(repr(sent.get("content")), 60),
                    )
                )
    if not all(whole[-NEWEST:]):
        raise Wrong(
            translate(
                "{when}, you cleared one of the newest {newest} results. The model still needs those.",
                when=when,
                newest=NEWEST,
            )
        )
    if sum(whole) > MOST_WHOLE:
        raise Wrong(
            translate(
                "{when}, you sent {sent} whole results, and {most} are allowed.",
                when=when,
                sent=sum(whole),
                most=MOST_WHOLE,
            )
        )


def clear_in_batches(answer: Any) -> str:
    runs = [_run(60, [1]), _run(45, [1, 3, 1, 1, 2], user_writes_at=20)]
    for run in runs:
        memo, previous, changes = None, [], 0
        for call, at in enumerate((at for at, m in enumerate(run) if m["role"] == "assistant"), 1):
            request, memo = statelab.apply(answer, run[:at], memo)
            results = sum(message["role"] == "tool" for message in run[:at])
            when = translate("At model call {call} (results so far: {results})", call=call, results=results)
            _check_request(request, run[:at], when)
            changes, previous = changes + (request[: len(previous)] != previous), deepcopy(request)
        if changes > (allowed := results // RESULTS_PER_CHANGE):
            raise Wrong(
                translate(
                    "In a run with {results} results, {changes} of your requests changed an earlier message, and "
                    "{allowed} are allowed. Clear more results at a time, and keep each cleared text the same.",
                    results=results,
                    changes=changes,
                    allowed=allowed,
                )
            )
    full, mask, yours = statelab.compare(runs[-1], ["full", "mask:3", answer], name="clear-in-batches")[
        "bill"
    ]
    return translate(
        "In a run with {results} results, {changes} of your requests changed an earlier message. "
        "Your bill is ${yours:.2f}, against ${mask:.2f} for mask:3 and ${full:.2f} for full.",
        results=results,
        changes=changes,
        yours=yours,
        mask=mask,
        full=full,
    )
