"""Where each entry of a file came from, and which entries were skipped because they are bad."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from statelab.conversation import Conversation
from statelab.errors import StatelabError
from statelab.run.model import Run

Loaded = Run | list[Conversation]  # a source that shows more than messages is a run
_NAMED = 3  # how many bad entries a warning names


@dataclass
class Origin:
    unit: str | None = None  # "line" or "row". None for a JSON list, whose entries are only counted
    numbers: Sequence[int] = ()  # the line or row of each entry
    is_table: bool = False  # every value is a string
    problems: list[str] = field(default_factory=list)

    def place(self, at: int, noun: str) -> str:
        return f"{self.unit} {self.numbers[at]}" if self.unit else f"{noun} {at + 1}"

    def check(self, good: int) -> None:
        """Refuse a file in which most entries are bad: it is probably in a format that we do not know."""
        if len(self.problems) > good:
            others = f" Of {len(self.problems) + good:,} entries, {len(self.problems):,} cannot be read."
            raise StatelabError(self.problems[0] + (others if len(self.problems) > 1 else ""))

    def noted(self, loaded: Loaded, thread_id: str | None = None) -> Loaded:
        """Count the bad entries in `skipped`: the run's, or that of the first conversation that is wanted."""
        if not self.problems:
            return loaded
        skipped = Counter(f"bad entry at {problem.removesuffix('.')}" for problem in self.problems[:_NAMED])
        skipped += Counter({"other bad entry": len(self.problems) - _NAMED})
        if isinstance(loaded, Run):
            return replace(loaded, skipped=loaded.skipped + skipped)
        first = next((each for each in loaded if each.id == str(thread_id)), loaded[0] if loaded else None)
        return [replace(each, skipped=each.skipped | skipped) if each is first else each for each in loaded]
