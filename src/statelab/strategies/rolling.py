"""A rolling summary of the older messages, and then the newest."""

from .history import History, Memo, Tools, reach, reaching
from .messages import Message, text_of
from .tokens import shorten
from .windows import Chosen, newest

HEADING = "Summary of the earlier conversation:\n"


def summary(budget: int, history: History, memo: Memo, tools: Tools) -> Chosen:
    """When the budget is passed, fold all but a third of it into a summary of at most another third.

    The last third is room to grow in, so that the requests in between share their beginning.
    """
    upto, cost = reach(history, memo), 0
    text = memo["summary"] if upto else ""
    room = budget // 3 - tools.count(HEADING)

    def note() -> list[Message]:
        return (
            [{"role": "user", "content": shorten(HEADING + text, budget // 3, tools.count)}] if text else []
        )

    def left() -> int:
        return budget - sum(tools.count(text_of(message)) for message in note())

    if history.tokens(upto) > left() and room > 0:
        cut = history.cut_before(history.cut_within(budget // 3))
        if cut > upto:
            earlier = [{"role": "user", "content": text}] if text else []
            text, cost = tools.summarize([*earlier, *history[upto:cut]], room)
            upto, memo = cut, {**reaching(history, cut), "summary": text}
    return [*note(), *newest(history, left(), tools.count, after=upto)], memo, cost
