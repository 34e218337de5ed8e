"""What a recorded conversation would cost if its turns were repeated."""

from collections.abc import Sequence

import pandas as pd

import statelab
from statelab.course.kit import byte_size, template

_FORECAST = template("""
{{ translate(
  "{conversations:,} conversations × {turns:,} turns: <b>{sent}</b> tokens sent, for <b>{dollars}</b> dollars, "
  "and <b>{stored}</b> stored.",
  conversations=conversations, turns=turns, sent=row["tokens sent"], dollars=row.dollars, stored=row.stored
) }}<br>
{{ translate("The largest request is {tokens} tokens.", tokens=row["largest request"]) }}
""")


def measure(run: str) -> pd.DataFrame:
    """Tokens sent and bytes written per turn. It needs one conversation, and the whole state in each checkpoint."""
    return statelab.sql(
        """
        select turn, calls, sent_tokens, sent_peak, state_tokens, sum(bytes)::bigint as written,
               count(*) filter (kind = 'checkpoint') as checkpoints,
               min(bytes) filter (kind = 'checkpoint') as smallest,
               max(bytes) filter (kind = 'checkpoint') as largest
        from growth join saves using (run, turn) where run = ? group by all order by turn
        """,
        [run],
    )


def project(measured: pd.DataFrame, turns: int) -> tuple[int, int, int]:
    """Repeat the measured turns to reach `turns`. Returns (largest request, total tokens sent, total bytes stored)."""
    steps = pd.RangeIndex(turns).to_numpy()
    rows, repeats = measured.iloc[steps % len(measured)], steps // len(measured)
    extra_tokens = repeats * measured["state_tokens"].iloc[-1]
    # A checkpoint has a fixed overhead, about the size of the smallest one. Each repeat adds only the rest.
    extra_bytes = repeats * (measured["largest"].max() - measured["smallest"].min())
    return (
        int((rows["sent_peak"] + extra_tokens).max()),
        int((rows["sent_tokens"] + rows["calls"] * extra_tokens).sum()),
        int((rows["written"] + rows["checkpoints"] * extra_bytes).sum()),
    )


def forecast(
    measured: pd.DataFrame, turns: Sequence[int], price: float, conversations: int = 1
) -> pd.DataFrame:
    """A row for each length of conversation. `price` is in dollars for a million tokens sent."""
    rows = {}
    for length in turns:
        peak, sent, stored = project(measured, length)
        rows[f"{length:,} turns"] = {
            "largest request": f"{peak:,}",
            "tokens sent": f"{sent * conversations:,}",
            "dollars": f"{sent * conversations * price / 1e6:,.2f}",
            "stored": byte_size(stored * conversations),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def forecast_html(measured: pd.DataFrame, turns: int, conversations: int, price: float) -> str:
    """One row of `forecast`, for a widget."""
    row = forecast(measured, [turns], price, conversations).iloc[0]
    return _FORECAST(row=row.to_dict(), turns=turns, conversations=conversations)
