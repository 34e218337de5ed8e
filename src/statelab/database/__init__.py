"""Recorded runs: the journals that writers append to, and the DuckDB store they are folded into."""
