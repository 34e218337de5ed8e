"""Lesson 10's chains of stored responses: a dialogue to send, and views of what the provider holds."""

import textwrap
from collections.abc import Mapping

from openai.types.responses import Response

import statelab
from aids.figures import path_to, tree_rows
from statelab.course.kit import GREY, INK, SENT, Picture, picture, short, translate, turn_numbers


def dialogue(turns: int) -> tuple[list[str], list[str]]:
    """What Alice says in the first turns of her long ticket, and the desk's last reply in each."""
    messages = statelab.load("long-ticket")[0].messages
    texts: dict[str, dict[int, str]] = {"user": {}, "assistant": {}}
    for turn, message in zip(turn_numbers(messages), messages, strict=True):
        if turn <= turns and message["role"] in texts and message.get("content"):
            texts[message["role"]][turn] = message["content"]
    return list(texts["user"].values()), [texts["assistant"].get(turn, "") for turn in texts["user"]]


def last_call(run: str) -> None:
    """Print what the model saw in a run's latest call: "wire" came with the request, "held" from the provider."""
    call = statelab.requests(run).iloc[-1]
    messages, unmatched, on_wire = call["messages"], list(call["wire"]), set()
    # New input comes last and instructions first. Match from the end, since a held message may be equal.
    for at in reversed(range(len(messages))):
        if unmatched[-1:] != [messages[at]]:
            break
        on_wire.add(at)
        unmatched.pop()
    on_wire.update(range(len(unmatched)))
    for at, message in enumerate(messages):
        text = short(message["content"] or "(a tool call)", 80)
        print(f"{'wire' if at in on_wire else 'held'} | {message['role']:9} | {text}")


def plot_branches(turns: Mapping[str, Response], head: str) -> Picture:
    """Responses, oldest first and named by their inputs, with those that lead to `head` filled in."""
    texts, numbers = list(turns), {response.id: n for n, response in enumerate(turns.values())}
    parents = [numbers.get(response.previous_response_id) for response in turns.values()]
    path, rows = [texts[n] for n in path_to(texts.index(head), parents)], tree_rows(parents)
    places = {text: (len(path_to(n, parents)) - 1, rows[n]) for n, text in enumerate(texts)}
    alt = translate(
        "A tree of {count} responses. A request that continues from the head sees: {path}",
        count=len(turns),
        path=" ".join(path),
    )
    with picture(alt, 1.6 + max(rows)) as figure:
        ax, boxes = figure.subplots(), {}
        for (text, place), parent_number in zip(places.items(), parents, strict=True):
            seen = text in path
            edge, face, ink = (SENT, SENT, "white") if seen else (GREY, "white", INK)
            box = {"boxstyle": "round,pad=0.6", "edgecolor": edge, "facecolor": face}
            boxes[text] = ax.text(
                *place, textwrap.fill(text, 22), ha="center", va="center", color=ink, bbox=box
            )
            if parent_number is not None:
                parent = texts[parent_number]
                ends = {"patchA": boxes[text].get_bbox_patch(), "patchB": boxes[parent].get_bbox_patch()}
                arrow = {"arrowstyle": "-|>", "color": edge, "linewidth": 1.5, **ends}
                ax.annotate("", places[parent], place, arrowprops=arrow, zorder=4)
        ax.annotate(
            translate("head"), places[head], (0, 25), textcoords="offset points", ha="center", weight="bold"
        )
        ax.set(xlim=(-0.45, max(x for x, _ in places.values()) + 0.45), ylim=(max(rows) + 0.4, -0.65))
        ax.set_title(
            translate("What the next request will see (blue). Each arrow is a previous_response_id.")
        )
        ax.set_axis_off()
    return figure
