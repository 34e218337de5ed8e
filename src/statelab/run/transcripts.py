"""Transcripts as a run, and a run as transcripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from statelab.conversation import Conversation
from statelab.run.builder import RunBuilder
from statelab.run.changes import added_to_state
from statelab.run.forks import forks
from statelab.run.history import MessageHistory
from statelab.run.model import Call, Contents, Invocation, Run, State, Thread
from statelab.strategies.messages import Message
from statelab.strategies.turns import turn_numbers

_EPOCH = datetime(1970, 1, 1)  # the times of a run are in UTC, with no zone attached


def run_of(name: str, conversations: Sequence[Conversation]) -> Run:
    """A thread for each conversation, in which each reply was sent all the messages before it."""
    builder = RunBuilder(name, Contents())
    for conversation in (each for each in conversations if each.messages):
        builder.start_thread(conversation.id)
        messages, turns = conversation.messages, turn_numbers(conversation.messages)
        ids = [builder.message_id(message) for message in messages]
        replies = [at for at, message in enumerate(messages) if at and message["role"] == "assistant"]
        options_id = builder.options_id({"tools": conversation.tools}) if conversation.tools else None
        turn = sent = 0
        for at in [*replies, len(ids)]:  # the last is the request that would come next, and has no reply
            if turn != (turn := turns[min(at, len(ids) - 1)]):
                builder.start_invocation().turn = turn
            time = conversation.times.get(at)
            builder.add_call(
                ids[sent:at],
                extends_last=True,
                was_sent=at < len(ids),
                reply_id=ids[at] if at < len(ids) else None,
                options_id=options_id,
                model=conversation.model,
                usage=conversation.usage.get(at),
                started_at=None if time is None else _EPOCH + timedelta(seconds=time),
            )
            sent = at
    return builder.run()


def transcript_of(run: Run, thread: Thread) -> Iterator[tuple[Message, Call | None]]:
    """All that was said on the thread, even if it later left the state. A reply comes with its model call.

    Of a thread that forked, it is the branch that leads to the current state.
    """
    thread = _current_branch(run, thread)
    history, items = MessageHistory(run, thread), run.items
    in_state = (id_ for _, id_ in added_to_state(run, thread, history.state_changes))
    ids = [id_ for id_ in in_state if items[id_].kind not in ("field", "summary")] or history.said
    if history.call_changes:  # a system prompt is seldom in the state
        prompt = [id_ for id_ in run.message_ids(history.call_changes[0][1]) if items[id_].kind == "system"]
        ids = [id_ for id_ in prompt if id_ not in ids] + ids
    calls_by_reply = defaultdict(list)
    for _, call, _ in reversed(history.call_changes):
        if call.reply_id:
            calls_by_reply[items[call.reply_id].text].append(call)
    for item in map(items.__getitem__, ids):
        calls = calls_by_reply[item.text] if item.role == "assistant" else None
        yield item.body, calls.pop() if calls else None


def _current_branch(run: Run, thread: Thread) -> Thread:
    """The thread with only the steps that led to its newest checkpoint."""
    if not forks(thread):
        return thread
    steps, earlier = thread.steps, list(range(-1, len(thread.steps) - 1))  # the step that each follows
    for at in range(1, len(steps)):
        before, now, state = steps[at - 1].invocation, steps[at].invocation, steps[at].state
        if state and now is not before and _goes_back(before, now):
            # It begins with a state that the thread had before, and takes the place of that state's steps.
            same = [n for n in range(at) if _same_messages(run, steps[n].state, state)]
            first = same[-1] if same else at
            while first in same and earlier[first] in same:
                first = earlier[first]
            earlier[at] = earlier[first]
    newest = max(thread.invocations, key=lambda each: each.checkpoints[-1].id if each.checkpoints else "")
    at, branch = max(n for n, step in enumerate(steps) if step.invocation is newest), []
    while at >= 0:
        branch.append(steps[at])
        at = earlier[at]
    return Thread(thread.id, thread.invocations, branch[::-1])


def _goes_back(before: Invocation, now: Invocation) -> bool:
    """Whether an invocation went on from some other checkpoint than the last of the one before it."""
    if not (before.checkpoints and now.checkpoints):
        return False
    parent_id = now.checkpoints[0].parent_id
    return parent_id != before.checkpoints[-1].id and (parent_id is not None or now.overlaps(before))


def _same_messages(run: Run, one: State | None, other: State) -> bool:
    if one is None or (one.message_count, one.tokens) != (other.message_count, other.tokens):
        return False
    return run.message_ids(one) == run.message_ids(other)
