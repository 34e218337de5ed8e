"""Writing the rows of one invocation: its model calls, states, tool calls, saves, gaps and ending."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from statelab.database.deltas import spans
from statelab.database.journal import Row
from statelab.database.secret_forms import PLACEHOLDER, is_harmless_name
from statelab.database.writer import new_id, now
from statelab.recording.calls import PendingCall, Stopwatch
from statelab.recording.run_writer import RunWriter, StoredItem

# What a gap leaves unknown. With "sent", the calls were recorded, but not all that the model saw in them.
Missing = Literal["everything", "calls", "sent", "state", "stored", "tools", "store", "config"]


class InvocationWriter:
    """An invocation is one call of an agent: a new input, a resume, or an update of its state."""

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
        self.run, self.id, self.thread_id, self._stopwatch = run, new_id(), thread_id, Stopwatch()
        self._gaps: set[Missing] = set()
        self.calls = 0
        self._own_row = self._row("invocations", run_id=run.id, kind=kind, checkpointed=checkpointed)
        columns = self._own_row[1]
        columns.update(pid=os.getpid(), started_at=self._stopwatch.started_at)
        with self.guard("config"):
            try:
                given = run.redactor.plain({"config": config, "context": context})
            finally:  # after the config, which may show that the id is a secret
                columns["thread_id"] = run.redacted_thread_id(thread_id)
            columns.update(given, user_id=_user_in(given, run.user_field))
            columns["saved_secrets"] = _secret_names(run, saved or {})
        with self.guard("config"):
            self._write()

    @contextmanager
    def guard(self, missing: Missing) -> Iterator[None]:
        """Record an error in the block as a gap. Recording must never break the agent, or fail silently."""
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
            self.run.write_eventually(self._own_row, row)

    def _write(self, *rows: Row, **items: Any) -> None:
        self.run.write(*rows, invocation=self._own_row, thread_id=self.thread_id, **items)

    def _row(self, table: str, /, **columns: Any) -> Row:
        return table, {"invocation_id": self.id, **columns}

    def call(
        self,
        call: PendingCall,
        reply: StoredItem | None,
        usage: Sequence[int | None] = (),
        error: BaseException | None = None,
    ) -> None:
        """`usage` is the provider's own count of input, output and cached tokens."""
        self.calls += 1
        by_kind = dict.fromkeys(("system", "summary", "dialogue", "tool"), 0)
        for item in call.messages:
            by_kind[item.kind] += item.tokens
        tokens, options = sum(by_kind.values()), self.run.options(call.options)
        usage_by_kind = zip(("input", "output", "cached"), usage, strict=False)
        row = self._row(
            "calls",
            call_id=new_id(),
            purpose=call.purpose,
            node=call.node,
            model=call.model and self.run.redactor.text(call.model),
            messages=len(call.messages),
            tokens=tokens,
            **{f"{kind}_tokens": n for kind, n in by_kind.items()},
            schema_tokens=options.tokens,
            reply_tokens=reply.tokens if reply else 0,
            **{f"provider_{kind}_tokens": n for kind, n in usage_by_kind},
            error=self.run.describe(error),
            **call.stopwatch.columns(),
            reply_id=reply and reply.id,
            options_id=options.id,
            api=call.api,
        )
        if call.held is not None:
            held_tokens = sum(call.messages[at].tokens for at in call.held)
            row[1].update(wire_tokens=tokens - held_tokens, held=spans(call.held))
        referenced = [options, reply] if reply else [options]
        self._write(row, items=call.messages, series=call.purpose, referenced=referenced)
        if not call.complete and error is None:
            self.gap(
                "sent", "The provider added an earlier part of the conversation that was never recorded."
            )

    def snapshot(
        self, step: int, next_node: str | None, messages: list[StoredItem], fields: list[StoredItem]
    ) -> None:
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
        if fields:
            by_field: Counter[str] = Counter()
            for item in fields:
                by_field[item.body["field"]] += item.tokens
            row[1]["tokens_by_field"] = list(by_field.items())
        self._write(row, items=fields + messages, series="state")

    def tool_start(self, call_id: str | None, name: str, arguments: Any) -> None:
        """Written before the tool runs, so that we know it ran even if the process dies inside it."""
        call = {"tool_call_id": call_id, "name": name, "arguments": self.run.redactor.plain(arguments)}
        self._write(self._row("tool_starts", **call, started_at=now()))

    def tool_call(
        self,
        call_id: str | None,
        name: str,
        arguments: Any,
        stopwatch: Stopwatch,
        result: StoredItem | None,
        error: BaseException | None,
    ) -> None:
        call = {"tool_call_id": call_id, "name": name, "arguments": self.run.redactor.plain(arguments)}
        outcome = {"result_id": result and result.id, "result_tokens": result and result.tokens}
        row = self._row(
            "tool_calls", **call, **outcome, error=self.run.describe(error), **stopwatch.columns()
        )
        self._write(row, referenced=[result] if result else [])

    def store_op(self, op: str, namespace: Sequence[str], key: str, value: Any) -> None:
        """An operation on LangGraph's store, or on Agno's user memories."""
        place = self.run.redactor.plain({"namespace": namespace, "key": str(key)})
        [plain] = self.run.redactor.plain({key: value}).values()  # the key may show that this is a secret
        item = self.run.item("field", 0, {"value": plain})
        row = self._row("store_ops", op=op, **place, value_id=item.id, happened_at=now())
        self._write(row, referenced=[item])

    def save(
        self,
        kind: str,
        namespace: str,
        checkpoint_id: str,
        parent_id: str | None,
        size: int,
        agent_name: str | None = None,
    ) -> None:
        place = {"namespace": namespace, "checkpoint_id": checkpoint_id, "parent_id": parent_id}
        place |= {"agent_name": self.run.redactor.text(str(agent_name))} if agent_name else {}
        self._write(self._row("saves", kind=kind, **place, bytes=size, saved_at=now()))

    def end(self, status: str, error: BaseException | None = None, waiting: Sequence[Any] = ()) -> None:
        """`waiting` is what an interrupted invocation asks of whoever resumes it. This never raises."""
        row = self._row("endings", status=status, duration_ms=self._stopwatch.columns()["duration_ms"])
        with self.guard("config"):
            row[1].update(error=self.run.describe(error), waiting=self.run.redactor.plain(waiting) or None)
        try:
            self._write(row)
        except Exception as failure:
            self.run.warn(failure)
            self.run.write_eventually(self._own_row, row)


def _secret_names(run: RunWriter, saved: Mapping[str, Any]) -> list[str]:
    texts = {k: v for k, v in saved.items() if not (isinstance(v, int | float) or is_harmless_name(k))}
    return [name for name, value in run.redactor.plain(texts).items() if PLACEHOLDER.search(str(value))]


def _user_in(given: dict[str, Any], field: str) -> str | None:
    """The field of the context, or else of `configurable`. A dotted name means a nested field."""
    for value in (given["context"], (given["config"] or {}).get("configurable")):
        for name in field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None:
            return str(value)
    return None
