"""A thread's checkpoints as a tree, with the messages that one of them holds."""

import textwrap
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import StateSnapshot
from matplotlib.axes import Axes

from aids.figures import path_to, tree_rows
from statelab.course.kit import GREY, INK, STATE, Picture, picture, short, translate

_SOURCES = {"input": translate("input"), "fork": translate("replay"), "update": translate("edit")}
_MESSAGE_KINDS = {"human": translate("user"), "ai": translate("reply"), "tool": translate("tool result")}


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
    alt = translate(
        "A tree of {count} checkpoints on {branches} branches. Checkpoint {at} holds "
        "{messages} messages, and is reached by {path}.",
        count=len(history),
        branches=max(rows) + 1,
        at=at,
        messages=len(_messages(history[at])),
        path=", ".join(map(str, past)),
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
        label = textwrap.fill(translate("fork") if forks else _event(snapshot), 12)
        ax.text(x, y + 0.27, label, ha="center", va="top", fontsize=8.5, color=INK)
    ax.text(steps[-1] + 0.3, rows[-1], translate("current"), va="center", fontweight="bold", color=INK)
    ax.set(xlim=(min(steps) - 0.5, max(steps) + 0.6), ylim=(max(rows) + 0.65, -0.4), yticks=[])
    ax.set_xlabel(translate("step"))
    ax.set_xticks(sorted(set(steps)))
    ax.set_title(
        translate(
            "One thread's checkpoints, numbered as saved, with the path to {at} in bold green", at=past[-1]
        )
    )
    ax.spines["left"].set_visible(False)


def _list_messages(ax: Axes, snapshot: StateSnapshot, number: int, lines: int) -> None:
    nodes = ", ".join(snapshot.next)
    ahead = translate("next: {nodes}", nodes=nodes) if nodes else translate("the turn has ended")
    title = translate("What the state held at checkpoint {number} ({ahead})", number=number, ahead=ahead)
    ax.set(title=title, ylim=(lines - 0.5, -0.5))
    ax.axis("off")
    messages = [(message.type, _text_or_calls(message)) for message in _messages(snapshot)]
    for line, (who, text) in enumerate(messages or [("", translate("Nothing yet."))]):
        ax.text(0.065, line, who, ha="right", va="center", color=STATE, fontweight="bold")
        ax.text(0.08, line, short(text, 90), va="center", color=INK)


def _event(snapshot: StateSnapshot) -> str:
    """What led to a checkpoint, in a word or two."""
    if special := _SOURCES.get(snapshot.metadata["source"]):
        return special
    message = _messages(snapshot)[-1]
    if getattr(message, "tool_calls", None):
        return translate("tool call")
    return _MESSAGE_KINDS.get(message.type, message.type)


def _messages(snapshot: StateSnapshot) -> list[BaseMessage]:
    return snapshot.values.get("messages", [])


def _id(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None
