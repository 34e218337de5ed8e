"""Advice for a lost fact, by what removed it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from statelab.diagnose.advice import LANGGRAPH, code, joined, node_after, round_up, setup_of
from statelab.diagnose.compacting import Check, compacting, is_long
from statelab.diagnose.findings import Advice, quoted
from statelab.diagnose.storage import saving_deltas
from statelab.run.history import MessageHistory
from statelab.run.model import Step
from statelab.words import counted


class Lost(NamedTuple):
    step: int  # the index of the step that needed the fact
    message_id: str | None  # a message that had it, and that the step's request lacked


def advice_for(history: MessageHistory, lost: Sequence[Lost], checks: Sequence[Check]) -> list[Advice]:
    """For each lost fact in turn. Those with one cause get one advice, which keeps them all."""
    if not lost:
        return []
    setup = setup_of(history)
    if setup == "product":
        text = (
            "This program decides what its summary keeps, so no code can change that. Put what must last in a "
            "file that it always reads, such as CLAUDE.md or AGENTS.md, or say it again after a compaction."
        )
        return [Advice(text)] * len(lost)
    if setup == "agno":
        return _in_agno(history, lost)
    between = [_left_between_turns(history, each) for each in lost]
    if (
        setup in LANGGRAPH
        and any(between)
        and not any(each.checkpointed for each in history.thread.invocations)
    ):
        return [_adding_checkpointer(history)] * len(lost)
    forked = Advice(
        "This turn began from a state that lacked the value, so no strategy can send it. Go on from the thread's "
        "latest checkpoint, one turn at a time, with a checkpointer that all workers share and that outlives them."
    )
    if all(between):
        return [forked] * len(lost)
    shortening = compacting(history, _in_place_of(history, lost[between.index(False)]), checks)
    return [forked if each else shortening for each in between]


def _removal(history: MessageHistory, lost: Lost) -> tuple[Step, Step] | None:
    """The steps before and after the message left the state, if it did."""
    steps = [at for at, _ in history.left_state.get(lost.message_id or "", ()) if at <= lost.step]
    return (history.steps[steps[-1] - 1], history.steps[steps[-1]]) if steps else None


def _left_between_turns(history: MessageHistory, lost: Lost) -> bool:
    before, after = _removal(history, lost) or (None, None)
    if not (before and after and after.state) or before.invocation is after.invocation:
        return False
    # A checkpointer that saves once a turn shows a node's summary only in the next turn's state.
    return all(history.items[id_].kind != "summary" for id_ in history.run.message_ids(after.state))


def _in_place_of(history: MessageHistory, lost: Lost) -> str:
    before, _ = _removal(history, lost) or (None, None)
    if node := before and node_after(before.state):
        what = quoted(node.partition(".")[0]) if "." in node else f"the removal in the node {quoted(node)}"
    elif lost.message_id and history.why_gone(lost.message_id, lost.step).how == "summarized":
        what = "the summary"
    else:
        what = "what shortens the history now"
    return (
        f"Use the compact strategy in place of {what}. When it cuts, it quotes older sentences and records that "
        "have values."
    )


def _adding_checkpointer(history: MessageHistory) -> Advice:
    text = (
        "Give the agent a checkpointer, so that a turn starts with the earlier ones, and send only the new message. "
        "InMemorySaver forgets when the process ends, so use SqliteSaver or PostgresSaver in production."
    )
    saver = """
        from langgraph.checkpoint.memory import InMemorySaver

        agent.checkpointer = InMemorySaver()  # or pass checkpointer= where you build the agent
    """
    steps = [Advice(text, code(saver))]
    if history.thread.id is None:
        config = 'from uuid import uuid4\n\nconfig = {"configurable": {"thread_id": str(uuid4())}}'
        steps.append(
            Advice("Make one `config` for each conversation, and pass it with each of its turns.", config)
        )
    if is_long(history) and setup_of(history) != "deepagents":
        steps.append(saving_deltas(history, "The thread is long."))
    return joined(*steps)


def _in_agno(history: MessageHistory, lost: Sequence[Lost]) -> list[Advice]:
    said_at = defaultdict(list)
    for id_, at in zip(history.said, history.said_at, strict=True):
        said_at[id_].append(min(at, len(history.steps) - 1))

    def source(each: Lost) -> Step:
        """The step at which the message was last said, before it was needed."""
        places = said_at.get(each.message_id or "", [0])
        return history.steps[places[max(0, bisect_right(places, each.step) - 1)]]

    unfinished = Advice(
        "Agno leaves a run that paused or failed out of the history, whatever num_history_runs is. Finish it "
        "with continue_run(), or send its message again, before you start the next."
    )
    endings = {invocation.turn: invocation.status for invocation in history.thread.invocations}
    runs = max(history.steps[each.step].turn - source(each).turn for each in lost)
    longer = _longer_history(history, lost, max(1, runs))
    return [longer if endings[source(each).turn] == "done" else unfinished for each in lost]


def _longer_history(history: MessageHistory, lost: Sequence[Lost], runs: int) -> Advice:
    if any(step.call and step.call.node == "compaction" for step in history.steps):
        last = max(each.step for each in lost)
        said, call = history.said[: history.count_said_before(last)], history.steps[last].call
        assert call
        besides = call.tokens + (history.items[call.options_id].tokens if call.options_id else 0)
        tokens = round_up(sum(history.items[id_].tokens for id_ in said) + besides)
        return Advice(
            "Compact later, and tell the summarizer what to keep. A model's summary can still leave a value out, "
            "so keep any that must last in session_state.",
            f"agent.compaction.compact_at_tokens = {tokens}\n"
            'agent.compaction.instructions = "Keep every id, number and name, word for word."',
        )
    lines = [
        "agent.add_history_to_context = True",
        f"agent.num_history_runs, agent.num_history_messages = {runs}, None",
    ]
    if any(each.message_id and history.items[each.message_id].kind == "tool" for each in lost):
        lines.append("agent.max_tool_calls_from_history, agent.store_tool_messages = None, True")
    advice = Advice(
        f"Send more of the history: the oldest value that was needed had been given {counted(runs, 'run')} earlier. "
        "Keep a value that must last for a whole session in session_state, with add_session_state_to_context=True.",
        "\n".join(lines),
    )
    if any(each.checkpointed for each in history.thread.invocations) or not history.run.has.states:
        return advice
    database = 'from agno.db.sqlite import SqliteDb\n\nagent.db = SqliteDb(db_file="agent.db")'
    return joined(
        Advice("Give the agent a database, from which Agno reads the earlier runs.", database), advice
    )
