"""Turning a desk that was written in a notebook into a program, and putting that through the drills."""

import ast
import inspect
import linecache
import symtable
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import statelab
from aids.listing import DESK
from statelab import StatelabError


def drill_desk(desk: type, drills: list[str] | None = None) -> pd.DataFrame:
    """`statelab.drill`, on worker processes that run this class."""
    with tempfile.TemporaryDirectory() as folder:
        (worker := Path(folder, f"{desk.__name__}_worker.py")).write_text(program(desk), encoding="utf-8")
        return statelab.drill(worker, drills).assign(worker=desk.__name__)


def program(desk: type) -> str:
    """A worker's source code: the class, its bases, and the imports and definitions that they use."""
    lines = ["import sys", f"sys.path.insert(0, {str(DESK.resolve().parent)!r})"]
    lines += [*_definition(desk, set()), "import desk.wiring", f"desk.wiring.work({desk.__name__})"]
    return "\n\n".join(lines) + "\n"


def _definition(target: Any, defined: set[str]) -> list[str]:
    """The statements that define a function or a class, under its own name."""
    defined.add(name := target.__name__)
    if _is_importable(target):
        return [f"from {target.__module__} import {name}"]
    bases = getattr(target, "__bases__", ())
    lines = [line for base in bases for line in _definition(base, defined)]
    members = [inspect.unwrap(member) for member in (vars(target).values() if bases else [target])]
    if not (function := next(filter(inspect.isfunction, members), None)):
        if any(not member.startswith("_") for member in vars(target)):
            raise StatelabError(
                f"The source of {name} cannot be found, since it has no method.", "Give it one."
            )
        return [*lines, f"class {name}({', '.join(base.__name__ for base in bases)}): pass"]
    cell = ast.parse("".join(linecache.getlines(function.__code__.co_filename))).body
    if not (statement := _last_assignment(name, cell)):
        raise StatelabError(f"The source of {name} cannot be found.", "Define it at the top level of a cell.")
    return lines + _with_dependencies(statement, cell, function.__globals__, defined)


def _with_dependencies(
    statement: ast.stmt, cell: list[ast.stmt], scope: dict[str, Any], defined: set[str]
) -> list[str]:
    """The statement's code, after the code that defines the global names it uses."""
    code, lines = ast.unparse(statement), []
    for name in sorted(_globals_in(symtable.symtable(code, "cell", "exec")) & scope.keys()):
        if name not in defined:
            defined.add(name)
            if assignment := _last_assignment(name, cell):
                lines += _with_dependencies(assignment, cell, scope, defined)
            else:
                lines += _from_another_cell(name, scope[name], defined)
    return [*lines, code]


def _from_another_cell(name: str, value: Any, defined: set[str]) -> list[str]:
    if inspect.ismodule(value):
        return [f"import {value.__name__} as {name}"]
    if inspect.isfunction(value) or inspect.isclass(value) or _is_importable(value):
        return [*_definition(value, defined), f"{name} = {value.__name__}"]
    with suppress(ValueError, SyntaxError):
        return [f"{name} = {ast.literal_eval(repr(value))!r}"]
    raise StatelabError(
        f"Your desk uses {name}, which lives in this kernel, and a worker is another process.",
        "Make it in the same cell as the class, or in a method.",
    )


def _is_importable(target: Any) -> bool:
    module, name = getattr(target, "__module__", "__main__"), getattr(target, "__name__", "")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is target


def _last_assignment(name: str, cell: list[ast.stmt]) -> ast.stmt | None:
    """The cell's last statement that gives the name a value."""
    for statement in reversed(cell):
        symbols = symtable.symtable(ast.unparse(statement), "cell", "exec").get_symbols()
        if any(each.get_name() == name and (each.is_assigned() or each.is_imported()) for each in symbols):
            return statement
    return None


def _globals_in(table: symtable.SymbolTable) -> set[str]:
    own = {each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()}
    return own.union(*map(_globals_in, table.get_children()))
