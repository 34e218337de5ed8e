"""The one model of a run. Every reader builds it, and every figure, finding and widget reads it."""
