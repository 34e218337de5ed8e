"""What a recorder reports of one invocation: its model calls, states, tools, saves, gaps and ending."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from statelab.database.deltas import spans
from statelab.database.journal import Row
from statelab.database.secret_forms import PLACEHOLDER, is_harmless_name
from statelab.database.writer import new_id, now
from statelab.recording.run_writer import Item, RunWriter

# What a gap leaves unknown. With "sent", the calls were recorded, but not all that the model saw in them.
Missing = Literal["everything", "calls", "sent", "state", "stored", "tools", "store", "config"]


@dataclass(frozen=True)
class Stopwatch:
    started_at: str = field(default_factory=now)
    _start: float = field(default_factory=time.perf_counter)

    def reading(self) -> dict[str, Any]:
        return {
            "started_at": self.started_at,
            "duration_ms": round(1e3 * (time.perf_counter() - self._start), 3),
        }


@dataclass(frozen=True)
class Request:
    """A model call that has been sent."""

    messages: list[Item]
    options: dict[str, Any]
    model: str | None
    purpose: str = "agent"
    node: str | None = None
    watch: Stopwatch = field(default_factory=Stopwatch)
    api: str | None = None  # "chat" or "responses"
    held: Sequence[int] | None = None  # the places of the messages that the provider added, if that is known
    whole: bool = True  # False if the provider also added messages that the recorder never saw


class Invocation:
    """One call of an agent: a new input, a resume, or an update of its state."""

    def __init__(
        self,
        run: RunWriter,
        kind: str,
        thread_id: str | None = None,
        checkpointed: bool = False,
        config: Any = None,
        context: Any = None,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        """`saved` is the part of the config that the framework writes to its database. This never raises."""
        self.run, self.id, self.thread_id, self._watch = run, new_id(), thread_id, Stopwatch()
        self._gaps: set[Missing] = set()
        self.calls = 0
        self._opening = self._row(
            "invocations",
            run_id=run.id,
            kind=kind,
            checkpointed=checkpointed,
            pid=os.getpid(),
            started_at=self._watch.started_at,
        )
        with self.guard("config"):
            try:
                given = run.redactor.plain({"config": config, "context": context})
            finally:  # after the config, which may say that the id is a secret
                self._opening[1]["thread_id"] = run.thread_name(thread_id)
            self._opening[1].update(given, user_id=_user_in(given, run.user_field))
            self._opening[1]["saved_secrets"] = _secret_names(run, saved or {})
        with self.guard("config"):
            self._write()

    @contextmanager
    def guard(self, missing: Missing) -> Iterator[None]:
        """Recording must never break the agent, nor fail unseen. So a failure inside is stored as a gap."""
        try:
            yield
        except Exception as error:
            self.failed(missing, error)

    def failed(self, missing: Missing, error: Exception) -> None:
        self.run.warn(error)
        self.gap(missing, f"The recorder failed. {self.run.describe(error)}")

    def gap(self, missing: Missing, why: str) -> None:
        if missing not in self._gaps:
            self._gaps.add(missing)
            row = self._row("gaps", missing=missing, why=why, happened_at=now())
            self.run.write_eventually(self._opening, row)

    def _write(self, *rows: Row, **lists: Any) -> None:
        self.run.write(*rows, opening=self._opening, thread_id=self.thread_id, **lists)

    def _row(self, table: str, /, **columns: Any) -> Row:
        return table, {"invocation_id": self.id, **columns}

    def call(
        self,
        request: Request,
        reply: Item | None,
        usage: Sequence[int | None] = (),
        error: BaseException | None = None,
    ) -> None:
        """`usage` is the provider's own count of input, output and cached tokens."""
        run = self.run
        self.calls += 1
        parts = dict.fromkeys(("system", "summary", "dialogue", "tool"), 0)
        for item in request.messages:
            parts[item.kind] += item.tokens
        tokens, options = sum(parts.values()), run.options(request.options)
        row = self._row(
            "calls",
            call_id=new_id(),
            purpose=request.purpose,
            node=request.node,
            model=request.model and run.redactor.text(request.model),
            messages=len(request.messages),
            tokens=tokens,
            **{f"{kind}_tokens": n for kind, n in parts.items()},
            schema_tokens=options.tokens,
            reply_tokens=reply.tokens if reply else 0,
            **{
                f"provider_{kind}_tokens": n
                for kind, n in zip(("input", "output", "cached"), usage, strict=False)
            },
            error=run.describe(error),
            **request.watch.reading(),
            reply_id=reply and reply.id,
            options_id=options.id,
            api=request.api,
        )
        if request.held is not None:
            added = sum(request.messages[at].tokens for at in request.held)
            row[1].update(wire_tokens=tokens - added, held=spans(request.held))
        also = [options, reply] if reply else [options]
        self._write(row, items=request.messages, series=request.purpose, also=also)
        if not request.whole and error is None:
            self.gap(
                "sent", "The provider added an earlier part of the conversation that was never recorded."
            )

    def snapshot(self, step: int, next_node: str | None, messages: list[Item], fields: list[Item]) -> None:
        row = self._row(
            "snapshots",
            snapshot_id=new_id(),
            step=step,
            next_node=next_node,
            messages=len(messages),
            state_tokens=sum([item.tokens for item in messages]),
            field_tokens=sum(item.tokens for item in fields),
            taken_at=now(),
        )
        self._write(row, items=fields + messages, series="state")

    def tool_call(
        self,
        call_id: str | None,
        name: str,
        arguments: Any,
        watch: Stopwatch,
        result: Item | None,
        error: BaseException | None,
    ) -> None:
        row = self._row(
            "tool_calls",
            tool_call_id=call_id,
            name=name,
            arguments=self.run.redactor.plain(arguments),
            result_id=result and result.id,
            result_tokens=result and result.tokens,
            error=self.run.describe(error),
            **watch.reading(),
        )
        self._write(row, also=[result] if result else [])

    def tool_start(self, call_id: str | None, name: str, arguments: Any) -> None:
        """Written before the tool runs, so that it is known to have run even if the process dies inside it."""
        call = {"tool_call_id": call_id, "name": name, "arguments": self.run.redactor.plain(arguments)}
        self._write(self._row("tool_starts", **call, started_at=now()))

    def store_op(self, op: str, namespace: Sequence[str], key: str, value: Any) -> None:
        place = self.run.redactor.plain({"namespace": namespace, "key": str(key)})
        [plain] = self.run.redactor.plain({key: value}).values()  # the key may say that this is a secret
        item = self.run.item("field", 0, {"value": plain})
        self._write(self._row("store_ops", op=op, **place, value_id=item.id, happened_at=now()), also=[item])

    def save(self, kind: str, namespace: str, checkpoint_id: str, parent_id: str | None, size: int) -> None:
        place = {"namespace": namespace, "checkpoint_id": checkpoint_id, "parent_id": parent_id}
        self._write(self._row("saves", kind=kind, **place, bytes=size, saved_at=now()))

    def end(self, status: str, error: BaseException | None = None, waiting: Sequence[Any] = ()) -> None:
        """`waiting` is what an interrupted invocation asks of whoever resumes it. This never raises."""
        row = self._row("endings", status=status, duration_ms=self._watch.reading()["duration_ms"])
        with self.guard("config"):
            row[1].update(error=self.run.describe(error), waiting=self.run.redactor.plain(waiting) or None)
        try:
            self._write(row)
        except Exception as failure:
            self.run.warn(failure)
            self.run.write_eventually(self._opening, row)


def _secret_names(run: RunWriter, saved: Mapping[str, Any]) -> list[str]:
    texts = {k: v for k, v in saved.items() if not (isinstance(v, int | float) or is_harmless_name(k))}
    return [name for name, value in run.redactor.plain(texts).items() if PLACEHOLDER.search(str(value))]


def _user_in(given: dict[str, Any], field: str) -> str | None:
    """The field of the context, or else of `configurable`. Dots lead into nested values."""
    for value in (given["context"], (given["config"] or {}).get("configurable")):
        for name in field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None:
            return str(value)
    return None
