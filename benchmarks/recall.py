"""How often the offline model finds a fact in a beginner's words, for each file in tests/phrasings."""

import json
import random
from collections import Counter
from pathlib import Path

from statelab.endpoint.offline import respond

FILES = sorted((Path(__file__).parents[1] / "tests" / "phrasings").glob("*.jsonl"))
NO_ANSWER = {"en": ("I don't know", "Noted."), "es": ("No lo sé", "Anotado.")}
Row = dict[str, str]


def reply(*said: str) -> str:
    messages = []
    for text in said:
        messages.append({"role": "user", "content": text})
        messages.append(respond({"messages": messages}))
    return str(messages[-1]["content"])


def unrelated(row: Row, rows: list[Row]) -> list[str]:
    """Three facts on other subjects."""
    others = [other["said"] for other in rows if other["subject"] != row["subject"]]
    return random.Random(row["said"]).sample(others, 3)


def score(path: Path) -> Counter[str]:
    """Counts of rows. The last three are mistakes."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    (unknown, noted), counts = NO_ANSWER[path.name[:2]], Counter(rows=len(rows))
    for row in rows:
        said, asked, answer = row["said"], row["asked"], row["answer"].casefold()
        first, *rest = unrelated(row, rows)
        counts["answered alone"] += answer in reply(said, asked).casefold()
        counts["answered among others"] += answer in reply(first, said, *rest, asked).casefold()
        counts["taken for a statement"] += reply(asked) == noted
        counts["answered with no history"] += not reply(asked).startswith((unknown, noted))
        counts["answered from other facts"] += not reply(first, *rest, asked).startswith((unknown, noted))
    return counts


if __name__ == "__main__":
    for file in FILES:
        print(file.stem, *(f"{name}: {count}" for name, count in score(file).items()), sep=" | ")
