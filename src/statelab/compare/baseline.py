"""Checking a comparison against an earlier one, so that CI fails if a strategy gets worse."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from statelab.errors import StatelabError

Rows = dict[str, dict[str, Any]]

_SAME = ("calls", "probes", "links", "rules")  # these depend only on the conversations
_MORE_IS_BETTER = ("kept", "linked", "rules_kept")
_LESS_IS_BETTER = ("bill", "no_request", "invalid")
_AGAIN = "Write it again with statelab compare --json."


def read_baseline(path: Path) -> Rows:
    """The rows that `statelab compare --json` printed, by strategy. "+ 0" refuses a value that is not a number."""
    try:
        rows = json.loads(path.read_bytes())
        found = {
            str(row["strategy"]): {key: row[key] + 0 for key in (*_SAME, *_MORE_IS_BETTER, *_LESS_IS_BETTER)}
            for row in rows
        }
    except OSError as error:
        raise StatelabError(f"Cannot read the baseline {path} ({error.strerror}).") from None
    except KeyError as error:
        raise StatelabError(f"A row of the baseline {path} has no {error}.", _AGAIN) from None
    except (ValueError, TypeError, RecursionError) as error:
        raise StatelabError(f"The baseline {path} is not a JSON list of rows ({error}).", _AGAIN) from None
    if not found or len(found) < len(rows):
        raise StatelabError(f"The baseline {path} must have one row for each strategy.", _AGAIN)
    return found


def regressions(baseline: Rows, rows: list[dict[str, Any]]) -> Iterator[str]:
    """A sentence for each way in which a strategy now keeps less or costs more."""
    now = {row["strategy"]: row for row in rows}
    if not now.keys() & baseline.keys():
        raise StatelabError(f"The baseline has none of these strategies. It has {', '.join(baseline)}.")
    for name in (name for name in now if name in baseline):
        old, new = baseline[name], now[name]
        if different := next((key for key in _SAME if old[key] != new[key]), None):
            raise StatelabError(
                f"The baseline was made from other conversations: it has {old[different]:,} {different}, "
                f"and these have {new[different]:,}.",
                _AGAIN,
            )
        worse = [key for key in _MORE_IS_BETTER if new[key] < old[key]]
        worse += [key for key in _LESS_IS_BETTER if new[key] > old[key] + 1e-6]
        yield from (f"{name}: {key} was {old[key]:,g}, and is now {new[key]:,g}." for key in worse)
