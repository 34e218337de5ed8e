"""Checkers and hints for lesson 14."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

import statelab
from statelab.course.kit import Wrong, expect, in_new_process, translate

HINTS = {
    "isolation-drill": [
        translate(
            "Give each user a secret of their own, on the same thread, and look for it in the other's prompt."
        ),
        translate(
            "In Agno the second user reads nothing, but the first then reads the second. Send a third turn."
        ),
    ],
    "hybrid-desk": [
        translate(
            'With no ticket, do as the route "one call" does. With one, do as "agent on a thread" does.'
        ),
        translate(
            "Build the thread id from both the user and the ticket, as the hardened workers do with json.dumps."
        ),
    ],
    "safe-points": [
        translate(
            "A failure repeats its own node from the top. What may come after a costly step in the same node?"
        ),
        translate(
            "No step may come after it. End a node after each costly step and nowhere else. Keep the last steps too."
        ),
    ],
}
Turn = Callable[[str, str, str], str]
_REPLIES = [f"reply {number}" for number in range(1, 101)]


class _Prompts(BaseCallbackHandler):
    def __init__(self) -> None:
        self.seen: list[str] = []

    def on_chat_model_start(self, serialized: Any, messages: Any, **_: Any) -> None:
        self.seen.append("\n".join(message.text for message in messages[0]))


def _watched_model() -> tuple[Any, list[str]]:
    model, prompts = statelab.chat_model(script=_REPLIES), _Prompts()
    model.callbacks = [prompts]
    return model, prompts.seen


def _langgraph(key: Callable[[str, str], str]) -> Turn:
    model, prompts = _watched_model()
    agent = create_agent(model, checkpointer=InMemorySaver())

    def turn(user: str, thread: str, text: str) -> str:
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": key(user, thread)}})
        return prompts[-1]

    return turn


def _agno(key: Callable[[str, str], str]) -> Turn:
    from agno.agent import Agent
    from agno.db.in_memory import InMemoryDb
    from agno.models.openai import OpenAIChat

    endpoint = statelab.endpoint(script=_REPLIES)
    model = OpenAIChat(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
    agent = Agent(model=model, db=InMemoryDb(), add_history_to_context=True, telemetry=False)

    def turn(user: str, thread: str, text: str) -> str:
        run = agent.run(text, user_id=user, session_id=key(user, thread))
        return "\n".join(str(message.content) for message in run.messages[:-1])

    return turn


def isolation_drill(answer: Any) -> str:
    ids = {
        translate("the thread alone"): lambda user, thread: thread,
        translate("the user and the thread"): lambda *both: json.dumps(both),
    }
    for framework, desk in [("LangGraph", _langgraph), ("Agno", _agno)]:
        for (name, key), leaky in zip(ids.items(), (True, False), strict=True):
            turn, log = desk(key), []

            def logged(user: str, thread: str, text: str, turn: Turn = turn, log: list[str] = log) -> str:
                prompt = turn(user, thread, text)
                log.append(
                    "\n  "
                    + translate(
                        "{user} on {thread}: {lines}", user=user, thread=thread, lines=prompt.splitlines()
                    )
                )
                return prompt

            verdict = answer(logged)
            expect(
                verdict,
                leaky,
                translate(
                    "{framework}, with {name} as its id. The prompts were:{prompts}\nYour verdict:",
                    framework=framework,
                    name=name,
                    prompts="".join(log),
                ),
            )
    return translate("Your drill caught both leaks, and reported none in the two safe desks.")


def hybrid_desk(answer: Any) -> str:
    (model, prompts), saver, policy = _watched_model(), InMemorySaver(), "Lamps have a two-year guarantee."

    def ask(user: str, ticket: str | None, text: str) -> str:
        before = len(prompts)
        reply = answer(model, saver, policy, user, ticket, text)
        expect(len(prompts) - before, 1, translate("Model calls for {text!r}:", text=text))
        expect(reply, _REPLIES[before], translate("What you returned for {text!r}:", text=text))
        if (copies := prompts[-1].count(policy)) > 1:
            raise Wrong(
                translate(
                    "The prompt for {text!r} held the policy {copies} times. A system message that you put in "
                    "`messages` is saved in the thread, so each turn adds a copy.",
                    text=text,
                    copies=copies,
                )
            )
        return prompts[-1]

    def holds(prompt: str, text: str, wanted: bool, whose: str) -> None:
        if (text in prompt) != wanted:
            problem = (
                translate("{whose} lacked {text!r}. It was: {lines}")
                if wanted
                else translate("{whose} held {text!r}. It was: {lines}")
            )
            raise Wrong(problem.format(whose=whose, text=text, lines=prompt.splitlines()))

    prompt = ask("mei", None, "Is my lamp covered?")
    for text in (policy, "Is my lamp covered?"):
        holds(prompt, text, True, translate("The prompt for a question with no ticket"))
    expect(len(list(saver.list(None))), 0, translate("Checkpoints saved for a question with no ticket:"))
    holds(ask("mei", "7", "My order is ORD-4410."), policy, True, translate("The prompt for a ticket"))
    holds(
        ask("mei", "7", "Where is it?"),
        "ORD-4410",
        True,
        translate("The prompt for the ticket's second turn"),
    )
    holds(
        ask("omar", "7", "Hello."),
        "ORD-4410",
        False,
        translate("The prompt for Omar's ticket of the same number"),
    )
    holds(ask("mei", "8", "Hello."), "ORD-4410", False, translate("The prompt for Mei's other ticket"))
    # Each pair runs together as one string, with the user first or with the ticket first.
    for one, other in [(("u1", "23"), ("u12", "3")), (("2u", "1"), ("u", "12"))]:
        ask(*one, "My order is ORD-4411.")
        whose = translate(
            "The users and tickets {one} and {other} share a thread: the second one's prompt",
            one=one,
            other=other,
        )
        holds(ask(*other, "Hello."), "ORD-4411", False, whose)
    if not list(saver.list(None)):
        raise Wrong(translate("The saver holds nothing, so another worker could not continue a ticket."))
    _check_other_process(answer)
    return translate(
        "Questions saved nothing, and each ticket remembered only its own turns, in any process."
    )


# The ids of the threads that a turn of Noor's ticket is saved in. It is text, so that another process can run it.
_THREADS_USED = """(lambda saver: [
    answer(__import__("statelab").chat_model(script=["Hello."]), saver, "Be brief.", "noor", "31", "Hello."),
    sorted({str(saved.config["configurable"]["thread_id"]) for saved in saver.list(None)}),
][1])(__import__("importlib").import_module("langgraph.checkpoint.memory").InMemorySaver())"""


def _check_other_process(answer: Any) -> None:
    there = in_new_process(answer)(_THREADS_USED)
    # Only this process sees another ticket first, so ids that come from a counter will differ.
    answer(_watched_model()[0], InMemorySaver(), "Be brief.", "noor", str(uuid4().int), "Hello.")
    if (here := eval(_THREADS_USED, {"answer": answer})) != there:
        raise Wrong(
            translate(
                "Two processes saved the same ticket in different threads: {here} and {there}. Build the id from "
                "the user and the ticket alone. Python's hash() of a string differs in each process, and so does "
                "anything that is random, counted, or remembered in a variable.",
                here=here,
                there=there,
            )
        )


def _repeats(nodes: list[list[str]], failing: str) -> list[str]:
    """The steps that finish twice when the graph fails once at that step, and is resumed."""
    done, faults = Counter[str](), [failing]

    def node(steps: list[str]) -> Callable[[Any], None]:
        def run(state: Any) -> None:
            for step in steps:
                if step in faults:
                    raise TimeoutError(faults.pop())
                done[step] += 1

        return run

    builder = StateGraph(MessagesState).add_sequence([(f"node {n}", node(s)) for n, s in enumerate(nodes)])
    graph, thread = (
        builder.set_entry_point("node 0").compile(InMemorySaver()),
        {"configurable": {"thread_id": "job"}},
    )
    with suppress(TimeoutError):
        graph.invoke({"messages": []}, thread, durability="sync")
    graph.invoke(None, thread, durability="sync")
    return [step for step, times in done.items() if times > 1]


def safe_points(answer: Any) -> str:
    jobs = [
        (["parse", "crawl", "tidy", "rank", "draft", "format"], {"crawl", "draft"}),
        (["transcribe", "translate", "check", "render"], {"transcribe", "translate", "render"}),
        (["parse", "tidy", "format"], set()),
    ]
    for steps, costly in jobs:
        nodes = [list(node) for node in answer(list(steps), set(costly))]
        expect(
            [step for node in nodes for step in node],
            steps,
            translate("The steps of {nodes}, in order:", nodes=nodes),
        )
        for failing in steps:
            if again := [step for step in _repeats(nodes, failing) if step in costly]:
                raise Wrong(
                    translate(
                        "With the nodes {nodes}, a failure in {failing!r} ran {step!r} twice.",
                        nodes=nodes,
                        failing=failing,
                        step=again[0],
                    )
                )
        fewest = len(costly - {steps[-1]}) + 1
        expect(
            len(nodes),
            fewest,
            translate("{nodes} is safe, but saves more often than it needs to. Nodes:", nodes=nodes),
        )
    return translate(
        "Each step was made to fail once. No costly step that had finished ran again, and no save was wasted."
    )
