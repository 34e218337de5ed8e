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

_CACHED = "Their answers are cached, so running this again goes on from here."
_NOT_CACHED = "A middleware's own calls are not cached. Raise max_calls, or give it statelab.chat_model()."
_ADDRESS_SETTING = re.compile(r"url|api_base|endpoint|host|region|location|deployment|project|api_version")


def ask_offline(messages: list[Message]) -> str:
    return content_of(offline.respond({"messages": messages}))


def _how_to_go_ahead(enough: int) -> str:
    return f"To go ahead, pass max_calls={enough} (on the command line, --max-calls {enough})."


def model_name(model: Any) -> str | None:
    inner = getattr(model, "bound", model)
    return next(
        (name for key in ("model_name", "model") if isinstance(name := getattr(inner, key, None), str)), None
    )


def _identity(model: Any) -> Any:
    """All that decides a model's answer besides the request: its class, its settings and its server."""
    if inner := getattr(model, "bound", None) or getattr(model, "runnable", None):  # bind(), with_fallbacks()
        fallbacks = [_identity(each) for each in getattr(model, "fallbacks", ())]
        return [_identity(inner), getattr(model, "kwargs", None), fallbacks]
    address = {
        name: str(value) for name, value in vars(model).items() if _ADDRESS_SETTING.search(name) and value
    }
    url = str(getattr(getattr(model, "root_client", None), "base_url", ""))
    key = getattr(getattr(model, "root_client", None), "api_key", "")
    # statelab's own endpoint has a new port in each process, so it is identified by the provider it forwards to.
    server = provider_behind(key) or [url, address]
    return [type(model).__name__, getattr(model, "_identifying_params", None) or repr(model), server]


class CallBudget:
    """Limits the uncached calls to real models to `max_calls`, and caches their answers."""

    def __init__(self, allowed: int, comparison_id: str, name: str) -> None:
        self._allowed, self._in_dry_run = allowed, False
        self._expected: set[str] = set()
        self.conversation: Conversation | None = None  # the one that the next calls are about
        self._comparison = {"comparison_id": comparison_id, "name": name}
        self._spent = 0
        self._answers: dict[str, str] | None = None
        self._keys: dict[int, str] = {}

    @property
    def in_use(self) -> bool:
        """Whether ask() has been given a real model."""
        return self._answers is not None

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Count the calls while the offline model answers them. If there are too many, raise before any is paid."""
        self._in_dry_run = True
        yield
        self._in_dry_run = False
        if (calls := len(self._expected)) > self._allowed:
            enough = calls + calls // 4  # a margin, since a real model's summaries have other lengths
            raise StatelabError(
                f"This would make about {calls:,} calls to the model, which may be paid.",
                _how_to_go_ahead(enough),
            )

    def room_for(self, model: Any, calls_each: int) -> int | None:
        """How many questions can be put to a model, after the summaries. The offline one has no limit."""
        if model_name(model) == OFFLINE_MODEL:
            return None
        if not (room := (self._allowed - len(self._expected) * 5 // 4) // calls_each) > 0:
            raise StatelabError(
                f"Each question takes {calls_each} calls.", _how_to_go_ahead(self._allowed + 20 * calls_each)
            )
        return room

    def spend(self, model: str | None, cached: bool = False) -> None:
        """Count a call that is about to be made, or raise if it would pass the limit."""
        if model == OFFLINE_MODEL:
            return
        if self._spent >= self._allowed:
            fix = _CACHED if cached else _NOT_CACHED
            raise StatelabError(f"Stopped after the {self._allowed} model calls that max_calls allows.", fix)
        self._spent += 1

    def _conversation_key(self) -> str:
        """The conversation's key. Its first use is recorded, so that deleting this comparison finds its answers."""
        assert self.conversation
        if id(self.conversation) not in self._keys:
            key = self._keys[id(self.conversation)] = conversation_key(self.conversation.messages)
            append(("answer_uses", {**self._comparison, "conversation": key, "used_at": now()}))
        return self._keys[id(self.conversation)]

    def ask(self, model: Any) -> Ask:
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
                self._expected.add(key)
                return ask_offline(messages)
            if key in answers:
                self._conversation_key()
                return answers[key]
            self.spend(None, cached=True)
            try:
                answer = asking(model)(messages)
            except Exception as error:
                raise StatelabError(f"The model call failed: {redactor.text(str(error))}") from None
            if answer.strip():
                answers[key] = answer
                redactor.plain(messages)  # to learn the secrets that the answer may repeat
                if redactor.text(answer) == answer:  # a redacted answer would give other figures next time
                    row = {"request": key, "answer": answer, "conversation": self._conversation_key()}
                    append(("answers", row))
            return answer

        return cached
