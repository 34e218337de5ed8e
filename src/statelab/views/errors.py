"""The error that the plots and the inspector share."""

from collections.abc import Sequence

from statelab.errors import StatelabError


def nothing_recorded(runs: Sequence[str]) -> StatelabError:
    return StatelabError(
        f"Nothing has been recorded in {', '.join(map(repr, runs))} yet.",
        "A name refers to the newest run of that name. Invoke the agent that record() returned, then try again.",
    )
