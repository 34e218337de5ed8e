"""Plotting the refund total in the agent's state, for each way of updating it, against the correct total."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from statelab.course.kit import GREY, INK, LOST, STATE, Picture, picture, translate

Totals = Mapping[str, int | None]  # the total for each way; None if the run raised InvalidUpdateError
_TO_THE_RIGHT = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}


def plot_totals(apart: Totals, together: Totals, right: int) -> Picture:
    panels = {translate("One tool call per reply"): apart, translate("All calls in one reply"): together}
    alt = translate("Bars of the refund total in state, which should be £{right}.", right=right) + "".join(
        f" {title}: "
        + "; ".join(f"{design}: {_label(total, right)}" for design, total in totals.items())
        + "."
        for title, totals in panels.items()
    )
    widest = max(right, *(total or 0 for totals in panels.values() for total in totals.values()))
    with picture(alt, height=3.2) as figure:
        heading = translate("The refund total in the state, which should be £{right}", right=right)
        figure.suptitle(heading, x=0.01, ha="left")
        axes = figure.subplots(1, 2, sharex=True, sharey=True)
        for ax, (title, totals) in zip(axes, panels.items(), strict=True):
            _bars(ax, totals, right)
            ax.set(title=title, xlabel=translate("refunded, in state (£)"), xlim=(0, widest * 1.6))
        axes[0].set(ylabel=translate("tool's update, and reducer"), ylim=(len(apart) - 0.5, -1))
    return figure


def _bars(ax: Axes, totals: Totals, right: int) -> None:
    for row, total in enumerate(totals.values()):
        fill, edge = (STATE, STATE) if total == right else (LOST, GREY)
        if total is not None:
            ax.barh(row, total, height=0.6, color=fill, edgecolor=edge, linewidth=0.8)
        ax.annotate(_label(total, right), (max(total or 0, right), row), fontsize=9, **_TO_THE_RIGHT)
    ax.axvline(right, color=INK, linestyle="--", linewidth=0.9)
    ax.annotate(translate("← the true total"), (right, -0.7), style="italic", **_TO_THE_RIGHT)
    ax.set_yticks(range(len(totals)), list(totals))
    ax.tick_params(axis="y", length=0)


def _label(total: int | None, right: int) -> str:
    if total is None:
        return "InvalidUpdateError"
    if total == right:
        return translate("£{total}, right", total=total)
    if total < right:
        return translate("£{total}, too low", total=total)
    return translate("£{total}, too high", total=total)
