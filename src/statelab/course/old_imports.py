"""Migrating a learner's edited aid, which may import private names of statelab that have since moved."""

import ast
from pkgutil import resolve_name

from statelab.course import kit


def with_current_imports(source: bytes) -> bytes | None:
    """The file, with each moved name imported from the kit. None if it needs a name that no longer exists."""
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    except (SyntaxError, ValueError):  # the learner is still working on it
        return source
    lines = source.splitlines(keepends=True)
    for node in nodes:
        module, names = node.module or "", [alias.name for alias in node.names]
        if module.startswith("statelab.") and not all(_exists(module, name) for name in names):
            if not set(names) <= set(kit.__all__):
                return None
            at = node.lineno - 1
            lines[at] = lines[at].replace(module.encode(), kit.__name__.encode(), 1)
    return b"".join(lines)


def _exists(module: str, name: str) -> bool:
    try:
        resolve_name(module if name == "*" else f"{module}.{name}")
    except (ImportError, AttributeError):
        return False
    return True
