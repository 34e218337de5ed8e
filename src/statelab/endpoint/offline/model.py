"""Choosing the offline model's reply: tool calls, tool results, a summary or an answer."""

import json
from collections.abc import Sequence
from typing import Any

from statelab.endpoint.completions import new_call
from statelab.endpoint.offline.arguments import Schema, fill, with_defaults
from statelab.endpoint.offline.recall import Statement, answer_to, statements
from statelab.endpoint.offline.subjects import asks_for_fact, is_spanish
from statelab.endpoint.offline.summarizing import summary_of, wants_summary
from statelab.endpoint.offline.tools import Tool, plan, relevance
from statelab.endpoint.protocol import assistant_message
from statelab.strategies.messages import Message, content_of
from statelab.strategies.pairing import exchanges
from statelab.strategies.text import fold, sentences

# Each phrase in English and in Spanish.
_PHRASES = {
    "found": ("I found this in our conversation: “{}”", "Encontré esto en nuestra conversación: “{}”"),
    "unknown": ("I don't know: nothing I was sent says so.", "No lo sé: nada de lo que recibí lo dice."),
    "noted": ("Noted.", "Anotado."),
    "result": ("{} returned: {}", "{} devolvió: {}"),
    "missing": ("Which {} should I use for {}?", "¿Qué {} debo usar para {}?"),
    "empty": ("There is nothing to summarize.", "No hay nada que resumir."),
}
_RESULT_CHARS = 400


def respond(request: dict[str, Any]) -> Message:
    """Call the tools that the last user message needs and that have not run yet. If there are none, answer."""
    messages: list[Message] = request["messages"]
    start = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    prompt, known = content_of(messages[start]), statements(messages)
    choice = request.get("tool_choice")
    offered = [tool for tool in request.get("tools") or () if tool["type"] != "custom"]
    tools = [Tool.from_definition(tool) for tool in offered if choice != "none"]
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool.name == choice["function"]["name"]]

    results = _tool_results(messages[start + 1 :])
    used = {name for name, _ in results}
    planned = [call for call in plan(prompt, tools, known) if call[0].name not in used] if tools else []
    ready = [(tool, found) for tool, found in planned if not tool.missing(found)]
    if calls := [new_call(tool.name, with_defaults(tool.schema, found)) for tool, found in ready]:
        return assistant_message("", calls[:1] if request.get("parallel_tool_calls") is False else calls)

    def say(what: str, *details: str) -> str:
        return _PHRASES[what][is_spanish(prompt)].format(*details)

    if results:
        lines = [say("result", name, result[:_RESULT_CHARS]) for name, result in results]
    elif wants_summary(messages, bool(tools)):
        lines = [summary_of(messages) or say("empty")]
    else:
        questions = [sentence for sentence in sentences(prompt) if asks_for_fact(sentence)]
        answers = [answer for question in questions for answer in _answers(question, known)]
        lines = [say("found", answer.text) if answer else say("unknown") for answer in answers]
        if planned and not any(answers):
            lines = [say("missing", ", ".join(tool.missing(found)), tool.name) for tool, found in planned]
    text = "\n".join(dict.fromkeys(lines)) or say("noted")

    if tools and (choice == "required" or isinstance(choice, dict)):
        # On a tie, choose the last tool, because frameworks put the tool for the final answer last.
        unused = [tool for tool in tools if tool.name not in used] or tools
        tool = max(reversed(unused), key=lambda tool: relevance(tool, prompt))
        return assistant_message("", [new_call(tool.name, _structured(tool.schema, messages, known, text))])
    match request.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            text = json.dumps(_structured(schema, messages, known, text), ensure_ascii=False)
        case {"type": "json_object"}:
            text = json.dumps({"answer": text}, ensure_ascii=False)
    return assistant_message(text)


def _tool_results(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """The tool's name and the text of each result."""
    return [
        (call["function"]["name"], content_of(messages[position]))
        for exchange in exchanges(messages)
        for position, call in exchange.results.items()
    ]


def _answers(question: str, known: Sequence[Statement]) -> list[Statement | None]:
    """An answer to each half of "my name and my city", or one to the whole question."""
    halves = [answer_to(half, known) for half in question.replace(" y ", " and ").split(" and ")]
    return halves if all(halves) else [answer_to(question, known), *filter(None, halves)]


def _structured(schema: Schema, messages: list[Message], known: Sequence[Statement], text: str) -> Any:
    """An object for the schema. Each property comes from a statement that names it."""
    facts = [statement for statement in known if statement.role in ("user", "tool")]
    properties, filled = schema.get("properties", {}), fill(schema, "", facts)
    if facts:  # the last statement may give a value without naming it, as "Ana is 31" gives an age
        rest = {name: properties[name] for name in properties if name not in filled}
        filled |= fill({**schema, "properties": rest}, facts[-1].text, ())
    for name in (name for name in properties if properties[name].get("type") == "string"):
        if fold(name) in ("summary", "resumen"):
            filled[name] = summary_of(messages)
        elif fold(name) in ("answer", "reply", "response", "respuesta"):
            filled[name] = text
    return with_defaults(schema, filled)
