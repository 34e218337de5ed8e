"""Checkers and hints for lesson 12."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import jwt
from agno.agent import Agent
from agno.db.base import UserMemory
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from fastapi import FastAPI
from fastapi.testclient import TestClient

import statelab
from statelab.course.kit import Wrong, expect, translate

HINTS = {
    "relay-events": [
        translate(
            'Loop over the stream and look at event["event"]. '
            "Three names matter: RunContent, RunError and RunCompleted."
        ),
        translate(
            'Show event["content"] only for a RunContent that has some, inside the loop. Return at RunCompleted.'
        ),
    ],
    "customer-access": [
        translate(
            'Start from roles(). Return a dictionary such as {"authorization": ...}. Which decision is missing?'
        ),
        translate(
            "Three scopes are enough: one that names the desk, and two for memories. Scopes open routes; "
            "user_isolation chooses the rows."
        ),
    ],
    "fail-closed": [
        translate(
            "Define two functions in desk_hooks: one takes run_input, one run_output. "
            "Only one may run in the background."
        ),
        translate(
            "Agno continues after any exception but InputCheckError. Catch what is_safe raises, and raise that instead."
        ),
    ],
}


def _agent(name: str, script: list[Any], **options: Any) -> Agent:
    endpoint = statelab.endpoint(script=script)
    model = OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
    return Agent(id=name, model=model, telemetry=False, **options)


@contextmanager
def _shop(
    agents: list[Agent], replied: Callable[[], None] = lambda: None, **options: Any
) -> Iterator[tuple[TestClient, SqliteDb]]:
    """An AgentOS with a database of its own. `replied` is called at the moment that each response is complete."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        db, base = SqliteDb(db_file=str(Path(folder, "shop.db"))), FastAPI(telemetry={"tracing": False})
        app = AgentOS(
            **{**options, "agents": agents, "db": db, "base_app": base, "telemetry": False}
        ).get_app()

        async def watched(scope: Any, receive: Any, send: Any) -> None:
            async def sending(message: Any) -> None:
                await send(message)
                if message["type"] == "http.response.body" and not message.get("more_body"):
                    replied()

            await app(scope, receive, sending)

        with TestClient(watched, raise_server_exceptions=False) as client:
            yield client, db


@cache
def _streams() -> list[list[dict[str, Any]]]:
    """The events that AgentOS sends for a run with a tool call, and for a run that fails."""

    def track(parcel: str) -> str:
        """Track a parcel."""
        return f"{parcel} is in Leeds."

    # The first run uses up the script, so the second fails.
    script = [{"name": "track", "args": {"parcel": "P-7"}}, "Your parcel has reached Leeds."]
    with _shop([_agent("desk", script, tools=[track])]) as (client, _):
        responses = [client.post("/agents/desk/runs", data={"message": "Where is P-7?"}) for _ in range(2)]
    return [
        [json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:")]
        for response in responses
    ]


def relay_events(answer: Any) -> str:
    (good, failed), shown, read = _streams(), [], []

    def stream() -> Iterator[dict[str, Any]]:
        for event in good:
            read.append(event)
            yield deepcopy(event)

    def show(piece: str) -> None:
        if piece != "":
            shown.append((piece, len(read)))

    returned = answer(stream(), show)
    pieces = [
        (event["content"], number)
        for number, event in enumerate(good, 1)
        if event["event"] == "RunContent" and event.get("content")
    ]
    expect(
        [piece for piece, _ in shown],
        [piece for piece, _ in pieces],
        translate("What the customer was shown:"),
    )
    if shown != pieces:
        raise Wrong(
            translate("You read later events before you showed a piece. Show each piece as it arrives.")
        )
    expect(read[-1]["event"], "RunCompleted", translate("The last event that you read before returning:"))
    expect(returned, good[-1]["session_id"], translate("What you returned:"))
    try:
        answer(iter(deepcopy(failed)), lambda piece: None)
    except RuntimeError as error:
        expect(
            failed[-1]["content"] in str(error),
            True,
            translate("Your RuntimeError holds the RunError's content:"),
        )
        return translate(
            "{count} pieces were shown as they came, and a failure inside an HTTP 200 was noticed.",
            count=len(pieces),
        )
    raise Wrong(
        translate(
            "A run sent {events}, and you raised no RuntimeError.",
            events=[event["event"] for event in failed],
        )
    )


def customer_access(answer: Any) -> str:
    options = answer(key := secrets.token_hex(32))
    expect(type(options).__name__, "dict", translate("The type of what you returned:"))
    with _shop([_agent(name, ["Hello."] * 4) for name in ("desk", "payouts")], **options) as (client, db):
        for user in ("mei", "omar"):
            db.upsert_user_memory(UserMemory(memory_id=user, user_id=user, memory=f"{user}'s address"))

        def ask(user: str | None, method: str, path: str, **body: Any) -> Any:
            headers = {"Authorization": f"Bearer {jwt.encode({'sub': user}, key, 'HS256')}"} if user else {}
            return client.request(method, path, headers=headers, **body)

        def run(user: str | None, agent: str) -> int:
            form = {"message": "Hello.", "stream": False}
            return ask(user, "POST", f"/agents/{agent}/runs", data=form).status_code

        expect(run(None, "desk"), 401, translate("The status when a caller with no token runs the desk:"))
        expect(run("eve", "desk"), 403, translate("The status when Eve, who is no customer, runs the desk:"))
        for user in ("mei", "omar"):
            expect(run(user, "desk"), 200, translate("The status when {user} runs the desk:", user=user))
            expect(run(user, "payouts"), 403, translate("The status when {user} runs payouts:", user=user))
            listed = ask(user, "GET", "/memories")
            expect(listed.status_code, 200, translate("The status when {user} lists memories:", user=user))
            seen = sorted(memory["memory"] for memory in listed.json()["data"])
            expect(seen, [f"{user}'s address"], translate("The memories that {user} is shown:", user=user))
        written = ask("mei", "POST", "/memories", json={"user_id": "mei", "memory": "Owed a refund."})
        expect(written.status_code, 403, translate("The status when mei writes a memory:"))
        for owner in ("omar", "mei"):
            ask("mei", "DELETE", f"/memories/{owner}")
        left = sorted(memory.memory for memory in db.get_user_memories())
        expect(
            left,
            ["omar's address"],
            translate("What is left after mei tries to delete omar's memory and her own:"),
        )
    return translate(
        "Each customer could run the desk and manage their own memories, and nothing of the other's."
    )


def fail_closed(answer: Any) -> str:
    happened: list[str] = []

    def is_safe(text: str) -> bool:
        if text == "Is anyone there?":
            raise TimeoutError("The moderation service is down.")
        if text == "Hola.":
            raise ValueError("The moderation service's answer was not JSON.")
        return text != "My PIN is 4321."

    hooks = answer(is_safe, lambda text: happened.append(f"logged {text!r}"))
    expect(type(hooks).__name__, "dict", translate("The type of what you returned:"))
    agent = _agent("desk", [f"Reply {n}." for n in range(1, 6)], **hooks)
    with _shop([agent], lambda: happened.append("response sent")) as (client, _):

        def run(text: str) -> Any:
            return client.post("/agents/desk/runs", data={"message": text, "stream": False}).json()

        expect(run("Good morning.").get("content"), "Reply 1.", translate("The reply to a safe message:"))
        expect(
            happened,
            ["response sent", "logged 'Reply 1.'"],
            translate("What happened after the model replied, in order:"),
        )
        refused = {
            "My PIN is 4321.": translate("The run's status, for a message that is_safe rejects:"),
            "Is anyone there?": translate(
                "The run's status, for a message for which is_safe raises TimeoutError:"
            ),
            "Hola.": translate("The run's status, for a message for which is_safe raises ValueError:"),
        }
        for text, what in refused.items():
            expect(run(text).get("status"), "ERROR", what)
        # The script moves on at each call, so this shows whether a refused message got as far as the model.
        if run("Thank you.").get("content") != "Reply 2.":
            raise Wrong(
                translate("The runs were refused, but only after the model had been sent their messages.")
            )
    return translate(
        "Unsafe and unchecked messages never reached the model, and the log did not delay the reply."
    )
