"""A comparison as a table with a legend, for a terminal of 80 columns."""

import math
import textwrap
from typing import Any

_WIDTH = 79


def _share(part: float, whole: int, digits: int = 1) -> str:
    """A percentage that is never rounded up to 100%, or a dash if nothing was measured."""
    if not whole or math.isnan(part):
        return "-"
    return "100%" if part == whole else f"{min(100 * part / whole, 100 - 10**-digits):.{digits}f}%"


def _cells(row: dict[str, Any], offloads: bool) -> dict[str, str]:
    low, high = (_share(row[key], row["probes"], 0) for key in ("kept_low", "kept_high"))
    judged = {"right": _share(row["correct"], row["asked"], 0)} if "asked" in row else {}
    return {
        "kept": _share(row["kept"], row["probes"]),
        "range": low if low == high else f"{low[:-1]}-{high}",
        "visible": _share(row["visible"], row["probes"]),
        "linked": _share(row["linked"], row["links"]),
        "rules": _share(row["rules_kept"], row["rules"], 0),
        **({"by read": _share(row["offloaded"], row["probes"])} if offloads else {}),
        **judged,
        "no ask": f"{row['no_request']:,}",
        "invalid": f"{row['invalid']:,}",
        "bill": f"${row['bill']:,.{2 if row['bill'] >= 1 else 4}f}",
    }


def _table(rows: list[dict[str, Any]], offloads: bool) -> list[str]:
    cells = [_cells(row, offloads) for row in rows]
    widths = {name: 2 + max(len(name), *(len(each[name]) for each in cells)) for name in cells[0]}
    name_width = min(_WIDTH - sum(widths.values()), max(8, *(len(row["strategy"]) for row in rows)))
    lines = ["strategy".ljust(name_width) + "".join(name.rjust(width) for name, width in widths.items())]
    for row, each in zip(rows, cells, strict=True):
        name = row["strategy"]
        if len(name) > name_width:  # a long name has a line of its own
            lines.append(name)
            name = ""
        lines.append(name.ljust(name_width) + "".join(map(str.rjust, each.values(), widths.values())))
    return lines


def report(rows: list[dict[str, Any]]) -> str:
    offloads = any(row["offloaded"] for row in rows)
    groups: dict[str | None, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(row.get("conversation"), []).append(row)
    lines: list[str] = []
    for conversation, group in groups.items():
        heading = [conversation] if conversation else []
        lines += [*heading, *_table(group, offloads), ""]

    def total(key: str) -> int:
        return sum(group[0].get(key, 0) for group in groups.values())

    measured = "; ".join(dict.fromkeys(part for row in rows for part in row["measured"].split("; ")))
    legend = {
        "kept": f"Of {total('probes'):,} facts needed later, those still sent with what they are. "
        f"The facts: {measured}.",
        "range": "Where kept would fall, 95 times in 100, on other such conversations.",
        "visible": "Those facts that were sent at all, even with nothing to explain them.",
        "linked": f"Of {total('links'):,} that were picked out from others of their kind, "
        "those sent with what tells them apart.",
        "rules": "How often the user's earlier rules and corrections were sent whole.",
        "by read": "Facts in an offloaded result, which the model can read. The bill includes the reads.",
        "right": f"Of {total('asked'):,} asked, the model's right answers. "
        f"With everything sent: {total('correct_full'):,}.",
        "no ask": f"Of {total('calls'):,} requests, those without the user's latest message.",
        "invalid": "Those that OpenAI, Anthropic or Gemini would refuse.",
        "bill": f"Estimated. {rows[0]['assumed']}",
    }
    for name in _cells(rows[0], offloads):
        lines += textwrap.wrap(legend[name], _WIDTH, initial_indent=name.ljust(9), subsequent_indent=" " * 9)
    return "\n".join([*lines, "A dash means that there was nothing to measure. --json has the token counts."])
