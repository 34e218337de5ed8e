"""Codex's rollouts: ~/.codex/sessions/YEAR/MONTH/DAY/rollout-*.jsonl.

Messages are read from the `response_item` lines. The `event_msg` lines repeat them for the screen, and add the usage.
Older rollouts have a header and then bare items, and the oldest are one object with `session` and `items`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from statelab.conversation import Usage
from statelab.endpoint.items import CALLS, RESULTS, STEPS, message_of
from statelab.readers.blocks import result_text
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.readers.logs.entries import (
    Entry,
    entries_of,
    error_text,
    moment,
    object_in,
    opening,
    skipping,
    text_in,
    unique,
    with_messages,
)
from statelab.readers.logs.sessions import Compaction, Event, Input, Reply, add_session
from statelab.readers.usage import model_in, usage_in
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents, Run
from statelab.strategies.messages import Message, calls_of, content_of

# Codex gives the user's role to text of its own, such as <environment_context>.
_CODEXS_OWN = re.compile(r"\s*(<[a-z]+[_ ][a-z_ ]+>|# AGENTS\.md|Warning: apply_patch)")


def recognises(document: Any) -> bool:
    match document:
        case {"session": {"id": _}, "items": list()}:
            return True
        case [{"id": _, "timestamp": _, "instructions": _} as header, {"type": _}, *_] if (
            "type" not in header
        ):
            return True
    return any(
        ("record_type" in entry and entry["record_type"] == "state")
        or ("payload" in entry and entry.get("type") in ("session_meta", "response_item"))
        for entry in entries_of(opening(document))
    )


def read(document: Any, name: str) -> Run:
    builder = RunBuilder(name, Contents(), "codex")
    rollouts = [_Rollout(builder.skipped)]
    for kind, payload, time in _lines(document, builder.skipped):
        if kind == "session_meta" and rollouts[-1].is_other_session(payload):
            rollouts.append(_Rollout(builder.skipped))
        with skipping(builder.skipped):
            rollouts[-1].add(kind, payload, time)
    taken: Counter[str] = Counter()
    for rollout in rollouts:
        add_session(builder, unique(rollout.id or name, taken), rollout.finish())
    return with_messages(builder.run())


def _lines(document: Any, skipped: Counter[str]) -> Iterator[tuple[Any, Any, datetime | None]]:
    if isinstance(document, dict) and isinstance(document.get("items"), list):
        document = [document.get("session"), *document["items"]]
    for entry in entries_of(document, skipped):
        if "payload" in entry:
            yield entry.get("type"), entry["payload"], moment(entry.get("timestamp"))
        elif "type" in entry or "role" in entry:
            yield "response_item", entry, None
        elif "id" in entry:
            yield "session_meta", entry, None


class _Rollout:
    def __init__(self, skipped: Counter[str]) -> None:
        self.id: str | None = None
        self.events: list[Event] = []
        self._skipped = skipped
        self._prompt: list[Message] = []
        self._model: str | None = None
        self._open: Reply | None = None  # the reply that the model's next item is a part of
        self._latest: Reply | None = None  # of this turn
        self._waiting: dict[str, Reply] = {}  # by the id of each call that has no result yet
        self._early_usage: Usage | None = None
        self._counted: tuple[str, Any, Usage] | None = None

    def is_other_session(self, meta: Any) -> bool:
        """A fork's header is followed at once by its parent's. So only a header after a reply starts a session."""
        return text_in(object_in(meta), "id") != self.id and any(isinstance(e, Reply) for e in self.events)

    def add(self, kind: Any, payload: Entry, time: datetime | None) -> None:
        match kind, payload:
            case "session_meta", _ if not self.id:
                self.id, prompt = text_in(payload, "id"), payload.get("base_instructions")
                if text := text_in(
                    {"text": prompt} if isinstance(prompt, str) else object_in(prompt), "text"
                ):
                    self._prompt = [{"role": "system", "content": text}]
                    self.events.append(Input(self._prompt))
            case "turn_context", _:
                self._model = model_in(payload) or self._model
            case "response_item", _:
                self._add_item(payload, time)
            case "compacted", _:
                self._compact(payload, time)
            case "token_usage_record", {"usage": dict(counts)}:
                self._add_usage(kind, payload.get("response_id"), counts)
            case "event_msg", {"type": "token_count"}:
                info = payload.get("info") or payload
                self._add_usage(kind, info.get("total_token_usage"), info.get("last_token_usage") or info)
            case "event_msg", {"type": "error"}:
                self.events.append(Reply([], self._model, None, time, error_text(payload.get("message"))))
                self._open = self._latest = None
            case "event_msg", {"type": "turn_aborted"}:
                self._abort_calls()
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)}:
                while turns > 0 and len(self.events) > len(self._prompt):
                    undone = self.events.pop()
                    turns -= isinstance(undone, Input) and undone.starts_turn
                    self._skipped["message that was rolled back"] += len(getattr(undone, "messages", ()))
                self._open = self._latest = None

    def finish(self) -> list[Event]:
        if self.events and isinstance(self.events[-1], Input):
            self._abort_calls()
        return self.events

    def _messages(self, items: list[Any]) -> list[Message]:
        out = Builder()
        out.skipped = self._skipped
        for item in items:
            if item.get("type") in RESULTS and (result := message_of(_with_plain_output(item))):
                out.result(result_text(out, result["content"]), result["tool_call_id"])
            elif item.get("type") != "ghost_snapshot":  # a git commit for undoing, which is never sent
                read_messages(out, [item])
        return out.messages

    def _add_item(self, item: Entry, time: datetime | None) -> None:
        messages, kind = self._messages([item]), item.get("type")
        if item.get("role") == "assistant" or kind in CALLS or kind in STEPS:
            for message in messages:
                self._add_to_reply(message, time)
            return
        for message in messages:
            self._open = None
            if reply := self._waiting.pop(message.get("tool_call_id", ""), None):
                reply.messages.append(message)
                continue
            is_typed = message["role"] == "user" and not _CODEXS_OWN.match(content_of(message))
            self.events.append(Input([message], is_typed))
            self._latest = None if is_typed else self._latest

    def _add_to_reply(self, message: Message, time: datetime | None) -> None:
        if not self._latest:
            self._abort_calls()
        if not self._open:
            self._open = self._latest = Reply([message], self._model, self._early_usage, time)
            self._early_usage = None
            self.events.append(self._open)
        else:
            whole = self._open.messages[0]
            whole["content"] = "\n".join(filter(None, map(content_of, (whole, message)))) or None
            if calls_of(message):
                whole.setdefault("tool_calls", []).extend(calls_of(message))
        self._waiting |= {call["id"]: self._open for call in calls_of(message)}

    def _abort_calls(self) -> None:
        """If a turn stops before a call has its result, Codex sends this in its place."""
        for call_id, reply in self._waiting.items():
            reply.messages.append({"role": "tool", "tool_call_id": call_id, "content": "aborted"})
        self._waiting = {}

    def _add_usage(self, kind: str, mark: Any, counts: Entry) -> None:
        """Codex writes a count several times, and in two kinds of line. `mark` changes with each call."""
        usage = usage_in({"usage": {**counts, "cache_read_tokens": counts.get("cached_input_tokens")}})
        last = self._counted
        if not usage or (last and last[2] == usage and (last[0] != kind or last[1] == mark)):
            return
        self._counted, self._open = (kind, mark, usage), None
        if self._latest and not self._latest.usage:
            self._latest.usage = usage
        else:
            self._early_usage = usage  # some releases write the count before the reply

    def _compact(self, payload: Entry, time: datetime | None) -> None:
        text, items = payload.get("message") or "", payload.get("replacement_history")
        if not isinstance(text, str):
            raise TypeError("the summary is not text")
        if items is None:  # older releases do not write what they keep: it is all that the model was told
            kept = self._told_since_compaction()
        else:
            encrypted = [item for item in items if item.get("type") in ("compaction", "compaction_summary")]
            kept = self._prompt + self._messages([item for item in items if item not in encrypted])
            if encrypted:
                self._skipped["encrypted summary"] += 1
                text = text or "[A summary that the provider encrypted]"
        summary = next((each for each in kept if text and text in content_of(each)), None)
        if text and not summary:
            kept.append(summary := {"role": "user", "content": text})
        call = Reply([{"role": "assistant", "content": text}], self._model, self._early_usage, time)
        last = self._latest if self._latest and self.events[-1] is self._latest else None
        said = content_of(last.messages[0]).strip() if last else ""
        if last and said and text.strip().endswith(said):  # the summarizer's reply is logged like any other
            call = last
            self.events.pop()
        self.events.append(Compaction(kept, summary, call if summary else None))
        self._open = self._latest = self._early_usage = None

    def _told_since_compaction(self) -> list[Message]:
        told: list[Message] = []
        for event in reversed(self.events):
            if isinstance(event, Compaction):
                return [each for each in event.kept if each is not event.summary] + told[::-1]
            if isinstance(event, Input):
                told += [each for each in event.messages if each["role"] != "tool"]
        return told[::-1]


def _with_plain_output(item: Entry) -> Entry:
    """Older releases log a result inside an object, and send only its content."""
    match item:
        case {"output": {"content": str(text), "success": _}}:
            return {**item, "output": text}
    return item
