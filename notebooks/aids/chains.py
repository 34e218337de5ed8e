"""Material for experiments on a chain of stored responses: a ticket to play, and views of what is held."""

import textwrap
from collections.abc import Mapping

from openai.types.responses import Response

import statelab
from statelab.views.style import GREY, INK, SENT, Picture, picture
from statelab.words import short


def dialogue(turns: int) -> tuple[list[str], list[str]]:
    """What Alice says in the first turns of her long ticket, and the desk's last reply in each."""
    says: list[str] = []
    replies: list[str] = []
    for message in statelab.load("long-ticket")[0].messages:
        if message["role"] == "user":
            says.append(message["content"])
            replies.append("")
        elif message["role"] == "assistant" and says and message.get("content"):
            replies[-1] = message["content"]
    return says[:turns], replies[:turns]


def last_call(run: str) -> None:
    """Print what the model saw in a run's latest call: "wire" came with the request, "held" from the provider."""
    call = statelab.requests(run).iloc[-1]
    messages, unplaced, on_wire = call["messages"], list(call["wire"]), set()
    # New input ends a request, and instructions begin it. The same text may also be held in between.
    for at in reversed(range(len(messages))):
        if unplaced[-1:] != [messages[at]]:
            break
        on_wire.add(at)
        unplaced.pop()
    on_wire.update(range(len(unplaced)))
    for at, message in enumerate(messages):
        text = short(message["content"] or "(a tool call)", 80)
        print(f"{'wire' if at in on_wire else 'held'} | {message['role']:9} | {text}")


def plot_branches(turns: Mapping[str, Response], head: str) -> Picture:
    """Responses, oldest first and named by their inputs, with those that lead to `head` filled in."""
    names = {response.id: text for text, response in turns.items()}
    parents = {text: names.get(response.previous_response_id or "") for text, response in turns.items()}
    path = [head]
    while (parent := parents[path[0]]) is not None:
        path.insert(0, parent)

    places: dict[str, tuple[int, int]] = {}
    rows = 0
    for text, parent in parents.items():
        x, y = (-1, rows) if parent is None else places[parent]
        if (x + 1, y) in places.values():
            y = rows
        places[text], rows = (x + 1, y), max(rows, y + 1)

    alt = f"A tree of {len(turns)} responses. A request that continues from the head sees: {' '.join(path)}"
    with picture(alt, 0.6 + 1.0 * rows) as figure:
        ax, boxes = figure.subplots(), {}
        for text, place in places.items():
            seen = text in path
            edge, face, ink = (SENT, SENT, "white") if seen else (GREY, "white", INK)
            box = {"boxstyle": "round,pad=0.6", "edgecolor": edge, "facecolor": face}
            boxes[text] = ax.text(
                *place, textwrap.fill(text, 22), ha="center", va="center", color=ink, bbox=box
            )
            if (parent := parents[text]) is not None:
                ends = {"patchA": boxes[text].get_bbox_patch(), "patchB": boxes[parent].get_bbox_patch()}
                arrow = {"arrowstyle": "-|>", "color": edge, "linewidth": 1.5, **ends}
                ax.annotate("", places[parent], place, arrowprops=arrow, zorder=4)
        ax.annotate("head", places[head], (0, 25), textcoords="offset points", ha="center", weight="bold")
        ax.set(xlim=(-0.45, max(x for x, _ in places.values()) + 0.45), ylim=(rows - 0.6, -0.65))
        ax.set_title("What the next request will see (blue). Each arrow is a previous_response_id.")
        ax.set_axis_off()
    return figure
