"""Answers to an exercise, run as a notebook's cells are."""

import linecache
from uuid import uuid4

import statelab


def run_cells(*cells, **names):
    """As a kernel does, which keeps each cell's source in linecache. Returns the global names."""
    scope = {"__name__": "__main__", **names}
    for cell in cells:
        file = f"<cell {uuid4().hex}>"
        linecache.cache[file] = (len(cell), None, cell.splitlines(True), file)
        exec(compile(cell, file, "exec", dont_inherit=True), scope)
    return scope


def judged(name, variable, *cells, **names):
    """The verdict on the answer that the cells define. `names` are those it takes from its lesson."""
    return statelab.exercise(name).check(run_cells(*cells, **names)[variable])


_SOLVED = set()  # the exercises whose solution has passed in this process


def broken(name, variable, old, new, **names):
    """The verdict on the solution with `old` replaced by `new`."""
    solution = statelab.exercise(name).solution().text
    assert old in solution
    if name not in _SOLVED:
        verdict = judged(name, variable, solution, **names)
        assert verdict.passed, verdict
        _SOLVED.add(name)
    return judged(name, variable, solution.replace(old, new), **names)
