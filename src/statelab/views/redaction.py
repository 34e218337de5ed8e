"""Hiding the secrets in a run that statelab did not record. A recording was redacted when it was written."""

import json
from copy import copy
from dataclasses import replace
from typing import Any

from statelab.database.secrets import Redactor
from statelab.run.model import Item, Run, Thread


def redacted(run: Run, redactor: Redactor) -> Run:
    """A copy of the run. Whole texts are redacted, because a preview could cut a secret from its label."""
    result = _copy(run, redactor)
    # A secret that was found late may also stand, with no label, in an earlier message.
    return _copy(run, redactor) if redactor.knows_secrets else result


def _copy(run: Run, redactor: Redactor) -> Run:
    items = {id_: _item(item, redactor) for id_, item in run.items.items()}
    threads = [_thread(thread, redactor) for thread in run.threads]
    return replace(run, name=redactor.text(run.name), items=items, threads=threads)


def _item(item: Item, redactor: Redactor) -> Item:
    body = json.loads(item.serialized)
    plain = _field(body, redactor) if item.kind == "field" else redactor.plain(body)
    return item if plain == body else Item(item.kind, item.tokens, json.dumps(plain, ensure_ascii=False))


def _field(piece: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A piece of a state field is redacted under its names, which may be all that shows it to be a secret."""
    (_, name), (shape, value) = piece.items()
    [value] = redactor.plain({name: dict([value]) if shape == "entry" else value}).values()
    return {"field": name, shape: list(*value.items()) if shape == "entry" else value}


def _thread(thread: Thread, redactor: Redactor) -> Thread:
    invocations = {each: copy(each) for each in thread.invocations}
    for each in invocations.values():
        for name in ("error", "waiting", "user_id", "config", "context"):
            setattr(each, name, redactor.plain(getattr(each, name)))
    steps = [replace(step, invocation=invocations[step.invocation]) for step in thread.steps]
    for step in steps:
        step.tools = tuple(tool._replace(arguments=redactor.plain(tool.arguments)) for tool in step.tools)
        if step.call and step.call.error:
            step.call = replace(step.call, error=redactor.text(step.call.error))
    return replace(thread, invocations=list(invocations.values()), steps=steps)
