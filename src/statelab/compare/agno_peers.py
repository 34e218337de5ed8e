"""What Agno's history and session summaries send, found by running its session and its summary manager."""

import json
from dataclasses import dataclass
from typing import Any

from agno.agent import Agent
from agno.models.message import Message as AgnoMessage
from agno.models.openai import OpenAIChat
from agno.models.response import ModelResponse
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession
from agno.session.summary import SessionSummaryManager

from statelab.endpoint import offline
from statelab.strategies.bookmarks import Bookmark, bookmark, find_bookmark
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.messages import Message, calls_of, content_of, text_of


def _session(history: History) -> tuple[AgentSession, int]:
    """An Agno session of the finished runs, and the position at which the current run starts.

    An Agno run is one call of Agent.run(), and is not a turn: it ends at every reply without tool calls, even if
    no user message follows. Each message has its position as its id.
    """
    runs: list[RunOutput] = history.cache.setdefault("agno", [])
    start = sum(len(run.messages or ()) for run in runs)
    has_input, replied = bool(runs), False
    for at in range(start, len(history)):
        message, following = history[at], history[at + 1]["role"] if at + 1 < len(history) else None
        has_input |= message["role"] == "user"
        replied |= has_input and message["role"] == "assistant"
        answered = message["role"] == "assistant" and not calls_of(message)
        if replied and (answered or following == "user"):
            messages = [_agno_message(history[position], position) for position in range(start, at + 1)]
            runs.append(RunOutput(run_id=str(start), messages=messages, status=RunStatus.completed))
            start, replied = at + 1, False
    return AgentSession(session_id="simulation", runs=list(runs)), start


def _agno_message(message: Message, position: int) -> AgnoMessage:
    text = None if message.get("content") is None else content_of(message)
    return AgnoMessage(id=str(position), role=message["role"], content=text)


def last_runs(runs: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    session, start = _session(history)
    earlier = [history[int(message.id)] for message in session.get_messages(last_n_runs=runs)]
    return [*earlier, *history[start:]], memo, 0


@dataclass
class _SummaryModel(OpenAIChat):
    """Passes the manager's request to our summarizer, and adds up the cost."""

    strategy_tools: Any = None
    dialogue: Any = None
    cost: int = 0

    def invoke(self, messages: list[AgnoMessage], *args: Any, **kwargs: Any) -> ModelResponse:
        request, tools = self._format_all_messages(messages), self.strategy_tools
        if tools.summarizer.function:
            text, self.cost = tools.summarize(self.dialogue, 0)
        else:
            if tools.summarizer.ask:
                reply = text = tools.summarizer.ask(request)
            else:
                options = self.get_request_params(kwargs["response_format"])
                reply = content_of(offline.respond({"messages": request, **options}))
                text = json.loads(reply)["summary"]
            self.cost = sum(map(tools.count, [*map(text_of, request), reply]))
            tools.spent[None, "written"] += tools.count(reply)
        return ModelResponse(content=json.dumps({"summary": text}))


def summary(runs: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    session, start = _session(history)
    model = _SummaryModel(strategy_tools=tools)
    if start and find_bookmark(history, memo) != Bookmark(start, unchanged=True):
        # Agno shows its summarizer no tool call and no result.
        dialogue = (m for m in history[:start] if m["role"] != "tool" and content_of(m))
        model.dialogue = [{"role": m["role"], "content": content_of(m)} for m in dialogue]
        SessionSummaryManager(model=model).create_session_summary(session)
        agent = Agent(model=model, add_session_summary_to_context=True, telemetry=False)
        system_message = agent.get_system_message(session)
        memo = {**bookmark(history, start), "summary": system_message and system_message.content}
    note = [{"role": "system", "content": memo["summary"]}] if start and memo["summary"] else []
    return [*note, *last_runs(runs, history, memo, tools)[0]], memo, model.cost
