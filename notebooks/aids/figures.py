"""What several of the lessons' figures share: the axes of a grid, and the layout of a tree."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes

Parents = Sequence[int | None]  # for each node of a tree, the index of its parent, which comes earlier


def grid_axes(ax: Axes, columns: Iterable[str], rows: Iterable[str], **label_style: object) -> None:
    """Finish a grid whose cells are at whole coordinates, with row 0 and the column labels at the top."""
    columns, rows = list(columns), list(rows)
    ax.set_xticks(range(len(columns)), columns, **label_style)
    ax.set_yticks(range(len(rows)), rows, **label_style)
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(max(len(rows), 1) - 0.5, -0.5))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)


def tree_rows(parents: Parents) -> list[int]:
    """The row of each node. A first child stays in its parent's row, and any other node starts a new row."""
    rows: list[int] = []
    for node, parent in enumerate(parents):
        is_first_child = parent is not None and parent not in parents[:node]
        rows.append(rows[parent] if is_first_child else max(rows, default=-1) + 1)
    return rows


def path_to(node: int, parents: Parents) -> list[int]:
    """The nodes from the root to this one."""
    path = [node]
    while (parent := parents[path[0]]) is not None:
        path.insert(0, parent)
    return path
