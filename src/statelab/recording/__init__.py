"""Recording what an agent sends, holds and saves, and playing transcripts through it."""
