"""Turning a desk that was written in a notebook into a program, and putting that through the drills."""

import tempfile
from pathlib import Path

import pandas as pd
from desk.shop import Json

import statelab
from aids.listing import DESK
from statelab.course.kit import code_for, in_new_process


def drill_desk(desk: type, drills: list[str] | None = None) -> pd.DataFrame:
    """`statelab.drill`, on worker processes that run this class."""
    with tempfile.TemporaryDirectory() as folder:
        (worker := Path(folder, f"{desk.__name__}_worker.py")).write_text(program(desk), encoding="utf-8")
        return statelab.drill(worker, drills).assign(worker=desk.__name__)


def thread_id_in_a_new_process(desk: type, request: Json) -> str:
    """The thread id that a worker of this class, in another process, gives the request."""
    model, shop = (
        "__import__('statelab').chat_model(script=['Hello.'])",
        "__import__('desk.wiring').wiring.Shop(None)",
    )
    config = f"answer({model}, None, {shop}).config({request!r})"
    return in_new_process(desk)(f"str({config}['configurable']['thread_id'])")


def program(desk: type) -> str:
    """A worker's source code: the class, its bases, and the imports and definitions that they use."""
    lines = ["import sys", f"sys.path.insert(0, {str(DESK.resolve().parent)!r})"]
    lines += [code_for(desk.__name__, desk), "import desk.wiring", f"desk.wiring.work({desk.__name__})"]
    return "\n\n".join(lines) + "\n"
