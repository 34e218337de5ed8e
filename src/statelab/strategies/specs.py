"""Turning "trim:2000", "mask:3+compact:8000", "file.py:function", a function or a list of them into a strategy."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from . import custom, windows
from .errors import StatelabError
from .history import Chosen, History, Log, Memo, Strategy, Tools

Spec = str | Callable[..., Any] | Strategy | Sequence[Any]


class Numbered(NamedTuple):
    """A strategy that takes a number. Its module is loaded on first use."""

    module: str
    function: str
    unit: str  # what the number counts
    least: int = 1


BUILT_IN = {
    "last": Numbered(".windows", "last", "messages"),
    "mask": Numbered(".windows", "mask", "results", least=0),
    "trim": Numbered(".windows", "trim", "tokens"),
    "summary": Numbered(".rolling", "summary", "tokens"),
    "ledger": Numbered(".ledger", "ledger", "tokens"),
    "retrieve": Numbered(".retrieve", "retrieve", "tokens"),
    "compact": Numbered(".compact", "compact", "tokens"),
    "offload": Numbered(".offload", "offload", "tokens in a result"),
}


def strategy(spec: Spec, known: Mapping[str, Numbered] = BUILT_IN) -> Strategy:
    if isinstance(spec, Strategy):
        return spec
    if callable(spec):
        return custom.from_function(spec)
    if isinstance(spec, list | tuple) and spec:
        return _pipeline([strategy(stage, known) for stage in spec])
    if isinstance(spec, str) and len(stages := _stages(spec)) > 1:
        return strategy(stages, known)
    name, _, number = spec.strip().rpartition(":") if isinstance(spec, str) else ("", "", "")
    if name.endswith(".py"):
        return custom.from_file(f"{name}:{number}")
    if (name, number) == ("", "full"):
        return Strategy("full", windows.full)
    if name not in known:
        forms = ", ".join(f"{name}:{'T' if 'tokens' in each.unit else 'N'}" for name, each in known.items())
        raise StatelabError(f"There is no strategy {spec!r}.", f"Use full, {forms} or file.py:function.")
    module, function, unit, least = known[name]
    if not number.isdecimal() or int(number) < least:
        raise StatelabError(
            f"Strategy {spec!r} needs a whole number of {unit}, {least} or more, after the colon."
        )
    return Strategy(
        f"{name}:{number}",
        partial(getattr(import_module(module, __package__), function), int(number)),
        budget=int(number) if unit == "tokens" else None,
        summarizes=function in ("summary", "compact"),
        offloads=int(number) if function == "offload" else None,
    )


def _stages(spec: str) -> list[str]:
    """Split at each "+" that follows a complete spec. Any other "+" is part of a file's path."""
    stages: list[str] = []
    for part in spec.split("+"):
        if stages and not re.search(r"^\s*full\s*$|:\w+\s*$", stages[-1]):
            stages[-1] += f"+{part}"
        else:
            stages.append(part)
    return stages


def _pipeline(stages: list[Strategy]) -> Strategy:
    """Each stage takes what the one before would send as its history, and has a memo of its own."""
    if len(stages) == 1:
        return stages[0]

    def choose(history: History, memo: Memo, tools: Tools) -> Chosen:
        memos: Memo = {}
        spent = 0
        for number, stage in enumerate(stages):
            sent, own, cost = stage.choose(history, memo.get(str(number), {}), tools)
            memos |= {str(number): own} if own else {}
            spent += cost
            # A later stage gets an empty cache, because its history may change anywhere between calls.
            history = History(Log(sent, tools.count), len(sent), {})
        return sent, memos, spent

    return Strategy(
        "+".join(stage.name for stage in stages),
        choose,
        budget=next((stage.budget for stage in reversed(stages) if stage.budget), None),
        summarizes=any(stage.summarizes for stage in stages),
        offloads=next((stage.offloads for stage in stages if stage.offloads), None),
    )
