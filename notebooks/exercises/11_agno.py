"""Checkers and hints for lesson 11."""

import json
from copy import deepcopy
from itertools import combinations
from string import punctuation
from typing import Any

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.schemas import UserMemory
from agno.models.openai import OpenAIChat
from agno.run import RunContext
from openai import NotFoundError, OpenAI

import statelab
from statelab.course.kit import Wrong, expect, expect_same_in_two_processes, translate

HINTS = {
    "two-run-desk": [
        translate(
            "Three things are needed: somewhere to store runs, a switch that sends them, and a number."
        ),
        translate(
            "With this model id, Agno chains responses. Of the two ways to stop that, one lets the provider keep them."
        ),
    ],
    "order-trail": [
        translate(
            "The caller is run_context.user_id, and the order book is run_context.dependencies['owners']."
        ),
        translate(
            "run_context.session_state.setdefault('seen', []) gives a list that is saved with the session."
        ),
    ],
    "agno-tenant-ids": [
        translate(
            "History is found by session_id, and memories by user_id. Which arguments must each of them depend on?"
        ),
        translate(
            "A memory should follow a customer from ticket to ticket, but not to another shop. Join with json.dumps."
        ),
    ],
}
RUN = "lesson 11: checker"


def _access(script: list[Any]) -> dict[str, str]:
    endpoint = statelab.endpoint(record=RUN, script=script, responses=True)
    return {"base_url": endpoint.base_url, "api_key": endpoint.api_key}


def _seen(*words: str) -> list[str]:
    """Which of the words the model saw in its latest call."""
    calls = statelab.requests(RUN).query("purpose != 'summary'")
    return [word for word in words if word in json.dumps(calls["messages"].iloc[-1])]


def two_run_desk(answer: Any) -> str:
    access, db, items = _access(["Noted."] * 20), InMemoryDb(), ["lamp", "chair", "kettle", "rug", "clock"]
    for item in items:
        agent = answer(access, db)
        expect(type(agent).__name__, "Agent", translate("What your function returned:"))
        expect(
            (type(agent.model).__name__, agent.model.id),
            ("OpenAIResponses", "gpt-5.2"),
            translate("The model:"),
        )
        if agent.telemetry:
            raise Wrong(
                translate("Pass telemetry=False, so that running your agent reports nothing to Agno.")
            )
        run = agent.run(f"I bought a {item}.", session_id="ticket", user_id="mei")
    expect(_seen(*items), items[2:], translate("The purchases that the model saw on the fifth turn:"))
    with OpenAI(**access) as client:
        try:
            client.responses.retrieve(run.messages[-1].provider_data["response_id"])
        except (NotFoundError, KeyError, TypeError):
            raise Wrong(
                translate("The window is right, but the provider did not keep the response.")
            ) from None
    return translate(
        "The model saw two earlier runs and the new message, and the provider kept its response."
    )


def order_trail(answer: Any) -> str:
    db, owners = InMemoryDb(), {"ORD-1": "mei", "ORD-2": "mei", "ORD-3": "omar"}
    # An unfinished answer must raise here: inside a run, Agno would hand the error to the model.
    answer(
        "ORD-1", RunContext("run", "trial", "mei", dependencies={"owners": dict(owners)}, session_state={})
    )

    def turn(user: str, session_id: str, order_id: str, what: str) -> tuple[Any, Any]:
        model = OpenAIChat(**_access([{"name": answer.__name__, "args": {"order_id": order_id}}, "Done."]))
        agent = Agent(id="desk", model=model, db=db, tools=[answer], telemetry=False)
        run = agent.run(
            "Look it up.", session_id=session_id, user_id=user, dependencies={"owners": dict(owners)}
        )
        # Agno keeps only an error's text, so raise it again to find its line.
        if run.tools[0].tool_call_error:
            state = deepcopy(agent.get_session_state(session_id))
            context = RunContext(
                "run", session_id, user, dependencies={"owners": owners}, session_state=state
            )
            try:
                answer(order_id, context)
            except Exception as error:
                raise Wrong(
                    translate(
                        "{what}. The tool raised {kind}: {error}",
                        what=what,
                        kind=type(error).__name__,
                        error=error,
                    )
                ) from error
        return run.tools[0].result, agent.get_session_state(session_id).get("seen", [])

    for user, session_id, order_id, wanted, what in [
        ("mei", "a", "ORD-1", ("found", ["ORD-1"]), translate("Mei looks up her order")),
        (
            "mei",
            "a",
            "ORD-2",
            ("found", ["ORD-1", "ORD-2"]),
            translate("She looks up another, on a new worker"),
        ),
        ("mei", "a", "ORD-1", ("found", ["ORD-1", "ORD-2"]), translate("She looks up the first again")),
        ("mei", "a", "ORD-3", ("not found", ["ORD-1", "ORD-2"]), translate("She asks for Omar's order")),
        ("omar", "b", "ORD-4", ("not found", []), translate("Omar asks for an order that does not exist")),
        ("omar", "b", "ORD-3", ("found", ["ORD-3"]), translate("Omar looks up his own")),
    ]:
        expect(
            turn(user, session_id, order_id, what),
            wanted,
            translate("{what}. The result, and the stored list:", what=what),
        )
    return translate("Six agent objects each ran one turn, and each session kept its own list.")


def agno_tenant_ids(answer: Any) -> str:
    db, model = InMemoryDb(), OpenAIChat(**_access(["Noted."] * 20))
    agent = Agent(
        model=model, db=db, add_history_to_context=True, add_memories_to_context=True, telemetry=False
    )

    def turn(asker: tuple[str, str, str], text: str) -> list[str]:
        agent.run(text, **answer(*asker))
        return _seen("her chat", "her memory", "their chat")

    mei = ("acme", "eu:mei", "7")
    ids = answer(*mei)
    kinds = {key: type(value).__name__ for key, value in ids.items()} if isinstance(ids, dict) else ids
    expect(
        kinds, {"session_id": "str", "user_id": "str"}, translate("The keys of your result, and their types:")
    )
    db.upsert_user_memory(UserMemory(memory="This is her memory.", user_id=ids["user_id"]))
    turn(mei, "This is her chat.")
    expect(
        turn(mei, "Hello."),
        ["her chat", "her memory"],
        translate("What the model saw when {mei} came back:", mei=mei),
    )
    expect(
        turn(("acme", "eu:mei", "8"), "Hello."), ["her memory"], translate("What it saw on her next ticket:")
    )
    for other in [("birch", "eu:mei", "7"), ("acme", "omar", "7"), ("acme:eu", "mei", "7")]:
        expect(
            turn(other, "This is their chat."),
            ["their chat"],
            translate("What it saw for {other}, who is not {mei}:", other=other, mei=mei),
        )
        if answer(*other)["session_id"] == ids["session_id"]:
            raise Wrong(
                translate(
                    "{other} and {mei} share a session, so one could write into the other's prompt.",
                    other=other,
                    mei=mei,
                )
            )
    for mark in ["", " ", *punctuation, *(2 * mark for mark in punctuation)]:
        askers = [(f"acme{mark}eu", "mei", "7"), ("acme", f"eu{mark}mei", "7"), ("acme", "eu", f"mei{mark}7")]
        for one, other in combinations(askers, 2):
            if shared := answer(*one).items() & answer(*other).items():
                key, value = min(shared)
                raise Wrong(
                    translate(
                        "{one} and {other} both get the {key} {value!r}. A name may hold any character.",
                        one=one,
                        other=other,
                        key=key,
                        value=value,
                    )
                )
    expect_same_in_two_processes(
        answer, [("cedar", f"noor{n}", str(n)) for n in range(20)], translate("the ids")
    )
    return translate("Her memory followed her to a new ticket, and nothing reached another customer or shop.")
