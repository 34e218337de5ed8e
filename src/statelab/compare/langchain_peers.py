"""What LangChain's own tools send, found by running them."""

from typing import Any

from langchain.agents.middleware import ClearToolUsesEdit, SummarizationMiddleware
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.runtime import Runtime

from statelab.compare.paid_calls import ask_offline
from statelab.strategies.bookmarks import bookmark, find_bookmark
from statelab.strategies.history import Chosen, History, Memo, Tools
from statelab.strategies.langchain_messages import from_openai, to_openai
from statelab.strategies.messages import Edited, Message, Note
from statelab.strategies.pairing import call_answered_at


def converted(history: History) -> list[AnyMessage]:
    """The history as LangChain's messages, each with its position as its id."""
    made = history.cache.setdefault("langchain", [])
    for at in range(len(made), len(history)):
        made.append(message := from_openai(history[at], str(at)))
        if message.type == "tool":  # an agent names a result after its tool, and LangChain counts the name
            message.name = call_answered_at(history, at)["name"] or None
    return list(made[: len(history)])


def trim(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    kept = trim_messages(converted(history), max_tokens=budget, token_counter=count_tokens_approximately)
    return history[len(history) - len(kept) :], memo, 0


def clear(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    """The edit that ContextEditingMiddleware applies, with the counter that it uses."""
    before = converted(history)
    ClearToolUsesEdit(trigger=budget).apply(after := list(before), count_tokens=count_tokens_approximately)
    pairs = zip(history, before, after, strict=True)
    sent = [message if new is old else Edited(message, content=new.content) for message, old, new in pairs]
    return sent, memo, 0


class _SummaryModel(SimpleChatModel):
    """Passes the middleware's summary request to our summarizer, and adds up the cost."""

    tools: Any
    cost: int = 0

    @property
    def _llm_type(self) -> str:
        return "statelab"

    def _call(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> str:
        text: str = (self.tools.summarizer.ask or ask_offline)([to_openai(message) for message in messages])
        self.cost += sum(self.tools.count(message.text) for message in messages) + self.tools.count(text)
        self.tools.spent[None, "written"] += self.tools.count(text)
        return text

    def with_retry(self, **kwargs: Any) -> Any:
        """Do not retry. The summarizer's own client does, and reaching max_calls must stop the comparison."""
        return self

    def by_function(self, messages: list[AnyMessage]) -> str:
        text, cost = self.tools.summarize([to_openai(message) for message in messages], 0)
        self.cost += cost
        return str(text)


def summary(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    found = find_bookmark(history, memo)
    upto = found.upto if found.unchanged else 0
    model = _SummaryModel(tools=tools)
    function = model.by_function if tools.summarizer.function else None
    middleware: Any = SummarizationMiddleware(model, trigger=("tokens", budget), summarizer=function)
    note: list[Message] = [Note(memo["summary"])] if upto else []
    state = [*(HumanMessage(m["content"], id="summary") for m in note), *converted(history)[upto:]]
    if update := middleware.before_model({"messages": state}, Runtime()):
        _, written, *kept = update["messages"]
        upto, note = len(history) - len(kept), [Note(written.text)]
        memo = {**bookmark(history, upto), "summary": written.text}
    return [*note, *history[upto:]], memo, model.cost
