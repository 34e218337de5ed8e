"""How long each turn of a run took."""

import pandas as pd

from statelab.course.kit import INK, SENT, TOOL, Picture, picture, translate, turn_axes


def plot_latency(growth: pd.DataFrame) -> Picture:
    """A dot for each row of `statelab.growth`. A slow start or a stall is drawn at the top edge."""
    times = growth["duration_ms"]
    top = min(times.max(), 4 * times.median())
    warm = times.iloc[1:] if len(times) > 1 else times  # the first turn also pays for starting up
    third = max(1, len(warm) // 3)
    early, late = warm.head(third).median(), warm.tail(third).median()
    medians = translate(
        "Median: {early:,.0f} ms in the first third of the turns, {late:,.0f} ms in the last",
        early=early,
        late=late,
    )
    groups = [
        (translate("one model call"), (times <= top) & (growth["calls"] <= 1), "o", SENT),
        (translate("two or more"), (times <= top) & (growth["calls"] > 1), "s", TOOL),
        (translate("off the scale"), times > top, "^", INK),
    ]
    title = translate("The time that each turn took, with a model that answers at once")
    alt = translate("Scatter chart of each turn's duration. {medians}.", medians=medians)
    with picture(alt, 3.4) as figure:
        ax = figure.subplots()
        for label, chosen, marker, colour in groups:
            if chosen.any():
                heights = times[chosen].clip(upper=top)
                ax.plot(growth["turn"][chosen], heights, marker, color=colour, ms=4, label=label)
        turn_axes(ax, f"{title}\n{medians}", "ms")
        ax.set(xlabel=translate("turn"), ylim=(0, top * 1.06))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, handletextpad=0.2)
    return figure
