"""A recorded run as conversations: all that was said on each thread, even if it later left the state."""

import json
from collections import Counter, defaultdict
from typing import Any

from statelab.conversation import Conversation
from statelab.database.queries import is_agents, replayed, sql
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.strategies.messages import SYSTEM_ROLES, Message, text_of


def read_run(run: str) -> list[Conversation]:
    calls = [(call, sent) for call, sent in replayed(run) if is_agents(call)]
    threads = _from_state(run) or _from_calls(calls)
    prompts = {call["thread_id"]: sent for call, sent in reversed(calls)}  # a system prompt is never in state
    query = "SELECT DISTINCT thread_id, turn FROM gaps WHERE ? IN (run, run_id)"
    gaps = Counter(id_ if isinstance(id_, str) else None for id_ in sql(query, [run])["thread_id"])
    query = """SELECT body -> 'tools' AS tools FROM calls JOIN raw.calls c USING (call_id)
        JOIN raw.items i ON i.item_id = c.options_id WHERE ? IN (run, run_id) ORDER BY i.tokens DESC LIMIT 1"""
    tools = next((json.loads(found) for found in sql(query, [run])["tools"].dropna()), None)
    found = []
    for thread, messages in threads.items():
        system = [m for m in prompts.get(thread, ()) if m["role"] in SYSTEM_ROLES and m not in messages]
        real = defaultdict(list)  # by reply, the calls that gave it
        for call in reversed([call for call, _ in calls if call["thread_id"] == thread and call["reply"]]):
            real[text_of(call["reply"])].append(call)
        noted = [
            m | _about(real[text_of(m)].pop()) if m["role"] == "assistant" and real[text_of(m)] else m
            for m in messages
        ]
        read_messages(out := Builder(), [*system, *noted])
        out.skipped.update(["turn with a gap in its recording"] * gaps[thread])
        found.append(out.conversation(run if thread is None else thread, tools=tools))
    return found


def _about(call: dict[str, Any]) -> dict[str, Any]:
    counts = {f"{kind}_tokens": call[f"provider_{kind}_tokens"] for kind in ("input", "output")}
    usage = counts | {"cache_read_tokens": call["provider_cached_tokens"]}
    return {"usage": usage, "model": call["model"], "created_at": call["started_at"].isoformat()}


def _from_state(run: str) -> dict[str | None, list[Message]]:
    """What each snapshot adds to the one before."""
    summaries = set(sql("SELECT content FROM messages WHERE kind = 'summary'")["content"])
    threads: dict[str | None, list[Message]] = defaultdict(list)
    held: dict[str | None, Counter[int]] = defaultdict(Counter)
    for snapshot, messages in replayed(run, "snapshots"):
        thread, seen = snapshot["thread_id"], Counter[int]()
        afresh = snapshot["step"] <= 0 and not any(message["role"] == "assistant" for message in messages)
        for message in messages:
            seen[id(message)] += 1
            is_summary = isinstance(message["content"], str) and message["content"] in summaries
            if (afresh or seen[id(message)] > held[thread][id(message)]) and not is_summary:
                threads[thread].append(message)
        held[thread] = seen
    return threads


def _from_calls(calls: list[tuple[dict[str, Any], list[Message]]]) -> dict[str | None, list[Message]]:
    """With no state to go by: what each request has after its last reply, and the reply that it got."""
    threads: dict[str | None, list[Message]] = defaultdict(list)
    for call, sent in ((call, sent) for call, sent in calls if call["reply"]):
        replies = [at + 1 for at, message in enumerate(sent) if message["role"] == "assistant"]
        new = sent[replies[-1] :] if replies and threads[call["thread_id"]] else sent
        threads[call["thread_id"]] += [*(m for m in new if m["role"] not in SYSTEM_ROLES), call["reply"]]
    return threads
