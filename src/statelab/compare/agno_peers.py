"""What Agno's history and session summaries send, found by running its session and its summary manager."""

import json
from collections import Counter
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
from statelab.strategies.bookmarks import Place, bookmark, place_in
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.messages import Message, calls_of, content_of, text_of


def _session(history: History) -> tuple[AgentSession, int]:
    """The runs that have ended, cut as a playback cuts them, and where the current one starts.

    Each message has its position as its id.
    """
    runs: list[RunOutput] = history.cache.setdefault("agno", [])
    start = sum(len(run.messages or ()) for run in runs)
    asked, replied = bool(runs), False
    for at in range(start, len(history)):
        message, following = history[at], history[at + 1]["role"] if at + 1 < len(history) else None
        asked |= message["role"] == "user"
        replied |= asked and message["role"] == "assistant"
        answered = message["role"] == "assistant" and not calls_of(message)
        if replied and (answered or following == "user"):
            messages = [_converted(history[place], place) for place in range(start, at + 1)]
            runs.append(RunOutput(run_id=str(start), messages=messages, status=RunStatus.completed))
            start, replied = at + 1, False
    return AgentSession(session_id="replay", runs=list(runs)), start


def _converted(message: Message, place: int) -> AgnoMessage:
    text = None if message.get("content") is None else content_of(message)
    return AgnoMessage(id=str(place), role=message["role"], content=text)


def last_runs(runs: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    session, start = _session(history)
    earlier = [history[int(message.id)] for message in session.get_messages(last_n_runs=runs)]
    return [*earlier, *history[start:]], memo, 0


@dataclass
class _SummaryModel(OpenAIChat):
    """Passes the manager's request to our summarizer, and adds up the cost."""

    given: Any = None
    summarizer: Any = None
    said: Any = None
    written: int = 0
    cost: int = 0

    def invoke(self, messages: list[AgnoMessage], *args: Any, **kwargs: Any) -> ModelResponse:
        request, summarize = self._format_all_messages(messages), self.summarizer
        if summarize.function:
            text, self.cost = self.given.summarize(self.said, 0)
        else:
            if summarize.ask:
                reply = text = summarize.ask(request)
            else:
                options = self.get_request_params(kwargs["response_format"])
                reply = content_of(offline.respond({"messages": request, **options}))
                text = json.loads(reply)["summary"]
            self.cost = sum(map(self.given.count, [*map(text_of, request), reply]))
            self.written = self.given.count(reply)
        return ModelResponse(content=json.dumps({"summary": text}))


def summary(runs: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    session, start = _session(history)
    model = _SummaryModel(given=tools, summarizer=history.cache["summarizer"])
    if start and place_in(history, memo) != Place(start, unchanged=True):
        # Agno shows its summarizer no tool call and no result.
        spoken = (m for m in history[:start] if m["role"] != "tool" and content_of(m))
        model.said = [{"role": m["role"], "content": content_of(m)} for m in spoken]
        SessionSummaryManager(model=model).create_session_summary(session)
        agent = Agent(model=model, add_session_summary_to_context=True, telemetry=False)
        told = agent.get_system_message(session)
        memo = {**bookmark(history, start), "summary": told and told.content}
    note = [{"role": "system", "content": memo["summary"]}] if start and memo["summary"] else []
    history.cache.get("spent", Counter())[None, "written"] += model.written
    return [*note, *last_runs(runs, history, memo, tools)[0]], memo, model.cost
