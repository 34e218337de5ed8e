"""Writing out a function or a class from a notebook's cell as code, so that another process can run it."""

import ast
import inspect
import linecache
import pickle
import re
import symtable
import sys
from contextlib import suppress
from typing import Any

from statelab.errors import StatelabError
from statelab.language import translate


def code_for(name: str, value: Any) -> str:
    """Code that gives the name this value, with the imports and definitions that the value uses.

    Statements of a definition's own cell are run again, as a new worker would run them.
    A value from another cell, or one that is built in several statements, is copied as it is now.
    """
    return "\n\n".join(_from_another_cell(name, value, set()))


def _from_another_cell(name: str, value: Any, defined: set[str]) -> list[str]:
    if inspect.ismodule(value):
        return [f"import {value.__name__} as {name}"]
    if _is_importable(value):
        return [f"from {value.__module__} import {value.__name__} as {name}"]
    if lines := _definition(value, defined):
        return lines if name == value.__name__ else [*lines, f"{name} = {value.__name__}"]
    return [f"{name} = __import__('pickle').loads({_pickled(name, value)!r})[0]"]


def _definition(target: Any, defined: set[str]) -> list[str]:
    """The statements that define a function or a class at the top level of a cell. Empty for anything else."""
    name = getattr(target, "__qualname__", "")
    bases = target.__bases__ if inspect.isclass(target) else ()
    members = [inspect.unwrap(member) for member in (vars(target).values() if bases else [target])]
    if not (name.isidentifier() and (function := next(filter(inspect.isfunction, members), None))):
        return []
    cell = ast.parse("".join(linecache.getlines(function.__code__.co_filename))).body
    if not (statement := _last_assignment(name, cell)):
        return []
    defined |= {name, *(base.__name__ for base in bases)}
    lines = [line for base in bases for line in _from_another_cell(base.__name__, base, defined)]
    return lines + _with_dependencies(statement, cell, function.__globals__, defined)


def _with_dependencies(
    statement: ast.stmt, cell: list[ast.stmt], scope: dict[str, Any], defined: set[str]
) -> list[str]:
    """The statement's code, after the code that defines the global names it uses."""
    code, lines = ast.unparse(statement), []
    for name in sorted(_globals_in(symtable.symtable(code, "cell", "exec")) & scope.keys()):
        if name not in defined:
            defined.add(name)
            if (assignment := _last_assignment(name, cell)) and not _is_changed(name, cell):
                lines += _with_dependencies(assignment, cell, scope, defined)
            else:
                lines += _from_another_cell(name, scope[name], defined)
        if inspect.ismodule(scope[name]):  # `import urllib` does not load urllib.parse
            parts = [scope[name].__name__ + part for part in re.findall(rf"\b{name}(\.\w+)", code)]
            lines += [f"__import__({part!r})" for part in parts if part in sys.modules]
    return [*lines, code]


def _pickled(name: str, value: Any) -> bytes:
    from joblib import wrap_non_picklable_objects  # it can pickle a lambda, or a class that has no source

    with suppress(Exception):  # in a list, because joblib treats a bare class differently
        return pickle.dumps(wrap_non_picklable_objects([value], keep_wrapper=False))
    raise StatelabError(
        translate(
            "Your code uses {name}, which lives in this kernel, and a worker is another process.", name=name
        ),
        translate("Make it in the same cell as the code that uses it, so that each worker makes its own."),
    )


def _is_importable(target: Any) -> bool:
    module, name = getattr(target, "__module__", "__main__"), getattr(target, "__name__", "")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is target


def _last_assignment(name: str, cell: list[ast.stmt]) -> ast.stmt | None:
    """The cell's last statement that gives the name a value."""
    for statement in reversed(cell):
        with suppress(SyntaxError):  # a cell may use `await` outside a function
            symbols = symtable.symtable(ast.unparse(statement), "cell", "exec").get_symbols()
            if any(s.get_name() == name and (s.is_assigned() or s.is_imported()) for s in symbols):
                return statement
    return None


def _is_changed(name: str, cell: list[ast.stmt]) -> bool:
    """Whether the cell itself changes the value in place, as in `name[key] = 1`, `name += 1` or `name.add(1)`."""
    run = [
        each for each in cell if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    ]
    change = rf"^ *{name}(\[.*\] \S*= |\.\w| \S+= )"
    return any(re.search(change, ast.unparse(statement), re.M) for statement in run)


def _globals_in(table: symtable.SymbolTable) -> set[str]:
    symbols = [each for each in table.get_symbols() if each.is_global()]
    own = {each.get_name() for each in symbols if each.is_referenced() or each.is_declared_global()}
    return own.union(*map(_globals_in, table.get_children()))
