"""Showing source code from desk/, the example application, in a notebook."""

import ast
from dataclasses import dataclass
from pathlib import Path

DESK = Path(__file__).parent.parent / "desk"


@dataclass(frozen=True, repr=False)
class Listing:
    code: str

    def __repr__(self) -> str:
        return self.code

    def _repr_markdown_(self) -> str:
        return f"```python\n{self.code}\n```"


def source(file: str, *names: str) -> Listing:
    """The named functions or classes of a file in the desk folder."""
    text = (DESK / file).read_text(encoding="utf-8")
    nodes = {getattr(node, "name", None): node for node in ast.walk(ast.parse(text))}
    parts = []
    for node in (nodes[name] for name in names):
        first = min(part.lineno for part in [node, *node.decorator_list])
        parts.append("\n".join(text.splitlines()[first - 1 : node.end_lineno]))
    return Listing("\n\n\n".join(parts))
