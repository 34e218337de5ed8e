"""Sorting a trace's model calls into conversations, so that a sub-agent's or a summarizer's are not mixed in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from statelab.readers.logs.calls import TracedCall
from statelab.readers.logs.entries import unique
from statelab.strategies.messages import SYSTEM_ROLES, Message, calls_of, content_of

Calls = list[TracedCall]

_PROMPT_START = 40  # characters. They tell agents apart, while the rest of a system prompt may change
_SHORTEST_QUOTE = 12  # characters. Shorter text can be in two requests by chance


def threads_of(calls: Calls, name: str) -> Iterator[tuple[str, Calls]]:
    """The main conversation has the thread's id. Each other has that id, a slash and its agent's or tool's name."""
    _add_what_the_provider_held(calls)
    taken: Counter[str] = Counter()
    for thread_id, thread in _by_thread(calls, name).items():
        by_tool = defaultdict(list)
        for call in thread:
            by_tool[call.tool_span].append(call)
        found = [each for group in by_tool.values() for each in _conversations(group)]
        main = max(found, key=lambda each: (not each[0].tool_span, len(each), bool(each[0].tools)))
        yield unique(thread_id, taken), main
        for other in (each for each in found if each is not main):
            yield unique(f"{thread_id}/{other[0].label or 'other'}", taken), other


def _add_what_the_provider_held(calls: Calls) -> None:
    """With the Responses API, a client may send only what is new."""
    by_id: dict[str | None, TracedCall] = {}  # by the id of its response, and of each tool call in its reply
    for call in calls:
        own, earlier = call.dialogue, None
        if call.previous_response_id:
            earlier, call.held = by_id.get(call.previous_response_id), 0
        elif own and not call.error and all(message["role"] == "tool" for message in own):
            earlier = by_id.get(
                own[0]["tool_call_id"]
            )  # no provider accepts results alone, unless it has the rest
        if earlier and earlier.reply:
            held = [*earlier.dialogue, earlier.reply]
            prompt = [message for message in call.request if message["role"] in SYSTEM_ROLES]
            call.request, call.held = [*prompt, *held, *own], len(held)
        for id_ in filter(None, [call.response_id, *(each["id"] for each in calls_of(call.reply or {}))]):
            by_id[id_] = call


def _by_thread(calls: Calls, name: str) -> dict[str, Calls]:
    """A trace with no thread id is a thread, unless it goes on from exactly where another trace stopped."""
    named = {
        call.trace_id: call.thread_id for call in reversed(calls) if call.thread_id and not call.tool_span
    }
    endings: dict[tuple[str | None, int], str] = {}
    threads = defaultdict(list)
    for call in calls:
        # A sub-agent may have a thread id of its own. Otherwise it is listed under its caller's.
        if not (thread_id := call.thread_id or named.get(call.trace_id)):
            said = call.dialogue
            replies = (at + 1 for at in reversed(range(len(said))) if said[at]["role"] == "assistant")
            thread_id = endings.pop(_ending(call, said[: next(replies, 0)]), None) or call.trace_id or name
            named[call.trace_id] = thread_id
        if call.reply and not call.thread_id:
            endings[_ending(call, [*call.dialogue, call.reply])] = thread_id
        threads[thread_id].append(call)
    return threads


def _ending(call: TracedCall, messages: Sequence[Message]) -> tuple[str | None, int]:
    return call.user_id, hash(tuple(map(id, messages)))


def _conversations(calls: Calls) -> list[Calls]:
    """A call goes on the conversation whose reply it sends back or, failing that, on its agent's last one."""
    for before, call, after in zip(calls, calls[1:], calls[2:], strict=False):
        call.is_summary = call.is_summary or (not before.is_summary and _summarizes(before, call, after))
    if all(call.is_summary for call in calls):  # with no agent's call beside them, they are the conversation
        for call in calls:
            call.is_summary = False
    found: list[Calls] = []
    by_reply: dict[int, Calls] = {}
    by_agent: dict[tuple[Any, ...], Calls] = {}
    summaries: Calls = []
    current: Calls = []
    for call in calls:
        if call.is_summary:
            summaries.append(call)
            continue
        replies = (by_reply.get(id(message)) for message in reversed(call.request))
        agent = _agent_of(call)
        if continued := next(filter(None, replies), None):
            current = continued
        elif agent in by_agent and not _ran_together(by_agent[agent][-1], call):
            current = by_agent[agent]
        elif not (summaries and current):  # a summary may replace every reply, and change the system prompt
            found.append(current := [])
        current += [*summaries, call]
        by_agent[agent], summaries = current, []
        if call.reply:
            by_reply[id(call.reply)] = current
    current += summaries
    return found


def _agent_of(call: TracedCall) -> tuple[Any, ...]:
    return id(call.tools), call.agent or _prompt_start(call)


def _prompt_start(call: TracedCall) -> str:
    prompt = next((content_of(message) for message in call.request if message["role"] in SYSTEM_ROLES), "")
    return "".join(filter(str.isalpha, prompt[:200]))[:_PROMPT_START]


def _ran_together(earlier: TracedCall, call: TracedCall) -> bool:
    return earlier.trace_id == call.trace_id and bool(earlier.end and call.start and call.start < earlier.end)


def _summarizes(before: TracedCall, call: TracedCall, after: TracedCall) -> bool:
    """Whether it read messages that the next request lacks, and its reply is quoted there in their place."""
    if before.tools is not after.tools or not _prompt_start(after).startswith(_prompt_start(before)):
        return False  # one agent handed its result to another
    summary = content_of(call.reply or {}).strip()
    if len(summary) < _SHORTEST_QUOTE or calls_of(call.reply or {}):
        return False
    old, kept = set(map(id, before.request)), set(map(id, after.request))
    new = (each for each in after.request if id(each) not in old and each["role"] in ("user", *SYSTEM_ROLES))
    if id(call.reply) in kept or not any(summary in content_of(message) for message in new):
        return False
    read = "\n".join(map(content_of, call.request))
    dropped = (content_of(message)[:60] for message in before.dialogue if id(message) not in kept)
    return any(len(text) >= _SHORTEST_QUOTE and text in read for text in dropped)
