from statelab.readers.recorded import read_run


def states_of(name):
    """The messages in each state of a recorded run."""
    run = read_run(name)
    return [run.messages(state) for invocation in run.invocations() for state in invocation.states]
