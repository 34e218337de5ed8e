"""The offline model: a reply that is worked out from the request and from nothing else."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

from statelab.endpoint.offline.arguments import Schema, complete, fill
from statelab.endpoint.offline.meaning import asks, is_spanish
from statelab.endpoint.offline.recall import Statement, recall, statements
from statelab.endpoint.offline.summarizing import summary_of, wants_summary
from statelab.endpoint.offline.tools import Call, Tool, plan, relevance
from statelab.strategies.messages import Message, calls_of, content_of, tool_call
from statelab.strategies.text import fold, sentences

_SAYS = {
    "found": ("I found this in our conversation: “{}”", "Encontré esto en nuestra conversación: “{}”"),
    "unknown": ("I don't know: nothing I was sent says so.", "No lo sé: nada de lo que recibí lo dice."),
    "noted": ("Noted.", "Anotado."),
    "result": ("{} returned: {}", "{} devolvió: {}"),
    "missing": ("Which {} should I use for {}?", "¿Qué {} debo usar para {}?"),
    "empty": ("There is nothing to summarize.", "No hay nada que resumir."),
}
_RESULT_CHARS = 400


def new_call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A tool call with a fresh id. It is all digits so that it always counts as the same number of tokens."""
    return tool_call(f"call_{secrets.randbelow(10**21):021}", name, json.dumps(arguments, ensure_ascii=False))


def respond(request: dict[str, Any]) -> Message:
    """Call tools if the user asks for what they do; else report results, summarize, or answer."""
    messages: list[Message] = request["messages"]
    start = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    asked, since = content_of(messages[start]), messages[start + 1 :]
    known = statements(messages)
    choice = request.get("tool_choice")
    offered = [tool for tool in request.get("tools") or () if tool["type"] != "custom"]
    tools = [Tool.offered(tool) for tool in offered if choice != "none"]
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool.name == choice["function"]["name"]]

    called = {call["id"]: call["function"]["name"] for message in since for call in calls_of(message)}
    planned = [c for c in plan(asked, tools, known) if c[0].name not in called.values()] if tools else []
    calls = [(tool, complete(tool.schema, found)) for tool, found in planned if not tool.missing(found)]
    if calls and request.get("parallel_tool_calls") is False:
        calls = calls[:1]
    if calls:
        return _calling(calls)

    def say(what: str, *details: str) -> str:
        return _SAYS[what][is_spanish(asked)].format(*details)

    if results := [message for message in since if message["role"] == "tool"]:
        lines = [say("result", called[r["tool_call_id"]], content_of(r)[:_RESULT_CHARS]) for r in results]
    elif wants_summary(messages, bool(tools)):
        lines = [summary_of(messages) or say("empty")]
    else:
        questions = [sentence for sentence in sentences(asked) if asks(sentence)]
        answers = [answer for question in questions for answer in _answers(question, known)]
        lines = [say("found", answer.text) if answer else say("unknown") for answer in answers]
        if planned and not any(answers):
            lines = [say("missing", ", ".join(tool.missing(found)), tool.name) for tool, found in planned]
    text = "\n".join(dict.fromkeys(lines)) or say("noted")

    if tools and (choice == "required" or isinstance(choice, dict)):
        # Frameworks put the tool that takes the final answer last.
        unused = [tool for tool in tools if tool.name not in called.values()] or tools
        tool = max(reversed(unused), key=lambda tool: relevance(tool, asked))
        return _calling([(tool, _structured(tool.schema, messages, known, text))])
    match request.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            text = json.dumps(_structured(schema, messages, known, text), ensure_ascii=False)
        case {"type": "json_object"}:
            text = json.dumps({"answer": text}, ensure_ascii=False)
    return {"role": "assistant", "content": text}


def _answers(question: str, known: Sequence[Statement]) -> list[Statement | None]:
    """An answer to each half of "my name and my city", or one to the whole question."""
    halves = [recall(half, known) for half in question.replace(" y ", " and ").split(" and ")]
    return halves if all(halves) else [recall(question, known), *filter(None, halves)]


def _calling(calls: Sequence[Call]) -> Message:
    made = [new_call(tool.name, arguments) for tool, arguments in calls]
    return {"role": "assistant", "content": None, "tool_calls": made}


def _structured(schema: Schema, messages: list[Message], known: Sequence[Statement], text: str) -> Any:
    """The schema, filled from the statement that answers for each property."""
    said = [statement for statement in known if statement.role in ("user", "tool")]
    filled = fill(schema, "", said)
    if said:  # what no statement names may still be in the last one: "Ana is 31"
        rest = {name: wanted for name, wanted in schema.get("properties", {}).items() if name not in filled}
        filled |= fill({**schema, "properties": rest}, said[-1].text, ())
    for name, wanted in schema.get("properties", {}).items():
        if wanted.get("type") == "string" and fold(name) in ("summary", "resumen"):
            filled[name] = summary_of(messages)
        elif wanted.get("type") == "string" and fold(name) in ("answer", "reply", "response", "respuesta"):
            filled[name] = text
    return complete(schema, filled)
