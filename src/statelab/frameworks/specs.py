"""Turning "trim:2000", "file.py:function" or a function into a strategy."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from statelab.errors import StatelabError
from statelab.strategies import custom, windows
from statelab.strategies.history import Strategy

Spec = str | Callable[..., Any]

# The module and function of each strategy that takes a number, and what the number counts.
_NUMBERED = {
    "last": ("strategies.windows", "last", "messages"),
    "mask": ("strategies.windows", "mask", "results"),
    "trim": ("strategies.windows", "trim", "tokens"),
    "summary": ("strategies.rolling", "summary", "tokens"),
    "ledger": ("strategies.ledger", "ledger", "tokens"),
    "retrieve": ("strategies.retrieve", "retrieve", "tokens"),
    "langchain-trim": ("compare.langchain_peers", "trim", "tokens"),
    "langchain-summary": ("compare.langchain_peers", "summary", "tokens"),
    "langchain-clear": ("compare.langchain_peers", "clear", "tokens"),
    "agno-history": ("compare.agno_peers", "last_runs", "runs"),
    "agno-summary": ("compare.agno_peers", "summary", "runs"),
}
BUDGETED = [name for name, (*_, unit) in _NUMBERED.items() if unit == "tokens"]


def strategy(spec: Spec) -> Strategy:
    if callable(spec):
        return custom.from_function(spec)
    name, _, number = spec.strip().rpartition(":") if isinstance(spec, str) else ("", "", "")
    if name.endswith(".py"):
        return custom.from_file(spec.strip())
    if (name, number) == ("", "full"):
        return Strategy("full", windows.full)
    if name not in _NUMBERED:
        forms = ", ".join(f"{name}:{'T' if name in BUDGETED else 'N'}" for name in _NUMBERED)
        raise StatelabError(f"There is no strategy {spec!r}. Use full, {forms} or file.py:function.")
    module, function, unit = _NUMBERED[name]
    least = 0 if name == "mask" else 1
    if not number.isdecimal() or int(number) < least:
        raise StatelabError(
            f"Strategy {spec!r} needs a whole number of {unit}, {least} or more, after the colon."
        )
    choose = partial(getattr(import_module(f"statelab.{module}"), function), int(number))
    return Strategy(
        f"{name}:{number}", choose, int(number) if unit == "tokens" else None, function == "summary"
    )
