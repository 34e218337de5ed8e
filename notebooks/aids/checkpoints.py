"""A thread's checkpoints as a tree, with the messages that one of them holds."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import StateSnapshot
from matplotlib.axes import Axes

from aids.figures import path_to, tree_rows
from statelab.course.kit import GREY, INK, STATE, Picture, picture, short


def _text_or_calls(message: BaseMessage) -> str:
    calls = getattr(message, "tool_calls", [])
    return ", ".join(f"{c['name']}({', '.join(map(str, c['args'].values()))})" for c in calls) or message.text


def newest_message(snapshot: StateSnapshot) -> str:
    return "".join(f"{message.type}: {_text_or_calls(message)}" for message in _messages(snapshot)[-1:])


def plot_tree(history: Sequence[StateSnapshot], at: int = -1) -> Picture:
    """Draw a history, given oldest first. Checkpoint `at` and its past are marked, and its messages listed."""
    at = range(len(history))[at]
    numbers = {_id(snapshot.config): number for number, snapshot in enumerate(history)}
    parents = [numbers.get(_id(snapshot.parent_config)) for snapshot in history]
    rows, past = tree_rows(parents), path_to(at, parents)
    alt = (
        f"A tree of {len(history)} checkpoints on {max(rows) + 1} branches. Checkpoint {at} holds "
        f"{len(_messages(history[at]))} messages, and is reached by {', '.join(map(str, past))}."
    )
    lines = max(1, *(len(_messages(snapshot)) for snapshot in history))  # the same height for any `at`
    heights = [0.5 + 0.7 * (max(rows) + 1), 0.25 * lines]
    with picture(alt, sum(heights) + 1.1) as figure:
        above, below = figure.subplots(2, height_ratios=heights, gridspec_kw={"hspace": 0.08})
        _draw_tree(above, history, parents, rows, past)
        _list_messages(below, history[at], at, lines)
    return figure


def _draw_tree(
    ax: Axes, history: Sequence[StateSnapshot], parents: list[int | None], rows: list[int], past: list[int]
) -> None:
    steps = [snapshot.metadata["step"] for snapshot in history]
    for number, (snapshot, parent, x, y) in enumerate(zip(history, parents, steps, rows, strict=True)):
        colour, width = (STATE, 2.4) if number in past else (GREY, 1.2)
        if parent is not None:
            ax.plot([x - 1, x - 0.5, x - 0.5, x], [rows[parent], rows[parent], y, y], color=colour, lw=width)
        chosen = number == past[-1]
        ax.plot(x, y, "o", ms=21, mfc=STATE if chosen else "white", mec=colour, mew=width, zorder=3)
        ax.text(x, y, str(number), ha="center", va="center_baseline", color="white" if chosen else INK)
        forks = parent is not None and rows[parent] != y and snapshot.metadata["source"] == "input"
        ax.text(
            x, y + 0.27, "fork" if forks else _event(snapshot), ha="center", va="top", fontsize=8.5, color=INK
        )
    ax.text(steps[-1] + 0.3, rows[-1], "current", va="center", fontweight="bold", color=INK)
    ax.set(xlim=(min(steps) - 0.5, max(steps) + 0.6), ylim=(max(rows) + 0.65, -0.4), xlabel="step", yticks=[])
    ax.set_xticks(sorted(set(steps)))
    ax.set_title(f"One thread's checkpoints, numbered as saved, with the path to {past[-1]} in bold green")
    ax.spines["left"].set_visible(False)


def _list_messages(ax: Axes, snapshot: StateSnapshot, number: int, lines: int) -> None:
    ahead = f"next: {', '.join(snapshot.next)}" if snapshot.next else "the turn has ended"
    ax.set(title=f"What the state held at checkpoint {number} ({ahead})", ylim=(lines - 0.5, -0.5))
    ax.axis("off")
    messages = [(message.type, _text_or_calls(message)) for message in _messages(snapshot)]
    for line, (who, text) in enumerate(messages or [("", "Nothing yet.")]):
        ax.text(0.065, line, who, ha="right", va="center", color=STATE, fontweight="bold")
        ax.text(0.08, line, short(text, 90), va="center", color=INK)


def _event(snapshot: StateSnapshot) -> str:
    """What led to a checkpoint, in a word or two."""
    if special := {"input": "input", "fork": "replay", "update": "edit"}.get(snapshot.metadata["source"]):
        return special
    message = _messages(snapshot)[-1]
    if getattr(message, "tool_calls", None):
        return "tool call"
    return {"human": "user", "ai": "reply", "tool": "tool result"}.get(message.type, message.type)


def _messages(snapshot: StateSnapshot) -> list[BaseMessage]:
    return snapshot.values.get("messages", [])


def _id(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None
