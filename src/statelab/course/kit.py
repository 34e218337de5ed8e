"""What the course's aids and exercise checkers may import, besides `statelab` itself.

Learners edit their copies of the aids, and an upgrade leaves an edited file alone. So later releases keep
these names working, wherever the code behind them moves.

Checkers
    Wrong               raise it, with a message for the learner
    expect              raises Wrong if two values differ, and shows both
    scripted_endpoint   an endpoint that follows a script, and the list of the requests that it gets
    in_new_process      runs an answer in a second process
    expect_same_in_two_processes    raises Wrong if two processes get different results from an answer
    code_for            the code that defines a notebook's function or class in another process
Figures
    picture, Picture    a new figure with alt text, in the shared style, and its type
    turn_axes           finishes a plot of an amount against turns
    draw_kept, add_key  draw the table of `statelab.kept`, and its legend
    SENT, STATE, STORED, SUMMARY, TOOL, LOST, INK, GREY    the colours
Widgets
    WidgetWithStill     a VBox that a saved notebook shows as the HTML of its still(), and not as an error
Text
    template            a Jinja template that escapes its values, for all HTML
    short, byte_size    a value cut to one short line, and a size such as "1.3 MB"
    translate           a label or message in the course folder's language: translate("Turn {turn}", turn=3)
    translatable        marks a text for the catalogues, which `translate` is given later
Messages, in the Chat Completions format
    text_of, count_tokens, turn_numbers, SYSTEM_ROLES
Workers
    WorkerProcess       a process that reads and writes lines of JSON
    Rig, Client         the model and payment service around workers, and what they saw of one worker
    DRILLS              the drills, by name
    DESK_WORKERS        the file of each of the desk's workers, by name
    command_for         the command that starts a worker
    wait_until          polls a condition
Node
    install_node_packages, run_typescript
"""

from pkgutil import resolve_name
from typing import Any

# Each name is imported on first use, so that a checker does not wait for matplotlib.
_LOCATIONS = {
    "Wrong": "course.exercises:Wrong",
    "expect": "course.exercises:expect",
    "in_new_process": "course.second_process:in_new_process",
    "expect_same_in_two_processes": "course.second_process:expect_same_in_two_processes",
    "code_for": "course.shipping:code_for",
    "scripted_endpoint": "course.scripted:scripted_endpoint",
    **{name: f"views.style:{name}" for name in ("picture", "Picture", "turn_axes", "INK", "GREY")},
    **{name: f"views.style:{name}" for name in ("SENT", "STATE", "STORED", "SUMMARY", "TOOL", "LOST")},
    "draw_kept": "views.facts:draw_kept",
    "add_key": "views.facts:add_key",
    "WidgetWithStill": "views.widgets:WidgetWithStill",
    "template": "markup:template",
    **{name: f"language:{name}" for name in ("translate", "translatable")},
    "short": "words:short",
    "byte_size": "words:byte_size",
    "text_of": "strategies.messages:text_of",
    "SYSTEM_ROLES": "strategies.messages:SYSTEM_ROLES",
    "count_tokens": "strategies.tokens:count",
    "turn_numbers": "strategies.turns:turn_numbers",
    "WorkerProcess": "drills.process:WorkerProcess",
    "Rig": "drills.rig:Rig",
    "wait_until": "drills.rig:wait_until",
    "DRILLS": "drills.scenarios:DRILLS",
    **{name: f"drills.worker:{name}" for name in ("Client", "DESK_WORKERS", "command_for")},
    "install_node_packages": "services.node:packages",
    "run_typescript": "services.node:run",
}
__all__ = list(_LOCATIONS)


def __getattr__(name: str) -> Any:
    if name not in _LOCATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"statelab.{_LOCATIONS[name]}")
