"""Checkers and hints for lesson 06."""

from typing import Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately

import statelab
from statelab.course.kit import Wrong, expect, translatable, translate

HINTS = {
    "trim-whole-turns": [
        translate(
            'trim_messages with start_on="human" is right whenever it returns something. Only the empty case is new.'
        ),
        translate(
            'Find the index of the last message whose type is "human", and in that case return messages[index:].'
        ),
    ],
    "notes-outlive-summary": [
        translate(
            "It has the shape of the lesson's trim hook: call handler with an overridden request, and return that."
        ),
        translate(
            'request.state.get("notes", {}) also works with no notes. '
            'Join request.system_prompt and the lines with "\\n".'
        ),
    ],
    "desk-summarizer": [
        translate(
            "There are three requirements and three settings: trigger, trim_tokens_to_summarize and keep."
        ),
        translate(
            "Put the trigger a little under the limit, and keep a small number of tokens, so that each summary "
            "frees a lot of room. The log alone is more than the summarizer is shown by default."
        ),
    ],
}


class Requests(BaseCallbackHandler):
    """What the agent's model and the summarizer were sent."""

    def __init__(self) -> None:
        self.agent: list[list[BaseMessage]] = []
        self.summarizer: list[list[BaseMessage]] = []

    def on_chat_model_start(self, serialized: Any, messages: Any, *, metadata: Any = None, **_: Any) -> None:
        summary = (metadata or {}).get("lc_source") == "summarization"
        (self.summarizer if summary else self.agent).append(messages[0])


def _lookup(name: str, size: int) -> list[BaseMessage]:
    call = {"name": "lookup_order", "args": {}, "id": name}
    return [
        AIMessage("", tool_calls=[call], id=f"{name} call"),
        ToolMessage("item " * size, tool_call_id=name, id=f"{name} result"),
    ]


def trim_whole_turns(answer: Any) -> str:
    def said(turn: int) -> list[BaseMessage]:
        return [HumanMessage("And my order?", id=f"user {turn}"), AIMessage("Sent.", id=f"reply {turn}")]

    first, second = [said(1)[0], *_lookup("first", 80), said(1)[1]], said(2)
    current = [said(3)[0], *_lookup("large", 400), *_lookup("small", 5)]
    history, size = first + second + current, count_tokens_approximately
    gapped = [*said(0), *first, *current]
    cases = [
        (translate("The messages sent when everything fits:"), history, size(history) + 50, history),
        (
            translate("The messages sent when the budget ends inside the first turn:"),
            history,
            size(history[2:]) + 2,
            second + current,
        ),
        (
            translate("The messages sent when only the current turn fits:"),
            history,
            size(current) + 2,
            current,
        ),
        (translate("The messages sent when the current turn is over the budget:"), history, 100, current),
        (
            translate(
                "The messages sent when a large turn does not fit, and an older one would "
                "(skipping a turn leaves a gap in the chat):"
            ),
            gapped,
            size(said(0) + current) + 2,
            current,
        ),
    ]
    for case, given, budget, wanted in cases:

        @wrap_model_call
        def trim(
            request: Any, handler: Any, budget: int = budget, case: str = case, wanted: Any = wanted
        ) -> Any:
            chosen = answer(list(request.messages), budget)
            if not isinstance(chosen, list):
                kind = type(chosen).__name__
                raise Wrong(translate("whole_turns() must return a list of messages, not {kind}.", kind=kind))
            expect([m.id for m in chosen], [m.id for m in wanted], case)
            return handler(request.override(messages=chosen))

        create_agent(statelab.chat_model(script=["Sent."]), middleware=[trim]).invoke({"messages": given})
    return translate("Every request began with a user's message, and every tool result had its call.")


class Noted(AgentState):
    notes: NotRequired[dict[str, str]]


def _check_prompt(request: list[BaseMessage], prompt: str, notes: list[str], when: str) -> None:
    """The notes may come in any order, with a heading or bullets."""
    system = "\n".join(message.text for message in request if message.type == "system")

    def wrong(sentence: str, **values: str) -> Wrong:
        problem = translate(sentence, when=when, **values)
        return Wrong(translate("{problem} It was: {system!r}", problem=problem, system=system))

    if prompt and system.count(prompt) != 1:
        raise wrong(
            translatable("The system prompt {when} should hold the agent's own prompt, {prompt!r}, once."),
            prompt=prompt,
        )
    if system.lstrip().startswith("None"):
        raise wrong(
            translatable(
                "The system prompt {when} begins with the word None, which is what request.system_prompt was."
            )
        )
    after = system.partition(prompt)[2] if prompt else system
    for note in notes:
        if system.count(note) != 1 or note not in after:
            raise wrong(
                translatable(
                    "The system prompt {when} should hold {note!r} once, after the agent's own prompt."
                ),
                note=note,
            )
        line = next(line for line in system.splitlines() if note in line)
        if (prompt and after.lstrip(" ").startswith(note)) or sum(other in line for other in notes) > 1:
            raise wrong(
                translatable("The system prompt {when} should have {note!r} on a line of its own."), note=note
            )
    if stale := [value for value in ("7714", "B-52") if value in system and value not in "".join(notes)]:
        raise wrong(
            translatable("The system prompt {when} holds {value}, which is not in the notes of this state."),
            value=stale[0],
        )


def notes_outlive_summary(answer: Any) -> str:
    prompt, model = "You work at a bicycle shop.", statelab.chat_model(script=["Noted."] * 3)
    forgetful = SummarizationMiddleware(
        model, summarizer=lambda _: "They talked.", trigger=("messages", 3), keep=("messages", 1)
    )
    hook = answer if hasattr(answer, "wrap_model_call") else wrap_model_call(name="with_notes")(answer)
    agent = create_agent(model, system_prompt=prompt, state_schema=Noted, middleware=[forgetful, hook])
    turns: list[tuple[str, dict[str, Any], list[str]]] = [
        (translate("before the first note"), {}, []),
        (
            translate("after a summary"),
            {"notes": {"lock": "7714", "bike": "B-52"}},
            ["lock: 7714", "bike: B-52"],
        ),
        (translate("after a note was corrected"), {"notes": {"lock": "9020"}}, ["lock: 9020"]),
    ]
    state: dict[str, Any] = {"messages": []}
    for when, update, notes in turns:
        state = {**state, **update, "messages": [*state["messages"], HumanMessage("Go on.")]}
        state = agent.invoke(state, {"callbacks": [seen := Requests()]})
        expect(len(seen.agent), 1, translate("The number of model calls in the turn {when}:", when=when))
        _check_prompt(seen.agent[0], prompt, notes, when)
    bare = create_agent(statelab.chat_model(script=["Noted."]), state_schema=Noted, middleware=[hook])
    bare.invoke({"messages": "Go on.", "notes": {"lock": "7714"}}, {"callbacks": [seen := Requests()]})
    _check_prompt(seen.agent[0], "", ["lock: 7714"], translate("of an agent that was given none"))
    return translate("The summary kept nothing, and the model still saw every note.")


def desk_summarizer(answer: Any) -> str:
    turns, limit, most = 30, 8000, 6
    middleware = answer(statelab.chat_model(script=["They talked."] * turns))
    if not isinstance(middleware, SummarizationMiddleware):
        raise Wrong(
            translate("Return a SummarizationMiddleware, not {kind}.", kind=type(middleware).__name__)
        )
    replies = [f"[reply {turn}]" + " and" * 245 for turn in range(1, turns + 1)]
    agent = create_agent(statelab.chat_model(script=replies), middleware=[middleware])
    seen, messages, labels = Requests(), [], []
    for turn in range(1, turns + 1):
        text = f"[message {turn}]" + " log" * (5000 if turn == 28 else 245)
        labels += [f"[message {turn}]", f"[reply {turn}]"]
        messages = agent.invoke({"messages": [*messages, HumanMessage(text)]}, {"callbacks": [seen]})[
            "messages"
        ]
        if (size := count_tokens_approximately(seen.agent[-1])) > limit:
            raise Wrong(
                translate(
                    "The request of turn {turn} had {size:,} tokens, and the limit is {limit:,}. "
                    "Summaries so far: {summaries}.",
                    turn=turn,
                    size=size,
                    limit=limit,
                    summaries=len(seen.summarizer),
                )
            )
    known = "".join(message.text for request in [*seen.summarizer, messages] for message in request)
    if unread := [label.strip("[]") for label in labels if label not in known]:
        raise Wrong(
            translate(
                "{count} messages left state unread by the summarizer, starting with {first}.",
                count=len(unread),
                first=unread[0],
            )
        )
    if len(seen.summarizer) > most:
        raise Wrong(
            translate(
                "There were {count} summaries, and {most} are allowed. Each frees too little.",
                count=len(seen.summarizer),
                most=most,
            )
        )
    largest = max(map(count_tokens_approximately, seen.agent))
    return translate(
        "{count} summaries, nothing unread, and a largest request of {largest:,} tokens.",
        count=len(seen.summarizer),
        largest=largest,
    )
