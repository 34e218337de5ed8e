"""Numbers and values as text, for messages, labels and pages."""

import json
from typing import Any


def counted(number: int, noun: str) -> str:
    """Such as "1 turn" or "1,200 turns"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(amount: float) -> str:
    """Such as "512 bytes" or "1.3 MB"."""
    power = min(4, (len(str(int(abs(amount)))) - 1) // 3)
    return f"{amount / 1000**power:.{int(power > 0)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def short(value: object, most: int = 30) -> str:
    """The value on one line, cut to at most this many characters."""
    text = " ".join(str(value).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def serialized(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
