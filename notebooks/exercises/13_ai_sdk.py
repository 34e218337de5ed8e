"""Checkers and hints for lesson 13. Each runs the answer under Node, with a program from the folder 13_ai_sdk."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import statelab
from statelab.course.kit import Wrong, expect, run_typescript, translate

HINTS = {
    "ts-next-history": [
        translate(
            'Make a new array of the history and { role: "user", content: text }, and pass it as `messages`.'
        ),
        translate("Await agent.generate. Return what you sent, followed by all of result.responseMessages."),
    ],
    "ts-save-on-end": [
        translate(
            "Start from fixed.ts. There, `result.stream` is your `reply`, and `messages` is your `chat`."
        ),
        translate(
            "onEnd: ({ messages, outcome }) => ... chooses between `messages` and the `chat` that you were given."
        ),
    ],
    "ts-forget-tool": [
        translate("As in remember: declare a contextSchema, and take ({ topic }, { context }) in execute."),
        translate(
            "notes.get(user) may be undefined, so add `?? []`. filter() makes a new list, which you must set()."
        ),
        translate(
            'Compare with toLowerCase() on both sides. Every string includes "", so return early for that.'
        ),
    ],
}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_EMPTY_BODY = re.compile(r"""\{\s*throw new Error\(["']Not attempted["']\);?\s*\}""")


def _seen(program: str, answer: Any, script: list[Any], **settings: str) -> Any:
    """What the program reports, having imported the answer and called a model that follows the script."""
    if not isinstance(answer, str):
        raise Wrong(translate("Pass the string that holds your TypeScript."))
    if _EMPTY_BODY.search(_COMMENT.sub("", answer)):
        raise NotImplementedError
    model = statelab.endpoint(script=script)
    with tempfile.TemporaryDirectory(prefix="statelab-") as scratch:
        folder = Path(scratch)
        for name in (program, "model.ts"):
            shutil.copyfile(Path(__file__).with_suffix("") / name, folder / name)
        (folder / "answer.ts").write_text(answer, encoding="utf-8")
        try:
            run_typescript(
                folder / program, {"BASE_URL": model.base_url, "API_KEY": model.api_key, **settings}, 30
            )
        except statelab.StatelabError as error:
            raise Wrong(str(error)) from None
        return json.loads((folder / "seen.json").read_bytes())


def ts_next_history(answer: Any) -> str:
    seen = _seen(
        "next_history.ts",
        answer,
        [{"name": "stock", "args": {}}, "We have seven.", "Two are on their way."],
        WRONG_TYPE=translate("nextHistory must return an array of messages."),
    )
    first = ["user: Any chairs?", "assistant: tool-call", "tool: tool-result", "assistant: We have seven."]
    asked = [*first, "user: Send two."]
    expect(seen["first"], first, translate("The history after a turn with a tool call:"))
    expect(seen.get("sent"), asked, translate("What the model was sent in the second turn:"))
    expect(
        seen["second"],
        [*asked, "assistant: Two are on their way."],
        translate("The history after the second turn:"),
    )
    expect(seen["firstAfterwards"], first, translate("The old array, after you were given it as `history`:"))
    return translate("The second turn saw all of the first, tool result included.")


def ts_save_on_end(answer: Any) -> str:
    seen = _seen(
        "save_on_end.ts", answer, ["Seven."] * 2, WRONG_TYPE=translate("respond must return a Response.")
    )
    asked = ["Hello.", "Hello, Mei.", "Any chairs?"]
    for case, when, wanted in [
        ("stays", translate("the browser stayed"), [*asked, "Seven."]),
        ("leaves", translate("the browser left"), [*asked, "Seven."]),
        ("fails", translate("the provider refused"), asked),
        ("stopped", translate("the server aborted the turn"), asked),
    ]:
        saves = seen[case]["saves"]
        expect(len(saves), 1, translate("Calls to save() when {when}:", when=when))
        texts = ["".join(part.get("text", "") for part in message["parts"]) for message in saves[0]]
        expect(texts, wanted, translate("The chat that was saved when {when}:", when=when))
    ids = [message["id"] for message in seen["stays"]["saves"][0]] + [seen["leaves"]["saves"][0][-1]["id"]]
    if "" in ids or len(set(ids)) < len(ids):
        raise Wrong(
            translate("Every message needs an id of its own. Over two turns, yours were {ids}.", ids=ids)
        )
    if "Seven" not in seen["stays"]["streamed"]:
        raise Wrong(
            translate("The chat was saved, but the Response did not stream the reply to the browser.")
        )
    return translate("Whole answers are saved, even if the browser leaves, and failed ones are not.")


def _described(failure: dict[str, Any]) -> str:
    """A tool's error, and the line of the answer that it came from, if Node named one."""
    return (
        translate("{error}\n  in line {number}: {line}", **failure)
        if failure.get("line")
        else str(failure["error"])
    )


def ts_forget_tool(answer: Any) -> str:
    mei, omar = ["Gate code 4471.", "Prefers email.", "The gate sticks."], ["Leave it by the gate."]
    notes = {"mei": mei, "omar": omar}
    cases = [
        ("mei", {"topic": "email"}, notes | {"mei": [mei[0], mei[2]]}),
        ("mei", {"topic": "GATE"}, notes | {"mei": [mei[1]]}),
        ("mei", {"topic": "gate", "user": "omar"}, notes | {"mei": [mei[1]]}),
        ("mei", {"topic": ""}, notes),
        ("mei", {"topic": "s."}, notes | {"mei": mei[:2]}),  # as a pattern, it would match a second note
        ("noor", {"topic": "gate"}, notes),
    ]
    script = [{"name": "forget", "args": given} for _, given, _ in cases]
    users = json.dumps([user for user, _, _ in cases])
    seen = _seen("forget_tool.ts", answer, script, USERS=users, NOTES=json.dumps(notes))
    for (user, given, wanted), after in zip(cases, seen, strict=True):
        call = f"forget({json.dumps(given)})"
        if after["errors"] and given["topic"]:  # an error is a fair way to refuse an empty topic
            raise Wrong(
                translate(
                    "When {user} was logged in and the model called {call}, the tool failed: {error}",
                    user=user,
                    call=call,
                    error=_described(after["errors"][0]),
                )
            )
        expect(
            after["notes"],
            wanted,
            translate(
                "When {user} was logged in and the model called {call}, the notes became:",
                user=user,
                call=call,
            ),
        )
    return translate("Only the logged-in user's notes were deleted, whatever the model asked for.")
