"""Which global names a notebook's cells bind, and which they read from other cells."""

import ast
import symtable
from collections import defaultdict

_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Assert
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _globals_read(table):
    own = {
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global()
    }
    return own.union(*map(_globals_read, table.get_children()))


def _bound_and_read(code):
    """The names that a cell binds, except by import, and those whose value it may get from another cell."""
    bound, read = set(), set()
    for statement in ast.parse(code).body:
        table = symtable.symtable(ast.unparse(statement), "cell", "exec")
        binds = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}
        reads = _globals_read(table)
        if isinstance(statement, ast.AugAssign):
            reads |= binds
        if isinstance(statement, _DEFINITIONS):  # it may be called after any other cell has run
            read |= reads - binds
        else:
            read |= reads - bound - (set() if isinstance(statement, _SIMPLE) else binds)
        bound |= binds
    return bound, read


def shared_and_rebound(cells):
    """The names that one cell reads from outside itself, and that several cells bind, with those cells' numbers."""
    binders, read = defaultdict(list), set()
    for number, code in enumerate(cells, 1):
        if not code.startswith("%%"):
            binds, reads = _bound_and_read(code)
            read |= reads
            for name in binds:
                binders[name].append(number)
    return {name: numbers for name, numbers in binders.items() if name in read and len(numbers) > 1}
