"""Claude Code's session logs: ~/.claude/projects/PROJECT/SESSION.jsonl.

Each line names its parent, so the lines form trees. A rewind starts a branch, and a sub-agent has a tree of its own.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from statelab.readers.blocks import read_blocks, result_text
from statelab.readers.builder import Builder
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


@dataclass(eq=False)
class _Line:
    fields: Entry
    role: str | None = None  # None for a line that is not a message
    blocks: list[Entry] = field(default_factory=list)
    parent: "_Line | None" = None

    @property
    def agent(self) -> str | None:
        return (text_in(self.fields, "agentId") or "") if self.fields.get("isSidechain") else None

    @property
    def is_boundary(self) -> bool:
        return self.fields.get("subtype") == "compact_boundary"


def recognises(document: Any) -> bool:
    return any(
        entry.get("type") in ("user", "assistant") and ("parentUuid" in entry or "sessionId" in entry)
        for entry in entries_of(opening(document))
        if isinstance(entry.get("message"), dict)
    )


def read(document: Any, name: str) -> Run:
    builder = RunBuilder(name, Contents(), "claude-code")
    taken: Counter[str] = Counter()
    for tree in sorted(_trees(_lines(document, builder.skipped)), key=lambda tree: tree[0].agent is not None):
        if branch := _last_branch(tree):
            thread_id = text_in(branch[-1].fields, "sessionId") or name
            if (agent := branch[-1].agent) is not None:
                thread_id += f"/{agent or 'sub-agent'}"
            add_session(builder, unique(thread_id, taken), _Branch(tree, builder.skipped).events(branch))
    return with_messages(builder.run())


def _lines(document: Any, skipped: Counter[str]) -> list[_Line]:
    """The lines that are part of a tree, each with its parent. A resumed session repeats lines: the first counts."""
    by_id: dict[str, _Line] = {}
    for number, entry in enumerate(entries_of(document, skipped)):
        is_message, uuid = entry.get("type") in ("user", "assistant"), text_in(entry, "uuid")
        if (is_message or uuid or "subtype" in entry) and uuid not in by_id:
            by_id[uuid or f"line {number}"] = line = _Line(entry)
            if is_message:
                with skipping(skipped):
                    content = entry["message"]["content"]
                    parts = [content] if isinstance(content, str) else list(content)
                    line.blocks = [
                        {"type": "text", "text": p} if isinstance(p, str) else {**p} for p in parts
                    ]
                    line.role = entry["type"]
    has_links = any(line.fields.get("parentUuid") for line in by_id.values())
    latest: dict[tuple[str | None, str | None], _Line] = {}
    for line in by_id.values():
        parent_id = text_in(line.fields, "parentUuid", "logicalParentUuid")
        speaker = text_in(line.fields, "sessionId"), line.agent
        if parent := by_id.get(parent_id or ""):
            line.parent = parent if (parent.agent is None) == (line.agent is None) else None
        elif parent_id or not has_links or line.is_boundary or line.fields.get("isCompactSummary"):
            line.parent = latest.get(speaker)  # its parent was never written, so go by the order of the file
        latest[speaker] = line
    return list(by_id.values())


def _ancestors(line: _Line | None, seen: set[_Line]) -> Iterator[_Line]:
    """The line and those above it, as far as one that is in `seen`. They are added to it."""
    while line and line not in seen:
        seen.add(line)
        yield line
        line = line.parent


def _trees(lines: list[_Line]) -> list[list[_Line]]:
    roots: dict[_Line, _Line] = {}
    trees, seen = defaultdict(list), set[_Line]()
    for line in lines:
        if path := list(_ancestors(line, seen)):
            top = path[-1]
            if top.parent not in roots:
                top.parent = None  # this also cuts a loop
            roots |= dict.fromkeys(path, roots[top.parent] if top.parent else top)
        trees[roots[line]].append(line)
    return list(trees.values())


def _last_branch(tree: list[_Line]) -> list[_Line]:
    messages, inner = [line for line in tree if line.role], set[_Line]()
    for line in messages:
        list(_ancestors(line.parent, inner))
    leaf = next((line for line in reversed(messages) if line not in inner), None)
    return list(_ancestors(leaf, set()))[::-1]


class _Branch:
    """A reply has a line for each block. With parallel tool calls, some of its lines and results are off the branch."""

    def __init__(self, tree: list[_Line], skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._unread = {line for line in tree if line.role}
        self._replies: dict[_Line, list[_Line]] = {}
        self._results: dict[str | None, deque[tuple[_Line, Entry]]] = defaultdict(deque)
        self._moved: set[int] = set()  # the results that were put after their call, by id()
        reply: list[_Line] = []
        for line in tree:
            if line.role == "assistant":
                reply = reply if reply and _same_reply(reply[-1], line) else []
                reply.append(line)
                self._replies[line] = reply
            for block in line.blocks:
                if block.get("type") == "tool_result" and line.role == "user":
                    self._results[text_in(block, "tool_use_id")].append((line, block))

    def events(self, branch: list[_Line]) -> list[Event]:
        events: list[Event] = []
        messages_at: dict[_Line, list[Message]] = {}
        kept: list[Message] = []
        by_id = {text_in(line.fields, "uuid"): line for line in branch}
        for line in branch:
            if line.is_boundary:
                kept = [message for each in _preserved(line, by_id) for message in messages_at.get(each, ())]
            with skipping(self._skipped):
                if not (event := self._event(line)):
                    continue
                messages_at[line] = event.messages
                if line.fields.get("isCompactSummary") and event.messages:
                    summary = event.messages[0]
                    call = Reply(
                        [{**summary, "role": "assistant"}], time=moment(line.fields.get("timestamp"))
                    )
                    events.append(Compaction([summary, *kept], summary, call))
                    kept = []
                else:
                    events.append(event)
        self._skipped["message on another branch"] += len(self._unread)
        return events

    def _event(self, line: _Line) -> Input | Reply | None:
        fields, out = line.fields, self._builder()
        if line.role == "assistant":
            return self._reply(self._replies[line]) if line in self._unread else None
        if line.role == "user":
            self._unread.discard(line)
            if blocks := [block for block in line.blocks if id(block) not in self._moved]:
                read_blocks(out, "user", blocks)
                is_typed = not fields.get("isMeta") and all(
                    b.get("type") != "tool_result" for b in line.blocks
                )
                return Input(out.messages, is_typed)
        match fields:
            case {"subtype": "api_error"}:
                return Reply(time=moment(fields.get("timestamp")), error=error_text(fields.get("error")))
            case {"attachment": {"type": "queued_command", "prompt": prompt}}:  # typed while the agent worked
                out.say("user", result_text(out, prompt))
                return Input(out.messages, starts_turn=True)
            case {"attachment": _, "rendered": [_, *_] as parts}:
                out.say("user", "\n".join(result_text(out, part["content"]) for part in parts))
                return Input(out.messages)
            case {"attachment": _}:
                self._skipped["attachment"] += 1
            case {"subtype": "microcompact_boundary"}:
                self._skipped["clearing of old tool results"] += 1
        return None

    def _builder(self) -> Builder:
        out = Builder()
        out.skipped = self._skipped
        return out

    def _reply(self, lines: list[_Line]) -> Reply | None:
        self._unread.difference_update(lines)
        out, first, blocks = self._builder(), lines[0].fields, list[Entry]()
        for line in lines:
            blocks += [block for block in line.blocks if block not in blocks]
        read_blocks(out, "assistant", blocks)
        time, model = moment(first.get("timestamp")), model_in(first["message"])
        if first.get("isApiErrorMessage"):
            return Reply(time=time, error=error_text(content_of(out.messages[0])))
        if model == "<synthetic>":
            self._skipped["reply that no model wrote"] += 1
            return None
        for call in calls_of(out.messages[-1]):
            if results := self._results.get(call["id"]):
                line, block = results.popleft()
                out.result(result_text(out, block.get("content")), call["id"])
                self._moved.add(id(block))
                self._unread.discard(line)
        # Each line repeats the usage, and only the last has the whole count of the output.
        usages = [usage for line in lines if (usage := usage_in(line.fields["message"]))]
        return Reply(out.messages, model, max(usages, key=lambda each: each.output or 0, default=None), time)


def _same_reply(earlier: _Line, later: _Line) -> bool:
    """Some proxies give every reply the same id, so the sizes of the requests must agree too."""
    messages = earlier.fields["message"], later.fields["message"]
    ids, sizes = {text_in(each, "id") for each in messages}, {u.input for u in map(usage_in, messages) if u}
    return len(ids) == 1 and None not in ids and len(sizes) < 2


def _preserved(boundary: _Line, by_id: dict[str | None, _Line]) -> list[_Line]:
    """The newest lines, if the compaction kept them word for word."""
    segment = object_in(object_in(boundary.fields.get("compactMetadata")).get("preservedSegment"))
    head, tail = (by_id.get(text_in(segment, end) or "") for end in ("headUuid", "tailUuid"))
    return list(_ancestors(tail, {head.parent} if head.parent else set()))[::-1] if head else []
