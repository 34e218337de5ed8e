"""A thread's checkpoints as invocations, with their states and an assumed model call for each reply."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from statelab.database.secrets import Redactor
from statelab.readers.databases.checkpoint_states import START, Moment, MomentReader
from statelab.readers.databases.saved import Saved
from statelab.run.builder import RunBuilder
from statelab.run.model import Checkpoint, Invocation

_AGENT_NAME = "lc_agent_name"
_UNKNOWN_NODE = "(not saved)"
_PROVIDER_ERROR = re.compile(r"Error code: \d{3}|^\w*(ContextOverflow|BadRequest|RateLimit)\w*\(")


@dataclass(eq=False)
class _Chain:
    """The checkpoints that one invocation saved."""

    kind: str
    parent: Moment | None
    moments: list[Moment] = field(default_factory=list)
    bytes: Counter[str] = field(default_factory=Counter)
    rival: "_Chain | None" = None  # an earlier one that went on from the same checkpoint


def add_thread(builder: RunBuilder, thread_id: str, checkpoints: Iterable[Saved]) -> None:
    """Everything is decoded before the thread is added, so a damaged one adds nothing."""
    reader, moments, others = MomentReader(builder), list[Moment](), []
    for saved in checkpoints:
        if saved.checkpoint is None:
            others.append((max(len(moments) - 1, 0), saved))
        else:
            moments.append(reader.read(saved))
    if not moments:
        builder.skipped["thread with only a subgraph's checkpoints"] += 1
        return
    for at, saved in others:
        moments[at].later_bytes[_agent(saved, moments[at].settings.get(_AGENT_NAME))] += saved.size
    chains = _chains(moments)
    builder.start_thread(thread_id, messages_field=reader.field or "messages")
    for chain in chains:
        _Writer(builder, chain).write()


def _agent(saved: Saved, outer_name: Any) -> str:
    """A subgraph's own name, or else the path of its nodes, as the `saves` view has it. "" is the outer graph."""
    if saved.namespace and (name := saved.metadata.get(_AGENT_NAME)) not in (None, outer_name):
        return Redactor().text(str(name))
    return "/".join(part.partition(":")[0] for part in saved.namespace.split("|") if not part.isdigit())


def _skips_steps(parent: Moment | None, moment: Moment) -> bool:
    """With durability="exit", or after pruning, the steps between two checkpoints were not kept."""
    return moment.source == "loop" and (parent is None or moment.step > parent.step + 1)


def _kind_started(parent: Moment | None, moment: Moment) -> str | None:
    """The kind of invocation that saved this checkpoint first, or None if it continues its parent's."""
    if moment.source == "update":
        return "update"
    if parent is None or moment.source == "input":
        return "input"
    if _skips_steps(parent, moment) and moment.input_version != parent.input_version:
        return None if parent.source is None else "input"  # an empty first checkpoint has no source
    if moment.source == "fork" or parent.source == "update":
        return "resume"
    return "resume" if moment.resume_versions != parent.resume_versions else None


def _chains(moments: list[Moment]) -> list[_Chain]:
    chains: list[_Chain] = []
    known: dict[str | None, tuple[Moment, _Chain]] = {}
    continued_by: dict[Moment | None, _Chain] = {}
    for moment in moments:
        parent, chain = known.get(moment.parent_id, (None, None))
        kind = _kind_started(parent, moment)
        if kind or chain is None or chain.moments[-1] is not parent:
            chains.append(chain := _Chain(kind or "resume", parent, rival=continued_by.get(parent)))
        chain.moments.append(moment)
        chain.bytes[""] += moment.size
        known[moment.id] = moment, chain
        # What is written after a checkpoint belongs to the invocation that goes on from it.
        if parent and not (kind == "input" and parent.has_work_left):
            continued_by.setdefault(parent, chain)
    for moment, chain in known.values():
        continued_by.get(moment, chain).bytes.update(moment.later_bytes)
    return chains


class _Writer:
    """Adds one chain to the run."""

    def __init__(self, builder: RunBuilder, chain: _Chain) -> None:
        self._builder, self._chain = builder, chain
        self._state: list[str] | None = None  # the messages of the last state that was added

    def write(self) -> None:
        chain, moments = self._chain, self._chain.moments
        self._invocation = self._start(chain.kind)
        parent = chain.parent
        if parent and moments[0].source not in ("input", "fork"):  # those two begin with their parent's state
            self._add_state(parent.message_ids, parent, _node_between(parent, moments[0]))
        for moment, following in zip(moments, [*moments[1:], None], strict=True):
            if moment.source == "loop" and (node := _node_between(parent, moment)):
                self._add_replies(parent, moment, node)
            node = _node_between(moment, following) if following else _failed_node(moment)
            self._add_state(moment.message_ids, moment, node)
            parent = moment
        self._finish(self._invocation)

    def _start(self, kind: str) -> Invocation:
        first, moments = self._chain.moments[0], self._chain.moments
        settings = next((each.settings for each in moments if each.source), first.settings)
        user = settings.get("user_id", settings.get("langgraph_auth_user_id"))
        return self._builder.start_invocation(
            kind,
            checkpointed=True,
            user_id=None if user is None else str(user),
            config={"configurable": dict(settings)},
            saved_secrets=sorted({name for each in moments for name in each.secrets}),
        )

    def _add_state(self, ids: list[str], fields_of: Moment, node: str | None) -> None:
        self._builder.add_state(ids, fields_of.field_ids, node)
        self._state = ids

    def _add_replies(self, parent: Moment | None, moment: Moment, node: str) -> None:
        """Each reply is assumed to have been sent the state's messages, as they were when it was written."""
        if not moment.replies:
            return
        ids, first, skips = moment.message_ids, moment.replies[0].position, _skips_steps(parent, moment)
        before = ids[:first]
        if parent and not skips and before[: parent.message_count] != parent.message_ids:
            before = parent.message_ids  # the node had these, and removed some as it returned
        done = first
        for reply in moment.replies:
            if skips and any(self._builder.role_of(id_) == "user" for id_ in ids[done : reply.position]):
                self._invocation = self._start("input")  # one checkpoint is all that is left of many turns
            request, done = before + ids[first : reply.position], reply.position
            if request != self._state:
                self._add_state(request, parent or moment, node)
            self._builder.add_call(
                request,
                reply_id=ids[reply.position],
                node=None if node == _UNKNOWN_NODE else node,
                model=reply.model,
                usage=reply.usage,
                started_at=(moment if skips or not parent else parent).time,
            )

    def _finish(self, invocation: Invocation) -> None:
        chain, first, last = self._chain, self._chain.moments[0], self._chain.moments[-1]
        invocation.checkpoints = [Checkpoint(each.id, each.parent_id) for each in chain.moments]
        invocation.bytes_by_namespace, invocation.started_at = +chain.bytes, first.time
        if first.source == "input":  # any other had already done some work when it first saved
            invocation.duration_ms = (last.time - first.time).total_seconds() * 1000
        if chain.rival and first.source != "loop" and chain.rival.moments[-1].time < first.time:
            invocation.config["configurable"]["checkpoint_id"] = first.parent_id  # the caller went back to it
        if chain.kind == "update":
            return
        if last.error:
            invocation.status, invocation.error = "error", last.error
            self._add_refused_call(last, last.error)
        elif last.waiting is not None:
            invocation.status, invocation.waiting = "interrupted", last.waiting or None
        elif last.has_work_left:
            invocation.status = "unfinished"

    def _add_refused_call(self, last: Moment, error: str) -> None:
        """A refusal leaves no reply, only its error. A summarizer's is left out, since its request is unknown."""
        ids, node = last.message_ids, _failed_node(last)
        is_models_turn = ids and self._builder.role_of(ids[-1]) != "assistant"
        if is_models_turn and _PROVIDER_ERROR.search(error) and "summar" not in (node or "").lower():
            self._builder.add_call(ids, node=node, error=error, started_at=last.time)


def _node_between(parent: Moment | None, moment: Moment) -> str | None:
    """The node that led from one checkpoint to the next. None means that the caller made the change."""
    if moment.source != "loop":
        return None
    if parent is None or _skips_steps(parent, moment) or not parent.next_nodes:
        return _UNKNOWN_NODE
    return None if parent.next_nodes[0] == START else parent.next_nodes[0]


def _failed_node(last: Moment) -> str | None:
    return last.next_nodes[0] if last.error and last.next_nodes else None
