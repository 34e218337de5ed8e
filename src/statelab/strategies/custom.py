"""A user's own function as a strategy."""

import inspect
import json
import runpy
import traceback
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from .errors import StatelabError
from .history import Chosen, History, Memo, Strategy, Tools
from .messages import Edited, Message, Note, original_of, shape_problem


def from_file(spec: str) -> Strategy:
    """The strategy that "file.py:function" names."""
    path, _, name = spec.rpartition(":")
    if not Path(path).is_file():
        raise StatelabError(f"Strategy {spec!r}: the file {path} does not exist.")
    try:
        function = runpy.run_path(path).get(name)
    except Exception as error:
        raise StatelabError(f"Strategy {spec!r}: running {path} raised {_describe(error)}") from error
    if not callable(function):
        raise StatelabError(f"Strategy {spec!r}: {path} has no function called {name!r}.")
    return from_function(function, spec)


def from_function(function: Callable[..., Any], name: str | None = None) -> Strategy:
    """Its required parameters say which form it is: (history), (history, query) or (history, memo, tools)."""
    name = name or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    parameters = inspect.signature(function).parameters.values()
    required = sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
    )
    if required not in (1, 2, 3):
        raise StatelabError(
            f"Strategy {name} must take (history), (history, query) or (history, memo, tools)."
        )

    def choose(history: History, memo: Memo, tools: Tools) -> Chosen:
        copying = _CopyingHistory(history)
        try:
            given: Any = (
                (copying, deepcopy(memo), tools) if required == 3 else (copying[:], tools.query)[:required]
            )
            returned = function(*given)
            if inspect.isgenerator(returned):
                returned = list(returned)
        except (NotImplementedError, StatelabError):
            raise
        except Exception as error:
            raise StatelabError(
                f"Strategy {name}, given a history of {len(history)} messages, raised {_describe(error)}"
            ) from error
        match returned if required == 3 else (returned, memo, 0):
            case (list() | tuple() | History() as messages, dict() as new_memo, int() as cost):
                sent = [copying.checked(message, name) for message in messages]
                return sent, _as_json(new_memo, name), cost
        wanted = "(messages, memo, tokens spent)" if required == 3 else "a list of messages"
        raise StatelabError(f"Strategy {name} must return {wanted}, and returned {returned!r:.80}.")

    return Strategy(name, choose, summarizes=required == 3)


class _CopyingHistory(History):
    """A history that hands out copies, so that a function may change a message without affecting later calls."""

    def __init__(self, history: History) -> None:
        super().__init__(history.log, len(history), history.cache)
        self._copies: dict[int, tuple[Message, Message]] = {}  # (copy, original), by the copy's id()

    def __getitem__(self, where: Any) -> Any:
        found = super().__getitem__(where)
        return [self._copy(message) for message in found] if isinstance(found, list) else self._copy(found)

    def _copy(self, message: Message) -> Message:
        flat = "tool_calls" not in message and not isinstance(message.get("content"), list)
        copy = dict(message) if flat else deepcopy(dict(message))
        self._copies[id(copy)] = copy, message
        return copy

    def checked(self, message: Any, name: str) -> Message:
        """Check a message that the function returned. An unchanged copy is replaced by its original."""
        _, original = self._copies.get(id(original_of(message)), (None, None))
        if original is not None and original == message:
            return original
        if hasattr(message, "additional_kwargs"):
            from .langchain_messages import to_openai

            message = to_openai(message)
        if problem := shape_problem(message):
            raise StatelabError(f"Strategy {name} returned something that is not a message: {problem}.")
        if original is not None and original.keys() <= message.keys() and original["role"] == message["role"]:
            return Edited(original, **message)
        return message if isinstance(message, Note) else dict(message)


def _as_json(memo: Memo, name: str) -> Memo:
    """The memo as it would come back from a database."""
    try:
        return dict(json.loads(json.dumps(memo))) if memo else {}
    except (TypeError, ValueError) as error:
        raise StatelabError(f"Strategy {name} returned a memo that is not plain JSON: {error}.") from None


def _describe(error: Exception) -> str:
    """The error, and the line of the user's code that it came from."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = next((f for f in frames if "runpy" not in f.filename), None)
    where = f" (in {own.name}, line {own.lineno}: {own.line})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
