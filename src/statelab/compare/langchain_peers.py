"""What LangChain's own tools send, found by running them."""

from collections import Counter
from typing import Any

from langchain.agents.middleware import ClearToolUsesEdit, SummarizationMiddleware
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.runtime import Runtime

from statelab.compare.paid_calls import ask_offline
from statelab.strategies.bookmarks import bookmark, place_in
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.langchain_messages import from_openai, to_openai
from statelab.strategies.messages import Edited, Message, Note, calls_of


def converted(history: History) -> list[AnyMessage]:
    """The history as LangChain's messages, each with its position as its id."""
    made = history.cache.setdefault("langchain", [])
    for at in range(len(made), len(history)):
        made.append(message := from_openai(history[at], str(at)))
        if message.type == "tool":  # an agent names a result after its tool, and LangChain counts the name
            names = {
                call["id"]: call["function"]["name"] for call in calls_of(history[history.cut_before(at)])
            }
            message.name = names.get(message.tool_call_id)
    return list(made[: len(history)])


def trim(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    kept = trim_messages(converted(history), max_tokens=budget, token_counter=count_tokens_approximately)
    return history[len(history) - len(kept) :], memo, 0


def clear(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    """The edit that ContextEditingMiddleware applies, with the counter that it uses."""
    before = converted(history)
    ClearToolUsesEdit(trigger=budget).apply(after := list(before), count_tokens=count_tokens_approximately)
    pairs = zip(history, before, after, strict=True)
    return (
        [message if new is old else Edited(message, content=new.content) for message, old, new in pairs],
        memo,
        0,
    )


class _SummaryModel(SimpleChatModel):
    """Passes the middleware's summary request to our summarizer, and adds up the cost."""

    tools: Any
    summarizer: Any
    written: int = 0
    cost: int = 0

    @property
    def _llm_type(self) -> str:
        return "statelab"

    def _call(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> str:
        text: str = (self.summarizer.ask or ask_offline)([to_openai(message) for message in messages])
        self.cost += sum(self.tools.count(message.text) for message in messages) + self.tools.count(text)
        self.written += self.tools.count(text)
        return text

    def with_retry(self, **kwargs: Any) -> Any:
        """The summarizer's own client retries, and a refusal to spend must not be tried again."""
        return self

    def by_function(self, messages: list[AnyMessage]) -> str:
        text, cost = self.tools.summarize([to_openai(message) for message in messages], 0)
        self.cost += cost
        return str(text)


def summary(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    place = place_in(history, memo)
    upto = place.upto if place.unchanged else 0
    model = _SummaryModel(tools=tools, summarizer=history.cache["summarizer"])
    function = model.by_function if model.summarizer.function else None
    middleware: Any = SummarizationMiddleware(model, trigger=("tokens", budget), summarizer=function)
    note: list[Message] = [Note(memo["summary"])] if upto else []
    state = [*(HumanMessage(m["content"], id="summary") for m in note), *converted(history)[upto:]]
    if update := middleware.before_model({"messages": state}, Runtime()):
        _, written, *kept = update["messages"]
        upto, note = len(history) - len(kept), [Note(written.text)]
        memo = {**bookmark(history, upto), "summary": written.text}
    history.cache.get("spent", Counter())[None, "written"] += model.written
    return [*note, *history[upto:]], memo, model.cost
