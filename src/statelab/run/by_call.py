"""A run divided by model calls, for plotting an agent that makes many calls in few turns."""

from dataclasses import replace

from statelab.run.model import Invocation, Run, Thread


def one_turn_per_call(run: Run) -> Run:
    """Each of the agent's calls is a turn, with the summaries just before it and the states up to the next call."""
    return replace(run, threads=[_divided(thread) for thread in run.threads])


def _divided(thread: Thread) -> Thread:
    turns, has_call = [Invocation(1)], False
    for step in thread.steps:
        if call := step.call if step.call and step.call.was_sent else None:
            if has_call:
                turns.append(Invocation(len(turns) + 1))
            turns[-1].calls.append(call)
            has_call = call.purpose == "agent"
        if step.state and step.state not in turns[-1].states[-1:]:
            turns[-1].states.append(step.state)
        turns[-1].gaps += [gap for gap in step.invocation.gaps if gap not in turns[-1].gaps]
    return Thread(thread.id, turns)
