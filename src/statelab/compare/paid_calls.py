"""Calls to a model that may cost money: limited in number, and cached in the database."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from statelab import paths
from statelab.conversation import Conversation
from statelab.database.answers import cached_answers, conversation_key
from statelab.database.secrets import Redactor
from statelab.database.writer import append, now
from statelab.endpoint import offline
from statelab.endpoint.backends import OFFLINE_MODEL
from statelab.endpoint.server import provider_behind
from statelab.errors import StatelabError
from statelab.strategies.messages import Message, content_of
from statelab.strategies.summarizers import Ask, asking

_CACHED = "The answers so far are cached. Run it again to continue; you will not pay for them twice."
_NOT_CACHED = (
    "A middleware's own calls are not cached. Raise max_calls, or build the middleware with "
    "statelab.chat_model(), which is offline and free by default."
)
_SUGGESTED_QUESTIONS = 20
_ADDRESS_SETTING = re.compile(r"url|api_base|endpoint|host|region|location|deployment|project|api_version")


def ask_offline(messages: list[Message]) -> str:
    return content_of(offline.respond({"messages": messages}))


def _how_to_allow(enough: int) -> str:
    return f"To allow the calls, pass max_calls={enough} (on the command line, --max-calls {enough})."


def _with_margin(calls: int) -> int:
    """A quarter more, because a real model's summaries may be longer, and so be written more often."""
    return calls + calls // 4


def model_name(model: Any) -> str | None:
    inner = getattr(model, "bound", model)
    return next(
        (name for key in ("model_name", "model") if isinstance(name := getattr(inner, key, None), str)), None
    )


def _identity(model: Any) -> Any:
    """The model's part of the cache key: its class, its settings and its server."""
    if inner := getattr(model, "bound", None) or getattr(model, "runnable", None):  # a LangChain wrapper
        fallbacks = [_identity(each) for each in getattr(model, "fallbacks", ())]
        return [_identity(inner), getattr(model, "kwargs", None), fallbacks]
    address = {
        name: str(value) for name, value in vars(model).items() if _ADDRESS_SETTING.search(name) and value
    }
    url = str(getattr(getattr(model, "root_client", None), "base_url", ""))
    api_key = getattr(getattr(model, "root_client", None), "api_key", "")
    # statelab's own endpoint has a new port in each process, so use the provider that it forwards to.
    # Each such endpoint has an API key of its own, by which it is found.
    server = provider_behind(api_key) or [url, address]
    return [type(model).__name__, getattr(model, "_identifying_params", None) or repr(model), server]


class CallBudget:
    """Limits the uncached calls to real models to `max_calls`, and caches their answers."""

    def __init__(self, allowed: int, comparison_id: str, name: str) -> None:
        self._allowed, self._in_dry_run = allowed, False
        self._calls_in_dry_run: set[str] = set()
        self.conversation: Conversation | None = None  # the one that the next calls are about
        self._comparison = {"comparison_id": comparison_id, "name": name}
        self._spent = 0
        self._answers: dict[str, str] | None = None
        self._conversation_keys: dict[int, str] = {}

    @property
    def in_use(self) -> bool:
        """Whether asker() has been given a real model."""
        return self._answers is not None

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Count the calls while the offline model answers them. If there are too many, raise before paying."""
        self._in_dry_run = True
        yield
        self._in_dry_run = False
        if (calls := len(self._calls_in_dry_run)) > self._allowed:
            enough = _with_margin(calls)
            raise StatelabError(
                f"This would make about {calls:,} calls to the model, and they may cost money.",
                _how_to_allow(enough),
            )

    def max_questions(self, model: Any, calls_per_question: int) -> int | None:
        """How many questions fit in the calls left after summarizing. None (no limit) for the offline model."""
        if model_name(model) == OFFLINE_MODEL:
            return None
        if (
            not (room := (self._allowed - _with_margin(len(self._calls_in_dry_run))) // calls_per_question)
            > 0
        ):
            raise StatelabError(
                f"max_calls leaves too few calls for the judge. Each question takes {calls_per_question} calls.",
                _how_to_allow(self._allowed + _SUGGESTED_QUESTIONS * calls_per_question),
            )
        return room

    def spend(self, model: str | None, will_be_cached: bool = False) -> None:
        """Count a call that is about to be made, or raise if it would exceed the limit."""
        if model == OFFLINE_MODEL:
            return
        if self._spent >= self._allowed:
            fix = _CACHED if will_be_cached else _NOT_CACHED
            raise StatelabError(f"Stopped after the {self._allowed} model calls that max_calls allows.", fix)
        self._spent += 1

    def _conversation_key(self) -> str:
        """The conversation's key. Its use is recorded too, so that delete() can find the cached answers."""
        assert self.conversation
        if id(self.conversation) not in self._conversation_keys:
            key = self._conversation_keys[id(self.conversation)] = conversation_key(
                self.conversation.messages
            )
            append(("answer_uses", {**self._comparison, "conversation": key, "used_at": now()}))
        return self._conversation_keys[id(self.conversation)]

    def asker(self, model: Any) -> Ask:
        """A function that calls the model, within the limit and through the cache."""
        if not hasattr(model, "invoke"):
            raise StatelabError(f"Expected a LangChain chat model, not {model!r:.60}.")
        if model_name(model) == OFFLINE_MODEL:
            return asking(model)
        if self._answers is None:
            self._answers = cached_answers(paths.home())
        answers, redactor = self._answers, Redactor()
        identity = redactor.plain(_identity(model))

        def cached(messages: list[Message]) -> str:
            key = hashlib.sha256(json.dumps([identity, messages]).encode()).hexdigest()
            if self._in_dry_run:
                if key in answers:
                    return answers[key]
                self._calls_in_dry_run.add(key)
                return ask_offline(messages)
            if key in answers:
                self._conversation_key()  # to record the use
                return answers[key]
            self.spend(None, will_be_cached=True)
            try:
                answer = asking(model)(messages)
            except Exception as error:
                raise StatelabError(f"The model call failed: {redactor.text(str(error))}") from None
            if answer.strip():
                answers[key] = answer
                redactor.plain(
                    messages
                )  # the redactor remembers the request's secrets, to find them in the answer
                # An answer with a secret is not cached, because a redacted copy would change the next scores.
                if redactor.text(answer) == answer:
                    row = {"request": key, "answer": answer, "conversation": self._conversation_key()}
                    append(("answers", row))
            return answer

        return cached
