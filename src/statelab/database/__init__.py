"""Recorded runs on disk: each process appends to its own journal, and readers merge those into runs.duckdb."""
