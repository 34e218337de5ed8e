"""A run's threads as conversations, with the usage and the times of the real calls."""

from datetime import UTC

from statelab.conversation import Conversation
from statelab.readers.builder import Builder
from statelab.readers.chat import read_messages
from statelab.run.forks import forks
from statelab.run.model import Run
from statelab.run.transcripts import transcript_of


def conversations_of(run: Run) -> list[Conversation]:
    options = {call.options_id for each in run.invocations() for call in each.calls if call.options_id}
    largest = max(map(run.items.__getitem__, sorted(options)), key=lambda item: item.tokens, default=None)
    tools = largest.body.get("tools") if largest else None
    found = []
    for thread in run.threads:
        out = Builder()
        for message, call in transcript_of(run, thread):
            start = len(out.messages)
            read_messages(out, [message])
            if call:
                time = call.started_at.replace(tzinfo=UTC).timestamp() if call.started_at else None
                out.add_details(start, call.model, call.usage, time)
        gaps = {invocation.turn for invocation in thread.invocations if invocation.gaps and run.has.requests}
        out.skipped.update(["turn with a gap in its recording"] * len(gaps))
        out.skipped.update(["earlier branch of a forked thread"] * len(forks(thread)))
        if out.messages:
            found.append(out.conversation(run.name if thread.id is None else thread.id, tools=tools))
    return found
