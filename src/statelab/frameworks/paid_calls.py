"""Calls to a model that may cost money: limited in number, and cached in the store."""

import hashlib
import json
import re
from typing import Any

from statelab import paths
from statelab.conversation.messages import Conversation, Message
from statelab.errors import StatelabError
from statelab.frameworks.summarizers import Ask, ask_offline, asking
from statelab.model.backends import OFFLINE_MODEL
from statelab.model.server import provider_behind
from statelab.store.answers import cached_answers, conversation_key
from statelab.store.secrets import Redactor
from statelab.store.writer import append, now

_ADDRESS = re.compile(r"url|api_base|endpoint|host|region|location|deployment|project|api_version")


def _identity(model: Any) -> Any:
    """All that decides a model's answer besides the request: its class, its settings and its server."""
    if inner := getattr(model, "bound", None) or getattr(model, "runnable", None):  # bind(), with_fallbacks()
        return [
            _identity(inner),
            getattr(model, "kwargs", None),
            [*map(_identity, getattr(model, "fallbacks", ()))],
        ]
    address = {name: str(value) for name, value in vars(model).items() if _ADDRESS.search(name) and value}
    url = str(getattr(getattr(model, "root_client", None), "base_url", ""))
    key = getattr(getattr(model, "root_client", None), "api_key", "")
    # statelab's own endpoint has a new port in each process, so it is known by where it forwards to.
    server = provider_behind(key) or [url, address]
    return [type(model).__name__, getattr(model, "_identifying_params", None) or repr(model), server]


class CallBudget:
    """Stops before more uncached calls than were allowed."""

    def __init__(self, allowed: int, comparison_id: str, name: str) -> None:
        self.allowed, self.rehearsing = allowed, False
        self.foreseen: set[str] = set()
        self.conversation: Conversation | None = None  # the one that the next calls are about
        self._comparison = {"comparison_id": comparison_id, "name": name}
        self._spent = 0
        self._answers: dict[str, str] | None = None
        self._keys: dict[int, str] = {}

    @property
    def in_use(self) -> bool:
        return self._answers is not None

    def _about(self) -> str:
        """The conversation's key. Its first use is noted, so that deleting this comparison finds its answers."""
        assert self.conversation
        if id(self.conversation) not in self._keys:
            key = self._keys[id(self.conversation)] = conversation_key(self.conversation.messages)
            append(("answer_uses", {**self._comparison, "conversation": key, "used_at": now()}))
        return self._keys[id(self.conversation)]

    def ask(self, model: Any) -> Ask:
        if not hasattr(model, "invoke"):
            raise StatelabError(f"Expected a LangChain chat model, not {model!r:.60}.")
        if getattr(model, "model_name", None) == OFFLINE_MODEL:
            return asking(model)
        if self._answers is None:
            self._answers = cached_answers(paths.home())
        answers, redactor = self._answers, Redactor()
        identity = redactor.plain(_identity(model))

        def cached(messages: list[Message]) -> str:
            key = hashlib.sha256(json.dumps([identity, messages]).encode()).hexdigest()
            if self.rehearsing and key not in answers:  # the offline model stands in, to count the calls
                self.foreseen.add(key)
                return ask_offline(messages)
            if self.rehearsing or key in answers:
                if not self.rehearsing:
                    self._about()
                return answers[key]
            if self._spent >= self.allowed:
                raise StatelabError(
                    f"Stopped after the {self.allowed} model calls that max_calls allows. Their answers are "
                    "cached, so running this again goes on from here."
                )
            self._spent += 1
            try:
                answer = asking(model)(messages)
            except Exception as error:
                raise StatelabError(f"The model call failed: {redactor.text(str(error))}") from None
            if answer.strip():
                answers[key] = answer
                redactor.plain(messages)  # to learn the secrets that the answer may repeat
                if redactor.text(answer) == answer:  # a redacted answer would give other figures next time
                    append(("answers", {"request": key, "answer": answer, "conversation": self._about()}))
            return answer

        return cached
