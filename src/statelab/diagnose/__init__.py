"""Finding the faults of state in a run or a transcript. docs/diagnosis.md gives each rule."""
